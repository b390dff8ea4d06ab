from collections import defaultdict

import numpy as np
import pytest
from train_grpo_helpers import luck

from train_grpo.check import Wandering
from train_grpo.credit import by_turn
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.trainer import EpisodeTrainer


@pytest.mark.parametrize("seed", range(20))
def test_the_replies_of_a_shared_state_balance_and_the_first_are_grpo_s(seed):
    rng = np.random.default_rng(seed)
    moves = ["".join(rng.choice(["L", "R"], rng.integers(1, 5))) for _ in range(8)]
    paths, rewards = [[one[:turn] for turn in range(len(one))] for one in moves], rng.random(8)
    advantages = (rewards - rewards.mean()).tolist()
    credited, by_state = by_turn(advantages, paths), defaultdict(list)
    for path, values in zip(paths, credited, strict=True):
        for state, value in zip(path, values, strict=True):
            by_state[state].append(value)
    assert by_state[""] == pytest.approx(advantages)
    assert all(sum(values) == pytest.approx(0, abs=1e-9) for values in by_state.values() if values[1:])


def test_steps_that_all_who_turned_one_way_took_alike_get_no_credit_for_the_turn():
    left, right = ["", "L", "LL"], ["", "R"]
    assert by_turn([-1, -1, 1, 1], [left, left, right, right]) == [[-1, 0, 0], [-1, 0, 0], [1, 0], [1, 0]]


def test_each_token_of_a_reply_gets_the_advantage_of_its_turn(small, tmp_path):
    recipe = small(credit="turn", decoding="generate", steps=1, rewards=luck, scale_rewards="none", group_size=8)
    trainer = EpisodeTrainer(recipe, recipe.model, data := open_data(recipe), Folder(tmp_path))
    data.training.policy = Wandering(data.training.policy)
    trainer.train()
    rewards = [sum(one.rewards.values()) for one in trainer.played]
    moves = [[turn.action for turn in one.record.turns] for one in trainer.played]
    checked = 0
    for batch in trainer._buffered_inputs:
        for place, row in zip(batch["prompt_ids"][:, 0].tolist(), batch["advantages"], strict=True):
            sizes = [len(call.tokens) for call in trainer.played[place].calls]
            for turn, values in enumerate(row[: sum(sizes)].split(sizes)):
                met = [r for r, own in zip(rewards, moves, strict=True) if own[:turn] == moves[place][:turn]]
                if met[1:]:
                    assert values.tolist() == pytest.approx([rewards[place] - np.mean(met)] * len(values), abs=1e-5)
                    checked += turn > 0
    assert checked >= 3
