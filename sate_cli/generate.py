"""`sate-gym data generate`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from sate_gym.core.errors import SettingError, printable, quoted


def generate(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    count: Annotated[int, Option(metavar="N", help="Benchmark questions, each in Active and Passive form.")],
    seed: Annotated[int, Option(metavar="N", help="Each seed gives other scenes.")] = 0,
    level: Annotated[str, Option(metavar="NAME", help="easy, normal, hard, search or lifelike.")] = "normal",
    split: Annotated[str, Option(metavar="NAME", help="Of the benchmark part: train, val or test.")] = "test",
    at_once: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share answerable from the first view; by default the level's own."),
    ] = None,
    image_size: Annotated[str, Option(metavar="WxH", help="Of every picture.")] = "1280x720",
    train_rows: Annotated[
        int | None, Option(metavar="N", help="Single-view rows; as many as --count by default. A tenth more go to val.")
    ] = None,
    demonstrations: Annotated[
        bool, Option("--demonstrations", help="Also write --count oracle episodes, for supervised training.")
    ] = False,
    types: Annotated[
        str | None, Option(metavar="A+B", help="Question types to ask instead of the level's own; see --plugin.")
    ] = None,
) -> None:
    """Write generated scenes and questions in SATE-Bench's layout."""
    from rich.console import Console
    from rich.progress import Progress

    from sate_gym.core import arguments
    from sate_gym.worlds.export import MAX_COUNT, Order, export
    from sate_gym.worlds.levels import LEVELS, SPLITS
    from sate_gym.worlds.source import parse_spec

    for flag, value, choices in (("--level", level, tuple(LEVELS)), ("--split", split, SPLITS)):
        if value.lower() not in choices:
            raise SettingError(f"{flag} must be one of {', '.join(choices)}, not {quoted(value)}.")
    if not (sides := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×,]\s*([0-9]{1,9})\s*", image_size)):
        raise SettingError(f"--image-size must be a width and a height, such as 1280x720, not {quoted(image_size)}.")
    arguments.whole_number("--seed", seed, 0, 2**63 - 1)
    arguments.whole_number("--count", count, 1, MAX_COUNT)
    rows = count if train_rows is None else arguments.whole_number("--train-rows", train_rows, 0, MAX_COUNT)
    given = {"seed": seed, "at_once": None if at_once is None else f"{at_once:g}", "types": types}
    query = "&".join(f"{name}={value}" for name, value in given.items() if value is not None)
    order = Order(
        spec=parse_spec(f"generated:{level}/{split}?{query}"),
        size=arguments.image_size((int(sides[1]), int(sides[2]))),
        questions=count,
        train_rows=rows,
        val_rows=-(-rows // 10),
        demonstrations=count if demonstrations else 0,
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar, done = progress.add_task("Generating", total=order.total), 0

        def advance() -> None:
            nonlocal done
            done += 1
            progress.advance(bar)
            if not console.is_terminal and done % 100 == 0:
                console.print(f"Generated {done:,} of {order.total:,} records", highlight=False)

        export(order, out.expanduser(), advance)
    print(
        f"Wrote {printable(str(out))}. Questions: {count:,}; training rows: {rows:,}; validation rows: "
        f"{order.val_rows:,}; demonstrations: {order.demonstrations:,}.\n"
        f"The scenes are generated ({order.spec}), and are not SATE-Bench."
    )
