"""Damaged and outsized input is read or refused, with work in proportion to its size."""

import contextlib
import json
import random
import sys
import warnings

import pytest
from svag_files import ROWS, write_json

from sate_gym.core.errors import DataError
from sate_gym.svag import read_annotations, read_mot
from sate_gym.svag.data.convert import find_boxes
from sate_gym.svag.data.predictions import read_windows
from sate_gym.svag.data.rows import read_lengths

PIECES = [*'0019,,;;\t \n\r"#.-e[]{}:\0\ufeffé²', "nan", "null", "1e999", "9" * 30, "9" * 5000, "true", "frame", "id"]
LINE = {"qid": 1, "query": "A man waves, twice", "vid": "MOT17-02_0.0_10.0", "track_id": 2, "duration": 10}
OVIS = {"videos": [{"id": 1, "file_names": ["MOT17-02/1.jpg"]}], "annotations": [{"video_id": 1, "bboxes": [[1] * 4]}]}
SAMPLES = {
    "mot": "1,7,10.5,20,30,40,1,1,1\n2,7,12,20,30,40,1,1,0.5\n",
    "csv": 'Video,QID,Language Query,IDs,Start,End\nclip,1,"A dog sits, twice","1,2",3,4\n',
    "rows": json.dumps(ROWS[:2]),
    "lines": json.dumps({**LINE, "relevant_windows": [[1, 4]]}) + "\n",
    "windows": json.dumps({**LINE, "pred_relevant_windows": [[1, 4, 0.5]]}) + "\n",
    "info": '[{"file_name": "clip", "length": 10}]',
    "ovis": json.dumps(OVIS),
}


@pytest.fixture
def read(tmp_path):
    queries = read_annotations(write_json(tmp_path / "rows.json", ROWS))
    readers = {
        "mot": lambda path: read_mot(path, truth=True),
        "windows": lambda path: read_windows(queries, [path]),
        "info": lambda path: read_lengths([path]),
        "ovis": lambda path: [load() for load in find_boxes([str(path)], queries).values()],
    }

    def attempt(kind, text):
        (tmp_path / "sample.json").write_text(text)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(DataError):
            return readers.get(kind, read_annotations)(tmp_path / "sample.json")

    return attempt


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice([*PIECES, ""]) * rng.choice([1, 1, 2]) + text[place + rng.choice([0, 1, 3]) :]
    return text


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files_are_read_or_refused(read, kind):
    assert read(kind, SAMPLES[kind])
    rng = random.Random(0)
    outcomes = {bool(read(kind, damaged(SAMPLES[kind], rng))) for _ in range(300)}
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("kind", "head", "line"),
    [
        ("mot", "", "{0},7,1,2,3,4"),
        ("mot", "", "1,{0},1,2,3,4"),
        ("csv", "Video,QID,Language Query,IDs,Start,End\n", "clip,1,Sits,{0},3,4"),
        ("csv", "Video,QID,Language Query,IDs,Start,End\n", "v{0},,Sits,1,3,4"),
        ("lines", "", '{{"qid": 1, "query": "Sits", "vid": "v", "track_id": {0}, "relevant_windows": [[1, 2]]}}'),
        ("windows", "", '{{"qid": 1, "track_id": {0}, "pred_relevant_windows": [[1, 2, 1]]}}'),
    ],
)
def test_the_number_of_calls_grows_as_the_file_does(read, kind, head, line):
    def calls(size):
        events, text = [], head + "\n".join(map(line.format, range(1, size + 1)))
        sys.setprofile(lambda *event: events.append(None))
        try:
            assert read(kind, text)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(400) < 4.5 * calls(100)


@pytest.mark.timeout(120)  # a pattern that backtracks would take days
@pytest.mark.parametrize("kind", SAMPLES)
def test_long_runs_of_one_thing_end(read, kind):
    sample = SAMPLES[kind]
    for piece in ("frame id x y w ", "1", " ", ",", '"', "#,1", "_1.0", "["):
        assert not read(kind, piece * (200_000 // len(piece)) + "x" + sample[: len(sample) // 2] + ",x")
