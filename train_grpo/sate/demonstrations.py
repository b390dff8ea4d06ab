"""Whole SATE episodes to imitate: read from a file, or played by the oracle on questions whose evidence is known."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sate_agents.chat import Request
from sate_agents.policy import Episode
from sate_agents.sate.baselines import OraclePolicy
from sate_agents.sate.prompts import prompt_for
from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.files import read_json_values
from sate_gym.core.images import fit, load_rgb
from sate_gym.core.references import is_reference
from sate_gym.core.sources import scheme_of
from sate_gym.runs.records import Decision
from sate_gym.sate.data import fields
from sate_gym.sate.data.fields import Fields, relative_path
from sate_gym.sate.data.pictures import PictureFolder
from sate_gym.sate.data.question_files import locate
from sate_gym.sate.env import IMAGE_SIZE, MAX_TURNS
from sate_gym.sate.records import ACTION_LETTERS, ENV_IDS, OPTION_LETTERS, Action, Evidence, Question
from sate_gym.worlds.export import DEMONSTRATION_FORMAT
from train_grpo.config import Recipe
from train_grpo.data import check_splits
from train_grpo.training_sets import Episodes, labelled_rollout

_ENDLESS = 10**6
"""How many episodes stand for endless data."""


class Turn(NamedTuple):
    picture: str
    action: Action
    reasoning: str


class Demonstration(NamedTuple):
    question: str
    options: tuple[str, ...]
    num_views: int
    turns: tuple[Turn, ...]


def open_demonstrations(recipe: Recipe) -> "DemonstrationFile | OracleEpisodes":
    """`recipe.demonstrations` is a file of episodes, its folder or the folder above; or else questions."""
    given = recipe.demonstrations
    if scheme_of(given) or is_reference(given) or (path := _locate(given)) is None:
        return OracleEpisodes(recipe)
    values = read_json_values(path)
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    first = Fields(records[0]) if records and isinstance(records[0], dict) else None
    asks = first and first.read("image_paths", bool, required=False) and not first.read("turns", bool, required=False)
    return OracleEpisodes(recipe) if asks else DemonstrationFile(recipe, path, records)


class OracleEpisodes:
    """The shortest way to the evidence of each question, and then its answer."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._questions = recipe, Episodes(recipe, recipe.demonstrations)
        self._prompt, self._oracle = prompt_for(recipe.config), OraclePolicy()
        self.cautions = list(check_splits(recipe, self._questions, "Training on"))
        check_evidence(self._questions)
        self.fingerprint = self._questions.summary.fingerprint
        listed = self._questions.indices
        self.episodes = range(_ENDLESS) if listed is None else listed

    def scene(self, number: int) -> Hashable | None:
        named = scheme_of(self._questions.given) or self._questions.indices is None
        return None if named else self._questions.scene(self._questions.drawn(number))

    def turns(self, number: int) -> Iterator[tuple[Request, str]]:
        """What a policy would be asked on each turn of an episode, and the reply to teach."""
        index = self._questions.drawn(number)
        with labelled_rollout(self._questions.episodes, index) as rollout:
            episode = rollout.episode
            while rollout.record is None:
                action = self._oracle.act(episode)
                letters = "".join(one.letter for one in Action if episode.info["action_mask"][one])
                reply = _reply(self._recipe, action, episode.observation["options"])
                yield self._prompt.request(episode, letters), reply
                rollout.advance(Decision(action, reply))


