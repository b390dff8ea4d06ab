"""`track:ranked` and `track:MODEL`, with what they will cost."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import ChatModel, Picture, rough_tokens
from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.registration import factory_settings
from sate_agents.svag.ranking import SCENE_SIDE, Gallery, Ranker, crop_region, standardised
from sate_agents.svag.selection.appearance import AppearanceRanker
from sate_agents.svag.selection.confirming import Confirmer
from sate_agents.svag.selection.descriptions import SPANS_PER_CALL, Describer
from sate_agents.svag.selection.judge import Journal, Judge
from sate_agents.svag.selection.motion import MotionRanker
from sate_agents.svag.selection.policy import SelectingPolicy, Windows
from sate_agents.svag.settings import (
    SIGLIP,
    AppearanceSettings,
    ConfirmingSettings,
    CropSettings,
    DescriptionSettings,
    EncoderSettings,
    RankingSettings,
)
from sate_agents.svag.tracking.candidates import Candidates
from sate_gym.core.cache import Cache
from sate_gym.core.errors import SettingError, quoted, require
from sate_gym.core.fingerprints import described, fingerprint
from sate_gym.core.images import Size, fitted_box
from sate_gym.core.references import is_reference, resolve
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.records import Track

if TYPE_CHECKING:
    from sate_agents.svag.pretrained import Encoder

HELD_SPANS = 40_000
"""Galleries stay in memory until they have so many spans between them: about three MOT20 videos."""
TRUSTED_LOOKS = 0.9
"""The default `referring_threshold` where looks alone decide. Most sentences mean one object, so few runners-up pay."""
LEAST_SCORE = 0.01
"""Spans below this are never selected by `track:ranked`, and so need not be logged."""
MOST_IN_A_FRAME = 250
"""Until a video's tracks are known, it may hold as many objects at once as MOT20's fullest."""
SPAN_TOKENS = 40
"""About what a reply takes to describe one span."""
_WHERE = "50% across, 50% down"


class RankedPolicy(SelectingPolicy):
    """Ranks every candidate for each query. With a model it confirms the best; without, it trusts the ranking."""

    def __init__(
        self, model: ChatModel | None, config: Config, name: str = "", candidates: Candidates | None = None
    ) -> None:
        self._ranking, self._cropping = config.group(RankingSettings), config.group(CropSettings)
        named = (self._ranking.ranker or "").strip() or ("motion" if config.blind else SIGLIP)
        self._ranking = msgspec.structs.replace(self._ranking, ranker=named)
        self.model, self.judge, recorded = model, None, {}
        if model is not None:
            self.judge, self._confirming = Judge(model, config, name), config.group(ConfirmingSettings)
            self.batched, self.concurrency = model.batched, self.judge.concurrency
            recorded = {**self.judge.settings, **msgspec.structs.asdict(self._confirming)}
        self.ranker = self._make_ranker(config)
        if model is None and isinstance(self.ranker, AppearanceRanker):
            config = config.with_defaults(referring_threshold=TRUSTED_LOOKS)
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
        gallery, details = self._gallery(episode, tracks), dict[str, Any](ranked=len(tracks))
        ranker = self.ranker
        if self.judge is None:
            assert isinstance(ranker, Ranker)  # a describer needs a judge
            scores, _ = self._ranked(ranker, episode, gallery, details)
            return self.decision(episode, tracks, _trusted(gallery, scores), details, Usage())
        confirmer = Confirmer(self.judge, self._confirming, episode, gallery)
        with Journal(self.judge, self, episode) as journal:
            if isinstance(ranker, Describer):
                ranker = ranker.describe(gallery, episode.seed, journal)
                details |= {"undescribed": ranker.undescribed, "describing_calls": journal.usage.requests}
            scores, order = self._ranked(ranker, episode, gallery, details)
            windows = {track_id: rows for track_id, rows in confirmer.search(order, scores, journal).items() if rows}
        details |= {"shortlist_full": confirmer.shortlist_full, "calls": confirmer.calls}
        return self.decision(episode, tracks, windows, details, journal.usage)

    def _gallery(self, episode: Episode, tracks: Sequence[Track]) -> Gallery:
        """A policy may outlive a run, but a gallery stops with one, and holds its seed's descriptions."""
        key = self.candidates.video_digest(episode), id(tracks), episode.seed, episode.stop  # it holds its tracks
        return self._galleries.get(key, partial(Gallery, episode, self.candidates, tracks, self._cropping))

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """From no candidate being confirmed to all of the shortlist, with this episode's share of the describing."""
        if self.judge is None:
            return Usage(), Usage()
        tracks = self.candidates.known(episode)
        gallery = None if tracks is None else self._gallery(episode, tracks)
        estimate = _Estimate(self.judge, episode, self._cropping, gallery)
        least, most = estimate.confirming(self._confirming)
        if isinstance(self.ranker, Describer):
            shares = estimate.describing(self.ranker)
            least, most = least + shares[0], most + shares[1]
        return least, most

    def _ranked(
        self, ranker: Ranker, episode: Episode, gallery: Gallery, details: dict[str, Any]
    ) -> tuple[NDArray[Any], list[int]]:
        """Each span's score in standard deviations, and the candidates in order of their best span."""
        query, settings = episode.observation["query"], self._ranking
        scores = np.asarray(ranker.scores(query, gallery), np.float64)
        if scores.shape != (len(gallery.spans),) or not np.isfinite(scores).all():
            raise SettingError(
                f"The ranker {settings.ranker} must give a finite number for each of the {len(gallery.spans):,} "
                f"spans, not {quoted(scores.tolist())}."
            )
        scores = standardised(scores)
        if settings.motion_weight:
            scores += settings.motion_weight * MotionRanker().scores(query, gallery)
        counts, starts = np.diff(gallery.starts), gallery.starts[:-1]
        means = np.add.reduceat(scores, starts) / counts
        scores += settings.track_weight * (np.repeat(means, counts) - scores)
        order = np.lexsort((-means, -np.maximum.reduceat(scores, starts))).tolist()
        details["ranking"] = [gallery.tracks[candidate].track_id for candidate in order]
        return scores, order

    def _make_ranker(self, config: Config) -> Ranker | Describer:
        name, judge = str(self._ranking.ranker), self.judge
        if name.lower() == "describe" and (judge is None or judge.choosing):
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
            return Describer(settings, encoder, model, judge.wording.blind)
        if name.lower() == "motion":
            return MotionRanker()
        if is_reference(name):
            made = factory() if callable(factory := resolve(name)) else factory
            if not isinstance(made, Ranker):
                raise SettingError(f"{name} must make a sate_agents.svag.ranking.Ranker, not {quoted(made)}.")
            return made
        if config.blind:
            raise SettingError(f"The ranker {name} looks at pictures, so the run would not be blind. Choose motion.")
        return AppearanceRanker(_encoder(name, config, pictures=True), config.group(AppearanceSettings))


