"""What a released version stored still opens. The files under format1/ must never be remade.

They come from the generated miniature of MINE, whose features are random.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.store import Store
from affectflow.pipeline.training.data import Column, Dataset, as_rows
from affectflow.pipeline.training.trained import Trained

STORED = Path(__file__).with_name("format1")


@pytest.mark.parametrize("model", ["odpfa", "delta"])
def test_stored_features_and_models_give_their_stored_predictions(model):
    folder = STORED / f"mine_{model}/seed0"
    assert Result(STORED / f"mine_{model}.json").answers("emotion").truth.size
    with (folder / "predictions.csv").open(newline="") as file:
        expected = list(csv.DictReader(file))
    trained, ids, columns = Trained.load(folder), [row["id"] for row in expected], {}
    for modality, scaler in trained.scalers.items():
        store = Store([STORED / f"{modality}.h5"])
        rows = {i: as_rows(store[i], trained.network.sequences) for i in ids if i in store}
        lengths = [len(rows.get(i, ())) for i in ids]
        columns[modality] = Column(map(scaler, rows.values()), lengths, len(scaler.mean), None)
    found = trained.predict(Dataset(columns, ids, ids), list(range(len(ids))))
    for task, values in found.items():
        names = trained.card["tasks"][task]["names"]
        stored = [[float(row[f"{task}_p_{name}"]) for name in names] for row in expected]
        np.testing.assert_allclose(values, stored, atol=1e-5)
