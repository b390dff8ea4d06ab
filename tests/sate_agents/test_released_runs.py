"""What programs and folders from release 0.1.0 rely on."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

from sate_gym import Run
from sate_gym.old_names import MOVED

HALF_FINISHED = Path(__file__).parents[1] / "stored/format-1/half-finished"


@pytest.mark.parametrize(
    ("flags", "calls_left"),
    [("--set temperature=0.5", 5), ("--max-turns 1", 1), ("--prompt think --config benchmark", 5)],
)
def test_the_same_command_finds_and_finishes_a_released_run(cli, tmp_path, monkeypatch, flags, calls_left):
    shutil.copytree(HALF_FINISHED / "folders", tmp_path / "runs")
    shutil.copy(HALF_FINISHED / "wanderer.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "wanderer", raising=False)
    command = "eval --policy py:wanderer.py:Wanderer --data generated:easy/test --limit 4 --image-size 32x18"
    assert cli(*command.split(), *flags.split())[0] == 0
    runs = [Run(folder) for folder in (tmp_path / "runs").iterdir()]
    assert sorted(run.complete for run in runs) == [False, False, True]
    assert {run.manifest.rules_version for run in runs} == {1} and sys.modules["wanderer"].Wanderer.calls == calls_left
    finished = next(run.folder for run in runs if run.complete)
    assert "rules_version" in cli(*command.split(), *flags.split(), "--out", finished, "--set", "rules_version=2")[2]


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_old_name_gives_the_module_that_replaced_it(old, new):
    assert importlib.import_module(old) is importlib.import_module(new)
