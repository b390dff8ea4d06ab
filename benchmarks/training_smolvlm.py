"""Take real LoRA steps on SmolVLM-256M with both recipes, on the CPU, and evaluate what they save.

    python benchmarks/training_smolvlm.py

Exits non-zero unless the adapter changed, and rollouts and training agreed on their log-probabilities.
"""

import json
import tempfile
import time
from pathlib import Path

from safetensors.torch import load_file

from sate_agents import evaluate
from sate_gym.worlds.export import Order, export
from sate_gym.worlds.source import parse_spec
from train_grpo import train

SMALL = {
    "model": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "device": "cpu",
    "image_size": "128x72",
    "model_image_size": 64,
    "max_turns": 2,
    "steps": 2,
    "warmup_steps": 0,
    "batch_size": 8,
    "accumulation": 1,
    "activation_checkpointing": False,
    "val_data": "generated:easy/val",
    "val_questions": 1,
    "report_to": "none",
}


def main() -> None:
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        counts = {"questions": 1, "train_rows": 8, "val_rows": 1, "demonstrations": 0}
        export(Order(spec=parse_spec("generated:easy/test"), size=(128, 72), **counts), root / "data")
        recipes = {
            "multi-turn": {"data": "generated:easy/train", "prompt": "letter", "decoding": "choose"},
            "paper": {"data": root / "data", "max_tokens": 6},
        }
        for name, settings in recipes.items():
            started = time.process_time()
            best = train(name, root / name, **SMALL | settings)
            steps = json.loads((root / name / "curves.json").read_text())["training"]
            adapter = load_file(best / "adapter_model.safetensors")
            changed = [bool(weight.any()) for key, weight in adapter.items() if "lora_B" in key]
            gap = max(step["rollout_gap"] for step in steps)
            result = evaluate(
                f"hf:{best}", data="generated:easy/test", limit=1, out=root / name / "run", progress=False
            )
            print(
                f"{name}: {sum(changed)} of {len(changed)} adapted projections changed; gradient norms "
                f"{[round(step['grad_norm'], 3) for step in steps]}; rollout gap {gap:.1e}; "
                f"{time.process_time() - started:.0f} CPU seconds",
                flush=True,
            )
            passed &= all(changed) and gap < 1e-3 and result.complete
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
