"""Take the choice of where to look away from a policy, to see what that choice is worth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_agents.sate.prompts import USUAL_MAX_TURNS, is_active
from sate_agents.sate.settings import Viewing
from sate_gym.core.errors import SettingError
from sate_gym.runs.records import Decision, Usage
from sate_gym.sate.env import as_action
from sate_gym.sate.records import Action


class FixedViews(Policy):
    """Moves left until enough views have been seen, and only then asks `policy`, which must answer.

    The moves cost no calls, but count as steps. In the Passive setting, it hides all but the first so many views.
    """

    def __init__(self, policy: Policy, viewing: Viewing) -> None:
        if viewing.fixed_views is not None and viewing.all_views:
            raise SettingError("fixed_views and all_views both say how many views are seen. Keep one.")
        self.policy, self._count = policy, viewing.fixed_views
        self.access, self.concurrency, self.batched = policy.access, policy.concurrency, policy.batched
        self.frees_pictures = policy.frees_pictures
        self.settings = {**policy.settings, **({"fixed_views": self._count} if self._count else {"all_views": True})}

    def act(self, episode: Episode) -> Any:
        if episode.turn < self._last_turn(episode):
            return Decision(Action.LEFT, details={"forced": True})
        return _without_moving(self.policy.act(self._as_shown(episode)))

    def act_many(self, episodes: Sequence[Episode]) -> list[Any]:
        due = [episode for episode in episodes if episode.turn >= self._last_turn(episode)]
        answers = self.policy.act_many([self._as_shown(episode) for episode in due]) if due else ()
        answer_of = dict(zip(map(id, due), answers, strict=True))
        return [_without_moving(answer_of[id(one)]) if id(one) in answer_of else self.act(one) for one in episodes]

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        turns = self._last_turn(episode)
        moves = [Decision(Action.LEFT, details={"forced": True})] * (turns - 1)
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
        mask = episode.info["action_mask"].copy()
        mask[[Action.LEFT, Action.RIGHT]] = 0
        info = episode.info | {"action_mask": mask}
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


def _without_moving(choice: Any) -> Any:
    """To ask for another view all the same is to give no answer, as it is on any episode's last turn."""
    if isinstance(choice, EpisodeFailure):
        return choice
    decision = choice if isinstance(choice, Decision) else Decision(choice)
    if not as_action(decision.action).is_move:
        return decision
    return msgspec.structs.replace(decision, action=Action.FORFEIT, details=decision.details | {"forced": True})
