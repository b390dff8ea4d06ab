"""What SVAG-Bench's published files do not state: their kind, dataset and split, and how they number frames."""

import re
from pathlib import Path
from typing import Literal

from sate_gym.metrics.official import DATASETS
from sate_gym.svag.data.videos import video_key

Kind = Literal["queries", "rows", "lines", "predicted lines", "video info"]

_SIGNS: list[tuple[Kind, list[bytes]]] = [
    ("queries", [rb'"queries"\s*:', rb'"query_id"\s*:']),
    ("predicted lines", [rb'"pred_relevant_windows"\s*:']),
    ("rows", [rb'(?:^|[\n\r,;\t|"\xbf\xfe\xff]) {0,9}language[ _]?query {0,9}"? {0,9}(?:$|[\n\r,;\t|:])']),
    ("lines", [rb'"qid"\s*:', rb'"vid"\s*:']),
    ("video info", [rb'"file_name"\s*:', rb'"length"\s*:']),
    ("queries", [rb'^PK|"(?:query_id|video_name)"\s*:']),
]

FIRST_VALIDATION_ID = {"OVIS": 5095, "MOT17": 782, "MOT20": 810}
"""Each dataset's queries are numbered from 1 in order of appearance, with the training split first."""

_VIDEO_NAMES = {"OVIS": r"[0-9a-f]{8}", "MOT17": r"mot17-.*", "MOT20": r"mot20-.*"}
_VALIDATION_NAMES = """
    mot17-01 mot17-03 mot17-06 mot17-07 mot17-08 mot17-12 mot17-14 mot20-03 mot20-05
    012b09a0 0299d8d6 06eb2803 0d0030a7 1123fd76 1220b722 15e09c8c 15e281a9 1806a28d 19615388 1a4b95d3 1aa4e7f6
    1b664206 1ef6cb7b 1f17cd7c 2112a80d 257cca89 2a02f752 2a19d8a2 2ab06287 2b6e117d 2b827e3a 2b84174e 2bd72d60
    2c22cd4e 2ca20519 2cc7839e 2d0f3000 2d802cb8 30446667 3054dbaf 35dff164 39f0d139 3c4f150c 3c5e3be8 3d04522a
    3d8b1ee0 4027a35b 429d96d4 435d99e0 44a4d836 454c7bb5 47deb8aa 48cd08af 4d63d7df 4d6a99ec 505ed57c 5251dbb9
    53083e88 567bfc5a 5834b092 6073aa21 61d3043e 6312935f 63263f3f 68d9fb6a 69398c01 6976cf19 6a47103e 6a6547d7
    6c88a53b 71d35513 7223bf62 75a8cadb 768c5810 7a8cfc91 7e52df6a 817263d6 86b8e4ec 8b935b9f 9069547d 90d7f538
    9323c19c 95718597 957c33a7 95a50b7d 97f5bbc8 9b318a9c 9ed568e9 a10de0fc a16e9661 a42fcfa9 a5249886 a74b52eb
    a87bbd47 aa8df541 aa925437 aaa8bd16 ac8ecb27 af48b2f9 b643add8 b692e3cb b7b9f632 b87840e1 b8e00b22 b97c4e2b
    ba5644c3 bd34e772 c29ce49d c34989e3 c4ecad66 c4fd77f2 c587e43b c705c014 c7543b31 c7b07fea c89239d8 c9a2645e
    c9dfbd0c ca440c64 caf53839 cfe04aff cfff47c3 d084134f d0a07d68 d26036cd d33e1c97 d3ba30b3 d41a62d4 d4f4cf55
    d501f685 d50fa72e e0a22a9b e3d901dd e568ca41 e78253f1 e7ef3b9d ebd1dbad ec6fd219 ed5ec3c5 ed82ce50 ef81cd52
    f10e23dd f326bfb7 f4b271d4 f6cdaca7 f9bee2e2 fb4a7958 fb57abac ff64095e
"""
_VALIDATION_VIDEOS = frozenset(_VALIDATION_NAMES.split())

# The annotators went by the numbers in the pictures' names, which start late or skip in four OVIS videos. Each pair
# is the number from which a shift applies, and the shift. The leaderboard's scorer knows the validation ones only.
Shifts = tuple[tuple[float, int], ...]
LEADERBOARD_SHIFTS: dict[str, Shifts] = {"cfff47c3": ((-float("inf"), 170),), "af48b2f9": ((8, 2), (9, 0), (12, 5))}
ROW_SHIFTS: dict[str, Shifts] = {**LEADERBOARD_SHIFTS, "86a88668": ((72, 1), (89, 17)), "2fb5a55b": ((15, 1),)}


def file_kind(path: Path) -> Kind | None:
    """What the start of a file shows it to be, or None if it is none of these or cannot be read.

    `queries` is the leaderboard's format. `rows` and `lines` are the authors' annotation rows and QVHighlights-style
    lines, `predicted lines` are a moment retriever's output, and `video info` lists the lengths of videos.
    """
    try:
        if not path.is_file():  # a pipe can be read only once
            return None
        with path.open("rb") as file:
            start = file.read(2**18).replace(b"\0", b"")
    except (OSError, ValueError):
        return None
    return next((kind for kind, signs in _SIGNS if all(re.search(s, start, re.I) for s in signs)), None)


def is_svag_file(path: Path) -> bool:
    """Whether a file holds SVAG queries, answers or video lengths, in any of their formats."""
    return file_kind(path) is not None


def is_validation_video(video_name: str) -> bool:
    """Whether the leaderboard's queries are about this video. No video is in both splits."""
    return video_key(video_name) in _VALIDATION_VIDEOS


def guess_dataset(video_name: str, path: Path) -> str:
    """A file of one dataset's queries does not name it, but its videos or its own name usually do."""
    by_video = [name for name, pattern in _VIDEO_NAMES.items() if re.fullmatch(pattern, video_name.lower())]
    return [*by_video, *(name for name in DATASETS if name in path.stem.upper()), "unnamed"][0]


def frame_of(number: float, shifts: Shifts) -> float:
    """The frame, counted from 1, of the picture whose name holds `number`.

    >>> [frame_of(number, LEADERBOARD_SHIFTS["af48b2f9"]) for number in (5, 8, 12)]
    [5, 6, 7]
    """
    return number - next((shift for start, shift in reversed(shifts) if number >= start), 0)


def picture_number(frame: float, shifts: Shifts) -> float:
    """The reverse of `frame_of`."""
    return next((frame + shift for start, shift in reversed(shifts) if shift and frame + shift >= start), frame)
