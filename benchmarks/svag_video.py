"""Play episodes on a 3,315-frame 1080p H.264 file: peak memory, frame-exactness, and time beside decoding all of it.

    python benchmarks/svag_video.py [--folder DIR]

Each frame spells its own number in binary. Exits with 1 if a frame is wrong, or if playing takes 500 MB or more.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

LENGTH, WIDTH, HEIGHT, BITS = 3315, 1920, 1080, 12
EPISODES, MAX_MEGABYTES = 4, 500


def write(folder):
    with av.open(str(folder / "crowd.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "ultrafast", "g": "50", "bf": "3"})
        stream.width, stream.height = WIDTH, HEIGHT
        planes = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
        planes[:HEIGHT] = (
            np.random.default_rng(0).integers(16, 235, (HEIGHT // 8, WIDTH // 8)).repeat(8, 0).repeat(8, 1)
        )
        for number in range(1, LENGTH + 1):
            planes[:120] = 16 + 219 * ((number >> (np.arange(WIDTH) * BITS // WIDTH)) & 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    query = {"query_id": 1, "query": "A person walks", "video_id": 1, "video_name": "crowd", "video_length": LENGTH}
    (folder / "queries.json").write_text(json.dumps({"queries": [query]}))


def play(folder):
    import gymnasium as gym

    from sate_gym.svag import look

    env, rng = gym.make("SVAG-Grounding-v0", data=folder / "queries.json"), np.random.default_rng(0)
    columns = ((np.arange(BITS) + 0.5) * 448 / BITS).astype(int)
    looks, wrong, started = 0, 0, time.process_time()
    for episode in range(EPISODES):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            spelled = (observation["frames"][:, 10, columns, 1] > 127) @ (1 << np.arange(BITS))
            looks, wrong = looks + 1, wrong + int((spelled != observation["frame_numbers"]).sum())
            observation, _, over, *_ = env.step(look(*rng.integers(1, LENGTH + 1, 2)))
    turn = (time.process_time() - started) / looks
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    started = time.process_time()
    with av.open(str(folder / "crowd.mp4")) as container:
        for _ in container.decode(video=0):
            pass
    whole = time.process_time() - started
    print(f"{looks} turns of 16 frames, {wrong} frames wrong, {megabytes:.0f} MB at the peak")
    print(f"{turn:.2f} s CPU a turn, {turn / whole:.2f} × decoding the whole video ({whole:.1f} s)")
    return not wrong and megabytes < MAX_MEGABYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, help="where to keep the video between runs")
    parser.add_argument("--write", action="store_true", help="only write the video")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if arguments.write:
            return write(folder)
        if not (folder / "queries.json").exists():  # in another process, so that the encoder's memory does not count
            subprocess.run([sys.executable, __file__, "--write", "--folder", folder], check=True)
        sys.exit(not play(folder))


if __name__ == "__main__":
    main()
