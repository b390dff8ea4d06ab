"""Every line of the shared folder's `cases/stress/README.md`, but for the odd server's, in test_responses.py."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from sate_agents import load_config
from sate_gym import DataError, SateGymError, score
from sate_gym.runs.leaderboard import build_tables, read_entries
from sate_gym.svag.data.mot import read_mot

LONG_VIDEO = "--env SVAG-Grounding-v0 --data long_video/gt.json --image-size 64x36 --set num_frames=2 --limit 1"
PEAK = "from sate_gym.cli import main\ntry: main()\nfinally: print(open('/proc/self/status').read())"


@pytest.fixture
def stress(shared):
    return shared / "cases/stress"


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.slow
def test_huge_replies_are_scored_in_bounded_memory(stress, tmp_path):
    def play(reply):
        out = tmp_path / reply.replace("/", "-")
        command = [sys.executable, "-B", "-c", PEAK, "eval", "--policy", "py:say.py:model", *LONG_VIDEO.split()]
        variables = os.environ | {"REPLY_FILE": reply}
        done = subprocess.run([*command, "--out", out], cwd=stress, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert int(done.stdout.partition("VmHWM:")[2].split()[0]) < 10**6
        return json.loads((out / "episodes.jsonl").read_text())

    assert play("long_video/objects_3000.txt")["turns"][0].get("status", "ok") == "ok"
    assert play("long_video/windows_3100.txt")["reward"] == pytest.approx(0.293, abs=5e-4)
    assert play("digit_loop.txt")["reward"] == 0


def test_a_run_resumes_once_a_damaged_picture_is_replaced(stress, tmp_path, cli):
    folder = shutil.copytree(stress / "corrupt_png", tmp_path / "data", copy_function=shutil.copyfile)
    command = "eval", "--policy", "random", "--data", folder / "q.json", "--out", tmp_path / "run"
    shutil.copyfile(folder / "damaged.png", folder / "view.png")
    status, _, said = cli(*command)
    kept = (tmp_path / "run/episodes.jsonl").read_bytes()
    assert status == 1 and "view.png" in said and kept
    shutil.copyfile(folder / "good.png", folder / "view.png")
    assert cli(*command)[0] == 0 and (tmp_path / "run/episodes.jsonl").read_bytes().startswith(kept)


def test_a_file_of_predictions_that_was_cut_short_is_partial(stress):
    assert "4 of the 15" in score(stress / "cut_csv/predictions.csv")["partial_reasons"][0]
    (table,) = build_tables(read_entries([stress / "cut_csv"]))
    assert table.partial and table.rows[0].rank is None


@pytest.mark.parametrize("name", ["mot_blank_first", "mot_error_cell", "mot_decimal_comma"])
def test_a_spoilt_row_of_tracks_is_named(stress, name):
    assert read_mot(stress / "mot_gt.txt")
    with pytest.raises(DataError, match=r"line \d+"):
        read_mot(stress / f"{name}.txt")


def test_numbers_that_could_be_misread_are_refused(stress, cli, tmp_path):
    for name, doubt in (("prices", "decimal"), ("thousands", "thousand"), ("nan", "finite|NaN|nan")):
        with pytest.raises(SateGymError, match=doubt):
            load_config(stress / f"{name}.yaml")
    assert "decimal" in cli("eval", "--policy", "random", "--prices", "0,25,2", "--estimate")[2]
    (tmp_path / "octal.yaml").write_text("max_tokens: 0100")
    assert load_config(tmp_path / "octal.yaml").max_tokens == 100


def test_cameras_of_two_frame_rates_show_one_instant(stress, tmp_path, cli):
    assert cli("data", "from-rig", stress / "rig_fps", "--order", "a30,b60", "--frames", 50, "--out", tmp_path)[0] == 0
    first, second = (np.asarray(Image.open(path), float) for path in sorted(tmp_path.rglob("view_*")))
    assert abs(first - second).mean() < 1.5


@pytest.mark.parametrize("name", ["semi_dec.csv", "wahr.csv", "cp1252.csv"])
def test_predictions_saved_by_a_spreadsheet_keep_their_scores(stress, shared, name):
    clean = shared / "cases/sate_results/predictions.csv"
    assert score(stress / name)["per_task"] == score(clean)["per_task"]
