"""Raw files to results through the real workflow, with tiny encoders."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score
from workflow_kit import Study

import affectflow
import miniatures
from projects import FULL, REPO, finished


def assert_scored(project, corpus, model):
    """The result's score is scikit-learn's, over a prediction for every test utterance."""
    result = project.json(f"results/{corpus}_{model}.json")
    rows = project.table(f"results/{corpus}_{model}/seed0/predictions.csv")
    assert (result["format"], result["corpus"], result["model"]) == (1, corpus, model)
    assert len(rows) == result["counts"]["test"] > 0
    truth, predicted = ([row[key] for row in rows] for key in ("emotion", "emotion_predicted"))
    expected = 100 * f1_score(truth, predicted, average="weighted")
    assert result["test"]["emotion"]["weighted_f1"]["mean"] == pytest.approx(expected)
    return result


@pytest.mark.parametrize(
    ("corpus", "second"),
    [
        ("meld", ["sentiment"]),
        ("iemocap", []),
        ("mceiu-en", ["intent"]),
        pytest.param("mceiu-zh", ["intent"], marks=pytest.mark.slow),
        ("mine", ["intent"]),
        pytest.param("demo", ["intent"], marks=pytest.mark.slow),
    ],
)
def test_both_models_on_each_corpus(project, corpus, second):
    if corpus != "demo":
        getattr(miniatures, corpus.replace("-", "_"))(project.path / "raw" / corpus)
    project.run(f"results/{corpus}_odpfa.json", f"results/{corpus}_delta.json")
    odpfa, delta = (assert_scored(project, corpus, model) for model in ("odpfa", "delta"))
    assert list(odpfa["test"]) == ["emotion"]
    assert list(delta["test"]) == ["emotion", *second]
    assert list(delta["provenance"]["extractors"]) == ["text", "audio", "video"]
    history = project.json(f"results/{corpus}_delta/seed0/history.json")
    assert all(0 < epoch["watched"]["weight/emotion/text"] <= 1 for epoch in history)
    if corpus == "mine":
        assert {"micro_f1", "samples_f1"} <= set(delta["test"]["intent"])
    if corpus == "demo":
        assert any("ynthetic" in caveat for caveat in odpfa["caveats"])


def test_both_models_on_a_users_table(built, monkeypatch):
    for model in ("odpfa", "delta"):
        assert assert_scored(built, "own", model)["missing"] == {"text": 0, "audio": 1, "video": 1}
    monkeypatch.chdir(built.path)
    vectors, sequences = (affectflow.features("own", name) for name in ("opensmile", "wav2vec2"))
    assert vectors["talk1-0"].shape == (88,)
    assert sequences["talk1-0"].shape[1:] == (16,)
    assert "talk2-1" not in vectors
    assert built.json("features/own/opensmile.json")["missing"][0]["id"] == "talk2-1"


def test_each_model_trains_on_the_others_extractors(built, tmp_path):
    project = built.copy(tmp_path / "copy")
    swapped = {
        "odpfa-x": {"base": "odpfa", "text": "bert", "audio": "wav2vec2", "video": "swin"},
        "delta-x": {"base": "delta", "text": "roberta", "audio": "opensmile", "video": "visextnet"},
    }
    project.configure({"models": swapped})
    output = project.run(FULL, "results/own_odpfa-x.json", "results/own_delta-x.json")
    assert finished(output) == {"train": 2, "result": 2}
    for model in swapped:
        extractors = assert_scored(project, "own", model)["provenance"]["extractors"]
        assert extractors["audio"]["name"] == swapped[model]["audio"]


def plain_corpus(project, texts=24):
    rows = [
        {
            "id": f"u{i}",
            "split": ("train", "train", "dev", "test")[i // 3 % 4],
            "dialogue": f"d{i // 3}",
            "text": miniatures.WORDS[miniatures.MOODS[i % 3]] + "!" * (i % 5),
            "emotion": miniatures.MOODS[i % 3],
        }
        for i in range(texts)
    ]
    (project.path / "raw/plain").mkdir(parents=True)
    project.write_table("raw/plain/utterances.csv", rows)
    return rows


def test_shuffled_test_labels_change_no_prediction(project, tmp_path):
    """Two folders that share nothing, so that the second cannot reuse the first's models."""
    rows = plain_corpus(project, 48)
    other = project.copy(tmp_path / "other")
    test = [row for row in rows if row["split"] == "test"]
    for row, label in zip(
        test, random.Random(0).sample([r["emotion"] for r in test], 12), strict=True
    ):
        row["emotion"] = label
    other.write_table("raw/plain/utterances.csv", rows)
    for one in (project, other):
        one.run("results/plain_odpfa.json", "results/plain_delta.json")
    for model in ("odpfa", "delta"):
        a, b = (p.table(f"results/plain_{model}/seed0/predictions.csv") for p in (project, other))
        assert [row.pop("emotion") for row in a] != [row.pop("emotion") for row in b]
        assert a == b


