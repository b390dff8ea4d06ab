import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_agents.svag.replies.layouts import Reading, Window
from sate_agents.svag.replies.reader import read_grounding
from sate_agents.svag.replies.times import Timeline
from sate_gym.core.reasoning import MARKERS

VIDEO = Timeline(100, fps=10)
A, B = (10, 20, 30, 40), (50, 60, 70, 80)
ONE_TRACK = '{"objects": [{"id": 1, "boxes": [{"frame": 3, "bbox_2d": [10, 20, 30, 40]}, {"frame": 9, "bbox_2d": [50, 60, 70, 80]}]}]}'  # noqa: E501


def boxes(reply):
    return [[keyframe[:2] for keyframe in entry.keyframes] for entry in read_grounding(reply, VIDEO).entries]


@pytest.mark.parametrize(
    "reply",
    [
        ONE_TRACK,
        f"```json\n{ONE_TRACK}\n```",
        f"Sure! I see one dog (frames 3 to 9) [I think]:\n{ONE_TRACK}\nIt's the one on the left {{probably}}.",
        f"The dog first jumps in frame 3:\n```json\n{ONE_TRACK}\n```",
        f'<think>Perhaps {{"look": [1, 5]}}? No.</think><answer>{ONE_TRACK}</answer>',
        f'A draft: {{"objects": [{{"id": 1, "boxes": [[1, 1, 1, 5, 5]]}}]}}. Corrected: {ONE_TRACK}',
        ONE_TRACK.replace('"', "'"),
        ONE_TRACK.replace('"', ""),
        ONE_TRACK.replace('"', '\\"'),
        ONE_TRACK.replace("]}", "],}").replace("},", "}, // the next\n"),
        ONE_TRACK[:-4],
        ONE_TRACK[:-4] + ', {"frame": 12, "bbox_2d": [11, 21, 31, 4',
        ONE_TRACK[:-4] + ', {"frame": 12, "bbo',
        ONE_TRACK.upper(),
        "[[3, 10, 20, 30, 40], [9, 50, 60, 70, 80], [12, 11, 21, 31, 4",
        '[{"frame": "3", "box": ["10", "20", "30", "40"]}, {"frame": "frame 9", "box": "50, 60, 70, 80"}]',
        '{"frame": 3, "bbox": [10, 20, 30, 40]}\n{"frame": 9, "bbox": [50, 60, 70, 80]}',
        '{"tracks": [{"track_id": 4, "boxes": {"3": [10, 20, 30, 40], "5": null, "9": [50, 60, 70, 80]}}]}',
        '{"frame_3": [10, 20, 30, 40], "frame_5": [0, 0, 0, 0], "frame_9": [[50, 60], [70, 80]]}',
        '{"frames": [3, 9], "boxes": [[10, 20, 30, 40], [50, 60, 70, 80]]}',
        '{"frames": [{"frame": 3, "objects": [{"id": 7, "box": [10, 20, 30, 40]}]}, '
        '{"frame": 9, "objects": [{"id": 7, "box": [50, 60, 70, 80]}]}]}',
        '[{"time": 0.2, "bbox_2d": [10, 20, 30, 40], "label": "dog"}, '
        '{"time": 0.8, "bbox_2d": [50, 60, 70, 80], "label": "dog"}]',
        '[{"timestamp": "00:00.2", "box_2d": [10, 20, 30, 40]}, {"timestamp": "0.8s", "box_2d": [50, 60, 70, 80]}]',
        "Frame 3: [10, 20, 30, 40]\nFrame 9: [50, 60, 70, 80]",
        "Frame 3: <|box_start|>(10,20),(30,40)<|box_end|>\nFrame 9: <box>[[50, 60, 70, 80]]</box>",
        'Frame 3:\n```json\n[{"bbox_2d": [10, 20, 30, 40]}]\n```\n'
        'Frame 9:\n```json\n[{"bbox_2d": [50, 60, 70, 80]}]\n```',
    ],
)
def test_one_track_is_read_however_it_is_written(reply):
    assert boxes(reply) == [[(3, A), (9, B)]]


