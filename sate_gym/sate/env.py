"""`SATE-Active-v0` and `SATE-Passive-v0`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sate_gym.core import arguments
from sate_gym.core.arguments import ViewingSettings
from sate_gym.core.cache import ImageCache
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.images import Pixels, Size
from sate_gym.core.spaces import ImageTuple, UnicodeText, image_space
from sate_gym.core.window import Window
from sate_gym.metrics.reward import STEP_PENALTY, penalised
from sate_gym.sate.data.sources import Data, open_source, task_names
from sate_gym.sate.records import ACTIONS, MAX_VIEWS, OPTION_LETTERS, Action, AnyAction, Question, Setting, view_after

IMAGE_SIZE = (1280, 720)
MAX_TURNS = 8
CACHE_MB = 256

Observation = dict[str, Any]


class SateSettings(ViewingSettings, frozen=True):
    """SATE: which questions are asked."""

    tasks: list[str] | None = None
    """Keep only the questions of these tasks, such as `Human Counting`. By default all."""
    start_view: int | Literal["random"] | None = None
    """Start each Active episode from the view of this number, or a `random` one. By default the question's own."""
    reach: Literal[1, 2] | None = None
    """With 2, a move may also go two views either way, as in one of the paper's controls. By default 1."""
    stretch: bool | None = None
    """Stretch a picture of another shape to `image_size`, rather than put it between black bars. By default only
    on SATE-Bench's questions or with its authors' prompts, since their code does so."""


