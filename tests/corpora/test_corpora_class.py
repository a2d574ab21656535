"""A reader that a user wrote, named by `class` in the settings."""

import json
from pathlib import Path

import pytest

import affectflow
from affectflow.pipeline.corpora.corpus import SPLITS, LabelSet
from affectflow.pipeline.errors import CorpusError, SettingsError
from projects import Project

READER = """
import json

from affectflow import Reader, Utterance


class Chats(Reader):
    how_to_get = "Export chats.json from the app."
    options = {"label": "mood", "shout": False}

    def read(self):
        if not (file := self.find("chats.json")):
            return None
        return self.corpus(
            Utterance(
                id=line["id"],
                split=line.get("split", ""),
                dialogue=line.get("chat", ""),
                group="",
                text=line["text"].upper() if self.options["shout"] else line["text"],
                labels={"emotion": line.get(self.options["label"])},
            )
            for line in json.loads(file.read_text())
        )


class Unrelated:
    pass
"""
LINES = [
    {"id": f"u{i}", "chat": f"c{i % 10}", "text": f"hi {i}", "mood": "ab"[i // 10], "stars": i % 3}
    for i in range(20)
]


def chats(lines=LINES, **settings):
    Path("readers.py").write_text(READER)
    Path("raw/chats").mkdir(parents=True, exist_ok=True)
    Path("raw/chats/chats.json").write_text(json.dumps(lines))
    return Project(Path.cwd(), {"corpora": {"chats": {"class": "readers.py:Chats", **settings}}})


def test_it_gets_its_options_a_drawn_split_and_an_audit():
    project = chats(options={"shout": True})
    corpus = affectflow.read_corpus("chats")
    assert [row.text for row in corpus.utterances[:3]] == ["HI 0", "HI 10", "HI 1"]
    assert corpus.tasks == {"emotion": LabelSet(("a", "b"))}
    assert {row.split for row in corpus.utterances} == set(SPLITS)
    assert len({(row.dialogue, row.split) for row in corpus.utterances}) == 10
    assert corpus.protocol.reader == "readers.py:Chats"
    words = " ".join(project.command("check", "chats").split())
    assert "utterances 14 2 4" in words
    assert "Drawn split" in words


def test_a_label_may_be_a_number_a_list_or_absent_and_a_row_may_have_no_dialogue():
    stars = [0, [0, 1], None, 1, 0, 1]
    lines = [
        {"id": f"u{i}", "split": SPLITS[i % 3], "text": "hi", "stars": label}
        for i, label in enumerate(stars)
    ]
    chats(lines, options={"label": "stars"})
    corpus = affectflow.read_corpus("chats")
    assert corpus.tasks == {"emotion": LabelSet(("0", "1"), multilabel=True)}
    assert [row.labels.get("emotion") for row in corpus.utterances[:3]] == [
        ("0",),
        ("0", "1"),
        None,
    ]
    assert [row.dialogue for row in corpus.utterances] == [line["id"] for line in lines]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"shuot": True}}, "`corpora.chats.options.shuot` is not an option.*`shout`"),
        ({"shout": True}, "`corpora.chats.shout` is not a setting"),
        ({"class": "readers.py:Unrelated"}, "derives from affectflow.Reader"),
        ({"class": "absent.py:Chats"}, "neither a file nor an installed module"),
        ({"path": "elsewhere"}, "elsewhere does not exist.*Export chats.json"),
        ({"options": {"label": "absent"}}, "No utterance of chats has a label"),
        ({"labels": {"emotion": ["a", "c"]}}, "lacks the `emotion` label 'b'"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    chats(**settings)
    with pytest.raises((CorpusError, SettingsError), match=message):
        affectflow.read_corpus("chats")


def test_check_refuses_an_unknown_option_without_a_traceback():
    output = chats(options={"shuot": True}).command("check", "chats", fails=True)
    assert output.startswith("error: `corpora.chats.options.shuot`")


@pytest.mark.parametrize(
    ("corpus", "key", "value"),
    [
        ("iemocap", "test_cuts", "plain"),
        ("meld", "label_set", "four"),
        ("calls", "split_file", "split.csv"),
        ("calls", "options", {"shout": True}),
        ("chats", "table", "chats.csv"),
    ],
)
def test_a_reader_refuses_the_settings_of_another(corpus, key, value):
    chats().configure({"corpora": {corpus: {key: value}}})
    with pytest.raises(SettingsError, match=f"`corpora.{corpus}.{key}` is not a setting of this"):
        affectflow.read_corpus(corpus)
