"""Turns a table's label columns into label sets and each utterance's labels."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import LabelSet, Utterance
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.table import Table


def read_labels(
    reader: Reader,
    table: Table,
    rows: Sequence[Utterance],
    tasks: Mapping[str, Sequence[str] | None],
) -> dict[str, LabelSet]:
    """Label `rows`, which are in the table's order. `tasks` holds the published names, if any."""
    found = {}
    for task, published in tasks.items():
        given = reader.settings.labels.get(task)
        names = given or published or _names_in(reader, table, task)
        labels = _parse(reader, table, task, names, numbered=given is not None)
        for row, label in zip(rows, labels, strict=True):
            if label:
                row.labels[task] = label
        found[task] = LabelSet(tuple(names), multilabel=any(len(label) > 1 for label in labels))
        pairs = zip(table[task], labels, strict=True)
        if blanks := [cell for cell, label in pairs if cell and not label]:
            table.notes.append(
                f"{table.path}: {len(blanks):,} `{task}` cells such as {blanks[0]!r} are read as "
                f"empty. If that is a class, list the classes in {reader.setting('labels')}."
            )
    return found


def _spellings(cell: str) -> list[str]:
    """A cell's labels, regardless of case, spacing and the `.0` that pandas adds to integers."""
    cell = unicodedata.normalize("NFKC", cell).lower()
    parts = (" ".join(part.split()) for part in cell.split("|"))
    return [re.sub(r"^(-?\d+)[.,]0+$", r"\1", part) for part in parts if part]


def _names_in(reader: Reader, table: Table, task: str) -> list[str]:
    names = {name for cell in set(table[task]) for name in _spellings(cell)} - cells.PLACEHOLDERS
    lists = {
        name
        for name in names
        if not re.fullmatch(r"[-\d]+,\d+", name)  # a decimal comma
        and (parts := re.split(r"\s*[,;]\s*", name.strip("[]"))) != [name]
        and any(part.strip("'\"") in names or name.startswith("[") for part in parts)
    }
    table.refuse(
        [(i, cell) for i, cell in enumerate(table[task]) if lists and lists & {*_spellings(cell)}],
        f"a value of `{task}` that could be one label or several",
        f"Write several as a|b. If it is one, list the classes in {reader.setting('labels')}.",
    )
    return sorted(names)


def _parse(
    reader: Reader, table: Table, task: str, names: Sequence[str], numbered: bool
) -> list[tuple[str, ...]]:
    known = {"|".join(_spellings(name)): name for name in names}
    numbered = numbered and not any(name.isdecimal() for name in known)
    if numbered:
        known |= {str(position): name for position, name in enumerate(names)}

    def convert(cell: str) -> tuple[str, ...]:
        parts = set(_spellings(cell))
        if parts - known.keys() - cells.PLACEHOLDERS:
            raise ValueError(cell)
        return tuple(sorted({known[part] for part in parts if part in known}, key=names.index))

    positions = f", or their positions from 0 to {len(names) - 1}" if numbered else ""
    return table.parse(
        task,
        convert,
        f"The known labels are {', '.join(names)}{positions}. "
        f"Correct the cell, or list the classes in {reader.setting('labels')}.",
    )
