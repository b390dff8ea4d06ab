"""`seek:MODEL`: judge each view, move on until one shows the answer, and answer from the best.

It needs no training, and uses nothing of `PolicyWrapper` that an agent of your own could not.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.sate.side_questions import side_question
from sate_agents.wrapper import PolicyLike, PolicyWrapper
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels, trimmed
from sate_gym.core.settings import Group
from sate_gym.runs.records import Decision, Usage
from sate_gym.sate.records import OPTION_LETTERS, Action, abstention_among

Need = Literal["one", "any", "several", "all"]

THRESHOLD = 0.43
NEEDS: Mapping[str, Need] = {
    "Human Counting": "all",
    "Object Counting": "all",
    "Human Existence": "any",
    "Object Existence": "any",
    "Relative Distance to Human": "several",
    "Relative Distance to Object": "several",
    "View-Specific Depth Ordering": "several",
    "View-Specific Direction": "several",
}
"""The views that a task needs. Any other task needs `one`."""

_BY_WORD = {"prompt": "letter", "choose_by": "word"}
LOCAL_ASKING = _BY_WORD | {"decoding": "choose"}
"""The settings under which a local model is asked."""
_PLAIN = {"keep_views": None, "as_video": False, "state_confidence": False}
_VISIBLE = "Is the thing that this question asks about visible in the picture? Answer yes or no."
_LEAST = 1e-12
"""Keeps an option possible that one way of asking has ruled out."""


class Seeking(Group, frozen=True):
    """SATE: the policy `seek:MODEL`."""

    seek_threshold: Annotated[float, Meta(ge=0, le=1)] = THRESHOLD
    """It answers once a view scores above this. The default suits SmolVLM-500M; see `sate-gym calibrate`."""
    seek_tasks: dict[str, Need] = {}  # noqa: RUF012
    """The views that tasks of your own need, as in `seek_tasks.Counting=all`: `one`, `any`, `several` or `all`."""


class Look(NamedTuple):
    """What the model made of some views: how surely they show the answer, from 0 to 1, and what it is."""

    score: float
    probabilities: dict[str, float]


class _Judged(NamedTuple):
    look: Look
    enough: bool
    said: Decision
    """The model's reply to the question as it stands."""


class Seek(PolicyWrapper):
    """The policy `seek:MODEL`. It goes left until a view shows the answer, and answers from the best that it has seen.

    Args:
        model: Any whose options can be scored: a local one, or one that is served with log-probabilities.
        threshold: It answers once a view scores above this. At 1, it always goes round the ring.
        tasks: The views that tasks need, besides SATE's own ten: `one`, `any`, `several` or `all`.
    """

    def __init__(
        self, model: PolicyLike, threshold: float = THRESHOLD, tasks: Mapping[str, Need] | None = None
    ) -> None:
        own = Config(seek_threshold=threshold, seek_tasks=dict(tasks or {})).group(Seeking)
        super().__init__(model, seek_threshold=own.seek_threshold, **({"seek_tasks": own.seek_tasks} if tasks else {}))
        self.threshold = own.seek_threshold
        self._needs = {task.lower(): need for task, need in {**NEEDS, **own.seek_tasks}.items()}

    def configure(self, config: Config) -> Config:
        return with_own_asking(config, isinstance(self.wrapped, str) and self.wrapped.strip().lower().startswith("hf:"))

    def decide(self, episode: Episode) -> Decision | Action:
        need, moves_left = self._need(episode), self._moves_left(episode)
        if need == "all" and moves_left and self.threshold < 1:  # at 1, every turn's answer is logged for `calibrate`
            return self._move(episode)
        # Earlier looks are read from the log, so an episode that was resumed has them too.
        looks = [Look(**look) for turn in episode.decisions for look in turn.details.get("looks", ())]
        judged, known = [], episode.memo.setdefault("looks", {})  # `fixed_views` may come back with one view more
        for places in self._unjudged(episode):
            if places not in known:
                known[places] = self._look(episode, self._seen(episode)[places.start : places.stop])
            judged.append(known[places])
        looks += (new := [one.look for one in judged])
        best = looks[-1] if need in ("several", "all") else max(looks, key=lambda look: look.score)
        answer = Action.from_letter(max(best.probabilities, key=best.probabilities.__getitem__, default=None))
        action = self._move(episode) if moves_left and not any(one.enough for one in judged) else answer
        details = {"looks": [look._asdict() for look in new], "probabilities": best.probabilities}
        said = judged[-1].said
        return Decision(
            action, said.reply, said.reasoning, "ok" if best.probabilities else said.status, details=details
        )

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        def cost(views: Sequence[Pixels], end: int) -> Usage:
            asks = [*self._questions(episode, views).values(), *[judging(episode, views)] * (need != "all")]
            return sum((self.policy.expected_usage(ask)[end] for ask in asks), Usage())

        need, seen = self._need(episode), self._seen(episode)
        now = [seen[places.start : places.stop] for places in self._unjudged(episode)]
        later = [
            seen + seen[-1:] * moves if need in ("several", "all") else seen[-1:]
            for moves in range(1, self._moves_left(episode) + 1)
        ]
        if need == "all" and self.threshold < 1:
            now, later = [*now, *later][-1:], []
        return sum((cost(views, 0) for views in now), Usage()), sum((cost(views, 1) for views in now + later), Usage())

    def _look(self, episode: Episode, views: Sequence[Pixels]) -> _Judged:
        said = {name: self.ask(question) for name, question in self._questions(episode, views).items()}
        if not any(one.probabilities for one in said.values()) and any(one.status == "ok" for one in said.values()):
            raise SettingError(
                "seek: needs the probabilities of the model's replies, and got none. Use hf: with decoding=choose, "
                "or a model that is served with log-probabilities."
            )
        options = _options(episode)
        if not (by_letter := said["letter"].probabilities):
            return _Judged(Look(0.0, {}), False, said["letter"])
        odds, factual = _by_option(options, by_letter), _factual(options)
        if "words" in said and (words := said["words"].probabilities):  # the two ways of asking count alike
            both = np.sqrt([odds[one] * word + _LEAST for one, word in _by_option(factual, words).items()])
            odds |= dict(zip(factual, (both / both.sum() * sum(odds[one] for one in factual)).tolist(), strict=True))
        need = self._need(episode)
        yes = [one for one in factual if options[one].strip(" .").lower() == "yes"] if need == "any" else []
        sure = max(odds[one] for one in yes or factual)  # no single view shows that a thing is nowhere
        score, enough = (0.0, False) if need == "all" else self._judge(episode, views, log_odds(sure, 0.01))
        return _Judged(Look(score, {one: round(p, 6) for one, p in odds.items()}), enough, said["letter"])

    def _judge(self, episode: Episode, views: Sequence[Pixels], sure: float) -> tuple[float, bool]:
        """The views' score, and whether that is enough. `sure` is the answer's log-odds."""
        visible = self.ask(judging(episode, views)).probabilities
        score = mean_score(log_odds(visible["A"], 1e-4), sure) if visible else 0.0
        return score, score > self.threshold

    def _move(self, episode: Episode) -> Action:
        return Action.LEFT

    def _questions(self, episode: Episode, views: Sequence[Pixels]) -> dict[str, Episode]:
        """Each begins with the pictures and the question, so a local model reads those once."""
        options = _options(episode)
        letters = OPTION_LETTERS[: len(options)]
        listed = "".join(f"{letter}. {text}\n" for letter, text in zip(letters, options.values(), strict=True))
        asks = {"letter": (f"Choices:\n{listed}Answer with the letter.", list(letters))}
        if self.policy.settings.get("decoding") == "choose" and len(factual := _factual(options)) > 1:
            asks["words"] = "Give a very brief answer.", [options[letter] for letter in factual]
        return {name: about(episode, views, text, replies, answering=True) for name, (text, replies) in asks.items()}

    def _need(self, episode: Episode) -> Need:
        return self._needs.get(episode.info["task"].lower(), "one")

    def _seen(self, episode: Episode) -> list[Pixels]:
        if "images" in episode.observation:
            return list(episode.observation["images"])
        return [one["image"] for one in episode.observations[: episode.observation["num_views"]]]

    def _unjudged(self, episode: Episode) -> list[range]:
        """The places of the views of each look that is due. There are several if the moves were imposed."""
        seen, judged = self._seen(episode), sum(len(turn.details.get("looks", ())) for turn in episode.decisions)
        together = self._need(episode) in ("several", "all")
        return [range(len(seen))] if together else [range(place, place + 1) for place in range(judged, len(seen))]

    def _moves_left(self, episode: Episode) -> int:
        """A blind model has nothing to move for."""
        if not episode.info["action_mask"][Action.LEFT] or self.policy.settings.get("blind"):
            return 0
        return int(min(episode.observation["num_views"], episode.max_turns)) - episode.turn


