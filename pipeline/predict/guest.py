"""Working inside a caller's process, and leaving its settings as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import torch
from tqdm import tqdm
from transformers.utils import logging


class _Switches(NamedTuple):
    """What loading the networks, or claiming a GPU, sets for the whole process."""

    tf32: bool
    deterministic: bool
    cudnn_attention: bool
    gpu: int | None
    verbosity: int
    bars: bool
    monitor: float

    @classmethod
    def read(cls) -> Self:
        return cls(
            torch.backends.cudnn.allow_tf32,
            torch.backends.cudnn.deterministic,
            torch.backends.cuda.cudnn_sdp_enabled(),
            torch.cuda.current_device() if torch.cuda.is_initialized() else None,
            logging.get_verbosity(),
            logging.is_progress_bar_enabled(),
            tqdm.monitor_interval,
        )

    def apply(self) -> None:
        torch.backends.cudnn.allow_tf32 = self.tf32
        torch.backends.cudnn.deterministic = self.deterministic
        torch.backends.cuda.enable_cudnn_sdp(self.cudnn_attention)
        if torch.cuda.is_initialized():
            torch.cuda.set_device(self.gpu or 0)
        logging.set_verbosity(self.verbosity)
        if self.bars != logging.is_progress_bar_enabled():
            (logging.enable_progress_bar if self.bars else logging.disable_progress_bar)()
        tqdm.monitor_interval = self.monitor  # type: ignore[assignment]


class Guest:
    def __init__(self) -> None:
        self.own: _Switches | None = None

    @contextmanager
    def visit(self) -> Iterator[None]:
        """Within the block our switches hold. Afterwards the caller's do, and its random state."""
        callers = _Switches.read()
        try:
            if self.own:
                self.own.apply()
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            self.own = _Switches.read()
            callers.apply()
