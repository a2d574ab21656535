"""Ends a worker whose decoder makes no progress.

The kernel delivers the timer's signal, so it also ends native code that never returns to Python.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_timeout = 0.0


@contextmanager
def watch(timeout: float) -> Iterator[None]:
    """Within the block, SIGALRM kills the process after `timeout` seconds without `progress`."""
    global _timeout
    _timeout = timeout
    progress()
    try:
        yield
    finally:
        _timeout = 0.0
        signal.setitimer(signal.ITIMER_REAL, 0)


def progress() -> None:
    """Restart the timer, if one runs."""
    if _timeout:
        signal.setitimer(signal.ITIMER_REAL, _timeout)