def _encoder(name: str, config: Config, pictures: bool) -> "Encoder":
    for module in ("torch", "transformers"):
        require(module, "hf")
    from sate_agents.svag.pretrained import Encoder

    return Encoder(name, config.group(EncoderSettings), pictures)


def _trusted(gallery: Gallery, scores: NDArray[np.float64]) -> dict[int, Windows]:
    """The best span scores 1, and each standard deviation below it halves the score."""
    windows: dict[int, Windows] = {}
    for span, score in zip(gallery.spans, np.exp2(scores - scores.max()).round(4).tolist(), strict=True):
        if score >= LEAST_SCORE:
            windows.setdefault(gallery.tracks[span.candidate].track_id, []).append([span.first, span.last, score])
    return windows


class _Estimate:
    """Counts tokens with blank pictures of the sizes to be sent. `gallery` is None until the tracks are known."""

    def __init__(self, judge: Judge, episode: Episode, cropping: CropSettings, gallery: Gallery | None) -> None:
        self._judge, self._episode, self._span_crops, self._gallery = judge, episode, cropping.span_crops, gallery
        self._most_spans = math.ceil(episode.observation["video_length"] / cropping.crop_every / cropping.span_crops)
        video_size: Size = tuple(episode.observation["video_size"].tolist())
        self._scene = "The scene", _blank(fitted_box(video_size, (min(SCENE_SIDE, max(video_size)),) * 2)[2:])
        width = height = cropping.crop_size
        if gallery is not None and gallery.tracks:
            regions = np.array([crop_region(np.median(t.boxes, axis=0), video_size)[0] for t in gallery.tracks])
            shapes = regions[:, 2:] - regions[:, :2]
            width, height = (shapes / shapes.max(axis=1, keepdims=True)).mean(axis=0) * cropping.crop_size
        self._crop = f"Frame 100, {_WHERE}", _blank((round(width), round(height)))
        self._strip = f"Span 1, from {_WHERE} to {_WHERE}", _blank((round(width * cropping.span_crops), round(height)))

    def confirming(self, settings: ConfirmingSettings) -> tuple[Usage, Usage]:
        """The first candidates are all rejected, or all of the shortlist is confirmed and needs every further call."""
        judge, gallery, count = self._judge, self._gallery, len(self._episode.observation["frames"])
        count = min(count, self._span_crops) if judge.choosing else count
        spans = np.full(settings.shortlist, self._most_spans)
        if gallery is not None:
            spans = np.sort(np.diff(gallery.starts))[::-1][: settings.shortlist]
            count = min(count, round(sum(map(len, gallery.frames)) / max(1, len(gallery.frames))))
        tokens = rough_tokens(judge.messages(self._episode, [1] * count, [self._scene, *[self._crop] * count]))
        fewest = min(settings.stop_after, len(spans) if gallery else 1)
        calls = int(spans.sum()) if judge.choosing else len(spans) * (1 + settings.refinements)
        shortest, longest = judge.reply_tokens()
        return Usage(fewest * tokens, fewest * shortest, 0, fewest), Usage(calls * tokens, calls * longest, 0, calls)

    def describing(self, describer: Describer) -> tuple[Usage, Usage]:
        """One episode's share of the descriptions that are not in the cache."""
        if self._gallery is None:
            fewest = least_spans = 1
            spans = MOST_IN_A_FRAME * self._most_spans
            calls = math.ceil(spans / SPANS_PER_CALL * 2)
        else:
            missing = describer.missing(self._gallery, self._episode.seed)
            fewest = calls = len(missing)
            least_spans = math.ceil(sum(len(span.frames) for call in missing for span in call) / self._span_crops)
            spans = sum(map(len, missing))
        per_call = rough_tokens(describer.messages([self._scene]))
        per_span = rough_tokens(describer.messages([self._scene, self._strip])) - per_call
        limit = self._judge.model.longest_reply
        longest = calls * limit if limit else 4 * spans * SPAN_TOKENS
        least = self._share(fewest * per_call + least_spans * per_span, least_spans * SPAN_TOKENS, 0, fewest)
        return least, self._share(calls * per_call + spans * per_span, longest, 0, calls)

    def _share(self, *totals: int) -> Usage:
        return Usage(*(math.ceil(total / self._episode.sharing) for total in totals))


def _blank(size: Size) -> Picture:
    return Picture(np.broadcast_to(np.uint8(0), (size[1], size[0], 3)))
