"""What `warm_start=answering` teaches."""

from train_grpo_helpers import SEARCH

from train_grpo.data import open_data
from train_grpo.warm_start.answering import Answering


def test_walks_teach_the_answer_and_one_chance_of_moving_whatever_was_seen(small):
    recipe = small(**SEARCH)
    walks = Answering(recipe, open_data(recipe).training)
    turns = [turn for number in range(30) for turn in walks.targets(number, 1.0) if "X" in turn.request.letters]
    assert {max(turn.answers) for turn in turns} == {1, 0.25}
    assert {turn.actions[2] for turn in turns} == {0.25}
