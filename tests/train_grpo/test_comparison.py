"""The comparison of a model with its own fixed numbers of views."""

import json
from types import SimpleNamespace

import pytest
from train_grpo_helpers import SEARCH, luck

from sate_agents import evaluate, load_config, make_policy
from sate_agents.chat import ChatModel, Reply
from sate_gym import Run
from sate_gym.core.errors import SateGymError
from train_grpo import train
from train_grpo.comparison import EveryFixedCount, against_best, rewards_by_count


class Counting(ChatModel):
    """Its letter depends on how many views it has seen, and on the question."""

    def reply(self, request):
        letters = [letter for letter in request.letters if letter in "ABCDE"]
        return Reply(letters[(len(request.messages) // 2 + len(request.messages[-1].text)) % len(letters)])


def test_one_run_gives_what_a_run_with_each_number_of_views_would(tmp_path):
    options = {"data": "generated:search/val", "limit": 20, "image_size": "64x36", "progress": False}
    every = EveryFixedCount(make_policy(Counting(), config=load_config(decoding="choose")), 4)
    by_count = rewards_by_count(Run(evaluate(every, out=tmp_path / "all", **options).folder))
    for count, rewards in enumerate(by_count, 1):
        run = Run(
            evaluate(Counting(), out=tmp_path / str(count), fixed_views=count, decoding="choose", **options).folder
        )
        assert rewards == pytest.approx({episode.index: episode.reward for episode in run.episodes()})
    assert len(by_count) == 4 and len({tuple(rewards.values()) for rewards in by_count}) == 4


def test_a_fixed_habit_does_not_beat_itself():
    asked = {index: SimpleNamespace(task="task", dataset="rooms", scene=index) for index in range(200)}
    by_count = [{index: 0.9 * (index % 3 == 0) for index in asked}, {index: 0.8 * (index % 3 < 2) for index in asked}]
    habit = against_best(by_count[1], by_count, asked)
    assert (habit["views"], habit["difference"]) == (2, 0) and habit["interval"][0] < 0
    choosing = against_best({index: (0.9, 0.8, 0.7)[index % 3] for index in asked}, by_count, asked)
    assert choosing["difference"] == pytest.approx(0.8 - 0.8 * 2 / 3, abs=0.01) and choosing["interval"][0] > 0.15


def test_a_comparison_holds_each_models_own_fixed_views(small, tmp_path):
    best = train(small(**SEARCH | {"max_turns": 3}, warm_steps=2, steps=1, compare_questions=6), tmp_path / "out")
    comparison = json.loads((tmp_path / "out/comparison.json").read_text())
    fixed, options = comparison["trained_greedy"]["own_fixed"], {"limit": 6, "dtype": "float32", "progress": False}
    again = evaluate(
        f"hf:{best}", data="generated:search/test", fixed_views=fixed["views"], out=tmp_path / "run", **options
    )
    assert comparison["held_out"] and again.metrics["avg_reward"] == pytest.approx(fixed["avg_reward"])
    assert fixed["difference"] == pytest.approx(comparison["trained_greedy"]["avg_reward"] - fixed["avg_reward"])


@pytest.mark.parametrize("part", ["vision", "connector"])
def test_a_model_that_has_learned_to_see_is_compared_with_its_own_features(small, tmp_path, part):
    settings = {"train_parts": [part], "lora_rank": 0, "rewards": luck, "max_turns": 1, "val_questions": 1}
    best = train(small(steps=1, accumulation=1, compare_questions=2, **settings), tmp_path)
    options = {"data": "generated:easy/test", "limit": 2, "dtype": "float32", "progress": False}
    evaluate(f"hf:{best}", out=tmp_path / "alone", **options)
    start, trained, alone = (
        {one.index: one.turns[0].details["probabilities"]["A"] for one in Run(tmp_path / name).episodes()}
        for name in ("comparison/warm_start_greedy", "comparison/trained_greedy", "alone")
    )
    assert trained == pytest.approx(alone, abs=1e-5) and start != pytest.approx(alone, abs=1e-4)


def test_the_demo_writes_a_comparison_that_evaluation_confirms(tmp_path, cli):
    short = {"tiny_scenes": 24, "tiny_steps": 6, "steps": 2, "batch_size": 16, "val_questions": 8}
    best = train("cpu-search", tmp_path / "out", compare_questions=12, report_to="none", **short)
    comparison = json.loads((tmp_path / "out/comparison.json").read_text())
    for name in ("warm_start", "trained", "warm_start_greedy", "trained_greedy", "never_move", "sweep"):
        assert comparison[name]["total_samples"] == 12
    assert (comparison["sweep"]["first_move_when_hidden"], comparison["sweep"]["first_move_when_in_view"]) == (1, 0)
    assert comparison["never_move"]["active_rate"] == 0
    arguments = "--data", "generated:search/test", "--limit", 12, "--out", tmp_path / "run"
    assert cli("eval", "--policy", f"hf:{best}", *arguments)[0] == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["per_task"] == comparison["trained_greedy"]["per_task"]

    with pytest.raises(SateGymError, match=r"is trained, .* differs in limit .* delete \S+comparison and run this"):
        train("cpu-search", tmp_path / "out", compare_questions=4, report_to="none", **short)
    (tmp_path / "out/comparison").rename(tmp_path / "earlier")
    train("cpu-search", tmp_path / "out", compare_questions=4, report_to="none", **short)
    assert json.loads((tmp_path / "out/comparison.json").read_text())["trained"]["total_samples"] == 4
