"""Which test rows of one corpus a model has met in the train or dev split of another.

Ids, labels and the cuts between utterances all differ between corpora, so inputs are compared.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from xxhash import xxh3_128_hexdigest

from affectflow.pipeline.cache.contents import Contents
from affectflow.pipeline.corpora.corpus import Corpus, Utterance
from affectflow.pipeline.corpora.npz import read_features
from affectflow.pipeline.corpora.ties import LONG_TEXT, RARE, bare, letters

SENTENCE_END = re.compile(r"[.?!…。？！]+")
COPIED = 1 / 3  # a dialogue with this share of seen rows, and at least two, is seen whole
CONTAINED = 0.9  # so is a test split with this share, since its shortest lines leave no mark

Span = tuple[float, float]


def seen(
    source: Corpus,
    learnt: Sequence[Utterance],
    target: Corpus,
    tested: Sequence[Utterance],
    contents: Contents,
) -> set[str]:
    """The ids of the `tested` rows that share an input with the `learnt` ones."""
    dialogues = defaultdict(set)
    for row, mark in marks(source, learnt):
        dialogues[mark].add(row.dialogue)
    # What many dialogues say is a stock phrase or an actors' script, and no copy.
    found = {u.id for u, mark in marks(target, tested) if 0 < len(dialogues.get(mark, ())) <= RARE}
    recordings = defaultdict(list)
    for _, content, span in spans(learnt, contents):
        recordings[content].append(span)
    for row, content, (start, end) in spans(tested, contents):
        if any(start < b and a < end for a, b in recordings.get(content, ())):
            found.add(row.id)
    sizes = Counter(row.dialogue for row in tested)
    hits = Counter(row.dialogue for row in tested if row.id in found)
    copied = {name for name, count in hits.items() if count >= max(2, COPIED * sizes[name])}
    found |= {row.id for row in tested if row.dialogue in copied}
    return {row.id for row in tested} if len(found) >= CONTAINED * len(tested) else found


def marks(corpus: Corpus, rows: Sequence[Utterance]) -> Iterator[tuple[Utterance, str]]:
    """What rows would hardly share by chance: a long sentence, a pair of turns, or features."""
    said = [bare(row.text) for row in rows]
    for i, row in enumerate(rows):
        texts = [said[i], *map(bare, SENTENCE_END.split(row.text))]
        for j in (i - 1, i + 1):
            if 0 <= j < len(rows) and rows[j].dialogue == row.dialogue:
                texts.append("|".join(said[min(i, j) : max(i, j) + 1]))
        yield from ((row, text) for text in texts if letters(text) >= LONG_TEXT)
        if row.text and not (row.audio or row.video):
            yield row, f"{row.id} {said[i]}"  # the same table, split in another way
    for modality, paths in corpus.features.items():
        features = read_features(*paths)
        for row in rows:
            if row.id in features and not (modality == "text" and row.text):
                yield row, xxh3_128_hexdigest(features[row.id].astype("f4").tobytes())


def spans(rows: Sequence[Utterance], contents: Contents) -> Iterator[tuple[Utterance, str, Span]]:
    """Each clip as its file's content, whatever its name, and a part of it."""
    clips = [(row, clip) for row in rows for clip in (row.audio, row.video) if clip]
    files = contents.of_files(clip.path for _, clip in clips)
    for row, clip in clips:
        if isinstance(content := files[clip.path], str):
            yield row, content, (clip.start or 0, clip.end or math.inf)
