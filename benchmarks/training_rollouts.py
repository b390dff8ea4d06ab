"""Written tokens per second in rollouts of SmolVLM-256M: release 0.1.0's sampler, today's, and a vLLM server.

    python benchmarks/training_rollouts.py [--vllm VLLM_COMMAND] [--episodes 16] [--tokens 32]

All play one group of episodes under a LoRA adapter, with scripted moves so that their lengths differ. Each has a
process of its own, and a first pass that encodes the views. The release's code comes from the git history.

It then times one token of a model of Qwen2.5-VL-3B's depth but of negligible width, which is the time that the host
would spend beside a GPU.
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT, RELEASE = Path(__file__).parents[1], "1c33e64"
PROMPT = "{{ images }}Describe this picture at length. Leave this for later: {{ question }} {{ options }}"


def play(folder: Path, episodes: int, tokens: int, url: str | None) -> None:
    """Uses only what both versions have."""
    import torch

    from train_grpo import load_recipe, models
    from train_grpo.check import Wandering
    from train_grpo.data import open_data

    (folder / "prompt.jinja").write_text(PROMPT)
    settings = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "device": "cpu", "prompt": folder / "prompt.jinja"}
    settings |= {"data": "generated:easy/train", "image_size": "128x72", "max_turns": 4}
    settings |= {"max_tokens": tokens, "rollout_batch": episodes // 2, **({"vllm_url": url} if url else {})}
    recipe = load_recipe("multi-turn", **settings)
    training = open_data(recipe).training
    if hasattr(training, "play_with"):
        from accelerate import Accelerator

        from train_grpo.sampling.actor import Actor

        player = Actor(recipe, recipe.model, torch.device("cpu"), folder)
        player.join(Accelerator(cpu=True), None)
        training.play_with(player.sampler)
        sampling = player.sampling
    else:
        from sate_agents import make_policy
        from train_grpo.forward.log_probs import Scorer
        from train_grpo.sampling.sampler import Sampler

        model, formatter = models.load(recipe.model, recipe, "cpu")
        sampler = Sampler(models.bare(model), Scorer(models.bare(model), formatter), recipe.config)
        training.policy, sampling = make_policy(sampler, recipe.env, recipe.config), lambda *_: torch.no_grad()
    training.policy = Wandering(training.policy)
    for step, members in enumerate((range(100, 104), range(episodes))):
        started = time.perf_counter()
        with sampling(step, 1.0):
            played = training.play_drawn([0] * len(members), members)
    written = sum(len(call.tokens) for one in played for call in one.calls)
    print(json.dumps([written, time.perf_counter() - started]))


def host_time() -> dict[str, float]:
    """Milliseconds for one token, at best."""
    import peft
    import torch
    import transformers

    from train_grpo.sampling.merging import merged

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    plain = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(vocab_size=64, num_hidden_layers=36, **sizes)).eval()

    @torch.no_grad()
    def one_token(model) -> float:
        times, cache = [], transformers.DynamicCache(config=model.config)
        for _ in range(10):
            started = time.process_time()
            model(input_ids=torch.ones(8, 1, dtype=torch.long), cache=cache, use_cache=True)
            times.append(time.process_time() - started)
        return 1000 * min(times)

    adapted = peft.get_peft_model(copy.deepcopy(plain), peft.LoraConfig(r=16, target_modules="all-linear")).eval()
    rounds = []
    for _ in range(8):  # in turn, so that a busy spell slows all three
        bare, unmerged = one_token(plain), one_token(adapted.get_base_model())
        with merged(adapted):
            rounds.append((bare, unmerged, one_token(adapted.get_base_model())))
    names = "no adapter", "unmerged, as released", "as sampled today"
    return {name: min(times) for name, times in zip(names, zip(*rounds, strict=True), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", help="the vllm command of tests/serving/install.sh")
    parser.add_argument("--vllm-url", help="or a server that runs already")
    parser.add_argument("--episodes", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--play", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.play:
        return play(given.play, given.episodes, given.tokens, given.vllm_url)
    with tempfile.TemporaryDirectory() as scratch:

        def rate(code: Path | str, *more: str) -> float:
            options = ["--play", scratch, f"--episodes={given.episodes}", f"--tokens={given.tokens}", *more]
            variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), f"{code}/agents"])}
            printed = subprocess.check_output([sys.executable, __file__, *options], env=variables)
            written, seconds = json.loads(printed.splitlines()[-1])
            return written / seconds

        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        rates = {"release 0.1.0": rate(scratch), "built in": rate(ROOT)}
        if given.vllm:
            sys.path.insert(0, str(ROOT / "tests"))
            from vllm_server import Server

            server = Server(given.vllm, Path(scratch, "vllm.log"))
            try:
                server.start()
                rates["vLLM"] = rate(ROOT, "--vllm-url", server.url)
            finally:
                server.kill()
        elif given.vllm_url:
            rates["vLLM"] = rate(ROOT, "--vllm-url", given.vllm_url)
    for name, own in rates.items():
        print(f"{name}: {own:.1f} tokens a second, {own / rates['release 0.1.0']:.2f} times the release's")
    for name, milliseconds in (times := host_time()).items():
        print(f"host time of a token, {name}: {milliseconds:.1f} ms, {milliseconds / times['no adapter']:.2f} times")
    print("target: 1.15 times")


if __name__ == "__main__":
    main()
