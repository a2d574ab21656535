"""IEMOCAP: 151 dialogues in five Sessions, with a WAV per utterance and an AVI per dialogue."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from affectflow.pipeline.corpora.cells import LEFT, RIGHT
from affectflow.pipeline.corpora.corpus import Corpus, LabelSet, Utterance
from affectflow.pipeline.corpora.iemocap_ids import COSMIC_DEV, DIALOGXL_DEV, XXX_AS_HAPPY
from affectflow.pipeline.corpora.settings import CorpusSettings
from affectflow.pipeline.corpora.source import Source
from affectflow.pipeline.corpora.table import decode
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.items import Clip

HOW_TO_GET = (
    "Request it at https://sail.usc.edu/iemocap/, and put IEMOCAP_full_release.tar.gz there, "
    "packed or unpacked."
)
MEMBERS = (
    r"/(dialog/(transcriptions|EmoEvaluation)/[^/]+\.txt|dialog/avi/DivX/[^/]+\.avi"
    r"|sentences/wav/[^/]+/[^/]+\.wav)$"
)

SIX = {
    "hap": "happy", "sad": "sad", "neu": "neutral",
    "ang": "angry", "exc": "excited", "fru": "frustrated",
}  # fmt: skip
FOUR = {"hap": "happy", "exc": "happy", "sad": "sad", "neu": "neutral", "ang": "angry"}
CODES = {*SIX, "xxx", "sur", "fea", "oth", "dis"}
SIZES = {"conventional": 7433, "official": 7380, "four": 5531}
DIALOGUES = 151
ARCHIVE_BYTES = 17_695_884_032
# EmoBERTa's names for the actors, by Session.
NAMES = {
    "F": ("Mary", "Patricia", "Jennifer", "Linda", "Elizabeth"),
    "M": ("James", "John", "Robert", "Michael", "William"),
}

DIALOGUE = re.compile(r"Ses0[1-5][FM]_\w+\.txt")
SPOKEN = re.compile(r"(Ses\w+_[FM]\w+)\s*\[[^\]]*\]:(.*)")
RATED = re.compile(r"\[\s*(\d+\.?\d*)\s*-\s*(\d+\.?\d*)\s*\]\s+(Ses\w+_[FM]\d+)\s+(\w+)")


class Rating(NamedTuple):
    start: float
    end: float
    code: str


class Release(NamedTuple):
    """The paths of the release's files, by dialogue or utterance id."""

    evaluations: dict[str, str]
    transcriptions: dict[str, str]
    videos: dict[str, str]
    sounds: dict[str, str]


def archives(source: Source) -> list[Path]:
    if _release(source).evaluations:
        return []
    names = ("iemocap_full_release", "iemocap_full_release_withoutvideos")
    found = (source.find(f"{name}.tar.gz", f"{name}.tar") for name in names)
    return [path for path in found if path][:1]


def read(source: Source) -> Corpus | None:
    release, settings = _release(source), source.settings
    if not release.evaluations:
        return None
    if absent := sorted(release.evaluations.keys() ^ release.transcriptions.keys()):
        raise CorpusError(
            f"{source.root} has {len(absent):,} dialogue(s) with a file in only one of "
            f"dialog/EmoEvaluation and dialog/transcriptions (first: {absent[0]}.txt). "
            "Unpack the release again."
        )
    rows: list[Utterance] = []
    skipped: Counter[str] = Counter()
    digest = hashlib.sha256()
    for dialogue in sorted(release.evaluations):
        evaluation, transcription = (
            Path(paths[dialogue]) for paths in (release.evaluations, release.transcriptions)
        )
        rated, spoken = evaluation.read_bytes(), transcription.read_bytes()
        digest.update(rated + spoken)
        ratings = _ratings(evaluation, decode(evaluation, rated))
        texts = _texts(transcription, decode(transcription, spoken), ratings, skipped)
        for id_, text in texts.items():
            row = _utterance(release, settings, dialogue, id_, text, ratings[id_])
            if not row.labels:
                skipped[f"utterances outside the {settings.label_set} label set"] += 1
            if row.labels or settings.other_turns == "context":
                rows.append(row)

    classes = FOUR if settings.label_set == "four" else SIX
    tasks = {"emotion": LabelSet(tuple(dict.fromkeys(classes.values())))}
    corpus = Corpus(source.name, source.root, rows, tasks)
    corpus.protocol["tables"] = {"EmoEvaluation and transcriptions": digest.hexdigest()}
    corpus.notes += [f"Not scored: {count:,} {what}." for what, count in sorted(skipped.items())]
    _describe(source, release, corpus)
    return corpus


def _release(source: Source) -> Release:
    release = Release({}, {}, {}, {})
    texts = {"EmoEvaluation": release.evaluations, "transcriptions": release.transcriptions}
    for file in source.files:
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
            ratings[match[3]] = Rating(float(match[1]), float(match[2]), match[4].lower())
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
    release: Release, settings: CorpusSettings, dialogue: str, id_: str, text: str, rating: Rating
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
    if label := (FOUR if settings.label_set == "four" else SIX).get(code):
        row.labels["emotion"] = (label,)
    return row


def _split(settings: CorpusSettings, dialogue: str) -> str:
    if dialogue[4] == "5":
        return "test"
    listed = {"cosmic": COSMIC_DEV, "dialogxl": DIALOGXL_DEV}.get(settings.dev, frozenset())
    return "dev" if dialogue in listed or settings.dev == f"session{dialogue[4]}" else "train"


def _describe(source: Source, release: Release, corpus: Corpus) -> None:
    """Record the protocol, and compare what was read with what the release is said to hold."""
    settings = source.settings
    count, size = sum(bool(row.labels) for row in corpus.utterances), SIZES[settings.label_set]
    whole = count == size and len(release.evaluations) == DIALOGUES
    shared_speakers = not settings.dev.startswith("session")
    corpus.protocol |= {
        "label_set": settings.label_set,
        "dev": settings.dev,
        "other_turns": settings.other_turns,
        "comparable": whole and settings.label_set == "conventional" and shared_speakers,
    }
    corpus.caveats.append(
        f"Label set: {settings.label_set}. Test is Session 5. Dev: {settings.dev}"
        + (", whose speakers are also in train." if shared_speakers else ".")
    )
    if settings.other_turns == "context":
        corpus.caveats.append("Turns outside the label set are context, unlike the convention.")
    if not whole:
        corpus.caveats.append(
            f"{'A subset' if count < size else 'Not as published'}: {count:,} of IEMOCAP's "
            f"{size:,} utterances, in {len(release.evaluations)} of its {DIALOGUES} dialogues."
        )
    archive = source.find("iemocap_full_release.tar.gz")
    if archive and (found := archive.stat().st_size) != ARCHIVE_BYTES:
        corpus.notes.append(f"{archive} has {found:,} bytes; others report {ARCHIVE_BYTES:,}.")
    if not release.videos:
        corpus.notes.append("There are no AVI files, so no utterance has video.")
