"""The worked examples of docs/extending.md, through the real workflow."""

import shutil

import pytest

import affectflow
from affectflow.pipeline.predict.export import export
from projects import FULL, REPO, finished

RUN = ("results/own_gated.json", "--configfile", "examples/settings.yaml")


@pytest.mark.parametrize("name", ["gated.py", "bands.py", "settings.yaml"])
def test_the_manual_shows_the_examples_whole(name):
    source = (REPO / "examples" / name).read_text()
    assert source in (REPO / "docs/extending.md").read_text()
    assert "affectflow." not in source


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_examples_train_rerun_predict_and_export(built, tmp_path, monkeypatch):
    project = built.copy(tmp_path / "project")
    examples = shutil.copytree(REPO / "examples", project.path / "examples")
    monkeypatch.chdir(project.path)
    project.run(*RUN)
    before = affectflow.features("own", "bands")["talk6-0"]
    assert before.shape[1] == 32
    table = "results/own_gated/seed0/predictions.csv"
    first = project.table(table)

    edit(examples / "gated.py", ".tanh()", ".relu()")
    earlier = project.path / "results/own_gated/earlier"
    export(project.path / "results/own_gated/seed0", earlier)
    rules = finished(project.run(FULL, *RUN))
    assert ".tanh()" in (earlier / "code/model/examples/gated.py").read_text()
    assert "train" in rules
    assert not any("features" in rule for rule in rules)
    assert project.table(table) != first
    edit(examples / "bands.py", "np.log(", "np.log10(")
    project.run(*RUN)
    assert affectflow.features("own", "bands")["talk6-0"] == pytest.approx(
        before / 2.3026, abs=0.02
    )

    notes = export(project.path / "results/own_gated/seed0", tmp_path / "model")
    assert len(notes) == 2
    shutil.rmtree(examples)
    shutil.rmtree("work")
    with pytest.raises(affectflow.UserError, match="--trust-code"):
        affectflow.Predictor(tmp_path / "model")
    model = affectflow.Predictor(tmp_path / "model", trust_code=True)
    found = {p.id: p.answers["emotion"] for p in model.predict("raw/own/utterances.csv")}
    for row in project.table(table):
        assert found[row["id"]].label == row["emotion_predicted"]
        happy = float(row["emotion_p_happy"])
        assert found[row["id"]].probabilities["happy"] == pytest.approx(happy, abs=1e-3)
