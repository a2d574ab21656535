import struct

import av
import numpy as np
import pytest
from media_kit import (
    MOVING,
    RAMP,
    TONE,
    comparable,
    frames,
    pitch,
    ramp_times,
    real_clips,
    sound,
    video,
    videos,
)
from PIL import Image, ImageOps

from affectflow.pipeline.items import Missing
from affectflow.pipeline.media import av_reader, spans
from affectflow.pipeline.media.timeline import scan
from affectflow.pipeline.media.track import Track, open_track

X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8"
PAIR = (
    "-f lavfi -i color=red:s=360x480:r=30000/1001:d=4 -f lavfi "
    "-i color=blue:s=360x480:r=30000/1001:d=4 -filter_complex hstack -c:v mpeg4 -vtag DX50"
)
# Red, green, blue and white quarters: every turn and flip of it differs.
QUARTERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8)
QUARTERS = QUARTERS.repeat(24, axis=0).repeat(40, axis=1)


def difference(ours, theirs):
    assert ours.shape == np.shape(theirs)
    return np.abs(ours.astype(int) - theirs).mean()


def timeline_of(path):
    with open_track(path, "video") as track:
        return scan(track)


def assert_equals_a_full_decode(path, steps):
    with av.open(path) as container:
        full = [frame.to_ndarray(format="yuv420p") for frame in container.decode(video=0)]
    timeline = timeline_of(path)
    shown = timeline.shown.tolist()
    assert len(shown) >= len(full) > len(shown) - 3
    for step in steps:
        wanted = shown[step - 1 : len(full) : step]
        found = {at: frame for at, frame, *_ in av_reader.decode(path, timeline, wanted, 10**7)}
        assert sorted(found) == wanted
        for at, frame in found.items():
            assert np.array_equal(frame.to_ndarray(format="yuv420p"), full[shown.index(at)]), at


@pytest.mark.parametrize(
    ("name", "options", "skips"),
    [
        ("pyramid.mp4", "-x264-params keyint=20:bframes=5:b-adapt=0", True),
        ("open_gop.mp4", "-x264-params keyint=18:bframes=3:b-adapt=0:open-gop=1", True),
        ("open_gop.ts", "-c:v mpeg2video -bf 2 -g 12", True),
        ("refresh.mkv", "-x264-params keyint=15:intra-refresh=1:bframes=0", False),
        ("interlaced.ts", "-c:v libx264 -flags +ildct+ilme -g 20", True),
        ("variable.mkv", "-vf \"select='lt(mod(n,11),7)'\" -vsync vfr -g 16", True),
        ("hevc.mp4", f"{X265}:keyint=18", True),
        ("layers.mp4", f"{X265}:keyint=18:temporal-layers=1", True),
        ("vp9.webm", f"{VP9} -g 20", True),
        ("mpeg4.mp4", "-c:v mpeg4 -bf 2 -g 15", True),
        ("divx.avi", "-c:v mpeg4 -vtag DX50", True),
        ("mjpeg.avi", "-c:v mjpeg", True),
        ("packed.avi", "-c:v libxvid -bf 2", False),
        ("no_pts.avi", "-c:v libx264 -g 20", False),
        ("raw.h264", "-g 20", False),
        ("dvd.mpg", "-c:v mpeg2video -bf 2", False),
        ("palette.avi", "-c:v rawvideo -pix_fmt pal8", False),
        ("a.gif", "", False),
    ],
)
def test_skipping_gives_the_pixels_of_a_full_decode(make, monkeypatch, name, options, skips):
    path = make(name, f"{MOVING} {options}")
    if skips:
        monkeypatch.setattr(av_reader, "decode_fully", None)
    assert_equals_a_full_decode(path, steps=[1, 4, 17, 35])


def test_skipping_on_real_clips():
    meld = real_clips("meld-clips/*/dia65_utt6.mp4")[0]
    for path in (meld, real_clips("cremad/*/*.flv")[0]):
        assert_equals_a_full_decode(path, steps=[11])


