import pytest
import torch
from model_kit import TASKS, WIDTHS, assign, build, exact, gradients, make_batch, make_labels
from pydantic import ValidationError
from torch.testing import assert_close

from affectflow.models.base import Task
from affectflow.models.delta import DELTA
from affectflow.models.delta.encoders import PooledLSTM
from affectflow.models.delta.iga import IGA, gradient_weights
from affectflow.models.delta.settings import DeltaSettings, IgaSettings

SIX_DECIMALS = {"atol": 1e-5, "rtol": 0}
Q = exact([[0.9, 0.2, 0.1], [0.5, 0.45, 0.48], [0.3, 0.45, 0.55], [0.8, 0.5, 0.2]]).T
OFF = {"enabled": False}


def run_iga(q, present, labelled=None):
    """The weights that reach h's gradient when the probes give the true label probability q."""
    iga = IGA(3, 2, Task(2), IgaSettings()).double()
    for probe in iga.probes:
        assign(probe, torch.eye(2))
    labelled = torch.ones(q.shape[1]).bool() if labelled is None else labelled
    h = torch.stack([q, 1 - q], -1).log().requires_grad_()
    scaled, logged = iga(h, present, exact([1, 0]) * labelled[:, None], labelled)
    assert torch.equal(scaled, h)
    (gradient,) = torch.autograd.grad(scaled.sum(), h)
    assert torch.equal(gradient[..., 0], gradient[..., 1])
    return gradient[..., 0].T, logged


@pytest.mark.parametrize(("preset", "count"), [("paper", 5_892_395), ("released", 4_172_587)])
def test_parameter_counts_and_clip_groups(preset, count):
    tasks = {"emotion": Task(7), "intent": Task(9)}
    model = DELTA(dict.fromkeys(WIDTHS, 768), tasks, DeltaSettings(preset=preset))
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    groups = list(model.clip_groups())
    assert len(groups) == 21
    assert sorted(id(p) for group in groups for p in group) == sorted(map(id, model.parameters()))


def test_iga_vector():
    present = torch.ones(3, 4).bool()
    raw = [
        [0.269231, 0.425926, 0.472934],
        [0.963675, 1.027778, 1.047009],
        [1.190171, 1.268519, 1.292023],
        [0.576923, 0.277778, 0.188034],
    ]
    assert_close(gradient_weights(Q, present).T, exact(raw), **SIX_DECIMALS)
    weights, logged = run_iga(Q, present)
    assert_close(weights, exact([[0.9] * 3, raw[1], [1.1] * 3, [0.9] * 3]), **SIX_DECIMALS)
    assert logged["probe"].item() == pytest.approx(2.842263, abs=1e-5)
    assert logged["clipped"] == 0.75


def test_iga_vector_with_absences():
    present = torch.tensor([[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 1, 1]]).bool().T
    expected = exact([[0.9] * 3, [0.952381, 0.952381, 1], [1] * 3, [0.9] * 3])
    assert_close(run_iga(Q, present)[0], expected, **SIX_DECIMALS)


def test_iga_leaves_a_lone_labelled_sample_and_unlabelled_ones_unscaled():
    assert run_iga(Q[:, :1], torch.ones(3, 1).bool())[0].eq(1).all()
    assert run_iga(Q, torch.ones(3, 4).bool(), torch.arange(4) == 0)[0].eq(1).all()


def test_a_multilabel_probe_reads_the_mean_sigmoid_of_the_true_labels():
    iga = IGA(3, 3, Task(3, multilabel=True), IgaSettings(low=0, high=9)).double()
    for probe in iga.probes:
        assign(probe, torch.eye(3))
    q = torch.cat([Q, Q[:, :1]], 1)  # the fifth sample has the empty set of labels
    chances = torch.stack([q + 0.05, q - 0.05, q / 2], -1)
    members = exact([[1, 1, 0]] * 4 + [[0, 0, 0]])
    h, present = chances.logit().requires_grad_(), torch.ones(3, 5).bool()
    scaled, logged = iga(h, present, members, present[0])
    weights = torch.autograd.grad(scaled.sum(), h)[0][..., 0]
    assert_close(weights[:, :4], gradient_weights(Q, present[:, :4]))
    assert weights[:, 4].eq(1).all()
    assert_close(logged["probe"], -torch.where(members > 0, chances, 1 - chances).log().sum() / 5)


