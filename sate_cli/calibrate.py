"""`sate-gym calibrate`: choose the threshold of `seek:` for a model."""

from typing import Annotated

from typer import Option

from sate_cli.options import (
    Assignments,
    BaseUrl,
    Budget,
    Configs,
    Limit,
    Prices,
    RunFolder,
    SkipMissing,
    config_of,
    interruptible,
)
from sate_gym.core.errors import SateGymError, SettingError, quoted


def calibrate(
    policy: Annotated[str, Option(metavar="SPEC", help="seek: and a model, such as seek:hf:MODEL.")],
    data: Annotated[list[str], Option(metavar="PATH", help="Validation questions, never those that you will report.")],
    limit: Limit = None,
    out: RunFolder = None,
    skip_missing: SkipMissing = False,
    base_url: BaseUrl = None,
    prices: Prices = None,
    budget: Budget = None,
    config: Configs = None,
    assignments: Assignments = None,
) -> None:
    """Choose the threshold of seek: for a model.

    The model judges every view once, and each threshold is tried on those scores. Run the same command again to resume.
    """
    whole = config_of(locals())
    from sate_agents import evaluate
    from sate_agents.sate.calibration import Survey
    from sate_gym.core.tables import aligned
    from sate_gym.runs.run import Run
    from sate_gym.sate.results.benchmark import IMPOSING

    if not policy.strip().lower().startswith("seek:"):
        raise SettingError(f"calibrate takes seek:MODEL, such as seek:hf:NAME, and not {quoted(policy)}.")
    for name in ("seek_threshold", *IMPOSING, "blind"):
        if whole.given.get(name):
            raise SettingError(f"calibrate shows the model every view, and tries every threshold. Leave {name} out.")
    with interruptible("Finished episodes are saved"):
        result = evaluate(policy, data=data, out=out, limit=limit, config=whole, seek_threshold=1)
    if result.remaining or not result.complete:
        raise SateGymError(result.shortfall or "Other ranks are still playing. The last to finish shows the threshold.")
    survey = Survey(Run(result.folder))
    best = survey.best_threshold()
    ways = {f"fixed_views={views}": survey.fixed(views) for views in range(1, survey.most_views + 1)}
    ways |= {f"seek_threshold={one:g}": survey.stops(one) for one in sorted({best, 0.1, 0.3, 0.5, 0.7, 0.9})}
    rows = [[name, *(f"{figure:.3f}" for figure in survey.figures(steps))] for name, steps in ways.items()]
    print("", *aligned([["", "reward", "right", "steps"], *rows]), sep="\n")
    print(f"\nUse --set seek_threshold={best:g}. It was chosen on these questions, so report its figures on others.")
