"""Replies as other model families write them, as the benchmark's authors ask for them, and from a model in a loop."""

import json
import random

import numpy as np
import pytest
from scripted_clip import Saying, play

from sate_agents.svag.claims import Reading
from sate_agents.svag.replies import read_grounding
from sate_agents.svag.times import Timeline
from sate_gym.core.reasoning import MARKERS

VIDEO = Timeline(100, fps=10)
A, B = (10, 20, 30, 40), (50, 60, 70, 80)
SMALL = {"num_frames": 4, "image_size": (200, 200), "limit": 1}  # the frames shown are 1, 14, 27 and 40


def claims(reply, timeline=VIDEO, query=""):
    found = read_grounding(reply, timeline, query).claims
    return [(c.number, [tuple(w[:2]) for w in c.windows], [k[:2] for k in c.keyframes]) for c in found]


def written(line):
    return "\n".join(
        line.format(*box, frame=frame, seconds=(frame - 1) / 10, box=list(box)) for frame, box in ((3, A), (9, B))
    )


@pytest.mark.parametrize(
    "reply",
    [
        written('{{"frame": {frame}, "bbox_2d": <|begin_of_box|>{box}<|end_of_box|>}}'),
        written('{{"frame": {frame}, "bbox_2d": "<|box_start|>({},{}),({},{})<|box_end|>"}}'),
        written('{{"frame": {frame}, "bbox": <box>[{box}]</box>}}'),
        written('{{"frame": {frame}, "bbox": "<bbox>{} {} {} {}</bbox>"}}'),
        written("Frame-{frame}: <box>[{box}]</box>"),
        written("Frame{frame}: <ref>the dog</ref><box>[{box}]</box>"),
        written("Frame {frame}: <|ref|>a dog<|/ref|><|det|>[{box}]<|/det|>"),
        written("Frame {frame}: <box>{} {} {} {}</box>"),
        written("Frame {frame}: <box><{}><{}><{}><{}></box>"),
        written("- **Frame #{frame}**: {}, {}, {}, {}"),
        written("Frame no. {frame} -> ({}, {}) to ({}, {})"),
        written("第{frame}帧：{box}"),
        written("{frame}: {box}"),
        written("{frame},{},{},{},{}"),
        written("<{seconds} seconds> {box}"),
        written("The dog is at {box} in frame {frame}."),
        written("<obj>dog</obj><box>{box}</box>at<t>{seconds}</t>s").replace("\n", " and "),
        written("in frame {frame} it is at {box}").replace("\n", " "),
        written("- frame: {frame}\n  bbox_2d: {box}"),
        written("frame_id: {frame}, bbox: {}, {}, {}, {}").replace("\n", "\r\n"),
        written("Frame {frame}: x1={}, y1={}, x2={}, y2={}"),
        written('<box frame="{frame}" x1="{}" y1="{}" x2="{}" y2="{}"/>'),
        written("<frame>{frame}</frame><box>{}, {}, {}, {}</box>"),
        "| Frame | Bounding box |\n|---|---|\n" + written("| {frame} | {box} |"),
        "| Time (s) | x1 | y1 | x2 | y2 |\n|--|--|--|--|--|\n" + written("| {seconds} | {} | {} | {} | {} |"),
        "frame,id,left,top,right,bottom\n" + written("{frame},1,{},{},{},{}"),
    ],
)
def test_boxes_are_read_in_other_notations(reply):
    assert [keyframes for _, _, keyframes in claims(reply)] == [[(3, A), (9, B)]]


def test_location_tokens_are_shares_of_the_picture():
    assert claims("Frame 3: <loc0256><loc0128><loc0768><loc0512> dog")[0][2] == [(3, (0.125, 0.25, 0.5, 0.75))]
    assert claims("Frame 3: dog<loc_125><loc_250><loc_500><loc_750>")[0][2] == [(3, (0.125, 0.25, 0.5, 0.75))]


