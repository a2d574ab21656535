import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from predict_kit import ffmpeg

from affectflow import Answer, Prediction, UserError
from affectflow.pipeline.predict import outputs
from affectflow.pipeline.transcribe.cues import Cue
from affectflow.pipeline.transcribe.pairing import pair
from affectflow.pipeline.transcribe.subtitles import read_subtitles

SAMPLES = Path(__file__).with_name("subtitles")


def said(cues):
    return [f"{cue.speaker}|{cue.text}" for cue in cues]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.srt").write_bytes(text.encode(encoding))
    return read_subtitles(tmp_path / "a.srt")


def srt(*cues):
    return "".join(
        f"{i}\n00:00:{start:02},000 --> 00:00:{end:02},000\n{text}\n\n"
        for i, (start, end, text) in enumerate(cues, 1)
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_webvtt_with_voices_comments_and_cue_names(tmp_path, encoding):
    text = """WEBVTT - a call

NOTE written by hand

first
00:01.000 --> 00:02.500 align:start
<v.loud Zoë Li>Tom &amp; <i>Jerry</i>
are &lt;here&gt;</v>

NOTE not speech

second
00:03.000 --> 00:04.000
<v Ana><00:03.100>Who<00:03.500> won?</v><v Bo>Number
42"""
    assert read(tmp_path, text.replace("\n", "\r\n"), encoding) == (
        [
            Cue(1, 2.5, "Zoë Li", "Tom & Jerry are <here>"),
            Cue(3, 4, "Ana", "Who won?"),
            Cue(3, 4, "Bo", "Number 42"),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["DR. LEE: Sit.", "Look: it works", "Yes"], ["DR. LEE|Sit.", "|Look: it works", "|Yes"]),
        (["Jane Doe: Hi", "张三：你好", "At 10:30"], ["Jane Doe|Hi", "张三|你好", "|At 10:30"]),
        (
            ["- Coming?\n- No,\nnot yet.", "-5 outside"],
            ["|Coming?", "|No, not yet.", "|-5 outside"],
        ),
        (["ANA:\n{\\an8}[sighs] Fine.\nBO: Good."], ["ANA|Fine.", "BO|Good."]),
        (
            ["[SPEAKER_00]: Hi.", "[SPEAKER_01] Yes.", "(speaker 2) No."],
            ["SPEAKER_00|Hi.", "SPEAKER_01|Yes.", "speaker 2|No."],
        ),
        (["Speaker 1: Hi.", "Yes.", "No."], ["Speaker 1|Hi.", "|Yes.", "|No."]),
        (["[Laughter] Oh.", "[SIGHS] No.", "[Door Slams] Who?"], ["|Oh.", "|No.", "|Who?"]),
        (
            ["[sighs] ANA: Fine. DR. LEE: Sit.", "LISTEN: GO"],
            ["ANA|Fine.", "DR. LEE|Sit.", "|LISTEN: GO"],
        ),
        (
            ["Al Bo: Hi", "iPhone (2): Yes", "Here's the thing: no", "Al Bo: So"],
            ["Al Bo|Hi", "iPhone (2)|Yes", "|Here's the thing: no", "Al Bo|So"],
        ),
        (
            ["[Ana]\nHi", "(Ana Ruiz)\nFine\n\n(Bo Li)\nGood"],
            ["Ana|Hi", "Ana Ruiz|Fine", "Bo Li|Good"],
        ),
        (
            ["[James] Hi", "[man 2] No", "[Angry] Go", "(Sad) Oh"],
            ["James|Hi", "man 2|No", "|Go", "|Oh"],
        ),
        (
            [
                "(Laughter.) Ok",
                "(voice is breaking) Go",
                "HE SOBS\nI do.",
                "♪ upbeat music ♪ <laughs> So",
            ],
            ["|Ok", "|Go", "|I do.", "|So"],
        ),
        (
            ["Fruit (apples) cost (roughly) ten (NYPD)", "(Maybe tomorrow)"],
            ["|Fruit (apples) cost (roughly) ten (NYPD)", "|(Maybe tomorrow)"],
        ),
        (
            ["ONE MORE THING: GO.", ">>> Reporter: IT SPREAD.", "ANA: NO."],
            ["|ONE MORE THING: GO.", "Reporter|IT SPREAD.", "ANA|NO."],
        ),
        (
            ["Al Bo: We use it. AWS: the cloud", "Cy: Oh"],
            ["Al Bo|We use it. AWS: the cloud", "Cy|Oh"],
        ),
        (
            ["Al Bo: ok", "so", "and", "then", "Al Bo: yes"],
            ["Al Bo|ok", "|so", "|and", "|then", "Al Bo|yes"],
        ),
        (["The problem: nobody came."], ["|The problem: nobody came."]),
        (["&lrm;-[Ana] Hi\n&lrm;-Yo", "-你好 -再见"], ["Ana|Hi", "|Yo", "|你好", "|再见"]),
        (
            ["Go.", "Go.", "<u>Now</u>", "\nNOTE THE TIME", "10:30 - 11:00"],
            ["|Go.", "|Go.", "|Now", "|NOTE THE TIME", "|10:30 - 11:00"],
        ),
        (["[ab] " * 3200 + "Hi"], ["|Hi"]),
        ([">> Hi there. >> Hello."], ["|Hi there.", "|Hello."]),
        (["It was (I think) *very* late (sighs), yes."], ["|It was (I think) *very* late, yes."]),
        (
            ["(door\ncreaks) The EU (NATO) *laughs* too", "你好（笑）"],
            ["|The EU (NATO) too", "|你好"],
        ),
        (
            ["(Don't tell him.)", "We are (both of us) late."],
            ["|(Don't tell him.)", "|We are (both of us) late."],
        ),
        (["I <00:00:01.500>am <00:00:02.000>angry"], ["|I am angry"]),
        (
            ["a<b and c>d", "{honestly} no", "R&D &copy 3 --> 4", "42"],
            ["|a<b and c>d", "|{honestly} no", "|R&D &copy 3 --> 4", "|42"],
        ),
        (['<font color="#fff">No.</font>', "No.\nStop.", "No."], ["|No.", "|No. Stop.", "|No."]),
    ],
)
def test_speakers_and_turns(tmp_path, texts, expected):
    cues, _ = read(tmp_path, srt(*((i, i + 1, text) for i, text in enumerate(texts))))
    assert said(cues) == expected


