"""One run, and each place that its caveats must reach."""

import warnings

import numpy as np
import pytest

import affectflow
from projects import Project

OVERLAP = "8 of the 16 test utterances overlap with train or dev"
DRAWN = "Drawn split"


@pytest.fixture(scope="module")
def project(once):
    def build(path):
        settings = {"seeds": [2, 0], "precision": "fp32", "studies": {"compare": ["linear"]}}
        project = Project(
            path, settings | {"models": {"linear": {"epochs": 12, "lr": 0.3, "select": "accuracy"}}}
        )
        rng = np.random.default_rng(0)
        rows = [
            {"id": f"u{i}", "dialogue": i // 2, "speaker": f"P{i // 4}" if i % 2 else "Host"}
            | {"emotion": rng.choice(["calm", "sad"])}
            for i in range(80)
        ]
        (path / "raw/talks/features").mkdir(parents=True)
        project.write_table("raw/talks/utterances.csv", rows)
        ids, features = [row["id"] for row in rows], rng.normal(size=(80, 6))
        np.savez(path / "raw/talks/features/audio.npz", ids=ids, features=features)
        targets = ("talks_linear.json", "talks_comparison.md", "report.html")
        (path / "output.txt").write_text(project.run(*(f"results/{x}" for x in targets)))

    return Project(once("caveats", build))


@pytest.mark.parametrize(
    "file",
    ["talks_linear.json", "talks_comparison.md", "report.html", "talks_linear/seed0/model.json"],
)
def test_each_caveat_is_there_once(project, file):
    text = (project.path / "results" / file).read_text()
    assert (text.count(OVERLAP), text.count(DRAWN)) == (1, 1)


def test_the_terminal_has_them_once_under_each_set_of_scores(project):
    table, result = (project.path / "output.txt").read_text().split("talks, linear: mean")
    assert "Comparison on talks" in table
    assert result.count(OVERLAP) == table.count(OVERLAP) == 1


def test_the_run_keeps_its_split(project):
    assert len(project.table("splits/talks.csv")) == 80


def test_prediction_gives_them_once(project):
    model, table = project.path / "results/talks_linear/seed0", "raw/talks/utterances.csv"
    assert project.command("predict", model, table, "-q", "-o", "out.json").count(OVERLAP) == 1
    assert sum(OVERLAP in note for note in project.json("out.json")["notes"]) == 1
    predictor = affectflow.Predictor(model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            predictor.predict(project.path / table)
    assert sum(OVERLAP in str(warning.message) for warning in caught) == 1


def test_epochs_and_scores_are_in_the_order_of_the_seeds(project):
    result = project.json("results/talks_linear.json")
    epochs = [project.json(f"results/talks_linear/seed{n}/model.json")["epoch"] for n in (2, 0)]
    tables = [project.table(f"results/talks_linear/seed{n}/predictions.csv") for n in (2, 0)]
    right = [100 * np.mean([r["emotion"] == r["emotion_predicted"] for r in t]) for t in tables]
    assert epochs[0] != epochs[1]
    assert right[0] != right[1]
    assert result["provenance"]["epochs_chosen"] == epochs
    assert result["test"]["emotion"]["accuracy"]["seeds"] == pytest.approx(right)
