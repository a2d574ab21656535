"""The one reader of tables: CSV, TSV and Excel files, as people save them."""

import csv
import hashlib
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from affectflow.pipeline.errors import CorpusError

T = TypeVar("T")
NumberedRow = tuple[int, list[str]]  # the row's number as an editor shows it, and its cells

SUFFIXES = (".csv", ".tsv", ".xlsx")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
QUOTE_REMEDY = (
    'Put quotes around the whole cell and double those inside it ("say ""hi"""), '
    "or save the table as .xlsx."
)

# MELD's archive holds cp1252 punctuation as the control characters of the same number.
REPAIRS = {chr(code): bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}
REPAIRS |= {"\xa0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\x1a": ""}
DAMAGE = re.compile(f"[{''.join(REPAIRS)}]")


@dataclass
class Table:
    path: Path
    sha256: str
    columns: dict[str, list[str]]  # those asked for and found, with trimmed cells
    rows: list[int]  # each row's number in the file
    unused: list[str]  # the other headers
    notes: list[str]

    def __getitem__(self, column: str) -> list[str]:
        """A column's cells, which are all empty if the table lacks it."""
        return self.columns.get(column) or [""] * len(self.rows)

    def refuse(self, cases: Sequence[tuple[int, object]], fault: str, remedy: str) -> None:
        """Raise if there are any cases, each the position of a row and what it holds."""
        _refuse(self.path, [(self.rows[index], value) for index, value in cases], fault, remedy)

    def parse(self, column: str, convert: Callable[[str], T], remedy: str) -> list[T]:
        """Convert a column, reporting together every cell for which that raises ValueError."""
        values = {}
        for cell in set(self[column]):
            with suppress(ValueError):
                values[cell] = convert(unicodedata.normalize("NFKC", cell))  # full-width digits
        bad = [(index, cell) for index, cell in enumerate(self[column]) if cell not in values]
        self.refuse(bad, f"an unusable `{column}`", remedy)
        return [values[cell] for cell in self[column]]

    def require_unique(self, ids: Sequence[str], remedy: str) -> None:
        first: dict[str, int] = {}
        repeats = [
            (index, f"{id_}, as in row {self.rows[first[id_]]}")
            for index, id_ in enumerate(ids)
            if first.setdefault(id_, index) != index
        ]
        self.refuse(repeats, "a duplicate id", remedy)


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    headers: Mapping[str, str] | None = None,
    typed_by_hand: bool = False,
) -> Table:
    """Read the named columns as text. `headers` maps a column to its header in this file.

    In a table that may be `typed_by_hand`, two stray quotes can make one valid cell of the rows
    between them. A cell whose lines each look like a row is then refused.
    """
    renamed = {_key(column): header for column, header in (headers or {}).items()}
    header_of = {column: renamed.get(_key(column), column) for column in (*required, *optional)}
    if unknown := renamed.keys() - {_key(column) for column in header_of}:
        raise CorpusError(
            f"The `columns` setting for {path} renames `{min(unknown)}`, which is not read. "
            f"Its keys are among {', '.join(header_of)}; its values are the table's headers."
        )
    wanted = {_key(header) for header in header_of.values()}
    try:
        data = path.read_bytes()
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CorpusError(f"Cannot open {path}: {error.strerror}. Check the path.") from None

    if path.suffix.lower() == ".xlsx":
        records = _sheet_records(path, data, wanted)
    else:
        records = _text_records(path, decode(path, data), wanted, typed_by_hand)
    records = [(row, [cell.strip() for cell in cells]) for row, cells in records]
    (header_row, header), body = records[0], records[1:]
    keys = [_key(cell) for cell in header]

    needed = [c for c in header_of if c in required or _key(c) in renamed]
    if absent := [header_of[c] for c in needed if _key(header_of[c]) not in keys]:
        raise CorpusError(
            f"{path} lacks the column {', '.join(f'`{name}`' for name in absent)}: its header "
            f"(row {header_row}) has {', '.join(filter(None, header))}. Add or rename it."
        )
    if twice := [key for key in sorted(wanted) if keys.count(key) > 1]:
        raise CorpusError(
            f"{path} has two columns named `{header[keys.index(twice[0])]}` in its header "
            f"(row {header_row}). Rename or delete one."
        )

    body = [(row, cells) for row, cells in body if any(cells) and cells != header]
    if not body:
        raise CorpusError(f"{path} has a header and no rows. Add one row per utterance.")
    if path.suffix.lower() != ".xlsx":
        _check_widths(path, header, body)
    position = {c: keys.index(_key(h)) for c, h in header_of.items() if _key(h) in keys}
    return Table(
        path,
        hashlib.sha256(data).hexdigest(),
        {c: [cells[i] if i < len(cells) else "" for _, cells in body] for c, i in position.items()},
        [row for row, _ in body],
        [cell for cell, key in zip(header, keys, strict=True) if cell and key not in wanted],
        notes=[],
    )


