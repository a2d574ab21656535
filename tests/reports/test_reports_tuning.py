"""The search: its draws, its plan, its page, and the winner pasted into a project."""

import html
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from reports_kit import HOSTILE, cells, make_result

import projects
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.reports import formats
from affectflow.pipeline.reports.document import Search, Trial
from affectflow.pipeline.reports.tuning import tuning
from affectflow.pipeline.settings.layers import flat
from affectflow.pipeline.settings.printout import as_variant
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.settings.tuning import Range
from affectflow.pipeline.stages import tuning as stage
from affectflow.pipeline.stages.job import load_shared
from affectflow.pipeline.stages.planner import Planner
from affectflow.pipeline.stages.score import LabelledRows
from affectflow.pipeline.stages.train import Examples

ONLY_OWN = {key: [] for key in Project().top.studies.tuning.spaces["all"]}
PROBE = """
from torch import nn

from affectflow import Model, Output


class Probe(Model):
    def __init__(self, widths, tasks, Columns=1, note=""):
        super().__init__(widths, tasks)
        self.head = nn.Linear(Columns, 2)

    def forward(self, batch):
        return Output({"emotion": self.head(batch.joined(self.widths)[:, : self.head.in_features])})
"""


def write_talks(project):
    """The first feature is noise, and the second gives the label away."""
    rows = [
        {"id": f"u{i}", "split": ("train", "train", "dev", "test")[i // 20], "emotion": "ab"[i % 2]}
        | {"intent": "xy"[i // 2 % 2]}  # for a model that needs two tasks
        for i in range(80)
    ]
    features = np.random.default_rng(0).normal(size=(80, 2)) + [[0, 0], [0, 30]] * 40
    (project.path / "raw/talks/features").mkdir(parents=True)
    project.write_table("raw/talks/utterances.csv", rows)
    ids = [row["id"] for row in rows]
    np.savez(project.path / "raw/talks/features/audio.npz", ids=ids, features=features)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    write_talks(projects.Project(tmp_path))
    monkeypatch.chdir(tmp_path)

    def plan(space=None, model="odpfa", values=(), **more):
        if space is not None:
            own = {key: [] for key in Project().top.studies.tuning.spaces.get(model, ())}
            more["spaces"] = {"all": ONLY_OWN, model: own | space}
        given = {"precision": "fp32", "studies": {"tuning": more}, **dict(values)}
        planner = Planner(Project(values=given), print)
        return planner, planner.specs[stage.plan(planner, "talks", model).key]

    return plan


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"low": 1, "high": 3}, [1, 1.5, 2, 3]),
        ({"low": 1e-4, "high": 1e-2, "log": True}, [1e-4, 3.16e-4, 1e-3, 1e-2]),
        ({"low": 1, "high": 4, "whole": True}, [1, 2, 3, 4]),
        ({"low": 1, "high": 99, "whole": True, "log": True}, [1, 3, 10, 99]),
        ({"low": 0.99904, "high": 0.9999}, [0.99904, 0.99904, 0.99904, 0.9999]),
    ],
)
def test_a_range_is_covered_from_end_to_end(given, expected):
    assert [Range(**given).at(share) for share in (0, 0.25, 0.5, 1)] == expected


def test_draws_are_joint_and_even():
    spaces = {"linear": {"epochs": [1, 2], "patience": {"low": 1, "high": 3, "whole": True}}}
    settings = Project(values={"studies.tuning.spaces": spaces}).top
    space = settings.studies.space_of(settings.models, "linear")
    draws = [settings.studies.tuning.draw(space, number) for number in range(600)]
    counts = Counter((draw["epochs"], draw["patience"]) for draw in draws)
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())


