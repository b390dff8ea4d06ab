"""`sate-gym ground`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import printable

_LISTED = 20


def ground(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video file, or a folder of its frames.")],
    sentence: Annotated[str, Argument(metavar="SENTENCE", help='The action, such as "A dog jumps".')],
    policy: Annotated[
        str, Option(metavar="SPEC", help="A model such as openai:MODEL, track:SPEC, track:ranked or track:all.")
    ],
    out: Annotated[Path, Option(metavar="FILE.mp4", help="The video with boxes and a timeline.")],
    tracks: Annotated[
        Path | None,
        Option(metavar="FILE", help="The tracks, as .json or MOTChallenge .txt. By default, JSON beside the video."),
    ] = None,
    run: Annotated[Path | None, Option(metavar="DIR", help="Keep the run, with the model's replies.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides all that is random in the policy.")] = 0,
    base_url: Annotated[str | None, Option(metavar="URL", help="The server, such as http://localhost:8000/v1.")] = None,
    config: Annotated[
        list[str] | None, Option(metavar="NAME_OR_FILE", help="A preset, such as svag-crowds, or a file. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. Repeatable.")
    ] = None,
) -> None:
    """Find who does an action in one video, and when. No annotation file is needed."""
    from sate_agents.svag import ground as grounding
    from sate_gym.core.setting_files import parse_assignments
    from sate_gym.svag.drawing import check_places, write_answer

    video, out = video.expanduser(), out.expanduser()
    tracks = (tracks or out.parent / f"{out.stem}.json").expanduser()
    check_places(out, tracks, video)
    settings = parse_assignments(assignments or []) | ({"base_url": base_url} if base_url else {})
    print(printable(f"Searching {video}."), file=sys.stderr)
    answer = grounding.ground(video, sentence, policy, run=run, seed=seed, config=config, **settings)
    for track in answer.tracks[:_LISTED]:
        windows = ("{:.0f} to {:.0f} (score {:.2f})".format(*window) for window in track.frame_windows[:5])
        print(f"Object {track.track_id}: frames {', '.join(windows)}")
    if len(answer.tracks) > _LISTED or not answer.tracks:
        print(f"{len(answer.tracks):,} objects in all." if answer.tracks else "Nothing was found that does this.")
    with closing(grounding.open_footage(video).open()) as footage:
        write_answer(answer, footage, out, tracks)
    print(printable(f"Wrote {out} and {tracks}."), file=sys.stderr)