@pytest.mark.parametrize(
    "reply",
    [
        "Frames 3-9: [10, 20, 30, 40]",
        '{"objects": [{"window": [3, 9], "bbox_2d": [10, 20, 30, 40]}]}',
        "start_frame: 3\nend_frame: 9\nbbox: [10, 20, 30, 40]",
    ],
)
def test_a_box_without_a_frame_holds_for_its_window(reply):
    assert claims(reply) == [(None, [(3, 9)], [(3, A)])]


@pytest.mark.parametrize("markers", MARKERS, ids=[markers.opening for markers in MARKERS])
def test_boxes_in_any_familys_thinking_are_no_answer(markers):
    reply = f"{markers.opening}Frame 4: {list(B)} only stands.{markers.closing}\nFrame 3: {list(A)}"
    assert claims(reply) == [(None, [], [(3, A)])]


@pytest.mark.parametrize(
    "reply",
    [
        "object_id: 1\nstart_frame: 30\nend_frame: 90\n\nobject_id: 2\nstart_frame: 5\nend_frame: 8",
        "- **Object ID:** 1, Start Frame: 30, End Frame: 90\n- **Object ID:** 2, Start Frame: 5, End Frame: 8",
        "start_frame=30 end_frame=90 object_id=1\nstart_frame=5 end_frame=8 object_id=2",
        "Object 1:\n  start: 30\n  end: 90\nObject 2:\n  start: 5\n  end: 8",
        "| object_id | start_frame | end_frame |\n|-|-|-|\n| 1 | 30 | 90 |\n| 2 | 5 | 8 |",
        "object 1: Yes, (30, 90, 0.92)\nobject 3: No, it does not happen.\nobject 2: Yes, (5, 8, 0.88)",
    ],
)
def test_a_window_for_each_object(reply):
    assert claims(reply) == [(1, [(30, 90)], []), (2, [(5, 8)], [])]


def test_the_authors_verdicts():
    assert read_grounding("Yes, (15, 20, 0.9)", VIDEO).claims[0].windows == [(15, 20, 0.9)]
    assert read_grounding("No, it does not happen.", VIDEO) == Reading()
    denied = read_grounding("object 1: No, it does not happen.\nobject 2: No, it does not happen.", VIDEO)
    assert [(claim.number, claim.score) for claim in denied.claims] == [(1, 0), (2, 0)]


@pytest.mark.parametrize(
    "query", ["A person who does not leave the shop", "No dog but one jumps", "Look at 2 to 3 cats", "Person 7 waves."]
)
def test_a_repeated_query_says_nothing_itself(query):
    assert claims(f"{query.rstrip('.')} from frame <3> to <9>", query=query) == [(None, [(3, 9)], [])]


@pytest.mark.parametrize(("unit", "first"), [("sampled", 0), ("sampled-from-1", 1)])
def test_numbers_may_count_the_frames_shown(clip, tmp_path, unit, first):
    model = Saying(f"object_id: 1\nstart_frame: {first + 1}\nend_frame: {first + 2}")
    _, (turn,) = play(model, clip, tmp_path / "run", mode="instances", time_unit=unit, **SMALL)
    message = model.requests[0].messages[-1]
    assert (len(message.pictures), "Frame" in message.text) == (4, False)
    assert f"from {first} to {first + 3}" in message.text
    assert turn.action["answer"][0]["windows"] == [[14, 27, 1]]
    assert Timeline(40, 10, unit, shown=[1, 14, 27, 40]).frames([first + 4.0, first + 9.0]) == [40, 45]


def test_the_authors_boxes_are_in_the_size_that_the_reply_states(clip, tmp_path):
    frames = [{"frame_id": place, "bbox": [15, 9, 75, 45]} for place in range(4)]
    reply = json.dumps({"scaled_size": [150, 90], "scale": 0.5, "objects": [{"object_id": 1, "frames": frames}]})
    _, (turn,) = play(Saying(reply), clip, tmp_path / "run", mode="boxes", time_unit="sampled", **SMALL)
    assert turn.action["answer"][0]["segments"] == [[[frame, 30, 18, 120, 72] for frame in (1, 14, 27, 40)]]


