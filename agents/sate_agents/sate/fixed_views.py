"""Take the choice of where to look away from a policy, to see what that choice is worth."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from sate_agents.policy import FORCED, Episode, Policy
from sate_agents.sate.prompts import USUAL_MAX_TURNS, has_leaps, is_active
from sate_agents.wrapper import PolicyWrapper
from sate_gym.core.errors import SettingError
from sate_gym.core.settings import Group, Location
from sate_gym.runs.records import Decision, Usage
from sate_gym.runs.run import Run
from sate_gym.sate.env import as_action
from sate_gym.sate.records import ENV_IDS, Action, AnyAction, Leap
from sate_gym.sate.results.benchmark import finished_episodes


class Viewing(Group, frozen=True):
    """SATE: views that are imposed on a policy, which then only answers."""

    fixed_views: Annotated[int, Meta(ge=1, le=1000)] | None = None
    """Move it left until it has seen this many views. 1 is the first view only."""
    all_views: bool = False
    """Move it round the whole ring, and show it all the views at once."""
    views_of: Annotated[str | None, Location()] = None
    """The folder of an Active run. Move it as that run moved, and show it the views that were gathered at once."""


class FixedViews(PolicyWrapper):
    """Moves left until enough views have been seen, and only then asks `policy`, which must answer.

    The moves cost no calls, but count as steps. In the Passive setting, it hides all but the first so many views.
    """

    def __init__(self, policy: Policy, viewing: Viewing) -> None:
        given = {name: value for name, value in msgspec.structs.asdict(viewing).items() if value}
        if len(given) > 1:
            raise SettingError(f"{' and '.join(list(given)[:2])} both say how many views are seen. Keep one.")
        self._count, self._gathered = viewing.fixed_views, _Gathered(viewing.views_of) if viewing.views_of else None
        super().__init__(policy, **({"views_of": self._gathered.fingerprint} if self._gathered else given))
        self._named = {}  # the run goes by the inner policy's own name
        self.frees_pictures = policy.frees_pictures

    def decide(self, episode: Episode) -> Any:
        if episode.turn <= len(moves := self._moves(episode)):
            return moves[episode.turn - 1]
        decision = self.ask(self._as_shown(episode))
        # To ask for another view all the same is to give no answer, as it is on any episode's last turn.
        return Action.FORFEIT if as_action(decision.action, reach=2).is_move else decision

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        moves = [Decision(move, details={FORCED: True}) for move in self._moves(episode)]
        turns = len(moves) + 1
        moved = replace(
            episode, observations=episode.observations * turns, infos=episode.infos * turns, decisions=moves
        )
        return self.policy.expected_usage(self._as_shown(moved))

    def _moves(self, episode: Episode) -> Sequence[AnyAction]:
        turns = (self._count or int(episode.observation["num_views"])) if is_active(episode) else 1
        moves = self._gathered.moves(episode) if self._gathered else [Action.LEFT] * (turns - 1)
        if (turns := len(moves) + 1) > episode.max_turns:
            raise SettingError(f"Seeing {turns} views takes more than {episode.max_turns} turns. Raise --max-turns.")
        return moves

    def _as_shown(self, episode: Episode) -> Episode:
        episode = episode.without(Action.LEFT, Action.RIGHT, *(Leap if has_leaps(episode) else ()))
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


class _Gathered:
    """The moves of an earlier run's episodes."""

    def __init__(self, folder: str) -> None:
        self._run = run = Run(Path(folder).expanduser())
        if run.manifest.env != ENV_IDS["active"] or not run.complete:
            raise SettingError(f"{folder}: views_of needs a finished run of {ENV_IDS['active']}. Finish one first.")
        self._episodes = {
            record.index: ((facts.question, facts.views[0]), actions[:-1])
            for record, facts, actions in finished_episodes(run)
        }
        named = msgspec.json.encode([run.manifest.identity(), run.manifest.created], order="sorted")
        self.fingerprint = hashlib.sha256(named).hexdigest()[:8]

    def moves(self, episode: Episode) -> Sequence[AnyAction]:
        start, moves = self._episodes.get(episode.info["index"], (None, []))
        if start != (episode.observation["question"], episode.infos[0].get("view")):
            raise SettingError(
                f"{self._run.folder}: did not play the question with index {episode.info['index']} from this view. "
                "With views_of, give the --env, --data, --limit and start_view of that run."
            )
        return moves
