"""What earlier releases stored, written here by their own code from the git history."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from train_grpo_helpers import weights

from sate_agents import evaluate
from sate_gym.core.errors import DataError
from train_grpo import load_recipe, train
from train_grpo.sate.demonstrations import open_demonstrations

SHORT = {"tiny_scenes": 16, "tiny_steps": 2, "steps": 4, "val_every": 2, "batch_size": 16, "val_questions": 6}
SHORT |= {"compare_questions": 0, "report_to": "none", "log_every": 1}
PROGRAM = """
import json, runpy, sys
from sate_agents import evaluate
from train_grpo import train
recipe, level, settings = sys.argv[1:]
train(recipe, "out", **json.loads(settings))
evaluate("hf:out/checkpoint-2", data=f"generated:{level}/test", limit=6, out="run", dtype="float32", progress=False)
sys.argv[1:] = "data generate --out data --level easy --count 3 --demonstrations --image-size 64x36".split()
runpy.run_module("sate_gym", run_name="__main__")
"""


def half_done_training(commit, recipe, level, folder):
    """Also evaluates a checkpoint into `run`, and writes demonstrations into `data`."""
    command = ["git", "archive", commit, "sate_gym", "agents", "train_grpo"]
    archive = shutil.which("git") and subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True).stdout
    if not archive:
        pytest.skip(f"this needs a clone whose history holds {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(code := folder / "code", filter="data")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(code / "agents")])}
    command = [sys.executable, "-c", PROGRAM, recipe, level, json.dumps(SHORT)]
    subprocess.run(command, cwd=folder, env=variables, check=True)
    assert str(code) in (folder / "out/training.json").read_text()
    shutil.rmtree(code)
    (folder / "out/checkpoint-4").rename(folder / "last")
    return folder / "out"


def check_that_it_opens(folder, level, cli):
    options = {"data": f"generated:{level}/test", "limit": 6, "dtype": "float32", "progress": False}
    result = evaluate(f"hf:{folder}/out/checkpoint-2", out=folder / "new", **options)
    assert result.metrics["per_task"] == json.loads((folder / "run/metrics.json").read_text())["per_task"]
    assert evaluate(f"hf:{folder}/out/best", out=folder / "best", **options).complete
    assert cli("figure", "training", folder / "out", "--out", folder / "curves.png")[0] == 0
    shown = open_demonstrations(load_recipe("multi-turn", demonstrations=folder / "data"))
    assert len(shown.episodes) == 3 and all(list(shown.turns(number)) for number in range(3))


def test_a_training_of_the_first_release_opens_and_is_refused_with_the_cure(tmp_path, cli):
    out = half_done_training("1c33e64", "cpu-demo", "easy", tmp_path)
    manifest = (out / "training.json").read_bytes()
    with pytest.raises(DataError, match=r"cannot be resumed.* another --out \(with --set model=\S+best"):
        train("cpu-search", out, **SHORT)
    assert (out / "training.json").read_bytes() == manifest
    check_that_it_opens(tmp_path, "easy", cli)


def test_a_training_of_the_second_release_opens_and_resumes_to_the_same_weights(tmp_path, cli, curves):
    out = half_done_training("589037d", "cpu-search", "search", tmp_path)
    before = [step["reward"] for step in curves(out)["training"]]
    check_that_it_opens(tmp_path, "search", cli)
    train("cpu-search", out, **SHORT, credit="episode")  # the changelog's upgrade step
    assert [step["reward"] for step in curves(out)["training"]] == pytest.approx(before)
    torch.testing.assert_close(weights(out / "checkpoint-4"), weights(tmp_path / "last"), atol=1e-4, rtol=0)
