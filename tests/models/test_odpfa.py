import pytest
import torch
from model_kit import assign, build, exact, gradients, make_batch, make_labels, one_dialogue
from torch import nn
from torch.testing import assert_close

from affectflow.models.odpfa import ODPFA
from affectflow.models.transformer import CPU_ROWS, add_positions


def linear(weight):
    layer = nn.Linear(2, 2).double()
    assign(layer, weight)
    return layer


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        # dis: s_t·p_t = 4, s_a·p_a = 0, s_v·p_v = 6, s_t·p_a = 1, s_t·p_v = 7, s_a·p_v = 3.
        # rec: the errors are (5, 4), (2, 1) and (5, 7).
        # pa: h_a − s_t = (−1, 0) and h_v − s_t = (0, −3).
        # cross: the errors are (3, 4) and (5, −2).
        ([1, 1, 1], {"dis": 111, "rec": 120 / 3, "pa": 4 / 2, "cross": 54 / 2}),
        ([1, 1, 0], {"dis": 17, "rec": 46 / 3, "pa": 1 / 2, "cross": 25 / 2}),
        ([0, 1, 1], {"dis": 45, "rec": 79 / 3, "pa": 0, "cross": 0}),
        ([0, 0, 0], {"dis": 0, "rec": 0, "pa": 0, "cross": 0}),
    ],
)
def test_each_penalty_equals_its_worked_value(present, expected):
    """S is the identity, every P swaps, every D doubles, and each W has its own scales."""
    model = build(ODPFA, width=2)
    model.shared = nn.Identity()
    for m in model.widths:
        model.private[m], model.decoders[m] = linear([[0, 1], [1, 0]]), linear([[2, 0], [0, 2]])
    assign(model.projections["audio"], [[1, 0], [0, 2]])
    assign(model.projections["video"], [[1 / 3, 0], [0, -1]])
    x = exact([[[1, 2]], [[0, 1]], [[3, 1]]])
    found = model.penalties(model.disentangle(x, torch.tensor(present).bool()[:, None]))
    assert {name: value.item() for name, value in found.items()} == pytest.approx(expected)


def test_the_loss_is_cross_entropy_plus_the_weighted_means():
    weights = {"dis": 2, "rec": 3, "pa": 5, "cross": 7}
    model = build(ODPFA, **weights)
    batch, labels = make_batch(model), make_labels(model, 9)
    each = model.penalties(model.disentangle(model.encode(batch), batch.presence(model.widths)))
    expected = model.task_loss(model(batch).logits, labels)
    expected += sum(weight * each[name].sum() / 9 for name, weight in weights.items())
    assert_close(model.loss(batch, labels)["loss"], expected)


@pytest.mark.parametrize("detach", [True, False])
def test_detached_targets_get_no_gradient(detach):
    model = build(ODPFA, detach_targets=detach)
    parts = model.disentangle(torch.randn(3, 2, 8).double(), torch.ones(3, 2).bool())
    x = parts.x.requires_grad_()
    terms = model.penalties(parts)
    for name in ("rec", "cross"):
        (found,) = torch.autograd.grad(
            terms[name].sum(), x, materialize_grads=True, retain_graph=True
        )
        assert found.any() != detach


@pytest.mark.parametrize("projection", [True, False])
def test_without_projection_only_the_penalties_reach_w(projection):
    model = build(ODPFA, projection=projection)
    terms = model.loss(make_batch(model), make_labels(model, 9))
    assert gradients(model, terms["task"])["projections.audio.weight"].any() == projection
    assert gradients(model, terms["pa"])["projections.audio.weight"].any()


def test_every_parameter_learns():
    model = build(ODPFA)
    found = gradients(model, model.loss(make_batch(model), make_labels(model, 9))["loss"])
    assert [name for name, gradient in found.items() if not gradient.any()] == []


def test_norms_are_watched_where_the_modality_is_present():
    model = build(ODPFA)
    batch = make_batch(model, (3,), lengths={"text": [1, 0, 1]})
    watched = model(batch).watched
    assert len(watched) == 9
    assert_close(watched["norm/x/text"], model.inputs["text"](batch.features["text"]).norm(dim=1))


def test_a_long_dialogue_leaves_its_neighbours_alone():
    model = build(ODPFA)
    batch = make_batch(model, (2, CPU_ROWS + 1, 3, 2))
    alone, rows = one_dialogue(batch, 2)
    assert_close(model(batch).logits["emotion"][rows], model(alone).logits["emotion"])


def test_positions_restart_in_each_dialogue():
    found = add_positions(torch.ones(3, 4).double(), torch.tensor([2, 1]))
    first, second = [0, 1, 0, 1], [0.841471, 0.540302, 0.01, 0.99995]
    assert_close(found, 2 + exact([first, second, first]), atol=1e-5, rtol=0)
