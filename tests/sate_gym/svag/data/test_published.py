"""The real files that SVAG-Bench's authors publish."""

import json
import os

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from svag_files import write_json

from sate_agents.evaluation import evaluate
from sate_cli.results import submit
from sate_gym.core.errors import SateGymWarning
from sate_gym.metrics.temporal import merged
from sate_gym.svag import read_annotations, read_queries, read_submission, score_files
from sate_gym.svag.data.convert import convert
from sate_gym.svag.data.published import is_validation_video

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")
COUNTS = {"OVIS": 902, "MOT17": 499, "MOT20": 432}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/svag_release/annotations"


@pytest.fixture(scope="module")
def info(folder):
    return sorted(folder.parent.glob("video_info/*.json"))


def test_the_validation_files_become_a_whole_submission(folder, info, tmp_path):
    convert(sorted(folder.glob("*-valid-*")), tmp_path / "val.json", video_info=info)
    queries = read_queries(tmp_path / "val.json")
    assert {name: sum(query.dataset == name for query in queries) for name in COUNTS} == COUNTS
    (tmp_path / "fb4a7958").mkdir()
    Image.new("RGB", (16, 8)).save(tmp_path / "frame.jpg")
    for number in range(79):
        os.link(tmp_path / "frame.jpg", tmp_path / f"fb4a7958/{number}.jpg")
    options = {"video_names": ["fb4a7958"], "num_frames": 1, "progress": False}
    run = evaluate("random", "SVAG-Grounding-v0", tmp_path / "val.json", out=tmp_path / "run", **options)
    submit([run.folder], tmp_path / "s.zip", local=True, allow_unplayed=True)
    assert [replace(q, tracks=()) for q in read_submission(tmp_path / "s.zip")] == [
        replace(q, tracks=()) for q in queries
    ]
    report = score_files(sorted(folder.glob("*-valid-*")), tmp_path / "s.zip")
    played = run.metrics["without_boxes"]
    assert report["datasets"]["OVIS"]["mIoU"] == pytest.approx(played["overall"]["mIoU"] * played["queries"] / 902)


def test_the_street_videos_rows_give_its_ground_truth(shared, folder, tmp_path):
    street = shared / "data/street"
    options = {"videos": street / "videos", "boxes": [f"{street}/mot/{{video}}/gt.txt"], "skip_missing": True}
    convert([folder / "MOT17-training-doubled_qid.json"], tmp_path / "out.json", **options)
    ours = {query.query_id: replace(query, index=0) for query in read_queries(tmp_path / "out.json")}
    truth = [replace(query, index=0) for query in read_queries(street / "ground_truth.json")]
    assert (len(ours), len(truth)) == (66, 45)
    assert [ours[query.query_id] for query in truth] == truth


def test_twelve_windows_are_reversed_and_the_splits_are_known(folder):
    with pytest.warns(SateGymWarning, match="end before they start") as caught:
        files = {path.name: read_annotations(path) for path in folder.glob("*.json")}
    assert len(caught) == 2
    assert sum(len(t.reversed_windows) for queries in files.values() for q in queries for t in q.tracks) == 12
    for name, queries in files.items():
        assert {is_validation_video(query.video_name) for query in queries} == {"valid" in name}


def test_rows_merge_into_the_authors_own_lines(folder, info):
    rows = read_annotations(folder / "MOT17-valid-doubled_qid.json", info)
    lines = read_annotations(folder / "mot17_val_release_no_ids.jsonl", info)
    assert [replace(query, tracks=()) for query in rows] == [replace(query, tracks=()) for query in lines]
    joined = [merged(np.concatenate([track.windows for track in query.tracks]), gap=1).tolist() for query in rows]
    assert joined == [query.tracks[0].windows.tolist() for query in lines]


@pytest.mark.parametrize("dataset", COUNTS)
def test_older_files_without_ids_get_the_published_ones(folder, tmp_path, dataset):
    path = folder / f"{dataset}-valid-doubled_qid.json"
    older = write_json(tmp_path / "older.json", [{**row, "QID": ""} for row in json.loads(path.read_text())])
    assert read_annotations(older) == read_annotations(path)
