"""Grids, tables along a setting, exploration, differences, tidy tables and figures."""

import csv
import io
import json
import re
from statistics import stdev

import pytest
from chat_server import ChatServer, completion
from hypothesis import given
from hypothesis import strategies as st
from sample_runs import Scripted, Talker, metrics, run, run_svag

from sate_agents import ChatModel, Reply, evaluate_grid
from sate_gym import Action, DataError, SateGymWarning, SettingError
from sate_gym.analysis import differing_episodes, exploration, load_tables, plot_setting, plot_steps, plot_training
from sate_gym.metrics.sate import Walk, exploration_figures
from sate_gym.runs.leaderboard import build_tables, read_entries

SMALL = {"image_size": "64x36", "progress": False}
LEFT, RIGHT = Action.LEFT, Action.RIGHT


@pytest.fixture(scope="module")
def grid(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    evaluate_grid([Talker(), "random"], data=data, out=out, vary={"max_turns": [8, 1, 2]}, seeds=range(3), **SMALL)
    return out


def test_a_grid_resumes_and_grows_without_playing_anything_twice(cli, data, tmp_path):
    with ChatServer(lambda body: completion("A")) as server:
        command = ["grid", "--policy", "vllm:m", "--base-url", server.url, "--data", data, "--out", tmp_path]
        command += ["--limit", 2, "--image-size", "64x36", "--vary", "blind=false,true", "--vary"]
        assert "4 runs. Estimate for 8 episodes" in cli(*command, "max-turns=1,2", "--estimate")[1]
        assert cli(*command, "max_turns=1,2")[0] == 0 and len(server.requests) == 8
        status, _, said = cli(*command, "Max-Turns=2,1,3", "--seeds", "0, 1")
    assert status == 0 and "All 12 runs are done" in said and len(server.requests) == 24
    assert sum(b"image_url" in request["raw"] for request in server.requests) == 12


def test_a_budget_is_for_the_whole_grid(cli, data, tmp_path):
    with ChatServer(lambda body: completion("A")) as server:  # each reply costs 1
        command = ["grid", "--policy", "vllm:m", "--base-url", server.url, "--data", data, "--out", tmp_path]
        command += ["--limit", 3, "--image-size", "64x36", "--seeds", "0,1,2", "--prices", "1000,0.0", "--budget"]
        for _ in range(2):
            status, _, said = cli(*command, 4)
            assert status == 1 and "2 of the grid's 3 runs" in said and len(server.requests) == 4
        assert cli(*command, 9)[0] == 0 and len(server.requests) == 9


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--vary", "max_turns=2,nine"], "max_turns"),
        (["--vary", "max_turn=2"], "max_turns"),
        (["--vary", "max_turns"], "max_turns=1,2,4"),
        (["--vary", "seed=1,2"], "--seeds"),
        (["--seeds", "0-2"], "0,1,2"),
    ],
)
def test_a_faulty_grid_is_refused_before_anything_runs(cli, data, tmp_path, arguments, cure):
    status, _, said = cli("grid", "--policy", "random", "--data", data, "--out", tmp_path / "g", *arguments)
    assert status == 1 and cure in said and not (tmp_path / "g").exists()


def test_two_policies_of_one_name_get_their_own_runs(data, tmp_path):
    results = evaluate_grid([lambda _: Action.A, lambda _: Action.E], data=data, out=tmp_path, **SMALL)
    assert len({result.folder for result in results}) == len({result.metrics["accuracy"] for result in results}) == 2


def test_a_setting_makes_one_table_whose_seeds_are_one_row(grid, cli):
    (table,) = build_tables(read_entries([grid]), by="max_turns")
    assert [(row.along, row.runs) for row in table.rows] == [("1", 3), ("2", 3), ("8", 3)] * 2
    first, _, last = (row for row in table.rows if row.name == "random")
    each = [metrics(folder)["avg_steps"] for folder in grid.glob("random_max_turns-8_*")]
    assert last.figures["avg_steps"].value == pytest.approx(sum(each) / 3)
    assert last.spreads["avg_steps"] == pytest.approx(stdev(each))
    assert last.figures["difference:avg_steps"].value == pytest.approx(sum(each) / 3 - first.figures["avg_steps"].value)
    rows = list(csv.DictReader(io.StringIO(cli("leaderboard", grid, "--by", "max-turns", "--format", "csv")[1])))
    assert [row["max_turns"] for row in rows] == ["1", "2", "8"] * 2
    assert "They differ in" in cli("leaderboard", grid, "--by", "colour")[2]


