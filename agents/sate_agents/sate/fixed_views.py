"""Take the choice of where to look away from a policy, to see what that choice is worth."""

from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta

from sate_agents.policy import FORCED, Episode, Policy
from sate_agents.sate.prompts import USUAL_MAX_TURNS, is_active
from sate_agents.wrapper import PolicyWrapper
from sate_gym.core.errors import SettingError
from sate_gym.core.settings import Group
from sate_gym.runs.records import Decision, Usage
from sate_gym.sate.env import as_action
from sate_gym.sate.records import Action


class Viewing(Group, frozen=True):
    """SATE: views that are imposed on a policy, which then only answers."""

    fixed_views: Annotated[int, Meta(ge=1, le=1000)] | None = None
    """Move it left until it has seen this many views. 1 is the first view only."""
    all_views: bool = False
    """Move it round the whole ring, and show it all the views at once."""


class FixedViews(PolicyWrapper):
    """Moves left until enough views have been seen, and only then asks `policy`, which must answer.

    The moves cost no calls, but count as steps. In the Passive setting, it hides all but the first so many views.
    """

    def __init__(self, policy: Policy, viewing: Viewing) -> None:
        if viewing.fixed_views is not None and viewing.all_views:
            raise SettingError("fixed_views and all_views both say how many views are seen. Keep one.")
        self._count = viewing.fixed_views
        super().__init__(policy, **({"fixed_views": self._count} if self._count else {"all_views": True}))
        self._named = {}  # the run goes by the inner policy's own name
        self.frees_pictures = policy.frees_pictures

    def decide(self, episode: Episode) -> Any:
        if episode.turn < self._last_turn(episode):
            return Action.LEFT
        decision = self.ask(self._as_shown(episode))
        # To ask for another view all the same is to give no answer, as it is on any episode's last turn.
        return Action.FORFEIT if as_action(decision.action).is_move else decision

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        turns = self._last_turn(episode)
        moves = [Decision(Action.LEFT, details={FORCED: True})] * (turns - 1)
        moved = replace(
            episode, observations=episode.observations * turns, infos=episode.infos * turns, decisions=moves
        )
        return self.policy.expected_usage(self._as_shown(moved))

    def _last_turn(self, episode: Episode) -> int:
        turns = self._count or int(episode.observation.get("num_views", 1))
        if not is_active(episode):
            return 1
        if turns > episode.max_turns:
            raise SettingError(f"Seeing {turns} views takes more than {episode.max_turns} turns. Raise --max-turns.")
        return turns

    def _as_shown(self, episode: Episode) -> Episode:
        episode = episode.without(Action.LEFT, Action.RIGHT)
        info = episode.info
        if self._count and is_active(episode):
            infos = [*episode.infos[:-1], info | {USUAL_MAX_TURNS: episode.max_turns}]
            return replace(episode, infos=infos, max_turns=self._count)
        if is_active(episode):
            images = tuple(observation["image"] for observation in episode.observations)
            views = tuple(info["view"] for info in episode.infos)
        else:
            images, views = episode.observation["images"][: self._count], info["views"][: self._count]
        observation = {"images": images, **{name: episode.observation[name] for name in ("question", "options")}}
        return replace(episode, observations=[observation], infos=[info | {"views": views}], decisions=[], max_turns=1)