@pytest.mark.parametrize(
    ("triplet", "tri", "dfd", "total"),
    [("all", 0.423353, 0.084076, 1.461011), ("mean", 1.133935, 0.105393, 1.482329)],
)
@pytest.mark.parametrize("multilabel", [False, True])
def test_loss_vector(triplet, tri, dfd, total, multilabel):
    tasks = {"emotion": Task(2), "intent": Task(3, multilabel)}
    model = build(DELTA, tasks=tasks, width=2, dfd={"triplet": triplet})
    for layer in (model.dfd.common, *model.iga.probes):
        assign(layer, torch.eye(2))
    for specific, rebuild in zip(model.dfd.specific, model.dfd.rebuild, strict=True):
        assign(specific, [[0, 1], [2, -1]])
        assign(rebuild, torch.eye(2).repeat(1, 2) / 2)
    e = exact([[[1, 0], [1, 1], [0, 1]], [[2, 1], [0, 1], [1, 2]], [[1, 2], [-1, 1], [1, 0]]])
    logits = {
        "emotion": exact([[2, 0], [0, 1], [0, 1]]),
        "intent": exact([[1, 0, -1], [0, 0, 0], [-1, 2, 0]]),
    }
    model.encode, model.classify = lambda batch: e, lambda h, present: (logits, None)
    intents = [[1, 0, 0], [0, 1, 1], [0, 1, 0]] if multilabel else [0, 2, 1]
    labels = {"emotion": torch.tensor([0, 0, 1]), "intent": torch.tensor(intents)}
    terms = model.loss(make_batch(model, (3,), absent=0), labels)

    intent = 1.510816 if multilabel else 0.558688
    expected = {"orth": 1.233333, "rec": 2.291667, "cyc": 9.166667, "probe": 2.337636}
    expected |= {"tri": tri, "dfd": dfd, "task": 0.584484 + intent}
    expected["loss"] = total + intent - 0.558688
    assert {name: terms[name].item() for name in expected} == pytest.approx(expected, abs=1e-5)


def test_iga_scales_only_the_task_gradient_below_mdw():
    model, unscaled = build(DELTA), build(DELTA, iga={"low": 1, "high": 1})
    batch, labels = make_batch(model, absent=0), make_labels(model, 9)
    ours, theirs = model.loss(batch, labels), unscaled.loss(batch, labels)
    assert torch.equal(ours["loss"], theirs["loss"])
    assert torch.equal(ours["task"], model.task_loss(model(batch).logits, labels))
    for term in ("dfd", "probe"):
        assert_close(gradients(model, ours[term]), gradients(unscaled, theirs[term]))
    probed = [name for name, found in gradients(model, ours["probe"]).items() if found.any()]
    assert {name.split(".")[0] for name in probed} == {"iga"}

    expected = gradients(unscaled, theirs["task"])
    h = torch.add(*model.dfd(model.encode(batch)))
    present, emotion = batch.presence(WIDTHS), labels["emotion"]
    probes = zip(model.iga.probes, h.detach(), strict=True)
    q = torch.stack([probe(rows).softmax(1)[range(9), emotion] for probe, rows in probes])
    weights = gradient_weights(q.detach(), present & (emotion >= 0)).clamp(0.9, 1.1)
    assert weights.ne(1).any()
    (upstream,) = torch.autograd.grad(model.task_loss(model.classify(h, present)[0], labels), h)
    below = gradients(model, (h * upstream * weights[..., None]).sum())
    expected |= {n: g for n, g in below.items() if n.startswith(("encoders", "norms", "dfd"))}
    assert_close(gradients(model, ours["task"]), expected)


@pytest.mark.parametrize("preset", ["paper", "released"])
@pytest.mark.parametrize(
    ("stage", "terms"),
    [
        ("dfd", {"dfd", "orth", "rec", "cyc", "tri"}),
        ("iga", {"probe", "clipped"}),
        ("mdw", set()),
        ("htbi", set()),
    ],
)
def test_an_ablation_removes_its_layers_and_terms(preset, stage, terms):
    full, ablated = build(DELTA, preset=preset), build(DELTA, preset=preset, **{stage: OFF})
    kept = {name for name in full.state_dict() if not name.startswith(stage)}
    assert set(ablated.state_dict()) == kept != set(full.state_dict())
    batch, labels = make_batch(full), make_labels(full, 9)
    found = ablated.loss(batch, labels)
    assert set(found) == set(full.loss(batch, labels)) - terms
    idle = [name for name, value in gradients(ablated, found["loss"]).items() if not value.any()]
    assert all("share.query" in name for name in idle)  # a lone bottleneck token needs no query


