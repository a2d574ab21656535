"""Finds what rows have in common: a person, a group, a dialogue, a recording or an input."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from affectflow.pipeline.cache.contents import Contents
from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import SPLITS, Columns, Corpus, Kind, Tie, Utterance
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import Record, digest

LONG_TEXT = 20  # letters. Strangers often say a shorter text alike, and seldom a longer one
RARE = 3  # times that a short text may occur, and still be taken for a copy
FEWEST = 10  # values, below which a column `subject` or `session` may hold topics or conditions
# Accents, a script's remarks and punctuation, which people type in a name only now and then
ORNAMENTS = re.compile(r"(?i)[\u0300-\u036f]|\((cont.?d|v\.?o|o\.?s)\.?\)|[][()'’‘`\"“”:#@*]|\.$")
NOT_LETTERS = re.compile(r"\W+")
ASCII_MARKS = bytes(code for code in range(128) if NOT_LETTERS.match(chr(code)))

Found = Iterable[tuple[str, str, Utterance]]  # what is compared, how it is spelt, and its row


def find(corpus: Corpus, contents: Contents) -> list[Tie]:
    """Call it while each row's `group` is still the one that its reader gave."""
    rows = corpus.utterances
    speakers = () if corpus.protocol.local_speakers else rows
    files = _files({c.path for u in rows for c in (u.audio, u.video) if c}, contents)
    twins = {m: _twin_features(paths, contents) for m, paths in corpus.features.items()}
    found: dict[Kind, Found] = {
        "dialogue": _named((u.dialogue, u) for u in rows if u.dialogue != u.id),
        "group": _named((u.group, u) for u in rows),
        "speaker": _named((u.speaker, u) for u in speakers),
        "recording": (
            (files.get(c.path, c.path), c.path, u) for u in rows for c in (u.audio, u.video) if c
        ),
        "feature vector": (
            (modality + same[u.id], u.id, u)
            for modality, same in twins.items()
            if modality != "text"
            for u in rows
            if u.id in same
        ),
        "wording": _texts(corpus, twins.get("text", {})),
    }
    ties = [tie for kind, entries in found.items() for tie in _ties(kind, entries)]
    further: dict[Kind, Columns] = {"participant": corpus.people, "session": corpus.sessions}
    for kind, columns in further.items():
        for header, names in columns.items():
            values = set(names.values())
            topics = header.lower() == "subject" and not re.search(r"\d", "".join(values))
            binds = len(values) >= (FEWEST if kind == "session" or topics else len(SPLITS))
            named = _named((names.get(u.id), u) for u in rows)
            ties += [tie._replace(binds=binds) for tie in _ties(kind, named)]
    return ties


def _named(pairs: Iterable[tuple[object, Utterance]]) -> Found:
    """`P01` and `p01` are one name, and `NA` is none."""
    given = [(str(name).strip(), row) for name, row in pairs if name not in (None, "")]
    keys = {name: _name_key(name) for name in {name for name, _ in given}}
    return [(keys[name], name, row) for name, row in given if keys[name]]


def _name_key(name: str) -> str:
    """Looser than a table's spelling of names, since joining two strangers leaks nothing."""
    key = cells.name_key(name)
    if key and (plain := ORNAMENTS.sub("", unicodedata.normalize("NFKD", name))) != name:
        key = cells.name_key(plain) or key
    return re.sub(r"(?<!\d) | (?!\d)", "", key)


def _ties(kind: Kind, found: Found) -> Iterator[Tie]:
    by_key = defaultdict(list)
    for entry in found:
        by_key[entry[0]].append(entry)
    for entries in by_key.values():
        # A group or a speaker of one row ties nothing, but can give that row's group its name.
        if entries[0][2] is not entries[-1][2] or kind in ("group", "speaker"):
            _, names, rows = zip(*entries, strict=True)
            yield Tie(kind, min(names), list(rows))


def _files(paths: set[str], contents: Contents) -> dict[str, str]:
    """The content hash of each file that could be a copy, since another has its size."""
    sizes = contents.sizes(paths)
    uses = Counter(sizes.values())
    found = contents.of_files(sorted(p for p, size in sizes.items() if size and uses[size] > 1))
    return {path: content for path, content in found.items() if isinstance(content, str)}


class Twins(Record):
    hashes: dict[str, str]  # by id, of the features that another row has too


def _twin_features(paths: list[Path], contents: Contents) -> dict[str, str]:
    """The answer is kept, since such a file can take seconds to read."""
    files = contents.of_files(map(str, paths))
    memo = contents.memo.with_name(f"twins-{digest(list(files.values()))}.json")
    with suppress(OSError, ValueError):
        return Twins.read(memo).hashes
    from affectflow.pipeline.corpora.npz import read_features

    try:
        hashes = {i: xxh3_128_hexdigest(x.tobytes()) for i, x in read_features(*paths).items()}
    except (CorpusError, OSError):  # the job that needs the file explains its fault
        return {}
    uses = Counter(hashes.values())
    twins = Twins(hashes={id_: found for id_, found in hashes.items() if uses[found] > 1})
    if contents.remember:
        with suppress(OSError):
            twins.write(memo)
    return twins.hashes


def _texts(corpus: Corpus, twins: Mapping[str, str]) -> Found:
    """A long text ties its rows. A short one does so only as part of a copied dialogue."""
    keys, dialogues = {}, defaultdict(list)
    for u in corpus.utterances:
        keys[u.id] = bare(u.text)
        dialogues[u.dialogue].append(u)
    uses = Counter(keys.values())
    long = {key for key, count in uses.items() if count > 1 and letters(key) >= LONG_TEXT}
    yield from ((keys[u.id], u.text, u) for u in corpus.utterances if keys[u.id] in long)

    wholes = defaultdict(list)
    for rows in dialogues.values():
        said = [keys[u.id] or twins.get(u.id, "") for u in rows]
        if all(said):
            wholes["\n".join(["", *said])].append(rows)
    for key, copies in wholes.items():
        if len(copies) > 1:
            rows = [u for copy in copies for u in copy]
            said_much = sum(letters(keys[u.id]) for u in copies[0]) >= LONG_TEXT
            if said_much or _is_whole_input(corpus, rows, len(copies)):
                yield from ((key, u.text or u.id, u) for u in rows)


def _is_whole_input(corpus: Corpus, rows: Sequence[Utterance], times: int) -> bool:
    """Whether a short text is all that its rows have, and not just "Yeah." from many people."""
    if corpus.features.keys() - {"text"} or any(u.audio or u.video for u in rows):
        return False
    return times <= RARE or not (corpus.people or any(u.speaker or u.group for u in rows))


def bare(text: str) -> str:
    """Without case, spaces and punctuation, unless it has nothing else."""
    if text.isascii():  # ten times as fast
        return text.encode().lower().translate(None, ASCII_MARKS).decode() or text.strip()
    return NOT_LETTERS.sub("", unicodedata.normalize("NFKC", text).casefold()) or text.strip()


def letters(text: str) -> int:
    """A Chinese, Japanese or Korean character says as much as several letters."""
    return sum(3 if unicodedata.east_asian_width(char) == "W" else 1 for char in text)
