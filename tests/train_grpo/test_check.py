"""`python -m train_grpo.check`. `make gpu-rehearsal` runs it whole."""

import json

import pytest
import typer

from sate_gym.core.errors import SateGymError
from train_grpo import train
from train_grpo.check import check, stages

STAGES = ["evaluation", "letters", "reasoning", "single-turn"]


def test_the_gpu_check_passes_in_its_cpu_form(capsys, tmp_path):
    check(cpu=True, only=STAGES, assignments=["accumulation=2"], out=tmp_path / "new" / "figures.json")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines if "episodes per second" in line] == STAGES
    figures = json.loads((tmp_path / "new" / "figures.json").read_text())
    assert figures["evaluation"]["views"] > 1 and figures["evaluation"]["plain_generate"] > 0
    assert figures["single-turn"]["views"] == 1 and figures["single-turn"]["trl"]["episodes_per_second"] > 0
    assert (
        figures["letters"]["written"] == figures["letters"]["views"] and 0 < figures["reasoning"]["share_of_rate"] < 1
    )


def test_an_unknown_stage_is_refused_with_the_known_ones():
    with pytest.raises(typer.BadParameter, match="The stages: evaluation, letters"):
        check(cpu=True, only=["speed"])


def test_a_tiny_model_that_has_not_learned_fails_the_check(tmp_path, monkeypatch):
    (tmp_path / "brief.yaml").write_text("base: cpu-search\ntiny_steps: 2\ntiny_scenes: 8")
    brief = {"steps": 1, "batch_size": 8, "val_questions": 2, "compare_questions": 9}
    monkeypatch.setattr(stages, "_TINY_RECIPE", str(tmp_path / "brief.yaml"))
    monkeypatch.setattr(stages, "train", lambda _, out, **settings: train("cpu-search", out, **settings, **brief))
    with pytest.raises(SateGymError, match=r"has not learned when to look\. It has a reward of 0\.[0-4]"):
        check(cpu=True, only=["tiny"])
