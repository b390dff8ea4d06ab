"""What reports show of a run, with a finger on a phone and with a mouse. Each is opened from its file."""

import json
import time

import pytest
from PIL import Image
from rings import record, write_records, write_rings
from sample_runs import Scripted, run, run_svag

from sate_agents import ChatModel
from sate_agents.chat import Picture, Reply
from sate_gym import Action
from sate_gym.runs.leaderboard import build_tables, read_entries, write_leaderboard
from sate_gym.runs.report import write_report
from sate_gym.sate.records import Leap
from sate_gym.svag import answer


class Counter(ChatModel):
    """Says how many pictures it was sent, and then what it is told to."""

    def __init__(self, ending):
        self.ending = ending

    def reply(self, request):
        sent = sum(isinstance(part, Picture) for message in request.messages for part in message.parts)
        return f"I got {sent} (of these). {self.ending}"


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    """Its first view stands upright, so that it is sent between black bars. The last holds the evidence."""
    root = write_rings(tmp_path_factory.mktemp("hall"))
    Image.new("RGB", (90, 160), "teal").save(root / "benchmark" / record(0)["image_paths"][0])
    write_records(root, [record(0, evidence=[[4]]), record(1, evidence=[[4]])])
    write_records(root, [record(2, "passive")], "passive")
    return root


@pytest.fixture(scope="module")
def fixed(hall, tmp_path_factory):
    return run(Counter("Answer: X"), hall, tmp_path_factory.mktemp("fixed"), fixed_views=2, image_size="640x360")


@pytest.fixture(scope="module")
def address(fixed):
    return write_report(fixed, pictures=True).as_uri()


def test_the_pictures_on_show_are_those_that_were_sent(screen, hall, address, tmp_path):
    for setting, settings, sent, path in [
        ("passive", {"blind": True}, 0, "Views given: none"),
        ("passive", {"fixed_views": 2}, 2, "Views given: 3, 1"),
        ("active", {"blind": True}, 0, "Path: 1"),
        ("active", {"all_views": True}, 4, "Path: 1 → 2 → 3 → 4"),
        ("active", {"fixed_views": 3, "keep_views": 1}, 1, "Path: 1 → 2 → 3"),
    ]:
        folder = run(Counter("Answer: A"), hall, tmp_path / f"{setting}{sent}", setting, limit=1, **settings)
        screen.open(write_report(folder, pictures=True).as_uri())
        assert screen.each(".said pre") == [f"I got {sent} (of these). Answer: A"]
        assert len(screen.each("#episode img")) == len(screen.each(".ring .seen")) == sent
        assert screen.inner_text(".ring p") == path and "evidence" not in screen.inner_text(".pills")
        assert ("no picture was sent" in screen.inner_text(".sent")) == (not sent)
    screen.open(address)
    assert screen.each(".pills .pill")[0] == "Wrong: asked to move when it could not"
    assert screen.each(".turn .pill") == ["imposed", "← left", "asks to move"]
    assert not any(words in screen.inner_text("main").lower() for words in ("readable", "stopped"))


@pytest.mark.slow
def test_a_leap_and_a_stretched_picture_are_drawn_as_they_were(page, hall, tmp_path):
    folder = run(Scripted(moves=[Leap.FAR_LEFT]), hall, tmp_path / "run", limit=1, reach=2, stretch=True)
    page.goto(write_report(folder, pictures=True).as_uri())
    assert (page.inner_text(".ring p"), page.inner_text(".turn .pill")) == ("Path: 1 → 3", "← two left")
    assert page.eval_on_selector("#episode img", "image => image.naturalWidth") == 64


def test_the_page_says_at_what_size_it_stores_pictures(screen, fixed, address, tmp_path):
    screen.open(address)
    assert screen.each("#episode img", "[node.naturalWidth, node.naturalHeight]") == [[202, 360], [640, 360]]
    assert "sent at 640×360, and are stored here at that size" in screen.inner_text(".sent")
    screen.open(write_report(fixed, tmp_path / "small.html", pictures=True, picture_width=320).as_uri())
    screen.tap(".zoom")
    screen.until("dialog", "sent at 640×360, but are stored here at 320×180")


def test_the_viewer_zooms_and_back_only_closes_it(screen, address):
    def width():
        return screen.box("dialog img")["width"]

    screen.goto("data:text/html,Another page")
    screen.open(address)
    link, small = screen.url, screen.box(".turn:nth-child(2) img")["width"]
    screen.tap(".turn:nth-child(2) .zoom")
    screen.until("dialog")
    assert width() > 1.9 * small and all(map(screen.shows, ["[aria-label=Previous]", "[aria-label=Close]"]))
    time.sleep(0.7)
    x, y = screen.middle(".picture")
    screen.tap((x, y), times=2, gap=0.1)  # from one of whole and zoomed to the other, and not back again
    assert width() == pytest.approx(390, abs=1) if screen.phone else width() > 2 * screen.size["width"]
    before = width()
    if screen.phone:
        screen.drag([(x - step, y) for step in (20, 40, 60)], [(x + step, y) for step in (20, 40, 60)])
    else:
        screen.tap("[aria-label='Zoom in']")
    assert width() == pytest.approx(before * (3 if screen.phone else 1.5), rel=0.02)
    left = screen.box("dialog img")["x"]
    screen.drag([(x + step, y) for step in (0, 30, 60)])
    assert screen.box("dialog img")["x"] == pytest.approx(left + 60, abs=2)
    screen.keyboard.press("-")
    assert screen.box("dialog img")["x"] > left + 60
    screen.go_back()
    screen.until("body:not(:has(dialog))")
    assert screen.url == link
    screen.tap(".zoom")
    screen.until("dialog")
    screen.tap("[aria-label=Close]")
    screen.until("body:not(:has(dialog))")
    screen.until("#episode", "Question 0")
    time.sleep(0.2)
    screen.go_back()  # closing it left no step behind
    assert screen.url.startswith("data:")


