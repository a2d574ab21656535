"""Reads a column of numbers as a continuous task."""

import math
import re
import unicodedata

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import spelt_value
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.table import Table

NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)")
WHOLE = re.compile(r"[-+]?\d+([.,]0*)?")
RARE = 0.05  # of the labelled rows: so few that differ are likelier slips than a design


def is_continuous(reader: Reader, table: Table, task: str) -> bool:
    """Whether the column holds decimals. A doubt is refused."""
    filled = [(i, cell) for i, x in enumerate(table[task]) if (cell := _tidy(x))]
    numbers = [(i, cell) for i, cell in filled if NUMBER.fullmatch(cell)]
    decimals = [(i, cell) for i, cell in numbers if not WHOLE.fullmatch(cell)]
    if not decimals:
        return False
    remedy = (
        f"If the task is a scale, list it in {reader.setting('continuous')}. If these are classes, "
        f"list them in {reader.setting('labels')}."
    )
    if 2 * len(numbers) < len(filled) or len(decimals) < RARE * len(filled):
        table.refuse(decimals, f"a decimal as its `{task}`, unlike most", f"Correct it. {remedy}")
    codes = {cell for _, cell in numbers if cell.isdecimal()}
    if all(codes.issuperset(cell.split(",")) for _, cell in decimals):
        fault = f"a value of `{task}` that could be a decimal or several labels"
        table.refuse(decimals, fault, f"Write several labels as 1|2. {remedy}")
    return True


def read_values(table: Table, task: str) -> list[tuple[str, ...]]:
    """Each row's label, which is empty where it has none."""

    def convert(cell: str) -> tuple[str, ...]:
        return (spelt_value(_value(cell)),) if (cell := _tidy(cell)) else ()

    found = table.parse(task, convert, "Give one number, such as 3.5, or leave the cell empty.")
    filled = [(i, _tidy(cell)) for i, cell in enumerate(table[task]) if found[i]]
    if any("." in cell for _, cell in filled):
        table.refuse(
            [(i, cell) for i, cell in filled if cells.MAYBE_THOUSANDS.search(cell) and "," in cell],
            f"a comma in its `{task}` that could set off decimals or thousands",
            "Write every number with a decimal point and no thousands separator.",
        )
    if any("%" in cell for _, cell in filled):
        table.refuse(
            [(i, cell) for i, cell in filled if "%" not in cell and _value(cell)],
            f"a `{task}` without the percent sign that others have",
            "Write them all with it, or all without.",
        )
    return found


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).lower()
    return "" if cells.is_empty(cell) else re.sub("[\u2212\u2013]", "-", cell)


def _value(cell: str) -> float:
    if not (match := NUMBER.fullmatch(cell)):
        raise ValueError(cell)
    if not math.isfinite(value := float(match[1].replace(",", "."))):
        raise ValueError(cell)
    return value
