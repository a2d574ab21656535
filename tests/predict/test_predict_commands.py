"""The commands, their files, and what they refuse to write."""

import openpyxl
import pytest
from predict_kit import SRT, ffmpeg, talk

from affectflow import Answer, Clip, Prediction, UserError, Utterance
from affectflow.pipeline.corpora.readers.utterances import read_rows
from affectflow.pipeline.predict import outputs
from affectflow.pipeline.transcribe.subtitles import read_subtitles
from browser import browsing
from projects import Project


@pytest.fixture
def desk(tmp_path):
    """A folder outside any project, with a recording and its subtitles."""
    talk(tmp_path / "a talk #1.mp4")
    (tmp_path / "talk.srt").write_text(SRT)
    return Project(tmp_path)


def test_every_output_from_another_folder(built, desk, odpfa):
    files = [f"-oout/labels{suffix}" for suffix in outputs.SUFFIXES]
    model = built.path / "results/own_odpfa/seed0"
    printed = desk.command("predict", model, "a talk #1.mp4", "--subtitles", "talk.srt", *files)
    expected = odpfa.predict(desk.path / "a talk #1.mp4", subtitles=desk.path / "talk.srt")
    answers = [p.answers["emotion"] for p in expected]

    assert printed.splitlines()[-2].split() == [
        *("0:01.0", "0:02.0", answers[1].label, f"{answers[1].confidence:.0%}"),
        *("BO:", "What", "a", "lovely", "day"),
    ]
    table = desk.table("out/labels.csv")
    assert [row["emotion_predicted"] for row in table] == [answer.label for answer in answers]
    assert table[2]["modalities"] == "text|audio|video"
    stored = desk.json("out/labels.json")
    assert (stored["format"], stored["tasks"]) == (1, odpfa.tasks)
    probabilities = stored["predictions"][2]["answers"]["emotion"]["probabilities"]
    assert probabilities == pytest.approx(answers[2].probabilities, abs=1e-4)
    for name in ("out/labels.srt", "out/labels.vtt"):
        assert read_subtitles(desk.path / name)[0] == read_subtitles(desk.path / "talk.srt")[0]
        assert f"now [{answers[2].label} " in (desk.path / name).read_text()
    assert 'src="../a%20talk%20%231.mp4"' in (desk.path / "out/labels.html").read_text()


@pytest.mark.slow
def test_a_long_table_gives_the_same_on_one_core_and_two(built, desk):
    rows = [{"audio": "a talk #1.mp4", "start": i / 50, "end": 3} for i in range(80)]
    desk.write_table("spans.csv", rows)
    model = built.path / "results/own_delta/seed0"
    for n in (1, 2):
        desk.command("predict", model, "spans.csv", "-q", "--threads", n, "-o", f"{n}.csv")
    assert desk.table("1.csv") == desk.table("2.csv")
    assert [float(row["start"]) for row in desk.table("2.csv")] == [row["start"] for row in rows]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "mine.csv"], "add --force"),
        (["-o", "talk.srt", "--force"], "one of the inputs"),
        (["-o", "raw/calls/labels.csv", "--force"], "inside raw/"),
        (["-o", "labels.txt"], "names no format"),
        (["-o", "mine.csv/labels.csv"], "cannot be written"),
    ],
)
def test_outputs_are_checked_before_the_work(desk, arguments, message):
    (desk.path / "mine.csv").write_text("mine")
    given = ["no-model", "a talk #1.mp4", "--subtitles", "talk.srt", *arguments]
    assert message in desk.command("predict", *given, fails=True)
    assert (desk.path / "mine.csv").read_text() == "mine"


def test_a_transcript_reads_back_as_a_corpus_table(desk):
    talk(desk.path / "call.wav")
    table = "raw/calls/utterances.csv"
    given = ["a talk #1.mp4", "call.wav", "--subtitles", "talk.srt", "talk.srt", "-o", table]
    desk.command("transcribe", *given)
    rows = read_rows(desk.path / table)
    assert [(row.dialogue, row.speaker, row.text) for row in rows[2:4]] == [
        ("a talk #1", "ANA", "Stop that now"),
        ("call", "ANA", "I see the door"),
    ]
    assert rows[1].video == Clip(f"{desk.path}/raw/calls/../../a talk #1.mp4", 1, 2)
    assert rows[4].video is None
    assert rows[4].audio == Clip(f"{desk.path}/raw/calls/../../call.wav", 1, 2)
    assert "may hold a corpus's labels" in desk.command("transcribe", *given, "--force", fails=True)


