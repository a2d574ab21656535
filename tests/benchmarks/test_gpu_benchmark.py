import re
import subprocess
import sys

import pytest
import yaml

import tiny
from projects import REPO


@pytest.mark.slow
def test_a_rehearsal_gives_each_ratio_and_scales_only_what_was_sampled(tmp_path, encoders):
    settings, out = tmp_path / "tiny.yaml", tmp_path / "report.md"
    settings.write_text(yaml.safe_dump(tiny.settings(encoders) | {"seeds": [0, 1, 2]}))
    options = ["--rehearse", "--models", "odpfa", "--configfile", settings, "--out", out]
    options += ["--cores", "2", "--minutes", "20"]  # a busy machine must not cut it short
    subprocess.run([sys.executable, REPO / "benchmarks/gpu.py", *options], check=True)

    report = out.read_text("utf-8")
    assert "rehearsal" in report and "timed on a sample" in report
    ratios = re.findall(r"^\| ([^|]+) \| [\d.]+× \|", report, re.MULTILINE)
    assert len(ratios) == 6 and ratios[0] == "raw to odpfa"
    commands = re.findall(r"^\| (\S+) \| ([\d.]+) \| ([\d.]+) \|$", report, re.MULTILINE)
    added = {stage: float(more) / float(measured) for stage, measured, more in commands}
    assert added["finetune"] == 0 and added["decode"] > 0
