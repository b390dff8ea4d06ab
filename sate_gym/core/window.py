"""The window behind `render_mode="human"`."""

import os
from typing import Any

from sate_gym.core.errors import require
from sate_gym.core.images import Pixels


class Window:
    """Shows frames on the screen, opening at the first one. A pickled window is closed."""

    def __init__(self, title: str, fps: float) -> None:
        self.title, self.fps = title, fps
        self._pygame: Any = None
        self._clock: Any = None

    def show(self, frame: Pixels) -> None:
        if self._pygame is None:
            os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
            self._pygame = require("pygame", "window")
            self._clock = self._pygame.time.Clock()
        display, size = self._pygame.display, (frame.shape[1], frame.shape[0])
        display.init()
        screen = display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = display.set_mode(size)
            display.set_caption(self.title)
        screen.blit(self._pygame.image.frombuffer(frame.tobytes(), size, "RGB"), (0, 0))
        self._pygame.event.pump()
        display.flip()
        self._clock.tick(self.fps)

    def close(self) -> None:
        if self._pygame is not None:
            self._pygame.display.quit()
            self._pygame = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self.title, self.fps)
