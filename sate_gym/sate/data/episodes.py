"""Turn SATE-Bench's single-view training rows into whole Active episodes, split by sequence.

A frame is named `<sequence>_view<camera>_<instant>.jpg`, whether it lies in `explore/` or in `answer/`. That puts it
back into the ring that it was taken from.
"""

import hashlib
import math
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sate_gym.core import arguments
from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.tables import csv_text
from sate_gym.sate.data.output_folder import OutputFolder, json_bytes, link
from sate_gym.sate.data.pictures import PictureFolder, black_among, load_reduced
from sate_gym.sate.data.question_files import DataFile, read_usable, training_files
from sate_gym.sate.data.view_dependence import pointer_in
from sate_gym.sate.records import ABSTENTION, EXPLORE_OPTION, MAX_VIEWS, OPTION_LETTERS, TrainingRow

AT_ONCE, VAL_SHARE = 0.25, 0.1
MISSING_FRAMES = "its Ego-Exo4D frame is missing"
LEFT_OUT = "left_out.csv"
_QUESTIONS = {split: f"{split}/spatial_active.json" for split in ("train", "val")}
_NAME = re.compile(r"(.+)_view_?([0-9]{1,9})_([0-9]{1,18})\.(?:jpe?g|png|webp|bmp|tiff?)", re.IGNORECASE)
_FOLDERS = ("answer", "explore")


@dataclass(frozen=True)
class EpisodeCounts:
    """What `build_episodes` made.

    Attributes:
        rows: How many training rows there were.
        episodes: How many episodes each split has.
        rings: How many rings each split has.
        sequences: The sequences of each split.
        left_out: How many rows were left out, by reason.
    """

    rows: int
    episodes: Mapping[str, int]
    rings: Mapping[str, int]
    sequences: Mapping[str, Sequence[str]]
    left_out: Mapping[str, int]


class Scene(NamedTuple):
    """One instant of one recording."""

    folder: str
    """The dataset's folder of pictures."""
    sequence: str
    instant: int


class _Usable(NamedTuple):
    file: str
    row: TrainingRow
    scene: Scene
    camera: int


class _LeftOut(NamedTuple):
    """A row of `left_out.csv`."""

    file: str
    index: int  # type: ignore[assignment]
    reason: str
    words: str
    question: str


def build_episodes(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    at_once: float = AT_ONCE,
    val_share: float = VAL_SHARE,
    seed: int = 0,
) -> EpisodeCounts:
    """Make Active questions on real rings from SATE-Bench's training set, as `sate-gym data episodes` does.

    Each row with a factual answer becomes a question whose evidence is that row's view. Other views may show the answer
    too, and the cameras are taken in the order of their numbers, which may not be clockwise.

    Args:
        data: SATE-Bench's root, or its `train` folder. Missing Ego-Exo4D frames only shorten or remove rings.
        out: Gets `train/` and `val/`, each usable as `data`, and `left_out.csv`. Pictures are linked, not copied.
        at_once: The share of episodes that start at the view known to show the answer. The others start elsewhere.
        val_share: The share of each dataset's sequences that is held out for `val/`.
        seed: Decides the split and the first views.

    Returns:
        How many episodes there are, and how many rows were left out for each reason.

    Raises:
        DataError: If the rows or pictures are faulty, or give no episode.
        SettingError: If `out` holds anything but an unedited earlier result.
    """
    for name, share in (("at_once", at_once), ("val_share", val_share)):
        if not 0 <= share <= 1:
            raise SettingError(f"{name} must be a share from 0 to 1, such as 0.25, not {share}.")
    seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
    folder = OutputFolder(Path(out).expanduser(), "sate-gym data episodes", (*_QUESTIONS.values(), LEFT_OUT))
    folder.check_free()
    files = [read_usable(path, "training") for path in training_files(data)]
    if any(file.summary.generated for file in files):
        raise DataError(f"{data}: holds generated rows. Train on whole generated episodes with generated:LEVEL/train.")
    root, withheld = files[0].folder, sum(file.summary.skipped for file in files)
    rings = find_rings(root, (row.image_path for file in files for row in file.records))
    verdicts = list(_sift(files, rings))
    usable = [one for one in verdicts if isinstance(one, _Usable)]
    left_out = [one for one in verdicts if isinstance(one, _LeftOut)]
    reasons = dict((Counter(one.reason for one in left_out) + Counter({MISSING_FRAMES: withheld})).most_common())
    if not usable:
        raise DataError(
            f"{data}: gives no episode. That takes rows with a factual answer, about frames that are named "
            "<sequence>_view<camera>_<instant>.jpg for at least two cameras. The rows were left out because:",
            [f"{reason}: {count:,}" for reason, count in reasons.items()],
        )
    held_out = _held_out({one.scene[:2] for one in usable}, val_share, seed)
    parts = {
        "train": [one for one in usable if one.scene[:2] not in held_out],
        "val": [one for one in usable if one.scene[:2] in held_out],
    }
    counts = EpisodeCounts(
        rows=len(verdicts) + withheld,
        episodes={split: len(part) for split, part in parts.items()},
        rings={split: len({one.scene for one in part}) for split, part in parts.items()},
        sequences={split: sorted({one.scene.sequence for one in part}) for split, part in parts.items()},
        left_out=reasons,
    )
    summary = {"at_once": at_once, "val_share": val_share, "seed": seed, **vars(counts)}
    folder.write({}, summary, replace=False)
    contents = {LEFT_OUT: csv_text([_LeftOut._fields, *left_out]).encode("utf-8-sig")}
    for split, part in parts.items():
        episodes = list(_episodes(part, rings, split, at_once, seed))
        frames = {name: root / path for _, links in episodes for name, path in links.items()}
        _link_frames(folder.path / split, frames)
        contents |= {_QUESTIONS[split]: json_bytes([record for record, _ in episodes])} if episodes else {}
    folder.write(contents, summary)
    return counts