@pytest.mark.parametrize(
    "reply",
    [
        '[{"boxes": [[3, 10, 20, 30, 40]]}, {"boxes": [[3, 50, 60, 70, 80]]}]',
        '[{"frame": 3, "label": "dog", "box": [10, 20, 30, 40]}, '
        '{"frame": 3, "label": "dog", "box": [50, 60, 70, 80]}]',
        '{"3": [[10, 20, 30, 40], [50, 60, 70, 80]]}',
        '{"objects": {"1": {"3": [10, 20, 30, 40]}, "2": {"3": [50, 60, 70, 80]}}}',
        "Object 1\nFrame 3: [10, 20, 30, 40]\nObject 2\nFrame 3: [50, 60, 70, 80]",
    ],
)
def test_two_objects_stay_apart(reply):
    assert boxes(reply) == [[(3, A)], [(3, B)]]


def windows(reply, timeline=VIDEO):
    return [window[:2] for entry in read_grounding(reply, timeline).entries for window in entry.windows]


@pytest.mark.parametrize(
    "reply",
    [
        '{"window": [11, 31]}',
        '{"window": [31, 11]}',
        '{"time_window": [11, 31]}',
        "[11, 31]",
        "The answer is [11, 31].",
        "It starts in frame 11, so: [11, 31]",
        '{"start_frame": 11, "end_frame": 31}',
        '{"start_time": 1, "end_time": 3}',
        '{"start_time": 11, "end_time": 31}',
        '{"start": "00:01", "end": "00:03"}',
        '{"start": 1, "end": 3, "unit": "seconds"}',
        '{"window": [1s, 3 s]}',
        '{"window": [1.02, 3.0]}',
        '{"window": "11-31"}',
        '{"instances": [{"id": "dog 1", "windows": [{"start": 11, "end": 31}]}]}',
        '{"1": [[11, 31]]}',
        "The dog jumps from frame 11 to frame 31.",
        "Frames 11–31.",
        "No one else moves, but the dog jumps in frames 11 to 31.",
        "It happens between 1 and 3 seconds.",
        "00:01 - 00:03",
        "Object 2: 11-31",
        "The person turns to look at the shop from frame 11 to frame 31.",
    ],
)
def test_a_window_is_read_in_frames_or_seconds(reply):
    assert windows(reply) == [(11, 31)]


def test_bare_numbers_are_in_the_unit_that_was_asked_for():
    seconds = Timeline(100, 10, "seconds")
    assert windows('{"window": [1, 10]}', seconds) == [(11, 100)]
    assert windows('{"window": [1, 12]}', seconds) == [(11, 121)]
    assert windows("frames 1 to 10", seconds) == [(1, 10)]
    assert windows("[1, 10]", Timeline(100, 0, "seconds")) == [(1, 10)]


def test_seconds_are_not_taken_for_frames_when_the_rate_is_unknown():
    assert read_grounding("From 1 s to 3 s.", Timeline(100)) is None


@pytest.mark.parametrize(
    "reply",
    [
        '{"look": [11, 31]}',
        '{"look": {"start": 11, "end": 31}}',
        '{"action": "look", "span": [11, 31]}',
        '{"look": ["1s", "3s"], "objects": []}',
        "look(11, 31)",
        "I need to look closer at frames 11 to 31.",
        "Let me look at frames 11-31.",
    ],
)
def test_a_look(reply):
    assert read_grounding(reply, VIDEO) == Reading(look=Window(11, 31))


@pytest.mark.parametrize(
    "reply", ['{"objects": []}', "[]", '{"window": null}', "Nobody does that.", "No one jumps in frames 1 to 100."]
)
def test_nobody(reply):
    assert read_grounding(reply, VIDEO) == Reading()


@pytest.mark.parametrize(
    "reply",
    ["", "A dog.", '{"objects": [{"id": 1, "windows": [[3, 1', "<think>[1, 5] perhaps", '{"window": [START, END]}'],
)
def test_unreadable(reply):
    assert read_grounding(reply, VIDEO) is None


def test_scores():
    reply = """{"objects": [{"id": 1, "score": 0.8, "windows": [[1, 5, 0.5]]}, {"id": 2, "confidence": "35%"},
    {"id": 3, "matches": false, "confidence": 0.9}, {"id": 4, "score": 70}]}"""
    entries = read_grounding(reply, VIDEO).entries
    assert [(entry.number, entry.score) for entry in entries] == [(1, 0.8), (2, 0.35), (3, 0), (4, 0.7)]
    assert entries[0].windows == [Window(1, 5, 0.5)]


