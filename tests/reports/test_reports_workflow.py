"""`paper` through the real workflow, on corpora whose features are given, and the report."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from reports_kit import HOSTILE

from affectflow.pipeline.reports.document import Difference
from projects import FULL, REPO, Project, finished, listed

SCRIPT = "</p><script>document.title='ran'</script>"
LABELS = [label.partition("\x1b")[0].strip() for label in HOSTILE]
SMALL = {"epochs": 2, "width": 8, "hidden": 8, "lr": 0.01}
OFF = {"enabled": False}
APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X\xff"
SETTINGS = {
    "seeds": [0, 1],
    "precision": "fp32",
    "models": {
        "odpfa": {**SMALL, "feedforward": 8, "reduction": 8, "layers": 1, "dis": 0.01},
        "delta": {**SMALL, "filters": 4, "htbi": {"layers": 1}},
        "linear": {"epochs": 2},
    },
    "studies": {
        "compare": ["delta", "linear"],
        "examine": ["delta"],
        "tables": {
            "delta": {"rivals": ["linear", "delta--no-mdw"], "parameters": True, "time": True},
            "odpfa": {"rivals": ["odpfa--no-dis"]},
        },
        "ablations": {"delta": dict.fromkeys(["no-dfd", "no-iga", "no-htbi"], OFF)},
        "sweeps": {"delta": {f"dfd.{k}": {"values": []} for k in ("orth", "rec", "cyc", "tri")}},
    },
    "corpora": {
        "two_tasks": {
            "studies": {
                "ablations": {"delta": {"first-task": OFF}, "all": {"audio": OFF}},
                "sweeps": {"delta": {"htbi.layers": {"values": [2]}}},
            }
        },
        "folded": {
            "folds": 3,
            "seeds": [0],
            "modalities": ["text"],
            "studies": {
                "compare": ["odpfa"],
                "examine": ["odpfa"],
                "sweeps": {"odpfa": {"dis": {"values": [0.01]}, "rec": {"values": []}}},
            },
        },
    },
}


def write_corpus(project, name, intents):
    rng, rows = np.random.default_rng(0), []
    for i in range(48):
        row = {"id": f"<i>{i}", "dialogue": i // 4, "speaker": f"<u>{i // 4}"}
        row |= {"split": ("train", "train", "dev", "test")[i // 12], "text": f"{SCRIPT} {i}"}
        row |= {"emotion": LABELS[i % 3]}
        rows.append(row | ({"intent": ("ask", "tell", "ask|tell")[i % 3]} if intents else {}))
    project.configure({"corpora": {name: {"labels": {"emotion": LABELS}}}})
    (project.path / f"raw/{name}/features").mkdir(parents=True)
    project.write_table(f"raw/{name}/utterances.csv", rows)
    for modality in ("text", "audio"):
        features = rng.normal(size=(48, 6)).astype("float32")
        path = project.path / f"raw/{name}/features/{modality}.npz"
        np.savez(path, ids=[row["id"] for row in rows], features=features)


@pytest.fixture(scope="module")
def paper(once):
    def build(path):
        project = Project(path, SETTINGS)
        write_corpus(project, "two_tasks", intents=True)
        write_corpus(project, "folded", intents=False)
        (path / "output.txt").write_text(project.run(FULL, "paper"), "utf-8")

    return Project(once("paper", build))


def text(project, path):
    return (project.path / path).read_text("utf-8")


def label_counts(page):
    """Each audit's emotion labels in train."""
    tables = re.findall(r"Labels: emotion.*?</table>", page, re.DOTALL)
    return [list(map(int, re.findall(r'</th><td class="number">(\d+)', t))) for t in tables]


def test_paper_builds_every_study_of_every_corpus_once(paper, tmp_path):
    output = text(paper, "output.txt")
    counts = finished(output)
    studies = [counts[rule] for rule in ("comparison", "table", "ablations", "sweeps")]
    assert studies == [2, 2, 2, 1]  # no sweeps in folds
    # two_tasks: linear on one task and on both, delta, its three ablations and one depth.
    # folded: odpfa and w/o Dis, with a job for each fold.
    assert counts["train"] == 7 + 2 * 3
    assert "Majority class" in output
    with Image.open(paper.path / "results/two_tasks_delta_sweeps.png") as sheet:
        assert sheet.width > 2 * sheet.height  # depth, and the modality weights of both tasks
    assert listed(paper.copy(tmp_path / "copy").run("-n", "paper")) == {}


