import csv
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from corpora_kit import contents, load, real, tar
from PIL import Image

import miniatures
from affectflow.pipeline.corpora.readers.synthetic import SIDE, write_media
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.media import pictures
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.settings import VideoSettings

ROOT = Path("raw/iemocap")
SESSION1 = ROOT / "IEMOCAP_full_release/Session1"


def test_the_real_ids_give_the_published_counts():
    data = real("iemocap")
    listed = (data / "xxx_as_happy.txt").read_text().split()
    for row in csv.DictReader((data / "dialogues.csv").read_text().splitlines()):
        dialogue, agreed = row["dialogue_id"], int(row["n_official6"])
        turns = [(id_[-4:], "xxx") for id_ in listed if id_[:-5] == dialogue]
        turns += [
            (f"{'FM'[index % 2]}{500 + index}", "neu" if index < agreed else "xxx")
            for index in range(int(row["n_all"]) - len(turns))
        ]
        miniatures.iemocap_dialogue(ROOT, dialogue, turns)

    for options, sizes, comparable in (
        ({}, (5163, 647, 1623), True),
        ({"dev": "dialogxl"}, (4830, 980, 1623), True),
        ({"dev": "session2"}, (4454, 1356, 1623), False),
        ({"label_set": "official"}, (5112, 646, 1622), False),
    ):
        corpus = load("iemocap", **options)
        counts = Counter(row.split for row in corpus.utterances)
        assert (counts["train"], counts["dev"], counts["test"]) == sizes
        assert corpus.protocol.comparable == comparable
        assert len({row.dialogue for row in corpus.utterances}) == 151
    assert len({row.speaker for row in corpus.utterances}) == 10
    assert {row.group for row in corpus.utterances} == {f"Session{n}" for n in range(1, 6)}


@pytest.mark.parametrize(
    ("label_set", "expected"),
    [
        ("conventional", ["neutral", "happy", "angry", "frustrated", "excited", "happy"]),
        ("official", ["neutral", "happy", "angry", "frustrated", "excited"]),
        ("four", ["neutral", "happy", "angry", "happy"]),
    ],
)
def test_label_sets_in_the_order_of_the_transcription(label_set, expected):
    miniatures.iemocap(ROOT)
    corpus = load("iemocap", label_set=label_set)
    first = [row for row in corpus.utterances if row.dialogue == "Ses01F_impro03"]
    assert [row.labels["emotion"][0] for row in first] == expected
    assert [row.speaker for row in first[:2]] == ["James", "Mary"]
    assert "Ses02M_script01_1_F007" not in {row.id for row in corpus.utterances}
    assert corpus.protocol.label_set == label_set
    assert label_set in corpus.caveats[0]


def test_what_is_not_scored_is_counted_and_can_be_context():
    miniatures.iemocap(ROOT)
    corpus = load("iemocap", other_turns="context")
    assert Counter(bool(row.labels) for row in corpus.utterances) == {True: 26, False: 4}
    assert corpus.notes == [
        "Not scored: 5 transcription lines without a label.",
        "Not scored: 5 transcription lines without an id.",
        "Not scored: 4 utterances outside the conventional label set.",
    ]


def test_each_speaker_gets_their_own_side():
    miniatures.iemocap(ROOT)
    frame = miniatures.pair(*(Image.new("RGB", (SIDE, SIDE), colour) for colour in ("red", "blue")))
    for path in ROOT.rglob("*.avi"):
        write_media(path, [frame] * 40, fps=miniatures.NTSC)
    clips = {row.id: row.video for row in load("iemocap").utterances}
    for id_, colour in {
        "Ses01F_impro03_F000": "red",
        "Ses01F_impro03_M000": "blue",
        "Ses02M_script01_1_F000": "blue",
        "Ses02M_script01_1_M000": "red",
    }.items():
        ((_, item),) = read_frames(clips[id_].path, [clips[id_]], VideoSettings())
        red, _, blue = np.asarray(pictures.unpack(item.data)[0]).mean(axis=(0, 1))
        assert (red > 150, blue > 150) == (colour == "red", colour == "blue")


def test_an_absent_video_is_expected_unless_all_are_absent():
    miniatures.iemocap(ROOT)
    before = load("iemocap").utterances
    shutil.rmtree(SESSION1 / "dialog/avi")
    shutil.rmtree(SESSION1 / "sentences")
    assert load("iemocap").utterances == before
    for path in ROOT.rglob("*.avi"):
        path.unlink()
    corpus = load("iemocap")
    assert {row.video for row in corpus.utterances} == {None}
    assert "no AVI" in corpus.notes[-1]


def test_the_archive_gives_only_what_is_needed():
    miniatures.iemocap(Path("plain"))
    members = {f"./{name}": data for name, data in contents(Path("plain")).items()}
    members["./IEMOCAP_full_release/Session1/dialog/wav/Ses01F_impro03.wav"] = b"whole dialogue"
    ROOT.mkdir(parents=True)
    (ROOT / "IEMOCAP_full_release.tar.gz").write_bytes(tar(members))
    corpus = load("iemocap")
    assert len(corpus.utterances) == 26
    assert all(Path(c.path).is_file() for row in corpus.utterances for c in (row.audio, row.video))
    assert len(contents(Path("work"))) == 5 * (2 + 1 + 6)
    assert "17,695,884,032" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("folder", "old", "new", "message"),
    [
        ("EmoEvaluation", "\thap\t", "\tjoy\t", "line 3 has the unknown label 'joy'"),
        ("EmoEvaluation", "_F001", "_F000", "line 7 has the duplicate id"),
        ("EmoEvaluation", "[0.6000 - ", "[0.6000 ", "line 3 is not"),
        ("transcriptions", "_F001", "_F000", "duplicate id Ses01F_impro03_F000 at line 6"),
        ("transcriptions", "_F001", "_F099", "lacks 1 labelled.*_F001"),
    ],
)
def test_a_bad_file_names_its_line(folder, old, new, message):
    miniatures.iemocap(ROOT)
    path = SESSION1 / f"dialog/{folder}/Ses01F_impro03.txt"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CorpusError, match=f"{folder}/Ses01F_impro03.txt.*{message}"):
        load("iemocap")
