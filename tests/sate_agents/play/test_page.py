"""How the play page behaves in a browser."""

import time

import pytest
from PIL import Image
from rings import record, write_records
from sample_runs import MARKUP, episodes
from sittings import EASY

from sate_agents import ChatEnv
from sate_gym import SateGymError
from sate_gym.runs.report import write_report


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
        and page.is_hidden("#X")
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
    assert page.locator("#stage img").count() == 3 and client.views() == [3, 1, 2] and page.is_hidden("#X")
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
    client = start(data=EASY, feedback=True)
    begin(page, client)
    settled(page, 1)
    client.choose("A")  # in the other tab
    press(page, "b", "Enter")
    page.wait_for_selector("#trouble:has-text('was not saved')")
    assert page.is_hidden("#verdict") and page.inner_text("#progress").startswith("Question 2")
    press(page, "a", "Enter")
    page.wait_for_selector("#verdict")
    assert page.is_hidden("#trouble")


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
    assert "must answer" in page.inner_text("#last-turn") and page.is_hidden("#X")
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


def ready(screen, turn=1):
    screen.until("#game[aria-busy=false] #turn", f"Turn {turn} of")


def sit_down(screen, client):
    screen.open(client.address)
    screen.until("#start")
    screen.tap("#start", times=2, gap=0.15)
    ready(screen)


def test_the_second_half_of_a_double_tap_does_nothing(screen, start):
    client = start(image_size="320x180")
    screen.open(client.address)
    screen.until("#start")
    # Whichever control lies under the finger, it must not be pressed, so every click that gets through is counted.
    screen.evaluate("void (window.hits = [], document.addEventListener('click', (e) => hits.push(e.target.id)))")

    def twice(where, gap=0.15):
        before = screen.evaluate("hits.length")
        screen.tap(where, times=2, gap=gap)
        assert screen.evaluate("hits.length") == before + 1

    twice("#start")
    ready(screen)
    stop = screen.middle("#stop")
    for where in ("[aria-label=Close]", stop, screen.middle("#stage")):
        time.sleep(0.7)
        twice("#stage button")
        screen.until("dialog")
        time.sleep(0.7)
        twice(where)
        if screen.each("dialog"):  # a tap on the picture itself zooms
            screen.keyboard.press("Escape")
    assert client.state()["moves"] == [] and screen.each("#options [aria-pressed=true]") == []
    screen.tap("#X", times=2, gap=0.4)
    ready(screen, 2)
    assert client.state()["moves"] == ["X"]


def test_enter_answers_after_the_viewer_is_closed(screen, start):
    client = start(limit=2)
    sit_down(screen, client)
    for done, looked_at in enumerate(["#stage button", "#history button"], 1):
        ready(screen)
        screen.keyboard.press("a")
        screen.tap(looked_at)
        screen.keyboard.press("Escape")
        screen.keyboard.press("Enter")
        screen.until("#progress", "Question 2" if done == 1 else "2 of 2 answered")


def test_every_turn_fits_the_screen_and_a_view_can_be_enlarged(screen, start, rings):
    Image.new("RGB", (90, 160), "teal").save(rings / "benchmark" / record(0)["image_paths"][1])
    options = {letter: f"A long option that takes more than a single line to say, {letter}" for letter in "ABCDE"}
    write_records(rings, [record(0, question="Which of these is closest to the person? " * 3, options=options)])
    client = start(data=rings, max_turns=3, image_size="320x180")
    sit_down(screen, client)
    assert screen.evaluate("document.documentElement.scrollWidth") <= screen.size["width"]
    covered = not screen.shows("#options button:last-child")
    assert screen.each("#more", "node.checkVisibility()") == [covered] and (covered or not screen.phone)
    small = screen.box("#stage img")["width"]
    time.sleep(0.7)
    screen.tap("#stage button")
    screen.until("dialog")
    assert screen.box("dialog img")["width"] > (1.9 if screen.phone else 1.25) * small
    screen.go_back()
    screen.until("body:not(:has(dialog))")
    for turn in (1, 2):
        assert all(map(screen.shows, ["#stage img", "#X", "#Y", "#answer"]))
        screen.tap("#X")
        ready(screen, turn + 1)
        assert screen.each("#stage img", "node.naturalWidth") == [101 if turn == 1 else 320]  # without black bars
    if covered:
        screen.tap("#more")
    assert screen.shows("#options button:last-child")


def test_feedback_comes_beside_the_views_and_the_last_page_explains_its_figures(screen, start):
    client = start(data=EASY, limit=2, feedback=True)
    sit_down(screen, client)
    verdicts = []
    for letter in "AB":
        ready(screen)
        shown = screen.inner_text("#question"), screen.each("#stage img", "node.src")
        screen.keyboard.press(letter.lower())
        screen.tap("#answer", times=2, gap=0.15)
        screen.until("#game[aria-busy=false] #verdict")
        assert (screen.inner_text("#question"), screen.each("#stage img", "node.src")) == shown
        assert all(map(screen.shows, ["#stage img", "#verdict", "#next"]))
        verdicts.append((screen.inner_text("#verdict"), screen.each("#options .good", "node.value")))
        screen.tap("#stage button")  # the server no longer has this view
        screen.until("dialog")
        assert screen.each("dialog img", "node.naturalWidth") == [64]
        screen.keyboard.press("Escape")
        screen.tap("#next")
    screen.until("#ending", "All done")
    for letter, line, verdict in zip("AB", episodes(client.result.result(30).folder), verdicts, strict=True):
        answer, words = line["outcome"]["answer"], dict(zip("ABCDE", line["outcome"]["options"], strict=True))
        wrong = f"Wrong. You chose “{words[letter]}”, but the answer is “{words[answer]}”"
        assert verdict == (f"Right: “{words[answer]}”" if letter == answer else wrong, [answer])
    explained = screen.each(".figures p", "[node.firstChild.textContent, node.lastChild.textContent.length > 20]")
    assert explained == [[label, True] for label in ("Accuracy", "Steps", "Reward", "Active rate")]
    assert screen.evaluate("document.documentElement.scrollWidth") <= screen.size["width"]


def test_the_page_and_the_report_say_what_a_player_had_met(screen, start):
    first = start(player="Ann", limit=1, out="first")
    first.choose("A")
    first.result.result(30)
    client = start(player="Ann", limit=2, part=2, out="second")
    screen.open(client.address)
    assert "met the recordings of 1 of these" in screen.inner_text("footer")
    client.choose("AA")
    screen.open(write_report(client.result.result(30).folder).as_uri())
    assert "in 1 of 2 questions the player had already seen the recording" in screen.inner_text(".alarm")
    assert "had seen this recording" in screen.inner_text(".pills")
    screen.tap("#row1")
    assert "may have seen this room" in screen.inner_text(".pills")
