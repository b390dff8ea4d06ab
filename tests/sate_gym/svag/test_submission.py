import contextlib
import io
import json
import zipfile

import pytest
from msgspec.structs import replace
from svag_files import track

from sate_agents.evaluation import evaluate
from sate_cli.results import submit
from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError
from sate_gym.svag import read_queries, read_submission, write_submission

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")


def test_tracks_are_put_in_the_leaderboards_form(annotations, tmp_path):
    tracks = (
        track([2, 3, 4, 9], windows=[], track_id=-1),
        track([1], windows=[(1, 2, 0.1), (3, 4, 0.7)], track_id=10**9),
    )
    with pytest.warns(SateGymWarning) as caught:
        write_submission(tmp_path / "s.zip", [replace(read_queries(annotations)[0], tracks=tracks)], local=True)
    assert "without windows" in str(caught[0].message)
    written = {one.track_id: one.windows.tolist() for one in read_submission(tmp_path / "s.zip")[0].tracks}
    assert written == {1: [[1, 4, 0.75], [8, 9, 0.25]], 2: [[2, 4, 0.7], [0, 2, 0.1]]}


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        ((track([41]),), "frame 41"),
        ((track([1]), track([2])), "repeated"),
        ((track([1], (0, 0, float("nan"), 1)),), "NaN"),
        ((track([1], windows=[(1, 2, float("inf"))]),), "out of range"),
    ],
)
def test_what_would_crash_the_leaderboard_is_not_written(annotations, tmp_path, tracks, message):
    with pytest.raises(DataError, match=f"OVIS query 1, track 1: .*{message}"):
        write_submission(tmp_path / "s.zip", [replace(read_queries(annotations)[0], tracks=tracks)])
    assert not list(tmp_path.iterdir())


def test_a_zip_that_the_leaderboard_would_not_take_is_not_written(outputs):
    with pytest.raises(DataError, match=r"(?s)--local.*takes exactly OVIS, MOT17 and MOT20"):
        submit(**outputs | {"local": False})
    assert not outputs["out"].exists()


def test_submit_refuses_muddled_arguments(outputs):
    for changes in ({"runs": [outputs["out"]]}, {"queries": None}, {"nms": 7}, {"out": outputs["queries"][0]}):
        with pytest.raises(SettingError):
            submit(**{**outputs, **changes})


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_submit_replaces_only_an_earlier_submission(outputs, annotations, suffix):
    out = outputs["out"] = outputs["out"].with_name(f"submission_ground_truth{suffix}")
    submit(**outputs)
    submit(**{**outputs, "tracks": None})
    assert not read_submission(out)[0].has_boxes
    for member in ("submission.json", "bundle.json"):
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr(member, annotations.read_text())
        if suffix == ".json":
            out.write_text(json.dumps(json.loads(annotations.read_text()), separators=(",", ":")))
        before = out.read_bytes()
        with pytest.raises(SettingError, match="is not an SVAG submission"):
            submit(**outputs)
        assert out.read_bytes() == before


def test_a_bundle_and_a_submission_do_not_replace_each_other(outputs, rings, tmp_path):
    folder = evaluate("random", data=rings, out=tmp_path / "sate", limit=1, progress=False).folder
    submit(**outputs)
    with pytest.raises(SettingError, match="is not a SATE bundle"):
        submit([folder], outputs["out"])
    for _ in range(2):
        submit([folder], tmp_path / "bundle.zip")
    with pytest.raises(SettingError, match="is not an SVAG submission"):
        submit(**{**outputs, "out": tmp_path / "bundle.zip"})


@pytest.mark.parametrize("name", ["s.zip", "s.json"])
def test_a_full_disk_leaves_the_earlier_submission(outputs, name):
    resource = pytest.importorskip("resource")
    out = outputs["out"] = outputs["out"].with_name(name)
    submit(**outputs)
    before, limits = (
        {path: path.stat().st_size for path in out.parent.iterdir()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with pytest.raises(SateGymError, match="Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                submit(**outputs)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.stat().st_size for path in out.parent.iterdir()} == before
