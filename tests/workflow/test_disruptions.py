"""Kills, a full disk and a real SLURM: each ends with the predictions of an undisturbed run."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from workflow_kit import Study

import miniatures
import tiny
from projects import DATA, FULL, Project, finished, wait_until

pytestmark = pytest.mark.slow

TARGETS = "results/own_odpfa.json", "results/own_delta.json"
STAGES = ["weights", "sound", "frames", "faces", "cpu_features", "audio_features"]
STAGES += ["video_features", "finetune", "text_features", "train", "features/own", "results/own"]
LOCAL_SLURM = DATA.parent / "tools/local-slurm"
ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def fresh(path, encoders):
    project = Project(path, tiny.settings(encoders) | {"shard_size": 24, "seeds": [0, 1]})
    miniatures.own(path / "raw/own")
    return project


def outcome(project):
    tables = sorted(project.path.glob("results/*/seed*/predictions.csv"))
    assert len(tables) == 4
    return [t.read_text() for t in tables], [project.json(t)["unreadable"] for t in TARGETS]


@pytest.fixture(scope="module")
def undisturbed(once, encoders):
    return outcome(Project(once("undisturbed", lambda p: fresh(p, encoders).run(*TARGETS))))


def start(project, arguments=("--cores", "2")):
    return project.start(*TARGETS, *arguments)


def running(project):
    """The outputs of the jobs that are running."""
    lines = (process.info["cmdline"] or [] for process in project.processes())
    keys = (words[4] for words in lines if words[3:4] == ["affectflow.pipeline.stages"])
    return [project.json(f"work/jobs/{key}.json")["output"] for key in keys]


def test_twenty_kills(tmp_path, encoders, undisturbed):
    """Each kill comes a random time into a job, of a stage not yet hit wherever there is one.

    They take turns to kill everything, and Snakemake alone. The next run starts at once.
    """
    chance, hit, projects = random.Random(0), [], 0
    while len(hit) < 20 or set(STAGES) - set(hit):
        projects += 1
        assert projects <= 6, f"never hit: {set(STAGES) - set(hit)}"
        project, done_here = fresh(tmp_path / str(projects), encoders), set()
        while True:
            wanted = set(STAGES) - set(hit) or (set(STAGES) - done_here if len(hit) < 20 else set())
            run, stage = start(project), None
            while run.poll() is None and not stage:
                outputs = running(project)
                stage = next(
                    (s for s in sorted(wanted) for o in outputs if f"/{s}" in f"/{o}"), None
                )
                time.sleep(0.01)
            if not stage:
                break
            # A job that imports torch spends its first seconds on that.
            time.sleep(chance.uniform(0, 0.15 if "/" in stage else 1.0) * chance.choice([1, 3]))
            (os.killpg if len(hit) % 2 else os.kill)(run.pid, signal.SIGKILL)
            run.wait()
            hit.append(stage)
            done_here.add(stage)
        assert run.returncode == 0, project.output
        assert outcome(project) == undisturbed


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGHUP), (os.killpg, signal.SIGINT)],
    ids=["snakemake killed", "terminal closed", "ctrl-c"],
)
def test_no_process_outlives_a_run_and_the_same_command_goes_on(tmp_path, send, number):
    study = Study.new()
    study.settings["seeds"] = [0, 1]
    study.code["code/joined.py"] += (
        "    def loss(self, *given):\n"
        "        if os.path.exists('hold'):\n"
        "            open('holding', 'w'), time.sleep(600)\n"
        "        return super().loss(*given)\n"
        "import os, time\n"
    )
    project, target = study.write(tmp_path), "results/talks_joined.json"
    (tmp_path / "hold").touch()
    run = project.start("--cores", "2", target)
    wait_until((tmp_path / "holding").exists)
    (unfinished := tmp_path / "work/checkpoints" / Path(max(running(project))).name).mkdir(
        parents=True, exist_ok=True
    )
    assert "locked" in project.run(target, "-R", "train", fails=True)  # its owner is alive
    assert unfinished.exists()

    send(run.pid, number)
    run.wait(60)
    wait_until(lambda: not project.processes(), 60)
    assert "Traceback" not in project.output
    (tmp_path / "hold").unlink()
    assert set(finished(project.run(FULL, target))) - {"features"} == {"train", "result"}


@ROOT
def test_a_full_disk(tmp_path, encoders, undisturbed):
    project = fresh(tmp_path / "project", encoders)
    work = project.path / "work"
    work.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", work]).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        for size in ("1500k", "3m", "200m"):
            assert "the disk is full" in project.run(*TARGETS, fails=True)
            subprocess.run(["mount", "-o", f"remount,size={size}", work], check=True)
        project.run(*TARGETS)
        assert outcome(project) == undisturbed
    finally:
        subprocess.run(["umount", "--lazy", work], check=True)


@ROOT
@pytest.mark.skipif(not (LOCAL_SLURM.exists() and shutil.which("sbatch")), reason="needs SLURM")
def test_slurm_with_a_cancelled_job(tmp_path, encoders, undisturbed):
    """The cluster has no network, and its GPUs are pretend ones, so the jobs compute on the CPU."""
    project = fresh(tmp_path / "project", encoders)
    project.env["LOCAL_SLURM_DIR"] = f"/tmp/affectflow-slurm-{os.getpid()}"
    project.env["LOCAL_SLURM_CPUS"] = "8"

    def slurm(*command):
        env = os.environ | project.env
        return subprocess.check_output([LOCAL_SLURM, *command], env=env, text=True)

    slurm("up")
    try:
        arguments = ["--profile", "profiles/slurm", "--config", "device=cpu", "precision=fp32"]
        arguments += ["--slurm-init-seconds-before-status-checks", "2"]
        arguments += ["--seconds-between-status-checks", "1"]
        project.prefix = [LOCAL_SLURM, "run", "timeout", "-k", "5", "900"]
        run, cancelled = start(project, arguments), None
        while run.poll() is None and not cancelled:
            for line in slurm("run", "squeue", "-h", "-t", "R", "-o", "%i %k").splitlines():
                if "rule_train" in line and not cancelled:
                    slurm("run", "scancel", cancelled := line.split()[0])
            time.sleep(0.5)
        run.wait()
        output = project.output
        assert run.returncode == 0, output
        fields = "Comment:80,State,MinMemory,tres-per-job"
        jobs = slurm("run", "squeue", "-h", "-t", "all", "-O", fields).splitlines()
    finally:
        slurm("down")
    trainings = sorted(line.split()[1:3] for line in jobs if "rule_train" in line)
    assert trainings == [["CANCELLED", "8000M"], ["COMPLETED", "16000M"], ["COMPLETED", "8000M"]]
    on_cpu = ("rule_sound", "rule_frames", "rule_cpu_features")
    assert all(("gpu" in line) != line.startswith(on_cpu) for line in jobs), jobs
    assert "own: training" in output and "Files\n" in output
    assert outcome(project) == undisturbed
