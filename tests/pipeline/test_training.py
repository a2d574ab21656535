import copy
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler

from affectflow.models.base import Task
from affectflow.pipeline.classes import load_class
from affectflow.pipeline.items import Turn
from affectflow.pipeline.runtime import Runtime, claim
from affectflow.pipeline.settings.extractors import RobertaSettings
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.training import checkpoint, data, finetune
from affectflow.pipeline.training.checkpoint import Checkpoint, seed_epoch
from affectflow.pipeline.training.data import Column, Dataset
from affectflow.pipeline.training.inference import fit_temperature, infer, probabilities
from affectflow.pipeline.training.scaler import Scaler
from affectflow.pipeline.training.trainer import Problem, Trainer, best_epoch, rate_factor

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PRIOR = [0.5, 0.25, 0.25]


def trainer(name, runtime=None, **values):
    """60 utterances whose audio tells the label. Row 41, in dev, has no modality."""
    values = {"width": 32, "hidden": 32, "lr": 0.002, "batch_size": 4, "epochs": 5} | values
    if name == "odpfa":
        values["media_dropout"] = 0.05  # of four features, the default would leave less than one
    settings = Project(values={"models": {name: values}}).top.model(name)
    seed_epoch(0, 0)
    labels = np.arange(60) % 3
    rows = [torch.randn(1, 4) * 0.1 + torch.eye(4)[y] for i, y in enumerate(labels) if i != 41]
    column = Column(rows, [int(i != 41) for i in range(60)], 4, None)
    dataset = Dataset({"audio": column}, [f"d{i // 4}" for i in range(60)], "AB" * 30)
    splits = {"train": list(range(40)), "dev": list(range(40, 60))}
    kind = load_class(settings.code, object)
    model = kind({"audio": 4}, {"e": Task(3)}, kind.Settings(**settings.architecture()))
    problem = Problem(dataset, splits, {"e": labels}, {"e": PRIOR})
    return Trainer(model, problem, settings, runtime or Runtime("fp32", "cpu"))


def fit(one, path, turn=lambda *epochs: nullcontext()):
    return one.fit(0, Checkpoint(path), turn)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
@pytest.mark.parametrize("name", ["odpfa", "delta"])
def test_training_learns_and_resumes_to_the_same_weights(tmp_path, monkeypatch, name, device):
    monkeypatch.setattr(checkpoint, "SAVE_AFTER_SECONDS", 0)
    runtime, entered = Runtime("fp32", device), []

    @contextmanager
    def turn(epoch, last):
        entered.append(epoch)
        if len(entered) == 4:
            raise KeyboardInterrupt
        yield

    whole, resumed = trainer(name, runtime, epochs=24), trainer(name, runtime, epochs=24)
    history = fit(whole, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit(trainer(name, runtime, epochs=24), tmp_path / "broken", turn)
    assert fit(resumed, tmp_path / "broken", turn) == history
    assert entered[:6] == [1, 2, 3, 4, 4, 5]
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert whole.evaluate()["score"] == max(epoch["score"] for epoch in history) > 80
    runtime.release()


def test_patience_waits_for_min_steps(tmp_path):
    patient = fit(trainer("odpfa", epochs=30, patience=2, min_steps=0), tmp_path / "a")
    assert len(patient) == best_epoch(patient) + 2
    assert len(fit(trainer("odpfa", epochs=30, patience=2, min_steps=60), tmp_path / "b")) == 20


@pytest.mark.parametrize("name", ["odpfa", "delta"])
def test_an_utterance_with_no_modality_gets_the_class_frequencies(name):
    one = trainer(name)
    logits, _ = infer(one.model, one.problem.data, one.problem.rows["dev"], {"e": PRIOR})
    np.testing.assert_allclose(probabilities(logits["e"], False)[1], PRIOR)


def test_schedules():
    assert rate_factor("decay", [{}] * 49) == 1
    assert rate_factor("decay", [{}] * 149) == pytest.approx(1 / 101)
    losses = [3, 2, *[2.5] * 12, 1, *[1.5] * 25]
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.95, threshold=0)
    for i, loss in enumerate(losses):
        plateau.step(loss)
        history = [{"dev_loss": value} for value in losses[: i + 1]]
        assert rate_factor("plateau", history) == pytest.approx(optimiser.param_groups[0]["lr"])


def test_the_scaler_equals_scikit_learns_and_ignores_scale():
    rows = np.random.default_rng(0).normal(1000, [1, 50, 0], (200, 3)).astype(np.float32)
    rows[0, 0] = 1100
    expected = StandardScaler().fit_transform(rows.astype(float)).clip(-5, 5)
    for factor in (1, 20):
        scaled = Scaler.fit(np.split(rows * factor, [1, 70]))(rows * factor)
        np.testing.assert_allclose(scaled, expected, atol=3e-3)


def test_a_column_streamed_from_disk_equals_one_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "MEMORY_BYTES", 0)
    lengths = [3, 0, 1, 5]
    arrays = [torch.randn(n, 2).half() for n in lengths if n]
    streamed, held = Column(arrays, lengths, 2, tmp_path), Column(arrays, lengths, 2, None)
    assert streamed.rows is None
    for column in (streamed, held):
        assert column.gather(torch.tensor([3, 1, 0])).equal(torch.cat([arrays[2], arrays[0]]))


def test_calibration_finds_the_factor_by_which_logits_are_too_sure():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 4)) * 2
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)


def test_fine_tuning_learns_and_resumes_to_the_same_weights(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_AFTER_SECONDS", 0)
    turns = [Turn(f"d{i // 3}", "A", ("yes!!", "no...")[i % 2]) for i in range(24)]
    part = finetune.Labelled(turns, np.arange(24) % 2)
    settings = RobertaSettings(epochs=4, lr=0.01, head_lr=0.05, batch_tokens=70)
    saved = []
    monkeypatch.setattr(Checkpoint, "save", lambda _, state: saved.append(copy.deepcopy(state)))

    def run():
        arguments = (
            part,
            part,
            Task(2),
            settings,
            Runtime("fp32", "cpu"),
            Checkpoint(tmp_path / "x"),
        )
        return finetune.finetune(encoders / "text", *arguments)

    encoder, history = run()
    assert max(epoch["dev"] for epoch in history) == 100
    torch.save(saved[0], tmp_path / "x")
    resumed, again = run()
    assert (again, len(saved)) == (history, 3 + 2)
    torch.testing.assert_close(resumed.state_dict(), encoder.state_dict(), atol=0, rtol=0)


def test_jobs_fill_each_gpu_before_sharing_one(tmp_path):
    places = {"large": 2, "small": 1}
    held = [claim(places, tmp_path) for _ in range(3)]
    assert [index for index, _ in held] == [0, 1, 0]
    held[1][1].release()
    assert claim(places, tmp_path)[0] == 1


@pytest.mark.parametrize(
    ("megabytes", "seconds", "saved"),
    [(1, 0, False), (1, 21, True), (500, 21, False), (500, 101, True)],
)
def test_a_larger_model_is_saved_less_often(tmp_path, megabytes, seconds, saved):
    weights = torch.zeros(1, dtype=torch.uint8).expand(megabytes * 10**6)
    one = Checkpoint(tmp_path / "last.pt")
    one.saved_at -= seconds
    one.save({"model": {"weights": weights}})
    assert (one.load() is not None) == saved
