"""Grids of runs, and tables along a setting."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from statistics import stdev
from warnings import catch_warnings

import pytest
from chat_server import ChatServer, completion, error
from sample_runs import metrics

from sate_agents import evaluate_grid
from sate_gym import Action, SateGymError
from sate_gym.runs.leaderboard import build_tables, read_entries

SMALL = {"image_size": "64x36", "progress": False}


@pytest.mark.slow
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
        status, _, said = cli(*command, 9)
        assert status == 0 and len(server.requests) == 9 and "cost 3.00" in said and "cost 2.00" not in said


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--vary", "max_turns=2,nine"], "max_turns"),
        (["--vary", "max_turn=2"], "max_turns"),
        (["--vary", "max_turns"], "max_turns=1,2,4"),
        (["--vary", "seed=1,2"], "--seeds"),
        *((["--vary", f"step_penalty={text}"], "ambiguous") for text in ("0,1, 0,2", "0,1,0,2", "0,05", "0,1;0,2")),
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


def test_policies_of_one_class_stay_apart_over_seeds(data, tmp_path):
    def always(action):
        return lambda episode: action

    for seed, action in enumerate((Action.A, Action.B)):
        evaluate_grid(always(action), data=data, out=tmp_path, seeds=[2 * seed, 2 * seed + 1], limit=2, **SMALL)
    assert [row.runs for row in build_tables(read_entries([tmp_path]))[0].rows] == [2, 2]


def test_a_fault_in_a_later_run_is_found_before_the_first_is_paid_for(data, tmp_path):
    with ChatServer(lambda body: completion("A")) as server:
        grid = {"data": data, "out": tmp_path, "base_url": server.url, "limit": 1, **SMALL}
        with pytest.raises(SateGymError, match="no policy 'vlm:m'"):
            evaluate_grid(["vllm:m", "vlm:m"], **grid)
        with pytest.raises(SateGymError, match="this grid uses dtype"):
            evaluate_grid(["vllm:m", "random"], dtype="float32", **grid)
        assert not server.requests
        assert len(evaluate_grid(["vllm:m", lambda episode: Action.A], temperature=0.5, **grid)) == 2


def test_a_model_that_its_server_lacks_is_found_first_and_a_sound_one_costs_no_extra_request(data, tmp_path):
    with ChatServer(lambda body: error(404, "no such model") if body["model"] == "twoo" else completion("A")) as server:
        grid = {"data": data, "out": tmp_path, "base_url": server.url, "limit": 3, "prices": "1000,0.0", **SMALL}
        with pytest.raises(SateGymError, match="Check the model's name"):
            evaluate_grid(["vllm:one", "vllm:twoo"], **grid)
        assert [request["body"]["model"] for request in server.requests] == ["twoo"]
        server.requests.clear()
        assert evaluate_grid(["vllm:one", "vllm:two"], budget=3, **grid)[0].stopped and len(server.requests) == 3
        assert all(result.complete for result in evaluate_grid(["vllm:one", "vllm:two"], budget=6, **grid))
    assert [request["body"]["model"] for request in server.requests] == ["two", "one", "one", "one", "two", "two"]


def test_grids_that_share_a_folder_at_one_time_share_its_budget(data, tmp_path):
    with (
        ChatServer(lambda body: completion("A")) as server,
        ThreadPoolExecutor() as pool,
        catch_warnings(action="ignore"),
    ):
        grid = {"data": data, "out": tmp_path, "base_url": server.url, "prices": "1000,0.0", "budget": 3, **SMALL}
        list(pool.map(lambda policy: evaluate_grid(policy, **grid), ["vllm:one", "vllm:other"]))
    assert len(server.requests) == 3