@pytest.mark.parametrize("reply", ["0.8", "Score: 0.8", "It walks, so the confidence is **0.8**."])
def test_a_score_in_prose(reply):
    assert [entry.score for entry in read_grounding(reply, VIDEO).entries] == [0.8]


def test_a_window_beside_the_tracks_is_theirs():
    (entry,) = read_grounding(ONE_TRACK[:-1] + ', "window": [2, 12]}', VIDEO).entries
    assert (entry.windows, len(entry.keyframes)) == ([Window(2, 12)], 2)


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(1, 999), min_size=4, max_size=4), min_size=1, max_size=4), st.booleans())
def test_no_truncation_invents_a_box(rows, terse):
    whole = [(frame, tuple(box)) for frame, box in enumerate(rows, 11)]
    entries = [[frame, *box] if terse else {"bbox_2d": box, "frame": frame} for frame, box in whole]
    text = json.dumps({"objects": [{"id": 1, "boxes": entries}]})
    for end in range(len(text) + 1):
        entries = (read_grounding(text[:end], VIDEO) or Reading()).entries
        found = [keyframe[:2] for entry in entries for keyframe in entry.keyframes]
        assert found == whole[: len(found)]
        assert not any(entry.windows for entry in entries)
    assert found == whole


@pytest.mark.parametrize("piece", ["[", '{"a":', "1 ", '"', "(1", "[]", "1-", "frame ", '{"id":1}', "[“", "9"])
def test_a_model_in_a_loop_is_survived(piece):
    assert not (read_grounding(piece * 5_000, VIDEO) or Reading()).look


@pytest.mark.parametrize(
    "aside",
    ["The video has frames 1 to 71.", "No one is walking between frames 1 and 30.", "He is not moving in frames 1-30."],
)
def test_spans_that_describe_the_video_or_deny_the_action_are_not_windows(aside):
    (entry,) = read_grounding(f"{aside} The person walks from frame 40 to 60.", Timeline(71)).entries
    assert [window[:2] for window in entry.windows] == [(40, 60)]


def test_boxes_without_ids_are_joined_by_nearness():
    rows = [(10, 100), (10, 600), (20, 620), (20, 110), (30, 640)]
    reply = json.dumps([{"frame": frame, "box_2d": [top, 0, top + 90, 90]} for frame, top in rows])
    tops = [[keyframe.box[0] for keyframe in entry.keyframes] for entry in read_grounding(reply, Timeline(71)).entries]
    assert tops == [[100, 110], [600, 620, 640]]


def entries(reply, timeline=VIDEO, query=""):
    found = read_grounding(reply, timeline, query).entries
    return [(c.number, [tuple(w[:2]) for w in c.windows], [k[:2] for k in c.keyframes]) for c in found]


@pytest.mark.parametrize("markers", MARKERS, ids=[markers.opening for markers in MARKERS])
def test_boxes_in_any_familys_thinking_are_no_answer(markers):
    reply = f"{markers.opening}Frame 4: {list(B)} only stands.{markers.closing}\nFrame 3: {list(A)}"
    assert entries(reply) == [(None, [], [(3, A)])]


PIECES = [
    *"[]{}()<>|,:;=.-_\"'“”\\\n\t #*%9́",
    *("0", "1", "12", "0.5", "1e9", "-3", "00:03", "2s", "99999999", "frame", "Frame ", "object ", "object_id", " to "),
    *("start_frame", "end", "score", "span_", "bbox", "windows", "look", "objects", "unit", "scaled_size", "x1", "No"),
    *("<box>", "</box>", "<loc0012>", "<think>", "</think>", "[1,2,3,4]", "[3,1,2,3,4]", "[1,9]", '{"id":1,', " at "),
]
"""What replies are made of."""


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
        for entry in reading.entries if reading else ():
            assert all(window.first <= window.last for window in entry.windows)
            assert all(len(keyframe.box) == 4 and np.isfinite(keyframe.box).all() for keyframe in entry.keyframes)


@pytest.mark.parametrize(
    ("opening", "loop", "closing"),
    [('{"bbox": [1, 9', "0", "x]}"), ('{"', "span_", '!": 1}'), ("[", "\\“,", "]"), ("a", "̖́", ""), ("", " ", "x")],
)
def test_a_loop_that_would_take_quadratic_time_is_read(opening, loop, closing):
    assert read_grounding(opening + loop * 100_000 + closing, VIDEO) is None
