"""Ends a worker whose decoder makes no progress.

A decoder that hangs uses the processor, and one that waits for a disk does not. Each has its own
timer and signal, because only the first says anything about the clip. The kernel delivers both, so
they also end native code that never returns to Python.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

HANG, STALL = signal.SIGPROF, signal.SIGALRM
STALL_FACTOR = 5  # how much longer a worker may wait than compute

_timeout = 0.0


@contextmanager
def watch(timeout: float) -> Iterator[None]:
    """Within the block, `timeout` seconds of computing without `progress` end the process.

    With 0 there is no limit.
    """
    global _timeout
    outer, _timeout = _timeout, timeout
    if watched := outer or timeout:  # or else the timers are those of a user's own process
        _set_timers(timeout)
    try:
        yield
    finally:
        _timeout = outer
        if watched:
            _set_timers(outer)


def progress() -> None:
    """Restart the timers, if they run."""
    if _timeout:
        _set_timers(_timeout)


def _set_timers(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, STALL_FACTOR * seconds)
