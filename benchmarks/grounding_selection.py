"""How much `track:` loses when its judge is always right, against `track:all` on the same candidates.

The judge knows a candidate by where its crops are said to be, and speaks only of the frames that it is shown.

    python benchmarks/grounding_selection.py ANNOTATIONS [--set NAME=VALUE]...

The videos must all be of one size. `--set tracks=…` gives the candidates, which are otherwise detected.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from sate_agents import evaluate, load_config
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym.core.setting_files import parse_assignments
from sate_gym.svag.data.source import open_source

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted_clip import ENV, TrueJudge

TARGET = 90
"""Strict m-HIoU with the true tracks as candidates, at the default settings."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    config = load_config(**parse_assignments(arguments.set))
    source = open_source(arguments.annotations, config.videos)
    size = source.open_video(source.query(0)).size
    judge = TrueJudge(arguments.annotations, size)
    for name, policy in (("track:all", "track:all"), ("true judge", RankedPolicy(judge, config))):
        with tempfile.TemporaryDirectory() as out:
            metrics = evaluate(policy, ENV, arguments.annotations, out=out, config=config, progress=False).metrics
        for protocol, figures in (("official", metrics["overall"]), ("strict", metrics["strict"]["overall"])):
            print(f"{name:11}{protocol:9}", *(f"{key} {figures[key]:6.2f} " for key in ("m-HIoU", "HOTA", "mIoU")))
    print(f"{judge.calls} calls; access: {metrics['access']}. With the true tracks, the target is {TARGET}.")


if __name__ == "__main__":
    main()
