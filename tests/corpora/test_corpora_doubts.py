"""A hand-made table is read in the plain way, or gets a message that names the cause."""

import random
import re

import pytest
from corpora_kit import reader, save

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.corpora.readers.utterances import read_rows
from affectflow.pipeline.corpora.table import Table
from affectflow.pipeline.errors import CorpusError, SettingsError

MOODS = {"emotion": ["low", "calm", "high"]}


def read(*lines, **options):
    save("\n".join(lines))
    return reader("own", **options).read()


def labelled(labels, /, **options):
    return read("text;emotion", *(f"word {i};{x}" for i, x in enumerate(labels.split())), **options)


def found(corpus):
    return " ".join("|".join(row.labels.get("emotion", "_")) for row in corpus.utterances)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("+ 0 -", {}, "could be a class or mean no label.*row 4, '-'.*corpora.own.labels"),
        ("++ -- – 0", {}, "could be a class.*row 4"),
        ("PA NA neutral", {}, "could be a class or mean no label.*row 3, 'NA'"),
        ("joy ? sad .", {}, "2 rows.*could be a class or mean no label.*row 3"),
        ("joy sad joy/sad sad+joy", {}, "2 rows.*one label or several.*row 4"),
        ("joy sad 2.5", {}, "a decimal as its `emotion`, unlike most.*row 4, '2.5'"),
        ("1 2 " * 20 + "1.5", {}, "a decimal.*row 42.*own.continuous"),
        ("1 2 3 1,2 2,3", {}, "2 rows.*a decimal or several labels.*row 5"),
        ("1e-3 20%", {}, "without the percent sign.*row 2"),
        ("0.5 1,250 3.5", {}, "decimals or thousands.*row 3"),
        ("0.5 1.5 high", {}, "unusable `emotion`.*row 4, 'high'"),
        ("0.5 1.5 1e999", {}, "unusable `emotion`.*row 4"),
        ("a b #REF!", {}, "error as its `emotion`.*row 4"),
        ("1 2 4", {"labels": MOODS}, "row 4, '4'.*from 1 to 3"),
        ("a b " * 6 + "a|b", {}, "several labels.*12 have one.*row 14.*own.multilabel"),
        ("a b " * 50 + "a|b b|a", {}, "2 rows with several labels"),
    ],
)
def test_labels_that_can_be_read_in_two_ways_are_refused(labels, options, message):
    with pytest.raises((CorpusError, SettingsError), match=message):
        labelled(labels, **options)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ("+ 0 -", {"labels": {"emotion": ["+", "0", "-"]}}, "+ 0 -"),
        ("PA NA neutral", {"labels": {"emotion": ["PA", "NA", "neutral"]}}, "PA NA neutral"),
        ("PA NA neutral", {"labels": {"emotion": ["PA", "neutral"]}}, "PA _ neutral"),
        ("1.1 1.2", {"labels": {"emotion": ["1.1", "1.2"]}}, "1.1 1.2"),
        ("1 02 3.0", {"labels": MOODS}, "low calm high"),
        ("0 01 high", {"labels": MOODS}, "low calm high"),
        ("1 01 +1 1.0 -1 \u22121 00 10", {}, "1 1 1 1 -1 -1 00 10"),
        ("01 02", {}, "01 02"),
        ("joy Joy. 'joy' sad 1. 1", {}, "joy joy joy sad 1 1"),
        ("so-so so_so don't don’t", {}, "so_so so_so don’t don’t"),
        ("low. High. ?", {"labels": MOODS}, "low high _"),
        ("pos. neg. a+ a- happy/excited", {}, "pos. neg. a+ a- happy/excited"),
    ],
)
def test_labels_get_the_plain_reading(labels, options, expected):
    corpus = labelled(labels, **options)
    assert (found(corpus), corpus.caveats) == (expected, [])


def test_a_rare_second_label_can_be_declared():
    corpus = labelled("a b " * 6 + "a|b", multilabel=["emotion"])
    assert corpus.tasks["emotion"] == LabelSet(("a", "b"), multilabel=True)


def test_a_rare_class_that_looks_like_a_slip_gets_a_caveat():
    (caveat,) = labelled("happy sad " * 25 + "Hapy happy. mad").caveats
    assert re.search("1 row with a rare class.*row 52, 'Hapy'", caveat)
    assert not labelled("happy unhappy " * 25).caveats