@pytest.mark.parametrize("htbi", [True, False])
def test_the_tasks_meet_only_in_htbi(htbi):
    model = build(DELTA, htbi={"enabled": htbi})
    found = gradients(model, model(make_batch(model)).logits["emotion"].sum())
    assert found["mdw.scorers.1.0.weight"].any() == htbi


def test_skip_adds_the_weighted_tokens_to_those_of_htbi():
    models = [build(DELTA, htbi={"skip": skip}) for skip in (True, False, False)]
    models[2].htbi = None
    for model in models:
        model.heads = torch.nn.ModuleList(torch.nn.Identity() for _ in TASKS)
    both, mixed, weighted = (model(make_batch(model)).logits["intent"] for model in models)
    assert_close(both, mixed + weighted)


@pytest.mark.parametrize(
    ("gate", "enabled", "expected"),
    [
        ("softmax", True, [[1 / 8, 3 / 8, 4 / 8], [1 / 5, 0, 4 / 5], [0, 0, 0]]),
        ("sigmoid_ln", True, [[1 / 2, 3 / 4, 4 / 5], [1 / 2, 0, 4 / 5], [0, 0, 0]]),
        ("softmax", False, [[1 / 3] * 3, [1 / 2, 0, 1 / 2], [0, 0, 0]]),
        ("sigmoid_ln", False, [[1, 1, 1], [1, 0, 1], [0, 0, 0]]),
    ],
)
def test_mdw_weights_and_tokens(gate, enabled, expected):
    model, expected = build(DELTA, mdw={"gate": gate, "enabled": enabled}), exact(expected)
    for scorer in model.mdw.scorers:
        assign(scorer[2], 0)
        scorer[2].bias.data = exact([1, 3, 4]).log()
    lengths = {"text": [2, 1, 0], "audio": [3, 0, 0], "video": [1, 1, 0]}
    watched = model(make_batch(model, (3,), lengths=lengths)).watched
    assert len(watched) == 6
    for m, column in zip(WIDTHS, expected.T, strict=True):
        assert_close(watched[f"weight/intent/{m}"], column[column > 0])

    h = exact([2, -2]).repeat(3, 3, 4)
    scale = expected if gate == "softmax" else (expected > 0) / 2
    assert_close(model.mdw(h, expected > 0)[0][0], scale[..., None] * h, atol=1e-4, rtol=0)


@pytest.mark.parametrize("triplet", ["all", "mean"])
def test_an_utterance_without_modalities_or_labels_changes_no_term(triplet):
    model = build(DELTA, tasks={"intent": TASKS["intent"]}, dfd={"triplet": triplet})
    batch, labels = make_batch(model, (7,)), make_labels(model, 8)
    expected = model.loss(batch, {"intent": labels["intent"][:7]})
    batch.lengths = {m: torch.cat([n, n.new_zeros(1)]) for m, n in batch.lengths.items()}
    batch.speakers = torch.zeros(8).long()
    assert_close(model.loss(batch, labels), expected)


def test_a_long_clip_pads_no_short_one_and_leaks_into_none():
    torch.manual_seed(0)
    encoder, lengths = PooledLSTM(3, 4), torch.tensor([10] * 15 + [1000] + [20] * 16)
    rows, shapes, run = torch.randn(int(lengths.sum()), 3) * 5, [], encoder._states
    encoder._states = lambda x: shapes.append(x.shape[:2]) or run(x)
    alone = [encoder.lstm(clip)[0].amax(0) for clip in rows.split(lengths.tolist())]
    assert_close(encoder(rows, lengths), torch.stack(alone))
    assert shapes == [(1000, 2)]


def test_a_preset_fills_only_what_is_unset():
    settings = DeltaSettings.model_validate({"preset": "released", "htbi": {"layers": 5}})
    assert (settings.htbi.layers, settings.htbi.tokens, settings.htbi.skip) == (5, 4, True)
    assert (settings.dfd.triplet, settings.mdw.gate) == ("mean", "sigmoid_ln")


@pytest.mark.parametrize(
    "values", [{"width": 127}, {"dropout": 1}, {"iga": {"low": 1.2}}, {"htbi": {"layer": 2}}]
)
def test_bad_settings_are_refused(values):
    with pytest.raises(ValidationError):
        DeltaSettings.model_validate(values)
