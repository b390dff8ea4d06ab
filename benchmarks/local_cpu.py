"""Twenty Active questions on a CPU: `hf:` in float32 and as it runs by default, against a vLLM server.

    python benchmarks/local_cpu.py DATA [--vllm-url http://127.0.0.1:8000/v1] [--no-float32]

The times leave out loading, as the server has loaded too. Give both sides the same cores, and start the server
afresh, since it keeps what it has encoded. It should run with `--mm-processor-kwargs '{"do_image_splitting": false}'`.
"""

import argparse
import tempfile
import time
from pathlib import Path

from sate_agents import evaluate, make_model
from sate_gym.runs.run import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--vllm-url")
    parser.add_argument("--no-float32", action="store_true")
    arguments = parser.parse_args()
    local = f"hf:{arguments.model}"
    sides = {} if arguments.no_float32 else {"hf: float32": (local, {"device": "cpu", "dtype": "float32"})}
    sides["hf: default"] = (local, {"device": "cpu"})
    if arguments.vllm_url:
        sides["vLLM"] = (f"vllm:{arguments.model}", {"base_url": arguments.vllm_url})
    seconds, first = {}, None
    for name, (spec, settings) in sides.items():
        model = make_model(spec, max_tokens=256, **settings)
        getattr(model, "model", None)  # loads a local model's weights
        with tempfile.TemporaryDirectory() as folder:
            started, used = time.perf_counter(), time.process_time()
            result = evaluate(model, data=arguments.data, limit=20, out=Path(folder), progress=False)
            seconds[name], used = time.perf_counter() - started, time.process_time() - used
            replies = [episode.turns[0].reply.strip() for episode in Run(result.folder).episodes()]
        first = first or replies
        same = sum(one == other for one, other in zip(first, replies, strict=True))
        print(f"{name}: {seconds[name]:.1f} s ({used:.1f} CPU s here); {same} first replies as in the first line")
    for name in seconds.keys() - {"hf: default"}:
        print(f"the default takes {seconds['hf: default'] / seconds[name]:.2f} of the time of {name}")


if __name__ == "__main__":
    main()
