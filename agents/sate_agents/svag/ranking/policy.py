"""`track:ranked`, and `track:SPEC` with a `ranker`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.settings import Blindness
from sate_agents.specs import factory_settings
from sate_agents.svag.candidates import Candidates
from sate_agents.svag.ranking import estimates
from sate_agents.svag.ranking.confirming import Confirmer, Rows
from sate_agents.svag.ranking.descriptions import DescriptionRanker
from sate_agents.svag.ranking.embeddings import EmbeddingRanker
from sate_agents.svag.ranking.gallery import Gallery, name_of
from sate_agents.svag.ranking.motion import MotionRanker
from sate_agents.svag.ranking.ranker import Ranker
from sate_agents.svag.settings import (
    ConfirmingSettings,
    CropSettings,
    DescriptionSettings,
    EncoderSettings,
    RankingSettings,
)
from sate_agents.svag.track_policy import Judge, SelectingPolicy
from sate_gym.core.cache import Cache
from sate_gym.core.errors import SettingError, quoted, require
from sate_gym.core.fingerprints import described, fingerprint
from sate_gym.core.references import is_reference, resolve
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.records import Track

if TYPE_CHECKING:
    from sate_agents.svag.ranking.encoders import Encoder

HELD_SPANS = 40_000
"""Galleries stay in memory until they have so many spans between them: about three MOT20 videos."""
LEAST_SCORE = 0.01
"""Spans below this are never selected by `track:ranked`, and so need not be logged."""


class RankedPolicy(SelectingPolicy):
    """Ranks every candidate for each query. With a model it confirms the best; without, it trusts the ranking."""

    def __init__(
        self, model: ChatModel | None, config: Config, name: str = "", candidates: Candidates | None = None
    ) -> None:
        self._ranking, self._cropping = config.group(RankingSettings), config.group(CropSettings)
        self.model, self.judge, recorded = model, None, {}
        if model is not None:
            if config.given.get("time_unit", "").startswith("sampled"):
                raise SettingError("With a ranker, crops are headed by their frames. Leave time_unit=sampled out.")
            self.judge, self.confirming = Judge(model, config, name, "confirming"), config.group(ConfirmingSettings)
            self.batched, self.concurrency = model.batched, self.judge.concurrency
            recorded = {**self.judge.settings, **msgspec.structs.asdict(self.confirming)}
        self.ranker, self._motion = self._make_ranker(config), MotionRanker()
        super().__init__(config, candidates)
        self._galleries: Cache[Gallery] = Cache(HELD_SPANS, lambda held: min(HELD_SPANS, len(held.spans)))
        own = msgspec.structs.asdict(self._ranking) | msgspec.structs.asdict(self._cropping)
        if is_reference(self._ranking.ranker):
            own["ranker"] = described(self.ranker)
        self.settings = {**self.ranker.settings, **recorded, **self.settings, **own}

    def act(self, episode: Episode) -> Decision:
        tracks = self.candidates.of(episode)
        if not tracks:
            return self.decision(episode, tracks, {}, {"ranked": 0}, Usage())
        gallery, details = self.gallery(episode, tracks), dict[str, Any](ranked=len(tracks))
        if self.judge is None:
            scores, order = self._ranked(episode, gallery, details)
            return self.decision(episode, tracks, _trusted(gallery, scores), details, Usage())
        confirmer = Confirmer(self.judge, self.confirming, episode, gallery)
        with self.judge.inquiry(episode, self) as inquiry:
            if isinstance(self.ranker, DescriptionRanker):
                details["undescribed"] = self.ranker.describe(gallery, episode.seed, inquiry)
                details["describing_calls"] = inquiry.usage.requests
            scores, order = self._ranked(episode, gallery, details)
            windows = confirmer.search(order, scores, inquiry)
        details |= {"shortlist_full": confirmer.shortlist_full, "calls": confirmer.calls}
        return self.decision(
            episode, tracks, {key: rows for key, rows in windows.items() if rows}, details, inquiry.usage
        )

    def gallery(self, episode: Episode, tracks: Sequence[Track]) -> Gallery:
        """A policy may outlive a run, but a gallery stops with one, and holds its seed's descriptions."""
        parts = episode, self.candidates, tracks, self._cropping
        return self._galleries.get((name_of(*parts), episode.seed, episode.stop), partial(Gallery, *parts))

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """From no candidate being confirmed to all of the shortlist, with this episode's share of the describing."""
        if self.judge is None:
            return Usage(), Usage()
        tracks = self.candidates.known(episode)
        gallery = self.gallery(episode, tracks) if tracks is not None else None
        sizes = estimates.PictureSizes(episode, self._cropping, gallery)
        least, most = estimates.confirming(self.judge, self.confirming, episode, sizes)
        if isinstance(self.ranker, DescriptionRanker):
            shares = estimates.describing(self.ranker, self.judge, episode, sizes)
            least, most = least + shares[0], most + shares[1]
        return least, most

    def _ranked(self, episode: Episode, gallery: Gallery, details: dict[str, Any]) -> tuple[NDArray[Any], list[int]]:
        """Each span's score in standard deviations, and the candidates in order of their best span."""
        query, settings = episode.observation["query"], self._ranking
        scores = np.asarray(self.ranker.scores(query, gallery), np.float64)
        if scores.shape != (len(gallery.spans),) or not np.isfinite(scores).all():
            raise SettingError(
                f"The ranker {settings.ranker} must give a finite number for each of the {len(gallery.spans):,} "
                f"spans, not {quoted(scores.tolist())}."
            )
        scores = (scores - scores.mean()) / max(scores.std(), 1e-9)
        if settings.motion_weight:
            scores += settings.motion_weight * self._motion.scores(query, gallery)
        counts, starts = np.diff(gallery.starts), gallery.starts[:-1]
        means = np.add.reduceat(scores, starts) / counts
        scores += settings.track_weight * (np.repeat(means, counts) - scores)
        order = np.lexsort((-means, -np.maximum.reduceat(scores, starts))).tolist()
        details["ranking"] = [gallery.tracks[candidate].track_id for candidate in order]
        return scores, order

    def _make_ranker(self, config: Config) -> Ranker:
        name, judge = (self._ranking.ranker or "").strip(), self.judge
        if not name or (name.lower() == "describe" and (judge is None or judge.choosing)):
            raise SettingError(
                "Without a chat model that writes text, the ranker must be motion, py:file.py:name, or a model that "
                "matches pictures with text, as in --set ranker=google/siglip2-base-patch16-224."
            )
        if name.lower() == "describe" and judge is not None and self.model is not None:
            settings = config.group(DescriptionSettings)
            encoder = _encoder(settings.text_encoder, config, pictures=False) if settings.text_encoder else None
            # Our back ends' settings say what they are. Two of a user's models may differ in their code alone.
            code = "" if self.model.configured else fingerprint(type(self.model))
            model = {"name": judge.name, "code": code, **judge.model.settings, **factory_settings(config)}
            return DescriptionRanker(settings, encoder, model, judge.wording.blind)
        if name.lower() == "motion":
            return MotionRanker()
        if is_reference(name):
            made = factory() if callable(factory := resolve(name)) else factory
            if not isinstance(made, Ranker):
                raise SettingError(f"{name} must make a sate_agents.svag.ranking.Ranker, not {quoted(made)}.")
            return made
        if config.group(Blindness).blind:
            raise SettingError(f"The ranker {name} looks at pictures, so the run would not be blind. Choose motion.")
        return EmbeddingRanker(_encoder(name, config, pictures=True))


def _encoder(name: str, config: Config, pictures: bool) -> "Encoder":
    for module in ("torch", "transformers"):
        require(module, "hf")
    from sate_agents.svag.ranking.encoders import Encoder

    return Encoder(name, config.group(EncoderSettings), pictures)


def _trusted(gallery: Gallery, scores: NDArray[np.float64]) -> dict[int, Rows]:
    """The best span scores 1, and each standard deviation below it halves the score."""
    windows: dict[int, Rows] = {}
    for span, score in zip(gallery.spans, np.exp2(scores - scores.max()).round(4).tolist(), strict=True):
        if score >= LEAST_SCORE:
            windows.setdefault(gallery.tracks[span.candidate].track_id, []).append([span.first, span.last, score])
    return windows
