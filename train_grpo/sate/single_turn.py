"""Single views under the reward of the SATE-Bench paper: its training rows, or the first turns of whole questions."""

import os
import re
import threading
from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image

from sate_agents.chat import ChatModel
from sate_agents.config import STORED_FILE
from sate_agents.policy import Episode
from sate_agents.registration import make_policy
from sate_agents.rollout import Rollout
from sate_agents.sate.prompts import is_authors, prompt_for
from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.files import read_text, replacing, write_json
from sate_gym.core.images import Pixels, Size, fit, load_rgb
from sate_gym.core.reasoning import closing_of
from sate_gym.core.references import is_reference
from sate_gym.core.sources import scheme_of
from sate_gym.metrics.sate import suffices
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Decision, EpisodeRecord
from sate_gym.sate.data.question_files import DataFile, find_files, read_training_rows
from sate_gym.sate.env import IMAGE_SIZE
from sate_gym.sate.paper.comparability import is_sate_bench
from sate_gym.sate.paper.wording import TRAINING, locate, read_wording
from sate_gym.sate.records import ENV_IDS, EXPLORE_OPTION, OPTION_LETTERS, Action, TrainingRow
from train_grpo.config import Recipe
from train_grpo.sampling.scheduler import RunningEpisode
from train_grpo.training_sets import Episodes, RewardedEpisode, TrainingSet, env_options, labelled_rollout

ROW_PROMPTS = Path(__file__).with_name("row_prompts")
_MOVES = Action.LEFT.letter + Action.RIGHT.letter
_REASONED = re.compile(r"\s*<(think|thinking)>(?:(?!</?\1>).)*</\1>\s*\\boxed\{\s*[A-EXY]\s*\}\s*", re.DOTALL)
_LETTER = re.compile(r"\s*[A-EXY]\s*")


def open_single_turn(recipe: Recipe, data: Any) -> TrainingSet:
    """Rows where `data` has any, and otherwise first turns."""
    if not isinstance(data, str | os.PathLike) or scheme_of(data) or is_reference(data):
        return FirstViews(recipe, data)
    path = Path(os.fspath(data).replace("\\", "/")).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on a name that is too long)
        raise SettingError(
            f"{data}: does not exist. Give --data the folder of SATE-Bench, or one that "
            "`sate-gym data generate` wrote, or generated:normal/train."
        )
    if path.is_dir():
        rows = any(file.stem.lower() == "train" for file in find_files(path))
    else:
        rows = not re.search(r'"\s*image[\s_-]*paths\s*"\s*:', read_text(path), re.IGNORECASE)
    if not rows:
        return FirstViews(recipe, data)
    return Rows(recipe, read_training_rows(data, skip_missing=bool(recipe.skip_missing)))


class FirstViews(Episodes):
    """The first turn of questions whose evidence is known. Moving is right when the first view lacks it."""

    def __init__(self, recipe: Recipe, data: Any) -> None:
        super().__init__(recipe, data)
        self.weights, self._reasons = recipe.reward_weights | self.user_rewards.weights, recipe.reasons
        listed = () if scheme_of(data) else self.indices or ()
        if lacking := [f"index {index}" for index in listed if not self.benchmark.labels(index).evidence]:
            if is_sate_bench(self.benchmark.env.unwrapped.source):
                raise DataError(
                    f"{self.summary.name}: holds SATE-Bench's benchmark questions, which are not for training. Give "
                    "--data the folder with its training rows, which `sate-gym data download --part train` fetches."
                )
            raise DataError(
                f"{self.summary.name}: method=single-turn needs rows with one image_path each, or questions that "
                "declare their `evidence`. Add it to these, or set method=multi-turn.",
                lacking if len(lacking) < len(listed) else (),
            )

    def play_with(self, model: ChatModel) -> None:
        _check_tag(self.recipe, model)
        super().play_with(model)

    def start(self, index: int, seed: int) -> RunningEpisode[RewardedEpisode]:
        question = self.benchmark.labels(index)
        if question.evidence is None:
            raise DataError(f"{self.summary.name}: index {index} declares no evidence. Set method=multi-turn.")
        rollout = Rollout(self.episodes, index, self.policy.access, seed, threading.Event())
        first_view = (rollout.episode.infos[0].get("view", question.shown_views[0]),)
        right = question.answer if suffices(first_view, question.evidence.sufficient) else _MOVES

        def take(decision: Decision) -> RewardedEpisode:
            rollout.episode.labels = question
            return _rewarded(self, self._reasons, rollout.episode, decision, right, _MOVES)

        return RunningEpisode(rollout.episode, self.policy, take, rollout.close)

    def as_run(self, records: Sequence[EpisodeRecord], folder: Path) -> tuple[EpisodeSet, Sequence[EpisodeRecord]]:
        """With a limit of one turn, so that a move ends an episode as it does here."""
        options = env_options(self.recipe, self.given) | {"max_turns": 1}
        return _replayed(EpisodeSet(self.episodes.env_id, self.benchmark.env.source, options), records)


