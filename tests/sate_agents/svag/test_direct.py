import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_clip import ENV, SIZE, Saying, frames_of, play

from sate_agents import EpisodeFailure, PolicyWrapper, Reply, estimate, evaluate, load_config
from sate_agents.config import preset_names
from sate_agents.rollout import Rollout
from sate_agents.svag.direct import GroundingPolicy
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.run import Run
from sate_gym.svag.actions import look

SMALL = {"num_frames": 4, "image_size": (200, 200), "limit": 1}  # 300×180 is shown at 200×120, between bars
SHOWN = [1, 14, 27, 40]


def test_looking_closer_only_appends_to_the_conversation(clip, tmp_path):
    model = Saying('{"look": [10, 12]}', "Let me look at 3 to 900", '{"look": [1, 2]}')
    metrics, _ = play(model, clip, tmp_path / "run", max_turns=3, **SMALL)
    first, second, third = (request.messages for request in model.requests)
    assert (second[:2], third[:4]) == (first, second)
    assert [list(frames_of(m[-1])) for m in (first, second, third)] == [SHOWN, [10, 11, 12], [3, 15, 28, 40]]
    assert "1 look left" in second[-1].text
    assert '"look"' not in third[-1].text
    assert (metrics["avg_steps"], metrics["avg_reward"]) == (3, 0)


def test_a_batch_is_one_call_and_a_failure_in_it_is_not_an_answer(clip, tmp_path):
    class Batched(Saying):
        batched, concurrency = True, 2

        def reply_many(self, requests):
            self.requests.append(requests)
            return ["[1, 40]", EpisodeFailure("out of memory")]

    result = evaluate(model := Batched(), ENV, clip, out=tmp_path / "run", progress=False, num_frames=2)
    assert [len(batch) for batch in model.requests] == [2]
    assert (result.failures, result.metrics["total_samples"]) == ({1: "out of memory"}, 1)


@pytest.mark.parametrize(
    ("mode", "reply"),
    [
        ("window", '{"window": [11, 40]}'),
        ("instances", '{"objects": [{"id": 1, "windows": [[11, 40, 0.9]]}, {"id": 2, "windows": [[1, 5, 0.2]]}]}'),
    ],
)
def test_window_modes_are_scored_without_boxes(clip, tmp_path, cli, mode, reply):
    metrics, _ = play(Saying(reply), clip, tmp_path / "run", mode=mode, num_frames=2)
    assert metrics["strict"]["box_free"]["overall"]["mIoU"] == pytest.approx((75 + 100) / 2)
    assert metrics["strict"]["overall"]["HOTA"] == 0
    assert re.search(r"box-free mIoU +87.5", cli("score", tmp_path / "run")[1])


@pytest.mark.parametrize(("tracks", "access", "numbers"), [("labels", "labels", (1, 2)), (None, "whole-video", (2, 3))])
def test_given_boxes_are_drawn_and_their_access_declared(clip, tmp_path, cli, tracks, access, numbers):
    model = Saying("Object 1: 1-40", "Object {}: 11-30\nObject {}: 21-40".format(*numbers))
    tracks = tracks or clip.parent / "tracks"
    metrics, _ = play(model, clip, tmp_path / "run", mode="given", tracks=tracks, num_frames=4)
    assert metrics["access"] == access
    assert metrics["strict"]["overall"]["m-HIoU"] == pytest.approx(100)
    assert (model.requests[0].messages[-1].pictures[0].pixels == (255, 31, 31)).all(axis=2).any()
    assert "box-free mIoU" in cli("score", tmp_path / "run")[1]


@pytest.mark.parametrize(
    ("reply", "status", "tracks"),
    [
        ("A lovely day.", "unreadable", 0),
        ('{"look": [1, 9]}', "unreadable", 0),
        (Reply("[[1, 1, 1, 9, 9]]", status="refused"), "refused", 0),
        (Reply("[[1, 1, 1, 9, 9], [14, 1", status="cut_off"), "cut_off", 1),
    ],
)
def test_poor_replies_are_recorded_as_such(clip, tmp_path, reply, status, tracks):
    metrics, (turn,) = play(Saying(reply), clip, tmp_path / "run", mode="boxes", **SMALL)
    assert (metrics["replies"], len(turn.action["answer"])) == ({status: 1}, tracks)


