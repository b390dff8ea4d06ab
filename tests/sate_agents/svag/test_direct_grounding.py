import base64
import io
import json
import re

import numpy as np
import pytest
from chat_server import ChatServer, completion
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scripted_clip import BLOCKS, ENV, SIZE, Saying, box_of, corners_of, frames_of, play

from sate_agents import EpisodeFailure, Reply, estimate, evaluate, load_config, make_policy
from sate_agents.config import preset_names
from sate_agents.rollout import Rollout
from sate_agents.svag.chat_policy import GroundingPolicy
from sate_agents.svag.track_policy import TrackPolicy
from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.run import Run
from sate_gym.svag.results import answers

SMALL = {"num_frames": 4, "image_size": (200, 200), "limit": 1}  # 300×180 is shown at 200×120, between bars
SHOWN = [1, 14, 27, 40]

CONVENTIONS = {
    "xyxy-1000": lambda corners, size: corners * 1000,
    "yxyx-1000": lambda corners, size: corners[[1, 0, 3, 2]] * 1000,
    "xyxy-pixels": lambda corners, size: corners * np.tile(size, 2),
    "xywh-pixels": lambda corners, size: np.r_[corners[:2], corners[2:] - corners[:2]] * np.tile(size, 2),
    "xyxy-resized": lambda corners, size: corners * np.tile(np.round(np.divide(size, 28)) * 28, 2),
}


def red_block(frames, write):
    """What a model that sees well would say, in some convention."""
    entries = [
        {"frame": frame, "bbox_2d": write(corners_of(pixels, BLOCKS[1]), pixels.shape[1::-1]).round(3).tolist()}
        for frame, pixels in frames.items()
    ]
    return json.dumps({"objects": [{"id": 1, "boxes": entries}]})


def seeing(write):
    return Saying(lambda request: red_block(frames_of(request.messages[-1]), write))


def assert_follows_the_red_block(out):
    (track,) = next(answers(Run(out))).tracks
    assert track.frame_windows[:, :2].tolist() == [[1, 40]]
    assert np.abs(track.boxes - [box_of(1, frame) for frame in range(1, 41)]).max() <= 2


@pytest.mark.parametrize("box_format", CONVENTIONS)
def test_each_convention_maps_back_from_a_resized_non_square_frame(clip, tmp_path, box_format):
    model = seeing(CONVENTIONS[box_format])
    _, (turn,) = play(model, clip, tmp_path / "run", mode="boxes", box_format=box_format, **SMALL)
    assert model.requests[0].messages[-1].pictures[0].pixels.shape[:2] in [(120, 200), (112, 196)]
    assert not any(turn.details["failures"].values())
    assert_follows_the_red_block(tmp_path / "run")


def test_fractions_are_recognised_under_any_convention(clip, tmp_path):
    play(seeing(lambda corners, size: corners), clip, tmp_path / "run", box_format="xyxy-pixels", **SMALL)
    assert_follows_the_red_block(tmp_path / "run")


def test_named_coordinates_outrank_the_convention(clip, tmp_path):
    reply = '[{"frame": 1, "box": {"x": 100, "y": 500, "width": 200, "height": 250}}]'
    _, (turn,) = play(Saying(reply), clip, tmp_path / "run", box_format="yxyx-1000", **SMALL)
    assert turn.action["answer"][0]["segments"][0][0] == [1, 30, 90, 60, 45]


@pytest.mark.parametrize(
    ("spec", "box_format"),
    [
        ("openai:gpt-4.1", "xyxy-1000"),
        ("gemini:gemini-2.5-pro", "yxyx-1000"),
        ("vllm:Qwen/Qwen2.5-VL-7B-Instruct", "xyxy-resized"),
        ("vllm:Qwen/Qwen3-VL-8B-Instruct", "xyxy-1000"),
    ],
)
def test_hosted_models_are_read_in_their_familys_convention(clip, tmp_path, spec, box_format):
    def respond(body):
        parts = body["messages"][-1]["content"]
        numbers = map(int, re.findall(r"Frame (\d+):", "".join(part.get("text", "") for part in parts)))
        files = [base64.b64decode(p["image_url"]["url"].partition(",")[2]) for p in parts if "image_url" in p]
        pictures = [np.asarray(Image.open(io.BytesIO(file))) for file in files]
        return completion(red_block(dict(zip(numbers, pictures, strict=True)), CONVENTIONS[box_format]))

    with ChatServer(respond) as server:
        metrics, _ = play(spec, clip, tmp_path / "run", base_url=server.url, image_format="png", **SMALL)
    assert metrics["usage"]["requests"] == 1
    assert Run(tmp_path / "run").manifest.policy_settings["box_format"] == box_format
    assert_follows_the_red_block(tmp_path / "run")


