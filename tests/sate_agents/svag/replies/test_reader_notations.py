import pytest

from sate_agents.svag.replies.layouts import Reading
from sate_agents.svag.replies.reader import read_grounding
from sate_agents.svag.replies.times import Timeline

VIDEO = Timeline(100, fps=10)
A, B = (10, 20, 30, 40), (50, 60, 70, 80)


def entries(reply, timeline=VIDEO, query=""):
    found = read_grounding(reply, timeline, query).entries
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
    assert [keyframes for _, _, keyframes in entries(reply)] == [[(3, A), (9, B)]]


def test_location_tokens_are_shares_of_the_picture():
    assert entries("Frame 3: <loc0256><loc0128><loc0768><loc0512> dog")[0][2] == [(3, (0.125, 0.25, 0.5, 0.75))]
    assert entries("Frame 3: dog<loc_125><loc_250><loc_500><loc_750>")[0][2] == [(3, (0.125, 0.25, 0.5, 0.75))]


@pytest.mark.parametrize(
    "reply",
    [
        "Frames 3-9: [10, 20, 30, 40]",
        '{"objects": [{"window": [3, 9], "bbox_2d": [10, 20, 30, 40]}]}',
        "start_frame: 3\nend_frame: 9\nbbox: [10, 20, 30, 40]",
    ],
)
def test_a_box_without_a_frame_holds_for_its_window(reply):
    assert entries(reply) == [(None, [(3, 9)], [(3, A)])]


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
    assert entries(reply) == [(1, [(30, 90)], []), (2, [(5, 8)], [])]


def test_the_authors_verdicts():
    assert read_grounding("Yes, (15, 20, 0.9)", VIDEO).entries[0].windows == [(15, 20, 0.9)]
    assert read_grounding("No, it does not happen.", VIDEO) == Reading()
    denied = read_grounding("object 1: No, it does not happen.\nobject 2: No, it does not happen.", VIDEO)
    assert [(entry.number, entry.score) for entry in denied.entries] == [(1, 0), (2, 0)]


@pytest.mark.parametrize(
    "query", ["A person who does not leave the shop", "No dog but one jumps", "Look at 2 to 3 cats", "Person 7 waves."]
)
def test_a_repeated_query_says_nothing_itself(query):
    assert entries(f"{query.rstrip('.')} from frame <3> to <9>", query=query) == [(None, [(3, 9)], [])]
