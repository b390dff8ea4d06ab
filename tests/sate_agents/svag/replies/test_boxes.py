import base64
import io
import json
import re

import numpy as np
import pytest
from chat_server import ChatServer, completion
from PIL import Image
from scripted_clip import BLOCKS, ENV, Saying, box_of, corners_of, frames_of, play

from sate_agents import make_policy
from sate_gym.runs.run import Run
from sate_gym.svag.results import answers

SMALL = {"num_frames": 4, "image_size": (200, 200), "limit": 1}  # 300×180 is shown at 200×120, between bars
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


def test_the_authors_boxes_are_in_the_size_that_the_reply_states(clip, tmp_path):
    frames = [{"frame_id": place, "bbox": [15, 9, 75, 45]} for place in range(4)]
    reply = json.dumps({"scaled_size": [150, 90], "scale": 0.5, "objects": [{"object_id": 1, "frames": frames}]})
    _, (turn,) = play(Saying(reply), clip, tmp_path / "run", mode="boxes", time_unit="sampled", **SMALL)
    assert turn.action["answer"][0]["segments"] == [[[frame, 30, 18, 120, 72] for frame in (1, 14, 27, 40)]]


def test_repeated_windows_share_their_boxes(clip, tmp_path):
    reply = json.dumps({"objects": [{"boxes": [[1, 100, 100, 300, 300]], "windows": [[1, 40, 0.9]] * 3100}]})
    _, (turn,) = play(Saying(reply), clip, tmp_path, **SMALL)
    assert turn.action["answer"][0]["segments"] == [[[1, 30, 18, 60, 36], [40, 30, 18, 60, 36]]]