def test_a_local_qwen_is_read_in_the_pixels_that_its_processor_made(clip, tmp_path):
    from tiny_models import save_tiny_model
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    spec = f"hf:{save_tiny_model('qwen2_5_vl', tmp_path / 'checkpoint')}"
    metrics, _ = play(spec, clip, tmp_path / "own", max_tokens=4, **SMALL)
    assert metrics["complete"]
    assert metrics["usage"]["requests"] == 1

    height, width = smart_resize(112, 196, 28, 1024, 16384)
    assert width < 196
    model = seeing(lambda corners, size: corners * [width, height, width, height])
    model.formatter = make_policy(spec, ENV).model.formatter
    play(model, clip, tmp_path / "run", **SMALL)
    assert f"{width} wide and {height} high" in model.requests[0].messages[-1].text
    assert_follows_the_red_block(tmp_path / "run")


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


def test_seconds_are_shown_and_read(clip, tmp_path):
    model = Saying('{"window": [1, 4]}')
    _, (turn,) = play(model, clip, tmp_path / "run", mode="window", time_unit="seconds", **SMALL)
    assert "At 1.30 s:" in model.requests[0].messages[-1].text
    assert turn.action["answer"][0]["windows"] == [[11, 40, 1]]
    assert turn.details["failures"] == {"frames_beyond_video": False}


@pytest.mark.parametrize(("tracks", "access", "numbers"), [("labels", "labels", (1, 2)), (None, "whole-video", (2, 3))])
def test_given_boxes_are_drawn_and_their_access_declared(clip, tmp_path, cli, tracks, access, numbers):
    model = Saying("Object 1: 1-40", "Object {}: 11-30\nObject {}: 21-40".format(*numbers))
    tracks = tracks or clip.parent / "tracks"
    metrics, _ = play(model, clip, tmp_path / "run", mode="given", tracks=tracks, num_frames=4)
    assert metrics["access"] == access
    assert metrics["strict"]["overall"]["m-HIoU"] == pytest.approx(100)
    assert (model.requests[0].messages[-1].pictures[0].pixels == (255, 31, 31)).all(axis=2).any()
    assert "box-free mIoU" in cli("score", tmp_path / "run")[1]


def test_the_three_failures_are_mended_and_counted(clip, tmp_path, cli):
    beyond = '{"windows": [[30, 90], [50, 60]], "boxes": [[30, 500, 500, 1500, 1200], [80, 1, 1, 9, 9]]}'
    still = "[[1, 100, 100, 200, 200], [14, 100, 100, 200, 200]]"
    metrics, turns = play(Saying(beyond, still), clip, tmp_path / "run", num_frames=4)
    (track,) = turns[0].action["answer"]
    assert track == {"segments": [[[30, 150, 90, 150, 90], [40, 150, 90, 150, 90]]], "windows": [[30, 40, 1]]}
    assert turns[1].action["answer"][0]["windows"] == [[1, 20, 1]]
    half = {"answers": 2, "count": 1, "rate": 0.5}
    assert metrics["failures"] == {"frames_beyond_video": half, "boxes_beyond_picture": half, "box_never_moves": half}
    assert "box never moves: 1 of 2 (50.0%)" in cli("score", tmp_path / "run")[1]


def test_boxes_are_not_joined_across_frames_that_had_none(clip, tmp_path):
    reply = json.dumps([[frame, frame, 100, 300, 300] for frame in (1, 2, 3, 20, 21)])
    _, (turn,) = play(Saying(reply), clip, tmp_path / "run", mode="boxes", **SMALL | {"num_frames": 40})
    assert [window[:2] for window in turn.action["answer"][0]["windows"]] == [[1, 3], [20, 21]]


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


def test_a_template_replaces_the_wording_and_a_query_stays_text(clip, tmp_path):
    (tmp_path / "own.jinja").write_text("Find: {{ query }} {{ images }} Ends at {{ end }}.")
    play(model := Saying("[]"), clip, tmp_path / "run", prompt=tmp_path / "own.jinja", **SMALL)
    (message,) = model.requests[0].messages
    assert (message.parts[0], message.parts[-1]) == ("Find: A red block slides", "Ends at 40.")
    (tmp_path / "own.jinja").write_text("{{ question }}")
    with pytest.raises(DataError, match="Its variables are: images, query"):
        make_policy(model, ENV, load_config(prompt=tmp_path / "own.jinja"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"decoding": "choose"}, "needs text"), ({"tracks": "labels"}, "mode=given"), ({"parser": "official"}, "SATE")],
)
def test_settings_that_would_do_nothing_are_refused(settings, words):
    with pytest.raises(SettingError, match=words):
        make_policy(Saying(), ENV, load_config(**settings))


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
    policy = TrackPolicy(model, load_config(tracks=clip.parent / "tracks", **settings)) if tracked else model
    play(policy, clip, tmp_path, **({} if tracked else settings), **SMALL)
    assert {(request.temperature, request.max_tokens) for request in model.requests} == {(0.7, 99)}
    assert not any(message.pictures for request in model.requests for message in request.messages)
    assert Run(tmp_path).manifest.policy_settings.items() >= settings.items()
