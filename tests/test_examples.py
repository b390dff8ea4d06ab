"""Every example runs, at small size, and the notebooks are committed with their outputs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT_TRAINING = {"tiny_scenes": 16, "tiny_steps": 2, "steps": 1, "batch_size": 16, "val_questions": 4}

# For each notebook: what replaces its parameters, and something that its last cell of code prints.
NOTEBOOKS = {
    "01_first_episode": ({}, "oracle          100%"),
    "02_model_rollouts": (
        {"QUESTIONS": 4, "SETTINGS": {"image_size": "128x72", "model_image_size": 64}},
        "report.html",
    ),
    "03_grpo_training": ({"QUESTIONS": 4, "OVERRIDES": SHORT_TRAINING | {"compare_questions": 4}}, "Overall"),
    "04_svag_submission": ({}, "submission.zip"),
    "05_experiments": ({"QUESTIONS": 2, "MODEL_IMAGE_SIZE": 64}, "max_turns"),
}
SCRIPTS = {
    "custom_data_source": ([], "Lamp Colour"),
    "toy_environment": ([], "Overall"),
    "custom_policy": ([], "Overall"),
    "stable_baselines_ppo": (["--steps", "64", "--episodes", "2"], "Mean reward"),
}
ELSEWHERE = ("custom_reward", "custom_question_type")
"""These run in tests/train_grpo/test_rewards.py and tests/sate_gym/worlds/test_question_types.py."""
TABLES = {"05_experiments": [r"sweep +8 +100\.0", r"Instruct +true", r"random .* ± ", r"random .* 3\n"]}

PATHS = sorted(EXAMPLES.glob("*.ipynb"))
WITH_A_MODEL = ("02_model_rollouts", "03_grpo_training", "05_experiments")


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def outputs_of(cells):
    return [output for cell in cells for output in cell["outputs"]]


def printed_by(cells):
    return "".join("".join(output.get("text", "")) for output in outputs_of(cells)).replace("\r", "")


def has_picture(cells):
    return any(kind.startswith("image/") for output in outputs_of(cells) for kind in output.get("data", ()))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_with_clean_outputs(path):
    text = path.read_text(encoding="utf-8")
    cells = code_cells(json.loads(text))
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert has_picture(cells) and printed_by(cells) and len(text) < 300_000
    assert not [output for output in outputs_of(cells) if "traceback" in output or output.get("name") == "stderr"]
    assert not re.search(r"(?<!\w)/(home|Users|root|tmp|work)/|\x1b", printed_by(cells))


@pytest.mark.parametrize(
    "path", [pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in WITH_A_MODEL)) for path in PATHS]
)
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    parameters, expected = NOTEBOOKS[path.stem]
    notebook = nbformat.read(path, 4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()
    cells = code_cells(notebook)
    assert has_picture(cells)
    assert expected in str(cells[-1].outputs)
    assert all(re.search(row, printed_by(cells)) for row in TABLES.get(path.stem, ())), printed_by(cells)
    if not parameters:  # it ran at full size, so the figures that its text quotes must come out again
        for cell, committed in zip(cells, code_cells(nbformat.read(path, 4)), strict=True):
            assert cell.source.startswith("!") or printed_by([cell]) == printed_by([committed])


@pytest.mark.parametrize(
    "path", [path for path in sorted(EXAMPLES.glob("*.py")) if path.stem not in ELSEWHERE], ids=lambda path: path.stem
)
def test_script(path, tmp_path):
    arguments, expected = SCRIPTS[path.stem]
    done = subprocess.run([sys.executable, path, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and expected in done.stdout, done.stderr


def test_the_toy_environment_is_evaluated_reported_and_ranked(cli, tmp_path):
    toy = f"py:{EXAMPLES}/toy_environment.py"
    for name, policy in {"chance": "random", "red": f"{toy}:stops_at_red"}.items():
        command = ["eval", "--env", f"{toy}:Doors-v0", "--policy", policy, "--out", tmp_path / name]
        assert cli(*command)[0] == 0
    assert cli("report", tmp_path / "red")[0] == 0 and "Doors-v0" in (tmp_path / "red/report.html").read_text()
    status, table, _ = cli("leaderboard", tmp_path / "chance", tmp_path / "red")
    assert status == 0 and table.index("stops_at_red") < table.index("random")