def test_faulty_cues_are_mended_and_counted(tmp_path):
    given = (4, 6, "late"), (0, 5, "early"), (7, 7, "never"), (8, 9, "♪ [music] ♪"), (9, 10, "end")
    cues, notes = read(tmp_path, srt(*given))
    assert [(c.start, c.end, c.text) for c in cues] == [given[1], given[0], given[4]]
    for fault in (
        "1 cue(s) do not end",
        "1 cue(s) hold no",
        "2 cue(s) are out",
        "1 cue(s) overlap",
    ):
        assert any(fault in note for note in notes)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "holds no subtitles"),
        ("just some notes", "utf-8", "holds no subtitles"),
        ("WEBVTT\n", "utf-8", "no cue"),
        (srt((0, 1, "Zoë é")), "cp1252", "not UTF-8"),
    ],
)
def test_what_is_not_subtitles_is_named(tmp_path, text, encoding, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, encoding)


@pytest.mark.parametrize("converted", [False, True])
def test_rolling_captions_give_each_line_once(tmp_path, converted):
    text = (SAMPLES / "rolling.vtt").read_text()
    if converted:  # as ffmpeg does it
        ffmpeg("-i", SAMPLES / "rolling.vtt", tmp_path / "made.srt")
        text = (tmp_path / "made.srt").read_text()
    assert [(cue.start, cue.text) for cue in read(tmp_path, text)[0]] == [
        (0.2, "we lost the parcel"),
        (2.5, "but it turned up"),
        (5.0, "and I am delighted"),
    ]


def test_zoom_gives_its_display_names():
    cues, notes = read_subtitles(SAMPLES / "display-names.vtt")
    names = ["Ana Ruiz", "Lind, Bo", "Cy Okoro", "Ana Ruiz", "Dee Park | Acme", "Cy Okoro"]
    assert ([cue.speaker for cue in cues], cues[4].text, notes) == (names, "So was I.", [])


def test_captions_for_the_hard_of_hearing_keep_every_word_and_no_description():
    assert said(read_subtitles(SAMPLES / "descriptions.srt")[0]) == [
        *("McKAY|Did it arrive?", "|It did. It is broken.", "ANA|Do not tell him.", "|Really?"),
        *("BO|Yes, really.", "|You dropped it?", "|Happy days are here", "ANA|Faster now."),
        *("Ana|Who was it?", "Bo|Nobody.", "|I AM TELLING YOU: GET OUT!", "|What a day."),
        *("|Is it here?", "|Not yet."),
    ]


def test_a_cue_with_a_bad_time_is_skipped_and_its_neighbours_are_left_alone():
    cues, [note] = read_subtitles(SAMPLES / "bad-time.vtt")
    assert said(cues) == ["|Did it arrive?", "|Good."]
    assert "1 cue(s) have times that cannot be read (first: line 6)" in note


