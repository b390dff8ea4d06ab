import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_clip import BLOCKS, ENV, SIZE, Saying, TrueJudge, corners_of, frames_of, play

from sate_agents import estimate, load_config
from sate_agents.svag.selection.outlined import TrackPolicy, plan_calls
from sate_agents.svag.settings import JudgingSettings
from sate_gym.svag import Track


def judging(model, clip, **settings):
    return TrackPolicy(model, load_config(tracks=clip.parent / "tracks", **settings))


def strict(metrics):
    return metrics["strict"]["overall"]["m-HIoU"]


@pytest.mark.parametrize(
    ("settings", "calls"),
    [({}, 6), ({"max_calls": 1}, 2), ({"decoding": "choose", "max_spans": 8}, 26)],
    ids=["one-each", "shared", "yes-or-no"],
)
def test_a_true_judge_beats_the_floor_and_every_call_is_counted(clip, tmp_path, settings, calls):
    floor, _ = play("track:all", clip, tmp_path / "all", tracks=clip.parent / "tracks", num_frames=1)
    model, frames = TrueJudge(clip, SIZE), 8 if settings.get("decoding") else 16
    metrics, _ = play(judging(model, clip, **settings), clip, tmp_path / "run", num_frames=frames)
    assert strict(floor) < 80 < 90 < strict(metrics)
    assert metrics["usage"]["requests"] == model.calls <= calls + 2 * bool(settings.get("decoding"))
    assert (floor["access"], metrics["access"], floor["usage"]["requests"]) == ("whole-video", "whole-video", 0)


def test_the_plumbing_loses_little_on_real_clips(shared, tmp_path):
    clips = shared / "data" / "clips"
    config = load_config(tracks=clips / "mot" / "{video}" / "gt.txt")
    policy = TrackPolicy(TrueJudge(clips / "ground_truth.json", (640, 480)), config)
    metrics, _ = play(policy, clips / "ground_truth.json", tmp_path / "run")
    assert strict(metrics) > 90
    assert metrics["access"] == "labels"


def test_zoom_enlarges_a_candidate_and_keeps_its_outline_on_it(clip, tmp_path):
    model = Saying("No.")
    play(judging(model, clip, zoom=True), clip, tmp_path / "run", num_frames=2, image_size=(200, 200), limit=1)
    pixels = frames_of(model.requests[-1].messages[-1])[40]
    block, outline = corners_of(pixels, BLOCKS[3]), corners_of(pixels, (255, 31, 31))
    assert block[2] - block[0] > 1.5 * 72 / 300
    assert np.abs(block - outline)[[0, 2, 3]].max() < 0.02


def test_candidates_beyond_the_bound_are_reported(clip, tmp_path, cli):
    policy = judging(Saying("Yes"), clip, max_calls=1, max_marks=2)
    assert estimate(policy, ENV, clip).most.requests == 2
    play(policy, clip, tmp_path / "run", num_frames=2)
    assert "2 of 6 candidates were not judged" in cli("score", tmp_path / "run")[1]


def track(track_id, first, last, windows=None, side=10):
    return Track.from_frames(track_id, range(first, last + 1), [[0, 0, side, side]] * (last - first + 1), windows)


lives = st.lists(st.tuples(st.integers(1, 300), st.integers(0, 200), st.integers(1, 50)), max_size=60)


@given(lives, st.integers(1, 12), st.integers(1, 5), st.integers(1, 6), st.sampled_from(["generate", "choose"]))
def test_calls_are_bounded_and_nobody_is_judged_unseen(lives, max_calls, max_marks, frames, decoding):
    tracks = [track(number, first, first + more, side=side) for number, (first, more, side) in enumerate(lives)]
    calls = plan_calls(tracks, JudgingSettings(max_calls=max_calls, max_marks=max_marks, decoding=decoding), frames)
    asked = {marked.track_id: marked for call in calls for marked in call.marks.values()}
    assert len(calls) <= max_calls
    assert len(asked) == min(len(tracks), max_calls * (max_marks if decoding == "generate" else 1))
    for call in calls:
        assert len(call.marks) <= max_marks
        assert all(np.isin(call.frames, marked.frames).any() for marked in call.marks.values())
    for track_id, marked in asked.items():
        own = [call for call in calls if any(other.track_id == track_id for other in call.marks.values())]
        assert all(sum(call.first <= frame <= call.last for call in own) == 1 for frame in marked.frames[::7])
