"""How the report and the leaderboard behave in Chromium and in Firefox."""

import itertools
import json

import pytest
from browsers import eventually
from rings import TASKS
from sample_runs import metrics, run, run_svag

from sate_agents import ChatModel
from sate_gym.runs.leaderboard import build_tables, read_entries, write_leaderboard
from sate_gym.runs.report import write_report
from sate_gym.svag import answer

PHONE = {"width": 390, "height": 760}


class EveryEnding(ChatModel):
    """By the question's number: wanders until it is out of turns, mumbles, or answers A."""

    def reply(self, request):
        number = int(str(request.messages).partition("Question ")[2].partition(":")[0])
        return {0: "X", 1: "Hmm, hard to say."}.get(number % 6, "The table says so. Answer: A")


def brief(episode):
    """Fifteen frames that end the clip, with two windows that tie and a weaker one; and a track of one frame."""
    last = episode.labels.video_length
    boxes = [[last - 14, 1, 2, 3, 4], [last, 1, 2, 3, 4]]
    windows = [[last - 14, last, 0.9], [3, 9, 0.9], [12, 20, 0.2]]
    return answer([{"segments": [boxes], "windows": windows}, {"segments": [[[2, 5, 5, 9, 9]]], "windows": []}])


brief.access = "labels"


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    return run(EveryEnding(), data, tmp_path_factory.mktemp("endings"), max_turns=3)


@pytest.fixture(scope="module")
def address(folder):
    return write_report(folder, pictures=True).as_uri()


@pytest.fixture(scope="module")
def video_address(tmp_path_factory):
    return write_report(run_svag(brief, tmp_path_factory.mktemp("brief"), limit=1), picture_width=64).as_uri()


def each(page, selector, value="node.textContent"):
    return page.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((node) => {value})")


def until(page, condition):
    """Playwright's own way of waiting needs `eval`, which the pages forbid."""
    eventually(lambda: page.evaluate(f"Boolean({condition})"))


def state(page):
    return page.input_value("#search"), page.input_value("#outcome"), each(page, "#list .faint"), each(page, "h3")


def search(page, text):
    page.click("#search")
    page.keyboard.type(text)


def test_filters_survive_leaving_and_reloading(any_page, address, video_address):
    page = any_page
    page.goto(address)
    search(page, "table")
    page.select_option("#outcome", "wrong")
    page.click("#row1")
    before = state(page)
    assert before[:2] == ("table", "wrong") and 1 < len(before[2]) < 8
    page.goto(video_address)
    page.go_back()
    assert state(page) == before
    page.reload()
    assert state(page) == before
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    assert state(page) == before


def test_escape_empties_the_search_and_lists_everything(any_page, address):
    any_page.goto(address)
    search(any_page, "table")
    assert any_page.inner_text("#count") == "8 of 12"
    any_page.keyboard.press("Escape")
    assert (any_page.input_value("#search"), any_page.inner_text("#count")) == ("", "12 of 12")
    assert "search" not in any_page.url.partition("#")[2]


def test_wrong_agrees_with_the_accuracy(any_page, address, folder):
    any_page.goto(address)
    wrong = round(12 * (1 - metrics(folder)["accuracy"]))
    assert f"Wrong: {wrong}" in each(any_page, ".split .pill")
    for outcome, number in [("wrong", wrong), ("late", 2), ("forfeit", 2)]:
        any_page.select_option("#outcome", outcome)
        assert any_page.inner_text("#count") == f"{number} of 12"


def test_an_address_of_no_episode_says_so(any_page, address):
    any_page.goto(f"{address}#999")
    assert "no episode #999" in any_page.inner_text("#episode") and not each(any_page, "#episode h3")
    any_page.keyboard.press("j")
    assert any_page.inner_text("#episode h3").startswith("Question 0:")
    any_page.goto(f"{address}#1&outcome=right&group=none")
    until(any_page, "document.querySelector('#episode').innerText.includes('#1 does not fit')")


def test_search_takes_separate_words_task_names_and_phrases(any_page, address):
    any_page.goto(address)
    for text, number in [("says table", 8), ('"says table"', 0), ("existence", 4), ("hard existence", 2), ("#4", 1)]:
        search(any_page, text)
        assert any_page.inner_text("#count") == f"{number} of 12"
        any_page.keyboard.press("Escape")
    assert each(any_page, "#group option")[1:] == list(TASKS)


def test_the_viewer_has_a_caption_and_works_by_keyboard_and_by_buttons(any_page, address):
    page = any_page
    page.set_viewport_size(PHONE)
    page.goto(address)
    page.focus("#episode .zoom")
    page.keyboard.press("Enter")
    assert page.inner_text("#viewer-caption") == "Turn 1, view 1 (1 of 3)"
    page.keyboard.press("ArrowRight")
    page.click("[aria-label=Next]")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#viewer-caption") == "Turn 3, view 3 (3 of 3)"
    page.click("[aria-label=Previous]")
    assert each(page, "dialog img", "node.alt") == ["Turn 2, view 2"]
    assert max(each(page, "dialog button", "node.getBoundingClientRect().right")) <= PHONE["width"]
    page.keyboard.press("Escape")
    until(page, "!document.querySelector('dialog') && document.activeElement.matches('.zoom')")
    page.keyboard.press("Enter")
    page.click("[aria-label=Close]")
    until(page, "!document.querySelector('dialog')")


def test_a_short_prediction_is_shown_and_the_timeline_can_be_read(any_page, video_address):
    page = any_page
    page.set_viewport_size(PHONE)
    page.goto(video_address)
    assert set(each(page, ".strip .predicted text")) == {"1", "2"} and each(page, ".stage .predicted")
    labels = each(page, ".lane > span")
    assert labels[0] == "Turn 1 saw" and labels[-2:] == ["Predicted 1", "Predicted 2"] and "True " in labels[1]
    windows = each(page, ".lane .predicted", "[node.textContent, node.getAttribute('opacity')]")
    assert [(title[-3:], opacity) for title, opacity in windows[:3]] == [("0.9", "1"), ("0.9", "1"), ("0.2", "0.3")]
    ticks = each(page, ".axis div span", "node.getBoundingClientRect()")
    assert len(ticks) > 2 and all(tick["height"] < 24 for tick in ticks)
    assert all(one["right"] < other["left"] for one, other in itertools.pairwise(ticks))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.click(".stage")
    page.keyboard.press("End")
    assert page.inner_text("#viewer-caption").startswith(page.inner_text(".legend b"))


def test_the_leaderboards_caption_is_whole_on_a_phone(any_page, folder, data, tmp_path):
    other = run("random", data, tmp_path / "random", max_turns=3)
    path = write_leaderboard(build_tables(read_entries([folder, other])), tmp_path / "board.html")
    any_page.set_viewport_size(PHONE)
    any_page.goto(path.as_uri())
    assert any_page.inner_text("h3").endswith("leaves out 0)")
    assert each(any_page, "h3", "node.getBoundingClientRect().left + node.scrollWidth")[0] <= PHONE["width"]
    assert any_page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert each(any_page, "thead th:nth-child(3)", "node.getBoundingClientRect().right")[0] <= PHONE["width"]
