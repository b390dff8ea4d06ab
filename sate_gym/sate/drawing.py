"""Draw a turn for people: the view, the question, and a map of the ring. Frames all have one size, for video."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sate_gym.core.images import Pixels, fit, font
from sate_gym.sate.records import OPTION_LETTERS, AnyAction, Question

WIDTH, PICTURE_HEIGHT, HEIGHT = 960, 540, 768
_MARGIN, _MAP_SIDE = 20, 188
_PAPER, _INK, _FAINT, _LINE = "#151a22", "#f0f3f7", "#9aa6b6", "#3a4454"
_HERE, _SEEN, _RIGHT, _WRONG = "#ffc845", "#6aa9ff", "#5fd68b", "#ff7b72"


def draw_turn(
    question: Question,
    images: Sequence[Pixels],
    views: Sequence[int],
    *,
    max_turns: int | None,
    ending: AnyAction | None,
    generated: bool,
) -> Pixels:
    """One frame. `views` is the path so far, or with `max_turns=None` the Passive views."""
    frame = Image.new("RGB", (WIDTH, HEIGHT), _PAPER)
    columns = math.ceil(math.sqrt(len(images)))
    cell = WIDTH // columns, PICTURE_HEIGHT // columns
    top = (PICTURE_HEIGHT - cell[1] * math.ceil(len(images) / columns)) // 2
    for number, image in enumerate(images):
        tile = Image.fromarray(fit(Image.fromarray(image), cell))
        frame.paste(tile, (number % columns * cell[0], top + number // columns * cell[1]))

    status = [question.task, f"turn {len(views)} of {max_turns}" if max_turns else f"{len(views)} of the views"]
    if generated:
        status.append("generated scene")
    if ending is not None:
        status.append("right" if ending.letter == question.answer else "wrong" if ending.letter else "forfeited")
    paragraphs = [("  |  ".join(status), _FAINT), (question.text, _INK)]
    for letter, option in zip(OPTION_LETTERS, question.options, strict=True):
        if option:
            colour = _FAINT if ending is not None else _INK
            if ending is not None and letter in (question.answer, ending.letter):
                colour = _RIGHT if letter == question.answer else _WRONG
            paragraphs.append((f"{letter}.  {option}", colour))
    _write(ImageDraw.Draw(frame), paragraphs)
    ring = _ring_map(question.num_views, views, views[-1] if max_turns else None)
    frame.paste(ring, (WIDTH - _MAP_SIDE - _MARGIN, PICTURE_HEIGHT + _MARGIN))
    return np.array(frame)


def _write(draw: ImageDraw.ImageDraw, paragraphs: Sequence[tuple[str, str]]) -> None:
    """Write in the largest type that fits the panel."""
    room = HEIGHT - PICTURE_HEIGHT - _MARGIN
    for size in (19, 17, 15, 13, 11):
        lines = [(line, colour) for text, colour in paragraphs for line in _wrap(text[:600], size)]
        pitch = round(size * 1.35)
        if len(lines) * pitch <= room:
            break
    for row, (line, colour) in enumerate(lines[: room // pitch]):
        draw.text((_MARGIN, PICTURE_HEIGHT + 12 + row * pitch), line, colour, font(size))


def _wrap(text: str, size: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and font(size).getlength(f"{lines[-1]} {word}") > WIDTH - _MAP_SIDE - 3 * _MARGIN:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def _ring_map(num_views: int, seen: Sequence[int], here: int | None) -> Image.Image:
    """The cameras from above, numbered clockwise from the bottom. Drawn large and reduced, for smooth edges."""
    scale = 3
    side = _MAP_SIDE * scale
    image = Image.new("RGB", (side, side), _PAPER)
    draw = ImageDraw.Draw(image)
    centre, radius = side / 2, side * 0.4
    dot = min(15 * scale, radius * 2.6 / num_views)

    def place(view: float, distance: float = radius) -> tuple[float, float]:
        angle = 2 * math.pi * (view - 1) / num_views
        return centre - distance * math.sin(angle), centre + distance * math.cos(angle)

    draw.circle((centre, centre), radius, outline=_LINE, width=2 * scale)
    if here is not None:
        spread = num_views / 5
        draw.polygon([place(here), place(here - spread, radius / 3), place(here + spread, radius / 3)], "#4a4229")
    for view in range(1, num_views + 1):
        fill = _HERE if view == here else _SEEN if view in seen else _LINE
        draw.circle(place(view), dot, fill)
        draw.text(place(view), str(view), _PAPER if view in seen else _INK, font(round(dot * 1.1)), anchor="mm")
    return image.reduce(scale)