def test_unneeded_frames_are_not_decoded(make, monkeypatch):
    path = make("pyramid.mp4", f"{MOVING} -x264-params keyint=20:bframes=5:b-adapt=0")
    decoded, decode = [], Track.decode

    def counting(track, packet):
        decoded.extend(result := decode(track, packet))
        return result

    monkeypatch.setattr(Track, "decode", counting)
    video(path, 2, 2.4)  # frame 55, the 16th after a key frame
    assert 2 < len(decoded) < 12


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ""),
        ("fragments.mp4", "-movflags frag_keyframe+empty_moov -g 10"),
        ("hevc10.mov", f"{X265} -pix_fmt yuv420p10le -tag:v hvc1"),
        ("prores.mov", "-c:v prores -c:a pcm_s24le"),
        ("browser.webm", f"{VP9} -c:a libopus -live 1"),
        ("vp8.webm", "-c:v libvpx -deadline realtime"),
        ("av1.mkv", "-c:v libaom-av1 -cpu-used 8 -usage realtime"),
        ("444.mkv", "-pix_fmt yuv444p"),
        ("a.flv", "-ar 44100 -q:v 2"),
        ("offset.ts", "-c:v libx264 -output_ts_offset 1000"),
        ("wraps.ts", "-c:v libx264 -output_ts_offset 95440"),
        ("a.wmv", "-q:v 2"),
        ("a.ogv", "-q:v 8"),
        ("xvid.avi", "-c:v libxvid -bf 2 -q:v 2 -c:a pcm_s16le"),
        ("odd.mkv", "-vf scale=63:47 -c:v ffv1"),
    ],
)
def test_recordings_follow_a_players_clock(make, name, options):
    path = make(name, f"{RAMP} {TONE} {options}")
    whole, span = videos(path, [(), (2.1, 3)])
    assert ramp_times(whole) == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.14)
    assert ramp_times(span) == pytest.approx([2.5], abs=0.23 if "frag" in name else 0.14)
    assert whole.notes == ("blank frames",)
    assert (sound(path).seconds, sound(path).notes) == (pytest.approx(4, abs=0.25), ())
    assert pitch(sound(path, 2, 3).data) == 440


def test_a_trimmed_file_hides_its_lead_in(make):
    path = make("trimmed.mp4", f"-ss 1 -i {make('ramp.mp4', RAMP)} -c copy")
    assert ramp_times(video(path)) == pytest.approx([1.5, 2.5, 3.5], abs=0.04)


def test_a_broadcast_may_begin_between_key_frames(make, tmp_path):
    data = make("whole.ts", f"{RAMP} -c:v libx264 -g 10 -sc_threshold 0").read_bytes()
    (path := tmp_path / "late.ts").write_bytes(data[188 * 8 :])
    assert ramp_times(video(path)) == pytest.approx([1.5, 2.5, 3.5], abs=0.04)


def test_a_frame_stays_on_show_until_the_next(make):
    path = make("screen.mkv", f"{RAMP} -vf \"select='not(between(t,1.05,2.95))'\" -vsync vfr")
    assert ramp_times(video(path)) == pytest.approx([0.5, 1, 1, 3.5], abs=0.04)


def test_the_rate_is_never_rounded(make):
    path = make("ntsc.avi", "-f lavfi -i color=s=16x16:r=30000/1001:d=100 -c:v mpeg4")
    assert timeline_of(path).pick(np.array([99.5]), 0) == [2982]


def test_spans_and_rates(make):
    path = make("ramp.mp4", RAMP)
    asked = [(3, 9), (0.2, 0.4), (4, 5), (1, 3), (1, 3), (2, 2), ()]
    together = videos(path, asked, fps=2)
    assert [*map(comparable, together)] == [comparable(video(path, *span, fps=2)) for span in asked]
    assert ramp_times(together[0]) == pytest.approx([3.2, 3.7], abs=0.04)
    assert spans.CLAMPED in together[0].notes and together[0].seconds == pytest.approx(1)
    assert ramp_times(together[1]) == pytest.approx([0.3], abs=0.04)
    assert (together[2], together[5]) == (spans.PAST_THE_END, spans.EMPTY)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("keys.mp4", "-bf 0 -g 14 -sc_threshold 0", [0.3, 1.4, 2.3, 3.3]),
        ("all_keys.mp4", "-g 1", [0.5, 1.5, 2.5, 3.5]),
    ],
)
def test_leeway_takes_an_earlier_frame_only_if_it_is_cheaper(make, name, options, expected):
    path = make(name, f"{RAMP} {options}")
    assert ramp_times(video(path, leeway=0.25)) == pytest.approx(expected, abs=0.04)
    assert ramp_times(video(path, 2, 2.2, leeway=0.25)) == pytest.approx([2.1], abs=0.04)


def test_each_speaker_gets_their_side(make):
    path = make("pair.avi", PAIR)
    left, right, both = videos(path, [(2, 3, (0, 0, 0.5, 1)), (2, 3, (0.5, 0, 1, 1)), (2, 3)])
    assert difference(frames(left)[0], np.full((480, 360, 3), (255, 0, 0))) < 3
    assert difference(frames(right)[0], np.full((480, 360, 3), (0, 0, 255))) < 3
    assert both.notes == ()
    np.testing.assert_array_equal(frames(both)[0], frames(video(path))[2])
    assert frames(both)[0].shape == (360, 540, 3)