def test_subtitles_need_one_timed_recording_each(tmp_path):
    rows = [Utterance(d, "test", d, d, audio=Clip("a.wav", 0, 1)) for d in ("a", "dev/b")]
    with pytest.raises(UserError, match=r"\{name\}\.vtt"):
        outputs.plan([tmp_path / "all.vtt"], rows)
    assert outputs.plan([tmp_path / "{name}.vtt"], rows) == [
        (tmp_path / "a.vtt", "a"),
        (tmp_path / "dev_b.vtt", "dev/b"),
    ]
    with pytest.raises(UserError, match="an end time"):
        outputs.plan([tmp_path / "a.srt"], [Utterance("a", "test", "a", "a", text="Hi")])


def result(*rows):
    answers = {"emotion": Answer(("joy",), 0.75, {"joy": 0.75, "neutral": 0.25})}
    predictions = [
        Prediction(str(i), "talk", "Ana", text, file and str(file), *span, answers, (), {}, ())
        for i, (text, file, *span) in enumerate(rows)
    ]
    return outputs.Predictions("model", "fp32", {"emotion": ["joy", "neutral"]}, predictions, [])


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    outputs.write(tmp_path / "a.xlsx", None, result(("=1+1\x1b", "a.mp4", 0.5, 2)))
    header, cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    found = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(header, cells, strict=True)
    }
    assert (found["text"], found["emotion_confidence"]) == (("=1+1 ", "s"), (0.75, "n"))


def test_text_in_another_language_gets_a_caveat_in_every_output(built, desk):
    (desk.path / "zh.srt").write_text(
        SRT.replace("ANA: I see the door", "我看到那扇门了" * 9), "utf-8"
    )
    model, names = built.path / "results/own_odpfa/seed0", [f"a{x}" for x in outputs.SUFFIXES]
    given = ["a talk #1.mp4", "--subtitles", "zh.srt", *(f"-o{name}" for name in names)]
    assert "in another language" in desk.command("predict", model, *given)
    sheet = openpyxl.load_workbook(desk.path / "a.xlsx").active
    texts = [(desk.path / name).read_text("utf-8") for name in names if name != "a.xlsx"]
    assert all("in another language" in text for text in [*texts, str([*sheet.values])])


def test_a_users_text_stays_text(tmp_path):
    found = result(("=1+1\x1b[2J\nnext", None, None, None))
    assert outputs.describe(found) == "joy 75%  Ana: =1+1 [2J next"
    outputs.write(tmp_path / "a.csv", None, found)
    assert Project(tmp_path).table("a.csv")[0]["text"].startswith("'=1+1")
    assert [outputs.clock(s) for s in (59.96, 3723.4)] == ["1:00.0", "1:02:03.4"]


@pytest.mark.slow
def test_the_page_follows_clicks_and_the_player(desk):
    video, other = desk.path / "a #1.webm", talk(desk.path / "other.wav")
    ffmpeg("-i", desk.path / "a talk #1.mp4", video)
    text = "<b>x</b> & </script>"
    outputs.write(desk.path / "a.html", None, result((text, video, 0, 1.5), ("two", video, 1, 3)))
    with browsing(desk.path / "a.html") as page:
        assert text in page.locator(".line").first.inner_text()
        first, second = (block.bounding_box() for block in page.locator(".block").all())
        assert first["y"] + first["height"] <= second["y"]  # they overlap in time
        page.locator(".line").first.click()
        page.wait_for_selector(".block.now[data-row='1']")  # playback has moved on

        clips = result(("one", video, None, None), ("two", other, 2, 3), ("", "gone.mp4", 0, 1))
        outputs.write(desk.path / "a.html", None, clips)
        page.reload()
        player = page.locator(".player")
        player.evaluate("p => { p.onplaying = () => { window.began = p.currentTime }; }")
        page.locator(".block").nth(1).click()
        assert page.wait_for_function("window.began").json_value() >= 2
        assert player.evaluate("p => p.currentSrc").endswith("other.wav")
        assert not page.locator(".trouble").is_visible()
        page.locator(".block").nth(2).click()
        page.wait_for_selector(".trouble")
