"""Spreading one job over its cores."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from affectflow.pipeline.errors import UserError

FORK = multiprocessing.get_context("fork")
_work: Callable[[Any], Any]


@contextmanager
def forked(work: Callable[[Any], Any], workers: int) -> Iterator[Callable[[Any], Future]]:
    """Yield a function that submits `work(task)` to single-threaded copies of this process.

    The copies inherit the imports, the loaded network and the data, so only tasks and results
    travel. Each computes on one thread, so results do not depend on the number of cores.
    """
    global _work
    _work = work
    pool = ProcessPoolExecutor(workers, FORK, initializer=_follow, initargs=(os.getpid(),))
    try:
        yield lambda task: pool.submit(_call, task)
        pool.shutdown()
    except BrokenProcessPool as error:
        raise UserError(
            "A worker process was killed, most often for lack of memory. Run the same command "
            "again, with fewer --cores or more memory."
        ) from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _call(task: Any) -> Any:
    return _work(task)


def _follow(parent: int) -> None:
    """End this worker when its parent has gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
