"""The check's options, and the order of its stages.

The large model has the shape of Qwen2.5-VL-3B and random weights. Its replies mean nothing and run to their limit, and
its actions are scripted to give long and uneven episodes. All else is the real evaluation and the real training.
"""

import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sate_gym.core.files import write_json
from sate_gym.core.setting_files import parse_assignments
from train_grpo.config import Recipe, load_recipe
from train_grpo.machine import check_machine, out_of_memory_explained
from train_grpo.sampling.vllm_client import VllmClient
from train_grpo.settings import VllmServer

FORMAT = 1
_LETTER = {"prompt": "letter", "decoding": "choose"}
_SMALL = {"device": "cpu", "image_size": (112, 56), "max_turns": 3, "accumulation": 4, "group_size": 4, "max_tokens": 8}


def check(
    cpu: Annotated[bool, typer.Option("--cpu", help="Rehearse on a very small model, with no GPU.")] = False,
    vllm: Annotated[bool, typer.Option("--vllm", help="Also try sampling with vLLM in this process.")] = False,
    vllm_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Try sampling with this vLLM server, and only that.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the multi-turn recipe. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Run only the stage of this name. Repeatable.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the figures there, as JSON.")] = None,
) -> None:
    """Evaluate, take GRPO steps and train the tiny model, and report their speed and their memory."""
    started, given = time.monotonic(), parse_assignments(assignments or [])
    if vllm_url:
        server = VllmClient(load_recipe("multi-turn", vllm_url=vllm_url).group(VllmServer))
        given = {"model": server.served_model()[1], "vllm_url": vllm_url} | given
    recipe = load_recipe("multi-turn", **{"last_turn": False, "report_to": "none"} | (_SMALL if cpu else {}) | given)
    check_machine(recipe.replace(vllm=True) if vllm else recipe, "With --cpu, the check runs on a very small model.")

    from sate_agents.models.local.checkpoint import without_progress_bars
    from train_grpo.check.stages import Bench
    from train_grpo.plan.shapes import QWEN2_5_VL_3B, save_random_model

    # A server must be able to read the adapter, and may not see this machine's temporary folder.
    scratch = tempfile.TemporaryDirectory(prefix="sate-gym-check-", dir=Path.cwd() if vllm_url else None)
    with scratch as folder, out_of_memory_explained(), without_progress_bars(), ExitStack() as held:
        recipe = recipe.replace(model=given.get("model", Path(folder, "model")))
        bench = Bench(recipe.device)
        planned = _planned(bench, recipe, vllm)
        if unknown := [name for name in only or () if name not in planned]:
            raise typer.BadParameter(f"There is no stage {unknown[0]!r}. The stages: {', '.join(planned)}.")
        print(f"machine: {bench.machine.text}", flush=True)
        if "tiny" in (only or planned):
            held.enter_context(bench.teaching_tiny_model(Path(folder, "taught")))
        if "model" not in given:
            size: dict[str, Any] = {"layers": 1, "narrow": True} if cpu else {}
            save_random_model(QWEN2_5_VL_3B, Path(recipe.model), "cpu" if cpu else "cuda", **size)
        figures = {"format": FORMAT, "machine": bench.machine.figures}
        for name in only or planned:
            begun, finding = time.monotonic(), planned[name](Path(folder, name))
            figures[name] = finding.figures | {"stage_seconds": time.monotonic() - begun}
            print(f"{name}: {finding.text}", flush=True)
            if out:
                out.parent.mkdir(parents=True, exist_ok=True)
                write_json(out, figures)
    print(f"Passed in {time.monotonic() - started:.0f} s.")


def _planned(bench: Any, recipe: Recipe, vllm: bool) -> Mapping[str, Callable[[Path], Any]]:
    """Each stage by its name. It is called with a folder of its own."""
    reasoning = {"reasoning": partial(bench.steps, recipe)}
    if recipe.vllm_url:
        return reasoning
    return {
        "evaluation": partial(bench.evaluation, recipe),
        "letters": partial(bench.steps, load_recipe(recipe, **_LETTER)),
        **reasoning,
        **({"vllm": partial(bench.steps, load_recipe(recipe, vllm=True))} if vllm else {}),
        "single-turn": partial(bench.against_trl, recipe),
        "tiny": bench.tiny_model,
    }
