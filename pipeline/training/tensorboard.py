"""Training's curves as TensorBoard reads them."""

import re
from pathlib import Path

from affectflow.pipeline.files import remove
from affectflow.pipeline.training.history import Epoch


def record(root: Path, title: str, epoch: Epoch) -> None:
    """Add an epoch to the run of that title. The first replaces an earlier run."""
    from torch.utils.tensorboard import SummaryWriter

    folder = root / re.sub(r"\W+", "-", title.rpartition(": ")[2])
    if epoch.epoch == 1:
        remove(folder)
    scalars = {f"train/{term}": value for term, value in epoch.train.items()}
    scalars |= {f"dev/{t}/{m}": x for t, found in epoch.dev.items() for m, x in found.items()}
    scalars |= {"dev/loss": epoch.dev_loss, "dev/score": epoch.score, "lr": epoch.lr}
    with SummaryWriter(str(folder)) as writer:
        for name, value in (scalars | epoch.watched).items():
            writer.add_scalar(name, value, epoch.epoch)
