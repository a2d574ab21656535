"""MELD: 13,708 utterances from *Friends*, in three tables, with a cut clip for each."""

import re
from pathlib import Path
from typing import Literal

from affectflow.pipeline.corpora.corpus import SPLITS, Corpus, Protocol, Utterance
from affectflow.pipeline.corpora.labels import read_labels
from affectflow.pipeline.corpora.reader import ColumnSettings, Reader
from affectflow.pipeline.corpora.readers.numbered import read_numbers, stated_lengths
from affectflow.pipeline.corpora.table import SUFFIXES, read_table
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.items import Clip

MEMBERS = r"(^|/)((train|dev|test)_sent_emo\.csv|(final_videos_test)?dia\d+_utt\d+\.mp4)$"

TASKS = {
    "emotion": ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"),
    "sentiment": ("neutral", "positive", "negative"),
}
SIZES = {"train": 9989, "dev": 1109, "test": 2610}
FOLDERS = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}
CORRECTED = "final_videos_test"
KNOWN_FAULTS = {"train_dia125_utt3": "has no index", "dev_dia110_utt7": "is absent"}


class MeldSettings(ColumnSettings):
    test_cuts: Literal["plain", "corrected"] = "corrected"  # the final_videos_test* clips


class Meld(Reader):
    Settings = MeldSettings
    published_classes = True
    members = MEMBERS
    how_to_get = (
        "Run `affectflow download meld` (10.9 GB), or put MELD.Raw.tar.gz there, packed or "
        "unpacked."
    )

    def archives(self) -> list[Path]:
        """The inner archives of the splits that are not unpacked, or else the whole download."""
        clips = _clips(self)
        inner = [
            self.find(f"{split}.tar.gz", f"{split}.tar")
            for split in SPLITS
            if not clips[split] or not _table(self, split)
        ]
        outer = self.find("meld.raw.tar.gz", "meld.raw.tar")
        if outer and inner and not (all(inner) and _table(self, "dev") and _table(self, "test")):
            return [outer]
        return [path for path in inner if path]

    def read(self) -> Corpus | None:
        paths = {split: path for split in SPLITS if (path := _table(self, split))}
        if not paths:
            return None
        if absent := [f"{split}_sent_emo.csv" for split in SPLITS if split not in paths]:
            raise CorpusError(
                f"{self.root} lacks {' and '.join(absent)}. The train table is inside "
                f"train.tar.gz, and the other two lie beside that archive. {self.how_to_get}"
            )
        cuts = self.settings.test_cuts
        corpus = Corpus(self.name, self.root, [], {})
        corpus.protocol = Protocol.model_validate({"test_cuts": cuts})
        clips = _clips(self)
        whole = [_read_split(self, corpus, split, paths[split], clips[split]) for split in SPLITS]

        corpus.protocol.comparable = all(whole) and not self.settings.labels
        count, published = len(corpus.utterances), sum(SIZES.values())
        if count < published:
            corpus.caveats.append(f"A subset: {count:,} of MELD's {published:,} utterances.")
        elif not all(whole):
            corpus.caveats.append("The tables do not have the sizes of MELD's published splits.")
        if any(clips.values()):
            corpus.caveats.append(
                "Some MELD clips do not match their text, and the face on screen need not be the "
                "speaker's."
            )
            corpus.notes += [
                f"Known fault: in the published archive the clip of {row.id} "
                f"{KNOWN_FAULTS[row.id]}."
                for row in corpus.utterances
                if row.id in KNOWN_FAULTS
            ]
        mended = cuts == "corrected" and any(name.startswith(CORRECTED) for name in clips["test"])
        if clips["test"] and not mended:
            why = (
                f"there are no {CORRECTED}* clips"
                if cuts == "corrected"
                else "`test_cuts` is plain"
            )
            corpus.caveats.append(f"About 5% of MELD's test clips are cut wrongly, as {why}.")
        return corpus


def _read_split(
    reader: Reader, corpus: Corpus, split: str, path: Path, clips: dict[str, str]
) -> bool:
    """Add one table to the corpus, and say whether it has all its published rows."""
    table = read_table(
        path,
        ("Utterance", "Speaker", "Dialogue_ID", "Utterance_ID", *TASKS),
        ("StartTime", "EndTime"),
        reader.settings.columns,
    )
    numbers = read_numbers(table, "Dialogue_ID", "Utterance_ID")
    lengths = stated_lengths(table, "StartTime", "EndTime")
    folder = Path(next(iter(clips.values()))).parent if clips else reader.root / FOLDERS[split]
    prefix = CORRECTED if split == "test" and reader.settings.test_cuts == "corrected" else ""
    rows = []
    for (dialogue, turn), speaker, text, length in zip(
        numbers, table["Speaker"], table["Utterance"], lengths, strict=True
    ):
        name = f"dia{dialogue}_utt{turn}.mp4"
        clip = Clip(clips.get(prefix + name) or clips.get(name) or f"{folder}/{name}")
        key = f"{split}_dia{dialogue}"
        rows.append(
            Utterance(f"{key}_utt{turn}", split, key, key, speaker, text, clip, clip, {}, length)
        )
    corpus.tasks |= read_labels(reader, table, rows, TASKS)
    corpus.utterances += [row for _, row in sorted(zip(numbers, rows, strict=True))]
    corpus.protocol.tables[path.name] = table.sha256
    corpus.notes += table.notes
    corpus.caveats += table.caveats
    return sum(len(row.labels) == len(TASKS) for row in rows) == len(rows) == SIZES[split]


def _table(reader: Reader, split: str) -> Path | None:
    return reader.find(*(f"{split}_sent_emo{suffix}" for suffix in SUFFIXES))


def _clips(reader: Reader) -> dict[str, dict[str, str]]:
    """Each split's clips by file name. Names repeat between splits, so the folder decides."""
    clips: dict[str, dict[str, str]] = {split: {} for split in SPLITS}
    of_folder = clips | {folder: clips[split] for split, folder in FOLDERS.items()}
    is_clip = re.compile(MEMBERS).match
    for file in reader.files:
        found = of_folder.get(file.folder.rpartition("/")[2])
        if found is not None and file.name.endswith(".mp4") and is_clip(file.name):
            found.setdefault(file.name, file.path)
    return clips
