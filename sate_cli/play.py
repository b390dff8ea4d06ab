"""`sate-gym play`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from sate_gym.core.errors import printable


def play(
    env: Annotated[str, Option(metavar="ID", help="SATE-Active-v0 or SATE-Passive-v0.")] = "SATE-Active-v0",
    data: Annotated[
        str, Option(metavar="PATH", help="SATE-Bench's folder, a question file, or generated:LEVEL/SPLIT.")
    ] = "generated:normal/test",
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. By default, one under runs/.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Play only the first N questions.")] = None,
    player: Annotated[str, Option(metavar="NAME", help="Keeps different people's runs apart.")] = "",
    feedback: Annotated[
        bool, Option("--feedback", help="Show the answer after each question. The results say so.")
    ] = False,
    part: Annotated[
        int,
        Option(metavar="N", help="Which questions to play. Each part shows a scene once; give each player another."),
    ] = 1,
    repeat_scenes: Annotated[
        bool, Option("--repeat-scenes", help="Play all the questions in order, though scenes then come again.")
    ] = False,
    tasks: Annotated[
        list[str] | None, Option("--task", metavar="NAME", help="Keep only this task. Repeatable.")
    ] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Skip questions whose Ego-Exo4D frames are missing; results are partial.")
    ] = False,
    image_size: Annotated[str | None, Option(metavar="WxH", help="The size of the views. 1280x720 by default.")] = None,
    max_turns: Annotated[int | None, Option(metavar="N", help="The turn limit. 8 by default.")] = None,
    port: Annotated[int, Option(metavar="N", help="On 127.0.0.1. By default, any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Play SATE yourself in a browser, for a human baseline. Run the same command again to resume."""
    from sate_agents.play import open_in_browser, play
    from sate_gym.runs.results import print_results
    from sate_gym.runs.stored import read_manifest

    def announce(address: str) -> None:
        print(f"Play at {address}\nEvery move is saved. Ctrl-C stops.", file=sys.stderr, flush=True)
        if browser:
            open_in_browser(address)

    flags = {"tasks": tasks, "skip_missing": skip_missing or None, "image_size": image_size, "max_turns": max_turns}
    settings = {name: value for name, value in flags.items() if value is not None}
    try:
        result = play(
            announce,
            env,
            data,
            out=out,
            limit=limit,
            player=player,
            feedback=feedback,
            part=part,
            repeat_scenes=repeat_scenes,
            port=port,
            settings=settings,
        )
    except KeyboardInterrupt:
        print("Stopped. Every move is saved: run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    if result.complete:
        print_results(result.metrics)
    left = f" {result.remaining:,} questions are left: run the same command again to resume." * bool(result.remaining)
    parts = read_manifest(result.folder).policy_settings.get("parts", 1)
    others = f" It is part {part} of {parts}; `sate-gym merge` joins the parts that people have played." * (parts > 1)
    print(printable(f"The run is in {result.folder}.{left}{others}"), file=sys.stderr)


def merge(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs of `sate-gym play`, one for each part.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the merged run.")],
) -> None:
    """Join several people's runs into one human baseline."""
    from sate_gym.runs.results import print_results
    from sate_gym.sate.human_runs import merge_players

    print_results(merge_players(runs, out))
