import base64
import io
import json
import re
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image
from rings import record, view_number, write_records
from sample_runs import MARKUP, Scripted, Talker, episodes, metrics, run, run_svag

from sate_agents import Decision
from sate_gym import Action
from sate_gym.core.errors import SateGymWarning
from sate_gym.runs.report import write_report
from sate_gym.svag import answer, look
from sate_gym.svag.data.source import open_source
from sate_gym.svag.figures import reports_text

with_pictures = partial(write_report, pictures=True)


def embedded(path):
    """The episodes and the pictures in a report."""
    text = path.read_text(encoding="utf-8")
    found = re.findall(r'<script type="text/plain" id="p\d+">(.*?)</script>', text)
    pictures = [jpeg and Image.open(io.BytesIO(base64.b64decode(jpeg))) for jpeg in found]
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.S)[1])["all"], pictures


@pytest.fixture(scope="module")
def report(talked, tmp_path_factory):
    return with_pictures(talked[0], tmp_path_factory.mktemp("report") / "report.html")


@pytest.mark.parametrize("setting", [0, 1], ids=["active", "passive"])
def test_each_turn_has_the_view_that_was_seen_and_each_view_is_stored_once(talked, tmp_path, setting):
    shown, pictures = embedded(with_pictures(talked[setting], tmp_path / "r.html"))
    logged = [line["outcome"] for line in episodes(talked[setting])]
    seen = [[view_number(np.asarray(pictures[number])) for number in episode["pictures"]] for episode in shown]
    assert seen == [facts["views"] for facts in logged]
    assert len(pictures) == len({(facts["scene"], view) for facts in logged for view in facts["views"]})


def test_the_page_opens_offline_with_the_figures_and_the_standing(page, report, talked, data):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    own = metrics(talked[0])
    low, high = own["intervals"]["accuracy"]
    card = page.inner_text(".headline .card")
    assert f"{100 * own['accuracy']:.1f}%" in card and f"{100 * low:.1f}–{100 * high:.1f}" in card
    assert re.search(r"Access observations\s+Reply rule careful", page.inner_text(".facts"))
    assert page.locator("#groups tbody tr").count() == 3
    assert [text[:14] for text in page.locator(".caution").all_inner_texts()] == ["NOT COMPARABLE"]
    assert page.eval_on_selector("#episode img", "image => image.decode().then(() => image.naturalWidth)") == 64
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert data.name not in report.read_text(encoding="utf-8")


def test_filters_keys_and_links(page, report, talked):
    logged = episodes(talked[0])

    def listed():
        return [int(re.search(r"#(\d+)", row)[1]) for row in page.locator("#list .faint").all_inner_texts()]

    def those(test):
        return [line["index"] for line in logged if test(line["outcome"])]

    page.goto(report.as_uri())
    page.select_option("#outcome", "wrong")
    assert listed() == those(lambda facts: not facts["correct"])
    page.click(".chart button:has-text('Object Existence')")
    assert listed() == those(lambda facts: not facts["correct"] and facts["task"] == "Object Existence")

    moved = next(line for line in logged if len(line["turns"]) > 1)
    page.goto(f"{report.as_uri()}#{moved['index']}")
    page.wait_for_selector(f"#episode h3:text-is('{moved['outcome']['question']}')")
    assert " → ".join(map(str, moved["outcome"]["views"])) in page.inner_text(".ring")
    assert page.locator(".said pre").all_inner_texts() == [turn["reply"] for turn in moved["turns"]]
    assert page.inner_text(".said mark") == "Let me look."
    page.select_option("#conduct", "Moved")
    assert listed() == those(lambda facts: len(facts["views"]) > 1)
    page.select_option("#conduct", "")

    page.focus("#list")
    for key, number in [("End", 11), ("k", 10), ("Home", 0), ("ArrowDown", 1), ("j", 2)]:
        page.keyboard.press(key)
        assert page.inner_text("#episode h3").startswith(f"Question {number}:")
    page.keyboard.type("/question 7:")
    assert listed() == [22]
    page.keyboard.type("j")
    assert "No episode fits" in page.inner_text("#episode")


def test_a_long_list_is_drawn_as_it_is_needed(page, rings, tmp_path):
    write_records(rings, [record(number) for number in range(200)])
    page.goto(with_pictures(run("random", rings, tmp_path / "run")).as_uri())
    assert page.inner_text("#count") == "200 of 200" and page.locator("#list > *").count() < 100
    page.press("#list", "End")
    assert page.inner_text("#episode h3").startswith("Question 199:")


def test_narrow_screens_and_both_themes(page, report):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    assert page.evaluate(red) < 50
    page.click("#theme")
    assert page.evaluate(red) > 200


