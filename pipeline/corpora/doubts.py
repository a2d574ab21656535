"""Finds the habits of hand-made tables that would be misread: a refusal, or else a caveat."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import Columns, Utterance
from affectflow.pipeline.corpora.raters import RATER
from affectflow.pipeline.corpora.table import Table, header_key

TURN = re.compile(r"(turn|utterance|utt)(id|no|nr|num|number|index)?")
MEASURE = re.compile(r"^age$|emotion|intent|sentiment|label|score|rating|duration|length|count$")
DITTOS = {'"', "''", "”", "〃", "同上"}
NEARLY_ALL = 0.9
MANY_NAMES = 10  # in a column that could name people
RATERS = "If the rows are several ratings of one utterance, name who gave each in a column `rater`."


def check_cells(table: Table, further: Iterable[str]) -> None:
    """`further` lists the unused columns that tie rows together."""
    for name, column in table.columns.items():
        errors = [(i, x) for i, x in enumerate(column) if cells.SPREADSHEET_ERROR.fullmatch(x)]
        report = table.warn if name == "text" else table.refuse
        report(errors, f"a spreadsheet's error as its `{name}`", "Put the value in its place.")
        dittos = [(i, x) for i, x in enumerate(column) if x in DITTOS and name != "text"]
        table.refuse(dittos, f"a ditto mark as its `{name}`", "Put the value in its place.")
    dialogues = table["dialogue"]
    inputs = (table[name] for name in ("id", "text", "audio", "video", "image", "start"))
    # A row that shares the dialogue of the one above already stays with it.
    apart = [
        any(filled) and (not name or name != dialogues[i - 1])
        for i, (name, *filled) in enumerate(zip(dialogues, *inputs, strict=True))
    ]
    timed = [
        bool(start) and not (audio or video)
        for start, audio, video in zip(table["start"], table["audio"], table["video"], strict=True)
    ]
    for name in ("dialogue", "group", "speaker", "audio", "video", *further):
        _check_filled_down(table, name, timed if name in ("audio", "video") else apart)


def _check_filled_down(table: Table, name: str, needs_it: Sequence[bool]) -> None:
    """People often write a value once, and mean it for the empty cells below."""
    column = table.unused.get(name) or table[name]
    gaps = [need and not cell for cell, need in zip(column, needs_it, strict=True)]
    followed = list(zip(column, [*gaps[1:], False], strict=True))
    once = set(column) - {""} - {cell for cell, gap in followed if not gap}
    heads = [gap for cell, gap in followed[:-1] if cell]
    # A column that is only known here and there has no such pattern.
    certain = column[0] and sum(gaps) >= 2 * sum(heads) >= 2 * NEARLY_ALL * len(heads)
    report = table.refuse if certain else table.warn
    report(
        [(i, cell) for i, (cell, gap) in enumerate(followed) if cell and gap]
        if certain
        else [(i, cell) for i, cell in enumerate(column) if cell in once],
        f"a value of `{name}` that may be meant for the empty cells below it too",
        "Repeat it on each of its rows, or write NA where a row has none.",
    )


def check_sheets(table: Table, rows: Sequence[Utterance]) -> None:
    first: dict[str, str] = {}
    table.warn(
        [
            (i, row.dialogue)
            for i, (row, sheet) in enumerate(zip(rows, table.sheets, strict=False))
            if first.setdefault(row.dialogue, sheet) != sheet
        ],
        "a dialogue that began on an earlier sheet, and is read as going on",
        "If it is another dialogue, give it a name of its own.",
    )


def check_grouping(table: Table, rows: Sequence[Utterance], further: Columns) -> None:
    """Dialogue numbers may restart with each person, and people may have an unknown header."""
    columns = {"group": [row.group for row in rows], "speaker": [row.speaker for row in rows]}
    columns |= {name: [found.get(row.id, "") for row in rows] for name, found in further.items()}
    files = [row.audio and row.audio.path for row in rows]
    for name, column in columns.items():
        if not 1 < len(set(column)) == len(list(groupby(column))):
            continue  # the table is not in the order of this column
        first: dict[str, int] = {}
        back = [
            (i, row.dialogue)
            for i, row in enumerate(rows)
            if column[j := first.setdefault(row.dialogue, i)] != column[i]
            and rows[i - 1].dialogue != row.dialogue
            and not (files[i] and files[i] == files[j])
        ]
        table.refuse(
            back if 2 * len({dialogue for _, dialogue in back}) > len(first) else [],
            f"a dialogue's name that comes back under another `{name}`",
            "Give each dialogue a name of its own, or put each one's rows together.",
        )
    if not any(map(any, [table["dialogue"], table["split"], *columns.values()])):
        for name, column in table.unused.items():
            uses = Counter(filter(None, column))
            repeats = MANY_NAMES <= len(uses) <= uses.total() / 2
            if repeats and not MEASURE.search(header_key(name)):
                table.caveats.append(
                    f"The column `{name}` of {table.path.name} is not read. If it names people "
                    "or dialogues, rename it `group`, or a drawn split will divide them."
                )


def check_turns(table: Table, rows: Sequence[Utterance]) -> None:
    for name in filter(lambda name: TURN.fullmatch(header_key(name)), table.unused):
        latest, early = dict[str, int](), []
        for i, (row, cell) in enumerate(zip(rows, table.unused[name], strict=True)):
            if cell.isdecimal():
                early += [(i, cell)] * (int(cell) < latest.get(row.dialogue, 0))
                latest[row.dialogue] = int(cell)
        table.warn(
            early,
            f"a `{name}` below that of an earlier row of its dialogue",
            "That column is not read, so put the rows in spoken order.",
        )


def check_repeats(
    table: Table, rows: Sequence[Utterance], people: Iterable[Mapping[str, str]]
) -> None:
    """A row for each rater multiplies the corpus. The same few words, said twice, are no fault."""
    raters = [column for name, column in table.unused.items() if RATER.search(header_key(name))]
    raters += [table.sheets] if table.sheets and not any(row.split for row in rows) else []
    dialogues, starts = table["dialogue"], table["start"]
    said = {
        i: (dialogues[i] and row.dialogue, row.speaker, row.text, row.audio, row.video, starts[i])
        for i, row in enumerate(rows)
        if row.labels
    }
    first: dict[object, int] = {}
    repeats = [(i, j) for i, inputs in said.items() if (j := first.setdefault(inputs, i)) != i]
    common = 3 * len(repeats) >= len(repeats) + len(first)
    placed = [(i, j) for i, j in repeats if rows[i].audio or rows[i].video or starts[i]]
    repeats = repeats if common else placed
    rated = any(column[i] != column[j] for column in raters for i, j in repeats)
    disputed = common and any(rows[i].labels != rows[j].labels for i, j in placed)
    if len(repeats) >= len(first) and any(rows[i].labels != rows[j].labels for i, j in repeats):
        # People who each label the same inputs once are raters. An actor says a line many times.
        pairs = ({(x, names.get(rows[i].id)) for i, x in said.items()} for names in people)
        rated = rated or any(len(found) >= NEARLY_ALL * len(said) for found in pairs)
    cases = [(i, f"as in {table.place(j)}") for i, j in repeats]
    if rated or disputed:
        table.refuse(cases, "the inputs of an earlier row, like another rater's", RATERS)
    table.warn(cases, "the inputs of an earlier row", f"Each counts as an utterance. {RATERS}")
