import pytest
from svag_files import (
    row,
    track,
    write_json,
    write_lines,
)

from sate_cli.results import submit
from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import read_submission, score_files

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")


def test_two_stage_outputs_are_joined(outputs):
    with pytest.warns(SateGymWarning) as caught:
        submit(**outputs, nms=0.7)
    assert "left unanswered: OVIS query 2" in str(caught[0].message)
    first, second, third = read_submission(outputs["out"])
    assert first.tracks == tuple(track([i], (1, 2, 3, 4), [(2, 4, 0.9)], i + 3) for i in (2, 3))
    assert (second.tracks, third.tracks[1].windows.tolist()) == ((), [[0, 2, 1]])


def test_windows_alone_make_tracks_without_boxes(outputs):
    submit(**{**outputs, "tracks": None})
    assert [[len(one.windows) for one in query.tracks] for query in read_submission(outputs["out"])] == [[2], [], [1]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"qid": 1, "pred_relevant_windows": []}', "several datasets"),
        ('{"qid": 2}', "record 1.*pred_relevant_windows"),
        ('{"qid": 2, "pred_relevant_windows": [[3, 1, 1]]}', "ends before"),
        ('{"qid": 9, "pred_relevant_windows": []}', "no windows for these queries"),
    ],
)
def test_faulty_window_files(outputs, line, message):
    outputs["windows"][1].write_text(line)
    with pytest.raises(DataError, match=message):
        submit(**outputs)


def test_a_misnamed_answer_is_not_passed_over(outputs):
    (folder := outputs["tracks"][0] / "fb4a7958/a-dog-does-trik-2").mkdir()
    (folder / "predict.txt").write_text("2,5,1,2,3,4,1,1,1")
    with pytest.raises(DataError, match=r"(?s)OVIS query 2 have none.*trik"):
        submit(**outputs)


def test_each_object_gets_its_own_windows(rows, info, tmp_path):
    lines = [(1, [[0, 2, 1]], 7), (1, [[4, 5, 1]], "3"), (1, [[6, 8, 0.5]], 7), (1, [[1, 2, 1]], 4), (2, [], None)]
    (folder := tmp_path / "tracks/MOT17-02/a-man-waves,-twice").mkdir(parents=True)
    (folder / "predict.txt").write_text("1,3,0,0,4,4\n1,7,9,9,4,4\n")
    options = {"queries": [rows], "video_info": info, "tracks": [tmp_path / "tracks"], "local": True}
    with pytest.warns(SateGymWarning, match="get no boxes: MOT17 query 1, track 4"):
        submit(out=tmp_path / "s.zip", windows=[write_lines(tmp_path / "w.jsonl", *lines)], **options)
    tracks = {t.track_id: (len(t.frames), t.windows.tolist()) for t in read_submission(tmp_path / "s.zip")[0].tracks}
    assert tracks == {3: (1, [[4, 5, 1]]), 7: (1, [[0, 2, 1], [6, 8, 0.5]]), 4: (0, [[1, 2, 1]])}


def test_windows_may_count_sampled_frames(tmp_path):
    truth = write_json(tmp_path / "r.json", [row(i, "clip", f"Trick {i}", "1", 34, 100) for i in range(20)])
    info = [write_json(tmp_path / "info.json", [{"file_name": "clip", "length": 100}])]
    lines = write_lines(tmp_path / "w.jsonl", *((i, [[1, 4, 1]], 1) for i in range(20)))
    with pytest.raises(DataError, match="--sampled-frames 0"):
        score_files(truth, lines)
    assert score_files(truth, lines, sampled_frames=0)["overall"]["mIoU"] == 0
    assert score_files(truth, lines, video_info=info, sampled_frames=4)["overall"]["mIoU"] == 100
    with pytest.raises(DataError, match="--video-info"):
        score_files(truth, lines, sampled_frames=4)
