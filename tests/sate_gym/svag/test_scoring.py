import json
import subprocess
import sys
from pathlib import Path

import pytest
from svag_files import (
    query_record,
    track_record,
    write_file,
    write_lines,
)

from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.svag import read_queries, score_files, write_submission
from sate_gym.svag.data.convert import convert

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def score(cli):
    """What the command prints, and what it says on stderr."""
    return lambda truth, submission, *flags: cli("score", "--ground-truth", truth, "--submission", submission, *flags)[
        1:
    ]


def check_case(folder, expected):
    report = score_files(*(next(folder.glob(f"{name}.*")) for name in ("ground_truth", "submission")), "official")
    assert {key: report[key] for key in ("overall", "datasets")} == json.loads(expected.read_text()), folder.name


@pytest.fixture
def truth(tmp_path):
    return write_file(tmp_path / "truth.json", *(query_record(i, [track_record(i, 4)]) for i in (1, 2)))


def answered(query_id, **changes):
    return {**query_record(query_id, [track_record(query_id, 4, predicted=True)]), **changes}


@pytest.mark.parametrize("folder", sorted(CASES.iterdir()), ids=lambda folder: folder.name)
def test_official_gives_the_reference_figures(folder):
    check_case(folder, folder / "expected.json")


def test_official_gives_the_reference_figures_of_every_case(shared):
    folders = [path.parent for path in shared.glob("cases/svag/*/submission.json")]
    assert len(folders) >= 8
    for folder in folders:
        check_case(folder, folder / "expected.json")


@pytest.mark.slow
def test_official_gives_the_reference_figures_at_full_size(shared, tmp_path):
    subprocess.run([sys.executable, shared / "tools/svag_workload.py", tmp_path], check=True)
    check_case(tmp_path, shared / "cases/svag/full_size/expected.json")


def test_real_truth_scores_100_under_strict(shared, tmp_path):
    truth = shared / "cases/svag/ovis_real_boxes/ground_truth.json"
    write_submission(tmp_path / "s.zip", read_queries(truth), local=True)
    report = score_files(truth, tmp_path / "s.zip", "strict")
    assert set(report["overall"].values()) == {100}
    assert report["left_out"] == 10


def test_command_shows_both_protocols(score):
    files = [CASES / "multi_one_query_answered" / name for name in ("ground_truth.zip", "submission.zip")]
    text, _ = score(*files, "--per-query")
    assert all(part in text for part in ("58.072", "8.333", "official left out 33 of 36", "action number 12"))
    both = json.loads(score(*files, "--json")[0])
    assert json.loads(score(*files, "--protocol", "Strict", "--json")[0]) == both["strict"]
    low, high = both["strict"]["intervals"]["overall"]["m-HIoU"]
    assert both["overall"]["m-HIoU"] == 58.072 and low < both["strict"]["overall"]["m-HIoU"] < high
    with pytest.raises(SettingError, match="'fair'"):
        score_files(*files, "fair")


@pytest.mark.parametrize(
    ("queries", "warning", "figure"),
    [
        ([answered(1)], "missing queries.*OVIS query 2", 50),
        ([answered(1), answered(2), answered(3)], "lacks are passed over: OVIS query 3", 100),
        ([answered(1), answered(2, query="Other words")], "found by id.*query 2", 100),
        ([{**answered(1), "query_id": 2}, {**answered(2), "query_id": 1}], "found by their text", 100),
        ([answered(1), answered(2, tracks=None)], 'without "tracks"', 50),
        ([answered(1), answered(2, tracks=[track_record(temporal=None)])], "null or missing windows", 75),
        ([answered(1), answered(2, tracks=[track_record(temporal=[None, [1, 4, 1]])])], "null", 100),
        ([answered(1), answered(2, tracks=[track_record(temporal=[[1, 4], [0, 1]])])], "without scores", 100),
    ],
)
def test_flawed_submissions_are_scored_with_a_warning(truth, queries, warning, figure):
    with pytest.warns(SateGymWarning, match=warning):
        report = score_files(truth, write_file(truth.with_name("s.json"), *queries))
    assert report["strict"]["overall"]["m-HIoU"] == figure
    assert ("partial_reasons" in report) == (len(queries) < 2)


