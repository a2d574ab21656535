"""Properties of spans, sample times, crops and packing."""

import math
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media_kit import sound, sounds

from affectflow.pipeline.items import Clip, Missing
from affectflow.pipeline.media import pictures, spans
from affectflow.pipeline.media.render import Renderer
from affectflow.pipeline.media.timeline import sample_times

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
seconds = st.integers(0, 100_000).map(lambda milliseconds: milliseconds / 1000)
lengths = seconds.filter(bool)
sides = st.tuples(st.integers(0, 100), st.integers(0, 100)).filter(lambda side: side[0] < side[1])


@seeded
@given(st.none() | seconds, st.none() | seconds, lengths, lengths)
def test_a_window_is_the_span_within_the_stream_and_the_cap(start, end, duration, cap):
    window = spans.window(Clip("", start, end), spans.Extent(0, duration), cap)
    available = min(math.inf if end is None else end, duration) - (start or 0)
    assert isinstance(window, Missing) == (available <= 0)
    if available > 0:
        assert window.start == (start or 0)
        assert window.end - window.start == pytest.approx(min(available, cap))
        assert (spans.CAPPED in window.notes) == (available > cap + 1e-4)


@seeded
@given(seconds, lengths, st.floats(0.05, 30))
def test_samples_are_evenly_spread_inside_the_window(start, length, fps):
    times = sample_times(start, start + length, fps)
    assert len(times) >= 1 and abs(len(times) - max(length * fps, 1)) <= 0.5 + 1e-6
    assert start < times[0] <= times[-1] < start + length
    assert np.diff(times) == pytest.approx(1 / fps, abs=1e-5)


@seeded
@given(st.lists(st.tuples(st.integers(0, 47_999), st.integers(1, 30_000)), max_size=4))
def test_spans_of_sound_are_exact_slices(make, slices):
    path = make("noise16.wav", "-f lavfi -i anoisesrc=r=16000:d=3:seed=1,dcshift=0.1")
    whole = sound(path).data
    items = sounds(path, [(first / 16_000, (first + count) / 16_000) for first, count in slices])
    for (first, count), item in zip(slices, items, strict=True):
        np.testing.assert_array_equal(item.data, whole[first : first + count])


@seeded
@given(st.integers(1, 200), st.integers(1, 200), sides, sides, st.integers(16, 100))
def test_a_crop_is_scaled_down_and_never_up(width, height, across, down, short_side):
    frame = av.VideoFrame.from_ndarray(np.zeros((height, width, 3), np.uint8), "rgb24")
    crop = (across[0] / 100, down[0] / 100, across[1] / 100, down[1] / 100)
    shape = Renderer(frame, short_side).render(frame, Fraction(1), crop).shape[:2]
    full = np.array([height * (crop[3] - crop[1]), width * (crop[2] - crop[0])])
    assert 1 <= min(shape) <= short_side
    assert shape == pytest.approx(full * min(short_side / full.min(), 1), abs=1)


@seeded
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255))))
def test_packed_frames_come_back_in_order(specs):
    frames = [np.full((height, width, 3), grey, np.uint8) for height, width, grey in specs]
    data = pictures.pack([pictures.compress(frame, 95) for frame in frames])
    assert (data.dtype, data.ndim) == (np.uint8, 1)
    for ours, original in zip(pictures.unpack(data), frames, strict=True):
        np.testing.assert_allclose(ours, original, atol=1)