@pytest.mark.parametrize("column", ["participant", "speaker", "group"])
def test_dialogue_numbers_that_restart_with_each_person_are_refused(column):
    lines = [f"P{p},{d},word {p}{d},{'xy'[d % 2]}" for p in range(4) for d in range(3)]
    with pytest.raises(CorpusError, match=f"comes back under another `{column}`.*row 5"):
        read(f"{column},dialogue,text,emotion", *lines)
    one_recording = (f"{line},{line[3]}.wav" for line in lines)
    corpus = read(f"{column},dialogue,text,emotion,audio", *one_recording)
    assert len({row.dialogue for row in corpus.utterances}) == 3


def test_a_scale_of_integers_gets_a_caveat():
    (caveat,) = labelled(" ".join(map(str, range(0, 100, 2)))).caveats
    assert "50 numbers in `emotion` are read as classes" in caveat


@pytest.mark.parametrize(
    "lines",
    [
        ("audio,start,end,emotion", "a,0,1,x", "a,0,1,y", "a,1,2,x", "a,1,2,x"),
        ("id,text,emotion", "1,hi,x", "1,hi,y"),
    ],
)
def test_a_row_for_each_rater_is_refused_unless_a_column_names_them(lines):
    with pytest.raises(CorpusError, match=r"row 3.*as in row 2.*column `rater`"):
        read(*lines)


def test_other_repeats_are_kept():
    corpus = read("audio,emotion", "a,x", "a,x", "b,y")
    assert len(corpus.utterances) == 3
    assert re.search("inputs of an earlier row.*row 3", *corpus.caveats)
    assert not read("text,rater,emotion", "yes,1,x", "no,1,x", "hm,2,x", "yes,2,y").caveats


@pytest.mark.parametrize(
    ("column", "lines"),
    [
        ("dialogue", ("dialogue,text", "d1,a", ",b", ",c", "d2,d", ",e")),
        ("dialogue", ("dialogue,text", "1,a", ",b", "1,c", ",d", "2,e")),
        ("speaker", ("speaker,text", "Ann,a", ",b", "Bo,c", ",d")),
        ("video", ("video,start,text", "a.mp4,0,a", ",2,b")),
    ],
)
def test_a_value_on_the_first_of_its_rows_alone_is_refused_if_the_runs_are_long(column, lines):
    message, notes = f"`{column}` that may be meant for.*row 2.*Repeat it", []
    read_rows(save("\n".join(lines)), notes)
    assert re.search(message, *notes)
    longer = [line for line in lines for _ in range(1 + line.startswith(","))]
    with pytest.raises(CorpusError, match=message):
        read_rows(save("\n".join(longer)))


@pytest.mark.parametrize("column", ["participant", "session"])
def test_a_further_name_on_the_first_of_its_rows_alone_is_refused(column):
    with pytest.raises(CorpusError, match=f"`{column}` that may be meant for.*row 2"):
        read(f"{column},text,emotion", "P1,a,x", ",b,y", ",c,x", "P2,d,x", ",e,y", ",f,y")


def test_turn_numbers_that_run_backwards_get_a_caveat():
    header = "dialogue,Turn No,text,emotion"
    assert not read(header, "1,9,a,x", "2,1,b,y", "1,10,c,x").caveats
    assert re.search("`Turn No` below.*row 3", *read(header, "1,2,a,x", "1,1,b,y").caveats)


@pytest.mark.parametrize("column", ["speaker", "group"])
def test_a_column_may_be_known_here_and_there(column):
    rng = random.Random(0)
    for known in (
        lambda i: not i or rng.random() < 0.4,
        lambda i: i % 2 == 0,
        lambda i: i % 4 == 1,
    ):
        lines = [f"{f'p{i}' * known(i)},word {i},{'xy'[i % 2]}" for i in range(200)]
        assert len(read(f"{column},text,emotion", *lines).utterances) == 200


def test_columns_are_not_fetched_for_each_row(monkeypatch):
    fetched, fetch = [], Table.__getitem__
    monkeypatch.setattr(Table, "__getitem__", lambda *args: fetched.append(1) or fetch(*args))
    labelled("a b " * 500)
    with pytest.raises(CorpusError, match="not after"):
        read("text,end,emotion", *["hi,0,x"] * 1000)
    assert len(fetched) < 200


@pytest.mark.parametrize(("labels", "expected"), [("1 2 1", "calm high calm"), ("1", "calm")])
def test_codes_that_fit_count_from_zero_though_no_row_has_it(labels, expected):
    corpus = labelled(labels, labels=MOODS)
    assert found(corpus) == expected
    assert re.search("count from 0, so 1 is calm", *corpus.caveats)


