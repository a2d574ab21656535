"""What MELD's and MC-EIU's tables share: numbered dialogues, and times within an episode."""

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.table import Table


def read_numbers(table: Table, dialogue: str, utterance: str) -> list[tuple[int, int]]:
    """Each row's dialogue and utterance numbers. They sort the rows, and can have gaps."""
    remedy = "It must be a whole number."
    columns = (table.parse(column, cells.whole_number, remedy) for column in (dialogue, utterance))
    numbers = [(first, second) for first, second in zip(*columns, strict=True)]
    table.require_unique(
        [f"dialogue {first}, utterance {second}" for first, second in numbers],
        "Delete or renumber the repeated rows.",
    )
    return numbers


def stated_lengths(table: Table, start: str, end: str) -> list[float | None]:
    """The clips come cut, so a time that cannot be read costs only the check of a clip's length."""
    lengths: list[float | None] = []
    for pair in zip(table[start], table[end], strict=True):
        try:
            first, last = map(cells.seconds, pair)
        except ValueError:
            first = last = None
        if first is None or last is None or last <= first:
            lengths.append(None)
        else:
            lengths.append(round(last - first, 3))
    if unknown := lengths.count(None):
        table.notes.append(
            f"{table.path}: {unknown:,} row(s) state no usable length in {start} and {end} "
            f"(first: {table.place(lengths.index(None))})."
        )
    return lengths
