"""`sate-gym leaderboard`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import printable


def leaderboard(
    results: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]RUN...",
            help="Run folders, grids, bundles, or result folders of SATE-Bench's own code. NAME= names a row.",
        ),
    ],
    form: Annotated[
        str | None,
        Option(
            "--format", metavar="NAME", help="text, markdown, csv, latex or html. By default as --out ends, or text."
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of printing.")] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_RUN",
            help="What differences are taken against: by default the first ranked row. With --by, also a value.",
        ),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="SETTING", help="Compare along a setting, such as max_turns, blind or seed.")
    ] = None,
    passive: Annotated[
        list[str] | None, Option(metavar="RUN", help="SATE: the Passive run to use where several fit. Repeatable.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="The questions of results that came without a run.json, or in a bundle."),
    ] = None,
) -> None:
    """Compare runs in the benchmark's table, with paired differences. Only like runs are ranked together."""
    from sate_gym.runs.leaderboard import build_tables, choose_format, read_entries, render, write_leaderboard

    form = choose_format(form, out)
    tables = build_tables(read_entries(results, data), baseline, by=by, partners=passive or ())
    if out is None:
        sys.stdout.write(render(tables, form))
    else:
        print(printable(f"Wrote {write_leaderboard(tables, out, form)}."), file=sys.stderr)
