"""`sate-gym data draft` and `review`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sate_gym.core.errors import SateGymError, printable


def draft(
    data: Annotated[str, Argument(metavar="DATA", help="Rings from `from-rig`, or any Active questions to measure.")],
    policy: Annotated[
        str, Option("--policy", "--model", metavar="SPEC", help="A chat model, such as openai:MODEL or hf:MODEL.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Gets the question files, and review.csv.")],
    per_ring: Annotated[int, Option(metavar="N", help="Questions to ask for about each ring that has none.")] = 5,
    measure_only: Annotated[bool, Option("--measure-only", help="Write nothing; measure existing questions.")] = False,
    rewrite: Annotated[bool, Option("--rewrite", help="Ignore existing questions, and write new ones.")] = False,
    split: Annotated[str | None, Option(metavar="NAME", help="train, val or test, for the new questions.")] = None,
    tasks: Annotated[
        list[str] | None, Option("--task", metavar="NAME", help="Write or measure only this task. Repeatable.")
    ] = None,
    repeats: Annotated[
        int, Option(metavar="N", help="An answer counts if it is right in this many orders of the options.")
    ] = 2,
    every_set: Annotated[
        int, Option(metavar="N", help="Try every set of up to N views, even if a smaller one suffices.")
    ] = 1,
    template: Annotated[Path | None, Option(metavar="FILE", help="Your own request for a question, in Jinja.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Take only the first N rings and questions.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the topics, the options' order and the first views.")] = 0,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Skip what needs missing Ego-Exo4D frames.")] = False,
    image_size: Annotated[str | None, Option(metavar="WxH", help="Of the views that the model is shown.")] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="How many requests to have in flight.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The model's server.")] = None,
    prices: Annotated[str | None, Option(metavar="IN,OUT[,CACHED]", help="The prices of a million tokens.")] = None,
    budget: Annotated[float | None, Option(metavar="AMOUNT", help="Stop when the drafts have cost this much.")] = None,
    config: Annotated[list[str] | None, Option(metavar="NAME_OR_FILE", help="A preset or a file. Repeatable.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting of `eval`. Repeatable.")
    ] = None,
) -> None:
    """Have a model write questions about rings, and measure which views answer them. Run it again to resume."""
    from sate_agents.config import load_config
    from sate_agents.drafting import draft_questions
    from sate_gym.core.setting_files import parse_assignments
    from sate_gym.sate.data.drafts import SHEET

    flags = {"tasks": tasks, "skip_missing": skip_missing or None, "image_size": image_size, "budget": budget}
    flags |= {"concurrency": concurrency, "base_url": base_url, "prices": prices}
    settings = parse_assignments(assignments or []) | {name: flag for name, flag in flags.items() if flag is not None}
    try:
        result = draft_questions(
            policy,
            data,
            out,
            per_ring=0 if measure_only else per_ring,
            rewrite=rewrite,
            split=split and split.lower(),
            repeats=repeats,
            every_set=every_set,
            template=template,
            limit=limit,
            seed=seed,
            config=load_config(config, **settings),
        )
    except KeyboardInterrupt:
        print("Interrupted. The replies so far are saved: run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    total = result.kept + sum(result.dropped.values())
    lines = [f"Kept {result.kept:,} of {total:,} model-labelled questions in {out}."]
    lines += [f"  {count:>6,} dropped because {reason}" for reason, count in result.dropped.items()]
    cost = "" if result.cost is None else f", costing {result.cost:,.2f}"
    lines.append(f"Tokens: {result.usage.input_tokens:,} in and {result.usage.output_tokens:,} out{cost}.")
    lines.append(
        f"To review them, edit {out / SHEET}, then run: {shlex.join(['sate-gym', 'data', 'review', str(out)])}"
    )
    print(printable("\n".join(lines)))
    if result.remaining:
        raise SateGymError(
            f"{result.remaining:,} rings or questions are still to be done, because {result.stopped}.\n"
            "Run the same command again to resume."
        )


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of `data draft`.")],
    sheet: Annotated[Path | None, Option(metavar="FILE", help="The edited CSV, if it is not DIR/review.csv.")] = None,
) -> None:
    """Read the edited review.csv back into the question files."""
    from sate_gym.sate.data.drafts import read_review

    counts = read_review(folder.expanduser(), sheet)
    print(
        printable(
            f"Kept {counts.kept:,} questions in {folder}, {counts.edited:,} of them edited. Dropped {counts.dropped:,}."
        )
    )