class SateEnv(gym.Env[Observation, int], ABC):
    """What the two settings share: choosing a question, showing views, and judging the answer.

    Args:
        data: `generated:LEVEL/SPLIT`; or SATE-Bench's root, its `benchmark` folder or one JSON file; or an open source.
        image_size: Width and height of the views.
        max_turns: How many views an Active episode may observe.
        step_penalty: A right answer earns `exp(-step_penalty * steps)`. By default 0.1 in Active and 0 in Passive.
        tasks: Keep only the questions of these tasks.
        skip_missing: Leave out the questions whose Ego-Exo4D frames have not been rebuilt.
        start_view: Start each Active episode from the view of this number, or a `random` one.
        reach: With 2, an Active episode has two more actions, 8 and 9, which go two views left or right in one step.
        stretch: Stretch a file's pictures of another shape to `image_size`, rather than put them between black bars.
        cache: Megabytes of decoded views to keep, or an `ImageCache` to share with other environments.
        render_mode: `rgb_array` or `human`.
    """

    metadata: dict[str, Any] = {"render_modes": list(arguments.RENDER_MODES), "render_fps": 2}  # noqa: RUF012
    setting: ClassVar[Setting]
    default_step_penalty: ClassVar[float]

    def __init__(
        self,
        data: Data = "generated:normal/train",
        *,
        image_size: Size = IMAGE_SIZE,
        max_turns: int = MAX_TURNS,
        step_penalty: float | None = None,
        tasks: str | Iterable[str] | None = None,
        skip_missing: bool = False,
        start_view: int | str | None = None,
        reach: int = 1,
        stretch: bool | None = None,
        cache: float | ImageCache = CACHE_MB,
        render_mode: str | None = None,
    ) -> None:
        self.image_size = arguments.image_size(image_size)
        turns = arguments.whole_number("max_turns", max_turns, 1, 1000)
        self.max_turns = turns if self.setting == "active" else 1
        self.step_penalty = arguments.non_negative(
            "step_penalty", self.default_step_penalty if step_penalty is None else step_penalty
        )
        self.render_mode = arguments.render_mode(render_mode)
        self.cache = arguments.image_cache(cache)
        self.tasks = None if tasks is None else task_names(tasks)
        self.start_view, self.stretch = start_view, stretch or None
        self.reach = arguments.whole_number("reach", reach, 1, 2)
        if self.reach > 1 and self.setting != "active":
            raise SettingError("reach is for SATE-Active-v0. A Passive question has no moves.")
        self.source = open_source(data, self.setting, self.tasks, skip_missing, start_view, bool(stretch))

        self.action_space = spaces.Discrete(len(ACTIONS if self.reach > 1 else Action))  # type: ignore[assignment]
        text = {"question": UnicodeText(), "options": spaces.Tuple([UnicodeText() for _ in OPTION_LETTERS])}
        self.observation_space = spaces.Dict({**self._view_spaces(), **text})
        self._window = Window(f"SATE {self.setting.title()}", self.metadata["render_fps"])
        self._question: Question | None = None
        self._path: list[int] = []
        self._ending: AnyAction | None = None

    @abstractmethod
    def _view_spaces(self) -> dict[str, spaces.Space[Any]]: ...

    @abstractmethod
    def _look(self, question: Question) -> tuple[Observation, dict[str, Any]]:
        """The parts of the observation and of `info` that depend on the setting."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on a random question, or with `options={"index": n}` on the one whose `index` is n."""
        super().reset(seed=seed)
        index = arguments.chosen_index(options)
        question = self.source.sample(self.np_random) if index is None else self.source.question(index)
        self._question, self._path, self._ending = question, [question.shown_views[0]], None
        return self._observe(question)

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        question = self._question
        if question is None or self._ending is not None:
            raise gym.error.ResetNeeded("No episode is under way. Call reset() before step().")
        chosen = as_action(action, self.reach)
        if chosen.is_move and len(self._path) < self.max_turns:
            self._path.append(view_after(self._path[-1], chosen, question.num_views))
            observation, info = self._observe(question)
            return observation, 0.0, False, False, info
        self._ending = chosen
        observation, info = self._observe(question)
        correct, steps = chosen.letter == question.answer, len(self._path)
        info.update(answer=question.answer, correct=correct, steps=steps)
        return observation, penalised(correct, steps, self.step_penalty), True, False, info

    @property
    def options(self) -> tuple[str, ...]:
        """The current question's five options, as in the observation."""
        return self._question.options if self._question else ("",) * len(OPTION_LETTERS)

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each action that could lead to a right answer. The same as `info["action_mask"]`."""
        can_move = len(self._path) < self.max_turns
        leaps = [can_move, can_move] * (self.reach > 1)
        return np.array([can_move, can_move, *map(bool, self.options), False, *leaps], dtype=np.int8)

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() needs a render mode: gym.make(..., render_mode='rgb_array').")
            return None
        if self._question is None:
            raise gym.error.ResetNeeded("There is nothing to show yet. Call reset() before render().")
        from sate_gym.sate.drawing import draw_turn  # only those who render need it

        active = self.setting == "active"
        views = self._path if active else self._question.shown_views
        frame = draw_turn(
            self._question,
            [self._image(self._question, view) for view in (views[-1:] if active else views)],
            views,
            max_turns=self.max_turns if active else None,
            ending=self._ending,
            generated=self.source.summary.generated,
        )
        if self.render_mode == "rgb_array":
            return frame
        self._window.show(frame)
        return None

    def close(self) -> None:
        self._window.close()

    def _image(self, question: Question, view: int) -> Pixels:
        key = self.source.view_key(question, view), self.image_size
        return self.cache.get(key, lambda: self.source.load_view(question, view, self.image_size))

    def _observe(self, question: Question) -> tuple[Observation, dict[str, Any]]:
        observation, info = self._look(question)
        observation.update(question=question.text, options=question.options)
        info.update(index=question.index, task=question.task, action_mask=self.action_masks())
        if self.render_mode == "human":
            self.render()
        return observation, info


class ActiveEnv(SateEnv):
    """See one view of a ring of cameras; move left, move right or answer.

    Actions: `Action`. The mask hides `FORFEIT`, absent options, and moves on the last turn. A masked action is
    accepted, and ends the episode as wrong.

    Observation: `image`, `question`, `options` (five strings, empty where absent), `num_views` and `turn` (from 1).
    `info` has `index`, `task`, `view` (from 1) and `action_mask`; once the episode is over, also `answer`, `correct`
    and `steps`.

    Reward: `correct × exp(−step_penalty × steps)` at the end, where `steps` counts the views observed, revisits too.

    Ending: an answer, `FORFEIT`, or a move on the last turn. All are `terminated`, since the turn is observed.
    """

    setting = "active"
    default_step_penalty = STEP_PENALTY

    def _view_spaces(self) -> dict[str, spaces.Space[Any]]:
        return {
            "image": image_space(self.image_size),
            "num_views": spaces.Discrete(MAX_VIEWS + 1),
            "turn": spaces.Discrete(self.max_turns + 1),
        }

    def _look(self, question: Question) -> tuple[Observation, dict[str, Any]]:
        view = self._path[-1]
        observation = {"image": self._image(question, view), "num_views": question.num_views, "turn": len(self._path)}
        return observation, {"view": view}


class PassiveEnv(SateEnv):
    """See all the given views at once, and answer.

    Actions: `Action`, with moves masked. A masked action is accepted, and ends the episode as wrong.

    Observation: `images` (a tuple, in the listed order), `question` and `options`. `info` has `index`, `task`,
    `views` (from 1) and `action_mask`; once the episode is over, also `answer`, `correct` and `steps`.

    Reward: 1 for the right answer, otherwise 0.

    Ending: the first action, whatever `max_turns` is.
    """

    setting = "passive"
    default_step_penalty = 0.0

    def _view_spaces(self) -> dict[str, spaces.Space[Any]]:
        return {"images": ImageTuple(self.image_size, self.source.max_shown)}

    def _look(self, question: Question) -> tuple[Observation, dict[str, Any]]:
        images = tuple(self._image(question, view) for view in question.shown_views)
        return {"images": images}, {"views": question.shown_views}


def as_action(value: Any, reach: int = 1) -> AnyAction:
    """An action from an integer of any kind, a 0-dimensional array included."""
    known = ACTIONS if reach > 1 else tuple(Action)
    if not isinstance(value, bool) and hasattr(value, "__index__") and np.ndim(value) == 0:
        with suppress(TypeError, ValueError):
            return known[known.index(value.__index__())]
    raise SettingError(
        f"An action must be a sate_gym.Action, or an integer from 0 to {known[-1]}, not {quoted(value)}."
    )
