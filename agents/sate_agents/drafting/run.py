"""`sate-gym data draft` as one Python call: for each ring write questions, and for each question measure evidence."""

import os
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image
from rich.console import Console
from rich.progress import track

from sate_agents.chat import ChatModel
from sate_agents.config import Config, Configs, refuse_unused
from sate_agents.drafting.measuring import Measured, Measurer
from sate_agents.drafting.reply_log import ReplyLog, Stopped
from sate_agents.drafting.subjects import Subject, find_subjects
from sate_agents.drafting.writing import Writer
from sate_agents.identity import noting_factories
from sate_agents.loop import OUTAGE_LIMIT
from sate_agents.policy import EpisodeFailure, ServiceUnavailable
from sate_agents.registration import build, config_for, factory_settings, spec_of
from sate_agents.settings import RunSettings
from sate_gym.core import arguments
from sate_gym.core.errors import SateGymWarning, SettingError, quoted
from sate_gym.core.files import locked, replacing
from sate_gym.core.images import Pixels, Size
from sate_gym.core.settings import STORED
from sate_gym.runs.records import Usage
from sate_gym.sate.data.drafts import REPLIES, Draft, draft_folder, has_corrections, write_drafts
from sate_gym.sate.data.output_folder import link
from sate_gym.sate.data.sources import Data, FileSource, QuestionSource, task_names
from sate_gym.sate.env import IMAGE_SIZE
from sate_gym.sate.records import OPTION_LETTERS, SPLITS, TASKS, Question, abstention_of

_SOURCE = "the model's code"
_FIRST_NEW_INDEX = 1_000_000
"""Of new questions, where there are others: far enough past them that adding some renumbers nothing."""


@dataclass(frozen=True)
class DraftResult:
    """How a call of `draft_questions` ended.

    Attributes:
        folder: Holds the question files and `review.csv`.
        kept: How many questions are in the question files.
        dropped: How many others there were, by the reason for dropping them.
        remaining: How many rings and questions are still to be done. Call `draft_questions` again to do them.
        stopped: Why they are, or None.
        usage: The tokens used in all the calls on this folder.
        cost: What they cost, if prices were given.
    """

    folder: Path
    kept: int
    dropped: dict[str, int]
    remaining: int
    stopped: str | None
    usage: Usage = field(repr=False)
    cost: float | None


