"""A page with each recording beside a clickable timeline of its labels."""

from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from affectflow.pipeline.corpora.readers.utterances import IMAGES
from affectflow.pipeline.predict.answers import Prediction
from affectflow.pipeline.predict.destinations import relative
from affectflow.pipeline.predict.outputs import Predictions, brief, clock

# Paul Tol's muted scheme, which stays distinct for colour-blind readers, then lighter ones.
PALETTE = (
    *("#cc6677", "#117733", "#aa4499", "#ddcc77", "#332288", "#88ccee", "#999933", "#44aa99"),
    *("#882255", "#ee8866", "#77aadd", "#ffaabb"),
)
NEUTRAL = "#a8adb3"
SOUND = (".wav", ".mp3", ".flac", ".m4a", ".aac", ".ogg", ".opus")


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
    return environment.get_template("page.html.jinja").render(
        labelled=labelled,
        colours={task: _colours(names) for task, names in labelled.tasks.items()},
        ranges={t: _range(labelled, t) for t, names in labelled.tasks.items() if not names},
        neutral=NEUTRAL,
        brief=brief,
        sections=[_section(name, rows, path) for name, rows in labelled.dialogues()],
    )


def _colours(names: list[str]) -> dict[str, str]:
    palette = cycle(PALETTE)
    return {name: NEUTRAL if name == "neutral" else next(palette) for name in names}


def _range(labelled: Predictions, task: str) -> tuple[float, float]:
    values = [p.answers[task].value or 0 for p in labelled.predictions]
    return min(values), max(values)


def _section(name: str, rows: list[Prediction], page: Path) -> dict[str, Any]:
    """Spans of one recording lie on its clock. Separate clips each take an equal step."""
    timed = len({p.recording for p in rows}) == 1 and all(p.end is not None for p in rows)
    spans = [(p.start or 0, p.end or 0) if timed else (i, i + 1) for i, p in enumerate(rows)]
    length = max(end for _, end in spans)
    tiers: list[float] = []  # where each tier's last block ends; overlapping ones get their own
    items = []
    for p, (start, end) in zip(rows, spans, strict=True):
        tier = next((i for i, last in enumerate(tiers) if last <= start), len(tiers))
        tiers[tier : tier + 1] = [end]
        plays = p.recording and not p.recording.lower().endswith(IMAGES)
        source = quote(relative(p.recording, page)) if p.recording and plays else ""
        place = {"left": 100 * start / length, "width": 100 * (end - start) / length, "tier": tier}
        items.append({"p": p, "source": source, **place})
    sources = [str(item["source"]) for item in items if item["source"]]
    return {
        "name": name,
        "rows": items,
        "tiers": len(tiers),
        "length": length if timed else 0,
        "source": sources[0] if sources else "",
        "player": "audio" if all(s.lower().endswith(SOUND) for s in sources) else "video",
    }
