"""How a run ends: the scores that it was asked for, and where the files are."""

import glob
from collections.abc import Iterator
from pathlib import Path

from affectflow.pipeline.reports.document import Document
from affectflow.pipeline.reports.result import ResultCard
from affectflow.pipeline.reports.summary import describe
from affectflow.pipeline.settings.handover import SETTINGS

MOST_TABLES = 4  # of more studies than these, only the comparisons are printed


def ending(targets: list[str], worked: bool) -> Iterator[str]:
    if not worked:
        yield "Everything is up to date."
    paths, files = [path for path in map(Path, targets) if path.exists()], []
    studies = {x: y for x in paths if (y := Path("results/studies", f"{x.stem}.json")).exists()}
    for path in paths:
        if path in studies:
            if len(studies) <= MOST_TABLES or path.stem.endswith("_comparison"):
                yield from tables(Document.read(studies[path]))
            others = path.parent.glob(f"{glob.escape(path.stem)}.*")
            formats = ", ".join(sorted(other.suffix for other in others if other != path))
            files.append(f"{path}" + f" (also {formats})" * bool(formats))
        elif path.parts[0] == "results" and path.suffix == ".json":
            yield describe(card := ResultCard.read(path), card.unreadable)
            files.append(str(path))
            if card.test:
                files.append(f"{path.with_suffix('')}/ (models, predictions and {SETTINGS})")
        else:
            files.append(str(path))
    if files:
        yield from ("Files", *(f"  {name}" for name in files))


def tables(document: Document) -> Iterator[str]:
    from affectflow.pipeline.reports.formats import terminal

    shown = document.tables[:1] if document.heading == "Comparison" else document.tables
    yield from (terminal(document, table) + "\n" for table in shown)
    if document.to_paste:
        yield document.to_paste
