"""The report of sixteen models on two corpora, with errors and studies, in a real browser."""

import base64
import re
from urllib.parse import unquote, urlparse

import numpy as np
import pytest

import miniatures
from browser import PAPER, PHONE, browsing, contrast
from projects import Project

pytestmark = pytest.mark.slow

WEAK = {f"deaf-{i}": {"base": "linear", "modalities": ["text"], "epochs": 2 + i} for i in range(14)}
SETTINGS = {
    "seeds": [0, 1],
    "models": WEAK
    | {"linear": {"tasks": ["emotion", "intent"]}, "linear-delta": {"modalities": ["text"]}},
    "studies": {"compare": ["linear", "linear-delta", *WEAK]},
    "corpora": {"small": {"studies": {"compare": ["deaf-0", "deaf-1"]}}},
}


@pytest.fixture(scope="module")
def report(once):
    """Sound shows the emotion well and text hardly. Two test rows have no sound."""

    def build(path):
        project, rng = Project(path, SETTINGS), np.random.default_rng(0)
        for name, size in (("calls", 800), ("small", 160)):
            labels, folder = rng.integers(7, size=size), path / "raw" / name
            rows = [
                {"id": f"u{i}", "split": ("train", "train", "dev", "test")[4 * i // size]}
                | {"dialogue": i // 4, "speaker": f"P{i // 8}", "text": f"Line {i} of the call."}
                | {"emotion": f"feeling-{label}", "intent": ("ask", "tell")[label % 2]}
                for i, label in enumerate(labels)
            ]
            miniatures.write_table(folder / "utterances.csv", rows)
            (folder / "features").mkdir()
            for modality, noise, count in (("text", 1.5, size), ("audio", 0.3, size - 2)):
                features = rng.normal(np.eye(7)[labels], noise).astype("f4")[:count]
                ids = [row["id"] for row in rows[:count]]
                np.savez(folder / f"features/{modality}.npz", ids=ids, features=features)
        studies = (
            "calls_comparison",
            "small_comparison",
            "calls_linear_ablations",
            "calls_linear_robustness",
        )
        project.run(*(f"results/{name}.md" for name in studies), "results/report.html")

    return Project(once("report", build))


def test_it_opens_with_the_answer_and_explains_the_rest(report):
    scores = report.json("results/calls_linear.json")["test"]["emotion"]
    with browsing(report.path / "results/report.html") as page:
        clear, _, close, _ = page.locator(".lead").all_inner_texts()
        assert clear.startswith(
            f"linear leads with {scores['weighted_f1']['mean']:.2f} in test w-F1"
        )
        assert "unlikely to be chance" in clear and "cannot tell" in close
        assert page.locator(".ranking").first.locator(".behind").count() == 15
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        text = page.locator("#c1").inner_text()
        assert "Logistic regression (DELTA's encoders). It reads text" in text
        assert "Train scores" in text and "Each epoch is one penalty" in text
        assert re.search(r"audio\topensmile\ttest\t2\tno audio\tu798, u799", text)
        assert "affectflow run --cores 8 results/calls_linear.json --configfile" in text
        assert page.locator(".pairs li").first.inner_text() == "epochs: 12"

        rows = {x["id"]: x for x in report.table("results/calls_linear/seed0/predictions.csv")}
        for verdict in page.locator(".errors").first.locator(".verdict").all_inner_texts():
            row = rows[verdict.split()[-1]]
            assert f"Labelled {row['emotion']}, predicted {row['emotion_predicted']} at" in verdict
        assert verdict and row["emotion"] != row["emotion_predicted"]

        links = page.locator(".files a").evaluate_all("all => all.map(a => a.href)")
        files = {unquote(urlparse(link).path) for link in links}
        assert {f"{report.path}/results/calls_comparison{x}" for x in (".tex", ".csv")} <= files
        for table in page.locator("#c1 .wide tbody").all():  # as it is pasted
            assert len({line.count("\t") for line in table.inner_text().strip().splitlines()}) == 1

        plot = page.get_by_alt_text("Dev w-F1: intent").first.get_attribute("src")
        ticks = re.findall(r"<!-- ([\d.]+) -->", base64.b64decode(plot.partition(",")[2]).decode())
        assert 50 < max(map(float, ticks)) <= 100


def test_on_a_phone_in_the_dark_and_by_keyboard(report):
    with browsing(report.path / "results/report.html", **PHONE, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator(".lead").first.bounding_box()["y"] < 300
        score = page.locator("#c1 tbody td.number").first.bounding_box()
        assert score["x"] + score["width"] <= 375
        assert contrast(page, ".lead") > 150 and contrast(page, ".soft") > 100
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        assert page.url.endswith("#c1-comparison")
        assert page.locator("nav").bounding_box()["y"] == 0


def test_on_paper_every_column_and_section_is_there(report):
    with browsing(report.path / "results/report.html", **PAPER) as page:
        page.emulate_media(media="print")
        assert page.locator("details:not([open]) .matrix").last.evaluate("x => x.checkVisibility()")
        edges = "all => all.map(x => x.getBoundingClientRect().right)"
        assert max(page.locator("table").evaluate_all(edges)) <= 719
