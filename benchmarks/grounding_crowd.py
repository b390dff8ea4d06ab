"""One video of MOT20's size, described, ranked and confirmed.

    python benchmarks/grounding_crowd.py FOLDER

The video has 3,315 frames of 1920×1080, 1,169 figures of 22×50 pixels and 241 queries, with up to 214 referents. The
model is scripted to be right about the crops that it is shown. It is measured in a process of its own, with an empty
cache. FOLDER keeps the video for another time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sate_gym import Run

TESTS = Path(__file__).parents[1] / "tests"
ENV, MODEL = "SVAG-Grounding-v0", f"track:py:{TESTS / 'scripted_crowd.py'}:Onlooker"
PEOPLE, QUERIES = 1169, 241


def main() -> None:
    folder = Path(sys.argv[1])
    if not (data := folder / "truth.json").exists():
        write = f"write_crowd(Path({str(folder.resolve())!r}), (1920, 1080), 3315, {PEOPLE}, {QUERIES}, 214)"
        code = f"from pathlib import Path; from scripted_crowd import write_crowd; {write}"
        subprocess.run([sys.executable, "-c", code], cwd=TESTS, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        out, settings = Path(scratch, "run"), {"tracks": str(folder / "tracks"), "track_cache": f"{scratch}/cache"}
        command = [sys.executable, "-m", "sate_gym", "eval", "--env", ENV, "--policy", MODEL, "--data", str(data)]
        command += ["--config", "svag-crowds", "--out", str(out), *(f"--set={k}={v}" for k, v in settings.items())]
        started = time.monotonic()
        _, status, used = os.wait4(subprocess.Popen(command).pid, 0)
        if status:
            raise SystemExit("The run failed.")
        seconds, metrics = time.monotonic() - started, json.loads((out / "metrics.json").read_text())
        ranked = {len(episode.turns[-1].details["ranking"]) for episode in Run(out).episodes()}
    tokens = metrics["usage"]["input_tokens"]
    print(f"Candidates ranked for each query: {sorted(ranked)} of {PEOPLE:,}")
    print(f"{tokens:,} input tokens in {metrics['usage']['requests']:,} calls")
    print(f"Strict m-HIoU {metrics['strict']['overall']['m-HIoU']:.2f}, official {metrics['overall']['m-HIoU']:.2f}")
    print(
        f"{seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, and {used.ru_maxrss / 1024:.0f} MB at the peak"
    )
    print("Targets: under 2 GB, and a strict m-HIoU of 85")


if __name__ == "__main__":
    main()