def test_search_marks_its_hits_and_keys_work_after_a_dropdown(screen, address):
    screen.open(address)
    screen.select_option("#outcome", "wrong")
    screen.focus("#outcome")
    screen.keyboard.press("j")
    assert screen.inner_text("#episode h3").startswith("Question 1") and screen.input_value("#outcome") == "wrong"
    screen.keyboard.type('/QUESTION "(of these)" yes')
    assert screen.each("#episode .hit:not(details *)") == ["Question", "Yes", "(of these)"]
    assert (
        screen.each("#list .hit") == ["Question"] and screen.inner_text(".said pre") == "I got 2 (of these). Answer: X"
    )
    screen.keyboard.press("Escape")
    assert not screen.each(".hit")


def test_the_theme_outlasts_a_reload_and_one_reply_is_singular(screen, hall, tmp_path):
    class CutOff(ChatModel):
        def reply(self, request):
            return Reply("Let me", status="cut_off")

    screen.open(write_report(run(CutOff(), hall, tmp_path / "run", limit=1), pictures=True).as_uri())
    assert screen.inner_text(".alarm").startswith("Of 1 reply, 1 was cut off")
    screen.tap("#theme")
    screen.reload()
    assert screen.is_dark() != screen.dark


def strayer(episode):
    """The longest true track, off its object for two frames near its start; then ten that are nowhere near one."""
    track = max(episode.labels.tracks, key=lambda track: len(track.frames))
    boxes = track.boxes.copy()
    boxes[1:3, 0] += 2 * boxes[1:3, 2]
    others = [{"segments": [[[1, 0, 0, 1, 1]]], "windows": [[1, 1, 0.1]]}] * 10
    return answer([track.from_frames(1, track.frames, boxes), *others] if episode.index == 0 else [])


strayer.access = "labels"


def test_a_short_stray_is_drawn_and_no_track_is_hidden_without_a_cue(screen, tmp_path):
    screen.open(write_report(run_svag(strayer, tmp_path / "run", limit=2), picture_width=64).as_uri())
    (title,) = screen.each(".lane .stray")
    first, last = (int(word) for word in title.split()[-3::2])
    assert last == first + 1 and {first, last} & set(map(int, screen.each(".strip span")))
    assert screen.each(".lanes summary") == ["3 more predicted tracks"]
    screen.tap(".lanes summary")
    screen.until(".lane", "Predicted 11")
    assert screen.each(".lanes", "node.scrollHeight - node.clientHeight") == [0]
    signs = screen.each("#list .pill")
    screen.select_option("#outcome", "weak")
    assert "0" in signs and screen.each("#list .pill") == [sign for sign in signs if int(sign) < 50]


@pytest.mark.parametrize("blind", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_predicted_track_goes_by_the_models_id(screen, tmp_path, blind):
    boxes = [{"frame": frame, "box": [100, 100, 300 + frame, 400]} for frame in (1, 9)]
    objects = [
        {"id": number, "windows": windows, "boxes": boxes} for number, windows in [(3, [[9000, 9001]]), (7, [[1, 9]])]
    ]

    class Grounder(ChatModel):
        def reply(self, request):
            return json.dumps({"objects": objects})

    screen.open(write_report(run_svag(Grounder(), tmp_path / "run", limit=1, blind=blind), picture_width=64).as_uri())
    labels = screen.each(".lane > span")
    assert labels[-1] == "Predicted 7" and set(screen.each(".frame .predicted text")) == {"7"}
    assert ("Turn 1 saw" not in labels) == ("no picture was sent" in screen.inner_text(".sent")) == blind


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """A long name along a setting, with a difference whose interval leaves out 0."""
    folder = tmp_path_factory.mktemp("board")
    data, policy = write_rings(folder / "rings"), Scripted(moves=[Action.LEFT] * 2)
    write_records(data, [record(number, scene=str(number)) for number in range(12)])
    runs = [run(policy, data, folder / str(turns), max_turns=turns) for turns in (2, 8)]
    tables = build_tables(read_entries([f"hf:Qwen/Qwen2.5-VL-7B-Instruct={one}" for one in runs]), by="max_turns")
    return write_leaderboard(tables, folder / "board.html").as_uri()


def test_a_table_along_a_setting_keeps_the_setting_and_the_figure_in_sight(screen, board):
    screen.open(board)
    assert screen.evaluate("document.documentElement.scrollWidth") <= screen.size["width"]
    for table in ("table", "h3 ~ .scroll table"):
        screen.evaluate(f"document.querySelector('{table}').scrollIntoView()")
        assert all(screen.shows(f"{table} tbody tr > :nth-child({place})") for place in (2, 3, 4))
    assert screen.inner_text("h3 ~ .scroll tbody tr > :nth-child(4)").endswith("*")
    wide = screen.each(".scroll", "node.scrollWidth > node.clientWidth")
    assert screen.each(".more", "node.checkVisibility()") == wide and (wide[0] or not screen.phone)
    screen.evaluate("document.querySelector('table tbody tr > :last-child').scrollIntoView()")
    assert all(screen.shows(f"table tbody tr > :{place}") for place in ("nth-child(2)", "nth-child(3)", "last-child"))
