"""A user's own corpus: one table with a row per utterance, and optional feature files."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import compress
from pathlib import Path

from affectflow.pipeline.corpora import cells, doubts, raters
from affectflow.pipeline.corpora.corpus import (
    SPLITS,
    Columns,
    Corpus,
    LabelSet,
    Protocol,
    Utterance,
)
from affectflow.pipeline.corpora.labels import read_labels
from affectflow.pipeline.corpora.reader import ColumnSettings, Reader, in_project
from affectflow.pipeline.corpora.table import SUFFIXES, Table, header_key, read_table
from affectflow.pipeline.errors import CorpusError, SettingsError
from affectflow.pipeline.items import Clip

INPUTS = ("text", "audio", "video", "image")
COLUMNS = ("id", "dialogue", "speaker", *INPUTS, "start", "end", "crop", "channel", "audio_track")
DEFAULT_TASKS = ("emotion", "intent")
DIMENSIONS = ("valence", "arousal", "dominance")  # the tasks of a table that has none of those
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
NUMBERED = "(id|no|nr|num|number|name|code|handle)?"
PERSON = re.compile(
    r"(participant|subject|subj|person|actor|patient|client|child|student|respondent|interviewee"
    r"|caller|user|author|volunteer|proband|talker|speaker|spk)s?"
    rf"{NUMBERED}|(participant|talker|speaker|spk)label|pid|ppt"
)
SESSION = re.compile(
    r"(session|dialog|dialogue|dia|conversation|conv|interview|call|meeting|chat|thread|scene"
    rf"|episode|recording|video|audio|group|dyad|couple|pair|family|team){NUMBERED}"
)


class TableSettings(ColumnSettings):
    table: str | None = None  # its file name, if that is not utterances.csv
    sheets: list[str] = []  # those to read of a workbook; by default all with the table's columns
    multilabel: list[str] = []  # the tasks in which a row may have several labels, however rarely
    ratings: str | None = None  # a further table, with a row per rating and the utterance's `id`
    raters: dict[str, list[str]] = {}  # by task: the headers of its raters' columns
    soft: list[str] = []  # the tasks that learn the raters' shares, and not their vote


class UtteranceTable(Reader):
    Settings = TableSettings
    how_to_get = (
        "Put a table there named utterances.csv (or .tsv, .xlsx), with a row per utterance and "
        "columns such as text, audio, video and emotion: see docs/your-data.md."
    )

    def read(self) -> Corpus | None:
        path = self._table()
        if path is None:
            return None
        foreign = type(self.settings).model_fields.keys() - TableSettings.model_fields.keys()
        refuse_settings(self, foreign, f"{path} gives its split in a `split` column")
        refuse_settings(self, ["max_archive_gb"], f"{path} is not an archive")
        settings = self.settings
        named = [*settings.continuous, *settings.raters, *settings.soft]
        wanted = settings.tasks or list(dict.fromkeys([*DEFAULT_TASKS, *DIMENSIONS, *named]))
        optional = (*wanted, *COLUMNS, "split", "group", "rater")
        table = read_table(
            path, (), optional, settings.columns, settings.sheets, typed_by_hand=True, labels=wanted
        )
        table, rated = raters.merge_rows(table, wanted)
        features = {
            modality: [file]
            for modality in ("text", "audio", "video")
            if (file := path.parent / "features" / f"{modality}.npz").is_file()
        }
        if not features:
            _require_input(table)
        elif "id" not in table.columns:
            raise CorpusError(f"{path} needs an `id` column, to join it to the files in features/.")

        further = [h for h in table.unused for x in (PERSON, SESSION) if x.fullmatch(header_key(h))]
        doubts.check_cells(table, further)
        rows = _rows(table)
        if settings.ratings:
            ids = [row.id for row in rows]
            rated = raters.read_file(path.parent / settings.ratings, table, ids, wanted)
        tasks = self._tasks(table, rated, rows, settings.tasks or DEFAULT_TASKS)
        if not settings.tasks:
            more = dict.fromkeys([*(() if tasks else DIMENSIONS), *named])
            tasks |= self._tasks(table, rated, rows, [x for x in more if x not in tasks])
        if not tasks:
            raise CorpusError(
                f"{path} has no labels in a column `emotion` or `intent`. Its other columns are "
                f"{', '.join(table.unused) or 'none'}. Name the label columns in "
                f"{self.setting('tasks')}, or several raters' in {self.setting('raters')}."
            )
        for row, split, group in zip(rows, _splits(table), _names(table, "group"), strict=True):
            row.split, row.group = split, group
        people = _take_columns(table, rows, PERSON, "people")
        sessions = _take_columns(table, rows, SESSION, "sessions")
        _group_by_sheet(table, rows, people)
        _separate_splits(table, rows)
        doubts.check_sheets(table, rows)
        doubts.check_turns(table, rows)
        doubts.check_grouping(table, rows, people | sessions)
        if not features:
            doubts.check_repeats(table, rows, people.values())
        featured = {id_ for [file] in features.values() for id_ in _feature_ids(table, rows, file)}
        rows = _in_spoken_order(table, rows, _filled(table, rows, featured))
        if unused := [*table.unused, *(x for x in DIMENSIONS if x in table.columns.keys() - tasks)]:
            table.notes.append(f"{path}: columns not used: {', '.join(unused)}.")
        read = [table, *([rated.table] if rated else [])]
        protocol = Protocol(tables={x.path.name: x.sha256 for x in read})
        corpus = Corpus(self.name, path.parent, rows, tasks, features, protocol)
        corpus.people, corpus.sessions, corpus.soft = people, sessions, settings.soft
        corpus.caveats, corpus.notes = table.caveats, table.notes
        return corpus

    def _tasks(
        self, table: Table, rated: raters.Rated | None, rows: list[Utterance], names: Sequence[str]
    ) -> dict[str, LabelSet]:
        """Label `rows` with those of `names` that have labels. A task that was chosen must."""
        found: dict[str, LabelSet] = {}
        own, settings = raters.Rated(table, range(len(rows))), self.settings
        for task in names:
            sources = (
                raters.of_task(x, task, settings.raters, task in settings.soft)
                for x in (rated, own)
                if x
            )
            if not (source := next(filter(None, sources), None)):
                if settings.tasks:
                    raise CorpusError(
                        f"{table.path} lacks the column `{task}`: its header has "
                        f"{', '.join([*table.columns, *table.unused])}. Add or rename it, or name "
                        f"its raters' columns in {self.setting('raters')}."
                    )
            elif settings.tasks or not all(map(cells.is_empty, source.table[task])):
                if source is own:
                    found |= read_labels(self, table, rows, {task: None})
                else:
                    found[task] = raters.read_ratings(self, source, rows, task)
                    found[task] = raters.fill_unrated(self, table, rows, task, found[task])
        return found

    def _table(self) -> Path | None:
        if self.settings.table:
            return self.root / self.settings.table
        if self.location.is_file():
            return self.location if self.location.suffix.lower() in SUFFIXES else None
        tables = tables_in(self.root)
        if len(tables) > 1:
            raise CorpusError(
                f"{self.root} holds both {tables[0].name} and {tables[1].name}. Remove one, or "
                f"name the one to read in {self.setting('table')}."
            )
        return tables[0] if tables else None


def refuse_settings(reader: Reader, keys: Iterable[str], reason: str) -> None:
    """Some readers take two layouts, and a setting for the other one would have no effect."""
    if given := reader.settings.model_dump(include=set(keys), exclude_defaults=True):
        raise SettingsError(f"{reader.setting(min(given))} has no effect: {reason}. Remove it.")


def tables_in(folder: Path) -> list[Path]:
    names = {f"utterances{suffix}" for suffix in SUFFIXES}
    return sorted(path for path in folder.glob("*") if path.name.lower() in names)


def read_rows(
    table: Path, notes: list[str] | None = None, people: Columns | None = None
) -> list[Utterance]:
    """Read a table's inputs alone, for prediction, and add what is doubtful in it to `notes`.

    Every row is in the test split. The further columns that name people are added to `people`.
    """
    found = read_table(in_project(table), (), COLUMNS, typed_by_hand=True)
    if not any(table.parent.glob("features/*.npz")):
        _require_input(found)
    doubts.check_cells(found, ())
    rows = _rows(found)
    if people is not None:
        people |= _take_columns(found, rows, PERSON, "people")
    doubts.check_sheets(found, rows)
    rows = _in_spoken_order(found, rows, [True] * len(rows))
    if notes is not None:
        notes += found.caveats
    return rows


def _require_input(table: Table) -> None:
    if not any(any(table[column]) for column in INPUTS):
        raise CorpusError(
            f"{table.path} has nothing in a column `text`, `audio`, `video` or `image`. Its other "
            f"columns are {', '.join(table.unused) or 'none'}. Rename the one with the inputs."
        )


def _feature_ids(table: Table, rows: Sequence[Utterance], file: Path) -> list[str]:
    from affectflow.pipeline.corpora.npz import read_ids

    ids, known = read_ids(file), {row.id for row in rows}
    if strays := [id_ for id_ in ids if id_ not in known]:
        message = (
            f"{len(strays):,} of the {len(ids):,} ids in {file} are not in {table.path} "
            f"(first: {strays[0]!r}; the table starts with {rows[0].id!r})."
        )
        if len(strays) == len(ids):
            raise CorpusError(f"{message} Spell the ids alike in both files.")
        table.notes.append(message)
    return ids


def _filled(table: Table, rows: list[Utterance], featured: set[str]) -> list[bool]:
    """A row with neither input nor label, such as a total or a line of units, is no utterance."""
    filled = [any((r.text, r.audio, r.video, r.labels, r.id in featured)) for r in rows]
    if not all(filled):
        table.notes.append(
            f"{table.path}: {filled.count(False):,} row(s) with no input and no label are skipped "
            f"(first: {table.place(filled.index(False))})."
        )
    return filled


def _in_spoken_order(table: Table, rows: list[Utterance], kept: list[bool]) -> list[Utterance]:
    """Gather each dialogue's rows, and sort them by `start` if they are spans of one recording."""
    dialogues = defaultdict(list)
    for i in compress(range(len(rows)), kept):
        dialogues[rows[i].dialogue].append(i)
    starts = [start if end is None else start or 0.0 for start, end in cells.read_spans(table)]
    recordings = [clip and clip.path for clip in (row.audio or row.video for row in rows)]
    typed, mended, unclear = table["start"], [], []
    for turns in dialogues.values():
        files, voices = {recordings[i] for i in turns}, {rows[i].speaker for i in turns}
        pairs = {(recordings[i], rows[i].speaker) for i in turns}
        one_clock = len(files) == len(voices) == len(pairs) < len(turns)  # a microphone each
        latest: dict[str | None, float] = {}
        early = []
        for i in turns:
            if (start := starts[i]) is not None:
                clock = None if one_clock else recordings[i]
                if start < latest.get(clock, 0):
                    early.append((i, typed[i]))
                latest[clock] = start
        spans = all(recordings[i] and starts[i] is not None for i in turns)
        if early and spans and len(files) == 1:
            turns.sort(key=lambda i: starts[i] or 0)
            mended += early
        else:
            unclear += early
    if mended:
        table.notes.append(
            f"{table.path}: `start` runs backwards at {len(mended):,} row(s) (first: "
            f"{table.place(mended[0][0])}), so their dialogues are sorted by it."
        )
    table.warn(
        unclear,
        "a `start` before that of an earlier row of its dialogue",
        "The table's order is kept, since the dialogue's rows are not all spans of one "
        "recording. Put them in spoken order.",
    )
    return [rows[i] for turns in dialogues.values() for i in turns]