def test_a_space_is_inherited_changed_and_dropped():
    own = {"htbi.layers": [7], "width": [], "dfd": {"orth": {"values": [0.5]}}}
    values = {"models": {"Mine": {"base": "delta"}}, "studies.tuning.spaces.Mine": own}
    settings = Project(values=values).top
    full, trial = (flat(settings.model(n).settings.model_dump()) for n in ("Mine", "Mine--trial-1"))
    changed = {key: value for key, value in trial.items() if full[key] != value}
    assert (changed["htbi.layers"], changed["dfd.orth"]) == (7, 0.5)
    assert {"dropout", "weight_decay"} <= changed.keys()  # from delta, and from `all`
    assert "width" not in changed


@pytest.mark.parametrize("model", list(Project().top.models))
def test_every_built_in_model_has_a_space_that_it_accepts(plan, model):
    trials = plan(model=model, trials=3)[1].search.trials
    assert len({str(trial.values) for trial in trials}) == 4


def test_more_trials_keep_the_earlier_ones_and_another_seed_does_not(plan):
    few, more, other = plan(trials=2)[1], plan(trials=4)[1], plan(trials=2, seed=1)[1]
    assert (len(few.results), len(more.results)) == (3, 5)
    assert few.results.items() <= more.results.items()
    assert dict(few.results.items() & other.results.items()).keys() == {
        "results/dev/talks_odpfa.json"
    }


def test_conflicts_and_repeats_are_never_trained(plan):
    # The corpus brings its own audio features, so both extractors come to the same.
    space = {"width": [6, 128], "heads": [3, 4], "audio": ["opensmile", "wav2vec2"]}
    search = plan(space, trials=9)[1].search
    assert [(t.values["width"], t.values["heads"]) for t in search.trials] == [(128, 4), (6, 3)]
    assert set(search.refused.values()) == {
        "width (6) must be a multiple of heads (4).",
        "width (128) must be a multiple of heads (3).",
    }


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"layer": [1]}, "is not a setting. The nearest valid name is `layers`"),
        ({"dropout": [*[0.1] * 99, 1.5]}, "dropout` is 1.5"),
        ({"hidden": {"low": 8, "high": 64}}, "Add `whole: true`"),
        ({"hidden": {"low": 8, "hihg": 64}}, "odpfa.hidden.hihg.*`high`"),
        ({"clip": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"clip": {"low": 2, "high": 1}}, "low must be below high"),
        ({"clip": 1}, "needs a list"),
        ({"audio": ["bert"]}, "not an extractor of audio"),
        ({"tasks": [["first"]]}, "cannot be searched"),
        ({"heads": [3]}, "no trial: width .* multiple of heads"),
        ({"heads": [4]}, "no trial: it holds only"),
        ({}, "no settings to search"),
    ],
)
def test_a_bad_space_stops_the_plan(plan, space, message):
    with pytest.raises(SettingsError, match=message):
        plan(space, trials=1)


def test_folds_and_a_misspelt_model_are_refused(plan):
    with pytest.raises(SettingsError, match="folds=0"):
        plan(values={"folds": 3})
    with pytest.raises(SettingsError, match="odfpa` names no model"):
        plan(spaces={"odfpa": {"lr": [1]}})


def test_no_job_is_given_a_test_label(plan):
    planner, _ = plan(trials=2)
    planner.save()
    specs = planner.specs.values()
    shared = [load_shared(Examples, s.examples) for s in specs if s.rule == "train"]
    shared += [load_shared(LabelledRows, s.truth) for s in specs if "result" in s.rule]
    assert len(shared) == 6
    assert max(int(row.id[1:]) for one in shared for row in one.rows if row.labels) == 59


def page(folder, *rights):
    """Each trial's seeds get so many of ten rows right."""
    trials = []
    for number, seeds in enumerate(rights):
        answers = [[0] * right + [1] * (10 - right) for right in seeds]
        path = make_result(folder, [0] * 10, answers, name=f"m{number}").path
        values = {"options.x": HOSTILE[number]} if number else {}
        trials.append(Trial(number=number, values=values, to_paste=f"n: {number}\n", result=path))
    fixed = {"settings": ["options.x"], "refused": {}, "budget": 2, "seed": 0}
    return tuning(Search(trials=trials, metric="accuracy", **fixed))


