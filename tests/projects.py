"""A project folder that tests drive through the real command."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil
import yaml

from affectflow.pipeline.settings.layers import merge
from measure import AFFECTFLOW

REPO = Path(__file__).parents[1]
FULL = "--full-output"
DATA = REPO.parent / "shared/data"


def heed_signals():
    """Tests that run in the background, or under nohup, would pass on ignoring these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Project:
    def __init__(self, path, settings=None):
        self.path, self.env, self.prefix = path, {}, []
        (path / "config").mkdir(parents=True, exist_ok=True)
        if settings is not None:
            self.configure(settings)

    def configure(self, settings):
        """Lay settings over those in the folder's config/config.yaml."""
        file = self.path / "config/config.yaml"
        before = yaml.safe_load(file.read_text()) if file.exists() else {}
        file.write_text(yaml.safe_dump(merge(before, settings)))

    def copy(self, path):
        shutil.copytree(self.path, path, symlinks=True)
        return Project(path)

    def command(self, *arguments, fails=False):
        """Run `affectflow ...` and return all that it printed."""
        done = subprocess.run(
            [*self.prefix, *AFFECTFLOW, *map(str, arguments)],
            cwd=self.path,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    def run(self, *arguments, fails=False):
        return self.command("run", "--cores", "2", *arguments, fails=fails)

    def start(self, *arguments):
        """Begin a run in a process group of its own. What it prints goes to output.txt."""
        with (self.path / "output.txt").open("w") as output:
            return subprocess.Popen(
                [*self.prefix, *AFFECTFLOW, "run", *arguments],
                cwd=self.path,
                env=os.environ | self.env,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=heed_signals,
            )

    @property
    def output(self):
        return (self.path / "output.txt").read_text()

    def processes(self):
        """Those that are at work in the folder."""
        found = psutil.process_iter(["cwd", "status", "cmdline"])
        here = (p for p in found if p.info["cwd"] == str(self.path) and p.pid != os.getpid())
        return [p for p in here if p.info["status"] != psutil.STATUS_ZOMBIE]

    def json(self, path):
        return json.loads((self.path / path).read_text("utf-8"))

    def table(self, path):
        with (self.path / path).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def write_table(self, path, rows):
        with (self.path / path).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


def listed(output):
    """The jobs per rule in a dry run's table."""
    table = output.rpartition("Job stats:")[2] if "Job stats:" in output else ""
    counts = {rule: int(n) for rule, n in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}
    counts.pop("total", None)
    return counts


def finished(output):
    """The jobs per rule that a run with --full-output finished."""
    assert "Building DAG" in output
    return dict(Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", output)))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
