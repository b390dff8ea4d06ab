"""SATE-Bench's own wording, filled in as its code fills it."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sate_agents.chat import Message, Picture
from sate_gym.sate.paper.wording import GRPO, PLAIN, READER, TRAINING, Wording, kind_of, locate, read_wording
from sate_gym.sate.records import OPTION_LETTERS

_STYLES = {PLAIN: "paper", GRPO: "paper-grpo", TRAINING: "paper-training"}


class AuthorsTemplate:
    """Stands in for a `Template`, and takes the same variables.

    Args:
        path: A clone of the authors' repository, one of its files, or the folder that `data download` filled.
        grpo: Whether Active questions get the wording for checkpoints tuned with GRPO. Its file's path implies that.
    """

    def __init__(self, path: Path, grpo: bool, think_tag: str = "think") -> None:
        self.path, self._think_tag = path, think_tag
        kind = GRPO if grpo and kind_of(path) == PLAIN else kind_of(path)
        self._files = {one: read_wording(path, one) for one in ([PLAIN, GRPO] if kind == GRPO else [kind])}
        self.style, self.own_blocks = _STYLES[kind], {"system", "user", *["retry"] * (kind == GRPO)}
        parts = [*(wording.checksum for wording in self._files.values()), think_tag]
        self.fingerprint = hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    @property
    def published(self) -> bool:
        """Whether every word is that of the pinned commit."""
        return all(wording.published for wording in self._files.values())

    @cached_property
    def reader_wording(self) -> Wording | None:
        """What the second model is told around a reply. It is in a file of its own, which may be absent."""
        return read_wording(self.path, READER) if locate(self.path, READER) else None

    def render(self, block: str, variables: Mapping[str, Any]) -> str:
        choices = variables["choices"]
        fields = {
            **{f"opt{letter}": choices.get(letter, "") for letter in OPTION_LETTERS},
            "question": variables["question"],
            "num_views": variables["num_views"],
            "options": "\n".join(f"{letter}) {text}" for letter, text in choices.items()),
            "letters": ", ".join(variables["letters"]),
            "action": None,  # their code has dropped an invalid letter by the time that it would name it
        }
        kind, names = self._texts(variables["active"], variables["last_turn"], 2 if len(choices) == 2 else 5)
        if kind == PLAIN:
            fields |= {f"opt{letter}": self._files[PLAIN].fill(f"OPT_{letter}_TEXT", {}) for letter in "XY"}
        name = dict(zip(("system", "user", "retry"), names, strict=False)).get(block)
        text = self._files[kind].fill(name, fields) if name else ""
        return text.replace("<think>", f"<{self._think_tag}>").replace("</think>", f"</{self._think_tag}>")

    def user_message(self, variables: Mapping[str, Any], images: Sequence[str | Picture]) -> Message:
        return Message("user", (*images, self.render("user", variables)))

    def to_reader(self, reply: str, active: bool) -> list[Message]:
        """What the second model is asked. Without the file that has its words, the reply stands alone."""
        system = self._files[PLAIN].fill("EXTRACTOR_SYSTEM_PROMPT" + "_ACTIVE" * active, {})
        if self.reader_wording:
            reply = self.reader_wording.fill("extract_active" if active else "extract_passive", {"reply": reply})
        return [Message("system", (system,)), Message("user", (reply,))]

    def _texts(self, active: bool, last: bool, options: int) -> tuple[str, tuple[str, ...]]:
        """The file, and in it the names of the system message, the user's message and any correction."""
        if TRAINING in self._files:
            return TRAINING, ("GRPO_SYSTEM_PROMPT", "build_prompt")
        if GRPO in self._files and active and last:
            return GRPO, ("GRPO_SYSTEM_PROMPT_ACTIVE_FINAL", "build_grpo_active_final_turn_prompt", "run_episode")
        if GRPO in self._files and active:
            return GRPO, ("GRPO_SYSTEM_PROMPT_ACTIVE", "build_grpo_active_user_prompt")
        # The plain wording never withdraws the moves. Where a setting does, its Passive question has just the options.
        user = f"USER_TEMPLATE_{'ACTIVE' if active and not last else 'PASSIVE'}_{options}"
        return PLAIN, ("SYSTEM_PROMPT_ACTIVE" if active else "SYSTEM_PROMPT_PASSIVE", user)