def test_a_judges_numbers_count_the_frames_of_its_own_call(clip, tmp_path):
    settings = {"tracks": clip.parent / "tracks", "time_unit": "sampled", **SMALL}
    _, (turn,) = play("track:py:scripted_clip:second_half", clip, tmp_path / "run", **settings)
    assert [score["windows"] for score in turn.details["scores"]] == [[[21, 40, 0.9]]] * 2 + [[[29, 40, 0.9]]]


def test_a_box_that_cannot_be_read_is_not_passed_over_in_silence(clip, tmp_path):
    metrics, (turn,) = play(Saying("It slides from frame 3 to 9. Rough area 10 20 30 40"), clip, tmp_path, **SMALL)
    assert (metrics["replies"], turn.action["answer"][0]["windows"]) == ({"unreadable": 1}, [[3, 9, 1]])


def test_uneven_frame_times_are_shown_and_read_back():
    times = np.concatenate([[0], np.cumsum(np.random.default_rng(0).choice([0.004, 0.02, 0.5], 199))])
    timeline = Timeline(200, 199 / times[-1], "seconds", times)
    assert all(abs(float(timeline.written(frame)) - times[frame - 1]) < 0.006 for frame in range(1, 201))
    assert [timeline.frames([timeline.written(frame)])[0] for frame in range(1, 201)] == list(range(1, 201))


def test_repeated_windows_share_their_boxes(clip, tmp_path):
    reply = json.dumps({"objects": [{"boxes": [[1, 100, 100, 300, 300]], "windows": [[1, 40, 0.9]] * 3100}]})
    _, (turn,) = play(Saying(reply), clip, tmp_path, **SMALL)
    assert turn.action["answer"][0]["segments"] == [[[1, 30, 18, 60, 36], [40, 30, 18, 60, 36]]]


def test_tracks_beyond_what_an_answer_may_hold_are_counted(clip, tmp_path, monkeypatch, cli):
    monkeypatch.setattr("sate_agents.svag.chat_policy.MAX_BOXES", 100)
    objects = [{"id": n, "windows": [[1, 40]], "boxes": [[1, n, 100, 300, 300]]} for n in range(5)]
    _, (turn,) = play(Saying(json.dumps(objects)), clip, tmp_path, **SMALL)
    assert len(turn.action["answer"]) == 2
    assert "3 tracks were dropped" in cli("score", tmp_path)[1]


PIECES = [
    *"[]{}()<>|,:;=.-_\"'“”\\\n\t #*%9́",
    *("0", "1", "12", "0.5", "1e9", "-3", "00:03", "2s", "99999999", "frame", "Frame ", "object ", "object_id", " to "),
    *("start_frame", "end", "score", "span_", "bbox", "windows", "look", "objects", "unit", "scaled_size", "x1", "No"),
    *("<box>", "</box>", "<loc0012>", "<think>", "</think>", "[1,2,3,4]", "[3,1,2,3,4]", "[1,9]", '{"id":1,', " at "),
]
"""What replies are made of. benchmarks/grounding_replies.py measures the growth of time and memory on the same."""


def test_no_reply_crashes_the_reader():
    rng = random.Random(0)
    timelines = [
        VIDEO,
        Timeline(1),
        Timeline(3, 2, "seconds", np.array([0, 0.1, 1])),
        Timeline(9, 1, "sampled", shown=[5]),
    ]
    for _ in range(3000):
        reading = read_grounding("".join(rng.choices(PIECES, k=rng.randint(1, 30))), rng.choice(timelines), "a 1")
        for claim in reading.claims if reading else ():
            assert all(window.first <= window.last for window in claim.windows)
            assert all(len(keyframe.box) == 4 and np.isfinite(keyframe.box).all() for keyframe in claim.keyframes)


@pytest.mark.parametrize(
    ("opening", "loop", "closing"),
    [('{"bbox": [1, 9', "0", "x]}"), ('{"', "span_", '!": 1}'), ("[", "\\“,", "]"), ("a", "̖́", ""), ("", " ", "x")],
)
def test_a_loop_that_would_take_quadratic_time_is_read(opening, loop, closing):
    assert read_grounding(opening + loop * 100_000 + closing, VIDEO) is None