def _splits(table: Table) -> list[str]:
    """A row's `split`, or else the one that its sheet is named after."""
    splits = table.parse("split", cells.split, cells.SPLIT_REMEDY)
    if not table.sheets or all(splits):
        return splits
    named = {sheet: cells.split_named(sheet) for sheet in dict.fromkeys(table.sheets)}
    if any(named.values()) and not all(named.values()):
        raise CorpusError(
            f"Only some sheets of {table.path} are named after a split ({', '.join(named)}). Fill "
            "in a `split` column, or list the sheets to read in the corpus's `sheets` setting."
        )
    return [split or named[sheet] for split, sheet in zip(splits, table.sheets, strict=True)]


def _take_columns(
    table: Table, rows: Sequence[Utterance], pattern: re.Pattern[str], what: str
) -> Columns:
    """The other columns whose headers say that they name people, or sessions."""
    found = {}
    for header in [header for header in table.unused if pattern.fullmatch(header_key(header))]:
        values = set(table.unused[header]) - {""}
        if header_key(header).endswith("s") and all(re.fullmatch(r"\d(\.0)?", x) for x in values):
            continue  # `speakers` counts them
        names = cells.one_spelling(table.unused.pop(header))
        found[header] = {row.id: name for row, name in zip(rows, names, strict=True) if name}
        table.notes.append(f"{table.path}: the column `{header}` is taken to name {what}.")
    return found


