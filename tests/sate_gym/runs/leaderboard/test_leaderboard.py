import csv
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rings import record, write_records
from sample_runs import MARKUP, Scripted, Talker, metrics, run, run_svag

from sate_gym import Action, SateGymWarning
from sate_gym.core.errors import printable
from sate_gym.runs.leaderboard import FORMATS, build_tables, read_entries, render
from sate_gym.runs.leaderboard.entries import Item, gap
from sate_gym.sate.bundle import write_bundle


def tables_of(*results, **options):
    return build_tables(read_entries(results), **options)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def as_the_benchmark_writes_it(folder, out, model):
    out.mkdir()
    shutil.copy(folder / "predictions.csv", out)
    kept = {key: metrics(folder)[key] for key in ("setting", "total_samples", "accuracy")}
    (out / "metrics.json").write_text(json.dumps({"model": model, **kept}))
    return out


@pytest.fixture(scope="module")
def table(talked):
    return tables_of(*talked)[0]


def test_like_runs_are_ordered_with_their_own_figures_and_paired_differences(data, tmp_path):
    half = run(Scripted(lambda index: index % 2, [Action.LEFT], skill="half"), data, tmp_path / "half")
    best = run(Scripted(skill="all"), data, tmp_path / "all")
    (table,) = tables_of(half, best, half)
    last, own = table.rows[1], metrics(half)
    assert last.name.endswith("(skill=half)")
    for key in ("accuracy", "avg_steps", "avg_reward", "active_rate"):
        assert last.figures[key] == (own[key], tuple(own["intervals"][key]))
    for key in ("accuracy", "avg_steps", "avg_reward"):
        assert last.figures[f"difference:{key}"].value == pytest.approx(own[key] - metrics(best)[key])
    (table,) = tables_of(half, best, baseline=str(half))
    assert table.rows[0].figures["difference:accuracy"].value == 0.5


@pytest.mark.parametrize(
    "change",
    [{"max_turns": 4}, {"step_penalty": 0.2}, {"image_size": "32x18"}, {"parser": "official"}, {"limit": 11}],
    ids=lambda change: next(iter(change)),
)
def test_runs_under_another_protocol_or_partial_ones_get_their_own_table(talked, data, tmp_path, change):
    tables = tables_of(talked[0], run(Talker(), data, tmp_path, **change))
    assert [len(table.rows) for table in tables] == [1, 1]
    assert bool(tables[1].partial) == ("limit" in change)


def test_so_does_other_data_but_not_data_that_moved(talked, data, rings, tmp_path):
    moved = run(Talker(), rings, tmp_path / "moved")
    write_records(rings, [record(number, question="Another?") for number in range(12)])
    changed = run(Talker(), rings, tmp_path / "changed")
    assert [len(table.rows) for table in tables_of(talked[0], moved, changed)] == [2, 1]


def test_a_policy_without_replies_stands_under_each_rule(talked, data, tmp_path):
    others = run(Talker(), data, tmp_path / "official", parser="official"), run("random", data, tmp_path / "random")
    tables = tables_of(talked[0], *others)
    assert [(table.rule, len(table.rows)) for table in tables] == [("careful", 2), ("official", 2)]
    assert "No reply rule applies to random" in render(tables)


def test_partial_runs_are_ordered_and_paired_only_on_the_same_questions(data, tmp_path):
    poor = run(Scripted(lambda index: False), data, tmp_path / "poor", limit=6)
    good, longer = (run(Scripted(), data, tmp_path / f"good{limit}", limit=limit) for limit in (6, 7))
    first, second = tables_of(poor, good, longer)
    assert [(row.rank, row.figures["accuracy"].value) for row in first.rows] == [(None, 1), (None, 0)]
    assert len(second.rows) == 1 and "**" not in render([first], "markdown").split("| --:")[1] and first.partial


def test_unfinished_runs_are_listed_without_a_rank(talked, tmp_path):
    cut, empty = (shutil.copytree(talked[0], tmp_path / name) for name in ("cut", "empty"))
    (cut / "episodes.jsonl").write_bytes((cut / "episodes.jsonl").read_bytes()[:-9])
    (empty / "episodes.jsonl").write_bytes(b"")
    tables = tables_of(cut, empty, talked[1])
    assert [(table.rows[0].rank, table.rows[0].episodes) for table in tables] == [(1, 12), (None, 11), (None, 0)]
    assert all("incomplete: 11 of 12" in render(tables, form) for form in FORMATS)
    assert "Gap" not in render(tables)


