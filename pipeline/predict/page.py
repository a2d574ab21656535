"""A page with each recording beside a timeline of its labels, with a lane for each speaker."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from urllib.parse import quote

import jinja2

from affectflow.pipeline.corpora.readers.utterances import IMAGES
from affectflow.pipeline.predict.answers import Prediction
from affectflow.pipeline.predict.destinations import relative
from affectflow.pipeline.predict.outputs import Predictions, brief, clock

# Paul Tol's muted and light schemes, which stay distinct for colour-blind readers
PALETTE = (
    *("#cc6677", "#117733", "#aa4499", "#ddcc77", "#5a49b8", "#88ccee", "#999933", "#44aa99"),
    *("#882255", "#ee8866", "#77aadd", "#ffaabb", "#bbcc33", "#44bb99"),
)
NEUTRAL = "#a8adb3"
SOUND = (".wav", ".mp3", ".flac", ".m4a", ".aac", ".ogg", ".opus")
LANES = 10  # further speakers share one
SHOWN = 3  # labels in a speaker's summary


class Item(NamedTuple):
    """An utterance on the page. Its place is in per cent of the timeline."""

    row: int
    p: Prediction
    source: str  # what plays it
    left: float
    width: float


class Lane(NamedTuple):
    speaker: str
    tiers: list[list[Item]]  # utterances that overlap get one each

    @property
    def items(self) -> list[Item]:
        return sorted(chain(*self.tiers))

    @property
    def seconds(self) -> float:
        return sum(x.p.end - (x.p.start or 0) for x in self.items if x.p.end is not None)

    def shares(self, task: str) -> list[tuple[str, float]]:
        """The commonest labels, each with its share of the utterances."""
        items = self.items
        counts = Counter(x for item in items for x in item.p.answers[task].labels or ["none"])
        return [(label, n / len(items)) for label, n in counts.most_common(SHOWN)]

    def mean(self, task: str) -> float:
        return fmean(item.p.answers[task].value or 0 for item in self.items)


class Section(NamedTuple):
    name: str
    items: list[Item]
    lanes: list[Lane]
    length: float  # in seconds; 0 for separate clips, which each take an equal step

    @property
    def sources(self) -> list[str]:
        return [item.source for item in self.items if item.source]

    @property
    def player(self) -> str:
        return "audio" if all(x.lower().endswith(SOUND) for x in self.sources) else "video"

    def range(self, task: str) -> tuple[float, float]:
        """Of a continuous task's values, with their usual error."""
        answers = [item.p.answers[task] for item in self.items]
        values, error = [answer.value or 0 for answer in answers], answers[0].error or 1e-9
        return min(values) - error, max(values) + error


def render(labelled: Predictions, path: Path) -> str:
    """The page links to the recordings from `path`, and needs nothing else."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock
    colours, model = _colours(), Path(labelled.model).absolute()
    seeds = model.parts[-3:] if model.name.startswith("fold") else model.parts[-2:]
    return environment.get_template("page.html.jinja").render(
        labelled=labelled,
        model="/".join(seeds) if seeds[1].startswith("seed") else model.name,
        colours={
            task: {name: NEUTRAL if name == "neutral" else next(colours) for name in names}
            for task, names in labelled.tasks.items()
        },
        neutral=NEUTRAL,
        brief=brief,
        sections=[_section(name, rows, path) for name, rows in labelled.dialogues()],
    )


def _colours() -> Iterator[str]:
    """No two classes share one, not even across tasks."""
    return chain(PALETTE, (f"hsl({i * 137.5 % 360} 65% {38 + i % 3 * 14}%)" for i in count(1)))


def _section(name: str, rows: list[Prediction], page: Path) -> Section:
    timed = len({p.recording for p in rows}) == 1 and all(p.end is not None for p in rows)
    spans = [(p.start or 0, p.end or 0) if timed else (i, i + 1) for i, p in enumerate(rows)]
    length, items = max(end for _, end in spans), []
    for row, (p, (start, end)) in enumerate(zip(rows, spans, strict=True)):
        plays = p.recording and not p.recording.lower().endswith(IMAGES)
        source = quote(relative(p.recording, page)) if p.recording and plays else ""
        items.append(Item(row, p, source, 100 * start / length, 100 * (end - start) / length))
    own = {speaker for speaker, _ in Counter(p.speaker for p in rows).most_common(LANES)}
    lanes: dict[str, list[list[Item]]] = defaultdict(list)
    for item in sorted(items, key=lambda item: item.left):
        tiers = lanes[(item.p.speaker or "unnamed") if item.p.speaker in own else "others"]
        free = (tier for tier in tiers if tier[-1].left + tier[-1].width <= item.left + 1e-6)
        if tier := next(free, None):
            tier.append(item)
        else:
            tiers.append([item])
    return Section(name, items, [Lane(*lane) for lane in lanes.items()], length * timed)
