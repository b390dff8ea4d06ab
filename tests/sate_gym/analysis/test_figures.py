"""Figures for a paper."""

import json

import pytest

from sate_gym import DataError, SettingError
from sate_gym.analysis import plot_setting, plot_steps, plot_training
from sate_gym.runs.leaderboard import build_tables, read_entries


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
