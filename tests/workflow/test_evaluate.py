"""`affectflow evaluate`: a result's models on their own corpus, and on others."""

from pathlib import Path

import numpy as np
import pytest
from workflow_kit import Study

import miniatures
from affectflow import Clip, Corpus, UserError, Utterance
from affectflow.pipeline.cache.contents import Contents
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.evaluate.matching import match
from affectflow.pipeline.evaluate.seen import seen
from affectflow.pipeline.predict.destinations import check_evaluation
from affectflow.pipeline.training.card import TaskCard
from projects import Project


def same_scores(project, a, b):
    ours, theirs = project.json(a)["test"], project.json(b)["test"]
    return ours == theirs and len(ours) > 0


def test_its_own_corpus_gives_the_runs_scores_with_or_without_the_cache(built, tmp_path):
    project = built.copy(tmp_path / "copy")
    project.command("evaluate", "own_odpfa", "own", "-o", "cached.json")
    assert same_scores(project, "cached.json", "results/own_odpfa.json")
    assert not (project.path / "work/evaluation").exists()
    (project.path / "work").rename(project.path / "gone")
    project.command("evaluate", "own_odpfa", "own", "-o", "anew.json")
    expected = project.table("results/own_odpfa/seed0/predictions.csv")
    for found, row in zip(project.table("anew/seed0/predictions.csv"), expected, strict=True):
        assert found["id"] == row["id"]
        assert float(found["emotion_p_happy"]) == pytest.approx(
            float(row["emotion_p_happy"]), abs=1e-4
        )
    made = {path: path.stat().st_mtime_ns for path in project.path.glob("work/evaluation/*")}
    project.command(
        "evaluate", "own_odpfa", "own", "-o", "anew.json", "--force", "--without", "video"
    )
    assert len(made) == 3
    assert made == {
        path: path.stat().st_mtime_ns for path in project.path.glob("work/evaluation/*")
    }
    assert project.json("anew.json")["missing"]["video"] == 8


@pytest.fixture(scope="module")
def talks(once):
    def build(path):
        Study.new().write(path).run("results/talks_linear.json")

    return Project(once("evaluated", build))


def test_another_corpus_is_scored_on_shared_classes_and_unseen_rows(talks, tmp_path):
    project = talks.copy(tmp_path / "copy")
    names = {"neutral": "Neutral", "happy": "joy", "angry": "anger"}
    rows = []
    for i, split in enumerate(["train"] * 4 + ["dev"] + ["test"] * 9):
        mood = miniatures.MOODS[i % 3]
        miniatures.write_clip(project.path / f"raw/other/c{i}.wav", mood, 100 + i, 1.4)
        label = "fear" if i in (3, 5) else names[mood]
        rows.append({"id": f"c{i}", "split": split, "audio": f"c{i}.wav", "emotion": label})
    (project.path / "raw/other/c6.wav").write_bytes(
        (project.path / "raw/talks/u0.wav").read_bytes()
    )
    project.write_table("raw/other/utterances.csv", rows)
    command = "evaluate", "talks_linear", "other", "-o", "results/other.json", "--trust-code"
    assert "Pair two or more" in project.command(*command, fails=True)
    output = project.command(*command, "--labels", "anger=angry", "Happy=joy")
    assert "1 of the 9 test utterances of other occur in the train or dev split of talks" in output
    found = project.json("results/other.json")
    assert (found["evaluation"]["seen"], found["counts"]) == (["c6"], {"test": 7})
    assert found["evaluation"]["unshared"] == {"emotion": {"fear": 1}}
    assert found["test"]["emotion"]["support"] == {"angry": 2, "happy": 3, "neutral": 2}
    assert found["test"]["emotion"]["accuracy"]["mean"] == 100

    (project.path / "raw/talks").rename(project.path / "moved")
    command = (*command, "--labels", "anger=angry,happy=joy", "--force")
    assert "own corpus is needed" in project.command(*command, fails=True)
    assert "may have been trained on" in project.command(*command, "--allow-overlap")


