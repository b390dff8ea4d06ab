"""The policies that need no model."""

import json
import math

import pytest

from sate_agents import evaluate
from sate_gym import Run, SateGymError


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    def run(policy):
        out = tmp_path_factory.mktemp("run")
        return evaluate(
            policy, data="generated:normal/test", out=out, limit=30, image_size="32x18", progress=False
        ).metrics

    return {policy: run(policy) for policy in ("oracle", "sweep", "never-move", "random")}


def test_the_oracle_is_always_right_and_wastes_nothing(metrics):
    figures = [metrics["oracle"][key] for key in ("accuracy", "early_stop_rate", "avg_wasted_views", "avg_regret")]
    assert figures == [1, 0, 0, 0]


def test_the_sweep_is_always_right_by_a_longer_way(metrics):
    assert (metrics["sweep"]["accuracy"], metrics["sweep"]["early_stop_rate"]) == (1, 0)
    assert metrics["sweep"]["avg_wasted_views"] == pytest.approx(
        metrics["sweep"]["avg_steps"] - metrics["oracle"]["avg_steps"]
    )
    assert metrics["sweep"]["avg_regret"] > 0


def test_never_moving_stops_early_exactly_when_the_oracle_moves(metrics):
    assert metrics["never-move"]["avg_steps"] == 1
    assert metrics["never-move"]["early_stop_rate"] == metrics["oracle"]["active_rate_sample_mean"]
    assert 1 - metrics["never-move"]["early_stop_rate"] < metrics["never-move"]["accuracy"] < 0.9


def test_runs_declare_their_access_and_that_scenes_are_generated(metrics):
    assert [figures["access"] for figures in metrics.values()] == ["labels"] * 3 + ["observations"]
    assert all(figures["generated"] for figures in metrics.values())


def test_without_known_evidence_the_oracle_answers_at_once_and_the_others_refuse(rings, tmp_path):
    result = evaluate("oracle", data=rings, out=tmp_path / "run", progress=False)
    assert (result.metrics["accuracy"], result.metrics["avg_steps"]) == (1, 1) and "avg_regret" not in result.metrics
    with pytest.raises(SateGymError, match="which views hold the evidence"):
        evaluate("sweep", data=rings, out=tmp_path / "sweep", progress=False)


DATA = {"data": "generated:normal/test", "limit": 4, "image_size": (32, 18), "progress": False}


def recorded(result):
    manifest = json.loads((result.folder / "run.json").read_text())
    return manifest["policy_settings"] | manifest["env_settings"]


def test_the_starting_view_can_be_set(tmp_path):
    settings = DATA | {"limit": 12}
    for start in (2, "random"):
        result = evaluate("oracle", out=tmp_path / str(start), start_view=start, **settings)
        firsts = {episode.outcome["views"][0] for episode in Run(result.folder).episodes()}
        assert firsts == {2} if start == 2 else len(firsts) > 2
        assert (recorded(result)["start_view"], result.metrics["avg_regret"]) == (start, 0)


def test_fixed_k_lies_between_never_moving_and_seeing_everything(tmp_path):
    results = {
        name: evaluate(name, out=tmp_path / name[-1], **DATA).metrics for name in ("never-move", "fixed:1", "fixed:8")
    }
    assert results["fixed:1"]["per_task"] == results["never-move"]["per_task"]
    assert results["fixed:8"]["avg_reward"] == pytest.approx(math.exp(-0.8))
    with pytest.raises(SateGymError, match="fixed:K"):
        evaluate("fixed:two", out=tmp_path / "bad", **DATA)
