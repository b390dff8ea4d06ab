"""Turn a conversation into a transformers model's input, at the image settings that the run records."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from sate_agents.chat import Message, Picture, Request
from sate_agents.models.local.options import Tokens, WholeOptions
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.core.images import LANCZOS
from sate_gym.core.reasoning import is_marker, may_open_thought, open_thought, without_reasoning

_SPLITTING_OPTIONS = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "do_split_image")
_NOT_VARIABLES = ("chat_template", "conversation", "messages", "tokenize", "add_generation_prompt", "processor_kwargs")
_SAMPLE = Message("user", (Picture(np.zeros((720, 1280, 3), np.uint8)), "What is this?"))

Spellings = Mapping[str, Sequence[int]]
"""For each letter, the tokens that count as choosing it."""


class Formatter:
    """Wraps a processor.

    Args:
        processor: A transformers processor, with a tokenizer, an image processor and a chat template.
        config: The model's configuration.
        splitting: Whether views are split into tiles. None leaves it to the processor.
        longest_side: Of a view, or of a tile where the processor scales pictures up to one. None leaves it alone.
        template_args: Variables for the chat template.
        choose_by: What stands for an option when replies are chosen: its `letter`, first `word` or whole `text`.
    """

    def __init__(
        self,
        processor: Any,
        config: Any,
        splitting: bool | None,
        longest_side: int | None,
        template_args: Mapping[str, Any] | None = None,
        choose_by: str = "letter",
    ) -> None:
        self.choose_by = choose_by
        self._spellings = lru_cache(4096)(self._spell)
        self.template_args = dict(template_args or {})
        if taken := [name for name in self.template_args if name in _NOT_VARIABLES or name.startswith("return_")]:
            raise SettingError(f"chat_template_args may not set {taken[0]}. Remove it.")
        self.processor, self.tokenizer = processor, processor.tokenizer
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.tokenizer.padding_side = "left"
        images = processor.image_processor
        self._option = option = next((name for name in _SPLITTING_OPTIONS if hasattr(images, name)), None)
        self.image_options: dict[str, Any] = {option: splitting} if option and splitting is not None else {}
        """What the processor is told about pictures."""
        self.declared_splitting = (
            None if option is None else bool(self.image_options.get(option, getattr(images, option)))
        )
        """What the image processor says of tiles. The processor around it may overrule that, so see `splitting`."""
        self._longest_side = longest_side
        if longest_side is not None and hasattr(images, "max_image_size") and hasattr(config, "scale_factor"):
            self._resize_tiles(config, longest_side)
        special = {token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special}
        special |= {token for name in ("image_token", "video_token") if (token := getattr(processor, name, None))}
        self._markers = {token for token in special if is_marker(token)}
        self._special = re.compile("|".join(re.escape(token) for token in sorted(special) if len(token) > 1) or "(?!)")

    @cached_property
    def splitting(self) -> bool | None:
        """Whether views are really split into tiles. None if this processor has no such choice."""
        if self._option is None or self._option in self.image_options or self.declared_splitting:
            return self.declared_splitting
        sample = {"text": [self.text([_SAMPLE])], "images": [[self.image(_SAMPLE.pictures[0])]], **self.image_options}
        as_set, whole = (self.processor(**sample, **more)["input_ids"][0] for more in ({}, {self._option: False}))
        return len(as_set) != len(whole)

    @cached_property
    def open_thought(self) -> str:
        """The marker with which the template opens a thought for the model, or nothing if it opens none."""
        return open_thought(self._fill([_SAMPLE]))

    @cached_property
    def may_think(self) -> bool:
        """Whether the template opens a thought, or is made for a model that opens its own."""
        return bool(self.open_thought) or may_open_thought(str(self.processor.chat_template), self._fill([_SAMPLE]))

    def _resize_tiles(self, config: Any, side: int) -> None:
        """The Idefics3 family scales every picture up to its tile, so it is the tile that must shrink."""
        step, largest = config.vision_config.patch_size * config.scale_factor, config.vision_config.image_size
        if side % step or side > largest:
            raise SettingError(
                f"For this model, model_image_size must be a multiple of {step} up to {largest}, not {side}."
            )
        images = self.processor.image_processor
        tiles = (
            max(1, images.size["longest_edge"] // images.max_image_size["longest_edge"])
            if self.declared_splitting
            else 1
        )
        self.image_options |= {"max_image_size": {"longest_edge": side}, "size": {"longest_edge": side * tiles}}
        self.processor.image_seq_len = (side // step) ** 2
        self._longest_side = None

    def chat(self, messages: Sequence[Message]) -> list[Message]:
        """The conversation as the template gets it. One without a system role gets that text in the first message."""
        inert = [
            Message(m.role, tuple(self._inert(part, m.role) if isinstance(part, str) else part for part in m.parts))
            for m in messages
        ]
        if inert[0].role != "system" or self._has_system_role:
            return inert
        return [Message("user", (inert[0].text + "\n\n", *inert[1].parts)), *inert[2:]]

    def text(self, messages: Sequence[Message]) -> str:
        """The chat template, filled in. Raises `SateGymError` if it leaves a picture out."""
        chat = self.chat(messages)
        text = self._fill(chat)
        if self._drops_pictures(chat, text):
            raise SateGymError(
                "The model's chat template leaves pictures out of the conversation, so the model would not see every "
                "view. Mend the template (chat_template.jinja in a copy of the model's folder), or use another model."
            )
        return text

    def decode(self, tokens: Sequence[int], cut_off: bool = False) -> str:
        """A reply's text. Of the special tokens, only markers of thinking and of answers are kept.

        One that is `cut_off` inside the template's own thought gets its marker, or it would be read as an answer.
        """
        text = str(self.tokenizer.decode(tokens, skip_special_tokens=not self._markers))
        if self._markers:
            text = self._special.sub(lambda match: match[0] if match[0] in self._markers else "", text)
        text = text.strip()
        return self.open_thought + text if cut_off and without_reasoning(text) == text else text

    def tokens(self, text: str) -> list[int]:
        """Token ids, with one placeholder for each picture."""
        return list(self.tokenizer(text, add_special_tokens=self._lacks_start(text))["input_ids"])

    def inputs(self, texts: Sequence[str], pictures: Sequence[Sequence[Picture]], whole: bool = True) -> Any:
        """The processor's tensors for a batch, padded on the left. `whole=False` is for a piece of a conversation."""
        images = [[self.image(picture) for picture in row] for row in pictures]
        return self.processor(
            text=list(texts),
            **({"images": images, **self.image_options} if any(images) else {}),
            padding=True,
            add_special_tokens=whole and self._lacks_start(texts[0]),
            return_tensors="pt",
        )

    def batch(self, conversations: Sequence[Sequence[Message]]) -> Any:
        """The processor's tensors for whole conversations."""
        pictures = [[picture for message in messages for picture in message.pictures] for messages in conversations]
        return self.inputs([self.text(messages) for messages in conversations], pictures)

    def letter_tokens(self, letter: str) -> list[int]:
        """The tokens that spell a letter alone. Which one a reply starts with depends on the template."""
        spellings = (self.tokenizer.encode(text, add_special_tokens=False) for text in (letter, f" {letter}"))
        tokens = sorted({ids[-1] for ids in spellings if ids and self.tokenizer.decode(ids[-1]).strip() == letter})
        if not tokens:
            raise SettingError(f"This model has no token for the letter {letter}. Use --decoding generate.")
        return tokens

    def option_tokens(self, request: Request) -> Spellings:
        """Under `choose_by=word`, the tokens with which each option may begin, and no other legal reply.

        It is empty if some option has none. They are then all scored as `whole_options`.
        """
        if self.choose_by != "word":
            return {}
        words = {letter: self._first_tokens(text) for letter, text in request.options.items()}
        moves = [self._first_tokens(letter) for letter in request.letters if letter not in words]
        uses = Counter(token for tokens in (*words.values(), *moves) for token in tokens)
        own = {letter: [token for token in tokens if uses[token] == 1] for letter, tokens in words.items()}
        return own if all(own.values()) else {}

    def whole_options(self, request: Request) -> WholeOptions | None:
        """The legal replies, if the options are scored by all their tokens."""
        texts = {letter: request.options[letter] for letter in request.letters if letter in request.options}
        if self.choose_by == "letter" or not texts or self.option_tokens(request):
            return None
        moves = {one: [(token,) for token in self.letter_tokens(one)] for one in request.letters if one not in texts}
        return WholeOptions({letter: self._spellings(text) for letter, text in texts.items()}, moves)

    def _first_tokens(self, text: str) -> list[int]:
        """A token of only a space tells nothing."""
        return sorted({tokens[0] for tokens in self._spellings(text) if self.tokenizer.decode(tokens[0]).strip()})

    def _spell(self, text: str) -> list[Tokens]:
        """A text's tokens, with and without a space and a capital."""
        text = text.strip()
        forms = [lead + first + text[1:] for lead in ("", " ") for first in (text[:1].upper(), text[:1].lower())]
        encoded = (self.tokenizer.encode(form, add_special_tokens=False, split_special_tokens=True) for form in forms)
        return sorted({tuple(ids) for ids in encoded if ids})

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return "Look closely." in self._fill([Message("system", ("Look closely.",)), _SAMPLE])
        except jinja2.TemplateError:
            return False

    @cached_property
    def _placeholder(self) -> tuple[str, int]:
        """What the template writes for a picture, and how many times. 0 times if that cannot be told."""
        token = str(getattr(self.processor, "image_token", None) or "")
        return token, self._fill([_SAMPLE]).count(token) if token else 0

    def _drops_pictures(self, chat: list[Message], text: str) -> bool:
        token, each = self._placeholder
        if each:
            return text.count(token) < each * sum(len(message.pictures) for message in chat)
        for at, message in enumerate(chat):  # leaving a picture out must make a difference
            for place in (place for place, part in enumerate(message.parts) if isinstance(part, Picture)):
                fewer = Message(message.role, message.parts[:place] + message.parts[place + 1 :])
                if self._fill([*chat[:at], fewer, *chat[at + 1 :]]) == text:
                    return True
        return False

    def _fill(self, messages: Sequence[Message]) -> str:
        chat = [
            {
                "role": message.role,
                "content": [
                    {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
                    for part in message.parts
                ],
            }
            for message in messages
        ]
        return str(
            self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False, **self.template_args)
        )

    def _inert(self, text: str, role: str) -> str:
        """Keep a control token that appears in a question or reply as text, by parting it with a zero-width space."""
        own = self._markers if role == "assistant" else ()
        return self._special.sub(
            lambda match: match[0] if match[0] in own else f"{match[0][0]}\u200b{match[0][1:]}", text
        )

    def _lacks_start(self, text: str) -> bool:
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def image(self, picture: Picture) -> Image.Image:
        """A picture as the processor gets it."""
        image = picture.image()
        if self._longest_side is None or max(image.size) <= self._longest_side:
            return image
        scale = self._longest_side / max(image.size)
        return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))), LANCZOS)
