"""A new environment outside the checkout runs the demo, a prediction and the worked examples."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from projects import REPO

pytestmark = pytest.mark.slow


def run(*command, cwd=None, **env):
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | env
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The `affectflow` command of a new environment, installed from the last commit."""
    source = f"git+{REPO.as_uri()}"
    if request.param == "wheel":
        run("git", "clone", REPO, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone")
        shutil.rmtree(tmp_path / "clone")
        (source,) = tmp_path.glob("dist/*.whl")
    venv.create(tmp_path / "env")
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"
    run(*pip, "install", "--no-compile", "--constraint", REPO / "envs/requirements.txt", source)
    yield tmp_path / "env/bin/affectflow"
    shutil.rmtree(tmp_path / "env")


def test_an_installed_package(installed, tmp_path):
    folder = tmp_path / "my project"
    (folder / "models").mkdir(parents=True)
    (folder / "models/__init__.py").write_text("raise RuntimeError('the user\\'s own package')")
    (folder / "config").mkdir()
    (folder / "config/config.yaml").write_text("seeds: [0]\nextractors: {roberta: {epochs: 1}}\n")
    shutil.copytree(REPO / "examples", folder / "examples")

    def affectflow(*arguments, cwd=folder, **env):
        return run(installed, *arguments, cwd=cwd, **env)

    assert "delta" in affectflow("run", "--cores", "2")
    example = "results/demo_gated.json", "--configfile", "examples/settings.yaml"
    assert "weighted_f1" in affectflow("run", "--cores", "2", *example)
    affectflow("run", "--cores", "2", "results/report.html")
    affectflow("run", "--profile", "profiles/gpus", "--dry-run")

    shutil.copy(min(folder.glob("work/corpora/**/*.mp4")), tmp_path / "talk.mp4")
    (tmp_path / "talk.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nWhat a lovely day\n")
    talk = tmp_path / "talk.mp4", "--subtitles", tmp_path / "talk.srt"
    before = affectflow("predict", "results/demo_odpfa/seed0", *talk)
    assert "What a lovely day" in before
    affectflow("export", "results/demo_odpfa/seed0", tmp_path / "model")
    shutil.rmtree(folder)
    bare = {"HF_HOME": str(tmp_path / "no cache"), "HF_HUB_OFFLINE": "1"}
    assert affectflow("predict", "model", *talk, cwd=tmp_path, **bare) == before
