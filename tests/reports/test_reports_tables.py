import csv
import io
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from markupsafe import Markup
from reports_kit import DELTA_ENCODERS, HOSTILE, MELD, axis, cells, extractor, make_result
from sklearn.metrics import confusion_matrix

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import write_csv
from affectflow.pipeline.reports import formats, mistakes, published
from affectflow.pipeline.reports.ablations import ablations
from affectflow.pipeline.reports.comparison import comparable, comparison, pair
from affectflow.pipeline.reports.departures import departures
from affectflow.pipeline.reports.document import Document, Score, Variant
from affectflow.pipeline.reports.escaping import one_line
from affectflow.pipeline.reports.result import DataHashes
from affectflow.pipeline.reports.sweeps import advice, sweeps
from affectflow.pipeline.settings.studies import Bootstrap

TRUTH, ANSWERS = [0, 0, 0, 1], [[0, 0, 0, 1], [0, 0, 1, 1]]
WHOLE_MELD = {"reader": "meld", "comparable": True}
AS_IN_DELTAS_PAPER = {
    "model": "delta",
    "tasks": ("emotion", "intent"),
    "protocol": {"reader": "mceiu-en", "comparable": True},
}


def test_a_comparison_worked_by_hand(tmp_path):
    result = make_result(tmp_path, TRUTH, ANSWERS, "ab", prior=[0.3, 0.7])
    summary, by_class = comparison([result]).tables

    assert str(cells(summary, "odpfa")["emotion Acc"]) == "87.50 ± 17.68"
    assert str(cells(by_class, "odpfa")["emotion F1 a"]) == "90.00 ± 14.14"
    assert cells(by_class, "Support")["emotion F1 a"] == 3
    majority = cells(by_class, "Majority class")  # b is the commonest in train, though not in test
    found = [majority[f"emotion {c}"].mean for c in ("F1 a", "F1 b", "Acc", "w-F1", "Macro F1")]
    assert found == pytest.approx([0, 40, 25, 10, 20])


def test_published_rows_are_marked_and_follow_our_class_order(tmp_path):
    result = make_result(tmp_path, TRUTH, ANSWERS, sorted(MELD), protocol=WHOLE_MELD)
    summary, by_class = comparison([result]).tables

    theirs = cells(summary, "OD-PFA")
    assert theirs["Source"] == "published: OD-PFA paper"
    assert theirs["Epoch chosen on test"] == "not stated"
    assert cells(summary, "EmoBERTa (both sides)")["Epoch chosen on test"] == "no"
    assert cells(by_class, "OD-PFA")["emotion F1 anger"] == Score(mean=55.77)
    assert cells(by_class, "Joyful")["emotion F1 fear"] is None
    assert not any("Do not rank" in note for note in summary.notes)


@pytest.mark.parametrize(
    ("reader", "supports", "expected"),
    [
        ("meld", [1256, 281, 50, 208, 402, 68, 345], 65.19),
        ("iemocap", [144, 245, 384, 170, 299, 381], 72.34),
    ],
)
def test_odpfas_published_classes_add_up(reader, supports, expected):
    rows = published.facts("published")["comparison"][reader]["rows"]
    f1 = next(row["f1"] for row in rows if row["name"] == "OD-PFA")
    weighted = sum(a * b for a, b in zip(f1, supports, strict=True)) / sum(supports)
    assert weighted == pytest.approx(expected, abs=0.01)


