"""What the planner knows of this machine, without importing torch."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota if it has one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = Path("/sys/fs/cgroup/cpu.max")
    if limit.exists() and (quota := limit.read_text().split())[0] != "max":
        return max(1, min(cores or 1, round(int(quota[0]) / int(quota[1]))))
    return cores or 1


@cache
def gpus(device: str) -> list[float]:
    """The compute capability of each GPU that jobs on this machine may use."""
    if device == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return [float(number) for number in re.findall(r"^\d+\.\d+$", answer, re.MULTILINE)]


def has_bf16(device: str) -> bool:
    if found := gpus(device):
        return min(found) >= 8
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and re.search(r"\b(avx512_bf16|amx_bf16)\b", cpu.read_text()) is not None
