"""The `sate-gym` command. Each subcommand is thin, and imports what it needs only when it runs."""

import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import sate_gym
from sate_gym.cli.evaluate import evaluate
from sate_gym.cli.generate import generate
from sate_gym.cli.score import score
from sate_gym.cli.submit import submit
from sate_gym.errors import SateGymError, SateGymWarning, printable

# Tracebacks stay plain: pretty ones print local variables, and those may hold keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
data = typer.Typer(no_args_is_help=True, help="Make data sets.")
app.command("eval")(evaluate)
app.command()(score)
app.command()(submit)
data.command()(generate)
app.add_typer(data, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sate-gym {sate_gym.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Evaluate multimodal models that decide where to look."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Errors that the user can put right are printed without a traceback."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, SateGymWarning):
            print(printable(f"Warning: {message}"), file=sys.stderr)
        else:
            show_other(message, category, *rest, **named)

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Job schedulers and torchrun stop a process with SIGTERM, which should save as much as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            app(arguments, prog_name="sate-gym")
    except SateGymError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
