"""Training's curves as TensorBoard reads them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from affectflow.pipeline.files import remove
from affectflow.pipeline.training.history import Epoch


@contextmanager
def curves(root: Path | None, title: str, so_far: list[Epoch]) -> Iterator[Callable[[Epoch], None]]:
    """Gives a function that adds an epoch. They replace an earlier run of that title."""
    if not root:
        yield lambda epoch: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def add(epoch: Epoch) -> None:
        scalars = {f"train/{term}": value for term, value in epoch.train.items()}
        scalars |= {f"dev/{t}/{m}": x for t, found in epoch.dev.items() for m, x in found.items()}
        scalars |= {"dev/loss": epoch.dev_loss, "dev/score": epoch.score, "lr": epoch.lr}
        for name, value in (scalars | epoch.watched).items():
            writer.add_scalar(name, value, epoch.epoch)
        writer.flush()

    remove(folder := root / re.sub(r"\W+", "-", title.rpartition(": ")[2]))
    with SummaryWriter(str(folder)) as writer:
        for epoch in so_far:
            add(epoch)
        yield add
