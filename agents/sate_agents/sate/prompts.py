"""Build the conversation of a SATE episode from a prompt template."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from sate_agents.chat import SIGNATURE, Message, Picture, Request
from sate_agents.config import Config
from sate_agents.policy import FORCED, MASKED, Episode
from sate_agents.sate.authors import AuthorsTemplate
from sate_agents.settings import Decoding, Prompting
from sate_agents.template import IMAGES, Template
from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.settings import STORED, Count
from sate_gym.runs.records import Decision
from sate_gym.sate.paper.wording import names_files
from sate_gym.sate.records import ACTIONS, OPTION_LETTERS, Action, Leap

TEMPLATES = Path(__file__).with_name("templates")
STYLES = ("letter", "think")
PAPER = "paper"
USUAL_MAX_TURNS = "usual_max_turns"
"""A key of `info`, on a turn on which an answer is demanded before the environment's own limit."""

_HELP = "A template is Jinja: write {{ question }} and {{ options }} where they go. See docs/models.md."
_LEAPS = "You may also reply V, to move two views to the left at once, or W, to move two views to the right at once."
_FRAMES = "The pictures are the frames of one video, in order."
_CONFIDENCE = (
    "One thing must follow your letter all the same: a last line in the form 'Confidence: N%', where N, from 0 to 100, "
    "is how sure you are of that choice."
)
_RECORDED = ("blind", "keep_views", "keep_reasoning", "state_confidence")


class Conversing(Prompting, frozen=True):
    """SATE: what the conversation holds."""

    paper_variant: Annotated[Literal["plain", "grpo"], STORED] = "plain"
    """Which of the authors' two Active protocols is meant. `grpo` is theirs for checkpoints tuned with GRPO."""
    last_turn: Annotated[bool | None, STORED] = None
    """Withdraw the moves on the last turn, and ask again for an option. By default on for `think`, for the authors'
    `grpo` variant, and for a template with a `retry` block."""
    keep_views: Annotated[Count | None, STORED] = None
    """Only the pictures of the last so many turns stay in the conversation. The words all stay. By default all."""
    keep_reasoning: Annotated[bool, STORED] = True
    """If false, an earlier reply stands in the conversation as its letter alone, boxed where the prompt asks that."""
    state_confidence: bool = False
    """Ask for a confidence from 0 to 100% with every reply, and log it."""
    as_video: bool = False
    """Send the views of a Passive question as one video. A back end that takes none gets its frames, and is told so."""


def is_authors(name: str) -> bool:
    """Whether a `prompt` setting means the wording of SATE-Bench's authors."""
    return name.lower() == PAPER or (name.lower() not in STYLES and names_files(name))


def prompt_for(config: Config, takes_video: bool = False) -> "Prompt":
    """The prompt that evaluation and training both make of their settings."""
    settings = msgspec.structs.asdict(config.group(Conversing))
    choosing = config.group(Decoding).decoding == "choose"
    return Prompt(settings.pop("prompt"), choosing=choosing, takes_video=takes_video, **settings)