@pytest.mark.parametrize(
    ("line", "times"),
    [
        ("00:03.000 --> 00:04.5 line:0", (3, 4.5)),
        ("0:0:3.30 --> 0:0:4.500", (3.03, 4.5)),
        ("00:00:03-->00:00:04:500", (3, 4.5)),
        ("00:00:03, 000 -> 00:00:04, 500", (3, 4.5)),
        ("00：00：03，000 —> 00:04:500  X1:10 X2:20", (3, 4.5)),
        ("100:00:03.000000 --> 100:00:04.500", (360003, 360004.5)),
        ("3.0 --> 4.5", (3, 4.5)),
        ("3 --> 4", (3, 4)),
        ("0:10:5.30 --> 0:10:5.200", (605.03, 605.2)),
        ("00:00:03,000\t=>\t00.00.04,500", (3, 4.5)),
        ("00 : 00 : 03,000 - 00:00:04,500", (3, 4.5)),
        ("00:00:03,000 00:00:04,500", (3, 4.5)),
        ("NaN --> NaN", None),
        ("00:00:03:12 --> 00:00:04:00", None),
        ("00:00:75,000 --> 00:01:20,000", None),
        ("-00:00:01,000 --> 00:00:04,000", None),
        ("00:00:03,000 -->", None),
    ],
)
def test_each_clear_spelling_of_a_time_is_read(tmp_path, line, times):
    text = f"{srt((0, 1, 'One'))}2\n{line}\nTwo\n\n3\n00:00:08,000 --> 00:00:09,000\nThree"
    cues, notes = read(tmp_path, text)
    assert {cue.text: cue[:2] for cue in cues} == {"One": (0, 1), "Three": (8, 9)} | (
        {"Two": times} if times else {}
    )
    assert any("cannot be read" in note for note in notes) == (not times)


def test_names_and_numbers_of_cues_are_no_speech(tmp_path):
    times = [f"00:0{i}.000 --> 00:0{i + 1}.000" for i in range(3)]
    assert said(read(tmp_path, "7\n{}\nhi\n8\n{}\nyo\n\nthere\n{}\n9".format(*times))[0]) == [
        "|hi",
        "|yo there",
        "|9",
    ]
    assert said(read(tmp_path, "WEBVTT\n\n{}\n\nid-b\n{}\nyo".format(*times))[0]) == ["|yo"]


def test_whisperx_in_each_of_its_forms(tmp_path):
    lit = ["[SPEAKER_00]: <u>Go</u> on", "[SPEAKER_00]: Go on", "[SPEAKER_00]: Go <u>on</u>"]
    expected = ([Cue(0, 3, "SPEAKER_00", "Go on")], [])
    assert read(tmp_path, srt(*((i, i + 1, text) for i, text in enumerate(lit)))) == expected
    segment = {"start": 0, "end": 3, "text": " Go on", "speaker": "SPEAKER_00"}
    (tmp_path / "a.json").write_text(json.dumps({"segments": [segment]}))
    assert read_subtitles(tmp_path / "a.json") == expected


def test_a_folder_pairs_tagged_names_and_says_what_it_lacks(tmp_path):
    for name in (
        "b.en.forced.srt",
        "b.en.srt",
        "e.part2.srt",
        "c.de.vtt",
        "c.en-US.vtt",
        "D.SRT",
        "d.2.srt",
        "e.info.json",
    ):
        (tmp_path / name).touch()
    recordings, notes = [Path(f"{x}.mp4") for x in ("b", "c", "d", "d.2", "e")], []
    found = pair(recordings, [tmp_path], "en", notes)
    assert [x and x.name for x in found] == ["b.en.srt", "c.en-US.vtt", "D.SRT", "d.2.srt", None]
    assert "no subtitles for e.mp4, so Whisper" in notes[0]
    with pytest.raises(UserError, match="Add --language"):
        pair(recordings, [tmp_path], None, [])


WORDS = ["a<b", "c>d", "{honestly}", "R&D", "C:\\new", "42", "so", "-->", "高兴"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(WORDS), max_size=5), st.sampled_from([".srt", ".vtt"]))
def test_written_subtitles_keep_every_word_and_the_caveats(tmp_path_factory, words, suffix):
    path, text = tmp_path_factory.mktemp("written") / f"a{suffix}", " ".join(["Well", *words])
    answers = {"emotion": Answer(("joy",), 0.75, {})}
    p = Prediction("1", "a", "ANA", text, "a.mp4", 360_000, 360_001.5, answers, (), {}, ())
    outputs.write(path, None, outputs.Predictions("m", "fp32", {}, [p], [], ["It is synthetic."]))
    assert read_subtitles(path)[0] == [Cue(360_000, 360_001.5, "ANA", text)]
    assert "It is synthetic." in path.read_text("utf-8")
