"""The timeline of an hour-long recording, in a real browser."""

import numpy as np
import pytest
from predict_kit import ffmpeg

from affectflow import Answer, Prediction
from affectflow.pipeline.predict import outputs
from browser import PAPER, PHONE, browsing, contrast

pytestmark = pytest.mark.slow

TASKS = {"emotion": ["neutral", "joy", "anger"], "intent": ["ask", "tell"], "valence": []}
SPEAKERS, LINES = ("Ana Ruiz", "Bo", "Cy <b>"), 900


def prediction(i, recording):
    answers = {
        "emotion": Answer((TASKS["emotion"][i // 7 % 3],), (0.41, 0.81)[i % 2], {}),
        "intent": Answer((TASKS["intent"][i % 5 > 0],), 0.9, {}),
        "valence": Answer(("3",), None, {}, 3 + np.sin(i / 9), 0.3),
    }
    text = f"This is line {i}, and it goes on for as long as most of them do."
    span = 4 * i, 4 * i + 3.5
    return Prediction(str(i), "talk", SPEAKERS[i % 3], text, recording, *span, answers, (), {}, ())


@pytest.fixture(scope="module")
def timeline(once):
    def build(path):
        path.mkdir()
        ffmpeg(
            "-f",
            "lavfi",
            "-i",
            "anullsrc=r=8000:cl=mono",
            "-t",
            3600,
            "-c:a",
            "flac",
            path / "a.flac",
        )
        rows, caveats = [prediction(i, str(path / "a.flac")) for i in range(LINES)], ["Synthetic."]
        model = str(path / "results/demo_delta/seed0")
        found = outputs.Predictions(model, "fp32", TASKS, rows, caveats, caveats, calibrated=False)
        outputs.write(path / "a.html", None, found)

    return once("timeline", build) / "a.html"


def style(locator, name):
    return locator.evaluate_all(f"all => all.map(x => getComputedStyle(x).{name})")


def test_it_shows_who_spoke_how_sure_the_model_is_and_a_summary(timeline):
    with browsing(timeline) as page:
        emotion, intent, valence = page.locator(".lanes").all()
        assert emotion.locator(".speaker bdi").all_inner_texts() == list(SPEAKERS)
        tops = [emotion.locator(f"[data-row='{i}']").bounding_box()["y"] for i in range(4)]
        assert tops[0] == tops[3] < tops[1] < tops[2]
        low, high = (style(emotion.locator(f"[data-row='{i}']"), "backgroundImage") for i in (0, 1))
        assert "41%" in low[0] and "81%" in high[0]
        assert not {*style(emotion.locator(".block"), "color")} & {
            *style(intent.locator(".block"), "color")
        }
        heights = [valence.locator(f"[data-row='{i}']").bounding_box()["y"] for i in (15, 42)]
        assert heights[0] < heights[1] - 20 and valence.locator("polyline").count() == 3
        summary = page.locator(".summary tr").nth(1).inner_text()
        assert "300 in 17:30.0" in summary and "tell 80%" in summary
        assert page.locator(".caveat").inner_text() == "Synthetic."
        footer = page.locator("footer").inner_text()
        assert "model demo_delta/seed0." in footer and "calibrated" not in footer


def test_the_transcript_follows_under_the_mouse_and_works_by_keyboard(timeline):
    with browsing(timeline) as page:
        player, lines = page.locator(".player"), page.locator(".line")
        lines.nth(2).hover()
        assert style(lines.nth(2), "backgroundColor") == style(lines.nth(5), "backgroundColor")
        player.evaluate("p => { p.currentTime = 2001; }")
        page.wait_for_selector(".line.now[data-row='500']")
        assert page.locator("ol").evaluate("list => list.scrollTop") > 10_000
        assert page.locator(".scroll").first.evaluate("box => box.scrollLeft") > 2000

        lines.nth(0).locator("button").focus()
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        page.wait_for_function("document.querySelector('.player').currentTime > 8.6")
        page.keyboard.press("Space")
        assert player.evaluate("p => p.paused && p.currentTime > 8.6 && p.currentTime < 12")
        assert page.locator("ol [tabindex='0']").count() == 1

        box = lines.nth(3).locator(".said").bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 9)
        page.mouse.down()
        page.mouse.move(box["x"] + 200, box["y"] + 9)
        page.mouse.up()
        assert "This is line 3" in page.evaluate("getSelection().toString()")
        assert player.evaluate("p => p.paused")


def test_on_a_phone_in_the_dark(timeline):
    with browsing(timeline, **PHONE, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator(".said").first.bounding_box()["width"] > 300
        assert contrast(page, ".said") > 150 and contrast(page, "footer") > 100


def test_on_paper(timeline):
    with browsing(timeline, **PAPER) as page:
        page.emulate_media(media="print")
        assert style(page.locator(".block").first, "printColorAdjust") == ["exact"]
        hidden = (
            "all => all.map(x => x.scrollWidth - x.clientWidth + x.scrollHeight - x.clientHeight)"
        )
        assert max(page.locator(".scroll, ol").evaluate_all(hidden)) <= 1
