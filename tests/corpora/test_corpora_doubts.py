"""A hand-made table is read in the plain way, or gets a message that names the cause."""

import re

import pytest
from corpora_kit import reader, save

from affectflow.pipeline.corpora import cells
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.corpora.readers.utterances import read_rows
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
        ("1.0 2.5 3", {}, "decimal.*row 3, '2.5'.*Continuous"),
        ("-0,25 1 .5", {}, "2 rows with a decimal"),
        ("1e-3 20%", {}, "2 rows with a decimal"),
        ("a b #REF!", {}, "error as its `emotion`.*row 4"),
        ("1 2 1", {"labels": MOODS}, "from 0 or from 1.*row 2"),
        ("1 2 4", {"labels": MOODS}, "row 4, '4'.*from 1 to 3"),
        ("a b " * 6 + "a|b", {}, "several labels.*12 have one.*row 14.*own.multilabel"),
        ("a b " * 50 + "a|b b|a", {}, "2 rows with several labels"),
        ("a b", {"multilabel": ["mood"]}, "multilabel` names `mood`"),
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
    ],
)
def test_labels_get_the_plain_reading(labels, options, expected):
    corpus = labelled(labels, **options)
    assert (found(corpus), corpus.caveats) == (expected, [])


def test_a_rare_second_label_can_be_declared():
    corpus = labelled("a b " * 6 + "a|b", multilabel=["emotion"])
    assert corpus.tasks["emotion"] == LabelSet(("a", "b"), multilabel=True)


def test_a_scale_of_integers_gets_a_caveat():
    (caveat,) = labelled(" ".join(map(str, range(0, 100, 2)))).caveats
    assert "50 numbers in `emotion` are read as classes" in caveat


@pytest.mark.parametrize(
    "lines",
    [
        ("audio,start,end,emotion", "a,0,1,x", "a,0,1,y", "a,1,2,x", "a,1,2,x"),
        ("audio,Coder ID,emotion", "a,1,x", "a,2,x", "b,1,y", "c,1,y", "d,1,y", "e,1,y"),
        ("text,annotator,emotion", "hi,1,x", "hi,2,x", "bye,1,y", "bye,2,y"),
        ("id,text,emotion", "1,hi,x", "1,hi,y"),
    ],
)
def test_a_row_for_each_rater_is_refused(lines):
    with pytest.raises(CorpusError, match=r"row 3.*as in row 2.*Several ratings"):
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
def test_a_value_on_the_first_of_its_rows_alone_is_refused(column, lines):
    with pytest.raises(CorpusError, match=f"`{column}` that may be meant for.*row 2.*Repeat it"):
        read_rows(save("\n".join(lines)))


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
        ("D1", "P01", "1", "s1"),
        ("d2", "", "", None),
        ("d3", "P01", "1", "s2"),
    ]


def test_different_names_stay_apart():
    names = ["1_11", "11_1", "1", "-1", "10", "0", "1.1", "1.10", "A+", "A-", "A", "Na", "Nan"]
    assert cells.one_spelling(names) == names
    assert not any(cells.one_spelling(["nan", "NaN", "N/A", "Unknown", "None", "?", "-"]))
