"""What a model is shown: the wording, and frames without letterbox bars on which candidates are outlined."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sate_agents.chat import Message, Picture
from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.settings import Prompting
from sate_agents.svag.replies.times import FIRST_SAMPLED, Timeline
from sate_agents.svag.settings import Timing
from sate_agents.template import IMAGES, Template
from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.images import LANCZOS, Pixels, Size, fitted_box, font
from sate_gym.svag.records import Track

TEMPLATES = Path(__file__).with_name("templates")
HELP = "A template is Jinja: write {{ query }} and {{ images }} where they go. See docs/svag.md."
COLOURS = ("#ff1f1f", "#19e619", "#33aaff", "#ffe119", "#ff4de1", "#1ff0f0", "#ff9019", "#ffffff")
_STYLES = {"letter": "plain", "plain": "plain", "think": "think"}  # `letter` is the default, named for SATE

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels of the original video."""
Shown = Iterable[tuple[str, Picture]]
"""Pictures, each with its heading, which may be empty."""


class Wording:
    """A built-in template, plain or with reasoning, or the user's own file in its place.

    `samples` are the variables that are special to it, in each case that it must be able to word.
    """

    def __init__(self, builtin: str, config: Config, samples: Iterable[Mapping[str, Any]]) -> None:
        prompting, self._unit = config.group(Prompting), config.group(Timing).time_unit
        self.style, self.blind = _STYLES.get(prompting.prompt.lower(), "file"), prompting.blind
        own = TEMPLATES / (f"{builtin}-sampled.jinja" if self._unit in FIRST_SAMPLED else f"{builtin}.jinja")
        path = Path(prompting.prompt).expanduser() if self.style == "file" else own
        if not path.is_file():
            raise SettingError(f"The prompt {quoted(prompting.prompt)} is neither a file nor one of: plain, think.")
        self._template = Template(path, TEMPLATES, HELP, prompting.think_tag)
        self._check(samples)
        self.settings: dict[str, Any] = {
            "prompt": self.style,
            "prompt_fingerprint": self._template.fingerprint,
            "time_unit": self._unit,
            "parser": "careful",
            **({"blind": True} if self.blind else {}),
        }

    def timeline(self, episode: Episode, frames: Sequence[int]) -> Timeline:
        """What moments are called in a prompt that has these frames."""
        length, info = int(episode.observation["video_length"]), episode.infos[0]
        return Timeline(length, float(info["fps"]), self._unit, info.get("frame_times"), frames)

    def captioned(self, episode: Episode, frames: Mapping[int, Picture]) -> Shown:
        """Each frame is headed by its real number or time, which sampling would otherwise lose."""
        timeline = self.timeline(episode, list(frames))
        return [(timeline.caption(frame), picture) for frame, picture in frames.items()]

    def messages(self, episode: Episode, own: Mapping[str, Any], frames: Sequence[int], shown: Shown) -> list[Message]:
        """The system's message, if the template has one, and the user's, with pictures of these frames."""
        return filled_in(self._template, self._variables(episode, own, frames), shown, self.blind)

    def _variables(self, episode: Episode, own: Mapping[str, Any], frames: Sequence[int]) -> dict[str, Any]:
        timeline = self.timeline(episode, frames)
        start, end = timeline.ends
        return {
            "images": IMAGES,
            "query": episode.observation["query"],
            "unit": timeline.unit,
            "start": start,
            "end": end,
            "think": self.style == "think",
            **own,
        }

    def _check(self, samples: Iterable[Mapping[str, Any]]) -> None:
        """Fill the template in now, rather than fail in the middle of a run."""
        template, shown = self._template, False
        if unknown := template.own_blocks - {"system", "user", "task"}:
            raise DataError(f"{template.path}: has a block {quoted(min(unknown))}. Name blocks system, user or task.")
        episode = Episode([{"query": "Sample action", "video_length": 9}], [{"fps": 25.0}], max_turns=2)
        for sample in samples:
            variables = self._variables(episode, sample, [1, 9])
            system, user = (template.render(block, variables) for block in ("system", "user"))
            if IMAGES in system or user.count(IMAGES) > 1:
                raise DataError(f"{template.path}: may use {{{{ images }}}} only once, in the user block.")
            shown |= bool(user) and "Sample action" in system + user
        if not shown:
            raise DataError(f"{template.path}: never shows the query in a user's message. {HELP}")


def filled_in(template: Template, variables: Mapping[str, Any], shown: Shown, blind: bool) -> list[Message]:
    """A template's messages, with each picture after its heading. A blind model gets the headings alone."""
    parts: list[str | Picture] = []
    for heading, picture in shown:
        if heading:
            parts.append(f"\n{heading}:")
        if not blind:
            parts.append(picture)
    system, user = template.render("system", variables), template.user_message(variables, [*parts, "\n"])
    return [Message("system", (system,)), user] if system else [user]


def sizes(episode: Episode) -> tuple[Size, Size]:
    """The video's own size, and that of the frames that the environment shows."""
    (width, height), frames = episode.observation["video_size"].tolist(), episode.observation["frames"]
    return (width, height), (frames.shape[2], frames.shape[1])


def without_bars(frame: Pixels, video_size: Size) -> Image.Image:
    """Bars cost tokens, and leave it unclear what a box's coordinates are measured from."""
    left, top, width, height = fitted_box(video_size, (frame.shape[1], frame.shape[0]))
    return Image.fromarray(frame[top : top + height, left : left + width])


def marked(image: Image.Image, size: Size, region: Region, frame: int, tracks: Mapping[int, Track]) -> Picture:
    """An image of `region`, at `size`, with the tracks' boxes in that frame outlined under their numbers."""
    image = image.resize(size, LANCZOS)
    draw, line = ImageDraw.Draw(image), max(1, round(max(size) / 180))
    typeface = font(max(10, round(max(size) / 28)))
    scale = np.divide(size, np.subtract(region[2:], region[:2]))
    for place, (number, track) in enumerate(tracks.items()):
        if (box := track.box_at(frame)) is None:
            continue
        corners = (np.array([box[:2], box[:2] + box[2:]]) - region[:2]) * scale
        (left, top), (right, bottom) = corners.clip(0, np.subtract(size, 1)).round().tolist()
        colour = COLOURS[place % len(COLOURS)]
        draw.rectangle((left, top, right, bottom), outline=colour, width=line)
        _, _, width, height = draw.textbbox((2, 1), str(number), typeface)
        left, top = min(left, size[0] - width - 2), max(0, top - height - 2)  # above the box, and inside the picture
        draw.rectangle((left, top, left + width + 1, top + height + 1), colour)
        draw.text((left + 2, top), str(number), "black", typeface)
    return Picture(np.asarray(image))
