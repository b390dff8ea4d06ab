"""How long a report of the benchmark's size takes to write and to open.

    python benchmarks/report_speed.py [--keep DIR]

The run has 2,525 Active episodes on 316 scenes with 1,907 JPEG views of 1920×1080, and about 1,000 characters of
reasoning a turn. Writing is CPU time, against loading the same views as the environment does. Opening needs
`chromium` on PATH, and is the best of three, against a report of 25 episodes.
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from sate_agents import ChatModel, evaluate
from sate_gym.core.images import fit, load_rgb
from sate_gym.runs.report import write_report
from sate_gym.sate.data.sources import open_source
from sate_gym.sate.records import TASKS

EPISODES, SCENES, VIEWS, DISTINCT = 2525, 316, 1907, 12
FLAGS = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
# Resolves once the frame after an action has been drawn.
DRAWN = """async (action) => {
    const start = performance.now();
    document.querySelector(action.target).dispatchEvent(action.key
        ? new KeyboardEvent("keydown", { key: action.key, bubbles: true }) : new Event("input", { bubbles: true }));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


class Wanderer(ChatModel):
    def reply(self, request):
        rng = random.Random(request.seed)
        letter = rng.choice(request.letters + "X" * 9 * ("X" in request.letters))
        return f"<think>{' '.join(f'word{rng.randrange(999)}' for _ in range(125))}</think>\\boxed{{{letter}}}"


def write_questions(folder):
    rings = [[] for _ in range(SCENES)]
    for view in range(VIEWS):
        rings[view % SCENES].append(f"images/{view}.jpg")
    records = [
        {
            "index": index,
            "dataset": "Bench",
            "scene": str(index % SCENES),
            "question_name": TASKS[index % len(TASKS)],
            "question": f"How many people are near thing number {index}?",
            "options": dict(zip("ABCDE", "01234", strict=True)),
            "answer": "ABCDE"[index % 5],
            "num_views": len(rings[index % SCENES]),
            "image_paths": rings[index % SCENES],
            "active_init_view": 1 + index // SCENES % 6,
        }
        for index in range(EPISODES)
    ]
    (folder / "images").mkdir(parents=True)
    (folder / "spatial_active.json").write_text(json.dumps(records))


def fill(folder, pictures):
    for view in range(VIEWS):
        path = folder / f"images/{view}.jpg"
        path.unlink(missing_ok=True)
        if view < len(pictures):
            Image.fromarray(pictures[view]).save(path, quality=90)
        else:
            path.hardlink_to(folder / f"images/{view % len(pictures)}.jpg")


def make_runs(root):
    """The episodes are played on tiny views, which is quick. Then the full-sized ones take their place."""
    data = root / "data"
    write_questions(data)
    fill(data, [np.zeros((9, 16, 3), np.uint8)])
    for name, limit in (("full", None), ("small", 25)):
        evaluate(Wanderer(), data=data, out=root / name, limit=limit, image_size="16x9", progress=False)
    source, rng = open_source("generated:normal/val", "active"), np.random.default_rng(0)
    views = (source.load_view(source.question(10 * n), 1, (1920, 1080)) for n in range(DISTINCT))
    fill(data, [(view + rng.normal(0, 2, view.shape)).clip(0, 255).astype(np.uint8) for view in views])
    for path in root.glob("*/run.json"):
        manifest = json.loads(path.read_text())
        manifest["data"] = msgspec.to_builtins(open_source(data, "active").summary)
        manifest["env_settings"]["image_size"] = [1280, 720]
        path.write_text(json.dumps(manifest))


def cpu_seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def measure_writing(root):
    views = sorted((root / "data/images").iterdir())[:60]
    baseline = cpu_seconds(lambda: [fit(load_rgb(path), (1280, 720)) for path in views]) * VIEWS / len(views)
    print(f"Loading {VIEWS:,} views as the environment does: {baseline:.1f} s")
    for name, run, pictures in (("pictures", "full", True), ("plain", "full", False), ("small", "small", True)):
        page = root / f"{name}.html"
        seconds = cpu_seconds(lambda: write_report(root / run, page, pictures=pictures))  # noqa: B023
        print(f"Writing {name}: {seconds:.1f} s ({seconds / baseline:.2f} of that), {page.stat().st_size / 1e6:.1f} MB")


def measure_opening(root, chromium):
    best = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        for name in ("small", "plain", "pictures") * 3:
            page = browser.new_page()
            page.goto((root / f"{name}.html").as_uri())
            times = {"open": page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")}
            times["next episode"] = page.evaluate(DRAWN, {"target": "#list", "key": "j"})
            page.evaluate("document.querySelector('#outcome').value = 'wrong'")
            times["filter"] = page.evaluate(DRAWN, {"target": "#outcome"})
            page.evaluate("document.querySelector('#search').value = 'word77 '")
            times["search"] = page.evaluate(DRAWN, {"target": "#search"})
            best[name] = {step: min(ms, best.get(name, times)[step]) for step, ms in times.items()}
            page.close()
    for name, times in best.items():
        steps = ", ".join(f"{step} {ms:.0f} ms" for step, ms in times.items())
        print(
            f"In the browser, {name}: {steps} (opens in {times['open'] / best['small']['open']:.1f}× the small one's)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the runs for the next time.")
    with tempfile.TemporaryDirectory() as scratch:
        root = (parser.parse_args().keep or Path(scratch)).resolve()
        if not (root / "full").exists():
            make_runs(root)
        measure_writing(root)
        if chromium := shutil.which("chromium"):
            measure_opening(root, chromium)