def test_a_video_without_true_boxes_is_left_out_and_the_result_marked(tmp_path, score):
    bare = query_record(2, [track_record(spatial=[], temporal=[[2, 4]])], video="other")
    truth = write_file(tmp_path / "t.json", query_record(1, [track_record(1, 4)]), bare)
    submission = write_file(tmp_path / "s.json", answered(1), answered(2, video_name="other"))
    assert score_files(truth, submission)["overall"]["HOTA"] < 100  # as the leaderboard would have it
    convert([truth], truth := tmp_path / "converted.json")
    assert score_files(truth, submission)["overall"]["HOTA"] == 100
    assert "PARTIAL result: 1 of the 2 queries are left out" in score(truth, submission)[0]
    with pytest.raises(DataError, match="Give the ground truth instead"):
        score_files(submission, truth)


def test_windows_without_boxes_get_box_free_figures(truth, score):
    queries = [answered(i, tracks=[track_record(i, 4, predicted=True, spatial=[])]) for i in (1, 2)]
    submission = write_file(truth.with_name("s.json"), *queries)
    with pytest.warns(SateGymWarning, match="no track matches.*OVIS"):
        score_files(truth, submission)
    text, _ = score(truth, submission)
    assert ["box-free", "mIoU", "100.000", "100.000"] in [line.split() for line in text.splitlines()]


def test_a_submission_need_not_name_its_one_dataset(truth):
    truth.with_name("s.json").write_text(json.dumps({"queries": [answered(2), answered(1)]}))
    assert score_files(truth, truth.with_name("s.json"))["overall"]["m-HIoU"] == 100


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ([query_record(1, [track_record(length=9, predicted=True)], length=9)], "query 1: has the wrong length"),
        (
            [query_record(1, [track_record(2, 9, 9, predicted=True)], video_length=None)],
            "track 1: has a box in frame 9",
        ),
        ([answered(1), {**answered(1), "query_id": 7}], "a second time"),
        ([answered(1, video_name="other")], "no query in common"),
    ],
)
def test_submissions_that_do_not_fit_are_refused(truth, queries, message):
    with pytest.raises(DataError, match=message):
        score_files(truth, write_file(truth.with_name("s.json"), *queries))


def test_a_query_only_file_cannot_score(tmp_path):
    path = write_file(tmp_path / "q.json", query_record())
    with pytest.raises(DataError, match="no true boxes"):
        score_files(path, path)


def test_two_motchallenge_files_are_one_query(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,0,0,9,9,1\n2,1,0,0,9,9,1\n1,2,50,0,9,9,0\n")
    (tmp_path / "test.txt").write_text("1,7,0,0,9,9,-1\n")
    assert score_files(tmp_path / "gt.txt", tmp_path / "test.txt")["overall"]["HOTA"] == 50


def test_query_text_cannot_steer_the_terminal(tmp_path, score):
    text = "\x1b[2J[red]x\nnext"
    truth = write_file(tmp_path / "t.json", query_record(1, [track_record()], query=text))
    submission = write_file(tmp_path / "s.json", query_record(1, [track_record(predicted=True)], query=text))
    assert r"\x1b[2J[red]x next" in score(truth, submission, "--per-query")[0]


@pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")
def test_windows_are_scored_against_rows(rows, tmp_path):
    lines = write_lines(tmp_path / "w.jsonl", (1, [[0, 4, 0.9]]), (3, [[20, 30, 0.9], [0, 9, 0.5]]))
    with pytest.warns(SateGymWarning, match="left unanswered: MOT17 query 2"):
        report = score_files(rows, lines, per_query=True, by=["verb", "referents"])
    # The first query's frames 1 to 4 and 6 to 8 are one frame apart, and so are one window.
    assert [one["mIoU"] for one in report["per_query"]] == [50, 0, 0]
    assert (report["protocol"], "HOTA" in report["overall"]) == ("box-free", False)
    assert [report["overall"][name] for name in ("R1@0.5", "R5@0.5")] == pytest.approx([100 / 3, 200 / 3])
    groups = {by: {key: (g["queries"], g["mIoU"]) for key, g in table.items()} for by, table in report["by"].items()}
    assert groups == {"verb": {"wave": (2, 25), "sit": (1, 0)}, "referents": {"1": (1, 0), "2": (2, 25)}}


@pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")
def test_datasets_without_boxes_are_reported_apart(rows, tmp_path):
    truth = write_file(tmp_path / "t.json", query_record(1, [track_record()]))
    guesses = {"OVIS": [query_record(1, [track_record(predicted=True)])], "MOT17": [{"query_id": 3, "tracks": []}]}
    report = score_files([truth, rows], write_file(tmp_path / "s.json", **guesses))
    assert (list(report["datasets"]), report["overall"]["m-HIoU"]) == (["OVIS"], 100)
    assert report["without_boxes"]["counts"] == {"MOT17": {"queries": 3, "left_out": 0}}