def test_participants_who_label_the_same_texts_are_raters_and_actors_are_not():
    lines = [f"{p},word {i},{'xy'[(i + p) % 2]}" for i in range(4) for p in range(5)]
    with pytest.raises(CorpusError, match="column `rater`"):
        read("participant,text,emotion", *lines)
    lines = [f"{p},word {i},{x}" for i in range(4) for p in range(5) for x in "xy"]
    assert len(read("actor,text,emotion", *lines).utterances) == 40


def test_columns_that_name_people_and_one_that_counts_them():
    header = "user_handle,volunteer,speaker_label,subjects,speakers,text,emotion"
    corpus = read(header, "a,1,A,s1,2,hi,x", "b,2,B,s2,3,bye,y")
    assert list(corpus.people) == header.split(",")[:4]
    read_rows(corpus.root / "utterances.csv", people=(people := {}))
    assert people == corpus.people


def test_a_dialogue_keeps_its_exact_name():
    names = ["aB3x", "Ab3X", "ab03x", "None", "None"]
    corpus = read("dialogue,text,emotion", *(f"{x},word {i},x" for i, x in enumerate(names)))
    assert [row.dialogue for row in corpus.utterances] == names


def test_rows_without_a_recording_keep_their_order():
    corpus = read("dialogue,start,text,emotion", *(f"1,{x},{x},x" for x in "05926"))
    assert "".join(row.text for row in corpus.utterances) == "05926"
    assert re.search("order is kept", *corpus.caveats)


def test_rows_outside_any_dialogue_can_stand_among_the_others():
    corpus = read("dialogue,text,emotion", "1,a,x", "1,b,y", ",c,x", "2,d,x", "NA,e,y", "NA,f,y")
    assert (len({row.dialogue for row in corpus.utterances}), corpus.caveats) == (5, [])
    corpus = read("dialogue,text,emotion", "1,a,x", "1,b,y", "2,c,x", ",d,y", "3,e,x", "3,f,x")
    assert re.search("may be meant for.*row 4", *corpus.caveats)


def test_a_dialogue_on_one_clock_is_sorted_by_start():
    header = "dialogue,audio,start,end,text,emotion"
    corpus = read(header, "1,a,10,11,c,x", "2,a,1,2,d,x", "1,a,,1,a,y", "1,a,9,10,b,x")
    assert ("".join(row.text for row in corpus.utterances), corpus.caveats) == ("abcd", [])
    assert "".join(row.text for row in read_rows(corpus.root / "utterances.csv")) == "abcd"
    corpus = read(header, "1,a,5,6,a,x", "1,b,0,1,b,y")
    assert ("".join(row.text for row in corpus.utterances), corpus.caveats) == ("ab", [])
    corpus = read(header, "1,a,5,6,a,x", "1,b,0,1,b,y", "1,a,2,3,c,y")
    assert re.search("`start` before.*row 4.*order is kept", *corpus.caveats)


def test_names_get_one_spelling_and_placeholders_name_nobody():
    corpus = read(
        "dialogue,speaker,group,Participant ID,text,emotion",
        "D1,P01,1,s1,a,x",
        "d1,p01,1.0,S01,b,y",
        "d2,NA,NA,NA,c,x",
        "d3,p_1,01,s2,d,y",
    )
    people = corpus.people["Participant ID"]
    assert [(u.dialogue, u.speaker, u.group, people.get(u.id)) for u in corpus.utterances] == [
        ("D1", "P01", "1", "s1"),
        ("d1", "P01", "1", "s1"),
        ("d2", "", "", None),
        ("d3", "P01", "1", "s2"),
    ]


def test_different_names_stay_apart():
    names = ["1_11", "11_1", "1", "-1", "10", "0", "1.1", "1.10", "A+", "A-", "A", "Na", "Nan"]
    assert cells.one_spelling(names) == names
    assert not any(cells.one_spelling(["nan", "NaN", "N/A", "Unknown", "None", "?", "-"]))


@pytest.mark.parametrize(("speakers", "doubted"), [("AABB", True), ("ABAB", False)])
def test_rows_listed_by_microphone_get_a_caveat_but_parts_of_a_recording_do_not(speakers, doubted):
    spans = zip("aabb", speakers, (0, 4, 1, 5), strict=True)
    rows = (f"d,{file}.wav,{who},{at},{at + 1},{'xy'[at % 2]}" for file, who, at in spans)
    caveats = read("dialogue,audio,speaker,start,end,emotion", *rows).caveats
    assert any("a `start` before" in caveat for caveat in caveats) == doubted
