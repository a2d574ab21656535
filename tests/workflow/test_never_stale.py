"""Ways in which an old score could pass for a new one, or finished work could be lost."""

import json
import os
import re
import shutil
import time
from base64 import urlsafe_b64encode

import pytest
from workflow_kit import AS_A_USER, Study, edit_package, swap

from affectflow.pipeline.cache.contents import SETTLED_NS
from projects import FULL, REPO, Project, finished, listed

RESULT, BOTH = "results/talks_linear.json", "results/talks_joined.json"
SPECTRUM = "features/talks/spectrum.json"
FROM_FEATURES = {"cpu_features": 1, "features": 1, "train": 1, "result": 1}
TEST_CLIPS = [f"raw/talks/u{index}.wav" for index in range(24, 30)]


@pytest.fixture(scope="module")
def original(once):
    def build(path):
        Study.new().write(path).run(RESULT, BOTH)

    return Project(once("study", build))


@pytest.fixture
def project(original, tmp_path):
    copy = original.copy(tmp_path / "project")
    copy.prefix = AS_A_USER
    return copy


def accuracy(project):
    return project.json(RESULT)["test"]["emotion"]["accuracy"]["mean"]


def planned(project, *arguments):
    return listed(project.run("--dry-run", *(arguments or [RESULT, BOTH])))


def rotate_test_clips(project):
    """Each takes the sound of another class."""
    paths = [project.path / name for name in TEST_CLIPS]
    for path in paths[1:]:
        swap(paths[0], path)


def test_clips_swapped_among_equal_sizes_and_times_are_noticed(project):
    for name in TEST_CLIPS:
        os.utime(project.path / name, ns=(10**18, 10**18))
    time.sleep(SETTLED_NS / 1e9)  # so that the hashes are remembered
    assert planned(project) == {}
    assert TEST_CLIPS[0] in project.json("work/hashes/files.json")["files"]
    assert accuracy(project) == 100
    rotate_test_clips(project)
    assert finished(project.run(FULL, RESULT)) == {"sound": 1, **FROM_FEATURES}
    assert accuracy(project) == 0


def test_a_clip_copied_over_another_with_its_times_is_noticed(project):
    source, target = (project.path / name for name in TEST_CLIPS[:2])
    os.utime(source, ns=(was := target.stat().st_mtime_ns, was))
    time.sleep(SETTLED_NS / 1e9)
    assert planned(project) == {}
    shutil.copy2(source, target)
    assert planned(project, RESULT) == {"sound": 1, **FROM_FEATURES}


def test_a_corpus_copied_without_its_times_rebuilds_nothing(project):
    raw = (project.path / "raw").rename(project.path / "old")
    shutil.copytree(raw, project.path / "raw", copy_function=shutil.copyfile)
    assert planned(project) == {}


def test_a_project_copied_without_its_times_rebuilds_nothing(project):
    (sound,) = project.path.glob("work/sound/*")
    assert sound.stat().st_size > 10**6
    for path in [sound, *project.path.glob("work/*_features/*")]:
        path.touch()
    assert planned(project) == {}


def test_decoding_again_for_one_extractor_leaves_the_others_alone(project):
    shutil.rmtree(project.path / "work/sound")
    project.configure({"extractors": {"other": {"base": "spectrum", "options": {"x": 1}}}})
    jobs = {"sound": 1, "cpu_features": 1, "features": 1}
    assert finished(project.run(FULL, RESULT, "features/talks/other.json")) == jobs
    assert planned(project) == {}


def test_force_all_after_a_swap_gives_the_new_score(project):
    rotate_test_clips(project)
    assert finished(project.run(FULL, RESULT, "-F")) == {"sound": 1, **FROM_FEATURES}
    assert accuracy(project) == 0


def test_a_forced_encoder_is_never_paired_with_the_old_classifier(project):
    """This encoder fits differently each time, under the same key."""
    path = project.path / "code/words.py"
    salted = "def save(self, folder):\n        self.counts['I'][0] = int.from_bytes(os.urandom(3))"
    path.write_text("import os\n" + path.read_text().replace("def save(self, folder):", salted))
    project.run(BOTH)
    before = project.json("results/talks_joined/seed0/model.json")

    project.run("features/talks/words.json", "-R", "finetune")
    for old in project.path.glob("work/train/*"):
        os.utime(old / ".snakemake_timestamp")  # so that no time gives the change away
    assert finished(project.run(FULL, BOTH)) == {"train": 1, "result": 1}
    after = project.json("results/talks_joined/seed0/model.json")
    encoder = project.json("features/talks/words.json")["weights"]["hash"]
    assert before["extractors"]["text"]["weights"]["hash"] != encoder
    assert after["extractors"]["text"]["weights"]["hash"] == encoder
    assert after["features"]["text"] != before["features"]["text"]


