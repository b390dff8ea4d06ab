"""The commands that make runs: `eval`, `grid`, `play` and `merge`."""

import inspect
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sate_cli.options import (
    COST,
    MODEL,
    SETTINGS,
    Assignments,
    BaseUrl,
    Budget,
    Concurrency,
    Configs,
    Datasets,
    ImageSize,
    Limit,
    MaxTurns,
    Prices,
    RunFolder,
    SkipMissing,
    Tasks,
    VideoNames,
    Videos,
    config_of,
    interruptible,
    option,
    tell,
)
from sate_gym.core.errors import SateGymError, SettingError, quoted

_LOCAL = "For hf: models"
_SAVED = "Finished episodes are saved"


def evaluate(
    policy: Annotated[
        str,
        Option(
            metavar="SPEC",
            help="A model, such as hf:MODEL, openai:MODEL, gemini:MODEL or vllm:MODEL; seek: before a model, to make "
            "it look for the answer; a baseline (random, oracle, sweep, never-move, fixed:K); or py:FILE:NAME. "
            "For SVAG, also track:MODEL, track:ranked and track:all.",
        ),
    ],
    env: Annotated[
        str,
        Option(metavar="ID", help="SATE-Active-v0, SATE-Passive-v0, SVAG-Grounding-v0, or py:FILE:ID for your own."),
    ] = "SATE-Active-v0",
    data: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="SATE-Bench's folder, a question or annotation file, generated:LEVEL/SPLIT or py:FILE:NAME. "
            "Repeat it for a mixture, with weights as in PATH@3. By default, generated:normal/test.",
        ),
    ] = None,
    videos: Videos = None,
    limit: Limit = None,
    out: RunFolder = None,
    tasks: Tasks = None,
    datasets: Datasets = None,
    video_names: VideoNames = None,
    skip_missing: SkipMissing = False,
    prompt: Annotated[
        str | None,
        option(
            MODEL,
            "PATH",
            "letter, think, a template, or the SATE-Bench authors' prompts.py or clone. "
            "By default theirs on their questions, and else letter.",
        ),
    ] = None,
    parser: Annotated[
        str | None,
        option(
            MODEL, "RULE", "How replies are read: careful, official or official-grpo. By default as the prompt implies."
        ),
    ] = None,
    image_size: ImageSize = None,
    max_turns: MaxTurns = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    decoding: Annotated[
        str | None, option(_LOCAL, "HOW", "generate text (default), or choose the likeliest legal letter.")
    ] = None,
    model_image_size: Annotated[
        int | None, option(_LOCAL, "N", "The longest side that the model's processor gives a view or tile.")
    ] = None,
    image_splitting: Annotated[
        bool | None, option(_LOCAL, None, "Split views into tiles. By default, only on a GPU.")
    ] = None,
    prices: Prices = None,
    budget: Budget = None,
    estimate: Annotated[
        bool, option(COST, None, "Check everything and estimate the cost; call no model.", "--estimate")
    ] = False,
    config: Configs = None,
    assignments: Assignments = None,
    seed: Annotated[int, option(SETTINGS, "N", "Decides all that is random in policies.")] = 0,
    wrappers: Annotated[
        list[str] | None,
        option(SETTINGS, "py:FILE:NAME", "Wrap the environment, the first innermost. Repeatable.", "--wrapper"),
    ] = None,
) -> None:
    """Run a policy and score it.

    Run the same command again to resume.
    """
    whole = config_of(locals())
    import sate_agents

    if estimate:
        print(sate_agents.estimate(policy, env, data, limit=limit, config=whole))
        return
    with interruptible(_SAVED):
        result = sate_agents.evaluate(policy, env, data, out=out, limit=limit, seed=seed, config=whole)
    if result.remaining:
        raise SateGymError(result.shortfall)


def grid(
    out: Annotated[Path, Option(metavar="DIR", help="Gets a run folder for each combination.")],
    policies: Annotated[list[str] | None, Option("--policy", metavar="SPEC", help="As for eval. Repeatable.")] = None,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_FILE",
            help="Train for each combination, and evaluate that on --data. --vary and --set are then the recipe's.",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B,...", help="The values to try of a setting, env or data. null leaves it out. Repeatable."
        ),
    ] = None,
    seeds: Annotated[str, Option(metavar="N,N,...", help="The policies' seeds.")] = "0",
    **options: Any,
) -> None:
    """Run every combination of policies, settings and seeds.

    Run the same command again to resume. The options of eval hold for every run. A budget is for the whole grid.
    """
    from sate_agents.grid import estimate_grid, evaluate_grid, plan_grid

    if not re.fullmatch(r"\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*\s*", seeds):
        raise SettingError(f"--seeds takes whole numbers, as in --seeds 0,1,2, not {quoted(seeds)}.")
    numbers, axes = [int(seed) for seed in seeds.split(",")], _axes(vary or [])
    env, data, limit = options["env"], options["data"], options["limit"]
    if recipe:
        results = _trainings(recipe, policies or [], out, axes, numbers, options)
    elif policies:
        cells = plan_grid(policies, env, data, axes, numbers, config := config_of(options))
        if options["estimate"]:
            print(f"{len(cells):,} runs. {estimate_grid(cells, limit)}")
            return
        with interruptible(_SAVED):
            results = evaluate_grid(policies, env, data, out=out, vary=axes, seeds=numbers, limit=limit, config=config)
    else:
        raise SettingError("Give --policy for what to evaluate, or --recipe for what to train.")
    if unfinished := [result for result in results if result.remaining]:
        left = (
            "Some of the grid's"
            if recipe
            else f"{len(unfinished) + len(cells) - len(results):,} of the grid's {len(cells):,}"
        )
        raise SateGymError(f"{left} runs are not done. {unfinished[-1].shortfall}")
    along = [word for name in axes if name not in ("env", "data") for word in ("--by", "train." * bool(recipe) + name)]
    command = shlex.join(["sate-gym", "leaderboard", str(out), *along[:2]])
    tell(f"All {len(results):,} runs are done. Compare them with: {command}")