def _group_by_sheet(table: Table, rows: Sequence[Utterance], people: Columns) -> None:
    """A sheet is often one dialogue or one participant, and no column says so."""
    if not table.sheets or any(table["dialogue"]) or any(row.group for row in rows):
        return
    persons = [{row.speaker for row in rows}, *(set(names.values()) for names in people.values())]
    if any(len(names - {""}) >= len(SPLITS) for names in persons):
        return  # fewer, such as A and B, cannot be dealt to the splits
    sheets, splits = set(table.sheets), [row.split for row in rows]
    pairs = set(zip(table.sheets, splits, strict=True))
    if all(splits) and len(pairs) == len(sheets) == len(set(splits)):
        return  # the sheets are the split
    if len(sheets) < len(SPLITS):
        table.caveats.append(
            f"The sheets of {table.path.name} are too few to be kept whole in drawn splits. If "
            "some rows belong together, add a `dialogue`, `speaker` or `group` column."
        )
        return
    for row, sheet in zip(rows, table.sheets, strict=True):
        row.group = f"sheet {sheet}"
    table.notes.append(f"{table.path}: each sheet is a group, as no column groups the rows.")


def _names(table: Table, column: str) -> list[str]:
    given = table[column]
    exact = column == "dialogue"  # its rows are each other's context
    names = list(map(cells.exact_name, given)) if exact else cells.one_spelling(given)
    pairs = dict(zip(given, names, strict=True))
    if changed := [f"{cell!r} as {name or 'none'}" for cell, name in pairs.items() if cell != name]:
        table.notes.append(
            f"{table.path}: {len(changed):,} spelling(s) of `{column}` are read as another or as "
            f"none ({', '.join(changed[:5])})."
        )
    return names