def test_folds_share_nothing_that_is_fitted(project):
    rows = plain_corpus(project)
    output = project.run(FULL, "results/plain_linear.json", "--config", "folds=3")
    assert finished(output)["finetune"] == 3
    assert assert_scored(project, "plain", "linear")["counts"]["test"] == len(rows)
    cards = [project.json(f"results/plain_linear/seed0/fold{n}/model.json") for n in (1, 2, 3)]
    assert len({card["extractors"]["text"]["weights"]["hash"] for card in cards}) == 3
    # What each fold's encoder and classifier were given, against what the fold is scored on
    scored = []
    for train in project.path.glob("work/train/*"):
        spec = spec_of(project, train.name)
        scored += (test := project.json(train / "held_out.json")["ids"]["test"])
        examples = spec_of(project, spec["examples"])["rows"]
        fit = spec_of(project, spec_of(project, spec["shards"]["text"][0])["fitted"])
        assert test and not {*fit["reads"]["turns"], *fit["train"], *fit["dev"]} & set(test)
        assert not any(example["labels"] for example in examples if example["id"] in test)
    assert sorted(scored) == sorted(row["id"] for row in rows)


def spec_of(project, output):
    return project.json(f"work/specs/{Path(output).stem}.json")


def test_bad_clips_are_masked_and_listed_until_they_are_too_many(built, tmp_path):
    project = built.copy(tmp_path / "copy")
    (project.path / "raw/own/media/clip 30.mp4").write_bytes(bytes(4000))
    (project.path / "raw/own/media/clip 31.mp4").unlink()
    lenient = ["--config", "modalities=[audio]", "max_unreadable=0.25"]  # of test's eight clips
    output = project.run("results/own_linear.json", *lenient)
    assert "clip 30.mp4" in output
    result = assert_scored(project, "own", "linear")
    assert [row["id"] for row in result["unreadable"]["audio"]] == ["talk7-2", "talk7-3"]
    assert result["without_any_modality"] == 3
    last = project.table("results/own_linear/seed0/predictions.csv")[-1]
    task = result["provenance"]["tasks"]["emotion"]
    shown = [float(last[f"emotion_p_{name}"]) for name in task["names"]]
    np.testing.assert_allclose(shown, task["prior"], atol=1e-6)

    strict = ["--config", "modalities=[audio]", "max_unreadable=0.05"]
    assert "2 of the 31 audio files" in project.run("results/own_linear.json", *strict, fails=True)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("meld_odpfa", {}, "raw/meld does not exist"),
        ("own_odfpa", {}, "nearest valid name is `odpfa`"),
        ("own_x", {"models": {"x": {"class": None}}}, "needs a `base` or a `class`"),
        ("own_x", {"models": {"x": {"class": "affectflow.nope:X"}}}, "has no X"),
        ("own_odpfa", {"sedes": [1]}, "nearest valid name is `seeds`"),
        ("own_delta", {"models": {"delta": {"tasks": ["act"]}}}, "needs the task `act`"),
        ("own_odpfa", {"extractors": {"visextnet": {"weights": "vgg.pt"}}}, "vgg.pt, which does"),
        (
            "own_odpfa",
            {"extractors": {"roberta": {"weights": None}}, "language": "zh"},
            "`language`",
        ),
    ],
)
def test_a_run_that_cannot_succeed_stops_before_any_job(project, target, settings, message):
    miniatures.own(project.path / "raw/own")
    project.configure(settings)
    output = project.run(f"results/{target}.json", fails=True)
    assert message in output
    assert "Traceback" not in output
    assert not list(project.path.glob("logs/*"))


def test_a_wrong_media_folder_stops_the_run_at_once(project):
    miniatures.own(project.path / "raw/own")
    (project.path / "raw/own/media").rename(project.path / "raw/own/clips")
    output = project.run(FULL, "results/own_odpfa.json", fails=True)
    assert "raw/own/media/clip 10.mp4: no such file" in output
    assert not finished(output)


