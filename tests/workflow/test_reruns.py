"""Each change rebuilds exactly what read the changed thing, and a dry run lists those jobs."""

import csv
import os
import shutil

import pytest
from safetensors.torch import load_file, save_file
from workflow_kit import edit_package

import miniatures
import tiny
from projects import FULL, Project, finished, listed

TARGETS = "results/own_odpfa.json", "results/own_delta.json"
BOTH = {"train": 2, "result": 2}
ONE = {"train": 1, "result": 1}


@pytest.fixture(scope="module")
def original(once, encoders):
    """Several shards, with the weights inside the project so that a copy can change them."""

    def build(path):
        shutil.copytree(encoders, path / "weights")
        project = Project(path, tiny.settings("weights") | {"shard_size": 16})
        miniatures.own(path / "raw/own")
        (path / "raw/own/media/clip 31.mp4").rename(path / "late.mp4")
        project.run(*TARGETS)

    return Project(once("sharded", build))


@pytest.fixture
def project(original, tmp_path):
    return original.copy(tmp_path / "moved")


def rebuilt(project):
    planned = listed(project.run("--dry-run", *TARGETS))
    assert finished(project.run(FULL, *TARGETS)) == planned
    return planned


def edit_table(project, change):
    table = project.path / "raw/own/utterances.csv"
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    change(rows)
    miniatures.write_table(table, rows, encoding="utf-8-sig", separator=";")


def test_nothing_is_rebuilt_after_a_move(project):
    assert len(list(project.path.glob("work/sound/*.h5"))) > 1
    assert rebuilt(project) == {}


def shards(project):
    return len(project.json("features/own/wav2vec2.json")["shards"])


def test_an_extractors_setting_and_back_again(project):
    before = project.json(TARGETS[1])
    project.configure({"extractors": {"wav2vec2": {"layer": 1}}})
    shutil.rmtree(project.path / ".snakemake")  # the pointers alone must notice
    assert rebuilt(project) == {"audio_features": shards(project), "features": 1, **ONE}
    assert project.json(TARGETS[1]) != before

    project.configure({"extractors": {"wav2vec2": {"layer": None}}})
    assert rebuilt(project) == {"features": 1, "result": 1}
    assert project.json(TARGETS[1]) == before


def test_another_backbone_detects_no_face_again(project):
    weights = project.path / "weights/resnet/model.safetensors"
    was = weights.stat()
    save_file({name: value * 2 for name, value in load_file(weights).items()}, weights)
    os.utime(weights, ns=(was.st_atime_ns, was.st_mtime_ns))  # only the content differs
    count = len(project.json("features/own/visextnet.json")["shards"])
    assert rebuilt(project) == {"weights": 1, "video_features": count, "features": 1, **ONE}


def test_an_extractors_source(project):
    edit_package(project, "pipeline/extractors/opensmile.py", "RATE // 10", "RATE // 8")
    assert rebuilt(project) == {"cpu_features": shards(project), "features": 1, **ONE}


def test_a_models_setting(project):
    project.configure({"models": {"odpfa": {"dis": 0.5}}})
    assert rebuilt(project) == ONE


def test_a_models_source(project):
    edit_package(project, "models/delta/iga.py", "super().__init__()", "super().__init__(); 1 + 1")
    assert rebuilt(project) == ONE


def test_one_more_seed(project):
    def runs():
        return {path: path.stat().st_mtime_ns for path in project.path.glob("work/train/*/seed*/*")}

    before = runs()
    project.configure({"seeds": [0, 1]})
    assert rebuilt(project) == BOTH
    assert before.items() < runs().items()
    assert len(runs()) == 2 * len(before)


def test_a_corrected_train_label(project):
    edit_table(project, lambda rows: rows[1].update(Emotion="angry"))
    assert rebuilt(project) == {"finetune": 1, "text_features": 1, "features": 1, **BOTH}


def test_a_corrected_label_of_the_second_task(project):
    edit_table(project, lambda rows: rows[0].update(Intent="tell"))
    assert rebuilt(project) == {"train": 1, "result": 2}  # each result records the table's hash


def test_a_corrected_test_label(project):
    edit_table(project, lambda rows: rows[28].update(Emotion="angry"))
    assert rebuilt(project) == {"result": 2}


MEDIA = {"sound": 1, "frames": 1, "faces": 1, "cpu_features": 1, "audio_features": 1}
MEDIA |= {"video_features": 2, "features": 4, **BOTH}


def test_a_replaced_clip(project):
    miniatures.write_clip(project.path / "raw/own/media/clip 12.mp4", "angry", 99, seconds=0.9)
    assert rebuilt(project) == MEDIA


@pytest.mark.slow
def test_a_missing_clip_supplied(project):
    (project.path / "late.mp4").rename(project.path / "raw/own/media/clip 31.mp4")
    assert rebuilt(project) == MEDIA
    assert project.json(TARGETS[0])["unreadable"]["audio"] == []


@pytest.mark.slow
def test_an_added_dialogue(project):
    new = {"ID": "new", "Dialogue": "new", "Text": "Something new"}
    edit_table(project, lambda rows: rows.append(rows[12] | new))
    before = shards(project)
    jobs = rebuilt(project)
    halves = 1 + shards(project) - before
    media = dict.fromkeys(("sound", "frames", "faces", "cpu_features", "audio_features"), halves)
    text = {"finetune": 1, "text_features": 2}
    assert jobs == {**media, "video_features": 2 * halves, **text, "features": 6, **BOTH}


@pytest.mark.slow
def test_the_frame_rate_then_clean(project):
    count = len(project.json("features/own/swin.json")["shards"])
    project.configure({"video": {"fps": 4}})
    video = {"frames": count, "faces": count, "video_features": 2 * count}
    assert rebuilt(project) == {**video, "features": 2, **BOTH}

    assert len(list(project.path.glob("work/frames/*"))) == 2 * count
    project.command("clean")
    assert len(list(project.path.glob("work/frames/*"))) == count
    assert len(list(project.path.glob("work/train/*"))) == 2
    for view in ("results", "features"):
        shutil.rmtree(project.path / view)
    assert rebuilt(project) == {"features": 6, "result": 2}


def test_a_damaged_shard_is_found_and_rebuilt(project):
    before = project.table("results/own_odpfa/seed0/predictions.csv")
    shard = next(project.path.glob("work/cpu_features/*.h5"))
    was, data = shard.stat(), bytearray(shard.read_bytes())
    from affectflow.pipeline.features.store import Store

    data[data.index(next(iter(Store([shard]).values())).tobytes()) + 9] ^= 1
    shard.write_bytes(data)
    os.utime(shard, ns=(was.st_atime_ns, was.st_mtime_ns))
    project.configure({"seeds": [0, 1]})
    assert "was damaged" in project.run(TARGETS[0], fails=True)
    assert finished(project.run(FULL, TARGETS[0]))["cpu_features"] == 1
    assert project.table("results/own_odpfa/seed0/predictions.csv") == before
