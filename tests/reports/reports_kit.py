"""Results made from given answers, written by the scoring job's own functions."""

import numpy as np

from affectflow.pipeline.files import digest, write_json
from affectflow.pipeline.jobs import score
from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.settings.project import Project

MELD = ["neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"]
HOSTILE = [
    "<img src=x onerror=\"document.title='ran'\">",
    r"=1+1 \end{document} $x_1^2$ & 50% #{ ~",
    "[a](b) *c* `d` 高兴 é -- \x1b[31m",
]


def extractor(name, modality, code, weights=None, finetuned=False, **settings):
    weights = weights and {"name": weights, "revision": "0"}
    weights = {"path": "work/x", "finetuned_from": weights} if finetuned else weights
    record = {"code": f"module:{code}", "weights": weights, "settings": settings}
    return {"name": name, "modality": modality, **record}


DELTA_ENCODERS = {
    "text": extractor("bert", "text", "Bert", "google-bert/bert-base-uncased"),
    "audio": extractor("wav2vec2", "audio", "Wav2Vec2", "facebook/wav2vec2-base"),
    "video": extractor("swin", "video", "VideoSwin", "torchvision/swin3d_t"),
}


def make_result(
    folder,
    truth,
    answers,
    names=("a", "b", "c"),
    *,
    model="odpfa",
    name=None,
    dialogues=None,
    speakers=None,
    multilabel=False,
    prior=None,
    tasks=("emotion",),
    protocol=(),
    caveats=(),
    extractors=DELTA_ENCODERS,
    changes=None,
):
    """`truth` holds a class index per row, or a list of them; `answers` the same for each seed."""
    protocol = {"reader": "table", "comparable": False, "folds": 0, **dict(protocol)}
    project = Project(values={"models": {model: changes or {}}})
    settings = project.of(protocol["reader"])[0].model(model)
    prior = prior or [1 / len(names)] * len(names)
    kinds = {t: {"names": list(names), "multilabel": multilabel, "prior": prior} for t in tasks}
    rows = [
        score.Row(
            f"-{i}",
            str(dialogues[i] if dialogues else i),
            speakers[i] if speakers else "Ann",
            f"line {i}",
            {task: [names[c] for c in np.atleast_1d(label)] for task in tasks},
        )
        for i, label in enumerate(truth)
    ]
    path, seeds = folder / f"corpus_{name or model}.json", []
    for seed, chosen in enumerate(answers):
        probabilities = np.full((len(rows), len(names)), 0.1 / len(names))
        for i, label in enumerate(chosen):
            probabilities[i, label] += 0.9
        seeds.append(dict.fromkeys(tasks, probabilities))
        file = path.with_suffix("") / f"seed{seed}/predictions.csv"
        score.write_predictions(file, kinds, rows, seeds[-1])
    write_json(path.with_suffix("") / "utterances.json", [row._asdict() for row in rows])
    scores = {task: score.summarise(task, kind, rows, seeds) for task, kind in kinds.items()}
    provenance = {
        "key": digest(str(path)),
        "code": settings.implementation,
        "settings": {"seeds": list(range(len(seeds))), "model": settings.model_dump(mode="json")},
        "tasks": kinds,
        "protocol": protocol,
        "extractors": extractors,
    }
    header = {"corpus": "corpus", "model": name or model, "caveats": list(caveats)}
    write_json(path, {**header, "dev": scores, "test": scores, "provenance": provenance})
    return Result(path)


def cells(table, name):
    """A row's cells by column title."""
    row = next(row for row in table.rows if row.cells[0] == name)
    return {column.title: cell for column, cell in zip(table.columns, row.cells, strict=True)}
