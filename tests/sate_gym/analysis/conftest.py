"""Runs that the analysis tests share."""

import pytest
from sample_runs import Talker

from sate_agents import evaluate_grid

SMALL = {"image_size": "64x36", "progress": False}


@pytest.fixture(scope="session")
def grid(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    evaluate_grid([Talker(), "random"], data=data, out=out, vary={"max_turns": [8, 1, 2]}, seeds=range(3), **SMALL)
    return out
