"""Turns a table's label columns into label sets and each utterance's labels."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import LabelSet, Utterance
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.scales import NUMBER, RARE, is_continuous, read_values
from affectflow.pipeline.corpora.table import Table
from affectflow.pipeline.files import as_typed

INTEGER = re.compile(r"(?:\+|(-))?0*(\d+)\.?")
SIGN = re.compile(r"\+\d*|[^\w\s?]+")  # a class such as + or ++, beside which - is one too
MANY_CODES = 30  # more integers than this are likelier a scale than classes


def read_labels(
    reader: Reader,
    table: Table,
    rows: Sequence[Utterance],
    tasks: Mapping[str, Sequence[str] | None],
) -> dict[str, LabelSet]:
    """Label `rows`, which are in the table's order. `tasks` holds the published names, if any."""
    found, declared = {}, getattr(reader.settings, "multilabel", ())
    for task, published in tasks.items():
        given = reader.settings.labels.get(task)
        if task in reader.settings.continuous or (
            not (given or published) and is_continuous(reader, table, task)
        ):
            found[task] = LabelSet(continuous=True)
            _assign(rows, task, read_values(table, task))
            continue
        names = given or published or _names_in(reader, table, task)
        labels = _parse(reader, table, task, names, numbered=given is not None)
        _assign(rows, task, labels)
        column, count = table[task], sum(map(bool, labels))
        several = [(i, column[i]) for i, label in enumerate(labels) if len(label) > 1]
        if task not in declared and count >= 10 and len(several) < max(2, RARE * count):
            allow = f", or list the task in {reader.setting('multilabel')}"
            table.refuse(
                several,
                f"several labels for `{task}`, while {count - len(several):,} have one",
                f"Give each row one label{allow * hasattr(reader.settings, 'multilabel')}.",
            )
        found[task] = LabelSet(tuple(names), multilabel=bool(several) or task in declared)
        unread = [(i, cell) for i, cell in enumerate(column) if cell and not labels[i]]
        table.warn(
            [(i, cell) for i, cell in unread if not given or cell == "#N/A"],
            f"a value of `{task}` that is read as no label",
            f"If it is a class, list the classes in {reader.setting('labels')}.",
        )
    return found


def _assign(rows: Sequence[Utterance], task: str, labels: list[tuple[str, ...]]) -> None:
    for row, label in zip(rows, labels, strict=True):
        if label:
            row.labels[task] = label


def _spellings(cell: str) -> list[str]:
    """A cell's labels, regardless of case, spacing and the `.0` that pandas adds to integers."""
    cell = unicodedata.normalize("NFKC", as_typed(cell)).lower().replace("\u2212", "-")
    parts = (" ".join(part.split()) for part in cell.split("|"))
    return [re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", part) for part in parts if part]


def _plain(name: str) -> str:
    """The codes 1, 01 and +1 are one, and so are `very sad`, `very_sad` and `"very sad."`."""
    if match := INTEGER.fullmatch(name):
        return (match[1] or "") + match[2]
    words = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", name.replace("’", "'"))
    return words.strip("'\"‘“”").rstrip(".。") if re.search(r"[^\W\d]", name) else name


def _parts(table: Table, task: str) -> set[str]:
    return {name for cell in set(table[task]) for name in _spellings(cell)}


def _holding(table: Table, task: str, names: set[str]) -> list[tuple[int, str]]:
    found = {cell for cell in set(table[task]) if names.intersection(_spellings(cell))}
    return [(i, cell) for i, cell in enumerate(table[task]) if cell in found]


def _names_in(reader: Reader, table: Table, task: str) -> list[str]:
    """The classes that a column shows, unless it can be read in two ways."""
    names = _parts(table, task) - cells.PLACEHOLDERS
    listing = f"list the classes in {reader.setting('labels')}"
    numbers = {name for name in names if NUMBER.fullmatch(name)}
    lists = {
        name
        for name in names
        if (parts := re.split(r"\s*[,;]\s*", name.strip("[]"))) != [name]
        and any(part.strip("'\"") in names or name.startswith("[") for part in parts)
    }
    lists |= {x for x in names if set(re.split(r"\s*[/+&]\s*", x)) <= names - {x}}
    table.refuse(
        _holding(table, task, lists),
        f"a value of `{task}` that could be one label or several",
        f"Write several as a|b. If it is one, {listing}.",
    )
    doubtful = {"-", "–", "—"} if any(map(SIGN.fullmatch, names)) else set()
    doubtful |= {"?", "."}
    if any(len(name) == 2 and name.isascii() and name.isalpha() for name in names - {"no", "ok"}):
        doubtful.add("na")
    table.refuse(
        _holding(table, task, doubtful),
        f"a value of `{task}` that could be a class or mean no label",
        f"To settle it, {listing}, with or without that value. The others are "
        f"{', '.join(sorted(names)[:20])}.",
    )
    shortest = {_plain(name): name for name in sorted(names, key=lambda n: (-len(n), n))}
    if numbers == names and len(shortest) > MANY_CODES:
        table.caveats.append(
            f"The {len(shortest):,} numbers in `{task}` are read as classes without an order. If "
            f"they are a scale, list the task in {reader.setting('continuous')}; otherwise "
            f"{listing}."
        )
    table.warn(
        _holding(table, task, _slips(table[task])),
        f"a rare class of `{task}` that is spelt nearly like a common one",
        f"Correct it, or {listing}.",
    )
    return sorted(shortest.values())


def _slips(column: Sequence[str]) -> set[str]:
    uses = Counter(cell.lower() for cell in column if not re.search(r"[\d|]", cell))
    common = [name for name, count in uses.items() if RARE * count > 1]
    return {
        name
        for name, count in uses.items()
        for near in difflib.get_close_matches(name, common, cutoff=0.8)
        if count < RARE * uses[near] and _plain(name) != _plain(near)
    }


def _first_code(reader: Reader, table: Table, task: str, names: Sequence[str]) -> int:
    """The codes of listed classes count from 0, unless they only fit counting from 1."""
    codes = {int(code) for name in _parts(table, task) if (code := _plain(name)).isdecimal()}
    if not codes or 0 in codes:
        return 0
    if max(codes) < len(names):
        table.caveats.append(
            f"The codes of `{task}` count from 0, so 1 is {names[1]} and no row has the code of "
            f"{names[0]}. If they count from 1, write the classes' names in the cells, or take "
            f"those that no row has out of {reader.setting('labels')}."
        )
        return 0
    table.notes.append(f"{table.path}: the codes of `{task}` count from 1, which is {names[0]}.")
    return 1


def _parse(
    reader: Reader, table: Table, task: str, names: Sequence[str], numbered: bool
) -> list[tuple[str, ...]]:
    known = {"|".join(map(_plain, _spellings(name))): name for name in names}
    positions = ""
    if numbered and not any(map(NUMBER.fullmatch, known)):
        first = _first_code(reader, table, task, names)
        known |= {str(position): name for position, name in enumerate(names, first)}
        positions = f", or their positions from {first} to {first + len(names) - 1}"

    placeholders = set(map(_plain, cells.PLACEHOLDERS)) | ({"?", "."} if numbered else set())

    def convert(cell: str) -> tuple[str, ...]:
        parts = set(map(_plain, _spellings(cell)))
        if parts - known.keys() - placeholders:
            raise ValueError(cell)
        return tuple(sorted({known[part] for part in parts if part in known}, key=names.index))

    return table.parse(
        task,
        convert,
        f"The known labels are {', '.join(names)}{positions}. "
        f"Correct the cell, or list the classes in {reader.setting('labels')}.",
    )
