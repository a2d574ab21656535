"""Everything that has been run, gathered for the one page of the report."""

import base64
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from affectflow.pipeline.corpora.check import Audit
from affectflow.pipeline.errors import DamagedError
from affectflow.pipeline.extractors.card import Inputs
from affectflow.pipeline.features.coverage import Cause, Masked
from affectflow.pipeline.features.store import Store
from affectflow.pipeline.files import digest
from affectflow.pipeline.media import pictures
from affectflow.pipeline.reports import curves, plots
from affectflow.pipeline.reports.comparison import comparable, comparison
from affectflow.pipeline.reports.departures import departures, pretrained
from affectflow.pipeline.reports.document import (
    Column,
    Document,
    Layout,
    Row,
    ScoreTable,
    study_files,
)
from affectflow.pipeline.reports.formats import templates
from affectflow.pipeline.reports.mistakes import confusion, scatter, worst_errors
from affectflow.pipeline.reports.result import (
    METRIC_NAMES,
    Result,
    over_seeds,
    shared_caveats,
)
from affectflow.pipeline.reports.slices import by_slice
from affectflow.pipeline.reports.standings import Standing, described, standings
from affectflow.pipeline.settings.handover import command
from affectflow.pipeline.settings.layers import flat, spelt

FACES, FACE_SIZE = 48, 96


class MaskedInputs(NamedTuple):
    modality: str
    extractor: str
    utterances: int
    unreadable: list[Masked]
    causes: list[Cause]


class Group(NamedTuple):
    """The results of a corpus that were made from the same data."""

    results: list[Result]
    standings: list[Standing]
    comparison: Document | None
    before_test: list[ScoreTable]  # of dev, and of train
    audit: Audit | None
    masked: list[MaskedInputs]


class CorpusSection(NamedTuple):
    name: str
    groups: list[Group]
    studies: list[tuple[Document, bool]]  # each with whether it is out of date
    results: list[Result]  # one for each model
    faces: dict[str, bytes]  # JPEG files by id
    files: dict[str, list[str]]  # by study: its files beside the page


def page(
    results: list[Result],
    studies: list[Document],
    layouts: dict[str, Layout],
    faces: dict[str, list[Inputs]],
) -> str:
    """`layouts` has "" for any other corpus. `faces` names the shards of frames and faces."""
    sections = [
        section(
            name,
            [result for result in results if result.corpus == name],
            [study for study in studies if study.corpus == name],
            layouts.get(name, layouts[""]),
            faces.get(name, []),
        )
        for name in sorted({result.corpus for result in results} | {s.corpus for s in studies})
    ]
    findings = (worst_errors, confusion, scatter, by_slice, curves.learning, curves.stops)
    others = (departures, described, pretrained, command, data_url, flat, plots.svg, spelt)
    helpers = {helper.__name__: helper for helper in (*findings, *others)}
    return templates().get_template("report.html.jinja").render(sections=sections, **helpers)


def section(
    name: str, results: list[Result], studies: list[Document], layout: Layout, faces: list[Inputs]
) -> CorpusSection:
    order = layout.order

    def rank(model: str) -> tuple[int, str]:
        return order.index(model) if model in order else len(order), model

    # A study names its results by their hashes, or by their keys if it is of format 1.
    present = {(str(r.path), known) for r in results for known in (r.hash, r.provenance.key)}
    studies = sorted(studies, key=lambda study: rank(study.heading.split()[-1]))
    # A study's first result is its full model. The others are shown in its tables alone.
    varied = {path for study in studies for path in list(study.results)[1:]}
    listed = sorted(
        (r for r in results if str(r.path) not in varied),
        key=lambda r: (rank(r.model), bool(r.card.test)),
    )
    models, groups = list({result.model: result for result in listed}.values()), []
    for group in comparable(models):
        tested = [result for result in group if result.card.test]
        compared = comparison(tested) if tested else None
        answer, earlier = standings(tested, layout.bootstrap), before_test(group)
        groups.append(Group(group, answer, compared, earlier, audit_of(group), masked(group)))
    dated = [(study, not study.results.items() <= present) for study in studies]
    sample: dict[str, bytes] = {}
    with suppress(DamagedError):  # the results do not depend on the cache
        sample = sample_faces(faces)
    return CorpusSection(name, groups, dated, models, sample, study_files().get(name, {}))


def before_test(results: list[Result]) -> list[ScoreTable]:
    """A result of an earlier version has no train scores."""
    tested = [result for result in results if result.card.test]
    shared = shared_caveats(tested or results)
    above = [] if tested else shared  # or else the page has these above the test scores
    note = "Each run's epoch was chosen on dev, so these are optimistic."
    tables = [scores_on("dev", results, shared, [*above, f"{over_seeds(results)} {note}"])]
    if recorded := [result for result in results if result.card.train]:
        note = "The kept models, without dropout. A score far above dev's means much was memorised."
        tables.append(scores_on("train", recorded, shared, [f"{over_seeds(recorded)} {note}"]))
    return tables


def scores_on(split: str, results: list[Result], shared: list[str], notes: list[str]) -> ScoreTable:
    """`shared` holds the caveats that are shown elsewhere."""
    tasks = {task: result.metrics(task) for result in results for task in result.tasks}
    wanted, rows = [(task, metric) for task, metrics in tasks.items() for metric in metrics], []
    for result in results:
        scores = (result.score(split, task, metric) for task, metric in wanted)
        said = [result.caveats_beyond(shared), *result.card.about_heads() * (split == "dev")]
        rows.append(Row(cells=[result.model, *scores], note=" ".join(filter(None, said))))
    columns = [Column(name="Model")]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    return ScoreTable(title=f"{split.title()} scores", columns=columns, rows=rows, notes=notes)


def audit_of(results: list[Result]) -> Audit | None:
    """A task's labels are counted as a result that predicts the task saw them."""
    audits = [(result.card.audit, result.tasks) for result in results if result.card.audit]
    if not audits:
        return None
    first = audits[0][0]
    seen = {task: audit.labels[task] for audit, tasks in audits for task in tasks}
    return first.replace(labels=first.labels | seen)


def masked(results: list[Result]) -> list[MaskedInputs]:
    cards = {
        (modality, " + ".join(extractor.name or "" for extractor in extractors)): result.card
        for result in results
        for modality, extractors in result.extractors.items()
    }
    return [
        MaskedInputs(m, name, card.missing[m], card.unreadable[m], (card.causes or {}).get(m, []))
        for (m, name), card in sorted(cards.items())
    ]


def sample_faces(shards: list[Inputs]) -> dict[str, bytes]:
    """A fixed sample of the detector's boxes, one per clip."""
    frames = Store(path for inputs in shards for path in inputs.media)
    faces, found = Store(path for inputs in shards for path in inputs.faces), {}
    for id_ in sorted(sorted(faces, key=digest)[:FACES]):
        # Any of the clip's boxes, not its best, so that bystanders and false alarms show.
        number, left, top, right, bottom = faces[id_][int(digest(id_), 16) % len(faces[id_])]
        crop = Image.fromarray(pictures.unpack(frames[id_])[number][top:bottom, left:right])
        square = ImageOps.pad(crop, (FACE_SIZE, FACE_SIZE), color="white")
        found[id_] = pictures.compress(np.asarray(square), 80)
    return found


def data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