class Prompt:
    """A built-in style (`letter` or `think`), or the path of a Jinja template or of the authors' prompts.

    The other arguments are the settings of `Conversing`.

    When a wrapper has masked the moves, the model is told so, unless it is `choosing` its letter: it can then be shown
    the very prompt that it would see in free play.
    """

    def __init__(
        self, name: str = "letter", *, choosing: bool = False, takes_video: bool = False, **settings: Any
    ) -> None:
        self._given = given = Conversing(**settings)
        self._choosing, self._takes_video = choosing, takes_video
        builtin = name.lower() in STYLES
        self.path = TEMPLATES / f"{name.lower()}.jinja" if builtin else Path(name).expanduser()
        self.authors = (
            AuthorsTemplate(self.path, given.paper_variant == "grpo", given.think_tag) if is_authors(name) else None
        )
        if self.authors is None and not self.path.is_file():
            raise SettingError(f"The prompt {quoted(name)} is neither a file nor one of: {', '.join(STYLES)}, {PAPER}.")
        self.style = self.authors.style if self.authors else name.lower() if builtin else "file"
        self.reasons = self.style in ("think", "paper-grpo", "paper-training")
        self._template = self.authors or Template(self.path, TEMPLATES, _HELP, given.think_tag)
        self.fingerprint = self._template.fingerprint
        usual = self.style == "think" or "retry" in self._template.own_blocks
        self.last_turn = usual if given.last_turn is None else given.last_turn
        self.settings: dict[str, Any] = {
            "prompt": self.style,
            "prompt_fingerprint": self.fingerprint,
            "last_turn": self.last_turn,
            **{key: getattr(given, key) for key in _RECORDED if getattr(given, key) != getattr(Conversing(), key)},
            **({"as_video": "mp4" if takes_video else "frames"} if given.as_video else {}),
        }
        """What a run records of it."""
        if self.authors is None:
            self._check()

    def conversation(self, episode: Episode) -> list[Message]:
        """The whole history, ending with the current turn.

        Earlier messages stay as they were, so that prompt caches hit. Only `keep_views` changes them, and the authors'
        wording for tuned checkpoints, which has another system message on the last turn.
        """
        messages = []
        if system := self._template.render("system", self._variables(episode, episode.turn if self.authors else 1)):
            messages.append(Message("system", (system,)))
        for turn in range(1, episode.turn + 1):
            messages.append(self._asked(episode, turn))
            if turn < episode.turn:
                messages.append(self._said(episode.decisions[turn - 1]))
        return messages

    def request(self, episode: Episode, letters: str) -> Request:
        """The current turn as a model is asked it, for a lesson."""
        return Request(self.conversation(episode), letters, memo=episode.memo, options=choices_of(episode.observation))

    def retry(self, episode: Episode, unusable: Sequence[Decision]) -> list[Message]:
        """What follows the conversation after last-turn replies that named no option. The authors keep the first."""
        variables = self._variables(episode, episode.turn)
        text = self._template.render("retry", variables)
        again = Message("user", (text,)) if text else self._template.user_message(variables, ())
        kept = unusable[:1] if self.authors else unusable
        return [message for one in kept for message in (self._as_written(one), self._with_remarks(again, False))]

    def withdraws_moves(self, episode: Episode, turn: int) -> bool:
        """Whether the prompt of this turn says that the model can no longer move."""
        masked = turn == episode.turn and {Action.LEFT, Action.RIGHT} <= _latest_info(episode).get(MASKED, set())
        last = self.last_turn and turn == self._max_turns(episode)
        return is_active(episode) and (last or (masked and not self._choosing))

    def _max_turns(self, episode: Episode) -> int:
        usual = _latest_info(episode).get(USUAL_MAX_TURNS) if self._choosing else None
        return usual or episode.max_turns

    def _asked(self, episode: Episode, turn: int) -> Message:
        given, variables = self._given, self._variables(episode, turn)
        dropped = given.blind or turn <= episode.turn - (given.keep_views or episode.turn)
        pictures: Sequence[str | Picture] = () if dropped else _pictures(episode, turn)
        if given.as_video and is_active(episode):
            raise SettingError("as_video needs all the views at once. Use SATE-Passive-v0, or add all_views=true.")
        if given.as_video and pictures and not self._takes_video:
            pictures = (_FRAMES, *pictures)
        message = self._template.user_message(variables, pictures)
        leaps = bool(episode.infos) and has_leaps(episode) and "X" in variables["letters"]
        return replace(self._with_remarks(message, leaps), video=given.as_video and self._takes_video)

    def _with_remarks(self, message: Message, leaps: bool) -> Message:
        """What the paper's controls add to any wording."""
        remarks = "".join(f"\n{text}" for text in [_LEAPS] * leaps + [_CONFIDENCE] * self._given.state_confidence)
        *before, last = message.parts or ("",)
        ending = (last + remarks,) if isinstance(last, str) else (last, remarks.lstrip())
        return replace(message, parts=(*before, *ending)) if remarks else message

    def _said(self, decision: Decision) -> Message:
        """A move that was imposed stands in the history as if the model had asked for it."""
        if FORCED not in decision.details and self._given.keep_reasoning:
            return self._as_written(decision)
        letter, boxed = ACTIONS[decision.action].letter, self.reasons or "\\boxed{" in (decision.reply or "")
        return Message("assistant", (f"\\boxed{{{letter}}}" if boxed else letter,))

    def _as_written(self, decision: Decision) -> Message:
        text = decision.reply or ""
        return Message(
            "assistant", (text.strip() if self.authors else text,), signature=decision.details.get(SIGNATURE)
        )

    def _variables(self, episode: Episode, turn: int) -> dict[str, Any]:
        observation, last_turn = episode.observations[turn - 1], self.withdraws_moves(episode, turn)
        choices = choices_of(observation)
        imposed = USUAL_MAX_TURNS in _latest_info(episode)
        alone = self._max_turns(episode) == 1 and (imposed or not self.authors)  # theirs knows no turn limit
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
        if not (pictured or self._given.blind):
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


def has_leaps(episode: Episode) -> bool:
    """Whether the environment has `reach=2`."""
    return len(episode.info.get("action_mask", ())) > Leap.FAR_LEFT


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