def with_own_asking(config: Config, local: bool) -> Config:
    """The settings under which a model is asked as `seek:` asks."""
    asker = "frozen_answerer" if config.given.get("frozen_answerer") else "seek:"
    asking = LOCAL_ASKING if local else _BY_WORD
    for name, own in {**asking, **_PLAIN}.items():
        if config.given.get(name, own) != own:
            raise SettingError(f"{asker} asks its model in a way of its own, so {name} cannot apply. Leave it out.")
    return config.with_defaults(**asking, logprobs=20)


def about(episode: Episode, views: Sequence[Pixels], text: str, replies: Sequence[str], **how: Any) -> Episode:
    """A side question after the pictures and the episode's own question."""
    pictures = [trimmed(view) for view in views]  # a small model has no tokens to spare for black bars
    return side_question(episode, f"{episode.observation['question']}\n{text}", replies, pictures, **how)


def judging(episode: Episode, views: Sequence[Pixels], leaning: float = 0.0) -> Episode:
    """The side question of whether some views show the answer. Its first reply is Yes."""
    return about(episode, views, _VISIBLE, ["Yes", "No"], leaning=leaning)


def log_odds(probability: float, least: float) -> float:
    """Kept `least` away from certainty. So no certainty of an answer outweighs a flat "not visible"."""
    kept = np.clip(probability, least, 1 - least)
    return float(np.log(kept / (1 - kept)))


def mean_score(visible: float, sure: float) -> float:
    """The mean of two log-odds, as a probability."""
    return round(float(1 / (1 + np.exp(-(visible + sure) / 2))), 6)


def _options(episode: Episode) -> dict[str, str]:
    return {letter: text for letter, text in zip(OPTION_LETTERS, episode.observation["options"], strict=True) if text}


def _by_option(options: Iterable[str], probabilities: Mapping[str, float]) -> dict[str, float]:
    """A side question's replies are lettered from A, whatever their options' letters."""
    return {option: probabilities.get(letter, 0.0) for option, letter in zip(options, OPTION_LETTERS, strict=False)}


def _factual(options: Mapping[str, str]) -> list[str]:
    declining = abstention_among([options.get(letter, "") for letter in OPTION_LETTERS])
    return [letter for letter in options if letter != declining]
