"""Demonstrations for SVAG, made from true tracks: the policies' own requests, each with the reply that is right."""

import hashlib
import json
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import Request
from sate_agents.models.local.checkpoint import Checkpoint
from sate_agents.models.local.formatting import Formatter
from sate_agents.policy import Episode
from sate_agents.svag import prompts
from sate_agents.svag.direct import GroundingPolicy
from sate_agents.svag.ranking import Gallery
from sate_agents.svag.replies.true_replies import acts, grounding_reply, verdict
from sate_agents.svag.selection.confirming import Confirmer
from sate_agents.svag.selection.judge import Judge, spread
from sate_agents.svag.settings import CandidateSettings, ConfirmingSettings, CropSettings
from sate_agents.svag.tracking.candidates import Candidates
from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.svag.records import Query, Track
from train_grpo.config import Recipe, StandIn
from train_grpo.data import check_declared
from train_grpo.training_sets import env_options, labelled_rollout

ENV = "SVAG-Grounding-v0"
MAX_REFERENTS = 32
"""A direct answer for more would outrun any limit on a reply."""
ENDLESS_QUERIES = 100_000
NEIGHBOURS = 8
"""In an endless source, how far from a query the others about its video are looked for."""


class SvagDemonstrations:
    """`recipe.demonstrations` is SVAG data with true tracks, and `recipe.demonstrate` says what is taught from it.

    A query makes one demonstration of direct grounding. For the judge it makes two of one call each: about a candidate
    that does the action and, where there is one, about a candidate that does not.
    """

    def __init__(self, recipe: Recipe) -> None:
        if recipe.prompt.lower() == "think":
            raise SettingError("True tracks hold no reasoning to teach. With demonstrations, use prompt=plain.")
        self._recipe, self._config = recipe, recipe.config
        self._judging = recipe.demonstrate != "grounding"
        self._played = EpisodeSet(ENV, recipe.demonstrations, env_options(recipe, recipe.demonstrations))
        self.source = self._played.parts[0].env.source
        self.cautions = list(
            check_declared(recipe, self.source.summary.name, self._played.parts[0].splits, "Training on")
        )
        self._by_video: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._indices = self._usable()
        self.episodes = range(len(self._indices) * (1 + self._judging))
        self._files = Candidates(CandidateSettings(tracks=recipe.judge_tracks)) if recipe.judge_tracks else None
        content = self.source.summary.fingerprint, self._files and self._files.settings, len(self._indices)
        shown = ("crops",) * (recipe.demonstrate == "judge")  # it once taught whole frames, which must not be resumed
        self.fingerprint = hashlib.sha256(ascii((*content, *shown)).encode()).hexdigest()[:32]

    def scene(self, number: int) -> Hashable | None:
        if self.source.summary.generated or self.source.indices is None:
            return None
        query = self.source.query(self._indices[number // (1 + self._judging)])
        return query.dataset, query.video_name

    def turns(self, number: int) -> Iterator[tuple[Request, str]]:
        """What the policy would be asked, and the reply to teach."""
        place, doer = divmod(number, 1 + self._judging)
        with labelled_rollout(self._played, self._indices[place]) as rollout:
            episode = rollout.episode
        yield self._judged(episode, number, wanted=not doer) if self._judging else self._grounded(episode)

    def _usable(self) -> Sequence[int]:
        if self.source.indices is None:
            return range(ENDLESS_QUERIES)
        queries = [query for index in self.source.indices if (query := self.source.query(index)).has_boxes]
        for query in queries:
            self._by_video[query.dataset, query.video_name].append(query.index)
        usable = [query.index for query in queries if self._judging or len(query.tracks) <= MAX_REFERENTS]
        if not usable:
            fault = f"{self.source.summary.name}: has no query with true boxes of at most {MAX_REFERENTS} objects."
            raise DataError(getattr(self.source, "training_fault", "") or f"{fault} Give other demonstrations.")
        if crowded := len(queries) - len(usable):
            message = f"{crowded:,} queries have over {MAX_REFERENTS} referents, and are not demonstrated."
            warnings.warn(message, SateGymWarning, stacklevel=3)
        return usable

    def _grounded(self, episode: Episode) -> tuple[Request, str]:
        policy = self._grounding_policy
        timeline, canvas, size = policy.timeline(episode), policy.canvas(episode), prompts.sizes(episode)[0]
        reply = grounding_reply(episode.labels, policy.mode, timeline, canvas, size, policy.given(episode))
        return Request(policy.conversation(episode), memo=episode.memo), reply

    def _judged(self, episode: Episode, number: int, wanted: bool) -> tuple[Request, str]:
        query, judge, rng = episode.labels, self._judge, np.random.default_rng([self._recipe.seed, number])
        tracks = (self._files and self._files.of(episode)) or self._true_tracks(query)
        gallery = Gallery(episode, self._candidates, tracks, self._config.group(CropSettings))
        spans = [(s.candidate, s.frames) for s in gallery.spans] if judge.choosing else enumerate(gallery.frames)
        options = [(place, spread(frames, len(episode.observation["frames"]))) for place, frames in spans]

        def doing(place: int, frames: NDArray[np.int64]) -> bool:
            acting = acts(tracks[place], frames, query)
            return bool(acting.mean() >= 0.5 if judge.choosing else acting.any())

        shuffled = [options[place] for place in rng.permutation(len(options))]
        place, frames = next((option for option in shuffled if doing(*option) == wanted), shuffled[0])
        request = Confirmer(judge, ConfirmingSettings(), episode, gallery).request(place, frames.tolist())
        if judge.choosing:
            return request, "A" if doing(place, frames) else "B"
        return request, json.dumps(
            verdict(tracks[place], frames, query, judge.wording.timeline(episode, frames.tolist()))
        )

    def _true_tracks(self, query: Query) -> tuple[Track, ...]:
        """Everyone whom any query about the video names, in all the frames in which one does."""
        indices: Sequence[int] = self._by_video[query.dataset, query.video_name]
        others = map(self.source.query, indices or range(max(0, query.index - NEIGHBOURS), query.index + NEIGHBOURS))
        pieces = defaultdict(list)
        for track in (t for other in others if other.video_name == query.video_name for t in other.tracks):
            pieces[track.track_id].append(track)
        tracks = []
        for track_id, own in pieces.items():
            frames, rows = np.unique(np.concatenate([piece.frames for piece in own]), return_index=True)
            tracks.append(Track.from_frames(track_id, frames, np.concatenate([piece.boxes for piece in own])[rows]))
        return tuple(track for track in tracks if len(track.frames))

    @cached_property
    def formatter(self) -> Formatter:
        """The model's, which decides how boxes are written. A dry run gives its own."""
        checkpoint = Checkpoint(self._recipe.model, self._recipe.trust_remote_code)
        return Formatter(checkpoint.processor, checkpoint.config, None, self._config.model_image_size)

    @cached_property
    def _grounding_policy(self) -> GroundingPolicy:
        given = {"tracks": self._recipe.judge_tracks or "labels"} if self._config.mode == "given" else {}
        return GroundingPolicy(StandIn(self.formatter), self._config.replace(**given))

    @cached_property
    def _candidates(self) -> Candidates:
        return self._files or Candidates(CandidateSettings())

    @cached_property
    def _judge(self) -> Judge:
        return Judge(StandIn(), self._config, "")