def test_markup_in_questions_and_replies_stays_text(page, rings, tmp_path):
    changes = {"question": MARKUP, "question_name": MARKUP, "scene": MARKUP, "options": {"A": MARKUP, "B": "No"}}
    write_records(rings, [record(0, **changes)])

    def policy(episode):
        details = {"probabilities": {MARKUP: 1.0}, "earlier_replies": [MARKUP]}
        return Decision(Action.A, reply=MARKUP, reasoning=f"Hmm {MARKUP}", details=details)

    policy.settings = {"parser": MARKUP}
    page.goto(with_pictures(run(policy, rings, tmp_path / "run"), pictures=False).as_uri())
    for selector in ("#episode h3", ".options span", ".said pre:not(.thought)", ".chart tbody th", "#list p"):
        assert page.inner_text(selector) == MARKUP
    assert page.inner_text(".thought") == f"Hmm {MARKUP}"
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_each_way_to_end_has_its_outcome(data, tmp_path):
    for name, policy in [("late", Scripted(moves=[Action.RIGHT] * 8)), ("forfeit", Scripted(moves=[Action.FORFEIT]))]:
        shown, _ = embedded(with_pictures(run(policy, data, tmp_path / name, limit=1)))
        assert shown[0]["outcome"] == name


def test_data_that_moved_changed_or_went(cli, rings, tmp_path):
    folder = run(Talker(), rings, tmp_path / "run")
    moved = rings.rename(tmp_path / "moved")

    def write(*flags):
        status, _, warned = cli("report", folder, "--pictures", *flags)
        assert status == 0
        shown, pictures = embedded(folder / "report.html")
        assert len(shown) == 12
        return bool(pictures), warned, (folder / "report.html").read_text(encoding="utf-8")

    pictures, warned, text = write()
    assert not pictures and "give --data" in warned and "No pictures: the run&#39;s data could not be opened" in text
    assert write("--data", moved)[:2] == (True, "")
    pictures, warned, text = write("--data", moved, "--no-pictures")
    assert not pictures and not warned and "The pictures were left out" in text
    Image.new("RGB", (64, 36)).save(moved / "benchmark" / record(0)["image_paths"][0])
    pictures, warned, text = write("--data", moved)
    assert not pictures and "has changed since the run" in warned and "has changed since the run" in text


def test_only_generated_pictures_are_put_in_unasked(rings, tmp_path):
    generated = "generated:easy/val"
    for name, data, put_in in ("a", generated, True), ("b", rings, False), ("c", [generated, str(rings)], False):
        page = write_report(run("random", data, tmp_path / name, limit=2))
        assert bool(embedded(page)[1]) == put_in != ("--pictures" in page.read_text(encoding="utf-8"))


def test_a_relative_data_path_is_found_from_elsewhere(rings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("random", "rings", "runs/one")
    monkeypatch.chdir(rings)
    assert embedded(with_pictures(tmp_path / "runs/one"))[1]


def test_jpeg_views_are_reduced_upright_and_one_that_cannot_be_decoded_is_left_out(rings, tmp_path):
    photo = Image.new("RGB", (1280, 720), "black")
    photo.paste("white", (0, 0, 1280, 360))
    upside_down = Image.Exif()
    upside_down[274] = 3
    photo.save(rings / "benchmark/plain.jpg")
    photo.rotate(180).save(rings / "benchmark/turned.jpg", exif=upside_down)
    names = ["plain.jpg", "turned.jpg"]
    write_records(rings, [record(0, num_views=2, image_paths=names)])
    folder = run(Scripted(moves=[Action.LEFT]), rings, tmp_path / "run", image_size="1280x720")
    _, pictures = embedded(with_pictures(folder, picture_width=160))
    assert [(p.size, p.getpixel((80, 9))[0] > 200, p.getpixel((80, 80))[0] < 50) for p in pictures] == [
        ((160, 90), True, True)
    ] * 2

    Image.fromarray(np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)).save(
        noise := rings / "benchmark/noise.png"
    )
    write_records(rings, [record(0, num_views=2, image_paths=["noise.png", "plain.jpg"])])
    folder = run(Scripted(moves=[Action.LEFT]), rings, tmp_path / "other")
    content = noise.read_bytes()
    noise.write_bytes(content[:50_000] + bytes(150_000) + content[200_000:])  # the fingerprint samples only its ends
    with pytest.warns(SateGymWarning, match="1 of 2 pictures are missing"):
        assert [bool(picture) for picture in embedded(with_pictures(folder))[1]] == [False, True]


def test_generated_partial_and_empty_runs_say_so(page, tmp_path):
    folder = run("sweep", "generated:easy/test", tmp_path / "run", limit=3)
    page.goto(with_pictures(folder).as_uri())
    assert page.locator(".caution").all_inner_texts() == [
        "Generated scenes: these are not benchmark results.",
        "PARTIAL result: limited to 3 of 1,000.",
    ]
    assert page.locator(".ring .evidence").count() and page.locator("#episode img").count()
    (folder / "episodes.jsonl").write_bytes(b"")
    page.goto(with_pictures(folder).as_uri())
    assert "No episode has finished" in page.inner_text("main")