def _rows(table: Table) -> list[Utterance]:
    locate = _locator(table.path.parent)
    audios, videos, images = ([locate(cell) for cell in table[column]] for column in INPUTS[1:])
    spans = cells.read_spans(table)
    crops = table.parse(
        "crop",
        cells.crop,
        "Use left, right, or a box `left top right bottom` in fractions from 0 to 1.",
    )
    channels = table.parse("channel", cells.channel, "Use left, right, or a number from 0.")
    tracks = table.parse(
        "audio_track",
        lambda cell: None if cells.is_empty(cell) else cells.whole_number(cell),
        "Use a number from 0.",
    )
    # A row that names no track keeps the id that it has in a table without the column.
    parts = [
        part if track is None else (*part, track)
        for part, track in zip(zip(spans, crops, channels, strict=True), tracks, strict=True)
    ]
    speakers, texts, dialogues = _names(table, "speaker"), table["text"], _names(table, "dialogue")
    named = set(dialogues)

    rows = []
    for i, id_ in enumerate(_ids(table, parts)):
        moving = videos[i] if not videos[i].lower().endswith(IMAGES) else ""
        sound, still = audios[i] or moving, videos[i] or images[i]
        audio = Clip(sound, *spans[i], channel=channels[i], track=tracks[i]) if sound else None
        video = Clip(still, crop=crops[i]) if still else None
        if moving:
            video = Clip(moving, *spans[i], crop=crops[i])
        dialogue = dialogues[i] or (f"utterance {id_}" if id_ in named else id_)
        rows.append(Utterance(id_, "test", dialogue, dialogue, speakers[i], texts[i], audio, video))
    if both := sum(bool(video and image) for video, image in zip(videos, images, strict=True)):
        table.notes.append(f"{both:,} rows have a video and an image. The video is used.")
    return rows


