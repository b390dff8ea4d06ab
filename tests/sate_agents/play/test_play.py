import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rings import record, write_records
from sample_runs import episodes, metrics, run
from sittings import EASY, Client

from sate_agents.play.session import split_into_parts
from sate_gym import Action
from sate_gym.runs.run import Run
from sate_gym.sate.bundle import verify_bundle, write_bundle
from sate_gym.sate.results.human_runs import met_before


def test_playing_gives_the_run_that_a_policy_with_the_same_choices_gives(start, data, tmp_path):
    client = start(limit=3, player="first")
    client.choose("XXY")
    assert client.views() == [1, 2, 3, 2]
    assert client.choose("AYBC")["phase"] == "finished"
    folder = client.result.result(30).folder
    letters = iter("XXYAYBC")
    twin = run(lambda episode: Action.from_letter(next(letters)), data, tmp_path / "twin", limit=3)
    assert (folder / "predictions.csv").read_bytes() == (twin / "predictions.csv").read_bytes()
    assert (metrics(folder)["model"], metrics(folder)["access"]) == ("human", "observations")
    write_bundle([folder], tmp_path / "b.zip")
    assert verify_bundle(tmp_path / "b.zip", data).runs[0].replies_checked


def test_the_page_is_told_nothing_of_the_answer_the_view_or_the_task(start, rings, tmp_path):
    """Two questions that differ only in what is secret look the same, but for their random names."""
    secrets = {"index": 2, "answer": "C", "active_init_view": 3, "question_name": "Other", "scene": "other/0"}
    write_records(rings, [record(0), record(0, **secrets), record(1)])
    client, told = start(data=rings), []
    for _ in range(2):
        states = [client.state(), client.choose("X")]
        told.append([{**state, "ticket": 0, "done": 0, "pictures": len(state["pictures"])} for state in states])
        assert client.choose("A")["previous"] is None
        assert client.request(f"picture/{states[0]['pictures'][0]}")[0] == 404
    assert told[0] == told[1]
    assert json.loads(client.request("stop", "{}")[1])["figures"] == []
    client.result.result(30)


def test_feedback_comes_only_after_the_episode_and_is_recorded(start):
    client = start(data=EASY, limit=2, feedback=True)
    assert client.choose("X")["previous"] is None
    told = [client.choose("B")["previous"] for _ in range(2)]
    folder = client.result.result(30).folder
    assert told == [{"choice": "B", "answer": line["outcome"]["answer"]} for line in episodes(folder)]
    assert "answers were shown" in json.dumps(metrics(folder))
    write_bundle([folder], folder.parent / "b.zip")
    assert verify_bundle(folder.parent / "b.zip").runs


@pytest.mark.parametrize(("given", "level"), [("generated:easy/val", "easy"), ("rings", "lifelike")])
def test_practice_asks_nothing_that_a_real_run_asks(start, data, given, level):
    client = start(data=data if given == "rings" else given, limit=1, feedback=True)
    client.choose("A")
    (scene,) = scenes(client.result.result(30).folder)
    assert scene.startswith(f"{level}-val-") and not scene.startswith(f"{level}-val-0-")


def test_a_ticket_is_good_once_and_only_for_a_legal_choice(start):
    client = start(max_turns=2)
    ticket = client.state()["ticket"]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(status for status, _ in pool.map(client.send, [ticket] * 4, "XXXX")) == [200, 409, 409, 409]
    assert client.state()["moves"] == ["X"]
    ticket = client.state()["ticket"]
    assert {client.send(ticket, letter)[0] for letter in ("X", "", "Z", "AB", "a")} == {409}
    assert [client.request("choose", body)[0] for body in ("[", '{"ticket": 1}', b"\xff", " " * 2000)] == [
        400,
        400,
        400,
        413,
    ]
    assert client.state()["ticket"] == ticket


def test_other_pages_and_names_are_refused(start):
    client = start()
    assert client.url.hostname == "127.0.0.1"
    state = client.state()
    for headers in (
        {"Host": "other.invalid"},
        {"Host": "localhost.other.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1"},
    ):
        assert client.request("state", **headers)[0] == client.send(state["ticket"], "A", **headers)[0] == 403
    assert {client.request(path)[0] for path in ("/", "/state", "/wrong/state", client.url.path[:-2] + "/state")} == {
        403
    }
    assert client.request("picture/../run.json")[0] == 404
    assert client.state() == state


def test_stopping_resumes_in_the_middle_of_an_episode(start):
    client = start(limit=2)
    client.choose("AYY")
    assert json.loads(client.request("stop", "{}")[1])["phase"] == "stopped"
    assert client.result.result(30).remaining == 1
    client = start(limit=2)
    assert (client.state()["done"], client.views()) == (1, [2, 1, 5])
    client.choose("B")
    assert [len(line["turns"]) for line in episodes(client.result.result(30).folder)] == [1, 3]


