"""Whisper, and a real dialogue from recording to page."""

import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from predict_kit import ffmpeg, meld_dialogue

from affectflow import UserError
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.readers.synthetic import write_media
from affectflow.pipeline.media.sound import UNDECODABLE
from affectflow.pipeline.media.track import Unreadable
from affectflow.pipeline.transcribe import silero
from affectflow.pipeline.transcribe.cues import Cue, Source
from affectflow.pipeline.transcribe.diarisation import divided
from affectflow.pipeline.transcribe.pieces import pieces
from affectflow.pipeline.transcribe.sentences import Word, by_stretch, utterances
from affectflow.pipeline.transcribe.speech import Window, packed
from affectflow.pipeline.transcribe.whisper import Heard, Whisper
from browser import browsing
from projects import Project
from speech import music

TINY = "openai/whisper-tiny"
RATE = 16_000
LETTER = "I would like to know whether the letter has arrived at your office."


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.05, seconds * RATE).astype(np.float32)


def silence(seconds):
    return np.zeros(round(seconds * RATE))


@pytest.fixture
def say(tmp_path):
    """A synthetic voice, without the silence around it."""
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")

    def say(text):
        subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "said.wav", text], check=True)
        sound = np.concatenate(list(pieces(str(tmp_path / "said.wav"), Source())))
        loud = np.flatnonzero(np.abs(sound) > 0.01)
        return sound[loud[0] : loud[-1]]

    return say


@pytest.fixture(scope="module")
def hear(tmp_path_factory):
    whisper, path = Whisper(TINY, None, Runtime(), fork=False), tmp_path_factory.mktemp("heard")

    def hear(*parts, turns=()):
        write_media(path / "a.wav", sound=np.concatenate(parts).astype(np.float32))
        return whisper.transcribe(str(path / "a.wav"), turns=turns)

    return hear


