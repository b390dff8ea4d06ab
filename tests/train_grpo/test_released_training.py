"""A training that release 0.1.0 left half done, made with that release's own code from the git history."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from sate_agents import evaluate
from train_grpo import train

RELEASE = "1c33e64"
SHORT = {"tiny_scenes": 16, "tiny_steps": 2, "steps": 4, "val_every": 2, "batch_size": 16, "val_questions": 6}
SHORT |= {"compare_questions": 0, "report_to": "none", "log_every": 1}
OLD = """
import json, sys
from sate_agents import evaluate
from train_grpo import train
best = train("cpu-demo", "out", **json.loads(sys.argv[1]))
evaluate("hf:out/checkpoint-2", data="generated:easy/test", limit=6, out="run", progress=False)
"""


def test_a_released_training_resumes_and_its_checkpoint_plays_as_it_did(tmp_path, curves):
    command = ["git", "archive", RELEASE, "sate_gym", "agents", "train_grpo"]
    archive = shutil.which("git") and subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True).stdout
    if not archive:
        pytest.skip(f"this needs a clone whose history holds {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(code := tmp_path / "code", filter="data")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(code / "agents")])}
    subprocess.run([sys.executable, "-c", OLD, json.dumps(SHORT)], cwd=tmp_path, env=variables, check=True)
    out, before = tmp_path / "out", curves(tmp_path / "out")
    assert str(code) in (out / "training.json").read_text()
    for folder in (code, out / "checkpoint-4"):
        shutil.rmtree(folder)

    train("cpu-demo", out, **SHORT)
    assert [step["reward"] for step in curves(out)["training"]] == pytest.approx(
        [s["reward"] for s in before["training"]]
    )
    options = {"data": "generated:easy/test", "limit": 6, "dtype": "float32", "progress": False}
    result = evaluate(f"hf:{out}/checkpoint-2", out=tmp_path / "new", **options)
    assert result.metrics["per_task"] == json.loads((tmp_path / "run/metrics.json").read_text())["per_task"]