def decode(path: Path, data: bytes) -> str:
    try:
        return _repair(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CorpusError(
            f"{path} is not UTF-8 text (first at line {line}). Save it with the UTF-8 encoding, "
            'which Excel calls "CSV UTF-8".'
        ) from None


def _repair(text: str) -> str:
    return unicodedata.normalize("NFC", DAMAGE.sub(lambda match: REPAIRS[match[0]], text))


def _key(header: str) -> str:
    """Headers match whatever their case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def _refuse(path: Path, cases: Sequence[tuple[int, object]], fault: str, remedy: str) -> None:
    if cases:
        row, value = cases[0]
        count = "1 row" if len(cases) == 1 else f"{len(cases):,} rows"
        raise CorpusError(
            f"{path} has {count} with {fault} (first: row {row}, {str(value)[:120]!r}). {remedy}"
        )


def _check_widths(path: Path, header: list[str], body: list[NumberedRow]) -> None:
    """A separator left unquoted in a text moves every later cell into the wrong column."""
    named = max(index for index, cell in enumerate(header) if cell) + 1
    full = sum(len(cells) == len(header) for _, cells in body)
    long = [
        (row, cells)
        for row, cells in body
        if any(cells[len(header) :])
        or (len(cells) > len(header) and (any(cells[named:]) or 2 * full > len(body)))
    ]
    _refuse(
        path,
        [(row, " | ".join(cells)) for row, cells in long],
        "more cells than the header",
        "Put double quotes around a cell that holds the separator, or save the table as .xlsx.",
    )
    # Some programs leave out the empty cells that end a row, so a short row alone is no fault.
    _refuse(
        path,
        [(row, cells[0]) for row, cells in body if len(cells) == 1 and named > 2],
        "one cell and no separator",
        "Delete the line if it is a note, or put double quotes around a text of several lines.",
    )


def _find_header(path: Path, candidates: Iterable[tuple[T, list[str]]], wanted: set[str]) -> T:
    """The first candidate that names the most wanted columns; title rows name fewer."""
    rows = [(place, cells) for place, cells in candidates if any(map(str.strip, cells))]
    if not rows:
        raise CorpusError(f"{path} is empty. It needs a header and one row per utterance.")
    place, cells = max(rows, key=lambda row: len(wanted & {_key(cell) for cell in row[1]}))
    if not wanted & {_key(cell) for cell in cells}:
        raise CorpusError(
            f"{path} has no header: none of its first {HEADER_WITHIN} rows names a known column "
            f"({', '.join(sorted(wanted))}). It starts with {', '.join(cells)[:120]!r}. "
            "Add a header, with commas, semicolons or tabs between the names."
        )
    return place


def _text_records(
    path: Path, text: str, wanted: set[str], typed_by_hand: bool
) -> list[NumberedRow]:
    if "\0" in text:
        raise CorpusError(f"{path} is not a text table. Save it as UTF-8 CSV, or as .xlsx.")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline=None).readlines()
    start, separator = _find_header(
        path,
        (
            ((index, separator), next(csv.reader([line], delimiter=separator), []))
            for index, line in enumerate(lines[:HEADER_WITHIN])
            for separator in SEPARATORS
        ),
        wanted,
    )
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    records, joined, row = [], [], start + 1
    try:
        for cells in reader:
            records.append((row, cells))
            span = lines[row - 1 : start + reader.line_num]
            if len(span) > 1 and all(line.count(separator) == len(cells) - 1 for line in span):
                joined.append((row, span[0].strip()))
            row += len(span)
    except csv.Error:
        raise CorpusError(
            f"{path} has a stray double quote, which never closes or has text after it, in row "
            f"{row} ({lines[row - 1].strip()[:120]!r}). {QUOTE_REMEDY}"
        ) from None
    if typed_by_hand:
        _refuse(path, joined, "a quoted cell that seems to enclose other rows", QUOTE_REMEDY)
    return records


def _sheet_records(path: Path, data: bytes, wanted: set[str]) -> list[NumberedRow]:
    from zipfile import BadZipFile

    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise CorpusError(
            f"{path} is not an Excel workbook ({error}). Save it again as .xlsx, with no password."
        ) from None
    sheets = []
    for sheet in book.worksheets:
        rows = [[_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
        for block in sheet.merged_cells.ranges:  # a dialogue's name is often merged down its rows
            for row in rows[block.min_row : block.max_row]:
                row[block.min_col - 1] = rows[block.min_row - 1][block.min_col - 1]
        sheets.append(list(enumerate(rows, 1)))
    records, row_number = _find_header(
        path,
        (((sheet, row), cells) for sheet in sheets for row, cells in sheet[:HEADER_WITHIN]),
        wanted,
    )
    return records[row_number - 1 :]


def _cell_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else _repair(str(value))
