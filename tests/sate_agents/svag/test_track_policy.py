import json
import threading

import numpy as np
import pytest
from chat_server import ChatServer, completion, error
from hypothesis import given
from hypothesis import strategies as st
from scripted_clip import BLOCKS, ENV, SIZE, Saying, TrueJudge, corners_of, frames_of, play

from sate_agents import EpisodeFailure, Reply, Usage, estimate, evaluate, load_config, make_policy
from sate_agents.rollout import Rollout
from sate_agents.svag.judging import plan_calls
from sate_agents.svag.selection import select
from sate_agents.svag.settings import JudgingSettings
from sate_agents.svag.track_policy import TrackPolicy
from sate_gym.core.errors import SettingError
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.run import Run
from sate_gym.svag import Track


def judging(model, clip, **settings):
    return TrackPolicy(model, load_config(tracks=clip.parent / "tracks", **settings))


def strict(metrics):
    return metrics["strict"]["overall"]["m-HIoU"]


def track(track_id, first, last, windows=None, side=10):
    return Track.from_frames(track_id, range(first, last + 1), [[0, 0, side, side]] * (last - first + 1), windows)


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


def test_whole_video_access_gives_no_labels(clip):
    episode = Rollout(EpisodeSet(ENV, clip, {"num_frames": 1}), 0, "whole-video", 0, threading.Event()).episode
    assert episode.labels is None
    assert episode.open_video.args[0].tracks == ()
    assert episode.open_video().size == SIZE


def test_zoom_enlarges_a_candidate_and_keeps_its_outline_on_it(clip, tmp_path):
    model = Saying("No.")
    play(judging(model, clip, zoom=True), clip, tmp_path / "run", num_frames=2, image_size=(200, 200), limit=1)
    pixels = frames_of(model.requests[-1].messages[-1])[40]
    block, outline = corners_of(pixels, BLOCKS[3]), corners_of(pixels, (255, 31, 31))
    assert block[2] - block[0] > 1.5 * 72 / 300
    assert np.abs(block - outline)[[0, 2, 3]].max() < 0.02


def test_a_failed_call_fails_the_episode_and_no_reply_is_paid_for_twice(clip, tmp_path, own_cache):
    def respond(body):
        return error(503, "busy") if len(server.requests) == 3 else completion('{"score": 0.9}')

    settings = {"tracks": clip.parent / "tracks", "retries": 0, "num_frames": 2, "limit": 1, "progress": False}
    with ChatServer(respond) as server:
        failed = evaluate("track:vllm:judge", ENV, clip, out=tmp_path / "run", base_url=server.url, **settings)
        assert (failed.metrics["total_samples"], list(failed.failures)) == (0, [0])
        resumed = evaluate("track:vllm:judge", ENV, clip, out=tmp_path / "run", base_url=server.url, **settings)
    assert len(server.requests) == 4
    assert resumed.metrics["usage"] == {"input_tokens": 3000, "output_tokens": 30, "cached_tokens": 0, "requests": 3}
    assert not list(own_cache.glob("*/replies/*"))


def test_no_call_is_made_once_the_run_is_stopping(clip):
    def stop(request):
        request.stop.set()
        return Reply("No.", usage=Usage(5, 1, 0, 1))

    episode = Rollout(EpisodeSet(ENV, clip, {"num_frames": 2}), 0, "whole-video", 0, threading.Event()).episode
    with pytest.raises(EpisodeFailure) as failure:
        judging(model := Saying(stop), clip).act(episode)
    assert (len(model.requests), failure.value.usage) == (1, Usage(5, 1, 0, 1))


def test_an_unreadable_verdict_is_reported_and_selects_nothing(clip, tmp_path):
    policy = judging(Saying("Yes", "Hmm.", '{"objects": [{"id": 1, "score": 0.1}]}'), clip, referring_threshold=0)
    metrics, (turn,) = play(policy, clip, tmp_path / "run", num_frames=2, limit=1)
    assert [answered["windows"] for answered in turn.action["answer"]] == [[[1, 40, 1]], [[16, 40, 0.1]]]
    assert metrics["replies"] == {"unreadable": 1}
    assert metrics["candidates"] == {"total": 3, "unasked": 0, "selected": 2, "calls": 3, "faulty_replies": 1}


def test_candidates_beyond_the_bound_are_reported(clip, tmp_path, cli):
    policy = judging(Saying("Yes"), clip, max_calls=1, max_marks=2)
    assert estimate(policy, ENV, clip).most.requests == 2
    play(policy, clip, tmp_path / "run", num_frames=2)
    assert "2 of 6 candidates were not judged" in cli("score", tmp_path / "run")[1]


