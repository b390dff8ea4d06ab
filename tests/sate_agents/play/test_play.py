import http.client
import io
import json
import queue
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rings import record, view_number, write_records
from sample_runs import MARKUP, episodes, metrics, run

from sate_agents import ChatEnv
from sate_agents.play import play
from sate_agents.play.session import split_into_parts
from sate_gym import Action, SateGymError
from sate_gym.runs.run import Run
from sate_gym.sate.bundle import verify_bundle, write_bundle


class Client:
    def __init__(self, address):
        self.address, self.url = address, urlsplit(address)

    def request(self, route, body=None, **headers):
        connection = http.client.HTTPConnection(self.url.netloc, timeout=30)
        path = route if route.startswith("/") else self.url.path + route
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    def state(self):
        return json.loads(self.request("state")[1])

    def send(self, ticket, letter, **headers):
        return self.request("choose", json.dumps({"ticket": ticket, "letter": letter}), **headers)

    def choose(self, letters):
        for letter in letters:
            status, body = self.send(self.state()["ticket"], letter)
            assert status == 200
        return json.loads(body)

    def views(self):
        pictures = (self.request(f"picture/{name}")[1] for name in self.state()["pictures"])
        return [view_number(np.asarray(Image.open(io.BytesIO(picture)))) for picture in pictures]


@pytest.fixture
def start(data, tmp_path):
    """Start a sitting in a thread. The client's `result` is that of `play`."""
    clients = []

    def begin(env="SATE-Active-v0", data=data, max_turns=8, out="run", **options):
        addresses, result = queue.Queue(), Future()
        options |= {"out": tmp_path / out, "settings": {"image_size": "64x36", "max_turns": max_turns}}

        def sit():
            try:
                result.set_result(play(addresses.put, env, data, **options))
            except SateGymError as error:
                result.set_exception(error)

        threading.Thread(target=sit, daemon=True).start()
        clients.append(Client(addresses.get(timeout=30)))
        clients[-1].result = result
        return clients[-1]

    yield begin
    for client in clients:
        if not client.result.done():
            with suppress(ConnectionError):  # a finished sitting may be closing just now
                client.request("stop", "{}")
            client.result.result(30)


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
    secrets = {"index": 99, "answer": "C", "active_init_view": 3, "question_name": "Other", "scene": "other/0"}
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
    client = start(limit=2, feedback=True)
    assert client.choose("X")["previous"] is None
    assert client.choose("B")["previous"] == {
        "correct": False,
        "question": record(0)["question"],
        "choice": "B. Two",
        "answer": "A. One",
    }
    assert client.choose("B")["previous"].items() >= {"correct": True, "answer": "B. Yes"}.items()
    assert "answers were shown" in json.dumps(metrics(client.result.result(30).folder))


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
    assert "none twice" in cli("merge", folders[0], tmp_path / "all", "--out", tmp_path / "again")[2]
    assert "only runs of `sate-gym play`" in cli("merge", twin, "--out", tmp_path / "again")[2]
    assert "would replace" in cli("merge", folders[0], "--out", folders[1])[2] and len(Run(folders[1])) == 4


def test_repeated_scenes_are_flagged_wherever_the_result_is_shown(start, cli):
    client = start(repeat_scenes=True, limit=6)
    client.choose("A" * 6)
    folder = client.result.result(30).folder
    for command in ("score", "leaderboard"):
        assert "2 of 6 questions were about a scene" in " ".join(cli(command, folder)[1].split())


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz")), min_size=1, max_size=30))
def test_parts_cover_every_question_and_repeat_no_scene(questions):
    records = [SimpleNamespace(dataset="", scene=scene, task=task) for scene, task in questions]
    parts = split_into_parts(enumerate(records))
    assert sorted(index for part in parts for index in part) == list(range(len(records)))
    assert all(len({records[index].scene for index in part}) == len(part) for part in parts)


def begin(page, client):
    page.goto(client.address)
    page.click("#start")


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("#game[aria-busy=false]")
        page.keyboard.press(key)


def test_the_keyboard_plays_through_reloads_and_double_presses(page, start, rings):
    write_records(rings, [record(0, question=MARKUP, options={"A": MARKUP, "B": "No"}), record(1)])
    client = start(data=rings, max_turns=3)
    begin(page, client)
    page.wait_for_selector("#game[aria-busy=false]")
    assert page.inner_text("#question") == MARKUP and page.inner_text("#options button").endswith(MARKUP)
    left = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowLeft', bubbles: true}));"
    page.evaluate(2 * left)
    page.wait_for_selector("#turn:text-is('Turn 2 of 3')")
    page.reload()
    press(page, "Enter", "e", "Enter", "ArrowRight", "ArrowRight")
    assert (
        page.inner_text("#turn") == "Turn 3 of 3"
        and page.is_disabled("#X")
        and page.locator("#history button").count() == 3
    )
    press(page, "a", "Enter")
    page.keyboard.press("Enter")
    page.wait_for_selector("#progress:text-is('Question 2 of 2')")
    page.wait_for_selector("#game[aria-busy=false]")
    page.click("#options button >> nth=0")
    page.keyboard.press("Enter")
    page.wait_for_selector("#ending:has-text('50.0%')")
    played = [[turn["action"] for turn in line["turns"]] for line in episodes(client.result.result(30).folder)]
    assert played == [["LEFT", "RIGHT", "A"], ["A"]] and page.evaluate("window.broken") is None


