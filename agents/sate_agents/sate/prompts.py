"""Build the conversation of a SATE episode from a prompt template."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sate_agents.chat import Message, Picture, Request
from sate_agents.policy import FORCED, MASKED, Episode
from sate_agents.template import IMAGES, Template
from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.runs.records import Decision
from sate_gym.sate.records import OPTION_LETTERS, Action

TEMPLATES = Path(__file__).with_name("templates")
STYLES = ("letter", "think")
USUAL_MAX_TURNS = "usual_max_turns"
"""A key of `info`, on a turn on which an answer is demanded before the environment's own limit."""

_HELP = "A template is Jinja: write {{ question }} and {{ options }} where they go. See docs/evaluate.md."


class Prompt:
    """A built-in style (`letter` or `think`), or the path of a Jinja template.

    With `last_turn`, moves are withdrawn on an Active episode's last turn. By default only `think` does that, and
    template files that have a `retry` block of their own. A `blind` prompt has no pictures.

    When a wrapper has masked the moves, the model is told so, unless it is `choosing` its letter: it can then be shown
    the very prompt that it would see in free play.
    """

    def __init__(
        self,
        name: str = "letter",
        last_turn: bool | None = None,
        *,
        blind: bool = False,
        choosing: bool = False,
        think_tag: str = "think",
    ) -> None:
        self._blind, self._choosing = blind, choosing
        builtin = name.lower() in STYLES
        self.path = TEMPLATES / f"{name.lower()}.jinja" if builtin else Path(name).expanduser()
        if not self.path.is_file():
            raise SettingError(f"The prompt {quoted(name)} is neither a file nor one of: {', '.join(STYLES)}.")
        self.style = name.lower() if builtin else "file"
        self._template = Template(self.path, TEMPLATES, _HELP, think_tag)
        self.fingerprint = self._template.fingerprint
        self.last_turn = (
            (self.style == "think" or "retry" in self._template.own_blocks) if last_turn is None else last_turn
        )
        self._check()

    def conversation(self, episode: Episode) -> list[Message]:
        """The whole history, ending with the current turn. Earlier messages never change, so prompt caches hit."""
        messages = []
        if system := self._template.render("system", self._variables(episode, 1)):
            messages.append(Message("system", (system,)))
        for turn in range(1, episode.turn + 1):
            pictures = () if self._blind else _pictures(episode, turn)
            messages.append(self._template.user_message(self._variables(episode, turn), pictures))
            if turn < episode.turn:
                messages.append(Message("assistant", (self._said(episode.decisions[turn - 1]),)))
        return messages

    def request(self, episode: Episode, letters: str) -> Request:
        """The current turn as a model is asked it, for a lesson."""
        return Request(self.conversation(episode), letters, memo=episode.memo, options=choices_of(episode.observation))

    def retry(self, episode: Episode) -> Message:
        """Ask again, after a last-turn reply that named no option."""
        variables = self._variables(episode, episode.turn)
        text = self._template.render("retry", variables)
        return Message("user", (text,)) if text else self._template.user_message(variables, ())

    def withdraws_moves(self, episode: Episode, turn: int) -> bool:
        """Whether the prompt of this turn says that the model can no longer move."""
        masked = turn == episode.turn and {Action.LEFT, Action.RIGHT} <= _latest_info(episode).get(MASKED, set())
        last = self.last_turn and turn == self._max_turns(episode)
        return is_active(episode) and (last or (masked and not self._choosing))

    def _max_turns(self, episode: Episode) -> int:
        usual = _latest_info(episode).get(USUAL_MAX_TURNS) if self._choosing else None
        return usual or episode.max_turns

    def _said(self, decision: Decision) -> str:
        """A move that was imposed stands in the history as if the model had asked for it."""
        if FORCED not in decision.details:
            return decision.reply or ""
        letter = Action(decision.action).letter
        return f"\\boxed{{{letter}}}" if self.style == "think" or "\\boxed{" in (decision.reply or "") else letter

    def _variables(self, episode: Episode, turn: int) -> dict[str, Any]:
        observation, last_turn = episode.observations[turn - 1], self.withdraws_moves(episode, turn)
        choices = choices_of(observation)
        alone = self._max_turns(episode) == 1
        active, last_turn = is_active(episode) and not alone, last_turn and not alone
        return {
            "images": IMAGES,
            "question": observation["question"],
            "options": "\n".join(f"{letter}. {text}" for letter, text in choices.items()),
            "choices": choices,
            "letters": [*choices, *("XY" if active and not last_turn else "")],
            "active": active,
            "num_views": int(observation["num_views"]) if active else len(observation.get("images", [None])),
            "turn": turn,
            "max_turns": self._max_turns(episode),
            "last_turn": last_turn,
        }

    def _check(self) -> None:
        """Fill the template in for both settings now, rather than fail on a run's last turn."""
        if unknown := self._template.own_blocks - {"system", "user", "retry", "instruction"}:
            raise DataError(f"{self.path}: has a block {quoted(min(unknown))}. Name blocks system, user or retry.")
        picture = np.zeros((1, 1, 3), np.uint8)
        text = {"question": "Sample question?", "options": ("First option", "Second", "Third", "Fourth", "Fifth")}
        shown = pictured = False
        for views in ({"image": picture, "num_views": 4}, {"images": (picture,)}):
            episode = Episode([text | views] * 2, [], max_turns=2)
            for variables in (self._variables(episode, 1), self._variables(episode, 2)):
                system, user, retry = (self._template.render(block, variables) for block in ("system", "user", "retry"))
                if IMAGES in system + retry or user.count(IMAGES) > 1:
                    raise DataError(f"{self.path}: may use {{{{ images }}}} only once, in the user block.")
                pictured |= IMAGES in user
                shown |= bool(user) and "Sample question?" in system + user and "First option" in system + user
        if not shown:
            raise DataError(f"{self.path}: never shows the question and its options in a user's message. {_HELP}")
        if not (pictured or self._blind):
            warnings.warn(
                f"{self.path}: does not say where the pictures go, so they are sent before its text. For a text-only "
                "baseline, set blind=true. Otherwise write {{ images }} in the template.",
                SateGymWarning,
                stacklevel=2,
            )


def _latest_info(episode: Episode) -> dict[str, Any]:
    return episode.info if episode.infos else {}


def is_active(episode: Episode) -> bool:
    return "image" in episode.observation


def choices_of(observation: Mapping[str, Any]) -> dict[str, str]:
    """The options that a question has, by letter."""
    return {letter: text for letter, text in zip(OPTION_LETTERS, observation["options"], strict=True) if text}


def _pictures(episode: Episode, turn: int) -> Sequence[Picture]:
    """The same objects on every turn, so that each image is hashed once."""
    made: dict[int, list[Picture]] = episode.memo.setdefault("pictures", {})
    if turn not in made:
        observation = episode.observations[turn - 1]
        shown = observation.get("images") or (observation["image"],)
        made[turn] = [Picture(pixels, not episode.keeps_pictures) for pixels in shown]
        if not episode.keeps_pictures:
            blank = {"image": None} if "image" in observation else {"images": (None,) * len(shown)}
            episode.observations[turn - 1] = observation | blank
    return made[turn]
