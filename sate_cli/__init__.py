"""The `sate-gym` command. Each subcommand is thin, and imports what it needs only when it runs."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

import sate_gym
from sate_cli.analysis import diff, explore, figure
from sate_cli.calibrate import calibrate
from sate_cli.controls import controls
from sate_cli.data import check, download, draft, egoexo, episodes, from_rig, generate, review
from sate_cli.evaluate import evaluate, grid, merge, play
from sate_cli.options import Command
from sate_cli.results import leaderboard, report, score, submit
from sate_cli.svag import ground, rescore, svag, svag_stats, tune
from sate_gym.core.errors import plain_errors
from sate_gym.core.references import load_module
from train_grpo.command import train

# Tracebacks stay plain: pretty ones print local variables, and those may hold keys.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
data = typer.Typer(no_args_is_help=True, help="Download, check and make data.")


def _add(group: typer.Typer, job: str, **commands: Any) -> None:
    for name, command in commands.items():
        group.command(name.replace("_", "-"), cls=Command, rich_help_panel=job)(command)


_add(app, "Evaluate", eval=evaluate, grid=grid, controls=controls, calibrate=calibrate, score=score)
_add(app, "Compare and publish", report=report, leaderboard=leaderboard, explore=explore, diff=diff, submit=submit)
app.add_typer(figure, name="figure", rich_help_panel="Compare and publish")
_add(app, "Train", train=train)
_add(app, "Find actions in video", ground=ground, tune=tune, rescore=rescore)
_add(app, "Make a human baseline", play=play, merge=merge)
app.add_typer(data, name="data", rich_help_panel="Get data")
_add(data, "Any data", check=check, generate=generate)
_add(data, "SATE-Bench", download=download, egoexo=egoexo, episodes=episodes)
_add(data, "SVAG-Bench", svag=svag, svag_stats=svag_stats)
_add(data, "Your own cameras", from_rig=from_rig, draft=draft, review=review)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sate-gym {sate_gym.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    plugins: Annotated[
        list[str] | None,
        typer.Option(
            "--plugin",
            metavar="FILE",
            help="First import a file or module that registers your own environments, data, models or question types.",
        ),
    ] = None,
) -> None:
    """Evaluate and train multimodal models that decide where to look.

    Start with: sate-gym eval --policy sweep --limit 50
    """
    for plugin in plugins or ():
        load_module(plugin.removeprefix("py:"))


def main(arguments: Sequence[str] | None = None) -> None:
    with plain_errors():
        app(arguments, prog_name="sate-gym")