def test_a_local_model_gives_probabilities(clip, tmp_path):
    from tiny_models import save_tiny_model

    spec = f"track:hf:{save_tiny_model('idefics3', tmp_path / 'checkpoint')}"
    settings = {"tracks": clip.parent / "tracks", "decoding": "choose", "max_spans": 2, "num_frames": 2, "limit": 1}
    metrics, (turn,) = play(spec, clip, tmp_path / "run", dtype="float32", **settings)  # 16 bits would give ties
    scores = [window[2] for entry in turn.details["scores"] for window in entry["windows"]]
    assert metrics["usage"]["requests"] == len(set(scores)) == 6
    assert all(0 < score < 1 for score in scores)


@pytest.mark.parametrize("spec", ["track:", "track:oracle", "track:hf:", "track:track:all"])
def test_track_needs_a_chat_model(spec):
    with pytest.raises(SettingError, match="hf:"):
        make_policy(spec, ENV)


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


def test_threshold_then_nms_then_boxes_inside_the_windows():
    rivals = track(1, 1, 50, [(11, 20, 0.9), (12, 21, 0.8), (31, 35, 0.5), (41, 45, 0.49)])
    pieces = track(2, 1, 50, [(1, 10, 0.6), (11, 40, 1.0), (41, 50, 0.1)])
    first, second = select([rivals, pieces, track(3, 1, 50, [(1, 50, 0.2)])], threshold=0.5, nms=0.7)
    assert first.frame_windows.tolist() == [[11, 20, 0.9], [31, 35, 0.5]]
    assert first.frames.tolist() == [*range(11, 21), *range(31, 36)]
    assert second.frame_windows.tolist() == [[1, 40, 0.9]]
    assert len(select([rivals], threshold=0.5, nms=0.9)[0].windows) == 3


def test_a_sweep_gives_what_new_runs_would_with_no_calls(clip, tmp_path, cli):
    def run(name, model, threshold):
        return play(judging(model, clip, referring_threshold=threshold), clip, tmp_path / name, num_frames=8)[0]

    strictest = run("run", model := TrueJudge(clip, SIZE), 0.95)
    code, output, _ = cli("tune", tmp_path / "run", "--threshold", "0.1,0.5,0.95", "--json", "--out", tmp_path / "best")
    report = json.loads(output)
    assert (code, model.calls, report["best"]["referring_threshold"]) == (0, 6, 0.5)
    fresh = {0.1: run("low", model, 0.1), 0.5: run("middle", model, 0.5), 0.95: strictest}
    for row in report["sweep"]:
        assert row["strict"]["overall"] == fresh[row["referring_threshold"]]["strict"]["overall"]
        assert row["official"]["overall"] == fresh[row["referring_threshold"]]["overall"]
    written = json.loads((tmp_path / "best" / "metrics.json").read_text())
    assert (strict(written), written["usage"]) == (strict(fresh[0.5]), strictest["usage"])
    assert Run(tmp_path / "best").manifest.policy_settings["referring_threshold"] == 0.5
    assert "--set referring_threshold=0.3 --set temporal_nms=0.5" in cli("tune", tmp_path / "run")[1]


def test_tuned_settings_apply_to_a_run_without_ground_truth(clip, tmp_path, cli):
    content = json.loads(clip.read_text())
    for query in content["datasets"][0]["queries"]:
        del query["tracks"]
    (tmp_path / "queries.json").write_text(json.dumps(content))
    policy = judging(Saying('{"score": 0.4}'), clip)
    play(policy, tmp_path / "queries.json", tmp_path / "run", videos=clip.parent, num_frames=2)
    tune = ("tune", tmp_path / "run", "--videos", clip.parent)
    assert "has no ground truth" in cli(*tune)[2]
    assert cli(*tune, "--threshold", "0.3", "--nms", "0.7", "--out", tmp_path / "low")[0] == 0
    assert "2 of them with boxes" in cli("submit", tmp_path / "low", "--out", tmp_path / "low.zip")[1]
    assert "is not the data" in cli(*tune, "--data", clip)[2]
    assert (
        "lacks the candidate tracks"
        in cli(
            *tune, "--threshold", "0", "--nms", "1", "--out", tmp_path / "none", "--track-cache", tmp_path / "empty"
        )[2]
    )
    assert "numbers from 0 to 1" in cli(*tune, "--threshold", "30")[2]
