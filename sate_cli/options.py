"""The options that several commands share, and what they make of them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option
from typer.core import TyperCommand

from sate_gym.core.errors import SettingError, printable

if TYPE_CHECKING:
    from sate_agents import Config


class Command(TyperCommand):
    """A later flag overrides an earlier one. But someone who names two things to run or compare means both."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = [argument.partition("=")[0] for argument in args]
        for flag in (flag for parameter in self.params if not parameter.multiple for flag in parameter.opts):
            if flag in ("--policy", "--by", "--metric", "--baseline") and flags.count(flag) > 1:
                raise SettingError(f"{ctx.command_path} takes only one {flag}. Run it once for each.")
        return super().parse_args(ctx, args)


def option(panel: str, metavar: str | None, text: str, *flags: str) -> Any:
    """An option that `--help` lists under a heading of its own, below the few that a newcomer needs."""
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


QUESTIONS, MODEL, COST, SETTINGS = "Which questions", "How the model is asked", "Cost", "Any other setting"

RunFolder = Annotated[Path | None, Option(metavar="DIR", help="The run folder. By default, one under runs/.")]
Limit = Annotated[int | None, Option(metavar="N", help="Take only the first N questions.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]

Tasks = Annotated[list[str] | None, option(QUESTIONS, "NAME", "Keep only this task. Repeatable.", "--task")]
Datasets = Annotated[
    list[str] | None, option(QUESTIONS, "NAME", "SVAG: keep only this dataset. Repeatable.", "--dataset")
]
VideoNames = Annotated[
    list[str] | None, option(QUESTIONS, "NAME", "SVAG: keep only this video. Repeatable.", "--video")
]
SkipMissing = Annotated[
    bool,
    option(QUESTIONS, None, "Leave out whatever needs pictures, videos or boxes that are not there.", "--skip-missing"),
]
Videos = Annotated[Path | None, Option(metavar="DIR", help="SVAG: a folder with the videos under it.")]
VideoInfo = Annotated[
    list[Path] | None, Option(metavar="FILE", help="SVAG: the authors' list of the videos' lengths. Repeatable.")
]

ImageSize = Annotated[str | None, option(MODEL, "WxH", "The size of the views. 1280x720 for SATE.")]
MaxTurns = Annotated[int | None, option(MODEL, "N", "The turn limit. 8 by default.")]
BaseUrl = Annotated[str | None, option(MODEL, "URL", "The model's server, such as http://localhost:8000/v1.")]
Concurrency = Annotated[int | None, option(MODEL, "N", "How many requests to have in flight.")]

Prices = Annotated[str | None, option(COST, "IN,OUT", "The prices of a million tokens. A third is for cached ones.")]
Budget = Annotated[float | None, option(COST, "AMOUNT", "Stop when it has cost this much.")]

Configs = Annotated[list[str] | None, option(SETTINGS, "NAME", "A preset, or a file of settings. Repeatable.")]
Assignments = Annotated[list[str] | None, option(SETTINGS, "NAME=VALUE", "See docs/settings.md. Repeatable.", "--set")]


def config_of(options: Mapping[str, Any]) -> "Config":
    """The settings that a command's options give. A flag that is named like a setting wins over `--set`."""
    from sate_agents import Config, load_config
    from sate_gym.core.setting_files import parse_assignments

    flags = {**options, "skip_missing": options.get("skip_missing") or None}
    given = {name: value for name, value in flags.items() if name in Config.declared and value is not None}
    return load_config(options.get("config"), **parse_assignments(options.get("assignments") or []) | given)


@contextmanager
def interruptible(saved: str) -> Iterator[None]:
    """End quietly on Ctrl-C, and say what is `saved`."""
    try:
        yield
    except KeyboardInterrupt:
        tell(f"Interrupted. {saved}: run the same command again to resume.")
        raise Exit(130) from None


def tell(message: str) -> None:
    """Say something that is not a command's result, and so should stay out of a pipe."""
    print(printable(message), file=sys.stderr, flush=True)