def test_an_encoder_that_saw_the_test_set_is_refused(project):
    miniatures.meld(project.path / "raw/meld")
    project.configure({"extractors": {"roberta": {"weights": "tae898/emoberta-base"}}})
    assert "test dialogues" in project.run("results/meld_odpfa.json", fails=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: {"emotion": "hapy"} if row["id"] == "u9" else {}, "first: u9, with hapy"),
        (lambda row: {"emotion": "happy|angry"} if row["id"] == "u9" else {}, "several labels"),
        (lambda row: {"intent": row["emotion"] * (row["split"] == "train")}, "no dev row"),
    ],
)
def test_labels_that_only_some_splits_have_are_refused(project, change, message):
    rows = plain_corpus(project)
    project.write_table("raw/plain/utterances.csv", [row | change(row) for row in rows])
    assert message in project.run("results/plain_delta.json", fails=True)


def test_code_edited_after_planning_is_not_cached_under_the_old_key(tmp_path):
    """Fitting comes between the planning and the extraction, and here it makes the edit."""
    study = Study.new()
    edit = "def save(self, folder):\n        open(__file__, 'a').write('EDITED = True')"
    study.code["code/words.py"] = study.code["code/words.py"].replace(edit.split("\n")[0], edit)
    project = study.write(tmp_path)
    assert "changed during the run" in project.run("features/talks/words.json", fails=True)
    assert not list(tmp_path.glob("work/text_features/*"))


def test_a_failed_job_shows_its_cause_and_keeps_it_in_its_log(project):
    plain_corpus(project)
    (project.path / "broken.py").write_text("print('so far')\nfrom an_absent_library import X\n")
    project.configure({"extractors": {"x": {"class": "broken.py:X", "modality": "text"}}})
    output = project.run("features/plain/x.json", fails=True)
    log = "logs/plain/text_features/x-1.log"
    logged = (project.path / log).read_text()
    assert log in output
    assert "so far" in logged
    for text in (output, logged):
        assert "No module named 'an_absent_library'" in text


def test_a_broken_library_fails_only_the_jobs_that_need_it(project, tmp_path):
    """Local jobs share one process that imports the libraries for them."""
    miniatures.own(project.path / "raw/own")
    (tmp_path / "opensmile.py").write_text("raise OSError('no shared object')")
    project.env["PYTHONPATH"] = str(tmp_path)
    targets = (f"features/own/{name}.json" for name in ("opensmile", "bert"))
    assert "no shared object" in project.run(*targets, "--keep-going", fails=True)
    assert project.json("features/own/bert.json")["counts"]["stored"] == 32


def test_a_job_that_was_given_a_gpu_fails_without_one(project):
    plain_corpus(project)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    output = project.run("features/plain/bert.json", "--profile", "profiles/gpus", fails=True)
    assert "PyTorch finds none" in output


def test_names_and_ids_stay_text(project):
    name = "it's $(touch ran) a `touch ran`; 语料"
    rows = [row | {"id": f"=1+{i}"} for i, row in enumerate(plain_corpus(project))]
    project.write_table("raw/plain/utterances.csv", rows)
    (project.path / "raw/plain").rename(project.path / "raw" / name)
    project.run(f"results/{name}_linear-delta.json")
    assert project.table(f"results/{name}_linear-delta/seed0/predictions.csv")[0]["id"] == "'=1+9"
    assert not (project.path / "ran").exists()


def test_check_reports_counts(built):
    output = built.command("check", "own")
    assert all(word in output for word in ("train", "16", "angry"))


def test_plain_snakemake_takes_a_settings_file_and_never_oversubscribes(tmp_path):
    from affectflow.pipeline.compute.machine import usable_cores

    project = Study.new().write(tmp_path)
    (tmp_path / "mine.yaml").write_text("Seeds: [7]\nmodels: {linear: {lr: 0.5}}\n", "utf-8-sig")
    command = [sys.executable, "-m", "snakemake", "-s", REPO / "Snakefile", "--cores", "999"]
    command += ["results/talks_linear.json", "--configfile", "mine.yaml", "-p"]
    command += ["--config", "models={linear: {epochs: 1, tasks: null}}", f"seeds={list(range(20))}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"--threads {min(16, usable_cores())} " in done.stdout + done.stderr
    settings = project.json("results/talks_linear.json")["provenance"]["settings"]
    assert (settings["model"]["lr"], settings["model"]["epochs"]) == (0.5, 1)
    assert settings["seeds"] == list(range(20))
