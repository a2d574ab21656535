"""Progress and time left: a live bar at a terminal, and a line now and then in a cluster's log."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

TERMINAL = "AFFECTFLOW_TERMINAL"  # tells a job, whose output goes through its log, where to draw
CALM = "AFFECTFLOW_CALM"  # set if a job's standard output goes to its log alone
REPORT = "\x1e"  # starts a line that holds a bar's `State`


class State(NamedTuple):
    bar: str  # names it among those of all processes
    title: str
    done: int
    total: int
    remark: str
    closed: bool


class Bar(tqdm):
    monitor_interval = 0  # its thread would make forking unsafe


class ReportedBar(Bar):
    """The run's own process draws it, together with those of the other jobs."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        found: Any = {**self.format_dict, "bar_format": "{remaining} left{postfix}", "ncols": None}
        name, remark = f"{os.getpid()} {id(self)}", self.format_meter(**found)
        state = State(name, self.desc, int(self.n), int(self.total or 0), remark, closed=msg == "")
        os.write(self.fp.fileno(), f"{REPORT}{json.dumps(state)}\n".encode())
        return False


@cache
def terminal(name: str) -> TextIO:
    return Path(name).open("w")


def progress(title: str, total: int, unit: str, done: int = 0) -> Bar:
    file = terminal(name) if (name := os.environ.get(TERMINAL)) else sys.stderr
    live = bool(name) or file.isatty()
    return (ReportedBar if live and not file.isatty() else Bar)(
        file=file,
        desc=title,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=0.5 if live else 30,
        delay=1 if live else 10,
        miniters=1,
        smoothing=0.05,
        leave=not live,
        position=0 if name else None,
        dynamic_ncols=file.isatty(),
        bar_format=None if live else "{desc}: {n}/{total}{unit}, {remaining} left{postfix}\n",
    )


def tracked[T](items: Iterable[T], title: str, total: int, unit: str) -> Iterator[T]:
    with progress(title, total, unit) as bar:
        for item in items:
            yield item
            bar.update()
