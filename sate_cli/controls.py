"""`sate-gym controls`: take a model through the controls of the SATE-Bench paper."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from sate_cli.options import (
    COST,
    MODEL,
    Assignments,
    BaseUrl,
    Budget,
    Concurrency,
    Configs,
    ImageSize,
    Limit,
    Prices,
    SkipMissing,
    config_of,
    interruptible,
    option,
    tell,
)
from sate_gym.core.errors import SateGymError, require


def controls(
    policy: Annotated[str, Option(metavar="SPEC", help="A model, such as openai:MODEL or hf:MODEL.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a run folder for each control, the tables and a figure.")],
    data: Annotated[
        str | None, Option(metavar="PATH", help="SATE-Bench's folder, or other data with both kinds of question.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="one-view, two-moves, gathered, video or confidence. Repeatable. By default all."),
    ] = None,
    limit: Limit = None,
    skip_missing: SkipMissing = False,
    prompt: Annotated[str | None, option(MODEL, "PATH", "As for eval.")] = None,
    image_size: ImageSize = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    prices: Prices = None,
    budget: Budget = None,
    estimate: Annotated[
        bool, option(COST, None, "Check everything and estimate the cost; call no model.", "--estimate")
    ] = False,
    config: Configs = None,
    assignments: Assignments = None,
) -> None:
    """Take a model through the paper's controls, and plot its calibration.

    Run the same command again to resume. A budget is for the whole folder.
    """
    whole = config_of(locals())
    from sate_agents.estimates import total
    from sate_agents.sate.controls import controls_tables, estimate_controls, run_controls
    from sate_gym.analysis.calibration import has_confidence, plot_calibration
    from sate_gym.runs.leaderboard import render, write_leaderboard

    require("matplotlib", "analysis")
    if estimate:
        left = estimate_controls(policy, data, out.expanduser(), only or (), limit, whole)
        print(f"Runs to do: {len(left)}. {total(left) if left else ''}".strip())
        return
    with interruptible("Finished episodes are saved"):
        results = run_controls(policy, data, out=out, only=only or (), limit=limit, config=whole)
    if unfinished := [result for result in results.values() if result.remaining]:
        raise SateGymError(f"The controls are not done. {unfinished[-1].shortfall}")
    if not all(result.complete for result in results.values()):
        raise SateGymError("Other ranks are still playing. When they have ended, run the command again.")
    sys.stdout.write("\n" + render(tables := controls_tables(results)))
    tell(f"Wrote {write_leaderboard(tables, out / 'controls.tex')}.")
    sure = results.get("confidence") or results.get("active")
    if sure and has_confidence(sure.folder):
        plot_calibration([sure.folder], figure := out.expanduser() / "calibration.pdf")
        tell(f"Wrote {figure}.")
    elif "confidence" in results:
        tell("The model stated no confidence that could be read, so there is no calibration to plot.")