def place_of(path: str) -> tuple[Scene, int] | None:
    """The scene and the camera that a frame's path names.

    >>> place_of("images/Gym/explore/class_2_view7_4.jpg")
    (Scene(folder='images/Gym', sequence='class_2', instant=4), 7)
    """
    folder, name = posixpath.split(path)
    if posixpath.basename(folder).lower() in _FOLDERS:
        folder = posixpath.dirname(folder)
    found = _NAME.fullmatch(name)
    if found is None or not found[1].strip(". "):
        return None
    return Scene(folder, found[1], int(found[3])), int(found[2])


def find_rings(root: Path, named: Iterable[str]) -> dict[Scene, dict[int, str]]:
    """The frames of every scene that `named` has one of, by camera. Frames that lie beside them count, named or not."""
    named = sorted(set(named))
    scenes = {place[0] for path in named if (place := place_of(path))}
    beside = [
        path.relative_to(root).as_posix()
        for top in sorted({root / scene.folder for scene in scenes})
        for folder in (top, *sorted(entry for entry in top.glob("*") if entry.name.lower() in _FOLDERS))
        for path in sorted(folder.glob("[!.]*"))
    ]
    rings: dict[Scene, dict[int, str]] = defaultdict(dict)
    for path in (*named, *beside):
        if (place := place_of(path)) and place[0] in scenes:
            rings[place[0]].setdefault(place[1], path)
    pictures = PictureFolder(root)
    if faults := [fault for ring in rings.values() for path in ring.values() if (fault := pictures.check(path).fault)]:
        raise DataError(f"{root}: holds damaged frames. Fetch them again, or delete them to go on without.", faults)
    return {scene: _without_black_frames(root, dict(sorted(ring.items()))) for scene, ring in rings.items()}


def _without_black_frames(root: Path, ring: dict[int, str]) -> dict[int, str]:
    """Some recordings have a camera that gave only black. What its rows call true is true of no other view."""
    small = {camera: np.asarray(load_reduced(root / path, (64, 36))) for camera, path in ring.items()}
    black = black_among({camera: int(pixels.max()) for camera, pixels in small.items()})
    return {camera: path for camera, path in ring.items() if camera not in black}


def _sift(
    files: Iterable[DataFile[TrainingRow]], rings: Mapping[Scene, Mapping[int, str]]
) -> Iterator[_Usable | _LeftOut]:
    asked = set()
    for file in files:
        name = Path(file.summary.name).name
        for row in file.records:
            place, words = place_of(row.image_path), ""
            if row.answer == _exploring(row):
                reason = "it has no factual answer"
            elif place is None:
                reason = "its picture's name gives no camera and instant"
            elif place[1] not in rings[place[0]]:
                reason = "its picture is black"
            elif pointer := pointer_in(row.text, _factual(row), row.task):
                reason, words = f"it points into its picture ({pointer.kind})", pointer.words
            elif not 2 <= len(rings[place[0]]) <= MAX_VIEWS:
                reason = f"its ring has a single view, or more than {MAX_VIEWS}"
            elif len(_factual(row)) < 2:
                reason = "it has only one factual option"
            elif (question := (place, row.text, frozenset(row.options))) in asked:
                reason = "it repeats an earlier row"
            else:
                asked.add(question)
                yield _Usable(name, row, *place)
                continue
            yield _LeftOut(name, row.index, reason, words, row.text)