def test_the_papers_table_has_each_rival_on_both_tasks_with_its_cost(paper):
    linear, *_ = rows = paper.table("results/two_tasks_delta_table.csv")
    assert [row["Model"] for row in rows] == [
        "Logistic regression",
        "DELTA (w/o MDW)",
        "DELTA (ours)",
    ]
    assert int(linear["Parameters"]) == (6 + 6 + 1) * (3 + 2)
    assert all(float(row["Minutes"]) > 0 and row["intent Samples F1"] for row in rows)
    assert "Features for text, audio: imported features. They stand in" in linear["notes"]
    assert "@inproceedings{jiang2026delta," in text(paper, "results/two_tasks_delta_table.bib")
    assert "Cross-validated in 3 folds" in text(paper, "results/folded_odpfa_table.tex")


def test_ablations_say_what_is_left_out_and_what_is_shared(paper):
    two, folded = (
        text(paper, f"results/{n}_ablations.md") for n in ("two_tasks_delta", "folded_odpfa")
    )
    assert "video only (needs video)" in two
    assert "text + audio: The same as the full model" in two
    assert "w/o PA (needs audio or video)" in folded
    assert "Cross-validated in 3 folds" in folded
    rows = paper.table("results/two_tasks_delta_ablations.csv")
    assert [row["table"] for row in rows if "second" in row["Variant"]] == ["Test scores: intent"]


@pytest.mark.parametrize("target", ["dev/folded_odpfa.json", "folded_odpfa_sweeps.md"])
def test_nothing_is_tuned_on_folds(paper, target):
    assert "`--config folds=0`" in paper.run("-n", f"results/{target}", fails=True)


def test_one_task_and_one_modality_leave_delta_nothing_more_to_train(paper, tmp_path):
    output = paper.copy(tmp_path / "copy").run("-n", "results/folded_delta_ablations.md")
    assert listed(output) == {"train": 3, "result": 1, "ablations": 1}  # its three folds


def test_sweeps_show_dev_scores_and_score_no_point_on_test(paper):
    rows = paper.table("results/two_tasks_delta_sweeps.csv")
    assert [row["Value"] for row in rows] == ["1 (current)", "2"]
    point = paper.json("results/dev/two_tasks_delta--htbi-layers-2.json")
    assert "test" not in point
    assert point["provenance"]["settings"]["model"]["htbi"]["layers"] == 2
    expected = point["dev"]["emotion"]["weighted_f1"]["mean"]
    assert float(rows[1]["emotion w-F1"]) == pytest.approx(expected, abs=1e-4)
    assert not list(paper.path.glob("results/*layers*"))


def test_compare_gives_the_tables_interval_and_refuses_other_rows(paper):
    rows = paper.table("results/two_tasks_delta_ablations.csv")
    row = next(row for row in rows if row["Variant"] == "text only")
    points, low, high = (float(row[f"emotion Δ w-F1{end}"]) for end in ("", " low", " high"))
    assert low < high
    output = paper.command("compare", "two_tasks_delta", "results/two_tasks_delta--text.json")
    assert str(Difference(points=points, low=low, high=high)) in output
    refusal = paper.command("compare", "two_tasks_delta", "folded_odpfa", fails=True)
    assert "different rows or splits" in refusal


