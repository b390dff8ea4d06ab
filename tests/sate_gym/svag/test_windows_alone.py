"""Scores and runs without true boxes, files of predicted windows, filters, and scores by group."""

import json

import pytest
from svag_files import ROWS, query_record, row, track_record, write_file, write_frames, write_json

from sate_agents.evaluation import evaluate
from sate_cli.submit import submit
from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.svag import answer, read_submission, score_files

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")


@pytest.fixture
def rows(tmp_path):
    write_frames(tmp_path / "MOT17-02", [f"{i}.jpg" for i in range(10)], (16, 8))
    write_json(
        tmp_path / "info.json", [{"file_name": "MOT17-02", "length": 10}, {"file_name": "MOT17-04", "length": 12}]
    )
    return write_json(tmp_path / "rows.json", ROWS)


def write_lines(path, *lines):
    keys = ("qid", "pred_relevant_windows", "track_id")
    path.write_text("\n".join(json.dumps(dict(zip(keys, line, strict=False))) for line in lines))
    return path


def frames_1_to_4(episode):
    return answer([{"windows": [[1, 4, 1]]}])


def run(data, out, policy=frames_1_to_4, **options):
    return evaluate(policy, "SVAG-Grounding-v0", data, out=out, progress=False, num_frames=1, **options)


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


def test_datasets_without_boxes_are_reported_apart(rows, tmp_path):
    truth = write_file(tmp_path / "t.json", query_record(1, [track_record()]))
    guesses = {"OVIS": [query_record(1, [track_record(predicted=True)])], "MOT17": [{"query_id": 3, "tracks": []}]}
    report = score_files([truth, rows], write_file(tmp_path / "s.json", **guesses))
    assert (list(report["datasets"]), report["overall"]["m-HIoU"]) == (["OVIS"], 100)
    assert report["without_boxes"]["counts"] == {"MOT17": {"queries": 3, "left_out": 0}}


def test_a_run_on_rows_is_scored_filtered_and_submitted(rows, tmp_path, cli):
    result = run(rows, tmp_path / "run", video_names="mot17-02")
    assert (result.metrics["overall"], result.metrics["without_boxes"]["overall"]["mIoU"]) == (None, 25)
    assert result.metrics["partial_reasons"] == ["filtered to 2 of 3"]
    status, out, _ = cli("score", result.folder, "--by", "verb")
    assert status == 0 and ["wave", "1", "50.00"] in [line.split()[:3] for line in out.splitlines()]
    with pytest.raises(DataError, match=r"how many frames there are in MOT17-04.*--video-info"):
        submit([result.folder], tmp_path / "s.zip")
    submit([result.folder], tmp_path / "s.zip", video_info=[tmp_path / "info.json"])
    assert [(q.video_length, len(q.tracks)) for q in read_submission(tmp_path / "s.zip")] == [(10, 1), (10, 1), (12, 0)]


def test_filters_are_recorded_only_when_given(annotations, tmp_path):
    def settings(name, **options):
        run(annotations, tmp_path / name, **options)
        return json.loads((tmp_path / name / "run.json").read_text())["env_settings"]

    assert not settings("all", limit=1).keys() & {"datasets", "video_names"}
    assert settings("some", datasets="ovis,MOT20")["datasets"] == ["mot20", "ovis"]
    assert run(annotations, tmp_path / "some", datasets=["MOT20", "OVIS"]).metrics["total_samples"] == 4
    with pytest.raises(SettingError, match=r"no dataset 'mot16'.*OVIS, MOT17, MOT20"):
        run(annotations, tmp_path / "other", datasets="MOT16")


def test_official_figures_by_group_are_those_of_the_group_alone(annotations, tmp_path):
    folder = run(annotations, tmp_path / "run", "random").folder
    submit([folder], tmp_path / "s.zip")
    report = score_files(annotations, tmp_path / "s.zip", by=["video", lambda query: query.referents > 1])
    assert report["datasets"]["OVIS"].items() <= report["by"]["video"]["fb4a7958"].items()
    halves = report["strict"]["by"]["<lambda>"]
    assert (halves["True"]["HOTA"] + halves["False"]["HOTA"]) / 2 == pytest.approx(report["strict"]["overall"]["HOTA"])


def test_each_object_gets_its_own_windows(rows, tmp_path):
    lines = [(1, [[0, 2, 1]], 7), (1, [[4, 5, 1]], "3"), (1, [[6, 8, 0.5]], 7), (1, [[1, 2, 1]], 4), (2, [], None)]
    (folder := tmp_path / "tracks/MOT17-02/a-man-waves,-twice").mkdir(parents=True)
    (folder / "predict.txt").write_text("1,3,0,0,4,4\n1,7,9,9,4,4\n")
    options = {"queries": [rows], "video_info": [tmp_path / "info.json"], "tracks": [tmp_path / "tracks"]}
    with pytest.warns(SateGymWarning, match="get no boxes: MOT17 query 1, track 4"):
        submit(out=tmp_path / "s.zip", windows=[write_lines(tmp_path / "w.jsonl", *lines)], **options)
    tracks = {t.track_id: (len(t.frames), t.windows.tolist()) for t in read_submission(tmp_path / "s.zip")[0].tracks}
    assert tracks == {3: (1, [[4, 5, 1]]), 7: (1, [[0, 2, 1], [6, 8, 0.5]]), 4: (0, [[1, 2, 1]])}


def test_windows_may_count_sampled_frames(tmp_path):
    truth = write_json(tmp_path / "r.json", [row(i, "clip", f"Trick {i}", "1", 34, 100) for i in range(20)])
    info = [write_json(tmp_path / "info.json", [{"file_name": "clip", "length": 100}])]
    lines = write_lines(tmp_path / "w.jsonl", *((i, [[1, 4, 1]], 1) for i in range(20)))
    with pytest.warns(SateGymWarning, match="--sampled-frames"):
        assert score_files(truth, lines)["overall"]["mIoU"] == 0
    assert score_files(truth, lines, video_info=info, sampled_frames=4)["overall"]["mIoU"] == 100
    with pytest.raises(DataError, match="--video-info"):
        score_files(truth, lines, sampled_frames=4)