def _exploring(row: TrainingRow) -> str:
    """The letter of the option to explore, if the row has one."""
    wanted = EXPLORE_OPTION.casefold().rstrip(".").split()
    options = zip(OPTION_LETTERS, row.options, strict=True)
    return next((letter for letter, text in options if text.casefold().strip().rstrip(".").split() == wanted), "")


def _factual(row: TrainingRow) -> list[str]:
    exploring = _exploring(row)
    return [text for letter, text in zip(OPTION_LETTERS, row.options, strict=True) if text and letter != exploring]


def _lot(*parts: object) -> int:
    """A random number that depends on its arguments alone, so that adding data reshuffles little."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:8])


def _held_out(sequences: Iterable[tuple[str, str]], share: float, seed: int) -> set[tuple[str, str]]:
    """Each dataset is split by itself, so rebuilding the Ego-Exo4D frames moves no sequence of the other."""
    drawn = sorted(sequences, key=lambda sequence: _lot(seed, "split", sequence[1]))
    by_dataset = defaultdict(list)
    for sequence in drawn:
        by_dataset[sequence[0]].append(sequence)
    held_out = set()
    for own in by_dataset.values():
        held_out |= set(own[: min(len(own) - 1, max(share > 0, math.floor(share * len(own) + 0.5)))])
    return held_out or set(drawn[: share > 0 and len(drawn) > 1])


def _episodes(
    usable: Sequence[_Usable], rings: Mapping[Scene, Mapping[int, str]], split: str, at_once: float, seed: int
) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each record, with the frame behind each of its `image_paths`."""

    def lot(one: _Usable, use: str) -> int:
        return _lot(seed, use, one.scene[1:], one.camera, one.row.text, one.row.options)

    drawn = sorted(range(len(usable)), key=lambda number: lot(usable[number], "at once"))
    starting_there = set(drawn[: math.floor(at_once * len(usable) + 0.5)])
    for index, one in enumerate(usable):
        row, scene = one.row, one.scene
        ring = rings[scene]
        view = list(ring).index(one.camera) + 1
        others = [other for other in range(1, len(ring) + 1) if other != view]
        place = f"images/{posixpath.basename(scene.folder) or 'Frames'}/{scene.sequence}/{scene.instant}"
        links = {f"{place}/view_{n}{Path(path).suffix.lower()}": path for n, path in enumerate(ring.values(), 1)}
        record = {
            "index": index,
            "dataset": row.dataset or posixpath.basename(scene.folder) or None,
            "scene": f"{scene.sequence}/{scene.instant}",
            "type": "active",
            "question_name": row.task,
            "question": row.text,
            **_answers(row),
            "num_views": len(ring),
            "image_paths": list(links),
            "active_init_view": view if index in starting_there else others[lot(one, "start") % len(others)],
            "evidence": [[view]],
            "split": split,
            "cameras": list(ring),
            "training_row": {"file": one.file, "index": row.index},
        }
        yield record, links


def _answers(row: TrainingRow) -> dict[str, Any]:
    """The offer to explore becomes an abstention. Yes/No questions have none, as in the benchmark."""
    exploring = _exploring(row)
    options = {letter: text for letter, text in zip(OPTION_LETTERS, row.options, strict=True) if text}
    if {text.casefold().strip(" .") for text in _factual(row)} == {"yes", "no"}:
        letters = dict(zip((letter for letter in options if letter != exploring), OPTION_LETTERS, strict=False))
        return {"options": {new: options[old] for old, new in letters.items()}, "answer": letters[row.answer]}
    if not exploring:
        return {"options": options, "answer": row.answer}
    return {"options": options | {exploring: ABSTENTION}, "answer": row.answer, "abstention": exploring}


def _link_frames(folder: Path, frames: Mapping[str, Path]) -> None:
    """Link the frames, in place of an earlier call's. Its questions go first, as a ring may have gained a view."""
    (folder / "spatial_active.json").unlink(missing_ok=True)
    for stale in [path for path in (folder / "images").rglob("view_*") if path.is_symlink()]:
        stale.unlink()
    for name, frame in frames.items():
        link(folder / name, frame)
