import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from predict_kit import SRT, talk
from safetensors.torch import load_file

import affectflow
import miniatures
from affectflow import Predictor, UserError
from affectflow.pipeline.predict.export import export
from affectflow.pipeline.predict.pickles import export_features
from projects import Project

EXTRACTORS = {"text": "roberta", "audio": "wav2vec2", "video": "visextnet"}


def card_of(folder):
    return json.loads((folder / "model.json").read_text())


@pytest.mark.parametrize("name", ["odpfa", pytest.param("delta", marks=pytest.mark.slow)])
def test_an_export_predicts_without_its_project_cache_or_network(built, tmp_path, name, request):
    project = built.copy(tmp_path / "project")
    export(project.path / f"results/own_{name}/seed0", tmp_path / "model")
    shutil.rmtree(project.path)
    elsewhere = Project(tmp_path / "elsewhere")
    moved = (tmp_path / "model").rename(elsewhere.path / "moved")
    records = [r["weights"] for r in card_of(moved)["extractors"].values() if r["weights"]]
    assert records
    assert all(record["path"].startswith("weights/") for record in records)

    video = talk(elsewhere.path / "talk.mp4")
    video.with_suffix(".srt").write_text(SRT)
    elsewhere.env = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    elsewhere.command("predict", "moved", "talk.mp4", "--subtitles", "talk.srt", "-o", "a.json")
    expected = request.getfixturevalue(name).predict(video, subtitles=video.with_suffix(".srt"))
    for found, own in zip(elsewhere.json("a.json")["predictions"], expected, strict=True):
        assert found["used"] == ["text", "audio", "video"]
        probabilities = found["answers"]["emotion"]["probabilities"]
        assert probabilities == pytest.approx(own.answers["emotion"].probabilities, abs=1e-4)


def test_hub_weights_and_pickles_become_safetensors(built, encoders, tmp_path, monkeypatch, delta):
    revision = "0" * 40
    hub = shutil.copytree(encoders / "text", tmp_path / f"hub/models--a--b/snapshots/{revision}")
    torch.save(load_file(hub / "model.safetensors"), hub / "pytorch_model.bin")
    (hub / "model.safetensors").unlink()
    torch.save(load_file(encoders / "swin/model.safetensors"), tmp_path / "swin.pth")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = shutil.copytree(built.path / "results/own_delta/seed0", tmp_path / "model")
    card = card_of(model)
    card["extractors"]["text"]["weights"] = {"name": "a/b", "revision": revision}
    card["extractors"]["video"]["weights"] = {"path": "swin.pth"}
    (model / "model.json").write_text(json.dumps(card))

    export(model, tmp_path / "out")
    shutil.rmtree(tmp_path / "hub")
    (tmp_path / "swin.pth").unlink()
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".safetensors", ".txt"}
    clip = affectflow.Clip(str(talk(tmp_path / "talk.mp4")))
    rows = [affectflow.Utterance("a", "test", "a", "a", text="Stop that", video=clip)]
    assert Predictor(tmp_path / "out").predict_utterances(rows) == delta.predict_utterances(rows)


def test_export_replaces_nothing_but_an_export(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, out = built.path / "results/own_delta/seed0", tmp_path / "out"
    export(model, out)
    with pytest.raises(UserError, match="--force"):
        export(model, out)
    export(model, out, force=True)
    with pytest.raises(UserError, match="the model itself"):
        export(out, out, force=True)
    (out / "thesis.tex").write_text("mine")
    with pytest.raises(UserError, match="not just an earlier export"):
        export(model, out, force=True)
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/calls").symlink_to(out)
    with pytest.raises(UserError, match="inside raw/"):
        export(model, out / "model")
    assert (out / "thesis.tex").read_text() == "mine"


def test_features_in_the_layout_of_dialoguernn(built, tmp_path, monkeypatch):
    monkeypatch.chdir(built.path)
    corpus = affectflow.read_corpus("own")
    export_features(corpus, EXTRACTORS, tmp_path / "a.pkl", "iemocap", standardise=False)
    data = (tmp_path / "a.pkl").read_bytes()
    assert b"numpy._core" not in data
    ids, speakers, labels, text, audio, video, sentences, train, test = pickle.loads(data)
    about = json.loads((tmp_path / "a.json").read_text())

    assert (train[:2], about["dev"], test) == (*[["talk4", "talk5"]] * 2, ["talk6", "talk7"])
    assert ids["talk1"] == ["talk1-0", "talk1-2", "talk1-3"]  # one row has no label
    assert speakers["talk1"] == ["M", "M", "F"]
    assert [about["labels"]["emotion"][i] for i in labels["talk1"]] == ["happy", "neutral", "happy"]
    assert sentences["talk1"][1] == "NA"
    assert np.array_equal(text["talk1"][2], affectflow.features("own", "roberta")["talk1-3"])
    steps = affectflow.features("own", "wav2vec2")["talk1-3"]
    assert audio["talk1"][2] == pytest.approx(steps.astype(float).mean(0), abs=1e-5)
    assert "talk2-1" in about["missing"]["video"]
    assert video["talk2"].any(1).tolist() == [True, False, True, True]


def test_the_meld_layout_is_standardised_on_train(built, tmp_path):
    built.command("export-features", "own", tmp_path / "a.pkl", "--task", "intent")
    _, speakers, labels, text, *_, train, _, second = pickle.loads(
        (tmp_path / "a.pkl").read_bytes()
    )
    assert speakers["talk0"][:2] == np.eye(9)[:2].tolist()
    assert (labels["talk0"], second["talk0"]) == ([0, 1, 0, 1], [2, 1, 0, 2])
    rows = np.concatenate([text[name] for name in train[2:]])
    assert np.abs(rows.mean(0)).max() < 0.01
    assert rows.std(0) == pytest.approx(1, abs=0.01)
    assert "--force" in built.command("export-features", "own", tmp_path / "a.pkl", fails=True)


def test_features_fitted_on_another_split_are_refused(project, monkeypatch):
    rows = [{"text": f"line {i}", "emotion": "ab"[i % 2]} for i in range(40)]
    miniatures.write_table(project.path / "raw/drawn/utterances.csv", rows)
    project.run("features/drawn/roberta.json")
    monkeypatch.chdir(project.path)

    def write(name):
        export_features(affectflow.read_corpus("drawn"), EXTRACTORS, project.path / name, "meld")

    write("same.pkl")
    assert project.json("same.json")["widths"]["text"] == 16

    (project.path / "other.yaml").write_text("corpora: {drawn: {split_seed: 1}}")
    given = ("drawn", "other.pkl", "--configfile", "other.yaml")
    said = project.command("export-features", *given, fails=True)
    assert "was fitted on another split" in said
    assert "affectflow run --cores 8 features/drawn/roberta.json" in said
    assert not (project.path / "other.pkl").exists()

    summary = project.json("features/drawn/roberta.json")
    del summary["split"]  # as the first release wrote it
    (project.path / "features/drawn/roberta.json").write_text(json.dumps(summary))
    with pytest.raises(UserError, match="may have been fitted on another split"):
        write("unknown.pkl")
