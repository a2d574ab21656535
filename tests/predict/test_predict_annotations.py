"""ELAN's and Praat's files become a table, with their tiers as speakers and labels."""

import pytest
from pympi.Elan import Eaf

import miniatures
from affectflow import UserError
from affectflow.pipeline.predict.inputs import Hints, gather
from projects import Project

TIERS = {
    "Ann": [(0.0, 1.0, 'She said "hi"'), (1.0, 2.0, ""), (2.0, 3.0, "[laughs]")],
    "Bø speech": [(0.5, 1.5, "Go  on")],
    "emotion_Ann": [(0.1, 0.9, "joy"), (2.0, 2.2, "sad"), (2.2, 3.0, "calm"), (3.5, 4.0, "sad")],
    "Bø-Emotion": [(0.0, 2.0, "anger")],
    "valence": [(0.0, 1.0, "4.5"), (0.5, 1.5, "2")],
}
ROWS = [
    ("Ann", 'She said "hi"', 0.0, 1.0, {"emotion": ("joy",), "valence": ("4.5",)}),
    ("Bø", "Go on", 0.5, 1.5, {"emotion": ("anger",), "valence": ("2",)}),
    ("Ann", "", 2.0, 3.0, {"emotion": ("calm",)}),
]


def write_praat(path, tiers, encoding="utf-8"):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 4"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, marks) in enumerate(tiers.items(), 1):
        lines += [f"    item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"']
        lines += ["xmin = 0", "xmax = 4", f"intervals: size = {len(marks)}"]
        for i, (start, end, text) in enumerate(marks, 1):
            quoted = text.replace('"', '""')
            lines += [f"intervals [{i}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{quoted}"']
    path.write_text("\r\n".join(f"{line} " for line in lines), encoding)
    return path


def write_elan(path, tiers, media=None):
    file = Eaf()
    for name, marks in tiers.items():
        file.add_tier(name)
        for start, end, text in marks:
            file.add_annotation(name, int(1000 * start), int(1000 * end), text)
    if media:
        file.add_linked_file(f"file:///C:/Elsewhere/{media}", mimetype="audio/x-wav")
    file.to_file(str(path))
    return path


@pytest.fixture
def talk(tmp_path):
    miniatures.write_clip(tmp_path / "talk.wav", "happy", 0, seconds=4)
    return tmp_path / "talk.wav"


def read(*paths, subtitles=(), tiers=()):
    found = gather(paths, Hints(subtitles, tiers=tiers), None)
    return [(u.speaker, u.text, u.audio.start, u.audio.end, u.labels) for u in found.rows], found


def test_elan_finds_its_recording_and_says_what_it_left_out(talk):
    rows, found = read(write_elan(talk.with_name("coded.eaf"), TIERS, "talk.wav"))
    assert rows == ROWS
    assert found.rows[0].audio.path == str(talk)
    assert "1 annotation(s) of `emotion` lie on no utterance" in found.notes[1]
    assert "1 utterance(s) have several values of `emotion`" in found.notes[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_praat_gives_the_same(talk, encoding):
    tiers = {name: marks for name, marks in TIERS.items() if name != "valence"}
    file = write_praat(talk.with_suffix(".TextGrid"), tiers, encoding)
    expected = [(*row[:4], {"emotion": row[4]["emotion"]}) for row in ROWS]
    assert read(file)[0] == read(talk, subtitles=[talk.parent])[0] == expected


def test_dependent_tiers_belong_to_their_roots_participant(talk):
    file = Eaf()
    file.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    for code, name, start, words, feeling in (
        ("A", "Ann", 0, "Hi", "joy"),
        ("B", "Bo", 0, "No", ""),
    ):
        file.add_tier(f"ref@{code}", part=name)
        file.add_annotation(f"ref@{code}", start, 1000, f"{code}001")
        for tier, value in (("tx", words), ("Feeling", feeling)):
            file.add_tier(f"{tier}@{code}", "child", f"ref@{code}", part=name)
            file.add_ref_annotation(f"{tier}@{code}", f"ref@{code}", 500, value)
    file.to_file(str(talk.with_suffix(".eaf")))
    assert read(talk.with_suffix(".eaf"))[0] == [
        ("Ann", "Hi", 0, 1, {"ref": ("A001",), "feeling": ("joy",)}),
        ("Bo", "No", 0, 1, {"ref": ("B001",)}),
    ]


def test_raters_keep_their_own_columns(talk):
    tiers = {"A": [(0, 1, "Hi")], "B": [(2, 3, "No")], "emotion@R3": [(0, 1, "sad")]}
    tiers |= {f"Coder {who} emotion": [(0, 1, "joy"), (2, 3, who)] for who in "AB"}
    first, second = (row[4] for row in read(write_elan(talk.with_suffix(".eaf"), tiers))[0])
    assert list(first) == ["emotion r3", "emotion coder a", "emotion coder b"]
    assert second == {"emotion coder a": ("A",), "emotion coder b": ("B",)}
    write_elan(talk.with_suffix(".eaf"), {"valence": [(0, 2, "4")], "arousal": [(0.02, 1.99, "1")]})
    assert read(talk.with_suffix(".eaf"))[0] == [
        ("", "", 0, 2, {"valence": ("4",), "arousal": ("1",)})
    ]


def test_times_follow_the_recording_that_is_used(talk):
    file = Eaf(
        str(write_elan(path := talk.with_name("coded.eaf"), {"Ann": [(0, 1, "Hi")]}, "talk.wav"))
    )
    miniatures.write_clip(talk.with_name("late.mp4"), "happy", 0, seconds=2)
    file.add_linked_file("late.mp4", mimetype="video/mp4", time_origin=500)
    file.to_file(str(path))
    assert read(path)[0][0][2:4] == (0.5, 1.5)
    assert read(talk, subtitles=[path])[0][0][2:4] == (0, 1)


def test_tiers_names_the_speech_and_labels_alone_are_utterances(talk):
    tiers = {"Ann": [(0, 1, "Hi")], "stance": [(0, 1, "warm")]}
    file = write_praat(talk.with_suffix(".TextGrid"), tiers)
    assert read(file, tiers=["ann"])[0] == [("Ann", "Hi", 0, 1, {"stance": ("warm",)})]
    with pytest.raises(UserError, match=r"no tier `Bo`.*Ann, stance"):
        read(file, tiers=["Bo"])
    write_praat(file, {"emotion": [(1, 2, "joy")]})
    assert read(file)[0] == [("", "", 1, 2, {"emotion": ("joy",)})]


@pytest.mark.parametrize("name", ["talk.eaf", "talk.TextGrid"])
def test_a_damaged_file_is_refused_by_name(talk, name):
    talk.with_name(name).write_text("<half")
    with pytest.raises(UserError, match=rf"{name} cannot be read.*Save it again"):
        read(talk.with_name(name))


def test_transcribe_writes_the_table(talk):
    write_elan(talk.with_suffix(".eaf"), TIERS | {"text@Cy": [(3, 4, "=1+1")]})
    project = Project(talk.parent)
    assert "`emotion` in emotion_Ann, Bø-Emotion" in project.command("transcribe", "talk.eaf")
    table = project.table("utterances.csv")
    assert [(r["speaker"], r["audio"], r["emotion"], r["valence"]) for r in table] == [
        ("Ann", "talk.wav", "joy", "4.5"),
        ("Bø", "talk.wav", "anger", "2"),
        ("Ann", "talk.wav", "calm", ""),
        ("Cy", "talk.wav", "", ""),
    ]
    assert table[3]["text"] == "'=1+1"
    talk.unlink()
    assert "cannot be found" in project.command("transcribe", "talk.eaf", "--force", fails=True)