class DemonstrationFile:
    """The checked records of a file of episodes, as `sate-gym data generate` writes one."""

    def __init__(self, recipe: Recipe, path: Path, records: list[Any]) -> None:
        self._recipe, config = recipe, recipe.config
        self._prompt = prompt_for(recipe.config)
        self._size, self._max_turns = config.image_size or IMAGE_SIZE, config.max_turns or MAX_TURNS
        self._pictures = PictureFolder(path.absolute().parent)
        self.episodes: list[Demonstration] = []
        problems, digest = [], hashlib.sha256()
        for position, raw in enumerate(records, 1):
            if not isinstance(raw, dict):
                problems.append(f"record {position}: must be an object with named fields, not {quoted(raw)}")
            elif episode := self._read(record := Fields(raw)):
                self.episodes.append(episode)
                seen = [(self._pictures.check(turn.picture).digest, *turn[1:]) for turn in episode.turns]
                digest.update(ascii((episode[:3], seen)).encode())
            else:
                problems += [f"record {position}: {fault}" for fault in record.faults]
        if problems or not self.episodes:
            raise DataError(f"{path}: should hold demonstrations, as `sate-gym data generate` writes them.", problems)
        self.fingerprint = digest.hexdigest()[:32]

    def turns(self, number: int) -> Iterator[tuple[Request, str]]:
        """What a policy would be asked on each turn of an episode, and the reply to teach."""
        shown = self.episodes[number]
        episode = Episode([], [], self._max_turns)
        for count, turn in enumerate(shown.turns, 1):
            image = fit(load_rgb(self._pictures.root / turn.picture), self._size)
            episode.observations.append(
                {"image": image, "question": shown.question, "options": shown.options, "num_views": shown.num_views}
            )
            moves = ACTION_LETTERS[:2] if count < self._max_turns else ""
            letters = moves + "".join(
                letter for letter, text in zip(OPTION_LETTERS, shown.options, strict=True) if text
            )
            reply = _reply(self._recipe, turn.action, shown.options, turn.reasoning)
            yield self._prompt.request(episode, letters), reply
            episode.decisions.append(Decision(turn.action, reply))

    def _read(self, record: Fields) -> Demonstration | None:
        if record.read("format", fields.whole, required=False) not in (None, DEMONSTRATION_FORMAT):
            record.faults.append("was written by a later sate-gym; upgrade to read it")
        question, options = record.read("question", fields.text), record.read("options", fields.options)
        num_views = record.read("num_views", fields.whole)
        turns = record.read("turns", fields.list_of(self._turn, self._max_turns))
        if record.faults or question is None or options is None or num_views is None or turns is None:
            return None
        *moves, last = (turn.action for turn in turns)
        if last.is_move or not options[last - Action.A] or not all(move.is_move for move in moves):
            record.faults.append("`turns` must be moves (X or Y), and then one of its options")
            return None
        return Demonstration(question, options, num_views, turns)

    def _turn(self, raw: Any) -> Turn:
        if not isinstance(raw, dict):
            raise ValueError(f"must list objects with an image_path and an action, not {quoted(raw)}")
        turn = Fields(raw)
        name, action = turn.read("image_path", relative_path), turn.read("action", _action)
        reasoning = turn.read("reasoning", lambda value: value and fields.text(value), required=False)
        if name is None or action is None or turn.faults:
            raise ValueError(f"has a turn whose {'; '.join(turn.faults)}")
        if (picture := self._pictures.check(name)).fault:
            raise ValueError(f"has a bad picture: {picture.fault}")
        return Turn(picture.path, action, reasoning or "")


def check_evidence(questions: Episodes) -> None:
    """Refuse now, rather than halfway through a warm start. Of endless data, only the first question is looked at."""
    if questions.episodes.env_id != ENV_IDS["active"]:
        raise SettingError(
            f"This warm start is for {ENV_IDS['active']}, not {questions.episodes.env_id}. Leave it out."
        )
    for index in (questions.indices or [0])[: 1 if questions.summary.generated else None]:
        known_evidence(questions.benchmark.labels(index))


def known_evidence(question: Question) -> Evidence:
    """A question's evidence, which a warm start cannot do without."""
    if question.evidence is None:
        raise SettingError(
            f"A warm start must know which views hold the evidence, and the question with index {question.index} of "
            f"{question.dataset} does not say. Give its record `evidence`, or train without a warm start."
        )
    return question.evidence


def _reply(recipe: Recipe, action: Action, options: Sequence[str], reasoning: str = "") -> str:
    """Without reasoning of its own, a thought says what the action shows. An empty one would teach not to think."""
    tag = recipe.think_tag
    if not reasoning.strip() and action.is_move:
        reasoning = f"What I have seen so far does not settle the question, so I will move {action.name.lower()}."
    elif not reasoning.strip():
        reasoning = f"Another view would add nothing. What fits best is: {options[action - Action.A]}"
    return f"<{tag}>{reasoning}</{tag}>\n\\boxed{{{action.letter}}}" if recipe.reasons else action.letter


def _action(value: Any) -> Action:
    if (action := Action.from_letter(str(value).strip().upper())) == Action.FORFEIT:
        raise ValueError(f"must be X, Y or a letter from A to E, not {quoted(value)}")
    return action


def _locate(named: str) -> Path | None:
    """The file to read. None for a folder that has questions instead."""
    given = Path(named.replace("\\", "/")).expanduser()
    if not given.is_dir():
        return given
    for name in ("demonstrations.jsonl", "train/demonstrations.jsonl"):
        if found := PictureFolder(given).find(name):
            return given / found
    try:
        locate(given, "benchmark", "spatial_active")
    except SateGymError as error:
        raise DataError(
            f"{given}: has no demonstrations.jsonl, nor questions. Write either with `sate-gym data generate`."
        ) from error
    return None