class Rows(TrainingSet):
    """SATE-Bench's training rows. One of each row's options is to explore."""

    def __init__(self, recipe: Recipe, file: DataFile[TrainingRow]) -> None:
        super().__init__(recipe, file.summary, tuple(row.index for row in file.records))
        self._folder, self._rows = file.folder, {row.index: row for row in file.records}
        self.weights, self._reasons = recipe.reward_weights | self.user_rewards.weights, recipe.reasons
        self._size = recipe.image_size or IMAGE_SIZE
        if recipe.wrappers:
            raise SettingError("Training rows are played without an environment to wrap. Use rewards, not wrappers.")
        if lacking := [f"index {row.index}" for row in file.records if not _exploring(row)]:
            raise DataError(f"{file.summary.name}: some rows lack the option {EXPLORE_OPTION!r}. Add it.", lacking)

    def held_out(self) -> "Rows | None":
        beside = [path for path in self._folder.iterdir() if path.name.lower() in ("val.json", "val.jsonl")]
        if not beside or beside[0].samefile(self.summary.name):
            return None
        return Rows(self.recipe, read_training_rows(beside[0], skip_missing=bool(self.recipe.skip_missing)))

    def wordiest(self) -> int | None:
        return max(self._rows.values(), key=lambda row: len(row.text) + sum(map(len, row.options))).index

    def scene(self, index: int) -> Hashable:
        row = self._rows[index]
        return row.dataset, Path(row.image_path).name

    def play_with(self, model: ChatModel) -> None:
        """The built-in styles say nothing of exploring where there is no ring, so rows have their own forms of them."""
        _check_tag(self.recipe, model)
        config, own = self.recipe.config, ROW_PROMPTS / f"{self.recipe.prompt.lower()}.jinja"
        if self.recipe.prompt_file is None:
            config = config.replace(prompt=own)
        elif is_authors(self.recipe.prompt):
            read_wording(self.recipe.prompt_file, TRAINING)  # says how to get it, if it is absent
            config = config.replace(prompt=locate(self.recipe.prompt_file, TRAINING))
        self.model, self.policy = model, make_policy(model, self.recipe.env, config)

    def start(self, index: int, seed: int) -> RunningEpisode[RewardedEpisode]:
        row = self._rows[index]
        observation = {
            "images": (_picture(self._folder / row.image_path, self._size),),
            "question": row.text,
            "options": row.options,
        }
        info: dict[str, Any] = {"index": row.index, "action_mask": [False, False, *map(bool, row.options), False]}
        episode = Episode([observation], [info], max_turns=1, seed=seed, index=index)

        def take(decision: Decision) -> RewardedEpisode:
            episode.labels = row
            return _rewarded(self, self._reasons, episode, decision, row.answer, _exploring(row))

        return RunningEpisode(episode, self.policy, take)

    def as_run(self, records: Sequence[EpisodeRecord], folder: Path) -> tuple[EpisodeSet, Sequence[EpisodeRecord]]:
        """As Passive questions of one view each, which are written into the folder with their pictures."""
        rows, place = [self._rows[record.index] for record in records], folder / "questions"
        for row in rows:
            with replacing(place / f"{row.index}.jpg") as scratch:
                Image.fromarray(_picture(self._folder / row.image_path, self._size)).save(scratch, "jpeg", quality=90)
        questions = [
            {"index": row.index, "dataset": row.dataset or "rows", "scene": Path(row.image_path).stem}
            | {"question_name": row.task, "question": row.text, "answer": row.answer}
            | {"options": {letter: text for letter, text in zip(OPTION_LETTERS, row.options, strict=True) if text}}
            | {"image_paths": [f"{row.index}.jpg"], "passive_views": [1]}
            for row in rows
        ]
        write_json(place / "spatial_passive.json", questions)
        episodes, replayed = _replayed(EpisodeSet(ENV_IDS["passive"], str(place), {"image_size": self._size}), records)
        episodes.summary = replace(episodes.summary, generated=self.summary.generated)
        return episodes, [replace(record, generated=self.summary.generated) for record in replayed]


