"""Progress and time left: a live bar at a terminal, and a line now and then in a cluster's log."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

tqdm.monitor_interval = 0  # its thread would make forking unsafe


def progress(title: str, total: int, unit: str, done: int = 0) -> tqdm:
    live = sys.stderr.isatty()
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=0.5 if live else 30,
        delay=1 if live else 10,
        miniters=1,
        smoothing=0.05,
        leave=not live,
        dynamic_ncols=live,
        bar_format=None if live else "{desc}: {n}/{total}{unit}, {remaining} left{postfix}\n",
    )


def tracked(items: Iterable[Item], title: str, total: int, unit: str) -> Iterator[Item]:
    with progress(title, total, unit) as bar:
        for item in items:
            yield item
            bar.update()