@pytest.fixture(scope="module")
def quarters(tmp_path_factory):
    Image.fromarray(QUARTERS).save(path := tmp_path_factory.mktemp("media") / "quarters.png")
    return path


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        pytest.param((0, 1, -1, 0), np.rot90(QUARTERS, -1), id="portrait"),
        pytest.param((0, -1, 1, 0), np.rot90(QUARTERS), id="other portrait"),
        pytest.param((-1, 0, 0, -1), np.rot90(QUARTERS, 2), id="upside down"),
        pytest.param((-1, 0, 0, 1), QUARTERS[:, ::-1], id="mirrored"),
        pytest.param((0, 1, 1, 0), QUARTERS.transpose(1, 0, 2), id="mirrored portrait"),
    ],
)
@pytest.mark.parametrize("reader", ["av", "decord"])
def test_phone_videos_are_upright(make, quarters, tmp_path, matrix, expected, reader):
    pytest.importorskip(reader)
    data = bytearray(make("q.mp4", f"-loop 1 -i {quarters} -t 1 -pix_fmt yuv420p").read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    (path := tmp_path / "phone.mp4").write_bytes(data)
    assert difference(frames(video(path, reader=reader))[0], expected) < 8
    top = frames(video(path, crop=(0, 0, 1, 0.5), reader=reader))[0]
    assert difference(top, expected[: len(expected) // 2]) < 8


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_follow_their_exif(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(QUARTERS).save(path := tmp_path / "photo.jpg", exif=exif, quality=95)
    (frame,) = frames(video(path))
    assert difference(frame, ImageOps.exif_transpose(Image.open(path))) < 8


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "RGBA"),
        ("grey.png", "L"),
        ("a.gif", "P"),
        ("print.jpg", "CMYK"),
        ("a.webp", "RGB"),
        ("a.avif", "RGB"),
        ("a.bmp", "RGB"),
        ("a.tiff", "RGB"),
    ],
)
def test_an_image_is_one_frame_at_any_time(tmp_path, name, mode):
    image = Image.fromarray(QUARTERS).convert(mode)
    image.save(path := tmp_path / name)
    (frame,) = frames(video(path, 5, 9))
    assert difference(frame, image.convert("RGB")) < 8


@pytest.mark.parametrize(
    ("matrix", "levels"), [("bt709", "tv"), ("bt709", "pc"), ("smpte170m", "pc")]
)
def test_colours_follow_the_tags(make, matrix, levels):
    path = make(
        "colour.mp4",
        "-f lavfi -i color=0x30C060:s=64x48:d=1,format=rgb24 -pix_fmt yuv420p "
        f"-vf scale=out_color_matrix={matrix}:out_range={levels} "
        f"-colorspace {matrix} -color_range {levels}",
    )
    assert frames(video(path))[0][20, 20] == pytest.approx([0x30, 0xC0, 0x60], abs=4)


@pytest.mark.parametrize(
    ("name", "aspect", "shape"), [("wide.mp4", "2", (24, 64)), ("narrow.ts", "1/2", (48, 32))]
)
def test_pixels_become_square(make, name, aspect, shape):
    path = make(name, f"{RAMP} -vf setsar={aspect} -c:v libx264")
    assert frames(video(path))[0].shape[:2] == shape


def test_the_size_may_change_in_midstream(make, tmp_path):
    parts = [make("part.ts", f"{RAMP} -s {size} -c:v libx264") for size in ("64x48", "128x96")]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert ramp_times(video(path)) == pytest.approx([0.5, 1.5, 2.5, 3.5] * 2, abs=0.04)
    assert {frame.shape for frame in frames(video(path))} == {(48, 64, 3)}
    assert frames(video(path, 5, 6))[0].shape == (96, 128, 3)


def test_cover_art_is_no_picture(make, quarters):
    path = make("song.mp3", f"{TONE} -i {quarters} -map 0 -map 1 -c:v copy")
    assert video(path) == Missing("no picture")
    assert sound(path).seconds == pytest.approx(4)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", ""), ("a.avi", "-q:v 2"), ("a.webm", VP9), ("trimmed.mp4", None)],
)
def test_decord_picks_the_same_frames(make, name, options):
    pytest.importorskip("decord")
    trim = f"-ss 1 -i {make('ramp.mp4', RAMP)} -c copy"
    path = make(name, trim if options is None else f"{RAMP} {options}")
    asked = [(), (1.2, 2.9)]
    by_av, by_decord = (videos(path, asked, reader=name, leeway=0.25) for name in ("av", "decord"))
    for ours, theirs in zip(by_av, by_decord, strict=True):
        assert ramp_times(theirs) == pytest.approx(ramp_times(ours), abs=0.045)


def test_decord_on_a_real_clip():
    pytest.importorskip("decord")
    path = real_clips("meld-clips/*/dia65_utt6.mp4")[0]
    for ours, theirs in zip(frames(video(path)), frames(video(path, reader="decord")), strict=True):
        assert difference(ours, theirs) < 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("picture.webm", "-c:v libvpx-vp9 -lossless 1 -g 7"),
        ("deep.mkv", "-c:v libx264 -qp 0 -pix_fmt yuv420p10le -g 13"),
        ("edited.mp4", "-c:v libx264 -qp 1 -bf 3 -g 9 -use_editlist 1"),
    ],
)
def test_the_same_picture_gives_the_same_frames_wherever_its_key_frames_lie(make, name, options):
    times = ramp_times(video(make(name, f"{RAMP} {options}")))
    assert times == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.04)