def test_the_command_saves_on_an_interrupt_and_explains_bad_input(cli, data, tmp_path):
    flags = ["play", "--data", data, "--out", tmp_path / "run", "--no-browser"]
    with subprocess.Popen([sys.executable, "-m", "sate_gym", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            Client(process.stderr.readline().split()[-1]).choose("AX")
            assert "another process is writing" in cli(*flags)[2]
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert len(Run(tmp_path / "run")) == 1 and len(Run(tmp_path / "run").pending[4]) == 1
    assert "player" in cli(*flags, "--player", "second")[2]
    assert "Overall" in cli(*flags, "--limit", 1)[1]
    assert "People can play" in cli("play", "--env", "SVAG-Grounding-v0")[2]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Leave --port out" in cli(*flags, "--port", taken.getsockname()[1])[2]


def scenes(folder):
    return [line["outcome"]["scene"] for line in episodes(folder)]


def test_players_see_each_scene_once_and_their_parts_merge_into_the_whole(start, cli, data, tmp_path):
    folders = []
    for part in (1, 2, 3):
        client = start(part=part, player=f"player {part}", out=str(part))
        assert client.choose("AAAA")["phase"] == "finished"
        folders.append(client.result.result(30).folder)
        assert len(set(scenes(folders[-1]))) == 4 and metrics(folders[-1])["partial"]
    assert "from 1 to 3" in cli("play", "--data", data, "--part", 4)[2]
    status, table, _ = cli("merge", *folders, "--out", tmp_path / "all")
    twin = run(lambda episode: Action.A, data, tmp_path / "twin")
    assert status == 0 and "PARTIAL" not in table and "already seen" not in table
    assert (tmp_path / "all/predictions.csv").read_bytes() == (twin / "predictions.csv").read_bytes()
    write_bundle([tmp_path / "all", folders[1]], tmp_path / "b.zip")
    assert len(verify_bundle(tmp_path / "b.zip", data).runs) == 2
    assert "only runs of `sate-gym play`" in cli("merge", twin, "--out", tmp_path / "again")[2]
    assert "would replace" in cli("merge", folders[0], "--out", folders[1])[2] and len(Run(folders[1])) == 4


def test_a_player_meets_a_recording_once_and_the_results_say_what_they_had_met(start, cli, rings, tmp_path):
    places = [("A", "walk/030"), ("A", "walk/080"), ("A", "run/000"), ("B", "walk/030"), ("A", "walk/080")]
    write_records(
        rings, [record(0, index=n, dataset=dataset, scene=scene) for n, (dataset, scene) in enumerate(places)]
    )

    def sit(out, answers, **options):
        client = start(data=rings, out=out, **options)
        client.choose(answers)
        if out == "unfinished":
            client.request("stop", "{}")
        return client.result.result(30).folder

    def merged(*folders):
        status, table, _ = cli("merge", *folders, "--out", tmp_path / "-".join(folder.name for folder in folders))
        assert status == 0
        return " ".join(table.split())

    first = sit("first", "AAA", player="Ann")
    assert met_before(Run(first)) == {0: "", 2: "room", 3: ""}
    assert "in 1 of 3 questions the player had seen another recording" in metrics(first)["warnings"][0]
    again, other = sit("again", "A", player=" ann", part=2), sit("other", "A", player="Bo", part=2)
    assert (met_before(Run(again)), met_before(Run(other))) == ({1: "recording"}, {1: ""})
    assert "in 1 of 4 questions the player had already seen" in merged(again, first)
    assert "missing part 3 (of 3)" in merged(first, other) and "already seen" not in merged(first, other)

    unnamed = [sit("unfinished", "AA"), sit("third", "A", part=3)]
    table = merged(*unnamed)
    assert "missing part 2 (of 3); part 1 is unfinished, at 2 of 3" in table and "already seen" not in table
    assert len(Run(tmp_path / "unfinished-third").manifest.policy_settings["players"]) == 2


def test_repeated_scenes_are_flagged_wherever_the_result_is_shown(start, cli):
    client = start(repeat_scenes=True, limit=6)
    client.choose("A" * 6)
    folder = client.result.result(30).folder
    for command in ("score", "leaderboard"):
        assert "in 2 of 6 questions the player had already seen the recording" in " ".join(
            cli(command, folder)[1].split()
        )


@given(
    st.lists(st.tuples(st.sampled_from(["a/1", "a/2", "b/1", "c"]), st.sampled_from("xyz")), min_size=1, max_size=30)
)
def test_parts_cover_every_question_and_repeat_no_recording(questions):
    records = [SimpleNamespace(dataset="", scene=scene, task=task) for scene, task in questions]
    parts = split_into_parts(enumerate(records))
    assert sorted(index for part in parts for index in part) == list(range(len(records)))
    assert all(len({records[index].scene[0] for index in part}) == len(part) for part in parts)
