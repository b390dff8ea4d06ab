"""The `data` commands that fetch, check and make SATE's questions."""

import shlex
import sys
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_cli.options import (
    Assignments,
    BaseUrl,
    Budget,
    Concurrency,
    Configs,
    ImageSize,
    Limit,
    Prices,
    SkipMissing,
    Tasks,
    Videos,
    config_of,
    interruptible,
)
from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError, printable, quoted

_UNKNOWN = (
    'Other views may show an answer too, so "stopped too early" is an upper bound on these episodes. The cameras are '
    "in the order of their numbers, which may not be clockwise."
)


def download(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("SATE-Bench"),
    part: Annotated[
        str, Option(metavar="NAME", help="benchmark, train or all, each with the prompts; or prompts.")
    ] = "all",
    revision: Annotated[str | None, Option(metavar="COMMIT", help="An earlier state of the data set.")] = None,
) -> None:
    """Fetch SATE-Bench from the Hugging Face Hub, and its prompts from GitHub. Run it again to resume."""
    from sate_gym.sate.data import download as hub
    from sate_gym.sate.paper import wording

    if (part := part.lower()) not in (parts := [*hub.PARTS, "prompts"]):
        raise SettingError(f"--part must be one of {', '.join(parts)}, not {quoted(part)}.")
    if part != "prompts":
        print(hub.TERMS, file=sys.stderr)
        print(printable(f"Downloaded commit {hub.download(out, part, revision)} into {out}."))
        print(
            "The Ego-Exo4D frames are not in it. Rebuild them with `sate-gym data egoexo`, or give `eval` and `train` "
            "--skip-missing. `sate-gym data episodes` works without them."
        )
    print(printable(f"The authors' prompts, as of their commit {wording.COMMIT[:7]}, are in {wording.fetch(out)}."))


def check(
    path: Annotated[Path, Argument(metavar="PATH", help="SATE data as a folder or file, or an SVAG annotation file.")],
    videos: Videos = None,
    quick: Annotated[bool, Option("--quick", help="Look only at headers and lengths; decode nothing.")] = False,
) -> None:
    """Say what is missing or damaged in SATE or SVAG data."""
    from sate_gym.sate.data.check import sate_checks
    from sate_gym.svag.data.published import is_svag_file
    from sate_gym.svag.data.source import check_svag

    path, faulty = path.expanduser(), 0
    is_svag = videos is not None or is_svag_file(path)
    for check_file in [partial(check_svag, path, videos, not quick)] if is_svag else sate_checks(path, not quick):
        try:
            print(printable(f"ok: {check_file()}"), flush=True)
        except DataError as error:
            faulty += 1
            print(printable(f"FAULTY: {error}"), flush=True)
    if faulty:
        raise SateGymError(f"{faulty} of the files cannot be used as they are.")


def egoexo(
    manifests: Annotated[
        list[Path], Argument(metavar="MANIFEST...", help="benchmark_frames.json or train_frames.json, or both.")
    ],
    data: Annotated[Path, Option(metavar="DIR", help="SATE-Bench's root.")] = Path("SATE-Bench"),
    root: Annotated[Path, Option("--egoexo", metavar="DIR", help="Where Ego-Exo4D is, or will be.")] = Path("egoexo"),
    takes: Annotated[Path | None, Option(metavar="FILE", help="Ego-Exo4D's takes.json, if not in that folder.")] = None,
) -> None:
    """Rebuild the Ego-Exo4D frames, and print the command that downloads just the takes still needed."""
    from rich.console import Console
    from rich.progress import track

    from sate_gym.sate.data import download as frames_of

    listed = [frame for manifest in manifests for frame in frames_of.read_manifest(manifest, data)]
    by_video = defaultdict(list)
    for frame in frames_of.still_needed(listed):
        by_video[frames_of.find_video(root, frame)].append(frame)
    waiting, problems = by_video.pop(None, []), []
    for video, frames in track(by_video.items(), "Rebuilding", console=Console(stderr=True), disable=not by_video):
        try:
            frames_of.rebuild(video, frames)  # type: ignore[arg-type]
        except DataError as error:
            problems.append(str(error))
    print(f"{len(listed) - len(frames_of.still_needed(listed)):,} of {len(listed):,} frames are in place.")
    if waiting:
        names, takes = sorted({frame.take for frame in waiting}), takes or root / "takes.json"
        print(f"The others need {len(names):,} takes. With the licence from ego-exo4d-data.org, run:\n")
        if takes.exists():
            print(printable(frames_of.download_command(names, takes, root)))
        else:
            print(printable(shlex.join(["egoexo", "-o", str(root), "--parts", "metadata"])))
            print("\nThat fetches takes.json, which gives the takes' ids.")
        print("\nThen run this command again.")
    if problems:
        raise DataError("Some videos could not be used.", problems)


