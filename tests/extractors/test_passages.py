import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from affectflow.pipeline.extractors.batching import Batcher, groups
from affectflow.pipeline.extractors.passages import grow, passages
from affectflow.pipeline.items import Turn

TURNS = [Turn("d", *said) for said in [("Ross", "Hi."), ("Joey", " What? "), ("Ross", "No.")]]


@pytest.fixture(scope="module")
def tokenizer(encoders):
    return AutoTokenizer.from_pretrained(encoders / "text", split_special_tokens=True)


def test_a_dialogue_is_one_passage_with_a_span_per_turn(tokenizer):
    (passage,) = passages(TURNS, tokenizer, 128, "dialogue")
    assert tokenizer.decode(passage.tokens) == "<s> Ross: Hi.</s> Joey: What?</s> Ross: No.</s>"
    assert tokenizer.decode(passage.tokens[slice(*passage.spans[1][1:])]) == " Joey: What?</s>"


@pytest.mark.parametrize(
    ("sides", "turn", "expected"),
    [
        ("both", 1, "<s>ROSS: Hi.</s></s>JOEY: What?</s></s>ROSS: No.</s>"),
        ("both", 0, "<s></s></s>ROSS: Hi.</s></s>JOEY: What? ROSS: No.</s>"),
        ("past", 2, "<s>ROSS: Hi. JOEY: What?</s></s>ROSS: No.</s>"),
        ("future", 1, "<s>JOEY: What?</s></s>ROSS: No.</s>"),
        ("none", 1, "<s>JOEY: What?</s>"),
    ],
)
def test_windows_follow_emobertas_template(tokenizer, sides, turn, expected):
    assert (
        tokenizer.decode(passages(TURNS, tokenizer, 128, "window", sides)[turn].tokens) == expected
    )


def test_typographic_punctuation_reads_as_plain(tokenizer):
    (passage,) = passages([Turn("d", "", "It’s  “late”…")], tokenizer, 128, "dialogue")
    assert tokenizer.decode(passage.tokens) == '<s> It\'s "late"...</s>'


def test_context_grows_past_first_and_stops_at_the_first_misfit():
    assert grow([1, 5, 1, 1, 1, 1], 3, 4, 4, "both") == (2, 5)
    assert grow([1, 1, 1, 1, 1], 0, 1, 3, "both") == (0, 3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text("ab </s>", max_size=70), min_size=1, max_size=12),
    st.integers(12, 64),
    st.sampled_from(["dialogue", "window"]),
)
def test_each_spoken_turn_is_read_once_within_the_limit(tokenizer, texts, limit, context):
    turns = [Turn(f"d{i // 7}", "A", text) for i, text in enumerate(texts)]
    found = passages(turns, tokenizer, limit, context)
    assert [i for p in found for i, _, _ in p.spans] == [i for i, t in enumerate(texts) if t]
    assert all(0 <= a < b <= len(p.tokens) <= limit for p in found for _, a, b in p.spans)


@settings(derandomize=True)
@given(st.lists(st.integers(1, 50), max_size=30), st.integers(1, 100), st.booleans())
def test_batches_hold_everything_once_within_the_budget(sizes, budget, exact):
    found = groups(sizes, budget, exact)
    assert sorted(i for group in found for i in group) == list(range(len(sizes)))
    for group in found:
        assert len(group) == 1 or len(group) * max(sizes[i] for i in group) <= budget
        assert not exact or len({sizes[i] for i in group}) == 1


def test_batches_shrink_when_memory_runs_out():
    def run(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return [-x for x in batch]

    batcher = Batcher(100, torch.device("cpu"))
    assert batcher.map(run, list(range(20)), [5] * 20) == [-x for x in range(20)]
    assert batcher.budget <= 15