def test_a_models_two_runs_join_in_a_row_with_the_gap(talked, table, data, tmp_path):
    active, passive = (metrics(folder)["accuracy"] for folder in talked)
    figures = table.rows[0].figures
    assert figures["passive_accuracy"].value == passive and figures["gap"].value == pytest.approx(passive - active)
    for number, change in enumerate([{"parser": "official"}, {"prompt": "think"}, {"limit": 5}, {"image_size": "9x9"}]):
        other = run(Talker(), data, tmp_path / str(number), "passive", **change)
        assert "gap" not in tables_of(talked[0], other)[0].rows[0].figures
    assert "gap" in tables_of(f"Mine={talked[0]}", f"Mine={tmp_path / '1'}")[0].rows[0].figures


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


def test_runs_on_other_generated_scenes_do_not_join(tmp_path):
    active = run("random", "generated:easy/test", tmp_path / "active", limit=4)
    for split in ("test", "val"):
        passive = run("random", f"generated:easy/{split}", tmp_path / split, "passive", limit=4)
        tables = tables_of(active, passive)
        assert ("gap" in tables[0].rows[0].figures) == (split == "test")
    for form in FORMATS:
        text = render(tables, form)
        assert "limited to 4 of 1,000" in text and "observations" in text and re.search("[Rr]eply.rule", text)
        assert rows_of(text)[0]["generated"] == "True" if form == "csv" else "Generated scenes" in text


def test_the_gaps_interval_is_close_to_a_plain_bootstrap_over_shared_scenes():
    rng = np.random.default_rng(1)
    ease = rng.random(40)
    passive, active = (
        {
            n: Item(int(s), "", {"accuracy": rng.random() < ease[s] * skill})
            for n, s in enumerate(rng.integers(40, size=size))
        }
        for skill, size in ((1, 300), (0.7, 500))
    )
    sums = np.zeros((40, 2, 2))
    for side, items in enumerate((passive, active)):
        for item in items.values():
            sums[item.cluster, side] += item.scores["accuracy"], 1
    drawn = sums[rng.integers(40, size=(20_000, 40))].sum(axis=1)
    expected = np.percentile(drawn[:, 0, 0] / drawn[:, 0, 1] - drawn[:, 1, 0] / drawn[:, 1, 1], [2.5, 97.5])
    assert gap(passive, active, scenes_known=True).interval == pytest.approx(expected, abs=0.02)


def test_the_benchmarks_own_results_stand_beside_ours(cli, shared, talked):
    folder = shared / "cases/sate_results"
    status, text, warned = cli("leaderboard", folder, *talked, "--format", "csv")
    theirs = next(row for row in rows_of(text) if row["model"] == "example")
    assert status == 0 and len(rows_of(text)) == 3 and warned.count("Warning") == 1
    assert [row["table"] for row in rows_of(text)].count(theirs["table"]) == 1
    for key in ("accuracy", "avg_steps", "avg_reward", "active_rate"):
        assert float(theirs[key]) == pytest.approx(metrics(folder)[key])
    for task, figures in metrics(folder)["per_task"].items():
        assert float(theirs[f"accuracy:{task}"]) == pytest.approx(figures["accuracy"])


def test_foreign_results_rank_together_only_on_the_same_questions(talked, data, rings, tmp_path):
    write_records(rings, [record(number, answer="A") for number in range(12)])
    own = [*talked, run("oracle", data, tmp_path / "oracle"), run("oracle", rings, tmp_path / "rekeyed")]
    foreign = [
        as_the_benchmark_writes_it(f, tmp_path / f"f{n}", name)
        for n, (f, name) in enumerate(zip(own, "aabc", strict=True))
    ]
    tables = tables_of(*foreign)
    assert [[row.name for row in table.rows] for table in tables] == [["b", "a"], ["c"], ["a"]]
    assert "gap" in tables[0].rows[1].figures and tables[0].resampled == "questions"
    assert build_tables(read_entries(foreign[:1], data))[0].resampled == "scenes"
    (foreign[2] / "metrics.json").write_text('{"model": "b", "total_samples": 12, "accuracy": 0.5}')
    with pytest.warns(UserWarning, match="is not the 1 that predictions.csv gives"):
        assert len(tables_of(foreign[0], foreign[2])) == 2


