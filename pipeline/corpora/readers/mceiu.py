"""MC-EIU: dialogues from television series with emotion and intent labels, and no public split."""

import re
import zipfile
from pathlib import Path

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import Corpus, Protocol, Utterance
from affectflow.pipeline.corpora.labels import read_labels
from affectflow.pipeline.corpora.reader import Reader, is_hidden
from affectflow.pipeline.corpora.readers.numbered import read_numbers, stated_lengths
from affectflow.pipeline.corpora.readers.utterances import TableSettings, UtteranceTable, tables_in
from affectflow.pipeline.corpora.table import SUFFIXES, read_table
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.items import Clip

TASKS = {
    "emotion": ("happy", "surprise", "sad", "disgust", "anger", "fear", "neutral"),
    "intent": (
        "questioning", "agreeing", "acknowledging", "sympathizing", "encouraging",
        "consoling", "suggesting", "wishing", "neutral",
    ),
}  # fmt: skip
ENGLISH_SIZE = 45_009
CLIP = re.compile(r"dia_(\d+)_utt_(\d+)\.(?:mp4|mkv|mov|avi|webm)", re.IGNORECASE)


class MceiuSettings(TableSettings):
    split_file: str | None = None  # a table with the columns Dia_No and split


class MceiuEnglish(Reader):
    Settings = MceiuSettings
    published_classes = True
    how_to_get = (
        "Accept the terms at https://huggingface.co/datasets/YulangZhuo/MC-EIU, and put "
        "EnglishDialogues.csv and the zip files there. Unpack the RAR file there yourself."
    )
    members = r"(^|/)dia_\d+_utt_\d+\.\w+$"

    def archives(self) -> list[Path]:
        """The zip files that hold a clip which is not unpacked."""
        if tables_in(self.root):
            return []
        unpacked = {file.name for file in self.files}
        zips = [Path(file.path) for file in self.files if file.name.lower().endswith(".zip")]
        return [path for path in zips if _holds_more(path, unpacked)]

    def read(self) -> Corpus | None:
        corpus = read_edition(self, self.find(*(f"englishdialogues{end}" for end in SUFFIXES)))
        if corpus and (count := len(corpus.utterances)) < ENGLISH_SIZE:
            corpus.caveats.append(f"A subset: {count:,} of MC-EIU's {ENGLISH_SIZE:,} utterances.")
        return corpus


class MceiuMandarin(MceiuEnglish):
    """Its layout is not documented, so it is read like the English edition."""

    how_to_get = (
        "Accept the terms at https://huggingface.co/datasets/YulangZhuo/MC-EIU, put the Mandarin "
        "table and clips there, and name the table in the corpus's `table` setting."
    )

    def read(self) -> Corpus | None:
        tables = [
            Path(file.path)
            for file in self.files
            if file.name.lower().endswith(SUFFIXES)
            and not file.name.lower().startswith("english")
            and Path(file.path) != self.root / (self.settings.split_file or "")
        ]
        return read_edition(self, tables[0] if len(tables) == 1 else None)


def _holds_more(path: Path, unpacked: set[str]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {re.split(r"[/\\]", name)[-1] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return True  # unpacking it explains the damage
    return any(CLIP.fullmatch(name) and not is_hidden(name) for name in names - unpacked)


def read_edition(reader: Reader, published: Path | None) -> Corpus | None:
    """Read the table that the settings name, or a user's own table, or else the published one."""
    settings = reader.settings
    if not settings.table and tables_in(reader.root):
        return UtteranceTable(reader.name, settings).read()
    path = reader.root / settings.table if settings.table else published
    if path is None:
        return None
    table = read_table(
        path,
        ("Subtitle", "Dia_No", "Utt_No", *TASKS),
        ("speaker", "Begin_timestamp", "End_timestamp"),
        settings.columns,
        settings.sheets,
        labels=tuple(TASKS),
    )
    numbers = read_numbers(table, "Dia_No", "Utt_No")
    lengths = stated_lengths(table, "Begin_timestamp", "End_timestamp")
    clips = _clips(reader, table.notes)
    rows = []
    for (dialogue, turn), speaker, text, length in zip(
        numbers, cells.one_spelling(table["speaker"]), table["Subtitle"], lengths, strict=True
    ):
        key, id_ = f"dia_{dialogue}", f"dia_{dialogue}_utt_{turn}"
        clip = Clip(clips.get((dialogue, turn)) or f"{reader.root}/{id_}.mp4")
        name = f"Speaker {speaker}" if speaker.isdecimal() else speaker
        rows.append(Utterance(id_, "", key, key, name, text, clip, clip, {}, length))
    tasks = read_labels(reader, table, rows, TASKS)

    notes = table.notes
    if silent := table["Subtitle"].count(""):
        notes.append(f"{path}: {silent:,} rows have an empty `Subtitle`.")
    if absent := sum(number not in clips for number in numbers):
        rar = next((file.path for file in reader.files if file.name.endswith(".rar")), None)
        notes.append(
            f"{absent:,} rows have no clip named like dia_1_utt_0.mp4."
            + (f" The likely cause is {rar}, which you must unpack yourself." if rar else "")
            + (" One of the published archives is a RAR file." if not rar and absent > 999 else "")
        )

    rows = [row for _, row in sorted(zip(numbers, rows, strict=True))]
    protocol = Protocol(tables={path.name: table.sha256}, local_speakers=True)
    corpus = Corpus(reader.name, reader.root, rows, tasks, protocol=protocol, notes=notes)
    corpus.caveats += table.caveats
    if settings.split_file:
        _apply_split_file(corpus, reader.root / settings.split_file)
    return corpus


def _clips(reader: Reader, notes: list[str]) -> dict[tuple[int, int], str]:
    clips: dict[tuple[int, int], str] = {}
    twins = []
    for file in reader.files:
        if match := CLIP.fullmatch(file.name):
            first = clips.setdefault((int(match[1]), int(match[2])), file.path)
            if first != file.path:
                twins.append(f"{first} is used, not {file.path}")
    if twins:
        notes.append(f"{len(twins):,} clips occur twice (first: {twins[0]}).")
    return clips


def _apply_split_file(corpus: Corpus, path: Path) -> None:
    table = read_table(path, ("Dia_No", "split"))
    numbers = table.parse("Dia_No", cells.whole_number, "It must be a whole number.")
    splits = table.parse("split", cells.split, cells.SPLIT_REMEDY)
    chosen: dict[str, str] = {}
    table.refuse(
        [
            (index, number)
            for index, (number, split) in enumerate(zip(numbers, splits, strict=True))
            if chosen.setdefault(f"dia_{number}", split) != split
        ],
        "a dialogue that an earlier row puts in another split",
        "Give each dialogue one split.",
    )
    if not any(row.dialogue in chosen for row in corpus.utterances):
        raise CorpusError(f"{path} names no dialogue of {corpus.name}. Use its Dia_No values.")
    for row in corpus.utterances:
        row.split = chosen.get(row.dialogue, "")
    corpus.protocol.tables[path.name] = table.sha256
    corpus.caveats += table.caveats
    corpus.caveats.append(f"The split is from {path.name}; the paper's own is not published.")
