import threading

import pytest
from chat_server import ChatServer, completion, error
from scripted_clip import ENV, Saying, play

from sate_agents import EpisodeFailure, Reply, Usage, evaluate, load_config
from sate_agents.rollout import Rollout
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym.runs.episode_set import EpisodeSet


def test_a_failed_call_fails_the_episode_and_no_reply_is_paid_for_twice(clip, tmp_path, own_cache):
    def respond(body):
        return error(503, "busy") if len(server.requests) == 3 else completion('{"score": 0.9}')

    settings = {
        "tracks": clip.parent / "tracks",
        "ranker": "motion",
        "retries": 0,
        "num_frames": 2,
        "limit": 1,
        "progress": False,
    }
    with ChatServer(respond) as server:
        failed = evaluate("track:vllm:judge", ENV, clip, out=tmp_path / "run", base_url=server.url, **settings)
        assert (failed.metrics["total_samples"], list(failed.failures)) == (0, [0])
        resumed = evaluate("track:vllm:judge", ENV, clip, out=tmp_path / "run", base_url=server.url, **settings)
    assert len(server.requests) == 4
    assert resumed.metrics["usage"] == {"input_tokens": 9000, "output_tokens": 30, "cached_tokens": 0, "requests": 3}
    assert not list(own_cache.glob("*/replies/*"))


def judging(model, clip, **settings):
    return RankedPolicy(model, load_config(tracks=clip.parent / "tracks", ranker="motion", **settings))


def test_an_edited_model_is_not_given_the_replies_that_were_kept_of_the_old_one(clip):
    def fail(request):
        raise EpisodeFailure("away")

    class Edited(Saying):
        def reply(self, request):
            return super().reply(request) + " "

    def act(model):
        config = load_config(tracks=clip.parent / "tracks", ranker="motion")
        episode = Rollout(EpisodeSet(ENV, clip, {"num_frames": 2}), 0, "whole-video", 0, threading.Event()).episode
        return RankedPolicy(model, config, "py:mine.py:Judge").act(episode)

    with pytest.raises(EpisodeFailure):
        act(Saying('{"score": 0.9}', fail))
    assert {call["reply"] for call in act(Edited('{"score": 0}')).details["calls"]} == {'{"score": 0} '}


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
    assert metrics["candidates"].items() >= {"total": 3, "selected": 2, "calls": 3, "faulty_replies": 1}.items()


def test_a_local_model_gives_probabilities(clip, tmp_path):
    from tiny_models import save_tiny_model

    spec = f"track:hf:{save_tiny_model('idefics3', tmp_path / 'checkpoint')}"
    settings = {"tracks": clip.parent / "tracks", "decoding": "choose", "ranker": "motion", "num_frames": 2, "limit": 1}
    metrics, (turn,) = play(spec, clip, tmp_path / "run", dtype="float32", **settings)  # 16 bits would give ties
    scores = [window[2] for entry in turn.details["scores"] for window in entry["windows"]]
    assert metrics["usage"]["requests"] == len(set(scores)) == 3
    assert all(0 < score < 1 for score in scores)
