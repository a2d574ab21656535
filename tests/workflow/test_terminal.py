"""What `affectflow run` shows, in a log and on a real terminal."""

import os
import pty
import subprocess
import termios
from contextlib import suppress

import pyte
import pytest
from workflow_kit import Study

from measure import AFFECTFLOW
from projects import FULL

RESULT = "results/talks_linear.json"
SLOW = "\nimport time\nencode = Spectrum.encode\n"
SLOW += "Spectrum.encode = lambda *given: time.sleep(1.5) or encode(*given)\n"


@pytest.fixture
def talks(tmp_path):
    return Study.new().write(tmp_path / "project")


def watch(project, *arguments):
    """Every line that a terminal of 100 columns ever showed, and those that it ends with."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"TERM": "xterm"}
    run = subprocess.Popen([*AFFECTFLOW, "run", *arguments], cwd=project.path, env=env, **streams)
    os.close(theirs)
    stream, shown = pyte.ByteStream(screen := pyte.Screen(100, 50)), set()
    with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
        while data := terminal.read(4096):
            stream.feed(data)
            shown.update(screen.display)
    assert not screen.cursor.hidden
    return run.wait(), "\n".join(shown), [line.rstrip() for line in screen.display if line.strip()]


def test_a_log_gets_a_line_for_each_stage_then_the_scores_and_the_files(talks):
    lines = talks.run(RESULT, "--config", "shard_size=8").strip().splitlines()
    assert lines[0] == "[1/5] talks: sound"
    assert lines[4] == "[5/5] talks: scoring linear"
    assert lines[-3:-1] == ["Files", f"  {RESULT}"]
    assert len(lines) < 20
    assert "kept epoch" in (talks.path / "logs/talks/train/linear.log").read_text()
    again = talks.run(RESULT, "--config", "shard_size=8")
    assert again.startswith("Everything is up to date.") and "test   emotion" in again
    assert "Finished jobid" in talks.run(FULL, RESULT, "-R", "result", "--config", "shard_size=8")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("os.kill(os.getpid(), 9)", "killed")],
)
def test_a_failure_shows_its_cause_and_nothing_of_snakemake(talks, fault, cause):
    with (talks.path / "code/spectrum.py").open("a") as file:
        file.write(f"\nimport os\nSpectrum.load = lambda *given: {fault}\n")
    output = talks.run(RESULT, fails=True)
    assert output.count("error: talks: spectrum: ") == 1 and cause in output
    assert "Its log is logs/talks/cpu_features/spectrum-1.log" in output
    assert not any(word in output for word in ("jobid", "Exiting", "WorkflowError", "pipefail"))


def test_a_terminal_shows_progress_and_keeps_only_the_finished_stages(talks):
    with (talks.path / "code/spectrum.py").open("a") as file:
        file.write(SLOW)
    status, shown, left = watch(talks, "--cores", "1", RESULT, "--config", "shard_size=16")
    assert status == 0, left
    assert " shards, 00:" in shown and "All stages" in shown
    assert [line.split("  ")[-1] for line in left[:2]] == ["talks: sound", "talks: spectrum"]
    assert left[-2] == f"  {RESULT}"
    assert not any("━" in line for line in left)