def test_the_baselines_stand_in_one_ordered_table_with_references(tmp_path):
    names = "random", "never-move", "sweep", "oracle"
    folders = [run(name, "generated:easy/test", tmp_path / name, limit=12) for name in names]
    (table,) = build_tables(read_entries(folders), baseline="random")
    assert [(row.name, row.rank) for row in table.rows][:2] == [("oracle", None), ("sweep", None)]
    assert {row.name: row.rank for row in table.rows}["random"] == 1
    assert table.partial and table.baseline == "random" and table.columns[0].key == "accuracy"
    assert table.rows[0].figures["difference:accuracy"].value == pytest.approx(1 - metrics(folders[0])["accuracy"])


def test_no_gap_is_given_until_the_user_says_which_passive_run(data, tmp_path):
    active = run(Scripted(lambda index: index % 2), data, tmp_path / "active")
    right, wrong = (run(Scripted(lambda _, n=n: n, skill=n), data, tmp_path / str(n), "passive") for n in (1, 0))
    for order in ([active, right, wrong], [wrong, right, active]):
        entries = read_entries(f"mine={folder}" for folder in order)
        with pytest.warns(SateGymWarning, match="--passive"):
            assert not any("gap" in row.figures for table in build_tables(entries) for row in table.rows)
        tables = build_tables(entries, partners=[str(right)])
        assert [row.figures["gap"].value for table in tables for row in table.rows if "gap" in row.figures] == [0.5]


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


def test_figures_draw_the_tables_numbers_and_replace_only_figures(grid, tmp_path, cli):
    pytest.importorskip("matplotlib")
    (table,) = build_tables(read_entries([grid]), by="max_turns")
    rows = [row.figures for row in table.rows[:3]]
    accuracies = pytest.approx([100 * row["accuracy"].value for row in rows])
    line = plot_setting(grid, "max_turns").axes[0].lines[0]
    assert list(line.get_xdata()) == [1, 2, 8] and list(line.get_ydata()) == accuracies
    line = plot_steps(grid, by="max_turns").axes[0].lines[0]
    assert list(line.get_xdata()) == [row["avg_steps"].value for row in rows] and list(line.get_ydata()) == accuracies
    with pytest.raises(SettingError, match="--by"):
        plot_steps(grid)
    named = [f"_$\\bad{{$ <b>={folder}" for folder in grid.glob("random_*")]
    for ending, start in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        out = tmp_path / f"turns.{ending}"
        for _ in range(2):
            assert cli("figure", "setting", *named, "--by", "max_turns", "--out", out)[0] == 0
        assert out.read_bytes().startswith(start)
        out.write_bytes(start + b" of a paper")
        assert "left as it is" in cli("figure", "steps", grid, "--by", "max_turns", "--out", out)[2]


def test_trainings_that_differ_in_their_seed_make_one_curve(tmp_path):
    pytest.importorskip("matplotlib")
    for seed, rate, rewards in ((0, 1, [0.0, 0.2, 0.4]), (1, 1, [0.2, 0.6]), (0, 2, [0.5, 0.5])):
        (folder := tmp_path / f"{rate}-{seed}").mkdir()
        validation = [{"step": 10 * place, "eval_reward": reward} for place, reward in enumerate(rewards)]
        (folder / "curves.json").write_text(json.dumps({"format": 1, "validation": validation}))
        (folder / "training.json").write_text(json.dumps({"format": 1, "recipe": {"seed": seed, "rate": rate}}))
    figure = plot_training(sorted(tmp_path.iterdir()))
    assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [[0.1, 0.4], [0.5, 0.5]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["rate=1 (2 runs)", "rate=2"]
    with pytest.raises(DataError, match="It has: reward"):
        plot_training(tmp_path / "1-0", metric="accuracy")
