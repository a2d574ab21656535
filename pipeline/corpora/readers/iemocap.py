"""IEMOCAP: 151 dialogues in five Sessions, with a WAV per utterance and an AVI per dialogue."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

from affectflow.pipeline.corpora.cells import LEFT, RIGHT
from affectflow.pipeline.corpora.corpus import Corpus, LabelSet, Protocol, Utterance, spelt_value
from affectflow.pipeline.corpora.reader import CorpusSettings, Reader
from affectflow.pipeline.corpora.table import decode
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.items import Clip

SIX = {
    "hap": "happy", "sad": "sad", "neu": "neutral",
    "ang": "angry", "exc": "excited", "fru": "frustrated",
}  # fmt: skip
FOUR = {"hap": "happy", "exc": "happy", "sad": "sad", "neu": "neutral", "ang": "angry"}
CODES = {*SIX, "xxx", "sur", "fea", "oth", "dis"}
CLASSES = {"conventional": SIX, "official": SIX, "four": FOUR}
SIZES = {"conventional": 7433, "official": 7380, "four": 5531}
DIALOGUES = 151
ARCHIVE_BYTES = 17_695_884_032
# EmoBERTa's names for the actors, by Session.
NAMES = {
    "F": ("Mary", "Patricia", "Jennifer", "Linda", "Elizabeth"),
    "M": ("James", "John", "Robert", "Michael", "William"),
}

# No rule derives the next three lists from the release. They come from COSMIC's features
# (declare-lab/conv-emotion) and tae898/multimodal-datasets.

# Released without an agreed label, and happy in DialogueRNN's 7,433 utterances.
XXX_AS_HAPPY = """
    Ses01F_impro03_F007 Ses01F_impro03_F011 Ses01F_impro03_F014 Ses01F_impro03_M012
    Ses01F_impro06_M017 Ses01F_impro07_F007 Ses01M_impro03_F000 Ses01M_impro07_F002
    Ses02F_impro03_F002 Ses02F_impro03_F005 Ses02F_impro03_F006 Ses02F_impro03_F007
    Ses02F_impro03_F020 Ses02M_impro03_F010 Ses02M_impro03_F026 Ses02M_impro03_F027
    Ses03F_impro02_M003 Ses03F_impro03_F000 Ses03F_impro03_F003 Ses03F_impro03_F010
    Ses03F_impro03_M003 Ses03F_impro03_M008 Ses03F_impro03_M013 Ses03F_impro03_M016
    Ses03F_impro03_M019 Ses03F_impro04_M020 Ses03F_impro07_F000 Ses03F_impro07_F002
    Ses03F_impro07_F006 Ses03F_impro07_M016 Ses03F_impro07_M020 Ses03F_impro07_M031
    Ses03M_impro02_F001 Ses03M_impro03_F000 Ses03M_impro03_F019 Ses03M_impro03_M005
    Ses03M_impro03_M006 Ses03M_impro03_M008 Ses03M_impro03_M009 Ses03M_impro03_M010
    Ses03M_impro03_M024 Ses03M_impro03_M025 Ses03M_impro03_M026 Ses03M_impro03_M027
    Ses03M_impro03_M034 Ses03M_impro03_M036 Ses03M_impro03_M037 Ses03M_impro05a_F017
    Ses03M_impro07_F020 Ses03M_impro07_M001 Ses03M_impro07_M012 Ses03M_impro07_M021
    Ses05F_impro07_M010
""".split()  # noqa: SIM905

# COSMIC's 12 dev dialogues.
COSMIC_DEV = """
    Ses01M_impro01 Ses01M_script03_1 Ses02F_impro02 Ses02F_impro07 Ses02M_script01_2
    Ses03F_impro01 Ses03M_impro02 Ses03M_impro08a Ses03M_script02_2 Ses03M_script03_2
    Ses04F_impro07 Ses04F_script02_1
""".split()  # noqa: SIM905

# DialogXL's: the last 20 of Sessions 1 to 4.
DIALOGXL_DEV = """
    Ses04F_script01_3 Ses04F_script02_1 Ses04F_script02_2 Ses04F_script03_1 Ses04F_script03_2
    Ses04M_impro01 Ses04M_impro02 Ses04M_impro03 Ses04M_impro04 Ses04M_impro05 Ses04M_impro06
    Ses04M_impro07 Ses04M_impro08 Ses04M_script01_1 Ses04M_script01_2 Ses04M_script01_3
    Ses04M_script02_1 Ses04M_script02_2 Ses04M_script03_1 Ses04M_script03_2