KEYS = ["objects", "id", "boxes", "box", "windows", "frame", "frames", "look", "score", "start", "end", "time", "3"]
scalars = st.none() | st.integers(-50, 1500) | st.floats() | st.sampled_from(["2s", "00:03", "1-9", "50%", "x"])
junk = st.recursive(
    scalars | st.lists(st.integers(-50, 1500), min_size=2, max_size=6),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


@given(value=junk, mode=st.sampled_from(["active", "instances"]))
def test_whatever_is_said_gives_an_action_inside_the_video(clip, value, mode):
    rollout = Rollout(EpisodeSet(ENV, clip, {"num_frames": 1}), 0, "observations", 0, None)
    assert rollout.episode.open_video is None
    rollout.advance(GroundingPolicy(Saying(json.dumps(value)), load_config(mode=mode)).act(rollout.episode))
    for track in rollout.episode.info.get("tracks", ()):
        assert ((track.windows[:, :2] >= 0) & (track.windows[:, :2] <= 40)).all()
        assert (track.boxes >= 0).all()
        assert (track.boxes[:, :2] + track.boxes[:, 2:] <= np.add(SIZE, 0.03)).all()


def test_the_papers_presets_and_an_estimate(clip, tmp_path):
    assert all(load_config(name) for name in preset_names() if name.startswith("svag"))
    model = Saying("[]")
    guess = estimate(model, ENV, clip, config=["svag-32", "svag-448"])
    assert (guess.most.requests, model.requests) == (2, [])
    assert guess.least.input_tokens == pytest.approx(2 * 32 * 16 * 10, rel=0.1)
    play(model, clip, tmp_path / "run", config=["svag-32", "svag-448"], limit=1)
    assert [picture.pixels.shape for picture in model.requests[0].messages[-1].pictures] == [(269, 448, 3)] * 32


@pytest.mark.parametrize("tracked", [False, True])
def test_a_users_model_gets_the_sampling_values_and_no_picture_when_blind(clip, tmp_path, tracked):
    model, settings = Saying("[]"), {"temperature": 0.7, "max_tokens": 99, "blind": True}
    policy = RankedPolicy(model, load_config(tracks=clip.parent / "tracks", **settings)) if tracked else model
    play(policy, clip, tmp_path, **({} if tracked else settings), **SMALL)
    assert {(request.temperature, request.max_tokens) for request in model.requests} == {(0.7, 99)}
    assert not any(message.pictures for request in model.requests for message in request.messages)
    assert Run(tmp_path).manifest.policy_settings.items() >= settings.items()


def test_a_box_that_cannot_be_read_is_not_passed_over_in_silence(clip, tmp_path):
    metrics, (turn,) = play(Saying("It slides from frame 3 to 9. Rough area 10 20 30 40"), clip, tmp_path, **SMALL)
    assert (metrics["replies"], turn.action["answer"][0]["windows"]) == ({"unreadable": 1}, [[3, 9, 1]])


def test_tracks_beyond_what_an_answer_may_hold_are_counted(clip, tmp_path, monkeypatch, cli):
    monkeypatch.setattr("sate_agents.svag.direct.MAX_BOXES", 100)
    objects = [{"id": n, "windows": [[1, 40]], "boxes": [[1, n, 100, 300, 300]]} for n in range(5)]
    _, (turn,) = play(Saying(json.dumps(objects)), clip, tmp_path, **SMALL)
    assert len(turn.action["answer"]) == 2
    assert "3 tracks were dropped" in cli("score", tmp_path)[1]


@pytest.mark.parametrize(("unit", "said"), [("frames", '{"look": [11, 40]}'), ("seconds", '{"look": [1.0, 3.9]}')])
def test_a_look_that_a_wrapper_imposed_stands_in_the_history(clip, tmp_path, unit, said):
    class LooksFirst(PolicyWrapper):
        def decide(self, episode):
            decision = self.ask(episode)
            return look(11, 90) if episode.turn == 1 else decision

    play(LooksFirst(model := Saying("[]")), clip, tmp_path, time_unit=unit, **SMALL)
    assert [message.text for message in model.requests[1].messages if message.role == "assistant"] == [said]
