import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from svag_files import scenes

from sate_gym.svag import actions, answer
from sate_gym.svag.actions import action_space, answered_tracks, evenly_spaced


def test_boxes_are_interpolated_only_inside_segments():
    segments = [[[3, 8, 0, 4, 4], [-1, 0, 0, 4, 4]], [[6, 50, 0, 4, 4]], [[9, 0, 0, 4, 4], [19, 10, 0, 24, 4]], []]
    (track,) = answered_tracks(answer([{"segments": segments, "windows": [[9, 3, 0.5]]}]), 10)
    assert track.frames.tolist() == [1, 2, 3, 6, 9, 10]
    assert track.boxes[:, 0].tolist() == [4, 6, 8, 50, 0, 1] and track.boxes[-1, 2] == 6
    assert track.windows.tolist() == [[2, 9, 0.5]]


@given(scenes(most=3))
def test_tracks_pass_through_an_action_unchanged(scene):
    action = answer(scene[1])
    assert action in action_space()
    assert answered_tracks(action, 14) == tuple(replace(track, track_id=i) for i, track in enumerate(scene[1], 1))


@given(st.integers(1, 5000), st.integers(0, 5000), st.integers(2, 300))
def test_frames_are_evenly_spaced(first, extent, count):
    numbers = evenly_spaced(first, first + extent, count)
    assert (numbers[0], numbers[-1], len(set(numbers))) == (first, first + extent, min(count, extent + 1))
    assert np.ptp(np.diff(numbers)) <= 1


def test_segments_that_overlap_count_once_towards_the_limit(monkeypatch):
    monkeypatch.setattr(actions, "MAX_BOXES", 100)
    segments = [[[1, x, 0, 4, 4], [100, x, 0, 4, 4]] for x in range(50)] + [[[3, 77, 0, 4, 4]]]
    (track,) = actions.answered_tracks(answer([{"segments": segments}]), 100)
    assert track.boxes[:, 0].tolist() == [49, 49, 77, *[49] * 97]
