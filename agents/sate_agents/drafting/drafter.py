"""Make the records of one ring or one question."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image

from sate_agents.drafting.inputs import Subject
from sate_agents.drafting.measuring import Measured, Measurer
from sate_agents.drafting.writing import Writer
from sate_gym.core.files import replacing
from sate_gym.core.images import Pixels, Size
from sate_gym.sate.actions import OPTION_LETTERS
from sate_gym.sate.data.drafts import Draft
from sate_gym.sate.data.owned_folders import link
from sate_gym.sate.declarations import abstention_among
from sate_gym.sate.opening import FileSource
from sate_gym.sate.records import Question
from sate_gym.sate.source import QuestionSource


@dataclass(frozen=True, kw_only=True)
class Drafter:
    """Writes and measures. New questions are numbered from `first_index`, by their ring's place among the subjects."""

    source: QuestionSource
    size: Size
    writer: Writer
    measurer: Measurer
    tasks: Sequence[str]
    per_ring: int
    first_index: int
    split: str | None
    seed: int
    model_name: str
    out: Path

    def draft(self, place: int, subject: Subject) -> list[Draft]:
        ring = subject.question
        views = [self.source.load_view(ring, view, self.size) for view in range(1, ring.num_views + 1)]
        paths = [self._put(subject, view, pixels) for view, pixels in enumerate(views, 1)]
        if not subject.blank:
            earlier = f"{subject.carried['labelled']}; " if "labelled" in subject.carried else ""
            labelled = f"{earlier}evidence and first view model-labelled by {self.model_name}"
            return [_draft(ring, self.measurer.measure(ring, views), paths, subject.carried | {"labelled": labelled})]
        carried = subject.carried | {"labelled": f"model-labelled by {self.model_name}"}
        carried |= {"split": self.split} if self.split else {}
        drafts, asked = [], list[str]()
        luck = zlib.crc32(ascii((self.seed, ring.dataset, ring.scene)).encode()) >> 2
        for number in range(self.per_ring):
            task = self.tasks[(luck + number) % len(self.tasks)]
            written = self.writer.write(views, task, asked, luck + number)
            asked += [written.text] * bool(written.options and written.text not in asked)
            question = msgspec.structs.replace(
                ring,
                index=self.first_index + place * self.per_ring + number,
                task=task,
                text=written.text,
                options=written.options,
                answer=written.answer,
                shown_views=(),
                evidence=None,
            )
            measured = Measured(fault=written.fault) if written.fault else self.measurer.measure(question, views)
            drafts.append(_draft(question, measured, paths, carried))
        return drafts

    def _put(self, subject: Subject, view: int, pixels: Pixels) -> str:
        """Link to a view's file, or save it if it has none. Returns its path in the output."""
        original = self.source.picture_path(subject.question, view) if isinstance(self.source, FileSource) else None
        path = f"{subject.folder}/view_{view}{original.suffix.lower() if original else '.png'}"
        if original is not None:
            link(self.out / path, original)
        elif not (self.out / path).exists():
            with replacing(self.out / path) as scratch:
                Image.fromarray(pixels).save(scratch, "PNG", compress_level=3)
        return path


def _draft(question: Question, measured: Measured, paths: list[str], carried: dict[str, Any]) -> Draft:
    abstention = question.evidence.abstention if question.evidence else abstention_among(question.options)
    record = {
        "index": question.index,
        "dataset": question.dataset or None,
        "scene": question.scene or None,
        "question_name": question.task,
        "question": question.text,
        "options": {letter: text for letter, text in zip(OPTION_LETTERS, question.options, strict=False) if text},
        "answer": question.answer,
        **({"abstention": abstention} if abstention else {}),
        "num_views": question.num_views,
        "image_paths": paths,
        "active_init_view": measured.first_view,
        "evidence": [list(views) for views in measured.sufficient],
    }
    return Draft(record | carried, measured.fault)