def test_the_report_follows_the_results_and_trains_nothing(paper, tmp_path):
    project = paper.copy(tmp_path / "copy")
    assert "Out of date" not in text(project, "results/report.html")
    project.configure({"seeds": [5]})
    (project.path / "results/two_tasks_linear.json").unlink()
    (project.path / "results/two_tasks_delta--text.json").unlink()
    (project.path / "results/my_notes.json").write_text("[]")
    for folder in ("results", "results/dev", "results/studies"):
        (project.path / folder / "._two_tasks_delta_sweeps.json").write_bytes(APPLE_DOUBLE)
    shutil.copy(
        paper.path / "results/two_tasks_linear.json", project.path / "results/x_backup.json"
    )
    shutil.rmtree(project.path / "raw/folded")

    assert finished(project.run(FULL, "results/report.html")) == {"report_page": 1}
    page = text(project, "results/report.html")
    assert "two_tasks_linear.json" in text(paper, "results/report.html")
    assert "two_tasks_linear.json" not in page
    assert page.count("Out of date") == 1
    assert "x_backup" not in page
    assert label_counts(page) == label_counts(text(paper, "results/report.html")) != []
    assert listed(project.run("-n", "results/report.html")) == {}


def test_results_of_different_data_never_share_a_table(paper, tmp_path):
    project = paper.copy(tmp_path / "copy")
    rows = project.table("raw/two_tasks/utterances.csv")

    def relabel(choose):
        for row in (row for row in rows if row["split"] == "train"):
            row["emotion"] = choose(row["emotion"])
        project.write_table("raw/two_tasks/utterances.csv", rows)

    relabel(lambda label: LABELS[label == LABELS[0]])
    project.run("results/two_tasks_linear.json")
    relabel(lambda label: LABELS[2])  # which no result has seen
    project.run("results/report.html")

    page = text(project, "results/report.html").partition("<h2>two_tasks</h2>")[2]
    shown = [set(re.findall(r'"row">(delta|linear)<', table)) for table in page.split("<table")]
    assert [names for names in shown if names] == [{"delta"}] * 5 + [{"linear"}] * 4
    assert "made from different data" in page
    assert label_counts(page) == [[8, 8, 8], [16, 8, 0]]
    refusal = project.command("compare", "two_tasks_delta", "two_tasks_linear", fails=True)
    assert "different emotion labels" in refusal


def test_results_of_format_1_are_compared_and_reported(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(REPO / "tests/pipeline/format1", tmp_path / "results")
    assert "w-F1 16.67" in " ".join(project.command("compare", "mine_odpfa", "mine_delta").split())
    project.run("results/report.html")
    page = text(project, "results/report.html")
    for title, count in {
        "Test scores<": 1,
        "Test scores by slice": 3,
        "Test F1 by class": 2,
        "A plot. Training loss": 2,
        "Confusion matrix": 2,
        "Worst errors": 3,
        "labels.scored:": 2,
    }.items():
        assert page.count(title) == count, title
    assert '<td>opensmile</td><td>any</td><td class="number">16</td>' in page


def test_the_report_shows_the_faces_found(built, tmp_path):
    project = built.copy(tmp_path / "copy")
    project.run("results/report.html")
    page = text(project, "results/report.html")
    faces = re.findall(r'src="data:image/jpeg;base64,([^"]+)" alt="A face in ([^"]+)"', page)
    found = project.json("features/own/visextnet.json")
    assert len(faces) == found["counts"]["stored"] > 0
    assert not {name for _, name in faces} & {row["id"] for row in found["missing"]}
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(faces[0][0])))).std() > 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_in_a_browser(paper):
    playwright = pytest.importorskip("playwright.sync_api")
    address, requests, complaints = (paper.path / "results/report.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")

        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert complaints == []
        assert page.locator("script, i, u, img[onerror]").count() == 0
        assert SCRIPT in page.locator(".error .target").first.inner_text()
        assert HOSTILE[0] in page.locator(".matrix th").all_inner_texts()
        assert page.locator("h2").all_inner_texts() == ["folded", "two_tasks"]
        sweep, weights, curves = 1, 2, 3 + 4 + 3 + 4  # two losses, and a score for each task
        drawn = page.evaluate("[...document.images].filter(i => i.naturalWidth).length")
        assert drawn == sweep + weights + curves
        assert page.evaluate(
            "[...document.links].every(a => !a.hash || document.querySelector(a.hash))"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        hidden = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
        one_label = page.locator(".scroll:has(.range)").filter(has_not_text="Micro F1")
        assert set(one_label.evaluate_all(hidden)) == {0}
