"""Figures for a paper."""

import json

import pytest

from sate_agents import evaluate_grid
from sate_gym import DataError, SateGymError, SettingError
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


def test_a_full_disk_is_named(grid, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(SateGymError, match=r"f\.pdf: cannot be written"):
            plot_steps(grid, tmp_path / "out/f.pdf", by="max_turns")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "out").iterdir())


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


def test_runs_along_two_settings_are_both_drawn(data, tmp_path, cli):
    pytest.importorskip("matplotlib")
    for vary in ({"fixed_views": [1, 3]}, {"max_turns": [1, 2]}):
        evaluate_grid("random", data=data, out=tmp_path, vary=vary, limit=4, image_size="64x36", progress=False)
    figure = plot_steps(tmp_path, by=["fixed-views", "max_turns"])
    along_views, along_turns = (list(line.get_xdata()) for line in figure.axes[0].lines)
    assert along_views == [1, 3] and len(along_turns) == 2 and along_turns[0] == 1
    assert "along max_turns" in figure.legends[0].get_texts()[1].get_text()
    both = tmp_path, "--by", "fixed_views", "--by", "max_turns"
    assert cli("figure", "steps", *both, "--out", tmp_path / "f.svg")[0] == 0
    assert "only one --by" in cli("leaderboard", *both)[2]
