"""Time a whole command, with the CPU time and peak memory of all its processes.

python benchmarks/measure.py snakemake --cores 2 features/meld/visextnet.json
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

AFFECTFLOW = [sys.executable, "-P", "-m", "affectflow"]


class Cost(NamedTuple):
    seconds: float
    machine_cpu_seconds: float  # everything that ran meanwhile, so keep the machine quiet
    peak_bytes: int


def memory(root: psutil.Process) -> int:
    """Of the process tree. On Linux, a page that forks share counts once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                linux = sys.platform == "linux"
                total += process.memory_full_info().pss if linux else process.memory_info().rss
    return total


def busy() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def measure(command: list[Any], **options: Any) -> Cost:
    samples, over = [0], threading.Event()
    before, started = busy(), time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), **options)

    def watch(root: psutil.Process) -> None:
        pause = 1.0
        while not over.wait(pause):
            spent = time.thread_time()
            samples.append(memory(root))
            pause = max(1.0, 50 * (time.thread_time() - spent))  # at most 2% of one core

    threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
    status = process.wait()
    over.set()
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.perf_counter() - started, busy() - before, max(samples))


if __name__ == "__main__":
    wall, cpu, peak = measure(sys.argv[1:])
    print(f"{wall:.1f} s, {cpu:.1f} CPU s, peak memory {peak / 1e9:.2f} GB")