def test_a_bundle_gives_the_rows_of_its_runs(talked, tmp_path):
    write_bundle(talked, tmp_path / "b.zip")
    assert render(tables_of(tmp_path / "b.zip"), "csv") == render(tables_of(*talked), "csv")


def test_svag_has_both_protocols_and_pairs_over_videos(tmp_path):
    folders = [run_svag("random", tmp_path / str(seed), seed=seed, data="generated:easy/train") for seed in (0, 1)]
    strict, official = tables_of(*(f"seed {folder.name}={folder}" for folder in folders))
    own = sorted((metrics(folder) for folder in folders), key=lambda m: -m["strict"]["overall"]["m-HIoU"])
    figures = [m["strict"]["overall"]["m-HIoU"] for m in own]
    assert [row.figures["m-HIoU"].value for row in strict.rows] == figures and strict.resampled == "videos"
    assert strict.rows[1].figures["difference:m-HIoU"].value == pytest.approx(figures[1] - figures[0])
    assert {row.figures["m-HIoU"].value for row in official.rows} == {m["overall"]["m-HIoU"] for m in own}


NAMES = st.lists(st.sampled_from([*"\\`*_[]()|~$#!&<>{}%^=+-@\"',\n\r\t\x1b é左", MARKUP]), min_size=1).map("".join)


@given(NAMES)
def test_any_name_stays_text_in_every_format(table, name):
    name += "z"
    shown = printable(" ".join(name.split()))
    tables = [replace(table, rows=[replace(table.rows[0], name=name)], data=name)]
    assert shown in render(tables, "text") and "\x1b" not in render(tables, "text")

    (row,) = rows_of(render(tables, "csv"))
    assert row["model"] in (shown, f"'{shown}") and not row["model"].startswith(tuple("=+-@\t\r"))

    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render(tables, "markdown"))
    cell = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "td_open"][1]
    assert [(child.type, child.content) for child in cell.children] == [("text", shown)]

    line = render(tables, "latex").split("\\midrule\n")[1].splitlines()[0]
    cells = re.split(r"(?<!\\)&", line)
    bare = re.sub(r"\\[&%$#_{}]|\\text[a-z]+\{\}|\{[][]\}", "", cells[1])
    assert len(cells) == 3 + len(table.columns) - 3 and not set(bare) & set("\\&%$#_{}~^[]<>|")


def test_the_html_table_shows_markup_as_text(page, talked, tmp_path):
    (tmp_path / "board.html").write_text(render(tables_of(f"{MARKUP.replace('=', '')}={talked[0]}"), "html"), "utf-8")
    page.goto((tmp_path / "board.html").as_uri())
    assert page.inner_text("tbody th") == MARKUP.replace("=", "") and not page.locator("main img, main b").count()


def test_a_narrow_terminal_loses_no_figure(table, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    wide = render([table])
    monkeypatch.setenv("COLUMNS", "60")
    narrow = render([table])
    assert max(map(len, narrow.splitlines())) <= 60
    assert re.findall(r"\d+\.\d+", narrow) == re.findall(r"\d+\.\d+", wide)


def test_the_command_writes_files_and_explains_bad_input(cli, talked, tmp_path):
    assert cli("leaderboard", *talked, "--out", tmp_path / "t.tex")[0] == 0
    assert "\\toprule" in (tmp_path / "t.tex").read_text(encoding="utf-8")
    for arguments, complaint in [
        ([tmp_path / "absent"], "does not exist"),
        ([tmp_path], "neither run.json nor predictions.csv"),
        ([*talked, "--format", "pdf"], "markdown"),
        ([*talked, "--baseline", "nobody"], "none of the results"),
        ([*talked, "--out", talked[0] / "predictions.csv"], "is not a leaderboard"),
    ]:
        status, _, error = cli("leaderboard", *arguments)
        assert status == 1 and complaint in error
