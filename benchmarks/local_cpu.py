"""Twenty Active questions for SmolVLM-256M on one core: `hf:` as it runs by default, against a vLLM server.

    python benchmarks/local_cpu.py DATA [--vllm COMMAND] [--float32]

`tests/install_vllm.sh` installs such a command. The server is started here, on the same core, and its processes count
towards its CPU time. The times leave out loading and two generated questions that warm each side up. It needs Linux.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from sate_agents import evaluate, make_model
from sate_gym.runs.run import Run

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from vllm_server import MODEL, Server


def timed(name, model, data, servers_seconds=float):
    """The seconds by the clock and of the CPU, and each episode's first reply."""
    with tempfile.TemporaryDirectory() as folder:
        evaluate(model, data="generated:easy/val", limit=2, out=Path(folder, "warm"), progress=False)
        started, used = time.perf_counter(), time.process_time() + servers_seconds()
        result = evaluate(model, data=data, limit=20, out=Path(folder, "run"), progress=False)
        wall, used = time.perf_counter() - started, time.process_time() + servers_seconds() - used
        episodes = sorted(Run(result.folder).episodes(), key=lambda episode: episode.index)
    turns = [turn for episode in episodes for turn in episode.turns]
    read, written = (sum(getattr(turn.usage, kind) for turn in turns) for kind in ("input_tokens", "output_tokens"))
    print(f"{name} {wall:.1f} s, {used:.1f} CPU s, for {len(turns)} turns that read {read} tokens and wrote {written}")
    return wall, used, [episode.turns[0].reply.strip() for episode in episodes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--vllm", metavar="COMMAND")
    parser.add_argument("--vllm-options", default="--dtype bfloat16", help="add --enforce-eager to start sooner")
    parser.add_argument("--float32", action="store_true", help="also time hf: in float32")
    given = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"

    def local(name, **settings):
        return timed(name, make_model(f"hf:{MODEL}", max_tokens=256, device="cpu", **settings), given.data)

    others = {}
    if given.vllm:
        with tempfile.TemporaryDirectory() as folder:
            server = Server(given.vllm, Path(folder, "log"))
            try:
                server.start(trusting=False, options=given.vllm_options)
                served = make_model(f"vllm:{MODEL}", max_tokens=256, base_url=f"{server.url}/v1")
                others["vLLM"] = timed("vLLM:", served, given.data, server.cpu_seconds)
            finally:
                server.kill()
    wall, used, replies = local("hf:")
    if given.float32:
        others["float32"] = local("hf: in float32:", dtype="float32")
    for name, (its_wall, its_used, its_replies) in others.items():
        same = sum(one == other for one, other in zip(replies, its_replies, strict=True))
        ratios = f"{wall / its_wall:.2f} of the time and {used / its_used:.2f} of the CPU time"
        print(f"Against {name}, the default takes {ratios}. {same} first replies are the same.")


if __name__ == "__main__":
    main()
