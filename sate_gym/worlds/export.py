"""Write generated scenes in SATE-Bench's own layout, with training rows and oracle demonstrations."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Any

from PIL import Image

from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.core.files import write_bytes, write_json
from sate_gym.core.images import Size
from sate_gym.metrics.sate import shortest_route, suffices
from sate_gym.sate.records import (
    EXPLORE_OPTION,
    GENERATED_FORMAT,
    OPTION_LETTERS,
    Action,
    Evidence,
    Question,
    Setting,
    view_after,
)
from sate_gym.worlds.render import render
from sate_gym.worlds.source import DATASET, VERSION, Spec, pose_question, scene_of

DEMONSTRATION_FORMAT = 1
MAX_COUNT = 1_000_000
ROWS_FROM, _DEMONSTRATIONS_FROM = 10**7, 2 * 10**7
"""Indices far past any benchmark question's, so that the parts share no scene even when they share a split."""

Record = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Order:
    """What to write, and how many of each."""

    spec: Spec
    size: Size
    questions: int
    train_rows: int
    val_rows: int
    demonstrations: int

    @property
    def total(self) -> int:
        return self.questions + self.train_rows + self.val_rows + self.demonstrations


def export(order: Order, out: Path, advance: Callable[[], None] = lambda: None) -> None:
    """Fill the new or empty folder `out`, completely or not at all. `advance` is called `order.total` times."""

    def records(make: Callable[[Spec, int, "_Pictures"], Any], spec: Spec, count: int, folder: Path) -> list[Any]:
        pictures, made = _Pictures(folder, order.size), []
        for index in range(count):
            made.append(make(spec, index, pictures))
            advance()
        return made

    with _filling(out) as root:
        pairs = records(_benchmark_pair, order.spec, order.questions, root / "benchmark")
        write_json(root / "benchmark/spatial_active.json", [active for active, _ in pairs])
        write_json(root / "benchmark/spatial_passive.json", [passive for _, passive in pairs])
        for split, count in (("train", order.train_rows), ("val", order.val_rows)):
            if rows := records(_row, replace(order.spec, split=split, at_once=Fraction(1, 2)), count, root / "train"):
                write_json(root / f"train/{split}.json", rows)
        if episodes := records(
            _demonstration, replace(order.spec, split="train"), order.demonstrations, root / "train"
        ):
            write_bytes(root / "train/demonstrations.jsonl", "".join(f"{json.dumps(e)}\n" for e in episodes).encode())


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """A hidden folder inside `out`, whose content moves up once it is complete. Making it claims `out`."""
    staging = out / ".unfinished"
    try:
        if staging.exists():
            raise SettingError(f"{out}: another export is being written here, or was killed. If so, delete {staging}.")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise SettingError(f"{out}: already holds something, which is left as it is. Give a new or empty folder.")
        staging.mkdir(parents=True)
        try:
            yield staging
            for part in sorted(staging.iterdir()):
                part.rename(out / part.name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise SateGymError(
            f"{out}: cannot be written ({error.strerror}). Free space or choose another place."
        ) from error


@dataclass(frozen=True)
class _Pictures:
    folder: Path
    size: Size

    def save(self, spec: Spec, question: Question, view: int, name: str = "") -> str:
        """Render a view unless it is there already, and give its path as records spell it."""
        relative = f"images/{DATASET}/{name or f'{question.scene}/view_{view}'}.jpg"
        if not (path := self.folder / relative).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            scene = scene_of(spec, question)
            Image.fromarray(render(scene, scene.cameras[view - 1], self.size)).save(path, quality=92, subsampling=0)
        return relative


def _benchmark_pair(spec: Spec, index: int, pictures: _Pictures) -> tuple[Record, Record]:
    question, passive_views = pose_question(spec, index)
    paths = [pictures.save(spec, question, view) for view in range(1, question.num_views + 1)]
    ring = {"scene": question.scene, "num_views": question.num_views, "image_paths": paths}
    mark = _mark(spec, _evidence(question))
    return (
        _asked(index, question, "active") | ring | {"active_init_view": question.shown_views[0]} | mark,
        _asked(index, question, "passive") | ring | {"passive_views": passive_views} | mark,
    )


def single_view_row(spec: Spec, index: int) -> tuple[Question, Record]:
    """A first view alone. The offer to explore replaces the abstention, and is right unless that view suffices."""
    question = pose_question(replace(spec, at_once=Fraction(1, 2)), ROWS_FROM + index).active
    evidence = _evidence(question)
    answerable = suffices(question.shown_views, evidence.sufficient) and question.answer != evidence.abstention
    record = _asked(index, question, "passive" if answerable else "active")
    options, right = list(record["options"].values()), record["options"][question.answer]
    if evidence.abstention:
        options[OPTION_LETTERS.index(evidence.abstention)] = EXPLORE_OPTION
    else:
        options.insert(spec.rng("row", index).randrange(len(options) + 1), EXPLORE_OPTION)
    record["options"] = dict(zip(OPTION_LETTERS, options, strict=False))
    record["answer"] = OPTION_LETTERS[options.index(right if answerable else EXPLORE_OPTION)]
    return question, record


def _row(spec: Spec, index: int, pictures: _Pictures) -> Record:
    question, record = single_view_row(spec, index)
    folder, (view,) = "answer" if record["type"] == "passive" else "explore", question.shown_views
    name = f"{folder}/{question.scene.replace('/', '-')}_view{view}_{index}"
    return record | {"image_path": pictures.save(spec, question, view, name)} | _mark(spec)


def _demonstration(spec: Spec, index: int, pictures: _Pictures) -> Record:
    question = pose_question(spec, _DEMONSTRATIONS_FROM + index).active
    evidence, (first,) = _evidence(question), question.shown_views
    moves = [
        Action.LEFT if way > 0 else Action.RIGHT
        for way in shortest_route(first, question.num_views, evidence.sufficient)
    ]
    views = accumulate(moves, lambda view, move: view_after(view, move, question.num_views), initial=first)
    turns = [
        {"view": view, "image_path": pictures.save(spec, question, view), "action": letter}
        for view, letter in zip(views, [*(move.letter for move in moves), question.answer], strict=True)
    ]
    episode = {"scene": question.scene, "num_views": question.num_views, "turns": turns}
    return {"format": DEMONSTRATION_FORMAT} | _asked(index, question, "active") | episode | _mark(spec, evidence)


def _asked(index: int, question: Question, setting: Setting) -> Record:
    return {
        "index": index,
        "dataset": question.dataset,
        "type": setting,
        "question_name": question.task,
        "question": question.text,
        "options": {letter: text for letter, text in zip(OPTION_LETTERS, question.options, strict=True) if text},
        "answer": question.answer,
    }


def _evidence(question: Question) -> Evidence:
    assert question.evidence is not None
    return question.evidence


def _mark(spec: Spec, evidence: Evidence | None = None) -> Record:
    """What a record declares beyond SATE-Bench's own fields."""
    known = {"evidence": evidence.sufficient, "abstention": evidence.abstention} if evidence else {}
    generated = {"format": GENERATED_FORMAT, "source": f"{spec} (generator {VERSION})"}
    return {"split": spec.split, **known, "generated": generated}