def test_passive_shows_every_view_on_a_narrow_screen_and_can_be_left(page, start):
    client = start("SATE-Passive-v0", limit=4)
    client.choose("AA")
    page.set_viewport_size({"width": 360, "height": 700})
    begin(page, client)
    press(page, "ArrowLeft")
    assert page.locator("#stage img").count() == 3 and client.views() == [3, 1, 2] and page.is_hidden("#moves")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360 and "Partial" in page.inner_text("footer")
    page.click("#stop")
    page.wait_for_selector("#ending:has-text('Saved')")
    assert client.result.result(30).remaining == 2


def settled(page, turn):
    page.wait_for_selector(f"#game[aria-busy=false] #turn:text-matches('^Turn {turn} of')")


def test_the_opening_page_holds_the_models_instructions_and_keys_do_nothing_there(page, start, data):
    client = start(max_turns=3)
    page.goto(client.address)
    page.wait_for_selector("#opening")
    told = ChatEnv(data=data, max_turns=3).reset(options={"index": 1})[0][0]["content"]
    assert page.inner_text("#instructions") == told and page.is_hidden("#game")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    settled(page, 1)
    assert client.state()["moves"] == []


def test_a_stale_tab_says_that_its_answer_was_dropped(page, start):
    client = start(feedback=True)
    begin(page, client)
    settled(page, 1)
    client.choose("A")  # the other tab answers rightly
    press(page, "b", "Enter")
    page.wait_for_selector("#trouble:has-text('was not saved')")
    assert page.is_hidden("#verdict") and page.inner_text("#progress").startswith("Question 2")
    press(page, "a", "Enter")
    page.wait_for_selector("#verdict")
    assert page.is_hidden("#trouble")
    assert (
        page.inner_text("#verdict")
        == f"Wrong: to “{record(1)['question']}” you answered A. No, and the answer was B. Yes"
    )


def test_enter_never_repeats_a_move(page, start):
    client = start(limit=1)
    begin(page, client)
    settled(page, 1)
    page.focus("#Y")
    page.keyboard.press("Shift+Tab")  # by keyboard, so that Enter presses the button
    for _ in range(5):
        page.keyboard.down("Enter")
        settled(page, 2)
    page.keyboard.up("Enter")
    page.click("#Y")
    settled(page, 3)
    press(page, "Enter")
    assert client.state()["moves"] == ["X", "Y"]
    press(page, "a", "Enter")
    page.wait_for_selector("#ending:has-text('All done')")


@pytest.mark.parametrize("size", [(390, 560), (1280, 420)])
def test_the_new_view_and_the_last_turns_demand_are_on_screen_after_a_tap(page, start, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    begin(page, start(max_turns=2))
    settled(page, 1)
    page.click("#X")
    settled(page, 2)
    assert "must answer" in page.inner_text("#last-turn") and page.is_hidden("#moves")
    for part in ("#stage img", "#last-turn"):
        box = page.locator(part).bounding_box()
        assert box["y"] >= 0 and box["y"] + box["height"] <= size[1]
    page.click("#stage button")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#viewer-caption") == "Turn 1: the start (1 of 2)"


def test_a_lost_choice_and_an_unreadable_picture_are_reported(page, start):
    client = start()
    begin(page, client)
    settled(page, 1)
    page.route("**/choose", lambda route: route.abort(), times=1)
    press(page, "a", "Enter")
    page.wait_for_selector("#trouble:has-text('Please make it again')")
    page.route("**/picture/*", lambda route: route.fulfill(body="no picture"), times=1)
    press(page, "ArrowLeft")
    page.wait_for_selector("#trouble:has-text('picture could not be read')")
    settled(page, 2)
    assert client.state()["moves"] == ["X"] and page.is_hidden("#trouble")


def test_a_damaged_view_ends_the_game_with_its_name(page, start, rings):
    client = start(data=rings)
    begin(page, client)
    (rings / "benchmark" / record(0)["image_paths"][1]).write_bytes(b"damaged")
    press(page, "ArrowLeft")
    page.wait_for_selector("#ending:has-text('view_2.png')")
    assert isinstance(client.result.exception(30), SateGymError)