def test_a_subset_is_not_ranked_and_another_label_set_has_no_published_rows(tmp_path):
    subset = make_result(tmp_path, TRUTH, ANSWERS, MELD, protocol={"reader": "meld"})
    assert all("Do not rank" in " ".join(t.notes) for t in comparison([subset]).tables)
    four = make_result(tmp_path, TRUTH, ANSWERS, protocol={"reader": "iemocap"})
    assert "published" not in {row.kind for row in comparison([four]).tables[0].rows}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"protocol": {"reader": "demo"}}, "does not use this corpus"),
        ({"protocol": {"reader": "mceiu-en"}}, "the rows or the split"),
        ({"protocol": {"reader": "mceiu-en", "comparable": True, "folds": 5}}, "the split"),
        ({"extractors": {"text": DELTA_ENCODERS["text"]}}, "no audio or video"),
        ({"tasks": ["intent"]}, "it predicts intent"),
        (
            {
                "extractors": DELTA_ENCODERS
                | {"video": extractor("swin", "video", "VideoSwin", "x/y")}
            },
            "video from x/y in place of Video Swin",
        ),
    ],
)
def test_each_departure_rules_out_a_reproduction(tmp_path, change, reason):
    faithful = departures(make_result(tmp_path, TRUTH, ANSWERS, **AS_IN_DELTAS_PAPER))
    assert "reproduction" not in faithful.source + faithful.note
    found = departures(make_result(tmp_path, TRUTH, ANSWERS, **AS_IN_DELTAS_PAPER | change))
    assert found.source == "ours, not a reproduction"
    assert reason in found.note


def test_changed_settings_are_listed(tmp_path):
    changes = {"htbi": {"layers": 3}}
    found = departures(make_result(tmp_path, TRUTH, ANSWERS, **AS_IN_DELTAS_PAPER, changes=changes))
    assert found.source == "ours, other settings"
    assert "htbi.layers 3 (theirs 4)" in found.note


@pytest.mark.parametrize("reader", ["meld", "iemocap"])
def test_odpfa_paper_has_the_settings_that_results_are_held_against(tmp_path, reader):
    result = make_result(tmp_path, TRUTH, ANSWERS, model="odpfa-paper", protocol={"reader": reader})
    assert "Settings that differ" not in departures(result).note


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ([[4, 6], [4, 6]], "keep 1. No other value"),
        ([[4, 6], [5, 7]], "keep 1. 2 gains 10.00 in dev Acc, and the seeds vary by 14.14"),
        ([[4, 6], [6, 8]], "prefer 2 to 1. 2 gains 20.00"),
        ([[4], [9]], "one seed cannot tell"),
    ],
)
def test_a_sweep_prefers_a_value_only_beyond_the_seeds_deviation(tmp_path, right, expected):
    results = [
        make_result(tmp_path, [0] * 10, [[0] * n + [1] * (10 - n) for n in seeds], name=f"m{i}")
        for i, seeds in enumerate(right)
    ]
    assert expected in advice(results[0], axis(results))


def test_confusion_and_the_most_confident_errors(tmp_path):
    truth, answers = (
        [0, 1, 2, 2, 0, 1],
        [[0, 2, 1, 2, 0, 1], [0, 2, 1, 0, 0, 1], [0, 1, 1, 2, 0, 1]],
    )
    result = make_result(tmp_path, truth, answers, dialogues=[0, 0, 1, 1, 1, 2])
    found = result.answers("emotion")

    expected = sum(confusion_matrix(truth, seed) for seed in answers) / 3
    assert mistakes.confusion(found, 3) == pytest.approx(expected)
    errors = mistakes.worst_errors(result, "emotion", found)
    assert [(e.row.id, e.predicted, e.seeds) for e in errors] == [
        ("-2", ["b"], 3),
        ("-1", ["c"], 2),
        ("-3", ["a"], 1),
    ]
    assert [turn.id for turn in errors[0].turns] == ["-2", "-3"]


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_errors_are_those_of_the_decided_labels(tmp_path, multilabel):
    """Both rows are likeliest a, but b is so rare in train that the shift decides for it."""
    shifted = {"prior": [0.99, 0.01], "card": {"shift": 1}, "multilabel": multilabel}
    result = make_result(tmp_path, [0, 1], [[0, 0]], "ab", **shifted)
    errors = mistakes.worst_errors(result, "emotion", result.answers("emotion"))
    assert [(e.row.id, e.predicted) for e in errors] == [("-0", ["b"])]


@pytest.fixture
def hostile(tmp_path):
    """Every kind of cell and note, with names that are syntax in some format."""
    full = make_result(tmp_path, TRUTH, ANSWERS, HOSTILE, caveats=["A subset: 4% of it."])
    other = make_result(tmp_path, TRUTH, [[1] * 4] * 2, HOSTILE, name="b", caveats=full.caveats)
    variants = [Variant(name="v", title=title, result=other.path) for title in [*HOSTILE, "a|b"]]
    document = comparison([full, other])
    return document.replace(
        tables=document.tables + ablations(full, variants, {}, Bootstrap()).tables
    )


