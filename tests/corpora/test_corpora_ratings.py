"""Continuous labels and several raters, as a table holds them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from corpora_kit import load, reader, real, save
from hypothesis import given, settings
from hypothesis import strategies as st

import miniatures
from affectflow.pipeline.corpora.agreement import alpha
from affectflow.pipeline.corpora.check import describe
from affectflow.pipeline.corpora.corpus import LabelSet, Utterance
from affectflow.pipeline.errors import CorpusError, SettingsError

SCALE = LabelSet(continuous=True)


def read(*lines, **options):
    save("\n".join(lines))
    return reader("own", **options).read()


def labels(corpus, task="emotion"):
    return ["|".join(u.labels.get(task, ())) for u in corpus.utterances]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("1.0 2.5 NA 3", {}, ["1", "2.5", "", "3"]),
        ("-0,25 1 \u22121,5 ,5", {}, ["-0.25", "1", "-1.5", "0.5"]),
        ("1e-3 +2 -0.0", {}, ["0.001", "2", "0"]),
        ("20% 35,5% 0", {}, ["20", "35.5", "0"]),
        ("1 2 5 -", {"continuous": ["valence"]}, ["1", "2", "5", ""]),
        ("1 2 1,2", {"continuous": ["valence"]}, ["1", "2", "1.2"]),
    ],
)
def test_a_column_of_decimals_is_continuous(cells, options, expected):
    rows = (f"word {i};{x}" for i, x in enumerate(cells.split()))
    corpus = read("text;Valence", *rows, **options)
    assert corpus.tasks == {"valence": SCALE}
    assert labels(corpus, "valence") == expected


def test_a_table_with_classes_takes_a_dimension_only_when_asked():
    lines = "text,emotion,valence", "a,joy,4.5", "b,sad,1.5"
    assert list(read(*lines).tasks) == ["emotion"]
    assert "not used: valence" in read(*lines).notes[0]
    assert list(read(*lines, continuous=["valence"]).tasks) == ["emotion", "valence"]
    assert read("text,valence", "a,1", "b,2").tasks == {"valence": LabelSet(("1", "2"))}


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ("1.5 1.5 1.5 2.5", {}, "the same `valence`"),
        ("1 2 3 2.5", {}, "Only test rows.*decimals"),
        ("1 2 3 2", {"continuous": ["mood"]}, "continuous` names `mood`"),
        ("1 2 3 2", {"multilabel": ["mood"]}, "multilabel` names `mood`"),
        ("1 2 3 2", {"soft": ["valence"]}, "only classes from several raters"),
        ("1 2 3 2", {"continuous": ["valence"], "labels": {"valence": [1, 2]}}, "has classes"),
    ],
)
def test_a_scale_that_cannot_be_learnt_is_refused(values, options, message):
    pairs = zip(("train", "train", "dev", "test"), values.split(), strict=True)
    save("text,split,valence\n" + "".join(f"word {i},{s},{x}\n" for i, (s, x) in enumerate(pairs)))
    with pytest.raises((CorpusError, SettingsError), match=message):
        load("own", tasks=["valence"], **options)


def test_a_users_reader_gives_decimals_as_numbers():
    values = [np.float32(0.5), 2, float("nan"), None]
    rows = [
        Utterance(str(i), "", "", "", labels={"v": x, "c": i % 2}) for i, x in enumerate(values)
    ]
    corpus = reader("own").corpus(rows)
    assert corpus.tasks == {"v": SCALE, "c": LabelSet(("0", "1"))}
    assert labels(corpus, "v") == ["0.5", "2", "", ""]


def test_iemocap_offers_its_dimensions_for_every_utterance():
    miniatures.iemocap(Path("raw/iemocap"))
    plain = reader("iemocap").read()
    assert list(plain.tasks) == ["emotion"]
    mixed = reader("iemocap", tasks=["emotion", "arousal"]).read()
    assert labels(mixed, "arousal") == ["2.5"] * len(plain.utterances)
    alone = reader("iemocap", tasks=["valence", "dominance"]).read()
    assert len(alone.utterances) > len(plain.utterances)
    assert {*labels(alone, "valence")} == {"3"}
    assert {*labels(alone, "dominance")} == {"2"}


VOTES = {"hi": "joy joy sad", "bye": "sad SAD sad", "oh": "joy sad NA"}
LONG = [(text, k, x) for k in range(3) for text, row in VOTES.items() for x in [row.split()[k]]]
WIDE = [f"{text},{row.replace(' ', ',')}" for text, row in VOTES.items()]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["id,text,Rater,emotion", *(f"{t},{t * (not k)},r{k},{x}" for t, k, x in LONG)], {}),
        (["text,Coder ID,emotion", *(f"{t},{k},{x}" for t, k, x in LONG)], {}),
        (
            ["text,pid,emotion", *(f"{t},{k},{x}" for t, k, x in LONG)],
            {"columns": {"rater": "pid"}},
        ),
        (["text,Emotion (rater 1),emotion_R2,Coder C emotion", *WIDE], {}),
        (["text,Ann,Bo,Cy", *WIDE], {"raters": {"emotion": ["ann", "Bo", "Cy"]}}),
        (["id,text,emotion", *(f"{t},{t},calm" for t in VOTES)], {"ratings": "single.tsv"}),
    ],
)
def test_every_layout_of_raters_gives_the_same_vote(lines, options):
    save("ID\temotion\n" + "".join(f"{t}\t{x}\n" for t, _, x in LONG), "single.tsv")
    corpus = read(*lines, **options)
    assert [u.text for u in corpus.utterances] == ["hi", "bye", "oh"]
    assert labels(corpus) == ["joy", "sad", ""]
    assert corpus.utterances[0].ratings == {"emotion": [("joy",), ("joy",), ("sad",)]}
    assert corpus.tasks == {"emotion": LabelSet(("joy", "sad"))}
    assert "no winner for 1 utterance" in corpus.caveats[-1]


def test_numbers_become_a_mean_and_several_labels_a_majority_each():
    options = {"raters": {"v": ["v1", "v2", "v3"], "emotion": ["a", "b", "c"]}, "continuous": ["v"]}
    corpus = read("text,v1,v2,v3,a,b,c", "hi,1,2,,x|y,x|y,x|z", "yo,5,4,3,y,x,z", **options)
    assert labels(corpus, "v") == ["1.5", "4"]
    assert labels(corpus) == ["x|y", ""]


def test_a_sample_that_is_rated_twice_costs_no_other_row_its_label():
    save("id,emotion\n1,sad\n1,sad", "single.csv")
    corpus = read("id,text,emotion", "1,a,joy", "2,b,calm", "3,c,joy", ratings="single.csv")
    assert labels(corpus) == ["sad", "calm", "joy"]
    assert corpus.tasks["emotion"].names == ("calm", "joy", "sad")
    lines = [f"This is the long sentence number {i},P,joy" for i in range(9)]
    corpus = read("text,rater,emotion", *lines, lines[0].replace(",P,", ",Q,"))
    assert [len(u.ratings["emotion"]) for u in corpus.utterances] == [2] + [1] * 8


def test_raters_fill_an_empty_column_and_one_scale_keeps_the_other_dimensions():
    assert labels(read("text,emotion,emotion_r1,emotion_r2", "a,,x,x", "b,,y,")) == ["x", "y"]
    corpus = read("text,valence,arousal", "a,1,0.5", "b,2,0.7", continuous=["valence"])
    assert corpus.tasks == {"valence": SCALE, "arousal": SCALE}
    assert labels(read("text,emotion", "a,'+", "b,'++")) == ["+", "++"]


def test_a_raters_second_yeah_is_the_second_one():
    said = [("Yeah.", "a"), ("No.", "b"), ("Yeah.", "b")]
    lines = (f"d,{text},{rater},{x}" for rater in "PQ" for text, x in said)
    assert labels(read("dialogue,text,rater,emotion", *lines)) == ["a", "b", "b"]


def test_a_table_that_only_says_who_labelled_each_row_keeps_its_rows():
    lines = (f"{text},{i % 2},a" for i, text in enumerate(["Yeah.", "Yeah.", "b", "c", "d", "e"]))
    assert len(read("text,annotator,emotion", *lines).utterances) == 6


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["id,text,rater,emotion", "1,a,P,x", "1,a,p,y"], {}, "second rating.*row 3.*row 2"),
        (["id,text,rater,emotion", "1,a,P,x", "1,b,Q,y"], {}, "another `text`.*row 3"),
        (["text,emotion_1,emotion_2", "a,x,y"], {}, "several raters' in `corpora.own.raters`"),
        (["text,Ann", "a,x"], {"raters": {"emotion": ["Ann", "Bo"]}}, "column `Bo`"),
        (["text,Ann,Bo", "a,1.5,2", "b,1,?!"], {"raters": {"v": ["Ann", "Bo"]}}, "row 3, '\\?!'"),
        (["id,text", "7,a"], {"ratings": "single.csv"}, "an id that utterances.csv lacks.*row 2"),
    ],
)
def test_ratings_that_do_not_fit_are_refused(lines, options, message):
    save("id,emotion\n8,x", "single.csv")
    with pytest.raises(CorpusError, match=message):
        read(*lines, **options)


def by_definition(units, distance):
    """Alpha is one minus the disagreement within units over that between any two ratings."""
    values = [x for unit in units for x in unit]
    within = sum(distance(a, b) / (len(unit) - 1) for unit in units for a in unit for b in unit)
    between = sum(distance(a, b) for a in values for b in values) / (len(values) - 1)
    return 1 - within / between


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(1, 5), min_size=2, max_size=4), max_size=8))
def test_agreement_is_krippendorffs_alpha(units):
    units = [[1, 2], *units]
    rated = [[(str(x),) for x in unit] for unit in units]
    nominal = by_definition(units, lambda a, b: a != b)
    assert alpha(rated, LabelSet(tuple("12345")))[1] == pytest.approx(nominal, abs=1e-9)
    interval = by_definition(units, lambda a, b: (a - b) ** 2)
    assert alpha(rated, SCALE)[1] == pytest.approx(interval, abs=1e-9)


def test_emobank_loads_with_its_means_and_with_its_single_ratings():
    options = {"path": str(real("emobank")), "table": "emobank.csv", "tasks": ["V", "A", "D"]}
    means = load("emobank", **options)
    assert means.tasks == dict.fromkeys("VAD", SCALE)
    assert sum(len(u.labels) for u in means.utterances) == 3 * 10_062
    file = "individual_reader_ratings.csv"
    corpus = load("emobank", **options, ratings=file, continuous=["V", "A", "D"])
    with (real("emobank") / file).open() as stream:
        first = corpus.utterances[0]
        given = [int(row["A"]) for row in csv.DictReader(stream) if row["id"] == first.id]
    assert float(*first.labels["A"]) == pytest.approx(np.mean(given))
    assert "V: Krippendorff's alpha (interval) is 0." in describe(corpus)