def test_the_detector_equals_its_packages_own(say):
    sound = np.concatenate([noise(1), say(LETTER), silence(1)]).astype(np.float32)
    detector = silero.Silero()
    found = [p for part in torch.from_numpy(sound).split(7001) for p in detector(part)]
    expected = silero.package().load_silero_vad(sequence=True).audio_forward(sound)
    assert found == pytest.approx(expected[: len(sound) // 512], abs=1e-4)
    assert max(found[:25]) < 0.3 < np.median(found[40:100])


def test_sound_that_never_decodes_is_named_and_not_taken_for_silence(monkeypatch):
    def decode_all(read, clips, settings, workers):
        return ((name, UNDECODABLE) for name in clips)

    monkeypatch.setattr("affectflow.pipeline.transcribe.pieces.decode_all", decode_all)
    with pytest.raises(Unreadable) as caught:
        sum(1 for _ in pieces("a.wav", Source()))
    assert caught.value.missing == UNDECODABLE


def stretches(*spans):
    return [Cue(start, end, "", "") for start, end in spans]


def test_words_become_sentences_on_the_recordings_clock():
    """The window holds 0 to 4 s, 4.5 to 5.5 s and 6 to 8 s."""
    [window] = packed(stretches((10, 14), (14.5, 15.5), (40, 42)), Path())
    timed = [
        ("Mr.", 1.2),
        ("Lee", 1.5),
        ("left.", 2),
        ("We", 3),
        ("all", 4.2),
        ("cried.", 5.4),
        ("Oh.", 6.5),
    ]
    ends = [0, *(end for _, end in timed)]
    words = [Word(f" {text}", start, end) for (text, end), start in zip(timed, ends, strict=False)]
    found = utterances([cue for cues in by_stretch(window, words) for cue in cues])
    assert [(cue.start, cue.end, cue.text) for cue in found] == [
        (10, 12, "Mr. Lee left."),
        (12, 15.5, "We all cried."),
        (40, 40.65, "Oh."),
    ]


def test_a_sentences_first_word_is_not_left_with_the_laughter_before_it():
    window = Window((Cue(10, 13, "", ""), Cue(40, 42, "", "")), Path())  # 0 to 3, and 3.5 to 5.5
    words = [Word(" Go.", 0, 1), Word(" Well,", 1, 3.7), Word(" no.", 3.7, 4.5)]
    found = [[cue.text for cue in cues] for cues in by_stretch(window, words)]
    assert found == [[" Go."], [" Well, no."]]


def test_speech_is_cut_where_a_diariser_changes_the_speaker():
    turns = [Cue(0.2, 2, "a", ""), Cue(2.1, 3, "b", ""), Cue(4, 6, "b", ""), Cue(9, 10, "c", "")]
    assert [cue[:3] for cue in divided(Cue(0, 6.2, "", ""), turns)] == [(0, 2, "a"), (2, 6.2, "b")]


@pytest.mark.parametrize(("given", "used"), [(None, "en"), ("fr", "fr")])
def test_one_language_holds_and_a_skipped_stretch_is_heard_again_or_named(monkeypatch, given, used):
    """The short window is surer of its language. Only a window's first stretch gets words."""
    spans, languages = stretches((0, 20), (21, 24), (25, 27), (60, 62)), set()
    monkeypatch.setattr("affectflow.pipeline.transcribe.whisper.find_speech", lambda *_: spans)

    class Scripted(Whisper):
        loaded = None

        def hear(self, window: Window):
            english = 0.8 if window.starts[-1] > 10 else 0.05
            return Heard(None, 0, {"zh": 1 - english, "en": english})

        def words(self, heard, window, language):
            languages.add(language)
            return [Word(" Yes.", 0, 1)] * (window.stretches[0].start != 25)

    cues, notes = Scripted(TINY, given, Runtime(), fork=False).transcribe("a.wav")
    assert languages == {used}
    assert [cue.start for cue in cues] == [0, 21, 60]
    assert "left out (25.0 to 27.0 s)" in notes[0]


def test_a_whisper_that_cannot_be_loaded_is_named(tmp_path, say):
    write_media(tmp_path / "a.wav", sound=say(LETTER))
    for name, remedy in ((tmp_path, "give --subtitles"), (tmp_path / "absent", "--whisper names")):
        with pytest.raises(UserError, match=remedy):
            Whisper(str(name), None, Runtime(), fork=False).transcribe(str(tmp_path / "a.wav"))


@pytest.mark.slow
def test_knocks_are_not_words_and_a_wrong_language_is_named(hear, say, tmp_path):
    assert hear(noise(12) * np.exp(-(np.arange(12 * RATE) % 40_000) / 900))[0] == []
    write_media(tmp_path / "a.wav", sound=say(LETTER))
    with pytest.raises(UserError, match=r"no language `english`.* en "):
        Whisper(TINY, "english", Runtime(), fork=False).transcribe(str(tmp_path / "a.wav"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "text", "word"),
    [
        (silence(8), LETTER, "office"),
        (silence(3.5), "Hello.", "hello"),
        (music(22, np.random.default_rng(0)), LETTER, "office"),
    ],
    ids=["after silence", "one word", "after music"],
)
def test_a_span_hugs_its_speech(hear, say, before, text, word):
    [cue], _ = hear(before, sound := say(text), silence(17))
    assert word in cue.text.lower()
    expected = len(before) / RATE, (len(before) + len(sound)) / RATE
    assert cue[:2] == pytest.approx(expected, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("pause", [0.2, 1])
def test_what_is_really_repeated_is_kept(hear, say, pause):
    cues, _ = hear(*[say("Please stop it."), silence(pause)] * 5)
    assert " ".join(cue.text for cue in cues).lower().count("please") == 5


@pytest.mark.slow
def test_a_late_lone_word_keeps_the_recordings_language(hear, say):
    *early, late = hear(*[say(LETTER), silence(1)] * 5, silence(15), say("Done."), silence(1))[0]
    assert len(early) == 5 and late.start > 35 and late.text.isascii()


@pytest.mark.slow
def test_tracks_are_speakers_and_inverted_channels_do_not_cancel(tmp_path, say):
    write_media(tmp_path / "a.wav", sound=say(LETTER))
    write_media(tmp_path / "b.wav", sound=say("Yes, it is here."))
    ffmpeg(
        *("-i", tmp_path / "a.wav", "-i", tmp_path / "b.wav", "-map", 0, "-map", "[late]"),
        *("-filter_complex", "[1]adelay=40000[late]", "-c:a", "aac", tmp_path / "obs.mkv"),
    )
    ffmpeg("-i", tmp_path / "a.wav", "-af", "pan=stereo|c0=c0|c1=-1*c0", tmp_path / "anti.wav")
    desk = Project(tmp_path)
    desk.command("transcribe", "obs.mkv", "anti.wav", "--whisper", TINY, "--threads", 2)
    early, late, inverted = desk.table("utterances.csv")
    assert [(x["speaker"], x["audio_track"]) for x in (early, late)] == [
        ("track 0", "0"),
        ("track 1", "1"),
    ]
    assert "office" in early["text"] and "office" in inverted["text"]
    assert "Yes" in late["text"] and 39.5 < float(late["start"]) < 40.5


@pytest.mark.slow
def test_a_meld_dialogue_with_subtitles_and_its_page(built, tmp_path):
    rows, desk = meld_dialogue(tmp_path), Project(tmp_path)
    model = built.path / "results/own_odpfa/seed0"
    desk.command("predict", model, "d29.mp4", "--subtitles", "d29.vtt", "-oa.csv", "-oa.html")
    table = desk.table("a.csv")
    assert [row["speaker"] for row in table] == [row["speaker"] for row in rows]
    assert sum(row["modalities"] == "text|audio|video" for row in table) >= 9
    with browsing(tmp_path / "a.html") as page:
        page.locator(".block[data-row='8']").first.click()
        page.wait_for_function("document.querySelector('video').played.length")
        start = page.evaluate("document.querySelector('video').played.start(0)")
        assert start == pytest.approx(float(table[8]["start"]), abs=0.1)
        assert "your wedding" in page.locator(".line.now").inner_text()
        assert table[8]["emotion_predicted"] in page.locator(".line.now").inner_text()


@pytest.mark.slow
def test_a_meld_dialogue_without_subtitles(built, tmp_path):
    rows, desk = meld_dialogue(tmp_path), Project(tmp_path)
    model = built.path / "results/own_delta/seed0"
    desk.command("predict", model, "d29.mp4", "--whisper", TINY, "-o", "a.csv")
    table = desk.table("a.csv")
    said = set(re.findall(r"\w+", " ".join(row["transcript"] for row in rows).lower()))
    heard = set(re.findall(r"\w+", " ".join(row["text"] for row in table).lower()))
    assert len(said & heard) > 0.7 * len(said)
    assert all(float(a["end"]) <= float(b["start"]) for a, b in pairwise(table))

    delayed = "aresample=16000,adelay=45000:all=1,apad=pad_dur=40"
    ffmpeg("-i", tmp_path / "d29.mp4", "-ac", 1, "-af", delayed, tmp_path / "late.wav")
    desk.command("transcribe", "late.wav", "--whisper", TINY)
    late = desk.table("utterances.csv")
    length = sum(float(row["duration_s"]) for row in rows)
    assert all(float(row["start"]) >= 44 and float(row["end"]) <= 47 + length for row in late)
    wedding = next(row for row in late if "wedding" in row["text"])
    start = 45 + sum(float(row["duration_s"]) for row in rows[:8])
    assert float(wedding["start"]) == pytest.approx(start, abs=2)
