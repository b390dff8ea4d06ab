"""A prompt's wording, as a Jinja template with named blocks."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sate_agents.chat import Message, Picture
from sate_gym.core.errors import DataError
from sate_gym.core.files import read_text

MAX_TEMPLATE_BYTES = 256 * 1024
IMAGES = f"\0{secrets.token_hex(8)}\0"
"""The value of `images`, which marks where pictures go. It is random, so that no question can contain it."""


class Template:
    """A file that may extend the built-in ones in `folder`. One without blocks is the `user` block.

    `think_tag` takes the place of `<think>` in the wording, though not in what is filled into it.
    """

    def __init__(self, path: Path, folder: Path, cure: str, think_tag: str = "think") -> None:
        self.path, self._folder, self._think_tag = path, folder, think_tag
        files = jinja2.FileSystemLoader(folder)
        loader = jinja2.FunctionLoader(lambda name: self._tagged(files.get_source(self._environment, name)[0]))
        self._environment: jinja2.Environment = ImmutableSandboxedEnvironment(
            loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        source = self._tagged("\n".join(read_text(path, MAX_TEMPLATE_BYTES).replace("\r\n", "\n").split("\r")))
        try:
            self._template = self._environment.from_string(source)
        except (jinja2.TemplateSyntaxError, RecursionError) as error:
            raise DataError(f"{path}, line {getattr(error, 'lineno', 1)}: {error}. {cure}") from error
        self.own_blocks = set(self._template.blocks)
        sources = [source.strip(), *self._inherited(source)]
        self.fingerprint = hashlib.sha256("\0".join(sources).encode()).hexdigest()[:32]

    def render(self, block: str, variables: Mapping[str, Any]) -> str:
        """A block's text, which is empty if there is no such block."""
        try:
            context = self._template.new_context(dict(variables))
            whole = "".join(self._template.root_render_func(context))  # also gathers inherited blocks
            if block in context.blocks:
                return "".join(context.blocks[block][0](context)).strip()
        except Exception as error:  # a template can raise anything
            names = ", ".join(variables)
            raise DataError(f"{self.path}: cannot be filled in ({error}). Its variables are: {names}.") from error
        return whole.strip() if block == "user" and not context.blocks else ""

    def user_message(self, variables: Mapping[str, Any], images: Sequence[str | Picture]) -> Message:
        """The `user` block, with `images` where it asks for them, or else first."""
        before, marker, after = self.render("user", variables).partition(IMAGES)
        before, after = (before.strip(), after.strip()) if marker else ("", before)
        parts: tuple[str | Picture, ...] = (before, *images, after)
        return Message("user", tuple(part for part in parts if part != ""))

    def _tagged(self, source: str) -> str:
        return source.replace("<think>", f"<{self._think_tag}>").replace("</think>", f"</{self._think_tag}>")

    def _inherited(self, source: str) -> list[str]:
        sources = []
        for name in jinja2.meta.find_referenced_templates(self._environment.parse(source)):
            if name and (self._folder / name).is_file():
                parent = self._tagged((self._folder / name).read_text(encoding="utf-8"))
                sources += [parent, *self._inherited(parent)]
        return sources
