"""Several ratings of each utterance, in rows, in columns or in a file of their own.

They become a vote or a mean. The ratings stay with their utterance, for soft labels.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import LabelSet, Utterance, spelt_value
from affectflow.pipeline.corpora.labels import read_labels
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.table import Table, header_key, read_table
from affectflow.pipeline.corpora.ties import LONG_TEXT, bare, letters
from affectflow.pipeline.errors import CorpusError

RATER = re.compile(r"rater|annotator|coder|judge|worker|labell?er|evaluator|listener")
RATER_COLUMN = re.compile(rf"({RATER.pattern})(id|no|nr|num|number|name|code)?")
SAID = ("dialogue", "speaker", "text", "audio", "video", "image", "start", "end", "crop", "channel")


class Rated(NamedTuple):
    table: Table
    owners: Sequence[int | None]  # the position of each row's utterance, if it has one


def merge_rows(table: Table, tasks: Sequence[str]) -> tuple[Table, Rated | None]:
    """A table with a row per utterance, if this one has a row per rater.

    Without ids, rows are one utterance if their inputs are the same. A rater's second "Yeah." is
    then the second such utterance.
    """
    raters, texts = _rater_names(table), table["text"]
    keys: list[Hashable] = list(table["id"])
    if not any(raters):
        return table, None
    if not all(keys):
        said = list(zip(*(table[column] for column in SAID), strict=True))
        placed = any(any(table[column]) for column in ("audio", "video", "image", "start"))
        if any(keys):
            return table, None
        usual = placed or 3 * len(set(said)) <= 2 * len(said)
        times: Counter[Hashable] = Counter()
        for i, pair in enumerate(zip(said, raters, strict=True)):
            times[pair] += 1  # now and then, two people say the same few words
            same = usual or letters(bare(texts[i])) >= LONG_TEXT
            keys[i] = (said[i], times[pair]) if same else i
    groups = defaultdict(list)
    for i, key in enumerate(keys):
        groups[key].append(i)
    if len(groups) == len(keys):
        return table, None
    _check_once(table, keys, raters)

    def merged(column: list[str]) -> tuple[list[str], list[tuple[int, str]]]:
        """Each utterance's first filled cell, and the cells that differ from theirs."""
        first = {key: next((column[i] for i in g if column[i]), "") for key, g in groups.items()}
        odd = [(i, x) for i, x in enumerate(column) if x and x != first[keys[i]]]
        return list(first.values()), odd

    columns = {}
    for name, column in table.columns.items():
        if name != "rater" and name not in tasks:
            columns[name], odd = merged(column)
            fault = f"another `{name}` than an earlier rating of its utterance"
            table.refuse(odd, fault, "Make them the same, or give each utterance its own id.")
    others = {name: merged(column) for name, column in table.unused.items()}
    firsts = [group[0] for group in groups.values()]
    utterances = replace(
        table,
        columns=columns,
        unused={name: column for name, (column, odd) in others.items() if not odd},
        rows=[table.rows[i] for i in firsts],
        sheets=[],
    )
    position = {key: i for i, key in enumerate(groups)}
    return utterances, Rated(table, [position[key] for key in keys])


def read_file(path: Path, utterances: Table, ids: Sequence[str], tasks: Sequence[str]) -> Rated:
    """A table of ratings, whose `id` names the utterance."""
    table = read_table(path, ["id"], [*tasks, "rater"], labels=tasks)
    table.notes, table.caveats = utterances.notes, utterances.caveats
    position = {id_: i for i, id_ in enumerate(ids)}
    owners = [position.get(id_, position.get(id_.removesuffix(".0"))) for id_ in table["id"]]
    strays = [(i, id_) for i, id_ in enumerate(table["id"]) if owners[i] is None]
    report = table.refuse if len(strays) == len(owners) else table.warn
    remedy = "Such a rating is not read. Spell the ids alike in both files."
    report(strays, f"an id that {utterances.path.name} lacks", remedy)
    _check_once(table, table["id"], _rater_names(table))
    return Rated(table, owners)