def draft_questions(
    model: str | ChatModel,
    data: Data,
    out: str | os.PathLike[str],
    *,
    per_ring: int = 5,
    rewrite: bool = False,
    split: str | None = None,
    repeats: int = 2,
    every_set: int = 1,
    template: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    config: Configs = None,
    progress: bool = True,
    **settings: Any,
) -> DraftResult:
    """Write questions for rings that have none, and measure every question's evidence. Calling it again resumes.

    A question is dropped if the model answers it blind, fails it with all views, or answers it from every view. The
    others get the sets of views that sufficed, and a first view that did not. All of it is marked as model-labelled.

    Args:
        model: A spec such as `openai:MODEL`, `hf:MODEL` or `py:file.py:factory`, or a `ChatModel`.
        data: What `from-rig` wrote, a file of questions, or any other source of Active questions.
        out: Gets the question files, `review.csv`, the replies, and links to the pictures.
        per_ring: How many questions to ask for about each ring. With 0, existing questions are only measured.
        rewrite: Ignore the existing questions, and write new ones for every ring.
        split: `train`, `val` or `test`, for the new questions. Existing ones keep their own.
        repeats: In how many orders of the options an answer must be right to count.
        every_set: Try every set of up to this many views. Otherwise pairs are tried only if no single view suffices,
            and larger sets only until one is found.
        template: A Jinja file to use in place of the built-in request for a question.
        limit: Take only the first so many rings and questions. A later call may raise it.
        seed: Decides the topics, the order of the options and the first views.
        config: A `Config`, presets or files of settings, as for `evaluate`.
        progress: Whether to show a progress bar.
        **settings: Any settings of `Config`, such as `prices`, `budget`, `image_size` and `tasks`.

    Returns:
        How many questions were kept and dropped, and whether any work remains.

    Raises:
        SettingError: If `out` holds drafts made with other settings, or files that have been edited since.
    """
    numbers = {"per_ring": (per_ring, 0, 100), "repeats": (repeats, 1, 5), "every_set": (every_set, 1, 64)}
    for name, (value, least, most) in {**numbers, "seed": (seed, 0, 2**63 - 1)}.items():
        arguments.whole_number(name, value, least, most)
    limit = None if limit is None else arguments.whole_number("limit", limit, 1, 10**7)
    if split not in (None, *SPLITS):
        raise SettingError(f"split must be train, val or test, not {quoted(split)}.")
    whole, name = config_for(model, config, settings), spec_of(model)
    options, run_settings = whole.env_options(), whole.group(RunSettings)
    size, tasks = options.pop("image_size", IMAGE_SIZE), options.get("tasks") and task_names(options["tasks"])
    taken = {"tasks", "skip_missing", *Config.marked(STORED)}  # a checkpoint brings its own `max_turns` along
    if foreign := sorted(options.keys() - taken | {name for name in ("reader", "blind") if whole.given.get(name)}):
        raise SettingError(f"Drafting does not use {', '.join(foreign)}. Leave it out.")
    skip_missing = bool(options.get("skip_missing"))
    source, subjects = find_subjects(data, rewrite=rewrite, limit=limit, tasks=tasks, skip_missing=skip_missing)
    if not (subjects := [subject for subject in subjects if per_ring or not subject.blank]):
        raise SettingError(f"{source.summary.name} has no questions to measure. Let the model write some.")
    writes = any(subject.blank for subject in subjects)
    if writes and whole.decoding == "choose":
        raise SettingError("decoding=choose cannot write questions. Leave it out, or give questions to measure.")
    folder = draft_folder(Path(out).expanduser())
    folder.check_free()

    with noting_factories() as factories:
        replies = ReplyLog(_chat_model(model, whole), run_settings)
    if run_settings.budget is not None and replies.batched:
        raise SettingError("A budget applies to hosted models, and this one runs in batches here. Leave it out.")
    concurrency = run_settings.concurrency or replies.concurrency
    replies.concurrency, threads = concurrency, 1 if replies.batched else concurrency
    writer = Writer(replies, whole, None if template is None else Path(template).expanduser())
    existing = [subject.question.index for subject in subjects if not subject.blank]
    drafter = _Drafter(
        source=source,
        size=size,
        writer=writer,
        measurer=Measurer(replies, whole, repeats, every_set, seed),
        tasks=tasks or TASKS,
        per_ring=per_ring,
        first_index=(max(existing) // _FIRST_NEW_INDEX + 1) * _FIRST_NEW_INDEX if existing else 0,
        split=split,
        seed=seed,
        model_name=name,
        out=folder.path,
    )
    refuse_unused(whole.unused(), f"drafting with {name}")
    identity = {**drafter.measurer.settings, **factory_settings(whole), "model": name, "image_size": size, "seed": seed}
    identity |= {_SOURCE: sorted(factories.digests)} if factories.digests else {}
    summary = {"settings": msgspec.json.decode(msgspec.json.encode(identity)), "data": source.summary.name}
    with locked(folder.path / ".lock", busy=f"{folder.path}: another process is drafting here."), closing(replies):
        _check_resumable(folder.path, folder.summary().get("settings"), summary["settings"])
        if folder.summary().get("reviewed"):
            if has_corrections(folder.path):
                raise SettingError(
                    f"{folder.path}: its question files hold a review's corrections, which drafting would undo. Use "
                    "another --out, or move them away first."
                )
            message = f"{folder.path}: its question files are written afresh, so run `sate-gym data review` again."
            warnings.warn(message, SateGymWarning, stacklevel=2)
        folder.write({}, summary, replace=False)
        replies.open(folder.path / REPLIES)
        done, stopped = _draft_all(drafter, subjects, replies, threads, progress)
        drafts = [draft for place in sorted(done) for draft in done[place]]
        write_drafts(folder, drafts, summary)
    dropped = Counter(draft.dropped for draft in drafts)
    cost = run_settings.prices.cost(replies.usage) if run_settings.prices else None
    remaining = len(subjects) - len(done)
    return DraftResult(
        folder.path, dropped.pop("", 0), dict(dropped.most_common()), remaining, stopped, replies.usage, cost
    )


def _chat_model(model: str | ChatModel, config: Config) -> ChatModel:
    made = build(model, config) if isinstance(model, str) else model
    if not isinstance(made, ChatModel):
        raise SettingError(
            f"Drafting needs a chat model, such as openai:MODEL, hf:MODEL or a py: factory that returns a ChatModel, "
            f"not {quoted(model)}."
        )
    return made


def _check_resumable(folder: Path, before: dict[str, Any] | None, now: dict[str, Any]) -> None:
    """The replies on disk are filed by request alone, so another model must not find them."""
    if before is not None and (folder / REPLIES).exists() and (folder / REPLIES).stat().st_size:
        before = {_SOURCE: now.get(_SOURCE), **before}  # 0.2.0 did not record it
        differing = [key for key in sorted(before.keys() | now.keys()) if before.get(key) != now.get(key)]
        if changes := [f"{key} (there {quoted(before.get(key))}, now {quoted(now.get(key))})" for key in differing]:
            raise SettingError(
                f"{folder}: holds drafts that differ in {'; '.join(changes)}. Use another --out, or go back to their "
                "settings to resume."
            )


@dataclass(frozen=True, kw_only=True)
class _Drafter:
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
    abstention = abstention_of(question)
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


def _draft_all(
    drafter: _Drafter, subjects: Sequence[Subject], replies: ReplyLog, threads: int, progress: bool
) -> tuple[dict[int, list[Draft]], str | None]:
    """The drafts by each subject's place, and why some subjects are still to be done, if any are."""
    done: dict[int, list[Draft]] = {}
    failures: list[EpisodeFailure] = []
    outages: list[int] = []

    def one(place: int) -> None:
        replies.budget.begin_episode(replies.stop)
        cost = None
        try:
            replies.take_cost()
            done[place] = drafter.draft(place, subjects[place])
            cost = replies.take_cost()
            outages.clear()
        except Stopped:
            pass  # others may be complete on disk, and are still gone through
        except EpisodeFailure as failure:
            failures.append(failure)
            outages.extend([place] * isinstance(failure, ServiceUnavailable))
            if len(outages) >= OUTAGE_LIMIT:
                replies.stop.set()
        finally:
            replies.budget.end_episode(cost)

    pool = ThreadPoolExecutor(threads)
    try:
        futures = as_completed([pool.submit(one, place) for place in range(len(subjects))])
        for future in track(futures, "Drafting", len(subjects), console=Console(stderr=True), disable=not progress):
            future.result()
    finally:
        replies.stop.set()
        pool.shutdown(cancel_futures=True)
    if len(done) == len(subjects):
        return done, None
    if replies.out_of_money:
        return done, "the budget is used up; raise --budget to go on"
    return done, f"of a failure: {failures[0]}"
