"""`sate-gym eval`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from sate_gym.core.errors import SateGymError

if TYPE_CHECKING:
    from sate_agents.config import Config


def evaluate(
    policy: Annotated[
        str,
        Option(
            metavar="SPEC",
            help="random, oracle, sweep, never-move, fixed:K, hf:MODEL, openai:MODEL, gemini:MODEL, vllm:MODEL or "
            "py:module:factory; for SVAG also track:SPEC, track:ranked and track:all.",
        ),
    ],
    env: Annotated[
        str,
        Option(metavar="ID", help="SATE-Active-v0, SATE-Passive-v0, SVAG-Grounding-v0, or py:file.py:ID for your own."),
    ] = "SATE-Active-v0",
    data: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="SATE-Bench's folder, a question or annotation file, generated:LEVEL/SPLIT or py:file.py:source. "
            "Repeat it for a mixture, with weights as in PATH@3. By default, generated:normal/test.",
        ),
    ] = None,
    wrappers: Annotated[
        list[str] | None,
        Option("--wrapper", metavar="py:FILE:NAME", help="Wrap the environment, the first innermost. Repeatable."),
    ] = None,
    videos: Annotated[Path | None, Option(metavar="DIR", help="The folder of videos, for SVAG.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. By default, one under runs/.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Play only the first N questions.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides all that is random in policies.")] = 0,
    tasks: Annotated[
        list[str] | None, Option("--task", metavar="NAME", help="Keep only this task. Repeatable.")
    ] = None,
    datasets: Annotated[
        list[str] | None, Option("--dataset", metavar="NAME", help="SVAG: keep only this dataset. Repeatable.")
    ] = None,
    video_names: Annotated[
        list[str] | None, Option("--video", metavar="NAME", help="SVAG: keep only this video. Repeatable.")
    ] = None,
    skip_missing: Annotated[
        bool,
        Option("--skip-missing", help="Skip what needs missing Ego-Exo4D frames or SVAG videos; results are partial."),
    ] = False,
    image_size: Annotated[str | None, Option(metavar="WxH", help="The size of the views. 1280x720 for SATE.")] = None,
    max_turns: Annotated[int | None, Option(metavar="N", help="The turn limit. 8 by default.")] = None,
    prompt: Annotated[
        str | None, Option(metavar="FILE", help="letter (the default), think, or a template file.")
    ] = None,
    parser: Annotated[
        str | None, Option(metavar="RULE", help="How replies are read: careful (default), official or official-grpo.")
    ] = None,
    decoding: Annotated[
        str | None, Option(metavar="HOW", help="hf: generate text (default), or choose the likeliest legal letter.")
    ] = None,
    model_image_size: Annotated[
        int | None, Option(metavar="N", help="hf: the longest side that the model's processor gives a view or tile.")
    ] = None,
    image_splitting: Annotated[
        bool | None, Option(help="hf: split views into tiles. Off on a CPU, and the processor's own choice on a GPU.")
    ] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="How many episodes to have in flight.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The server, such as http://localhost:8000/v1.")] = None,
    prices: Annotated[str | None, Option(metavar="IN,OUT[,CACHED]", help="The prices of a million tokens.")] = None,
    budget: Annotated[float | None, Option(metavar="AMOUNT", help="Stop when the run has cost this much.")] = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Check everything and estimate the cost; call no model.")
    ] = False,
    config: Annotated[
        list[str] | None, Option(metavar="NAME_OR_FILE", help="A preset, such as benchmark, or a file. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. Repeatable.")
    ] = None,
) -> None:
    """Run a policy and score it. Run the same command again to resume."""
    whole = config_of(locals())
    import sate_agents.evaluation

    if estimate:
        print(sate_agents.evaluation.estimate(policy, env, data, limit=limit, config=whole))
        return
    with interruptible():
        result = sate_agents.evaluation.evaluate(policy, env, data, out=out, limit=limit, seed=seed, config=whole)
    if result.remaining:
        raise SateGymError(result.shortfall)


def config_of(options: Mapping[str, Any]) -> "Config":
    """The settings that the options of `evaluate` give. A flag that is named like a setting wins over `--set`."""
    from sate_agents.config import Config, load_config
    from sate_gym.core.setting_files import parse_assignments

    flags = {**options, "skip_missing": options["skip_missing"] or None}
    given = {name: value for name, value in flags.items() if name in Config.declared and value is not None}
    return load_config(options["config"], **parse_assignments(options["assignments"] or []) | given)


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished episodes are saved: run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