""".split()  # noqa: SIM905

DIALOGUE = re.compile(r"Ses0[1-5][FM]_\w+\.txt")
SPOKEN = re.compile(r"(Ses\w+_[FM]\w+)\s*\[[^\]]*\]:(.*)")
RATED = re.compile(r"\[\s*(\d+\.?\d*)\s*-\s*(\d+\.?\d*)\s*\]\s+(Ses\w+_[FM]\d+)\s+(\w+)")
DIMENSIONS = ("valence", "arousal", "dominance")  # the raters' means, from 1 to 5
MEANS = re.compile(r"\[\s*(\d+\.?\d*),\s*(\d+\.?\d*),\s*(\d+\.?\d*)\s*\]\s*$")


class Rating(NamedTuple):
    start: float
    end: float
    code: str
    means: dict[str, float]  # by dimension


class Release(NamedTuple):
    """The paths of the release's files, by dialogue or utterance id."""

    evaluations: dict[str, str]
    transcriptions: dict[str, str]
    videos: dict[str, str]
    sounds: dict[str, str]


class IemocapSettings(CorpusSettings):
    label_set: Literal["conventional", "official", "four"] = "conventional"
    dev: Literal["cosmic", "dialogxl", "session1", "session2", "session3", "session4"] = "cosmic"
    other_turns: Literal["drop", "context"] = "drop"  # the turns outside the label set


class Iemocap(Reader):
    Settings = IemocapSettings
    published_classes = True
    how_to_get = (
        "Request it at https://sail.usc.edu/iemocap/, and put IEMOCAP_full_release.tar.gz there, "
        "packed or unpacked."
    )
    members = (
        r"/(dialog/(transcriptions|EmoEvaluation)/[^/]+\.txt|dialog/avi/DivX/[^/]+\.avi"
        r"|sentences/wav/[^/]+/[^/]+\.wav)$"
    )

    def archives(self) -> list[Path]:
        if _release(self).evaluations:
            return []
        names = ("iemocap_full_release", "iemocap_full_release_withoutvideos")
        found = (self.find(f"{name}.tar.gz", f"{name}.tar") for name in names)
        return [path for path in found if path][:1]

    def read(self) -> Corpus | None:
        release, settings = _release(self), self.settings
        if not release.evaluations:
            return None
        if absent := sorted(release.evaluations.keys() ^ release.transcriptions.keys()):
            raise CorpusError(
                f"{self.root} has {len(absent):,} dialogue(s) with a file in only one of "
                f"dialog/EmoEvaluation and dialog/transcriptions (first: {absent[0]}.txt). "
                "Unpack the release again."
            )
        rows: list[Utterance] = []
        skipped: Counter[str] = Counter()
        digest, chosen = hashlib.sha256(), settings.tasks or ["emotion"]
        for dialogue in sorted(release.evaluations):
            evaluation = Path(release.evaluations[dialogue])
            transcription = Path(release.transcriptions[dialogue])
            rated, spoken = evaluation.read_bytes(), transcription.read_bytes()
            digest.update(rated + spoken)
            ratings = _ratings(evaluation, decode(evaluation, rated))
            texts = _texts(transcription, decode(transcription, spoken), ratings, skipped)
            for id_, text in texts.items():
                row = _utterance(release, settings, dialogue, id_, text, ratings[id_])
                outside = "emotion" in chosen and not row.labels
                if outside:
                    skipped[f"utterances outside the {settings.label_set} label set"] += 1
                if not outside or settings.other_turns == "context":
                    means = ratings[id_].means.items()
                    row.labels |= {task: (spelt_value(x),) for task, x in means if task in chosen}
                    rows.append(row)

        tasks = {"emotion": LabelSet(tuple(dict.fromkeys(CLASSES[settings.label_set].values())))}
        if settings.tasks:  # DELTA would otherwise take valence as its second task
            tasks |= dict.fromkeys(DIMENSIONS, LabelSet(continuous=True))
        corpus = Corpus(self.name, self.root, rows, tasks)
        corpus.protocol.tables = {"EmoEvaluation and transcriptions": digest.hexdigest()}
        for what, count in sorted(skipped.items()):
            corpus.notes.append(f"Not scored: {count:,} {what}.")
        _describe(self, release, corpus)
        return corpus


def _release(reader: Reader) -> Release:
    release = Release({}, {}, {}, {})
    texts = {"EmoEvaluation": release.evaluations, "transcriptions": release.transcriptions}
    for file in reader.files:
        stem, _, suffix = file.name.rpartition(".")
        folder = file.folder.rpartition("/")[2]
        if suffix == "wav" and stem.rpartition("_")[0] == folder:
            release.sounds.setdefault(stem, file.path)
        elif suffix == "avi" and stem.startswith("Ses"):
            release.videos.setdefault(stem, file.path)
        elif folder in texts and DIALOGUE.fullmatch(file.name):
            texts[folder].setdefault(stem, file.path)
    return release


