"""A trained model keeps a user's classes, with the files that they import and read."""

import shutil
from pathlib import Path

import pytest

import miniatures
from affectflow import Predictor, UserError
from affectflow.pipeline.classes import UserClass
from affectflow.pipeline.predict.export import export
from affectflow.pipeline.training.card import ModelCard
from projects import Project

MODEL = Path("results/notes_scaled/seed0")
FILES = {
    "lib/helper.py": """
def squash(x):
    return x / (1 + abs(x))
""",
    "lib/scaled.py": """
from pathlib import Path

from torch import nn

from affectflow import Model, Output
from helper import squash


class Scaled(Model):
    def __init__(self, widths, tasks, factor):
        super().__init__(widths, tasks)
        self.factor = float(Path(factor).read_text())
        self.head = nn.Linear(widths["text"], tasks["emotion"].classes)

    def forward(self, batch):
        return Output({"emotion": self.head(self.factor * squash(batch.features["text"]))})
""",
    "lib/counts.py": """
from pathlib import Path

import numpy as np

import helper
from affectflow import Extractor


class Counts(Extractor):
    needs_gpu = False

    def encode(self, inputs):
        words = Path(self.settings["words"]).read_text().split()
        return [helper.squash(np.array([1 + t.text.count(w) for w in words])) for t in inputs]
""",
    "data/factor.txt": "3",
    "data/words.txt": "good bad",
}
SETTINGS = {
    "seeds": [0],
    "precision": "fp32",
    "extractors": {
        "counts": {
            "class": "lib/counts.py:Counts",
            "modality": "text",
            "options": {"words": "data/words.txt"},
        }
    },
    "models": {
        "scaled": {
            "class": "lib/scaled.py:Scaled",
            "options": {"factor": "data/factor.txt"},
            "text": "counts",
            "epochs": 2,
        }
    },
}
ROWS = [
    {
        "id": f"u{i}",
        "split": ("train", "dev", "test")[i // 10],
        "text": "good " * (i % 3) + "bad " * (i % 4) + f"day {i}",
        "emotion": "happy" if i % 3 > i % 4 else "sad",
    }
    for i in range(30)
]


@pytest.fixture(scope="session")
def trained(once):
    def build(path):
        for name, text in FILES.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text)
        miniatures.write_table(path / "raw/notes/utterances.csv", ROWS)
        Project(path, SETTINGS).run("results/notes_scaled.json")

    return Project(once("user_code", build))


def assert_predicts_as_trained(model, trained):
    found = Predictor(model, trust_code=True).predict(trained.path / "raw/notes/utterances.csv")
    happy = {p.id: p.answers["emotion"].probabilities["happy"] for p in found[20:]}
    table = trained.table(MODEL / "predictions.csv")
    expected = {row["id"]: float(row["emotion_p_happy"]) for row in table}
    assert max(expected.values()) - min(expected.values()) > 0.01
    assert happy == pytest.approx(expected, abs=1e-5)


def test_an_export_holds_helpers_and_data_files(trained, tmp_path, monkeypatch):
    project = trained.copy(tmp_path / "project")
    monkeypatch.chdir(tmp_path)
    export(project.path / MODEL, Path("first"))
    shutil.rmtree(project.path)
    export(Path("first"), Path("second"))
    shutil.rmtree("first")
    files = {str(file.relative_to("second/code")) for file in Path("second/code").rglob("*.*")}
    assert files == {
        *("model/lib/scaled.py", "model/lib/helper.py", "model/data/factor.txt"),
        *("text/lib/counts.py", "text/lib/helper.py", "text/data/words.txt"),
    }
    assert_predicts_as_trained("second", trained)

    shutil.rmtree("second/code/text")
    with pytest.raises(UserError, match=r"needs code/text.*Copy the exported folder whole"):
        Predictor("second", trust_code=True)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("lib/scaled.py", "class Scaled", "# A comment.\nclass Scaled"),
        ("lib/scaled.py", "self.factor * ", "-self.factor * "),
        ("lib/scaled.py", "class Scaled", "class Half written"),
        ("lib/helper.py", "1 + ", "5 + "),
        ("data/factor.txt", "3", "-3"),
        ("data/words.txt", "good bad", "bad good"),
    ],
)
def test_a_later_edit_changes_no_prediction(trained, tmp_path, monkeypatch, name, old, new):
    monkeypatch.chdir(trained.copy(tmp_path / "project").path)
    assert old in FILES[name]
    Path(name).write_text(FILES[name].replace(old, new))
    assert_predicts_as_trained(MODEL, trained)
    export(MODEL, tmp_path / "export")
    assert_predicts_as_trained(tmp_path / "export", trained)


def test_a_result_needs_nothing_else_of_its_project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained.path / MODEL.parent, "moved")
    assert_predicts_as_trained("moved/seed0", trained)


def test_an_installed_package_that_has_changed_is_refused(trained, tmp_path, monkeypatch):
    """Such a package is not copied, so the model has only its hash."""
    monkeypatch.chdir(trained.copy(tmp_path / "project").path)
    (package := tmp_path / "site-packages/scaling").mkdir(parents=True)
    source = FILES["lib/scaled.py"].replace("from helper import squash", FILES["lib/helper.py"])
    (package / "__init__.py").write_text(source)
    monkeypatch.syspath_prepend(package.parent)
    card, code = ModelCard.read(MODEL / "model.json"), "scaling:Scaled"
    card = card.replace(code=code, code_hash=UserClass(code, card.architecture).own_hash)
    card.write(MODEL / "model.json")
    assert_predicts_as_trained(MODEL, trained)

    (package / "__init__.py").write_text(source.replace("1 + ", "5 + "))
    with pytest.raises(UserError, match=r"package of scaling:Scaled has changed.*Install"):
        Predictor(MODEL, trust_code=True)
