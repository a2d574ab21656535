"""docs/tutorial.md, followed literally."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from projects import REPO, Project

# A block of shell is run. One that follows a file's name is saved there, or added to it.
STEP = re.compile(r"(?:(Save|Add) [^\n]*`([\w/.]+)`:\n\n```\w+|```(sh))\n(.*?)```", re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_leads_to_a_table_that_compiles(tmp_path):
    project, printed = Project(tmp_path), ""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for verb, name, shell, text in STEP.findall((REPO / "docs/tutorial.md").read_text("utf-8")):
        if not shell:
            with (tmp_path / name).open("w" if verb == "Save" else "a") as file:
                file.write(text)
        elif "pdflatex" not in text or shutil.which("pdflatex"):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(["sh", "-ec", text], cwd=tmp_path, env=env, text=True, **streams)
            assert done.returncode == 0, done.stdout
            printed += done.stdout
    assert "Krippendorff's alpha" in printed
    assert "The logits are the same alone and in a batch." in printed
    ablations = {
        row["Variant"]: row for row in project.table("results/talks_echo-tuned_ablations.csv")
    }
    assert float(ablations["without memory"]["emotion Δ w-F1 high"]) < 0
    *rivals, ours = project.table("results/talks_echo-tuned_table.csv")
    assert ours["Model"] == "Echo (ours)" and len(rivals) == 3
    assert float(ours["w-F1"]) > float(rivals[0]["w-F1"]) + 10
    assert (tmp_path / "results/talks_echo-tuned_table.pdf").exists() == bool(
        shutil.which("pdflatex")
    )
