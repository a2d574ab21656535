"""The state that an interrupted training resumes from."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from affectflow.pipeline.files import replacing

SAVE_AFTER_SECONDS = 20.0  # shorter work is cheaper to redo than to save
LARGE_BYTES = 10**8  # a model with more weights than this waits longer, in proportion


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, time.monotonic()

    def load(self) -> dict[str, Any] | None:
        """The last saved state. Without a readable one, training starts over to the same end."""
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, state: dict[str, Any]) -> None:
        size = sum(weight.nbytes for weight in state["model"].values())
        if time.monotonic() - self.saved_at >= SAVE_AFTER_SECONDS * max(1, size / LARGE_BYTES):
            with replacing(self.path) as draft, draft.open("wb") as file:
                torch.save(state, file)
            self.saved_at = time.monotonic()


def seed_epoch(seed: int, epoch: int) -> None:
    """Each epoch has its own random stream, so a resumed run draws what an unbroken one does."""
    torch.manual_seed((seed * 100_003 + epoch) % 2**63)


def snapshot(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A copy of all that training can change. Frozen weights are shared."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    return {k: value if k in frozen else value.clone() for k, value in model.state_dict().items()}
