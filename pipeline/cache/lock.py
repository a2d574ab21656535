"""Who holds Snakemake's lock. It does not say itself, so each run leaves its name beside it."""

import atexit
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from affectflow.pipeline.files import Record, remove

LOCKS = Path(".snakemake/locks")


class Owner(Record):
    host: str
    pid: int
    started: float  # a later process can have the same pid

    def is_dead(self) -> bool:
        """A run on another host may be alive, for all that this one can tell."""
        if self.host != socket.gethostname():
            return False
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.started) < 5
            return not same or process.status() == psutil.STATUS_ZOMBIE
        return True


def free_dead_locks() -> bool:
    """Remove the locks if every run that left them has died. Returns whether any remain."""
    files = list(LOCKS.glob("*"))
    with suppress(FileNotFoundError):  # a run ended just now
        owners = [Owner.read(file) for file in files if file.suffix == ".owner"]
        if owners and all(owner.is_dead() for owner in owners):
            for file in files:
                remove(file)
    return any(LOCKS.glob("*.lock"))


def register_run() -> None:
    free_dead_locks()
    me = psutil.Process()
    file = LOCKS / f"{socket.gethostname()}-{me.pid}.owner"
    Owner(host=socket.gethostname(), pid=me.pid, started=me.create_time()).write(file)
    atexit.register(file.unlink, missing_ok=True)