def _ratings(path: Path, content: str) -> dict[str, Rating]:
    """The agreed labels, which are on the lines that start with a bracket."""
    ratings: dict[str, Rating] = {}
    bad = []
    for number, line in enumerate(content.splitlines(), 1):
        if not line.startswith("["):
            continue
        match = RATED.match(line)
        if match is None or float(match[2]) <= float(match[1]):
            bad.append(f"line {number} is not `[start - end] id label`")
        elif match[4].lower() not in CODES:
            bad.append(f"line {number} has the unknown label {match[4]!r}")
        elif match[3] in ratings:
            bad.append(f"line {number} has the duplicate id {match[3]}")
        else:
            found = MEANS.search(line)
            means = dict(zip(DIMENSIONS, map(float, found.groups()), strict=True)) if found else {}
            ratings[match[3]] = Rating(float(match[1]), float(match[2]), match[4].lower(), means)
    if bad:
        raise CorpusError(
            f"{path} has {len(bad):,} unusable line(s) (first: {bad[0]}). "
            "Restore the file from the release."
        )
    return ratings


def _texts(
    path: Path, content: str, ratings: dict[str, Rating], skipped: Counter[str]
) -> dict[str, str]:
    """The rated utterances in line order, which is the convention and is not order of time."""
    texts: dict[str, str] = {}
    for number, line in enumerate(content.splitlines(), 1):
        match = SPOKEN.match(line.strip())
        if match and match[1] in texts:
            raise CorpusError(
                f"{path} has the duplicate id {match[1]} at line {number}. "
                "Restore the file from the release."
            )
        if match and match[1] in ratings:
            texts[match[1]] = match[2].strip()
        elif line.strip():
            skipped[f"transcription lines without {'a label' if match else 'an id'}"] += 1
    if absent := sorted(ratings.keys() - texts.keys()):
        raise CorpusError(
            f"{path} lacks {len(absent):,} labelled utterance(s) (first: {absent[0]}). "
            "Restore the file from the release."
        )
    return texts


def _utterance(
    release: Release, settings: IemocapSettings, dialogue: str, id_: str, text: str, rating: Rating
) -> Utterance:
    session, actor = int(dialogue[4]), id_.rpartition("_")[2][0]
    home = release.evaluations[dialogue].rsplit("/", 3)[0]
    row = Utterance(id_, _split(settings, dialogue), dialogue, f"Session{session}", text=text)
    row.speaker = NAMES[actor][session - 1]
    row.audio = Clip(release.sounds.get(id_) or f"{home}/sentences/wav/{dialogue}/{id_}.wav")
    row.seconds = round(rating.end - rating.start, 4)
    if release.videos:
        video = release.videos.get(dialogue) or f"{home}/dialog/avi/DivX/{dialogue}.avi"
        # The actor whose letter is in the dialogue's name sits on the left.
        row.video = Clip(video, rating.start, rating.end, LEFT if actor == dialogue[5] else RIGHT)

    code = rating.code
    if settings.label_set == "conventional" and code == "xxx" and id_ in XXX_AS_HAPPY:
        code = "hap"
    if label := CLASSES[settings.label_set].get(code):
        row.labels["emotion"] = (label,)
    return row


def _split(settings: IemocapSettings, dialogue: str) -> str:
    if dialogue[4] == "5":
        return "test"
    listed = {"cosmic": COSMIC_DEV, "dialogxl": DIALOGXL_DEV}.get(settings.dev, ())
    return "dev" if dialogue in listed or settings.dev == f"session{dialogue[4]}" else "train"


def _describe(reader: Reader, release: Release, corpus: Corpus) -> None:
    """Record the protocol, and compare what was read with what the release is said to hold."""
    settings = reader.settings
    count, size = sum("emotion" in u.labels for u in corpus.utterances), SIZES[settings.label_set]
    whole = count == size and len(release.evaluations) == DIALOGUES
    shared_speakers = not settings.dev.startswith("session")
    classes = "emotion" in (settings.tasks or ["emotion"])
    corpus.protocol = Protocol(
        tables=corpus.protocol.tables,
        comparable=whole and classes and settings.label_set == "conventional" and shared_speakers,
        **settings.model_dump(include={"label_set", "dev", "other_turns"}),
    )
    corpus.caveats.append(
        (f"Label set: {settings.label_set}." if classes else "Every rated utterance is used.")
        + f" Test is Session 5. Dev: {settings.dev}"
        + (", whose speakers are also in train." if shared_speakers else ".")
    )
    if settings.other_turns == "context":
        corpus.caveats.append("Turns outside the label set are context, unlike the convention.")
    if not whole:
        corpus.caveats.append(
            f"{'A subset' if count < size else 'Not as published'}: {count:,} of IEMOCAP's "
            f"{size:,} utterances, in {len(release.evaluations)} of its {DIALOGUES} dialogues."
        )
    archive = reader.find("iemocap_full_release.tar.gz")
    if archive and (found := archive.stat().st_size) != ARCHIVE_BYTES:
        corpus.notes.append(f"{archive} has {found:,} bytes; others report {ARCHIVE_BYTES:,}.")
    if not release.videos:
        corpus.notes.append("There are no AVI files, so no utterance has video.")