def test_folds_score_their_own_rows(talks, tmp_path):
    project = talks.copy(tmp_path / "copy")
    project.run("results/talks_linear.json", "--config", "folds=3")
    project.command("evaluate", "talks_linear", "talks", "-o", "again.json", "--trust-code")
    assert same_scores(project, "again.json", "results/talks_linear.json")
    assert project.json("again.json")["counts"] == {"test": 30}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("results/talks_linear.json", "place of a trained result"),
        ("raw/talks/scores.json", "inside raw/"),
        ("scores.csv", "End scores.csv in .json"),
    ],
)
def test_it_replaces_no_result_and_no_data(talks, monkeypatch, name, message):
    monkeypatch.chdir(talks.path)
    with pytest.raises(UserError, match=message):
        check_evaluation(Path(name), force=True)


def card(*names, multilabel=False, **more):
    prior = [1 / len(names)] * len(names)
    return TaskCard(names=names, multilabel=multilabel, prior=prior, **more)


def test_merged_classes_add_up_and_an_unshared_one_is_never_chosen():
    ours = card("happy", "excited", "sad", "frustrated")
    theirs = {"Emotion": LabelSet(("joy", "sadness", "fear"))}
    pairs = [("happy", "joy"), ("joy", "excited"), ("sadness", "sad")]
    [found] = match({"emotion": ours}, theirs, [], pairs).values()
    assert found.card.names == ("happy+excited", "sad")
    assert [found.label((x,)) for x in ("joy", "fear")] == [("happy+excited",), ()]
    decided = found.decide(ours, np.array([[0.15, 0.15, 0.2, 0.5]]))
    assert decided.labels.tolist() == [0]
    assert decided.probabilities[0] == pytest.approx([0.6, 0.4])


def test_a_pair_of_tasks_beats_a_name_and_one_task_may_be_left_out():
    theirs = dict.fromkeys(["feeling", "emotion", "intent"], LabelSet(("a", "b")))
    found = match(
        {"emotion": card("a", "b"), "intent": card("x", "y")}, theirs, [("emotion", "feeling")], []
    )
    assert {task: x.theirs for task, x in found.items()} == {"emotion": "feeling"}


@pytest.mark.parametrize(
    ("theirs", "tasks", "labels", "message"),
    [
        ({"mood": LabelSet(("a", "b"))}, [], [], "--tasks"),
        ({"emotion": LabelSet(continuous=True)}, [], [], "gives classes.*has continuous values"),
        ({"mood": LabelSet(("a", "b"))}, [("mood", "emotion")], [("a", "c")], "names `c`"),
    ],
)
def test_what_cannot_be_matched_is_refused(theirs, tasks, labels, message):
    with pytest.raises(UserError, match=message):
        match({"emotion": card("a", "b")}, theirs, tasks, labels)


def corpus(name, dialogues):
    turns = [(str(d), x) for d, said in enumerate(dialogues) for x in said]
    rows = [
        Utterance(f"{name}{i}", "", d, d, **{"audio" if isinstance(x, Clip) else "text": x})
        for i, (d, x) in enumerate(turns)
    ]
    return Corpus(name, Path(), rows, {}), rows


def test_seen_rows_are_found_however_they_are_cut_and_spelt(tmp_path):
    (tape := tmp_path / "a.wav").write_bytes(b"sound")
    (copy := tmp_path / "b.wav").write_bytes(b"sound")
    script = [["Kids are talking by the door."]] * 4
    scene = ["I left the keys in the blue car.", "You did?", "And the dog ate every one of them!"]
    source = corpus("s", [scene, ["Yeah."], [Clip(str(tape), 10, 12)], *script])
    recut = [
        "i left the keys in the blue car -- you did",
        "Oh.",
        "Yes. And the dog ate every one of them",
    ]
    others = [["Yeah.", "Nobody has ever said this line before."], script[0]]
    clips = [[Clip(str(copy), 11, 15)], [Clip(str(copy), 12, 15)]]
    target = corpus("t", [[*recut, scene[0]], *others, *clips])
    assert seen(*source, *target, Contents(remember=False)) == {"t0", "t1", "t2", "t3", "t7"}


@pytest.mark.parametrize(("copies", "expected"), [(8, 8), (9, 10)])
def test_short_lines_count_as_seen_where_nearly_all_the_others_are(copies, expected):
    lines = [[f"I left the keys in the {letter * 4} car."] for letter in "abcdefghi"[:copies]]
    dialogues = [*lines, ["Oh!"]]
    found = seen(*corpus("s", dialogues), *corpus("t", dialogues), Contents(remember=False))
    assert len(found) == expected
