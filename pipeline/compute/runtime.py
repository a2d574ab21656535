"""Where a job computes: its cores, its device and its precision."""

import ctypes
import itertools
import os
import platform
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from affectflow.pipeline.compute import machine
from affectflow.pipeline.errors import UserError

if TYPE_CHECKING:
    import torch

BYTES_PER_GPU_JOB = 12 * 2**30


@dataclass
class Runtime:
    """Torch is imported, and a GPU is claimed, only when a job first asks for `device`."""

    precision: str = "fp32"
    request: str = "auto"  # the `device` setting
    threads: int = 1
    checkpoint: Path | None = None  # where an extractor's `fit` may keep the state to resume from
    tensorboard: Path | None = None  # where training writes its curves, if anywhere
    _place: Any = field(default=None, init=False, repr=False)
    _switches: ExitStack = field(default_factory=ExitStack, init=False, repr=False)

    @cached_property
    def on_gpu(self) -> bool:
        if self.request == "cpu":
            return False
        import torch

        problem = machine.gpu_problem()
        usable = not problem and torch.cuda.is_available()
        if self.request == "cuda" and not usable:
            cause = problem or "PyTorch finds none. Check the driver and CUDA_VISIBLE_DEVICES."
            raise UserError(
                f"This job was to run on a GPU. {cause} To do without one, run with "
                "`--config device=cpu`."
            )
        if problem:
            machine.tell(f"{machine.NO_GPU} {problem}")
        return usable

    @cached_property
    def device(self) -> "torch.device":
        import torch

        if not self.on_gpu:
            return torch.device("cpu")
        exclusive = machine.is_exclusive(self.request)
        index, self._place = claim_whole_gpu(os.getpid()) if exclusive else claim_gpu()
        self._switches.enter_context(gpu_switches(index))
        return torch.device("cuda", index)

    @property
    def claimed_gpu(self) -> bool:
        """Whether anything has asked for `device` and got a GPU."""
        return self._place is not None

    def enter_thread(self) -> None:
        """CUDA's current device is a property of each thread."""
        import torch

        torch.cuda.set_device(self.device)

    def release(self) -> None:
        """Give up the place on a GPU. The end of the process does so too."""
        if self._place:
            import torch

            torch.cuda.empty_cache()
            if not machine.is_exclusive(self.request):
                self._place.release()

    @contextmanager
    def borrowing(self) -> Iterator[None]:
        """For work in a user's own process, whose settings and random state stay as they were."""
        import torch

        with torch.random.fork_rng(devices=[]), self._switches:
            if self.claimed_gpu:
                self._switches.enter_context(gpu_switches(self.device.index))
            yield

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> "torch.autocast":
        import torch

        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def describe(self) -> str:
        import torch

        return torch.cuda.get_device_name(self.device) if self.on_gpu else "cpu"


@contextmanager
def gpu_switches(index: int) -> Iterator[None]:
    import torch
    from torch.nn.attention import sdpa_kernel

    from affectflow.models.transformer import BACKENDS

    # fp32 means fp32: cuDNN would otherwise round convolutions and LSTMs to TF32.
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with exact, sdpa_kernel(BACKENDS), torch.cuda.device(index):
        yield


def prepare_process() -> None:
    """Call before importing NumPy or torch. A job spreads over its cores by forking."""
    for library in ("OMP", "MKL", "OPENBLAS", "NUMEXPR"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # looks for a GPU without starting CUDA
    keep_plans(64)  # each batch of an encoder has new shapes, and the default thousand fill memory
    machine.collect_rarely()
    tqdm.set_lock(threading.RLock())  # its own leaks a semaphore on macOS and from Python 3.14
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        # Have glibc reuse large blocks. By default each big tensor pays for fresh pages.
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)


def keep_plans(count: int) -> None:
    """How many shapes oneDNN keeps a compiled kernel for. It reads this at its first product."""
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = os.environ["LRU_CACHE_CAPACITY"] = str(count)


def claim_gpu(most_jobs: int = sys.maxsize) -> tuple[int, Any]:
    import torch

    places = {}
    for gpu in map(torch.cuda.get_device_properties, range(torch.cuda.device_count())):
        jobs = min(max(1, gpu.total_memory // BYTES_PER_GPU_JOB), most_jobs)
        places[str(gpu.uuid)] = jobs if machine.has_kernels(gpu.major + gpu.minor / 10) else 0
    if not any(places.values()):
        raise UserError(
            f"The GPUs in CUDA_VISIBLE_DEVICES are too old for this PyTorch. Name another, or "
            f"install {machine.OLDER_WHEEL}."
        )
    return claim(places, Path(tempfile.gettempdir(), f"affectflow-gpus-{os.getuid()}"))


@cache
def claim_whole_gpu(process: int) -> tuple[int, Any]:
    """A GPU in Exclusive Process mode is taken until the process ends, and so is its place."""
    return claim_gpu(most_jobs=1)


def claim(places: dict[str, int], folder: Path) -> tuple[int, Any]:
    """Wait for a place on one of the devices, and return its index with the lock.

    Jobs fill every empty device before two share one.
    """
    from filelock import FileLock, Timeout

    folder.mkdir(mode=0o700, exist_ok=True)
    tries = itertools.count()
    while True:
        if next(tries) == 50:
            print("Waiting for another job to leave a GPU.", file=sys.stderr)
        for place, (index, name) in itertools.product(
            range(max(places.values())), enumerate(places)
        ):
            if place < places[name]:
                lock = FileLock(folder / f"{name}.{place}", blocking=False, thread_local=False)
                try:
                    lock.acquire()
                except Timeout:
                    continue
                return index, lock
        time.sleep(0.2)
