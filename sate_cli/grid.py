"""`sate-gym grid`."""

import inspect
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sate_cli.evaluate import config_of, evaluate, interruptible
from sate_gym.core.errors import SateGymError, SettingError, printable, quoted


def grid(
    policies: Annotated[list[str], Option("--policy", metavar="SPEC", help="As for eval. Repeatable.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a run folder for each combination.")],
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B,...", help="The values to try of a setting, env or data. null leaves it out. Repeatable."
        ),
    ] = None,
    seeds: Annotated[str, Option(metavar="N,N,...", help="The policies' seeds.")] = "0",
    **options: Any,
) -> None:
    """Run every combination of policies, settings and seeds. Run the same command again to resume.

    The other options are those of eval, and hold for every run. A budget is for the whole grid.
    """
    from sate_agents.grid import estimate_grid, evaluate_grid, plan_grid

    if not re.fullmatch(r"\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*\s*", seeds):
        raise SettingError(f"--seeds takes whole numbers, as in --seeds 0,1,2, not {quoted(seeds)}.")
    numbers, axes, config = [int(seed) for seed in seeds.split(",")], _axes(vary or []), config_of(options)
    env, data, limit = options["env"], options["data"], options["limit"]
    cells = plan_grid(policies, env, data, axes, numbers, config)
    if options["estimate"]:
        print(f"{len(cells):,} runs. {estimate_grid(cells, limit)}")
        return
    with interruptible():
        results = evaluate_grid(policies, env, data, out=out, vary=axes, seeds=numbers, limit=limit, config=config)
    if unfinished := [result for result in results if result.remaining]:
        left = len(unfinished) + len(cells) - len(results)
        raise SateGymError(f"{left:,} of the grid's {len(cells):,} runs are not done. {unfinished[-1].shortfall}")
    along = [word for name in axes if name not in ("env", "data") for word in ("--by", name)][:2]
    command = shlex.join(["sate-gym", "leaderboard", str(out), *along])
    print(printable(f"All {len(cells):,} runs are done. Compare them with: {command}"), file=sys.stderr)


def _axes(given: list[str]) -> dict[str, list[Any]]:
    from sate_gym.core.setting_files import parse_value

    axes: dict[str, list[Any]] = {}
    for assignment in given:
        name, _, text = assignment.partition("=")
        listed = parse_value(f"[{text}]") if re.search(r"[\[{\"']", text) else None
        values = listed if isinstance(listed, list) else [parse_value(piece.strip()) for piece in text.split(",")]
        if not name.strip() or not all(piece.strip() for piece in text.split(",")):
            raise SettingError(
                f"--vary takes a setting and its values, as in max_turns=1,2,4, not {quoted(assignment)}."
            )
        axes.setdefault(name.strip(), []).extend(values)
    return axes


def _take_options_of_eval() -> None:
    own = [*inspect.signature(grid).parameters.values()][:-1]
    shared = [p for p in inspect.signature(evaluate).parameters.values() if p.name not in ("policy", "out", "seed")]
    grid.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    grid.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}


_take_options_of_eval()
