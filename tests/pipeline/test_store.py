import resource

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.pipeline.cache.shards import shard
from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.extractors.card import ImportedCard, Weights
from affectflow.pipeline.extractors.weights import locate
from affectflow.pipeline.features.store import Shard, Store, write_shard
from affectflow.pipeline.files import card_hash
from affectflow.pipeline.items import Missing, Value

IDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=12)
CARD = ImportedCard(modality="audio", imported="audio.npz", hash="0")


def example(path):
    random = np.random.default_rng(0)
    items = {f"u{i}": Value(random.normal(size=(i + 1, 8)).astype("f2")) for i in range(6)}
    write_shard(path, [*items.items(), ("gone", Missing("no face"))], CARD, sequence=True)
    return items


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.dictionaries(IDS, st.integers(0, 5), max_size=8), st.booleans())
def test_what_is_written_is_read(tmp_path_factory, lengths, sequence):
    path, random = tmp_path_factory.mktemp("store") / "shard.h5", np.random.default_rng(0)
    items = {
        name: Value(random.normal(size=(n, 3) if sequence else 3), ("padded",) * (n % 2), n / 2)
        if n
        else Missing("broken", fault=True)
        for name, n in lengths.items()
    }
    write_shard(path, items.items(), CARD, sequence)
    assert set(Store([path])) == {name for name, n in lengths.items() if n}
    assert Store([path]).card == CARD
    for name, item in items.items():
        np.testing.assert_equal(tuple(Store([path]).item(name)), tuple(item))


def test_h5py_alone_reads_a_shard(tmp_path):
    items = example(tmp_path / "shard.h5")
    with h5py.File(tmp_path / "shard.h5") as file:
        i = list(file["ids"].asstr("utf-8")).index("u3")
        start, end = file["offsets"][i : i + 2]
        np.testing.assert_array_equal(file["data"][start:end], items["u3"].data)
        assert file.attrs["format"] == 1


def test_no_damage_is_ever_served(tmp_path):
    items = example(tmp_path / "shard.h5")
    whole = (tmp_path / "shard.h5").read_bytes()
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    caught = 0
    for trial, place in enumerate(np.random.default_rng(0).choice(used, 200)):
        flipped = whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :]
        (path := tmp_path / f"{trial}.h5").write_bytes(flipped if trial % 10 else whole[:place])
        try:
            store = Store([path])
            np.testing.assert_equal(dict(store), {name: v.data for name, v in items.items()})
            assert store.missing == {"gone": Missing("no face")}
        except DamagedError:
            caught += 1
        path.unlink()
    assert caught > 150


def test_the_hash_follows_the_values_and_not_the_shards(tmp_path):
    def hash_of(*shards):
        paths = [tmp_path / f"{len(list(tmp_path.iterdir()))}-{i}.h5" for i in range(len(shards))]
        for path, values in zip(paths, shards, strict=True):
            write_shard(path, [(k, Value(np.full(2, v))) for k, v in values.items()], CARD, False)
        return Store(paths).hash

    assert hash_of({"a": 1, "b": 2}) == hash_of({"b": 2}, {"a": 1}) != hash_of({"a": 2, "b": 1})


def test_a_failed_write_leaves_nothing(tmp_path):
    items = [("a", Value(np.ones(3))), ("b", Value(np.ones(4)))]
    with pytest.raises(UserError, match="one dimension"):
        write_shard(tmp_path / "shard.h5", items, CARD, sequence=False)
    assert not list(tmp_path.iterdir())


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    example(tmp_path / "shard.h5")
    with h5py.File(tmp_path / "shard.h5", "r+") as file:
        file.attrs["format"] = 2
    with pytest.raises(UserError, match="Upgrade"):
        Shard(tmp_path / "shard.h5")


@settings(derandomize=True)
@given(st.lists(st.integers(0, 40), max_size=80), st.integers(1, 20))
def test_a_new_dialogue_changes_only_the_shard_that_it_joins(rows, size):
    before, after = (set(map(tuple, shard(r, str, size))) for r in (rows, [*rows, 99, 99]))
    assert len(before - after) <= 1
    assert sorted(row for part in after for row in part) == sorted([*rows, 99, 99])
    assert all(len(part) <= size or len(set(part)) == 1 for part in after)


def test_too_many_open_files_are_not_damage(tmp_path):
    example(tmp_path / "shard.h5")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match="open files"):
            Shard(tmp_path / "shard.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_local_weights_are_known_by_all_their_files(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.bin").write_text("a")
    record = Weights(path=str(tmp_path), hash=card_hash(tmp_path))
    (tmp_path / ".DS_Store").write_text("hidden")
    assert locate(record) == tmp_path
    (tmp_path / "inner/model.bin").write_text("b")
    with pytest.raises(UserError, match="no longer those"):
        locate(record)
