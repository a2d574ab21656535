"""A decoding process of the pool. It takes files from a socket and sends back their results."""

import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from affectflow.pipeline.compute.workers import end_with
from affectflow.pipeline.media import watchdog


def serve(connection: Connection) -> None:
    """For each file, send `(index, item)` for every clip and then None, or else an exception."""
    sys.path[:] = connection.recv()
    read, settings, timeout = connection.recv()
    while True:
        path, clips = connection.recv()
        try:
            for result in _watched(read(path, clips, settings), timeout):
                connection.send(result)
        except Exception as error:
            connection.send(_portable(error, path))
        else:
            connection.send(None)


def _watched(results: Iterator[Any], timeout: float) -> Iterator[Any]:
    """Time the decoder alone, and not the waits for a busy parent."""
    while True:
        with watchdog.watch(timeout):
            result = next(results, None)
        if result is None:
            return
        yield result


def _portable(error: Exception, path: str) -> Exception:
    note = f"While decoding {path}:\n{traceback.format_exc()}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(note)
    return error


if __name__ == "__main__":
    end_with(int(sys.argv[2]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    for timer in (watchdog.HANG, watchdog.STALL):
        signal.signal(timer, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
