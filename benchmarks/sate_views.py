"""The cost of a SATE view against the reference's decode and resize, and memory over a data set ten times the size.

python benchmarks/sate_views.py [--scale 10]
"""

import argparse
import json
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from sate_gym import Action

SCENES, QUESTIONS, VIEWS = 316, 1615, 6


def photograph(seed: int) -> Image.Image:
    """A 1080p picture with detail at every scale, so that it decodes about as slowly as a real frame."""
    rng = np.random.default_rng(seed)
    total = np.zeros((1080, 1920, 3), np.float32)
    for step, weight in ((120, 0.6), (12, 0.3), (1, 0.1)):
        noise = Image.fromarray(rng.integers(256, size=(1080 // step, 1920 // step, 3), dtype=np.uint8))
        total += weight * np.asarray(noise.resize((1920, 1080)))
    return Image.fromarray(total.astype(np.uint8))


def write_data(folder: Path, scenes: int, questions: int, distinct: int = VIEWS) -> Path:
    """SATE-Bench's shape. Every view has its own path, but beyond `distinct` pictures they are hard links."""
    base = photograph(0)
    for number in range(scenes * VIEWS):
        if number < distinct:
            base.rotate(0, translate=(number % 64, number // 64)).save(folder / f"{number}.jpg", quality=95)
        else:
            os.link(folder / f"{number % distinct}.jpg", folder / f"{number}.jpg")
    records = [
        {
            "index": index,
            "scene": str(index % scenes),
            "question_name": "Human Counting",
            "question": f"How many people are in room {index}?",
            "options": dict(zip("ABCDE", "12345", strict=True)),
            "answer": "A",
            "image_paths": [f"{index % scenes * VIEWS + view}.jpg" for view in range(VIEWS)],
            "active_init_view": 1,
        }
        for index in range(questions)
    ]
    (folder / "spatial_active.json").write_text(json.dumps(records))
    return folder


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare_speed(folder: Path, env: gym.Env) -> None:
    def reference() -> object:
        return np.asarray(Image.open(folder / "0.jpg").convert("RGB").resize((1280, 720), Image.Resampling.LANCZOS))

    references, fresh, revisits = [], [], []
    for index in range(20):
        references.append(seconds(reference))
        env.reset(options={"index": index})
        fresh.append(seconds(lambda: env.step(Action.LEFT)))
        revisits += [seconds(lambda move=move: env.step(move)) for move in (Action.RIGHT, Action.LEFT) * 3]
    slow, first, again = (1000 * statistics.median(times) for times in (references, fresh, revisits))
    print(f"reference {slow:.1f} ms, first visit {first:.1f} ms, revisit {again:.3f} ms")
    print(f"a revisit costs 1/{slow / again:.0f} of the reference (target: under 1/60)")


def watch_memory(env: gym.Env, scenes: int) -> None:
    for scene in range(scenes):
        env.reset(options={"index": scene})
        if (scene + 1) % (scenes // 5) == 0:
            print(f"peak memory after {scene + 1:,} scenes: {peak_megabytes():.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10, help="the size of the data, in SATE-Benches")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as name:
        folder = write_data(Path(name), SCENES * scale, QUESTIONS * scale)
        started = time.perf_counter()
        env = gym.make("SATE-Active-v0", data=folder)
        size = f"{QUESTIONS * scale:,} questions and {SCENES * VIEWS * scale:,} pictures"
        print(f"checked {size} in {time.perf_counter() - started:.1f} s")
        compare_speed(folder, env)
        watch_memory(env, SCENES * scale)


if __name__ == "__main__":
    main()
