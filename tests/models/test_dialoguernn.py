import pytest
import torch
from model_kit import gradients
from torch.testing import assert_close

import plain_models as plain
from affectflow.models.dialoguernn import DialogueRNN


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("turns", [[1], [1, 1], [4, 9, 1, 9, 2]])
def test_it_equals_a_literal_loop_in_outputs_and_gradients(bidirectional, turns):
    torch.manual_seed(0)
    rnn = DialogueRNN(2, 6, bidirectional).double()
    rnn.score.data *= 10  # far from a plain mean over the past
    dialogues, speakers = torch.tensor(turns), torch.randint(4, (sum(turns),))
    x = torch.randn(2, sum(turns), 6, dtype=torch.float64, requires_grad=True)
    real = torch.arange(max(turns)) < dialogues[:, None]
    grids = [plain.pad(rows, dialogues) for rows in x]
    looped = plain.literal_dialoguernn(rnn, grids, plain.pad(speakers, dialogues), real)
    expected, found = torch.stack([grid[real] for grid in looped]), rnn(x, dialogues, speakers)
    assert_close(found, expected)

    direction = torch.randn_like(found)
    ours, theirs = (found * direction).sum(), (expected * direction).sum()
    assert_close(gradients(rnn, ours), gradients(rnn, theirs))
    assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(theirs, x))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_only_the_backward_direction_reads_later_turns(bidirectional):
    torch.manual_seed(0)
    x = torch.randn(1, 4, 16, requires_grad=True)
    e = DialogueRNN(1, 16, bidirectional)(x, torch.tensor([4]), torch.tensor([0, 1, 0, 1]))
    (gradient,) = torch.autograd.grad(e[0, 1].sum(), x)
    assert gradient[0].any(1).tolist() == [True, True, bidirectional, bidirectional]