def episodes(
    path: Annotated[Path, Argument(metavar="SATE_BENCH", help="SATE-Bench's root, or its train folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets train/ and val/, each usable as --data.")],
    at_once: Annotated[
        float, Option(metavar="SHARE", help="The share that starts at the view known to show the answer.")
    ] = 0.25,
    val_share: Annotated[float, Option(metavar="SHARE", help="The share of sequences to hold out.")] = 0.1,
    seed: Annotated[int, Option(metavar="N", help="Decides the split and the first views.")] = 0,
) -> None:
    """Make whole Active episodes from the rings inside SATE-Bench's training set."""
    from sate_gym.sate.data.episodes import LEFT_OUT, MISSING_FRAMES, build_episodes

    counts = build_episodes(path, out, at_once=at_once, val_share=val_share, seed=seed)
    made = sum(counts.episodes.values())
    lines = [
        f"Made {made:,} episodes from {counts.rows:,} rows. {at_once:.0%} start at the view that shows the answer."
    ]
    lines += [
        f"  {out / split}: {count:,} episodes on {counts.rings[split]:,} rings, "
        f"from {len(counts.sequences[split]):,} of the sequences"
        for split, count in counts.episodes.items()
        if count
    ]
    if counts.left_out:
        lines.append(f"Left out {counts.rows - made:,} rows (see {out / LEFT_OUT}), each because:")
        lines += [f"  {count:>7,}  {reason}" for reason, count in counts.left_out.items()]
    if MISSING_FRAMES in counts.left_out:
        lines.append(
            "To add the Ego-Exo4D rings, rebuild their frames with `sate-gym data egoexo`, and run this again."
        )
    train = ["sate-gym", "train", "--recipe", "real-episodes", "--data", str(out / "train"), "--out", "runs/real"]
    print(printable("\n".join([*lines, _UNKNOWN, f"To train on them: {shlex.join(train)}"])))
    if val_share and not counts.episodes["val"]:
        message = "All the episodes come from one sequence, so there is no val/ to hold out. Validate on other data."
        warnings.warn(message, SateGymWarning, stacklevel=1)