@pytest.mark.parametrize(
    ("rights", "order", "verdict"),
    [
        ([(4, 6), (3, 3), (8, 8)], "201", "gains 30.00 .* more than the seeds vary.* 14.14"),
        ([(5, 5), (4, 8), (3, 3)], "102", "gains 10.00 .* vary by 28.28, so that may be noise"),
        ([(5, 5), (4, 6), (3, 3)], "012", "Keep the current settings"),
        ([(5,), (6,)], "10", "one seed cannot tell.*only 1 of the 2 trials"),
    ],
)
def test_the_page_ranks_the_trials_and_weighs_the_gain(tmp_path, rights, order, verdict):
    document = page(tmp_path, *rights)
    (table,) = document.tables
    assert "".join(row.cells[0][6] for row in table.rows) == order
    assert document.to_paste == f"n: {order[0]}\n"
    assert re.search(verdict, " ".join(table.notes))
    assert cells(table, "trial 0 (current)")["options.x"] == "unset"
    assert not re.search(r"(?<!\\)<img", formats.markdown(document, ""))


@pytest.mark.parametrize("corpus", ["Talks_2", "v1.2", "调查 #1: a"])
def test_what_is_pasted_is_read_back_as_it_was(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw", corpus).mkdir(parents=True)
    words = [*HOSTILE, "no", "None", "1e3", "", "a:\xa0b", "\n```\n", "😀\u2028\x85\u202e", "<<"]
    options = {word: word for word in words} | {"In.Out": {"on": [1e-5, None, True, 2.0], "e": {}}}
    text = as_variant(corpus, "G-tuned", {"base": "G", "lr": 1e-5, "options": options})
    Path("mine.yaml").write_text("models:\n  G: {class: g.py:G}\n" + text, "utf-8")
    found = Project([Path("mine.yaml")]).of(corpus).model("G-tuned").settings
    assert (repr(found.options), found.lr) == (repr(options), 1e-5)
    assert not re.search(r"(?m)^ *```", text)


def test_a_users_model_is_tuned_and_its_winner_pasted(tmp_path):
    probe = {"class": "probe.py:Probe", "epochs": 12, "lr": 0.3, "options": {"note": HOSTILE[0]}}
    space = {"options.Columns": [2], "options.note": [HOSTILE[0]]}
    settings = {"seeds": [0], "precision": "fp32", "models": {"probe": probe}}
    settings["studies"] = {"tuning": {"trials": 1, "spaces": {"all": ONLY_OWN, "probe": space}}}
    project = projects.Project(tmp_path, settings | {"corpora": {"talks": {"split_seed": 0}}})
    write_talks(project)
    (tmp_path / "probe.py").write_text(PROBE)
    project.run("results/talks_probe_tuning.md", "results/report.html")

    best, own = project.table("results/talks_probe_tuning.csv")
    assert (best["Trial"], best["options.Columns"], best["Dev score"]) == ("trial 1", "2", "100.0")
    assert float(own["Dev score"]) < 80
    assert not list(tmp_path.glob("results/*.json"))
    markdown = (tmp_path / "results/talks_probe_tuning.md").read_text()
    pasted = markdown.partition("```yaml\n")[2].partition("```")[0]
    report = (tmp_path / "results/report.html").read_text()
    assert html.unescape(re.findall("<pre>(.*?)</pre>", report, re.DOTALL)[0]) == pasted
    assert "<img src=x" not in report

    with (tmp_path / "config/config.yaml").open("a") as file:
        file.write(pasted)
    left = project.run("-n", "results/talks_probe-tuned.json", "results/talks_probe_tuning.md")
    assert projects.listed(left) == {"features": 1, "result": 1}  # and nothing to train
