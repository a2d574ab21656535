"""The limit on unreadable files, and what the tables say about them."""

import pytest

from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.features.coverage import Listing
from affectflow.pipeline.items import Missing

SPLITS = {f"u{i}": "train" if i < 180 else "dev" if i < 190 else "test" for i in range(200)}
LISTING = Listing(
    modality="audio", files={i: f"{i}.wav" for i in SPLITS}, seconds={}, splits=SPLITS
)


def lacking(numbers, fault=True):
    return {f"u{i}": Missing("why", fault) for i in numbers}


def test_the_limit_holds_for_each_split():
    with pytest.raises(CorpusError, match=r"5 of the 10 audio files of the test split.*u195.wav"):
        LISTING.masked(lacking(range(195, 200)), 0.05)


def test_one_file_does_not_stop_a_small_split_and_is_counted():
    masked = LISTING.masked(lacking([0, 1, 199]), 0.05)
    assert LISTING.caveats(masked, ["dev", "test"]) == [
        "The audio of 2 of the 180 train and 1 of the 10 test utterances cannot be read."
    ]
    assert "test" not in LISTING.caveats(masked, ["dev"])[0]


def test_folds_count_all_the_rows():
    folded = LISTING.replace(splits={})
    masked = folded.masked(lacking(range(195, 200)), 0.05)
    assert folded.caveats(masked, ["dev", "test"]) == [
        "The audio of 5 of the 200 utterances cannot be read."
    ]


def test_a_split_that_lacks_far_more_than_train_is_a_caveat():
    def caveats(numbers):
        return LISTING.caveats(LISTING.masked(lacking(numbers, False), 0.05), ["dev", "test"])

    assert caveats(range(0, 200, 2)) == []
    assert caveats(range(195, 200)) == [
        "5 of the 10 test utterances have no audio, against 0% in train."
    ]
