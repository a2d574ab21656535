"""A corpus with continuous and soft labels, through every target that a paper needs."""

import re

import numpy as np
import pytest
import yaml
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, mean_absolute_error
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import affectflow
import miniatures
from affectflow.pipeline.predict import outputs
from projects import FULL, Project

RESULT, SIZE = "results/rated_linear.json", 240
SETTINGS = {
    "seeds": [0, 1],
    "precision": "fp32",
    "tensorboard": True,
    "corpora": {"rated": {"tasks": ["V", "emotion"], "soft": ["emotion"]}},
    "models": {
        "linear": {"tasks": ["V", "emotion"]},
        "heard": {"base": "linear", "modalities": ["audio"]},
        "ridge": {"base": "linear", "tasks": ["V"], "prior_shift": False},
    },
    "studies": {
        "compare": ["linear", "heard"],
        "sweeps": {"heard": {"prior_shift": {"values": [False]}}},
    },
}


def write_corpus(project):
    """Text shows valence, which runs below zero. Sound shows the class, on which raters differ."""
    rng, folder = np.random.default_rng(0), project.path / "raw/rated"
    text, mood = rng.normal(size=(SIZE, 4)), rng.integers(3, size=SIZE)
    valence = 2 * text[:, 0] + rng.normal(-1, 0.7, SIZE)
    votes = (mood[:, None] + (rng.random((SIZE, 3)) < 0.15)) % 3
    rows = [
        {"id": f"u{i}", "split": ("train", "train", "dev", "test")[i // 60], "dialogue": i // 6}
        | {"speaker": "AB"[i % 2], "text": f"n{i} " * (1 + i % 9), "V": round(valence[i], 2)}
        | {f"emotion_rater{k}": "abc"[vote] for k, vote in enumerate(votes[i])}
        for i in range(SIZE)
    ]
    miniatures.write_table(folder / "utterances.csv", rows)
    (folder / "features").mkdir()
    ids, audio = np.array([row["id"] for row in rows]), rng.normal(np.eye(3)[mood], 0.3)
    np.savez(folder / "features/text.npz", ids=ids, features=text.astype("f4"))
    heard = np.arange(SIZE) % 5 > 0
    np.savez(folder / "features/audio.npz", ids=ids[heard], features=audio[heard].astype("f4"))


@pytest.fixture(scope="module")
def rated(once):
    def build(path):
        write_corpus(project := Project(path, SETTINGS))
        studies = ("linear_errors", "linear_robustness", "linear_table", "heard_sweeps")
        targets = [f"results/rated_{name}.md" for name in (*studies, "comparison")]
        project.run(*targets, "results/rated_ridge.json", "results/report.html")

    return Project(once("rated", build))


def column(rows, name, kind=float):
    return np.array([kind(row[name]) for row in rows])


def test_the_scores_are_those_of_the_predictions(rated):
    rows, scores = rated.table("results/rated_linear/seed0/predictions.csv"), rated.json(RESULT)
    y, p, found = column(rows, "V"), column(rows, "V_predicted"), scores["test"]["V"]
    assert p.min() < -1
    assert found["pearson"]["mean"] == pytest.approx(stats.pearsonr(y, p).statistic)
    assert found["mae"]["mean"] == pytest.approx(mean_absolute_error(y, p))
    assert found["ccc"]["mean"] > 0.9
    assert scores["test"]["emotion"]["accuracy"]["mean"] > 70


def test_linear_is_ridge_regression(rated, monkeypatch):
    monkeypatch.chdir(rated.path)
    rows = affectflow.read_corpus("rated").utterances
    x = np.zeros((SIZE, 7))
    for name, columns in (("roberta", slice(4)), ("opensmile", slice(4, 7))):
        found = affectflow.features("rated", name)
        has = np.array([u.id in found for u in rows])
        values = np.array([found[u.id] for u in rows if u.id in found])
        train = values[: has[:120].sum()]
        x[has, columns] = (values - train.mean(0)) / train.std(0)
    card, history = (
        rated.json(f"results/rated_ridge/seed0/{n}.json") for n in ("model", "history")
    )
    y = np.array([float(*u.labels["V"]) for u in rows[:120]])
    ridge = Ridge(history[card["epoch"] - 1]["train"]["penalty"] * 120 / 2).fit(x[:120], y)
    expected = y.mean() + (ridge.predict(x[180:]) - y.mean()) / card["tasks"]["V"]["temperature"]
    found = column(rated.table("results/rated_ridge/seed0/predictions.csv"), "V_predicted")
    assert found == pytest.approx(expected.clip(y.min(), y.max()), abs=0.02)


def test_soft_labels_change_what_is_learnt(rated, tmp_path):
    project = rated.copy(tmp_path / "copy")
    project.run(RESULT, "--config", "corpora.rated.soft=[]")
    hard, soft = (x.json("results/rated_linear/seed0/history.json")[3] for x in (project, rated))
    assert soft["train"]["loss"] > hard["train"]["loss"] + 0.02


def test_tables_give_three_digits_and_the_lowest_error_is_best(rated):
    table = rated.table("results/rated_linear_table.csv")
    assert (
        [row["V MAE best"] for row in table] == [row["V CCC best"] for row in table] == ["0", "1"]
    )
    assert float(table[0]["V MAE p"]) < 0.01
    assert re.search(
        r"\\mathbf\{0\.\d{3}\}", (rated.path / "results/rated_linear_table.tex").read_text()
    )
    compared = rated.command("compare", "rated_heard", "rated_linear")
    assert re.search(r"MAE .* -\d\.\d{3} \[-\d\.\d{3}, -\d\.\d{3}\] \*", compared)
    majority = rated.table("results/rated_comparison.csv")[0]
    assert (majority["V CCC"], majority["V Pearson"]) == ("0.0", "0.0")
    page = (rated.path / "results/report.html").read_text()
    for part in ("A plot. Test: V", "Largest errors: V", "Robustness of", "by slice"):
        assert part in page


def test_each_slice_is_scored_on_its_own_rows(rated):
    rows = rated.table("results/rated_linear/seed0/predictions.csv")
    number = np.array([int(row["id"][1:]) for row in rows])
    y, p = column(rows, "emotion", str), column(rows, "emotion_predicted", str)
    assert all(y) and len(y) == 60
    changed = (number % 6 > 1) & (y != np.roll(y, 2))
    expected = {
        ("Speaker", "B"): number % 2 == 1,
        ("Shift of emotion", "changed"): changed,
        ("Length", "4 to 7 words"): np.isin(number % 9, [3, 4, 5, 6]),
        ("Missing modality", "audio"): number % 5 == 0,
    }
    table = rated.table("results/rated_linear_errors.csv")
    found = {(x["Slice"], x["Value"]): x for x in table if x["table"].endswith("emotion")}
    for key, chosen in expected.items():
        assert int(found[key]["Utterances"]) == chosen.sum()
        f1 = 100 * f1_score(y[chosen], p[chosen], average="weighted")
        assert float(found[key]["w-F1"]) == pytest.approx(f1, abs=1e-3)


def test_robustness_agrees_with_evaluating_without_the_modality(rated, tmp_path):
    table = rated.table("results/rated_linear_robustness.csv")
    found = {(row["Hidden"], row["From utterances"]): row for row in table}
    falling = [float(found["text", f"{share}%"]["V CCC"]) for share in (25, 50, 75, 100)]
    assert falling == sorted(falling, reverse=True)
    assert falling[0] > 0.6 and falling[-1] < 0.2
    assert float(found["text and audio", "100%"]["V CCC"]) == 0
    output = tmp_path / "deaf.json"
    rated.command("evaluate", RESULT, "rated", "-o", output, "--without", "audio")
    scores = rated.json(output)["test"]["emotion"]["weighted_f1"]["mean"]
    assert float(found["audio", "100%"]["emotion w-F1"]) == pytest.approx(scores, abs=1e-3)
    assert scores < 50
    assert re.search(r"w-F1 .* -\d+\.\d\d \[.*\*", rated.command("compare", RESULT, output))


def test_prediction_gives_a_value_with_its_usual_error(rated, tmp_path, monkeypatch):
    monkeypatch.chdir(rated.path)
    model = affectflow.Predictor("results/rated_linear/seed0")
    found = model.predict("raw/rated/utterances.csv")[180:]
    expected = column(rated.table("results/rated_linear/seed0/predictions.csv"), "V_predicted")
    assert [p.answers["V"].value for p in found] == pytest.approx(expected, abs=1e-5)
    assert found[0].answers["V"].error == pytest.approx(
        rated.json(RESULT)["dev"]["V"]["mae"]["mean"]
    )
    labelled = outputs.Predictions("model", "fp32", model.tasks, found, [])
    for name in ("out.csv", "out.html", "out.json"):
        outputs.write(tmp_path / name, None, labelled)
    assert column(rated.table(tmp_path / "out.csv"), "V_predicted") == pytest.approx(
        expected, abs=1e-4
    )
    assert f"V {expected[0]:.2f} ± " in (tmp_path / "out.html").read_text()


def test_tensorboard_reads_the_curves(rated):
    [folder] = rated.path.glob("logs/tensorboard/rated/ridge/*seed-0")
    curve = EventAccumulator(str(folder)).Reload().Scalars("dev/V/ccc")
    expected = [x["dev"]["V"]["ccc"] for x in rated.json("results/rated_ridge/seed0/history.json")]
    assert [point.value for point in curve] == pytest.approx(expected)


def test_a_results_settings_repeat_it_in_a_project_with_other_settings(built, tmp_path):
    others = {"seeds": [3], "models": {"odpfa": {"lr": 0.5, "audio": "wav2vec2"}}, "causal": True}
    project, folder = Project(tmp_path / "elsewhere", others), "results/own_odpfa"
    (project.path / "raw").symlink_to(built.path / "raw")
    text = (built.path / folder / "settings.yaml").read_text()
    (project.path / folder).mkdir(parents=True)
    (project.path / folder / "settings.yaml").write_text(text)
    project.command(*text.splitlines()[1].split()[2:])
    for name in ("seed0/model.safetensors", "seed0/predictions.csv", "settings.yaml"):
        assert (project.path / folder / name).read_bytes() == (
            built.path / folder / name
        ).read_bytes()


def test_a_variants_settings_need_nothing_that_defined_it(rated, tmp_path):
    project = rated.copy(tmp_path / "copy")
    project.run(target := "results/rated_heard--as-ridge.json")
    (project.path / "config/config.yaml").unlink()
    settings = "results/rated_heard--as-ridge/settings.yaml"
    assert "training" not in project.run(FULL, target, "--configfile", settings)
    model = yaml.safe_load((project.path / settings).read_text())["corpora"]["rated"]["models"]
    assert model["heard--as-ridge"]["tasks"] == ["V"]