def of_task(
    rated: Rated, task: str, named: Mapping[str, Sequence[str]], soft: bool
) -> Rated | None:
    """A row for each rating of one task. `named` lists the raters' headers, by task.

    Other headers count if they hold the task's name and a word for a rater, as `emotion_coder2`.
    A filled column of the task's own comes before those, unless the labels are to be soft.
    """
    table, by_key = rated.table, {header_key(header): header for header in rated.table.unused}
    if absent := [header for header in named.get(task, ()) if header_key(header) not in by_key]:
        raise CorpusError(
            f"{table.path} lacks the rater's column `{absent[0]}`. Its other columns are "
            f"{', '.join(table.unused) or 'none'}. Correct the corpus's `raters` setting."
        )
    headers = [by_key[header_key(header)] for header in dict.fromkeys(named.get(task, ()))]
    plain = rated if task in table.columns else None
    if not (headers or soft) and any(table[task]):
        return plain
    own, rater = re.escape(header_key(task)), rf"(({RATER.pattern})[a-z]?\d*|r\d+)"
    pattern = re.compile(f"{own}{rater}|{rater}{own}")
    if not (headers := headers or [by_key[key] for key in by_key if pattern.fullmatch(key)]):
        return plain
    table.notes.append(f"{table.path}: `{task}` has a rater in each of {', '.join(headers)}.")
    stacked = {task: [cell for header in headers for cell in table.unused.pop(header)]}
    rows, sheets = table.rows * len(headers), table.sheets * len(headers)
    owners = [*rated.owners] * len(headers)
    return Rated(replace(table, columns=stacked, rows=rows, sheets=sheets), owners)


def read_ratings(reader: Reader, rated: Rated, rows: Sequence[Utterance], task: str) -> LabelSet:
    """Give `rows` their ratings, and the label that those come to."""
    singles = [Utterance("", "", "", "") for _ in rated.owners]
    label_set = read_labels(reader, rated.table, singles, {task: None})[task]
    for single, owner in zip(singles, rated.owners, strict=True):
        if owner is not None and task in single.labels:
            rows[owner].ratings.setdefault(task, []).append(single.labels[task])
    tied = []
    for row in (row for row in rows if task in row.ratings):
        if label := merge(row.ratings[task], label_set):
            row.labels[task] = label
        else:
            tied.append(row.id)
    if tied:
        rated.table.caveats.append(
            f"The raters' vote on `{task}` has no winner for {len(tied):,} utterance(s) (first: "
            f"{tied[0]}). These are not scored, which leaves the clearer cases."
        )
    return label_set


def fill_unrated(
    reader: Reader, table: Table, rows: Sequence[Utterance], task: str, rated: LabelSet
) -> LabelSet:
    """A row that a file of ratings leaves out keeps the table's own label."""
    left = ["" if task in row.ratings else x for row, x in zip(rows, table[task], strict=True)]
    if all(map(cells.is_empty, left)):
        return rated
    own = read_labels(reader, replace(table, columns={task: left}), rows, {task: None})[task]
    if own.continuous != rated.continuous:
        raise CorpusError(
            f"Of {table.path} and its ratings, only one has decimals as its `{task}`. If it is a "
            f"scale, list it in {reader.setting('continuous')}."
        )
    count = sum(task in row.labels and task not in row.ratings for row in rows)
    table.notes.append(f"{table.path}: {count:,} row(s) have no rating, and keep their `{task}`.")
    names = own.names if own.names == rated.names else tuple(sorted({*own.names, *rated.names}))
    return own._replace(names=names, multilabel=own.multilabel or rated.multilabel)


def merge(ratings: list[tuple[str, ...]], label_set: LabelSet) -> tuple[str, ...]:
    """The mean, the class with the most votes, or each class that most raters chose."""
    if label_set.continuous:
        return (spelt_value(fmean(float(label[0]) for label in ratings)),)
    votes = Counter(name for label in ratings for name in label)
    if label_set.multilabel:
        return tuple(name for name in label_set.names if 2 * votes[name] > len(ratings))
    winners = tuple(name for name, count in votes.items() if count == max(votes.values()))
    return winners if len(winners) == 1 else ()


def _rater_names(table: Table) -> list[str]:
    others = (x for header, x in table.unused.items() if RATER_COLUMN.fullmatch(header_key(header)))
    return cells.one_spelling(table.columns.get("rater") or next(others, table["rater"]))


def _check_once(table: Table, keys: Sequence[Hashable], raters: Sequence[str]) -> None:
    first: dict[Hashable, int] = {}
    again = [
        (i, f"{rater}, as in {table.place(first[key, rater])}")
        for i, (key, rater) in enumerate(zip(keys, raters, strict=True))
        if rater and first.setdefault((key, rater), i) != i
    ]
    table.refuse(again, "a rater's second rating of one utterance", "Keep one of the two.")
