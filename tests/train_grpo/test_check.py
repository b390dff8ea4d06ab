"""`python -m train_grpo.check`. The manual's first training stands for its tiny model."""

import json

import pytest
import typer

from train_grpo.check import check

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
