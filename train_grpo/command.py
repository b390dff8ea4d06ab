"""The options that `sate-gym train` and `python -m train_grpo` share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

_PLAN, _DATA, _OWN = "Plan first", "More about the data", "Parts of your own"


def _under(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def train(
    recipe: Annotated[
        str,
        Option(
            metavar="NAME_OR_FILE",
            help="A built-in recipe, such as cpu-search, smolvlm-photos, multi-turn or paper, or a file of settings.",
        ),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for checkpoints, logs and curves.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="A model on the Hub, or a checkpoint's folder.")] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A folder, a file or generated:LEVEL/train. Repeat it to mix, with PATH@WEIGHT."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Decides all that is random. 0 by default.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting of the recipe. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool,
        _under(_PLAN, "Check everything, and say what the training needs. It takes no weights or GPU.", "--dry-run"),
    ] = False,
    gpus: Annotated[
        str | None, _under(_PLAN, "The GPUs to plan for, as in 4xH100 or 2x48GB.", metavar="COUNTxKIND")
    ] = None,
    fsdp: Annotated[bool, _under(_PLAN, "Plan for weights that are sharded over those GPUs.", "--fsdp")] = False,
    val_data: Annotated[
        list[str] | None, _under(_DATA, "What chooses the best checkpoint. By default, the val split.", metavar="PATH")
    ] = None,
    videos: Annotated[Path | None, _under(_DATA, "The folder of videos, for SVAG.", metavar="DIR")] = None,
    skip_missing: Annotated[
        bool, _under(_DATA, "Leave out whatever needs pictures or videos that are not there.", "--skip-missing")
    ] = False,
    allow_evaluation_data: Annotated[
        bool, _under(_DATA, "Train or validate on questions meant for evaluation.", "--allow-evaluation-data")
    ] = False,
    env: Annotated[
        str | None, _under(_OWN, "Another environment than the recipe's, or py:file.py:ID for your own.", metavar="ID")
    ] = None,
    wrappers: Annotated[
        list[str] | None,
        _under(_OWN, "Wrap the environment, the first innermost. Repeatable.", "--wrapper", metavar="py:FILE:NAME"),
    ] = None,
    rewards: Annotated[
        list[str] | None,
        _under(_OWN, "Add a reward, with an optional @WEIGHT. Repeatable.", "--reward", metavar="py:FILE:NAME"),
    ] = None,
) -> None:
    """Train a model with GRPO. Run the same command again to resume."""
    from sate_gym.core.errors import SettingError
    from sate_gym.core.setting_files import parse_assignments
    from train_grpo import training
    from train_grpo.config import load_recipe

    flags = {
        "seed": seed,
        "model": model,
        "env": env,
        "data": data or None,
        "val_data": val_data or None,
        "videos": videos,
        "wrappers": wrappers or None,
        "rewards": rewards or None,
        "skip_missing": skip_missing or None,
        "allow_evaluation_data": allow_evaluation_data or None,
    }
    overrides = parse_assignments(assignments or []) | {
        name: value for name, value in flags.items() if value is not None
    }
    if dry_run:
        print(training.dry_run(load_recipe(recipe, **overrides), out, gpus=gpus, fsdp=fsdp))
        return
    if gpus is not None or fsdp:
        raise SettingError("--gpus and --fsdp go with --dry-run. To train on several GPUs, use accelerate launch.")
    if out is None:
        raise typer.BadParameter("Name a folder for the training, or add --dry-run.", param_hint="--out")
    try:
        training.train(recipe, out, **overrides)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume from the last checkpoint.", file=sys.stderr)
        raise typer.Exit(130) from None
