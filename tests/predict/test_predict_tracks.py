"""Recordings with several sound tracks."""

import wave

import numpy as np
import pytest
from predict_kit import SRT, ffmpeg

from affectflow import UserError
from affectflow.pipeline.items import Clip
from affectflow.pipeline.media.settings import AudioSettings
from affectflow.pipeline.media.sound import read_sound
from affectflow.pipeline.predict.inputs import Hints, gather
from affectflow.pipeline.predict.outputs import write_transcript
from affectflow.pipeline.transcribe.cues import Cue, Source
from affectflow.pipeline.transcribe.tracks import choose_sources

RATE = 16_000


def says(pitch, *seconds):
    time = np.arange(5 * RATE) / RATE
    return 8000 * np.sin(2 * np.pi * pitch * time) * np.isin(time // 1, seconds)


ANA, BO, CY, SILENCE = says(300, 0, 2), says(700, 1), says(500, 3), says(0)


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """A worker for each track would take most of the time."""

    def decode_all(read, clips, settings, workers):
        names = list(clips)[:2]
        found = read(clips["0"].path, [clips[name] for name in names], settings)
        return ((names[i], item) for i, item in found)

    monkeypatch.setattr("affectflow.pipeline.transcribe.pieces.decode_all", decode_all)


def recording(folder, tracks, options=""):
    inputs, maps = [], []
    for i, samples in enumerate(tracks):
        with wave.open(str(folder / f"{i}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples.astype(np.int16).tobytes())
        inputs, maps = [*inputs, "-i", folder / f"{i}.wav"], [*maps, "-map", i]
    ffmpeg(*inputs, *maps, "-c:a", "aac", *options.split(), folder / "a.mkv")
    return folder / "a.mkv"


@pytest.mark.parametrize(
    ("tracks", "options", "heard"),
    [
        ([ANA, BO], "", [0, 1]),
        ([ANA + BO, ANA, BO / 20, SILENCE], "", [1, 2]),
        ([ANA + BO, BO], "", [0]),
        ([ANA + BO + CY, ANA, BO], "", [0]),
        ([ANA, says(900, 0, 2)], "", [0]),  # a dub without tags
        ([SILENCE, BO], "", [1]),
        ([ANA, BO], "-metadata:s:0 language=eng -metadata:s:1 language=deu", [0]),
        ([ANA, BO], "-disposition:0 comment -disposition:1 default", [1]),
        ([ANA, BO], "-metadata:s:1 title=Commentary", [0]),
    ],
)
def test_speakers_are_heard_and_every_other_track_is_named(tmp_path, tracks, options, heard):
    choice = choose_sources(str(recording(tmp_path, tracks, options)), None)
    assert choice.sources == list(map(Source, heard))
    (note,) = choice.notes
    left_out = note.partition("Not heard:")[2]
    assert [i for i in range(len(tracks)) if f"track {i}" not in left_out] == heard
    assert "--audio-track" in note


def pitches(path, rows):
    found = sorted(read_sound(path, [row.audio for row in rows], AudioSettings()))
    return [int(np.abs(np.fft.rfft(item.data, RATE)).argmax()) for _, item in found]


def test_each_utterance_has_the_sound_of_its_own_track_and_keeps_it_in_a_table(tmp_path):
    def transcribe(path, sources, turns):
        ana, bo = sources
        said = [(0, "Hello", ana), (1, "Hi", bo), (2, "Bye", ana), (2, "Bye", bo)]
        return [Cue(start, start + 1, "", *rest) for start, *rest in said], []

    path = recording(tmp_path, [ANA, BO])
    rows = gather([path], Hints([]), transcribe).rows
    assert [row.speaker for row in rows] == ["track 0", "track 1", "track 0"]
    assert pitches(path, rows) == [300, 700, 300]

    write_transcript(table := tmp_path / "utterances.csv", rows)
    assert pitches(path, gather([table], Hints([]), None).rows) == [300, 700, 300]
    with pytest.raises(UserError, match="column `audio_track`"):
        gather([table], Hints([], audio_track=1), None)


def test_subtitles_find_their_tracks_unless_one_is_picked(tmp_path):
    path = recording(tmp_path, [ANA, BO])
    (subtitles := tmp_path / "a.srt").write_text(SRT)
    rows = gather([path], Hints([subtitles]), None).rows
    assert [(u.speaker, u.audio.track) for u in rows] == [("ANA", 0), ("BO", 1), ("ANA", 0)]

    picked = gather([path], Hints([subtitles], audio_track=1), None)
    assert {row.audio.track for row in picked.rows} == {1}
    for absent in (2, -1):
        with pytest.raises(UserError, match="no such audio track"):
            gather([path], Hints([subtitles], audio_track=absent), None)
    found = dict(read_sound(path, [Clip("", track=2), Clip("", track=1)], AudioSettings()))
    assert found[0].fault and found[1].data.any()


def stereo(folder, left, right):
    with wave.open(str(folder / "call.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.column_stack([left, right]).astype(np.int16).tobytes())
    return folder / "call.wav"


def test_channels_that_take_turns_are_speakers_though_each_overhears_the_other(tmp_path):
    path = stereo(tmp_path, ANA + BO / 6, BO + ANA / 6)
    (subtitles := tmp_path / "a.srt").write_text(SRT.replace("ANA: ", "").replace("BO: ", ""))
    rows = gather([path], Hints([subtitles]), None).rows
    assert [row.speaker for row in rows] == ["channel 0", "channel 1", "channel 0"]
    write_transcript(table := tmp_path / "utterances.csv", rows)
    assert [row.audio.channel for row in gather([table], Hints(), None).rows] == [0, 1, 0]


@pytest.mark.parametrize("right", [ANA + BO, -(ANA + BO), 0.7 * ANA + 1.3 * BO, SILENCE])
def test_other_stereo_is_one_voice(tmp_path, right):
    assert choose_sources(str(stereo(tmp_path, ANA + BO, right)), None).sources == [Source()]


def test_a_diariser_names_the_speakers_whom_subtitles_do_not(tmp_path):
    path, rttm = stereo(tmp_path, ANA, ANA), tmp_path / "any.rttm"
    (subtitles := tmp_path / "a.srt").write_text(SRT.replace("ANA: ", ""))
    turns = [("0.1", "1.0", "s0"), ("1.1", "1.1", "s1"), ("2,2", "0,8", "s0")]
    rttm.write_text(
        "".join(f"SPEAKER x 1 {a}\t{b} <NA> <NA> {who} <NA>\r\n" for a, b, who in turns)
    )
    rows = gather([path], Hints([subtitles], [rttm]), None).rows
    assert [row.speaker for row in rows] == ["s0", "BO", "s0"]
    with pytest.raises(UserError, match="must be the recording's name, and it has x"):
        gather([path, path], Hints([subtitles] * 2, [rttm]), None)
    rttm.write_text("SPEAKER my call 1 0.1 1.0 <NA> <NA> s0")
    with pytest.raises(UserError, match=r"Line 1 of .*any\.rttm"):
        gather([path], Hints([subtitles], [rttm]), None)