def _trainings(
    recipe: str, policies: list[str], out: Path, axes: dict[str, list[Any]], seeds: list[int], options: dict[str, Any]
) -> list[Any]:
    """Any policies come last and once each, as what the checkpoints are held against."""
    from sate_agents.grid import estimate_grid, plan_grid, play_cells
    from sate_gym.core.setting_files import parse_assignments
    from train_grpo.grid import train_grid

    if options["estimate"] or not options["data"]:
        raise SettingError("--recipe needs --data to evaluate on, and has no --estimate. See `train --dry-run`.")
    config, data, limit = config_of(options | {"assignments": None}), options["data"], options["limit"]
    envs, vary = axes.get("env") or [options["env"]], {name: one for name, one in axes.items() if name != "env"}
    cells = plan_grid(policies, envs[0], data, {"env": envs}, seeds[:1], config) if policies else []
    if cells:
        estimate_grid(cells, limit)  # finds a fault now, and not after the trainings
    overrides = parse_assignments(options["assignments"] or [])
    with interruptible("Checkpoints and finished episodes are saved"):
        results = train_grid(
            recipe, data, out=out, vary=vary, seeds=seeds, envs=envs, overrides=overrides, limit=limit, config=config
        )
        return results + (play_cells(cells, out.expanduser(), limit, True) if cells else [])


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
        if listed is None and _may_have_decimal_commas(text):
            raise SettingError(
                f"--vary {assignment} is ambiguous: a comma separates the values. Write decimals with a point and "
                "thousands without a mark, as in 0.1,0.2 or 1000,2000, and each value once."
            )
        axes.setdefault(name.strip(), []).extend(values)
    return axes


def _may_have_decimal_commas(text: str) -> bool:
    """As in `0,1, 0,2`, `0,1,0,2` and `0,05`."""
    if not re.search(r"\d,\d", text) or not re.fullmatch(r"[-+\d\s,;]+", text):
        return False
    pieces = text.strip().split(",")
    return len(set(pieces)) < len(pieces) or bool(re.search(r"[\s;]|,0\d", text.strip()))


def _take_options_of_eval() -> None:
    own = [*inspect.signature(grid).parameters.values()][:-1]
    shared = [p for p in inspect.signature(evaluate).parameters.values() if p.name not in ("policy", "out", "seed")]
    grid.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    grid.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}


_take_options_of_eval()


def play(
    env: Annotated[str, Option(metavar="ID", help="SATE-Active-v0 or SATE-Passive-v0.")] = "SATE-Active-v0",
    data: Annotated[
        str, Option(metavar="PATH", help="SATE-Bench's folder, a question file, or generated:LEVEL/SPLIT.")
    ] = "generated:normal/test",
    out: RunFolder = None,
    limit: Limit = None,
    player: Annotated[str, Option(metavar="NAME", help="Keeps different people's runs apart.")] = "",
    feedback: Annotated[
        bool, Option("--feedback", help="Practise on generated scenes, and see the answer after each question.")
    ] = False,
    part: Annotated[
        int,
        Option(metavar="N", help="Which questions to play. A part shows a recording once; give each player another."),
    ] = 1,
    repeat_scenes: Annotated[
        bool, Option("--repeat-scenes", help="Play all the questions in order, though scenes then come again.")
    ] = False,
    tasks: Tasks = None,
    skip_missing: SkipMissing = False,
    image_size: Annotated[str | None, Option(metavar="WxH", help="The size of the views. 1280x720 by default.")] = None,
    max_turns: Annotated[int | None, Option(metavar="N", help="The turn limit. 8 by default.")] = None,
    port: Annotated[int, Option(metavar="N", help="On 127.0.0.1. By default, any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Play SATE yourself in a browser, for a human baseline.

    Run the same command again to resume.
    """
    from sate_agents.play import open_in_browser, play
    from sate_gym.runs.results import print_results
    from sate_gym.runs.stored import read_manifest

    def announce(address: str) -> None:
        tell(f"Play at {address}\nEvery move is saved. Ctrl-C stops.")
        if browser:
            open_in_browser(address)

    flags = {"tasks": tasks, "skip_missing": skip_missing or None, "image_size": image_size, "max_turns": max_turns}
    settings = {name: value for name, value in flags.items() if value is not None}
    with interruptible("Every move is saved"):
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
    if result.complete:
        print_results(result.metrics)
    left = f" Questions left: {result.remaining:,}. Run the same command again to resume." * bool(result.remaining)
    parts = read_manifest(result.folder).policy_settings.get("parts", 1)
    others = f" It is part {part} of {parts}; `sate-gym merge` joins the parts that people have played." * (parts > 1)
    practice = " It is practice on generated scenes. Leave --feedback out for the real run." * feedback
    tell(f"The run is in {result.folder}.{left}{others}{practice}")


def merge(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs of `sate-gym play`, one for each part.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the merged run.")],
) -> None:
    """Join several people's runs into one human baseline."""
    from sate_gym.runs.results import print_results
    from sate_gym.sate.results.human_runs import merge_players

    print_results(merge_players(runs, out))