def test_markdown_keeps_text_as_text(hostile):
    html = MarkdownIt().enable("table").render(formats.markdown(hostile, ""))
    structure = {"h1", "h2", "p", "blockquote", "ul", "li", "table", "thead", "tbody", "tr"}
    assert set(re.findall(r"<(\w+)", html)) == structure | {"th", "td"}
    found = [Markup(cell).unescape() for cell in re.findall(r"<td[^>]*>(.*?)</td>", html)]
    assert {*map(one_line, HOSTILE), "a|b"} <= set(found)


def test_csv_has_numbers_no_formulas_and_caveats_on_every_line(hostile, tmp_path):
    write_csv(tmp_path / "table.csv", *formats.spreadsheet(hostile))
    rows = list(csv.DictReader(io.StringIO((tmp_path / "table.csv").read_text("utf-8"))))
    variant = next(row for row in rows if row["Variant"] == f"'{HOSTILE[1]}")
    assert float(variant["emotion Δ Acc"]) == 25 - 87.5
    assert float(variant["emotion Δ Acc low"]) == -100
    assert all("A subset" in row["notes"] for row in rows)


def test_the_terminal_gets_the_caveats_and_no_control_characters(hostile):
    text = formats.terminal(hostile, hostile.tables[1])
    assert "A subset" in text
    assert "高兴" in text
    assert "\x1b" not in text


def test_a_document_survives_json(hostile):
    assert Document.model_validate_json(hostile.model_dump_json()) == hostile


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_the_caveats_under_each_table(hostile, tmp_path):
    meld = make_result(tmp_path, TRUTH, ANSWERS, MELD, protocol=WHOLE_MELD, name="meld")
    hostile.tables.extend(comparison([meld]).tables + ablations(meld, [], {}, Bootstrap()).tables)
    source = formats.latex(hostile)
    (tmp_path / "table.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert source.count(r"A subset: 4\% of it.") == len(hostile.tables)
    assert source.count(r"\end{document}") == 1


def test_a_sweep_advises_and_says_how_small_dev_is(tmp_path):
    results = [make_result(tmp_path, [0] * 4, [[said] * 4] * 2, name=f"m{said}") for said in (1, 0)]
    notes = " ".join(sweeps(results[0], [axis(results)], {}, []).tables[0].notes)
    for sentence in ("prefer 2 to 1", "No test label was read", "Dev has only 4 labels"):
        assert sentence in notes


def test_results_without_hashes_share_a_table_unless_their_test_rows_differ(tmp_path):
    results = [
        make_result(tmp_path, TRUTH, ANSWERS, name="one"),
        make_result(tmp_path, [0, 0, 1, 1], ANSWERS, name="relabelled"),
        make_result(tmp_path, TRUTH, ANSWERS, name="two", tasks=("emotion", "intent")),
        make_result(tmp_path, TRUTH, ANSWERS, name="folded", protocol={"folds": 3}),
    ]
    groups = [[result.model for result in group] for group in comparable(results)]
    assert groups == [["one", "two"], ["relabelled"], ["folded"]]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"split": "other"}, "rows or splits"),
        ({"labels": {"emotion": "other"}}, "emotion labels"),
        ({"inputs": {"text": "t", "audio": "other"}}, "audio"),
    ],
)
def test_results_of_different_data_are_kept_apart(tmp_path, change, difference):
    """What only one of two results reads, a task or a modality, is no difference."""
    data = DataHashes(split="s", labels={"emotion": "e"}, inputs={"text": "t", "audio": "a"})
    narrower = data.replace(labels={"emotion": "e", "intent": "i"}, inputs={"text": "t"})
    a, b, c = (
        make_result(tmp_path, TRUTH, ANSWERS, name=name, data=hashes)
        for name, hashes in {"a": data, "b": data.replace(**change), "c": narrower}.items()
    )
    assert comparable([a, b, c]) == [[a, c], [b]]
    with pytest.raises(UserError, match=f"different {difference}, so"):
        pair(a, b, Bootstrap())