def _ids(table: Table, parts: Sequence[object]) -> list[str]:
    """A row without an id gets a hash of its inputs, numbered where rows are alike."""
    columns = [table["dialogue"], table["speaker"], table["text"]]
    columns += [[_tidy_path(cell) for cell in table[column]] for column in INPUTS[1:]]
    ids = list(table["id"])
    if all(re.fullmatch(r"(\d+\.0)?", id_) for id_ in ids):  # integers, as pandas may write them
        ids = [id_.removesuffix(".0") for id_ in ids]
    repeats: Counter[str] = Counter()
    for index, id_ in enumerate(ids):
        if not id_:
            inputs = json.dumps([*(column[index] for column in columns), parts[index]])
            digest = "u" + hashlib.sha256(inputs.encode()).hexdigest()[:12]
            repeats[digest] += 1
            ids[index] = digest if repeats[digest] == 1 else f"{digest}-{repeats[digest]}"
    table.require_unique(
        ids, f"Give each utterance its own id, or delete the `id` column. {doubts.RATERS}"
    )
    return ids


def _tidy_path(cell: str) -> str:
    return "" if cells.is_empty(cell) else os.path.normpath(cell.strip('"').replace("\\", "/"))


def _locator(folder: Path) -> Callable[[str], str]:
    """Finds a cell's file, whose name may differ in case or accents as Windows and macOS allow."""

    def fold(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold()

    @cache
    def listing(parent: str) -> tuple[set[str], dict[str, str]]:
        try:
            names = [entry.name for entry in os.scandir(parent or ".")]
        except OSError:
            names = []
        folded = Counter(map(fold, names))
        return set(names), {fold(name): name for name in names if folded[fold(name)] == 1}

    @cache
    def on_disk(path: str) -> str:
        parent, slash, name = path.rpartition("/")
        parent = (on_disk(parent) if parent else "") + slash
        exact, similar = listing(parent)
        return parent + (name if name in exact else similar.get(fold(name), name))

    def locate(cell: str) -> str:
        path = _tidy_path(cell)
        if not path:
            return ""
        # `..` is left in place: after a linked folder it does not cancel the name before it.
        return on_disk(path if path.startswith("/") or not folder.parts else f"{folder}/{path}")

    return locate


def _separate_splits(table: Table, rows: Sequence[Utterance]) -> None:
    """Dialogue numbers often restart in each split, and context must never cross one."""
    splits = defaultdict(set)
    for row in rows:
        if row.split:
            splits[row.dialogue].add(row.split)
    shared = {dialogue for dialogue, found in splits.items() if len(found) > 1}
    table.refuse(
        [
            (i, row.dialogue)
            for i, row in enumerate(rows)
            if row.dialogue in shared and not row.split
        ],
        "no `split`, in a dialogue whose name occurs in several splits",
        "Fill in the split.",
    )
    for row in rows:
        if row.dialogue in shared:
            row.dialogue = f"{row.split}/{row.dialogue}"
    if shared:
        table.notes.append(
            f"{len(shared):,} dialogue names occur in several splits (first: {min(shared)}). "
            "Each split's part is read as a dialogue of its own."
        )
