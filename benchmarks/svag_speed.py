"""Time the SVAG scorer beside `json.load`, and HOTA beside TrackEval. Exits with 1 if a target or a figure is missed.

    python benchmarks/svag_speed.py [FOLDER] [--pair DIR] [--repeats N]

FOLDER holds the reference cases and the workload generator, and is by default $SATE_GYM_TEST_DATA. The full-size pair
is written to a scratch folder, unless --pair already has it. Runs alternate, and the best CPU time of each counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MAX_RATIO, MAX_MEGABYTES = 1.5, 2000
LOAD = "import json, os, sys; held = [json.load(open(path)) for path in sys.argv[1:]]; os._exit(0)"
SCORE = "from sate_gym.cli import main; main()"


def measured(*arguments):
    """A Python process's CPU seconds, wall seconds, peak megabytes and output."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", *map(str, arguments)], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started, megabytes, output


def whole_process(pair, expected, repeats):
    truth, submission = pair / "ground_truth.json", pair / "submission.json"
    score = (SCORE, "score", "--ground-truth", truth, "--submission", submission, "--json")
    commands = {"json.load": (LOAD, truth, submission), "official": (*score, "--protocol", "official"), "both": score}
    runs = [{name: measured(*command) for name, command in commands.items()} for _ in range(repeats)]
    best = {name: min(run[name] for run in runs) for name in commands}
    for name, (cpu, wall, megabytes, _) in best.items():
        ratio = cpu / best["json.load"][0]
        print(f"{name:10} {cpu:6.2f} s CPU {wall:6.2f} s wall {megabytes:6.0f} MB   {ratio:.2f} × json.load")
    report = json.loads(best["official"][3])
    exact = all(report[key] == figures for key, figures in json.loads(expected.read_text()).items())
    print("Every figure is the reference scorer's." if exact else "THE FIGURES DIFFER from the reference scorer's.")
    return exact and best["official"][0] <= MAX_RATIO * best["json.load"][0] and best["official"][2] < MAX_MEGABYTES


def beside_trackeval(pair, every=30):
    """TrackEval's time is for its IoU matrices and its HOTA. Sorting the boxes into frames for it is not counted."""
    from trackeval.datasets._base_dataset import _BaseDataset
    from trackeval.metrics import HOTA

    from sate_gym.metrics.hota import hota
    from sate_gym.svag import read_queries, read_submission

    queries = list(
        zip(read_queries(pair / "ground_truth.json"), read_submission(pair / "submission.json"), strict=True)
    )
    ours = theirs = gap = 0.0
    for truth, answer in queries[::every]:
        data, boxes = {}, []
        for side, query in (("gt", truth), ("tracker", answer)):
            ids, rows = ([[] for _ in range(query.video_length)] for _ in range(2))
            for number, track in enumerate(query.tracks):
                for frame, box in zip(track.frames, track.boxes, strict=True):
                    ids[frame - 1].append(number)
                    rows[frame - 1].append(box)
            data[f"{side}_ids"] = [np.array(frame, dtype=int) for frame in ids]
            data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(query.tracks), sum(map(len, ids))
            boxes.append([np.reshape(frame, (-1, 4)) for frame in rows])
        started = time.process_time()
        figures = hota(truth.tracks, answer.tracks)
        between = time.process_time()
        data["similarity_scores"] = list(map(_BaseDataset._calculate_box_ious, *boxes))
        reference = HOTA().eval_sequence(data)
        ours, theirs = ours + between - started, theirs + time.process_time() - between
        gap = max(gap, *(abs(value - reference[name].mean()) for name, value in figures.items()))
    print(
        f"HOTA on {len(queries[::every])} queries: {ours:.3f} s, TrackEval {theirs:.2f} s, "
        f"{theirs / ours:.0f} × as fast; largest difference {gap:.0e}"
    )
    return gap < 1e-9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("SATE_GYM_TEST_DATA"))
    parser.add_argument("--pair", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("give the folder of reference cases, or set SATE_GYM_TEST_DATA")
    with tempfile.TemporaryDirectory() as scratch:
        pair = arguments.pair or Path(scratch)
        if not (pair / "submission.json").exists():
            subprocess.run([sys.executable, arguments.folder / "tools/svag_workload.py", pair], check=True)
        expected = arguments.folder / "cases/svag/full_size/expected.json"
        sys.exit(not all([whole_process(pair, expected, arguments.repeats), beside_trackeval(pair)]))


if __name__ == "__main__":
    main()
