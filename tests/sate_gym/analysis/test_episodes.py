"""Exploration, differences between two runs, and tidy tables."""

import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_runs import Scripted, metrics, run, run_svag

from sate_agents import ChatModel, Reply
from sate_gym import Action
from sate_gym.analysis import differing_episodes, exploration, load_tables
from sate_gym.metrics.sate import Walk, exploration_figures

LEFT, RIGHT = Action.LEFT, Action.RIGHT


class Unsure(ChatModel):
    def reply(self, request):
        return Reply("A", probabilities={"X": 0.5, "A": 0.4, "B": 0.1})


def test_exploration_counts_what_the_policy_chose(data, tmp_path, cli):
    figures = exploration(run(Scripted(moves=[LEFT, LEFT, RIGHT]), data, tmp_path / "back"))
    assert (figures["avg_steps"], figures["avg_distinct_views"], figures["avg_revisits"]) == (4, 3, 1)
    assert (figures["first_move_left"], figures["moves_left"], figures["reversal_rate"]) == (1, 2 / 3, 1)
    assert [(row["steps"], row["episodes"], row["accuracy"]) for row in figures["by_steps"]] == [(4, 12, 1)]
    forced = run(Unsure(), data, tmp_path / "forced", fixed_views=2)
    (figures,) = json.loads(cli("explore", forced, "--json")[1])
    assert figures["moves_left"] is None and figures["confidence_when_wrong"] == pytest.approx(0.8)
    assert re.search(r"Confidence when right % +80.0", cli("explore", forced)[1])
    assert "Give runs of SATE-Active-v0" in cli("explore", run("random", data, tmp_path / "passive", "passive"))[2]


@given(st.lists(st.tuples(st.lists(st.sampled_from([1, -1]), max_size=12), st.booleans()), min_size=1, max_size=9))
def test_the_rows_by_steps_add_up_to_the_run(episodes):
    walks = [
        Walk(place, [sum(moves[:turn]) % 5 for turn in range(len(moves) + 1)], moves, right)
        for place, (moves, right) in enumerate(episodes)
    ]
    figures = exploration_figures(walks)
    rows = figures["by_steps"]
    assert sum(row["episodes"] * row["accuracy"] for row in rows) == pytest.approx(sum(walk.correct for walk in walks))
    assert figures["avg_steps"] == pytest.approx(figures["avg_distinct_views"] + figures["avg_revisits"])
    assert all(row["interval"][0] <= row["accuracy"] <= row["interval"][1] for row in rows if row["interval"])


def test_two_runs_are_compared_on_the_episodes_that_both_finished(data, rings, tmp_path, cli):
    odd = run(Scripted(lambda index: index % 2), data, tmp_path / "odd")
    slow = run(Scripted(lambda index: index > 5, [LEFT]), data, tmp_path / "slow", limit=4)
    found = [(kind, one.index, other.index) for kind, one, other in differing_episodes(odd, slow)]
    assert found == [("first better", 1, 1), ("second better", 10, 10)]
    kinds = [difference.kind for difference in differing_episodes(odd, slow, paths=True)]
    assert kinds == ["first better", "same score", "first better", "second better"]
    assert "differ on 2 of the 4 episodes" in cli("diff", odd, slow)[1]
    assert [row["index"] for row in csv.DictReader(io.StringIO(cli("diff", odd, slow, "--csv")[1]))] == ["1", "10"]
    other = run("random", "generated:easy/test", tmp_path / "other", limit=1)
    assert "not the same questions" in cli("diff", odd, other)[2]


def test_tidy_tables_give_the_runs_own_figures(grid, tmp_path):
    pytest.importorskip("pandas")
    runs, episodes, turns = load_tables(grid)
    assert (len(runs), len(episodes), len(turns)) == (18, 18 * 12, episodes.steps.sum())
    means = episodes.groupby("run").correct.mean()
    assert list(means) == pytest.approx([metrics(grid / folder)["accuracy"] for folder in means.index])
    assert list(runs.set_index("run").accuracy[means.index]) == pytest.approx(list(means))
    assert set(turns[turns.max_turns == 1].turn) == {1} and set(runs.seed) == {0, 1, 2}
    video = load_tables(f"truth={run_svag('oracle', tmp_path, limit=2)}")
    assert list(video.episodes.name) == ["truth"] * 2 and video.episodes.reward.min() > 0.8