def from_rig(
    rig: Annotated[Path, Argument(metavar="RIG_DIR", help="One video, picture or picture folder for each camera.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the rings.")],
    frames: Annotated[str, Option(metavar="N,N", help="The instants to take, as frame numbers from 0.")] = "0",
    order: Annotated[str | None, Option(metavar="NAME,NAME", help="The cameras, clockwise seen from above.")] = None,
    positions: Annotated[
        Path | None,
        Option(
            "--positions",
            "--calibration",
            metavar="FILE",
            help="A calibration from Qualisys, Anipose, Pose2Sim, EasyMocap, CMU Panoptic, nerfstudio or COLMAP, or a "
            "JSON or CSV list of positions. By default, the calibration in RIG_DIR.",
        ),
    ] = None,
    up: Annotated[
        str | None,
        Option(metavar="AXIS", help="The vertical axis, such as z or -y. By default it is worked out, or else z."),
    ] = None,
    fps: Annotated[
        str | None, Option(metavar="NAME=RATE,…", help="Frame rates, for folders of pictures taken at different ones.")
    ] = None,
) -> None:
    """Make rings from synchronized cameras, with question files to fill in."""
    from sate_gym.sate.data import rig as rigs

    try:
        numbers = [int(number) for number in frames.split(",")]
    except ValueError:
        raise SettingError(f"--frames takes whole numbers, as in 0,30,60, not {quoted(frames)}.") from None
    names = order.split(",") if order else None
    try:
        rates = {name: float(rate) for name, rate in (pair.split("=") for pair in fps.split(","))} if fps else None
    except ValueError:
        raise SettingError(f"--fps takes a rate for each camera, as in a=30,b=59.94, not {quoted(fps)}.") from None
    rings = rigs.from_rig(rig.expanduser(), out, numbers, order=names, positions=positions, up=up, fps=rates)
    print(printable(f"Clockwise from above: {', '.join(rings.order)}"))
    print(printable(f"Wrote {len(rings.scenes):,} rings. Fill in the questions, options and answers in:"))
    for file in rings.question_files:
        print(printable(f"  {file}"))
    draft = shlex.join(["sate-gym", "data", "draft", str(out), "--policy", "SPEC", "--out", f"{out}-drafts"])
    print(printable(f"Or have a model write them: {draft}"))


def draft(
    data: Annotated[str, Argument(metavar="DATA", help="Rings from `from-rig`, or any Active questions to measure.")],
    policy: Annotated[
        str, Option("--policy", "--model", metavar="SPEC", help="A chat model, such as openai:MODEL or hf:MODEL.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Gets the question files, and review.csv.")],
    per_ring: Annotated[int, Option(metavar="N", help="Questions to ask for about each ring that has none.")] = 5,
    measure_only: Annotated[bool, Option("--measure-only", help="Write nothing; measure existing questions.")] = False,
    rewrite: Annotated[bool, Option("--rewrite", help="Ignore existing questions, and write new ones.")] = False,
    split: Annotated[str | None, Option(metavar="NAME", help="train, val or test, for the new questions.")] = None,
    tasks: Tasks = None,
    repeats: Annotated[
        int, Option(metavar="N", help="An answer counts if it is right in this many orders of the options.")
    ] = 2,
    every_set: Annotated[
        int, Option(metavar="N", help="Try every set of up to N views, even if a smaller one suffices.")
    ] = 1,
    template: Annotated[Path | None, Option(metavar="FILE", help="Your own request for a question, in Jinja.")] = None,
    limit: Limit = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the topics, the options' order and the first views.")] = 0,
    skip_missing: SkipMissing = False,
    image_size: ImageSize = None,
    concurrency: Concurrency = None,
    base_url: BaseUrl = None,
    prices: Prices = None,
    budget: Budget = None,
    config: Configs = None,
    assignments: Assignments = None,
) -> None:
    """Have a model write questions about rings, and measure which views answer them.

    Run the same command again to resume.
    """
    whole = config_of(locals())
    from sate_agents.drafting import draft_questions
    from sate_gym.sate.data.drafts import SHEET

    with interruptible("The replies so far are saved"):
        result = draft_questions(
            policy,
            data,
            out,
            per_ring=0 if measure_only else per_ring,
            rewrite=rewrite,
            split=split and split.lower(),
            repeats=repeats,
            every_set=every_set,
            template=template,
            limit=limit,
            seed=seed,
            config=whole,
        )
    total = result.kept + sum(result.dropped.values())
    lines = [f"Kept {result.kept:,} of {total:,} model-labelled questions in {out}."]
    lines += [f"  {count:>6,} dropped because {reason}" for reason, count in result.dropped.items()]
    cost = "" if result.cost is None else f", costing {result.cost:,.2f}"
    lines.append(f"Tokens: {result.usage.input_tokens:,} in and {result.usage.output_tokens:,} out{cost}.")
    lines.append(
        f"To review them, edit {out / SHEET}, then run: {shlex.join(['sate-gym', 'data', 'review', str(out)])}"
    )
    print(printable("\n".join(lines)))
    if result.remaining:
        raise SateGymError(
            f"{result.remaining:,} rings or questions are still to be done, because {result.stopped}.\n"
            "Run the same command again to resume."
        )


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of `data draft`.")],
    sheet: Annotated[Path | None, Option(metavar="FILE", help="The edited CSV, if it is not DIR/review.csv.")] = None,
) -> None:
    """Read the edited review.csv back into the question files."""
    from sate_gym.sate.data.drafts import read_review

    counts = read_review(folder.expanduser(), sheet)
    print(
        printable(
            f"Kept {counts.kept:,} questions in {folder}, {counts.edited:,} of them edited. Dropped {counts.dropped:,}."
        )
    )


