"""What a released version stored still opens. These files must never be remade or edited.

format1/ comes from the generated miniature of MINE, whose features are random. format1_project/
comes from the miniature `own` and tiny random encoders: a result, exports and features, with what
that release predicted for talk.mp4.
"""

import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import affectflow
from affectflow import Model, Predictor, UserError
from affectflow.pipeline.classes import built_in
from affectflow.pipeline.features.dataset import Dataset
from affectflow.pipeline.features.store import Store
from affectflow.pipeline.predict.export import export
from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.training.card import ModelCard
from affectflow.pipeline.training.model import TrainedModel

STORED = Path(__file__).with_name("format1")
PROJECT = Path(__file__).with_name("format1_project")


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("model", ["odpfa", "delta"])
def test_stored_features_and_models_give_their_stored_predictions(model):
    folder = STORED / f"mine_{model}/seed0"
    assert Result(STORED / f"mine_{model}.json").answers("emotion").truth.size
    expected = read_table(folder / "predictions.csv")
    card = ModelCard.read(folder / "model.json")
    trained = TrainedModel.load(folder, card, built_in(card.code).load(Model))
    rows = [SimpleNamespace(id=row["id"], dialogue=row["id"], speaker="") for row in expected]
    stores = {modality: Store([STORED / f"{modality}.h5"]) for modality in card.widths}
    data = Dataset(rows, stores, trained.scalers, trained.network.sequences)
    for task, values in trained.probabilities(data, list(range(len(rows)))).items():
        names = card.tasks[task].names
        stored = [[float(row[f"{task}_p_{name}"]) for name in names] for row in expected]
        np.testing.assert_allclose(values, stored, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "folder"),
    [
        ("odpfa", "exports/odpfa"),
        ("delta", "exports/delta"),
        ("gated", "exports/gated"),
        ("gated", "results/own_gated/seed0"),
    ],
)
def test_a_stored_model_labels_a_recording_as_it_did(model, folder, tmp_path):
    export(PROJECT / folder, tmp_path / "again")
    for path in (PROJECT / folder, tmp_path / "again"):
        predictor = Predictor(path, trust_code=True)
        found = predictor.predict(PROJECT / "talk.mp4", subtitles=PROJECT / "talk.srt")
        for p, row in zip(found, read_table(PROJECT / f"expected/{model}.csv"), strict=True):
            assert "|".join(p.used) == row["modalities"]
            for task, answer in p.answers.items():
                stored = {name: float(row[f"{task}_p_{name}"]) for name in answer.probabilities}
                flattened_by = max(1, predictor.folder.card.tasks[task].temperature)
                assert answer.probabilities == pytest.approx(stored, abs=3e-4 / flattened_by)


@pytest.mark.parametrize("name", ["gated.py", "bands.py"])
def test_a_stored_model_has_no_copy_of_its_code_and_refuses_an_edit(name, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    with (project / "examples" / name).open("a") as file:
        file.write("EDITED = True\n")
    with pytest.raises(UserError, match=f"{name} has changed since"):
        Predictor(project / "results/own_gated/seed0", trust_code=True)


def test_stored_features_open_by_name(monkeypatch):
    monkeypatch.chdir(PROJECT)
    features = affectflow.features("own", "roberta")
    assert len(features) == 32
    assert features["talk1-3"].shape == (16,)
