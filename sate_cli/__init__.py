"""The `sate-gym` command. Each subcommand is thin, and imports what it needs only when it runs."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import sate_gym
from sate_cli.analysis import diff, explore, figure
from sate_cli.data import check, download, egoexo, from_rig
from sate_cli.data_svag import svag, svag_stats
from sate_cli.draft import draft, review
from sate_cli.episodes import episodes
from sate_cli.evaluate import evaluate
from sate_cli.generate import generate
from sate_cli.grid import grid
from sate_cli.ground import ground
from sate_cli.leaderboard import leaderboard
from sate_cli.play import merge, play
from sate_cli.report import report
from sate_cli.score import score
from sate_cli.submit import submit
from sate_cli.tune import tune
from sate_gym.core.errors import plain_errors
from sate_gym.core.references import load_module
from train_grpo.command import train

# Tracebacks stay plain: pretty ones print local variables, and those may hold keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
data = typer.Typer(no_args_is_help=True, help="Download, check and make data.")
app.command("eval")(evaluate)
_COMMANDS: dict[typer.Typer, list[Callable[..., None]]] = {
    app: [grid, score, tune, report, leaderboard, explore, diff, submit, ground, play, merge, train],
    data: [download, check, egoexo, episodes, from_rig, draft, review, svag, svag_stats, generate],
}
for group, commands in _COMMANDS.items():
    for command in commands:
        group.command()(command)
app.add_typer(figure, name="figure")
app.add_typer(data, name="data")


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
            metavar="FILE_OR_MODULE",
            help="First import Python that registers your own benchmarks, data schemes, providers or question types.",
        ),
    ] = None,
) -> None:
    """Evaluate multimodal models that decide where to look."""
    for plugin in plugins or ():
        load_module(plugin.removeprefix("py:"))


def main(arguments: Sequence[str] | None = None) -> None:
    with plain_errors():
        app(arguments, prog_name="sate-gym")