def generate(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    count: Annotated[int, Option(metavar="N", help="Benchmark questions, each in Active and Passive form.")],
    seed: Annotated[int, Option(metavar="N", help="Each seed gives other scenes.")] = 0,
    level: Annotated[str, Option(metavar="NAME", help="easy, normal, hard, search or lifelike.")] = "normal",
    split: Annotated[str, Option(metavar="NAME", help="Of the benchmark part: train, val or test.")] = "test",
    at_once: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share answerable from the first view; by default the level's own."),
    ] = None,
    image_size: Annotated[str, Option(metavar="WxH", help="Of every picture.")] = "1280x720",
    train_rows: Annotated[
        int | None, Option(metavar="N", help="Single-view rows; as many as --count by default. A tenth more go to val.")
    ] = None,
    demonstrations: Annotated[
        bool, Option("--demonstrations", help="Also write --count oracle episodes, for supervised training.")
    ] = False,
    types: Annotated[
        str | None, Option(metavar="A+B", help="Question types to ask instead of the level's own; see --plugin.")
    ] = None,
) -> None:
    """Write generated scenes and questions in SATE-Bench's layout."""
    from rich.console import Console
    from rich.progress import Progress

    from sate_gym.core import arguments
    from sate_gym.worlds.export import MAX_COUNT, Order, export
    from sate_gym.worlds.levels import LEVELS, SPLITS
    from sate_gym.worlds.source import parse_spec

    for flag, value, choices in (("--level", level, tuple(LEVELS)), ("--split", split, SPLITS)):
        if value.lower() not in choices:
            raise SettingError(f"{flag} must be one of {', '.join(choices)}, not {quoted(value)}.")
    try:
        size = arguments.width_and_height(image_size)
    except ValueError as error:
        raise SettingError(f"--image-size cannot be {quoted(image_size)}: {error}.") from None
    arguments.whole_number("--seed", seed, 0, 2**63 - 1)
    arguments.whole_number("--count", count, 1, MAX_COUNT)
    rows = count if train_rows is None else arguments.whole_number("--train-rows", train_rows, 0, MAX_COUNT)
    given = {"seed": seed, "at_once": None if at_once is None else f"{at_once:g}", "types": types}
    query = "&".join(f"{name}={value}" for name, value in given.items() if value is not None)
    order = Order(
        spec=parse_spec(f"generated:{level}/{split}?{query}"),
        size=arguments.image_size(size),
        questions=count,
        train_rows=rows,
        val_rows=-(-rows // 10),
        demonstrations=count if demonstrations else 0,
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar, done = progress.add_task("Generating", total=order.total), 0

        def advance() -> None:
            nonlocal done
            done += 1
            progress.advance(bar)
            if not console.is_terminal and done % 100 == 0:
                console.print(f"Generated {done:,} of {order.total:,} records", highlight=False)

        export(order, out.expanduser(), advance)
    print(
        f"Wrote {printable(str(out))}. Questions: {count:,}; training rows: {rows:,}; validation rows: "
        f"{order.val_rows:,}; demonstrations: {order.demonstrations:,}.\n"
        f"The scenes are generated ({order.spec}), and are not SATE-Bench."
    )
