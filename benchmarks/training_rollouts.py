"""Written tokens per second in rollouts of SmolVLM-256M: plain `generate`, the built-in sampler, and a vLLM server.

    python benchmarks/training_rollouts.py [--vllm VLLM_COMMAND] [--episodes 16] [--tokens 32]

All play one group of episodes under a LoRA adapter, with scripted moves so that their lengths differ, after a first
pass that warms them up. The baseline is transformers' `generate` on each turn's whole conversations, in batches of the
same size and with the adapter unmerged.

It then times one token of a model of Qwen2.5-VL-3B's depth but of negligible width, which is the time that the host
would spend beside a GPU.
"""

import argparse
import copy
import sys
import tempfile
import time
from pathlib import Path

import peft
import torch
import transformers
from accelerate import Accelerator

from train_grpo import load_recipe
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.forward.log_probs import PixelScorer
from train_grpo.sampling.actor import Actor, merged
from train_grpo.sampling.sampler import Sampler

PROMPT = "{{ images }}Describe this picture at length. Leave this for later: {{ question }} {{ options }}"


def rate(folder: Path, episodes: int, tokens: int, url: str | None = None, baseline: bool = False) -> float:
    """In tokens a second."""
    (folder / "prompt.jinja").write_text(PROMPT)
    settings = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "device": "cpu", "prompt": folder / "prompt.jinja"}
    settings |= {"data": "generated:easy/train", "image_size": "128x72", "max_turns": 4}
    settings |= {"max_tokens": tokens, "rollout_batch": episodes // 2, **({"vllm_url": url} if url else {})}
    recipe = load_recipe("multi-turn", **settings, merge_adapter=not baseline)
    actor = Actor(recipe, recipe.model, torch.device("cpu"), folder)
    actor.join(Accelerator(cpu=True), None)
    if baseline:
        model = actor.sampler.model
        actor.sampler = Sampler(model, PixelScorer(model, actor.sampler.formatter), recipe.config)
    training = open_data(recipe).training
    training.play_with(actor.sampler)
    training.policy = Wandering(training.policy)
    for step, members in enumerate((range(100, 104), range(episodes))):
        started = time.perf_counter()
        with actor.sampling(step, 1.0):
            played = training.play_drawn([0] * len(members), members)
    seconds = time.perf_counter() - started
    actor.close()
    return sum(len(call.tokens) for one in played for call in one.calls) / seconds


def host_time() -> dict[str, float]:
    """Milliseconds for one token, at best."""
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
    names = "no adapter", "unmerged", "as the sampler runs it"
    return {name: min(times) for name, times in zip(names, zip(*rounds, strict=True), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", help="the vllm command of tests/install_vllm.sh")
    parser.add_argument("--vllm-url", help="or a server that runs already")
    parser.add_argument("--episodes", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=32)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        size = Path(scratch), given.episodes, given.tokens
        rates = {"plain generate": rate(*size, baseline=True), "built in": rate(*size)}
        if given.vllm:
            sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
            from vllm_server import Server

            server = Server(given.vllm, Path(scratch, "vllm.log"))
            try:
                server.start()
                rates["vLLM"] = rate(*size, server.url)
            finally:
                server.kill()
        elif given.vllm_url:
            rates["vLLM"] = rate(*size, given.vllm_url)
    for name, own in rates.items():
        print(f"{name}: {own:.1f} tokens a second, {own / rates['plain generate']:.2f} times the baseline's")
    for name, milliseconds in (times := host_time()).items():
        print(f"host time of a token, {name}: {milliseconds:.1f} ms, {milliseconds / times['no adapter']:.2f} times")
    print("target: 1.15 times")


if __name__ == "__main__":
    main()