def test_results_outlast_work(project):
    shutil.rmtree(project.path / "work")
    assert planned(project) == {}
    table = "raw/talks/utterances.csv"
    project.command("predict", "results/talks_joined/seed0", table, "--trust-code", "-o", "new.csv")
    labels = {row["id"]: row["emotion_predicted"] for row in project.table("new.csv")}
    scored = project.table("results/talks_joined/seed0/predictions.csv")
    assert [labels[row["id"]] for row in scored] == [row["emotion_predicted"] for row in scored]


def test_a_clip_that_could_not_be_read_comes_back_with_its_permission(project):
    before, clip = project.json(RESULT), project.path / TEST_CLIPS[0]
    clip.chmod(0)
    assert "no permission" in project.run(RESULT)
    assert project.json(RESULT)["missing"] == {"audio": 1}
    clip.chmod(0o644)
    assert finished(project.run(FULL, RESULT)) == {"features": 1, "result": 1}
    assert project.json(RESULT) == before


@pytest.mark.parametrize(
    ("library", "first", "spared"),
    [
        ("opensmile", {"cpu_features"}, {"sound", "frames", "finetune", "audio_features"}),
        ("av", {"sound", "frames"}, {"finetune", "text_features"}),
        ("transformers", {"finetune", "text_features", "audio_features"}, {"sound", "faces"}),
    ],
)
def test_a_librarys_version_is_in_the_keys_that_it_can_change(
    built, tmp_path, library, first, spared
):
    project = built.copy(tmp_path / "project")
    (record := tmp_path / f"newer/{library}-99.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    project.env["PYTHONPATH"] = f"{record.parent}:{REPO}/src"
    jobs = set(planned(project, "results/own_odpfa.json", "results/own_delta.json"))
    assert first | {"train"} <= jobs
    assert not jobs & spared


TRAINER, METRICS = "pipeline/training/trainer.py", "pipeline/training/metrics.py"


@pytest.mark.parametrize(
    ("file", "old", "new", "rules"),
    [
        (TRAINER, "def seed_epoch(", "def seed_epoch(*_, ", {"finetune", "train"}),
        (TRAINER, "def snapshot(", "def snapshot(*_, ", {"finetune", "train"}),
        ("pipeline/compute/runtime.py", "else torch.float32", "else torch.half", {"finetune"}),
    ],
)
def test_code_that_can_change_an_output_is_in_its_key(built, tmp_path, file, old, new, rules):
    project = built.copy(tmp_path / "project")
    edit_package(project, file, old, new)
    jobs = set(planned(project, "results/own_odpfa.json"))
    assert rules <= jobs
    assert not jobs & {"sound", "frames"}


def test_a_relative_import_is_followed(built, tmp_path):
    project, target = built.copy(tmp_path / "project"), "results/own_odpfa.json"
    edit_package(project, "models/odpfa.py", "\nclass ", "\nfrom . import extra\n\n\nclass ")
    (extra := tmp_path / "package/affectflow/models/extra.py").write_text("print(1)\n")
    before = project.run("--dry-run", target)
    extra.write_text("print(2)\n")
    keys = [set(re.findall(r"work/train/\w+", o)) for o in (before, project.run("-n", target))]
    assert keys[0] and keys[1] and keys[0].isdisjoint(keys[1])


def test_comments_and_a_new_metric_rebuild_no_feature_and_no_model(built, tmp_path):
    project, targets = built.copy(tmp_path / "project"), ["results/own_odpfa.json"]
    edit_package(project, "pipeline/features/store.py", '"""HDF5', '# A comment\n\n"""New words')
    edit_package(project, TRAINER, "def snapshot(", "# Another\ndef snapshot(")
    edit_package(project, "pipeline/classes.py", 'MAIN = "_main"', 'MAIN = "_file"')
    edit_package(project, "pipeline/corpora/table.py", "REPAIRS |= ", "REPAIRS |= {} | ")
    edit_package(project, METRICS, "def accuracy(", "def kappa(total): ...\ndef accuracy(")
    assert planned(project, *targets) == {}
    edit_package(project, "pipeline/training/tasks.py", "_COMMON = ", "_COMMON = metrics.kappa, ")
    assert planned(project, *targets) == {"result": 1}


@pytest.mark.parametrize(
    ("file", "text", "rules"),
    [
        ("code/helpers/constants.py", "FLOOR = 1\n", {"cpu_features", "features", "train"}),
        ("edges.txt", "0 100\n", {"cpu_features", "features", "train"}),
        ("code/gains.py", "GAIN = 2.0\n", {"train"}),
        ("code/gains.py", '"""The same."""\n\nGAIN = 1.0  # as before\n', set()),
    ],
)
def test_all_of_a_users_files_are_watched(project, file, text, rules):
    (project.path / file).write_text(text)
    assert set(planned(project, BOTH)) - {"result"} == rules


def test_a_forgotten_settings_file_is_named_before_any_job(project):
    settings = "models: {linear: {epochs: 3}}\nextractors: {spectrum: {options: {x: 1}}}"
    (project.path / "mine.yaml").write_text(settings)
    project.run(RESULT, "--configfile", "mine.yaml")
    first = project.run(FULL, RESULT).partition("Job stats")[0]
    option = "extractors.spectrum.options.x was 1 and is now unset"
    assert f"{RESULT} will be replaced: {option}; model.epochs was 3 and is now 8." in first


def test_clean_keeps_the_work_of_a_run_that_failed_in_training(project):
    for folder in ("results", "features", "work/train"):
        shutil.rmtree(project.path / folder)
    (project.path / "code/gains.py").write_text("GAIN = 1 / 0\n")
    assert "ZeroDivisionError" in project.run(BOTH, fails=True)
    shutil.rmtree(project.path / "features", ignore_errors=True)
    (project.path / "code/gains.py").write_text("GAIN = 1.0\n")
    assert f"{BOTH} (unfinished)" in project.command("clean")
    assert set(planned(project, BOTH)) == {"features", "train", "result"}
    project.command("clean", "--unfinished")
    assert not list(project.path.glob("work/finetune/*"))


def test_clean_says_what_holds_the_cache_and_can_drop_media_alone(project):
    project.run("results/report.html")
    output = project.command("clean", "--media")
    assert all(holder in output for holder in (RESULT, BOTH, "features/talks/words.json"))
    assert not list(project.path.glob("work/sound/*"))
    assert planned(project, RESULT, "--config", "seeds=[1]") == {"train": 1, "result": 1}

    for path in [*project.path.glob("results/talks_*"), project.path / "features"]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    project.command("clean")  # the old report holds nothing
    assert not [p for rule in ("train", "finetune") for p in project.path.glob(f"work/{rule}/*")]


def test_edits_and_notes_in_a_results_folder_harm_nothing(project):
    folder = project.path / "results/talks_linear"
    before = {path.name: path.read_bytes() for path in (folder / "seed0").iterdir()}
    for name in before:
        with (folder / "seed0" / name).open("r+b") as file:
            file.write(b"edited in place")
    notes = [folder / "notes.txt", folder / "seed0/notes.txt"]
    for note in notes:
        note.write_text("mine")
    assert finished(project.run(FULL, RESULT, "-R", "result")) == {"result": 1}
    assert {name: (folder / "seed0" / name).read_bytes() for name in before} == before
    assert [note.read_text() for note in notes] == ["mine", "mine"]


def test_stray_files_among_the_results_are_passed_over(project):
    (project.path / "results/._talks_linear.json").write_bytes(b"\0\5\26\7\xff")
    (project.path / "features/talks/._words.json").write_bytes(b"\0\5\26\7\xff")
    shutil.copy(project.path / RESULT, project.path / "results/talks_linear_backup.json")
    assert "backup" not in project.command("clean")
    assert planned(project) == {}


def test_a_dry_or_failed_run_decides_no_precision(project):
    project.configure({"precision": "auto"})
    project.run(RESULT, "--dry-run", "--profile", "profiles/gpus")
    (project.path / "code/gains.py").write_text("GAIN = 1 / 0\n")
    project.run(BOTH, fails=True)
    assert not (project.path / "work/precision.json").exists()
    (project.path / RESULT).unlink()  # without bf16, there would be nothing to do
    project.run(RESULT)
    assert project.json("work/precision.json") == project.json(RESULT)["provenance"]["precision"]


def test_a_profiles_settings_merge_with_those_of_the_command(project):
    arguments = RESULT, "--dry-run", "--profile", "profiles/slurm", "--config", "seeds=[3]"
    output = project.run(*arguments)
    assert "precision was fp32 and is now bf16" in output
    assert "seeds was [0] and is now [3]" in output


@pytest.mark.parametrize(
    "flags",
    [["--rerun-incomplete"], [SPECTRUM, "--force"], ["--rerun-triggers", "params"]],
    ids=" ".join,
)
def test_a_result_is_made_when_snakemake_doubts_a_finished_job(project, flags):
    """As after a kill between a job's end and Snakemake's record of it."""
    name = urlsafe_b64encode(SPECTRUM.encode()).decode()
    (project.path / ".snakemake/incomplete" / name).write_text('{"external_jobid": null}')
    sound = min(project.path.glob("work/sound/*.h5")).relative_to(project.path)
    record = f".snakemake/metadata/{urlsafe_b64encode(bytes(sound)).decode()}"
    (project.path / record).write_text(json.dumps(project.json(record) | {"params": ["'old'"]}))
    (project.path / RESULT).unlink()
    assert planned(project, RESULT, *flags).get("result") == 1