@lru_cache(maxsize=1)
def _picture(path: Path, size: Size) -> Pixels:
    """The members of a group start one after another, and share one decoding."""
    return fit(load_rgb(path), size, Image.Resampling.BILINEAR)


def _replayed(episodes: EpisodeSet, records: Sequence[EpisodeRecord]) -> tuple[EpisodeSet, list[EpisodeRecord]]:
    """Give each one decision to an environment after all, which logs it as evaluation would."""
    replayed = []
    for record in records:
        with labelled_rollout(episodes, record.index) as rollout:
            rollout.advance(record.turns[0])
            replayed += [rollout.record] if rollout.record else []
    return episodes, replayed


def _exploring(row: TrainingRow) -> str:
    """The letter of the option to explore."""
    wanted = EXPLORE_OPTION.casefold().rstrip(".").split()
    options = zip(OPTION_LETTERS, row.options, strict=True)
    return "".join(letter for letter, text in options if text.casefold().strip().rstrip(".").split() == wanted)


def _rewarded(
    played: TrainingSet, reasons: bool, episode: Episode, decision: Decision, right: str, exploring: str
) -> RewardedEpisode:
    """End an episode after its one decision, which no environment is given, and pay the paper's three terms.

    Args:
        right: The letters that are right. Where exploring is right, both moves are.
        exploring: The letters that explore.
    """
    letter, recipe = Action(decision.action).letter, played.recipe
    correct, explored = letter in set(right), letter in set(exploring)
    formatter = getattr(played.model, "formatter", None)
    terms = {
        "accuracy": float(correct),
        "format": format_reward(decision.reply or "", reasons, formatter.open_thought if formatter else ""),
        "action": float(explored and (correct or recipe.action_reward_on == "all")),
    }
    reward = sum(weight * terms[term] for term, weight in recipe.reward_weights.items())
    episode.decisions.append(decision)
    episode.rewards.append(reward)
    episode.observations.append(episode.observation)
    episode.infos.append({**episode.info, "correct": correct, "steps": 1})
    figures = {"steps": 1.0, "active_rate": float(explored), "accuracy": terms["accuracy"]}
    record = EpisodeRecord(index=episode.index or 0, reward=reward, turns=[decision], outcome={})
    return played.rewarded(episode, terms, {"reward": reward, **figures}, record)


def format_reward(reply: str, reasons: bool, opened: str = "") -> float:
    r"""Whether a reply is `<think>…</think>` then `\boxed{LETTER}`, or a letter alone if no reasoning was asked for.

    `<thinking>` will do as well. `opened` is the marker of a thought that the chat template has begun for the model:
    the reply must then close that thought, and go on to the box or the letter.

    >>> format_reward(r"<think>The sofa is hidden.</think> \boxed{C}", True), format_reward("C", True)
    (1.0, 0.0)
    >>> format_reward(r"The sofa is hidden.</think> \boxed{C}", True, opened="<think>")
    1.0
    """
    if opened:
        thought, _, answer = reply.partition(closing_of(opened))
        reply = f"<think>{thought}</think>{answer}" if reasons else answer
    return float(bool((_REASONED if reasons else _LETTER).fullmatch(reply)))


def first_prompt(recipe: Recipe) -> str:
    """The words that a model is told on the first turn of a sample question."""
    view = {"image": np.zeros((1, 1, 3), np.uint8), "num_views": 4, "question": "?", "options": tuple("12345")}
    prompt = prompt_for(recipe.config)
    return "".join(message.text for message in prompt.conversation(Episode([view], [{}], 2)))


def _check_tag(recipe: Recipe, model: ChatModel) -> None:
    """A model that shares its tokenizer with one that thinks has a token for `<think>`, and has learned to avoid it."""
    formatter = getattr(model, "formatter", None)
    paid = recipe.format_weight and not recipe.demonstrations and "<think>" in first_prompt(recipe)
    avoids = paid and formatter and "<think>" in formatter.tokenizer.get_added_vocab() and not formatter.may_think
    trained_here = Path(recipe.model, STORED_FILE).expanduser().exists()  # and so perhaps taught the tag
    if avoids and not trained_here:
        raise SettingError(
            f"{recipe.model} reserves <think> for a mode of thinking that its chat template does not turn on. Such "
            "models do not write the tag when asked, and so earn no format reward. Add --set think_tag=thinking."
        )
