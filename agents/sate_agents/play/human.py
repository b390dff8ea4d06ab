"""The policy that asks a person: it puts each turn on show, and waits for the page to choose."""

import io
import secrets
import threading
from typing import Any

from PIL import Image

from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_agents.sate.prompts import Prompt
from sate_gym.core.images import Pixels, trimmed
from sate_gym.runs.records import Decision
from sate_gym.sate.records import Action
from sate_gym.sate.results.memory import MET, Met

_PATIENCE = 20.0
"""How many seconds a request waits for the next turn, before the page is told to ask again."""


class HumanPolicy(Policy):
    """The loop calls `act`; the server's threads call the rest.

    The page is told what a model is told, and no more: not the view's number, the task, the index or the answer.
    """

    def __init__(self, player: str = "", feedback: bool = False) -> None:
        self.settings = {"player": player, "feedback": feedback}
        self._prompt = Prompt()
        self.done = self.total = 0
        self.met: dict[tuple[int, str], Met] = {}
        """By a question's index and text, what the player has met of it in other runs."""
        self._changed = threading.Condition()
        self._shown: dict[str, Any] | None = None
        self._choice: Action | None = None
        self._leaving = False
        self._episode: Episode | None = None
        self._pictures: dict[str, Pixels] = {}
        self._previous: dict[str, Any] | None = None

    def act(self, episode: Episode) -> Decision:
        with self._changed:
            if episode is not self._episode:
                self._previous, self._episode, self._pictures = self._verdict(), episode, {}
            self._shown = self._turn(episode)
            self._changed.notify_all()
            while self._choice is None and not self._leaving:
                self._changed.wait(0.2)  # a wait without a time limit cannot be interrupted on Windows
            choice, self._choice = self._choice, None
        if choice is None:
            episode.stop.set()
            raise EpisodeFailure("the player has stopped")
        met = self.met.get((episode.info["index"], episode.observation["question"])) if episode.turn == 1 else ""
        # A turn with a reply is saved even if its episode goes on.
        return Decision(choice, reply=choice.letter, details={MET: met} if met else {})

    def state(self) -> dict[str, Any]:
        """What the page should show, as soon as there is something."""
        with self._changed:
            self._changed.wait_for(lambda: self._shown is not None, _PATIENCE)
            return self._shown or {"phase": "waiting"}

    def choose(self, ticket: str, letter: str) -> bool:
        """Take a legal choice for the turn on show. A ticket is good once, so a repeated request does nothing."""
        with self._changed:
            action = Action.from_letter(letter)
            shown = self._shown or {}
            if shown.get("ticket") != ticket or action is Action.FORFEIT or letter not in shown["legal"]:
                return False
            self._shown, self._choice = None, action
            self._changed.notify_all()
            return True

    def leave(self) -> None:
        with self._changed:
            if not self._leaving:
                self._leaving, self._shown = True, None
                self._changed.notify_all()

    def finish(self, **ending: Any) -> None:
        """Put the last page on show."""
        with self._changed:
            self._leaving = True
            self._shown = {**self._progress(), "previous": self._verdict(), **ending}
            self._changed.notify_all()

    def picture(self, name: str) -> bytes | None:
        """A view of the episode under way, without loss, as a model on this machine gets it but for black bars."""
        if (pixels := self._pictures.get(name)) is None:
            return None
        content = io.BytesIO()
        Image.fromarray(trimmed(pixels)).save(content, "PNG", compress_level=0)
        return content.getvalue()

    def _progress(self) -> dict[str, int]:
        return {"done": self.done, "total": self.total}

    def _turn(self, episode: Episode) -> dict[str, Any]:
        observation = episode.observation
        active = "image" in observation
        images = [seen["image"] for seen in episode.observations] if active else observation["images"]
        for pixels in images[len(self._pictures) :]:
            self._pictures[secrets.token_urlsafe(9)] = pixels
        return {
            "phase": "turn",
            "ticket": secrets.token_urlsafe(9),
            **self._progress(),
            "instructions": self._prompt.conversation(episode)[0].text,
            "question": observation["question"],
            "options": observation["options"],
            "legal": [action.letter for action in Action if episode.info["action_mask"][action]],
            "pictures": list(self._pictures),
            "ring": int(observation["num_views"]) if active else None,
            "moves": [decision.action.letter for decision in episode.decisions],
            "max_turns": episode.max_turns,
            "previous": self._previous if episode.turn == 1 else None,
        }

    def _verdict(self) -> dict[str, str] | None:
        """The letters with which the last episode ended, if it has, and if the player asked to be told."""
        episode = self._episode
        if episode is None or "answer" not in episode.info or not self.settings["feedback"]:
            return None
        return {"choice": episode.decisions[-1].action.letter, "answer": episode.info["answer"]}