def shifted(episode):
    if episode.turn == 1:
        return Decision(look(5, 9), reply=MARKUP)
    return answer([{"segments": [[[3, 10, 20, 30, 40], [6, 10, 20, 30, 40]]], "windows": [[3, 6, 0.5]]}])


def test_an_svag_episode_shows_true_and_predicted_boxes_and_a_timeline(page, tmp_path):
    folder = run_svag(shifted, tmp_path / "run", limit=1)
    page.goto(with_pictures(folder, picture_width=64).as_uri())
    query = open_source("generated:easy/test").query(0)

    def drawn(selector, *names):
        return page.eval_on_selector_all(
            selector, f"all => all.map(node => {list(names)}.map(n => +node.getAttribute(n)))"
        )

    kinds = set()
    for _ in range(8):
        page.keyboard.press("ArrowLeft")
    for _ in range(page.locator(".strip button").count()):
        frame = int(re.search(r"Frame (\d+)", page.inner_text(".legend"))[1])
        true = [box.round(1).tolist() for track in query.tracks if (box := track.box_at(frame)) is not None]
        assert drawn(".stage .true rect", "x", "y", "width", "height") == true
        assert drawn(".stage .predicted rect", "x", "y", "width", "height") == [[10, 20, 30, 40]] * (3 <= frame <= 6)
        kinds |= {"true"} if true else {"predicted"}
        page.keyboard.press("ArrowRight")
    assert "true" in kinds and page.locator(".strip .predicted").count() and page.locator(".stage image").count()
    assert drawn(".timeline .predicted", "x", "width") == [[2, 4], [2, 4]]
    assert drawn(".timeline .looked", "x", "width") == [[0, query.video_length], [4, 5]]
    assert page.inner_text(".said pre") == MARKUP


def test_an_svag_report_leads_with_the_terminals_figures(tmp_path):
    folder = run_svag(shifted, tmp_path / "run", limit=1)
    figures, text = metrics(folder), write_report(folder, pictures=False).read_text(encoding="utf-8")
    printed = [line.split()[0] for line in reports_text(figures["strict"]).splitlines()[2:5]]
    assert printed == re.findall(r"Strict ([\w-]+)", text.partition('class="headline"')[2])[:3]
    assert printed == ["HOTA", "m-HIoU", "mIoU"]


def test_svag_files_without_pictures_and_without_data(page, shared, tmp_path):
    pytest.importorskip("av")
    truth = shutil.copy(shared / "data/clips/ground_truth.json", tmp_path)
    videos = shared / "data/clips/videos"
    folder = run_svag("oracle", tmp_path / "run", limit=1, data=truth, videos=videos)
    shown, pictures = embedded(with_pictures(folder, videos=videos, picture_width=64))
    assert pictures[0].size == (64, 48) and shown[0]["size"] == [640, 480]
    shown, pictures = embedded(with_pictures(folder, videos=videos, pictures=False))
    assert not pictures and shown[0]["true"]
    with pytest.warns(SateGymWarning, match="--videos"):
        page.goto(with_pictures(folder).as_uri())
    assert "No pictures or true boxes" in page.inner_text("#remark")
    assert page.locator(".stage .predicted").count() and not page.locator(".stage .true").count()


def test_an_svag_run_on_some_of_the_videos_has_its_true_boxes(shared, tmp_path):
    clips = {"data": shared / "data/clips/ground_truth.json", "videos": shared / "data/clips/videos"}
    folder = run_svag("oracle", tmp_path / "run", limit=1, video_names="TUD-Campus", **clips)
    shown, _ = embedded(with_pictures(folder, videos=clips["videos"], pictures=False))
    assert shown[0]["true"]


def test_bad_arguments_are_explained(cli, talked, tmp_path):
    for arguments, complaint in [
        ([tmp_path], "is not a run folder"),
        ([talked[0], "--out", talked[0] / "episodes.jsonl"], "must end in .html"),
        ([talked[0], "--picture-width", 0], "whole number"),
        ([talked[0], "--videos", tmp_path], "goes with SVAG"),
    ]:
        status, _, error = cli("report", *arguments)
        assert status == 1 and complaint in error


def test_the_base_install_is_enough(talked, tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'av', 'openai', 'matplotlib']))\n"
        "import sate_agents.play, sate_gym.runs.leaderboard, sate_gym.runs.report\n"
        "sate_gym.runs.report.write_report(*sys.argv[1:], pictures=True)"
    )
    subprocess.run([sys.executable, "-c", script, talked[0], tmp_path / "r.html"], check=True)
    assert embedded(tmp_path / "r.html")[1]
