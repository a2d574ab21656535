"""From shards of media to shards of features, and the weights on the way."""

import numpy as np
import pytest
import torch
from extractor_kit import card_of, from_card, portraits, sounds

from affectflow.pipeline.errors import UserError, WeightsError
from affectflow.pipeline.extractors import FACE_DETECTOR, chain
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.card import ExtractorCard, Inputs, Weights
from affectflow.pipeline.extractors.weights import (
    REVISIONS,
    copy_as_safetensors,
    load_tensors,
    named_weights,
)
from affectflow.pipeline.features.store import Store, write_shard
from affectflow.pipeline.items import Missing, Turn, Value
from affectflow.pipeline.media import pictures
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings

BROKEN = Missing("the file is empty", fault=True)


def extracted(card, inputs, path, threads=1):
    chain.extract(from_card(card, threads=threads), card, inputs, path, "")
    return Store([path])


def test_sound_gives_the_same_features_on_any_number_of_cores(encoders, tmp_path, monkeypatch):
    monkeypatch.setitem(chain.CHUNK, "audio", 20_000)
    samples = [(32768 * sound).astype(np.int16) for sound in sounds(0.02, 1, 0.5, 0.6, 2)]
    decoded = {str(i): Value(x, ("cut",), len(x) / 16_000) for i, x in enumerate(samples)}
    write_shard(tmp_path / "sound.h5", [*decoded.items(), ("x", BROKEN)], AudioSettings(), True)
    card = card_of("wav2vec2", encoders / "speech")
    inputs = Inputs(modality="audio", media=[str(tmp_path / "sound.h5")])

    one, two = (extracted(card, inputs, tmp_path / f"{n}.h5", n) for n in (1, 2))
    assert one.hash == two.hash
    assert (one.card, one.missing) == (card, {"x": BROKEN})
    assert one.item("0")[1:] == (("cut", "padded"), 0.02)
    for id_, alone in zip(
        decoded, from_card(card)([x / np.float32(32768) for x in samples]), strict=True
    ):
        np.testing.assert_allclose(one[id_], alone.data, atol=0.01)


def test_a_dialogue_is_never_cut_between_calls(encoders, tmp_path, monkeypatch):
    monkeypatch.setitem(chain.CHUNK, "text", 10)
    turns = {f"u{i}": Turn(f"d{i // 3}", "AB"[i % 2], f"line {i}" * (i + 1)) for i in range(6)}
    card = card_of("roberta", encoders / "text")
    store = extracted(card, Inputs(modality="text", turns=turns), tmp_path / "text.h5")
    for id_, together in zip(turns, from_card(card)(list(turns.values())), strict=True):
        np.testing.assert_allclose(store[id_], together.data, atol=1e-5)


def test_faces_pass_from_the_detector_to_the_extractor(encoders, tmp_path):
    decoded = {
        name: Value(pictures.pack([pictures.compress(frame, 95) for frame in frames]))
        for name, frames in zip(("one", "two", "late", "none"), portraits(), strict=True)
    }
    write_shard(tmp_path / "frames.h5", [*decoded.items(), ("x", BROKEN)], VideoSettings(), True)
    inputs = Inputs(modality="video", media=[str(tmp_path / "frames.h5")])
    detector = ExtractorCard(
        code=FACE_DETECTOR, modality="video", settings={}, precision="fp32", weights=None
    )
    faces = extracted(detector, inputs, tmp_path / "faces.h5")
    inputs = inputs.replace(faces=[str(tmp_path / "faces.h5")])
    card = card_of("visextnet", encoders / "resnet")

    store = extracted(card, inputs, tmp_path / "features.h5")
    assert store.missing == {"none": Missing("no face"), "x": BROKEN}
    reader = chain.InputReader(inputs, ["late", "x", "none", "two"])  # as `fit` gets them
    assert reader.ids == ["late", "two"]
    assert [boxes.tolist() for _, boxes in reader] == [faces[id_].tolist() for id_ in reader.ids]
    for id_, value in zip(reader.ids, from_card(card)(reader[:]), strict=True):
        np.testing.assert_allclose(store[id_], value.data, atol=1e-5)


class Echo(Extractor):
    def encode(self, inputs):
        return [np.array(x) for x in inputs if x is not None]


def test_what_an_extractor_returns_is_checked():
    echo = Echo({}, None, None)
    good, absent, *bad = echo([[1, 2], BROKEN, [0, 0], [1, np.nan]])
    assert (good.data.tolist(), good.data.dtype, absent) == ([1, 2], np.float32, BROKEN)
    assert [(item.reason.split()[-1], item.fault) for item in bad] == [
        ("zeros", True),
        ("finite", True),
    ]
    with pytest.raises(UserError, match="1 results for 2 inputs"):
        echo([[1], None])
    with pytest.raises(UserError, match=r"shape \(1, 2\)"):
        echo([[[1, 2]]])


def test_weights_are_named_by_a_path_or_on_the_hub(tmp_path):
    resnet = "timm/resnet50.a1_in1k"
    assert named_weights(str(tmp_path), None, "") == Weights(path=str(tmp_path))
    assert named_weights("resnet50.a1_in1k", None, "") == Weights(
        name=resnet, revision=REVISIONS[resnet]
    )
    assert named_weights(resnet, "abc", "").revision == "abc"
    for name in ("./absent", "absent.pth", "some/absent/folder"):
        with pytest.raises(WeightsError, match=f"`weights` names {name}, which does not exist"):
            named_weights(name, None, "`weights`")


def test_a_copy_of_weights_holds_no_pickle(tmp_path):
    tied = torch.randn(3, 2)
    (source := tmp_path / "source").mkdir()
    (source / "config.json").write_text("{}")
    torch.save({"in": tied, "out": tied}, source / "pytorch_model.bin")
    copy = copy_as_safetensors(source, tmp_path / "copy")
    assert {file.name for file in copy.iterdir()} == {"config.json", "model.safetensors"}
    torch.testing.assert_close(load_tensors(copy), {"in": tied, "out": tied})
