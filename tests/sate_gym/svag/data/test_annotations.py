import pytest
from svag_files import windows_by_id, write_json, write_lengths

from sate_gym.core.errors import DataError
from sate_gym.svag import read_annotations
from sate_gym.svag.data.convert import convert
from sate_gym.svag.data.published import file_kind

pytestmark = pytest.mark.filterwarnings("error::sate_gym.core.errors.SateGymWarning")


def test_lines_take_their_length_from_elsewhere(tmp_path):
    line = {"qid": 4, "query": "A dog sits", "duration": 12, "vid": "my_clip_0.0_12.0", "relevant_windows": [[1, 4]]}
    path = write_json(tmp_path / "l.jsonl", line)
    (query,) = read_annotations(path, write_lengths(tmp_path, my_clip=11))
    assert (query.video_name, query.video_length, query.referents) == ("my_clip", 11, None)
    assert list(windows_by_id(query).values()) == [[[2, 4]]]
    with pytest.raises(DataError, match="300 frames, but a duration of 12"):
        read_annotations(path, write_lengths(tmp_path, my_clip=300))
    with pytest.raises(DataError, match=r"how many frames there are in my_clip.*--video-info"):
        convert([path], tmp_path / "out.json")


def test_commands_recognise_the_authors_files(cli, rows, info, tmp_path):
    assert [file_kind(path) for path in (rows, info[0], tmp_path)] == ["rows", "video info", None]
    status, out, _ = cli("data", "check", rows)
    assert status == 0 and "3 queries" in out and f"sate-gym data svag {rows}" in out
    status, _, error = cli("eval", "--policy", "random", "--data", rows, "--out", tmp_path / "run")
    assert status and "--env SVAG-Grounding-v0" in error and len(error.splitlines()) < 3
    status, out, _ = cli("data", "svag-stats", rows, "--video-info", info[0])
    assert status == 0 and ["frames", "22", "22"] in [line.split() for line in out.splitlines()]
