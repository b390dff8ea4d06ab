"""`track:ranked`, and `track:SPEC` with a `ranker`, with what they will cost."""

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
from sate_agents.svag.ranking import SCENE_SIDE, Gallery, Ranker, crop_region, gallery_name
from sate_agents.svag.selection.confirming import Confirmer
from sate_agents.svag.selection.descriptions import SPANS_PER_CALL, Describer
from sate_agents.svag.selection.judge import Judge
from sate_agents.svag.selection.policy import SelectingPolicy, Windows
from sate_agents.svag.selection.rankers import EmbeddingRanker, MotionRanker
from sate_agents.svag.settings import (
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
        self.model, self.judge, recorded = model, None, {}
        if model is not None:
            if config.given.get("time_unit", "").startswith("sampled"):
                raise SettingError("With a ranker, crops are headed by their frames. Leave time_unit=sampled out.")
            self.judge, self._confirming = Judge(model, config, name, "confirming"), config.group(ConfirmingSettings)
            self.batched, self.concurrency = model.batched, self.judge.concurrency
            recorded = {**self.judge.settings, **msgspec.structs.asdict(self._confirming)}
        self.ranker = self._make_ranker(config)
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
        with self.judge.journal(episode, self) as journal:
            if isinstance(ranker, Describer):
                ranker = ranker.describe(gallery, episode.seed, journal)
                details |= {"undescribed": ranker.undescribed, "describing_calls": journal.usage.requests}
            scores, order = self._ranked(ranker, episode, gallery, details)
            windows = {track_id: rows for track_id, rows in confirmer.search(order, scores, journal).items() if rows}
        details |= {"shortlist_full": confirmer.shortlist_full, "calls": confirmer.calls}
        return self.decision(episode, tracks, windows, details, journal.usage)

    def _gallery(self, episode: Episode, tracks: Sequence[Track]) -> Gallery:
        """A policy may outlive a run, but a gallery stops with one, and holds its seed's descriptions."""
        parts = episode, self.candidates, tracks, self._cropping
        return self._galleries.get((gallery_name(*parts), episode.seed, episode.stop), partial(Gallery, *parts))

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """From no candidate being confirmed to all of the shortlist, with this episode's share of the describing."""
        if self.judge is None:
            return Usage(), Usage()
        tracks = self.candidates.known(episode)
        gallery = self._gallery(episode, tracks) if tracks is not None else None
        sizes = _PictureSizes(episode, self._cropping, gallery)
        least, most = _confirming_usage(self.judge, self._confirming, episode, sizes)
        if isinstance(self.ranker, Describer):
            shares = _describing_usage(self.ranker, self.judge, episode, sizes)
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
        scores = (scores - scores.mean()) / max(scores.std(), 1e-9)
        if settings.motion_weight:
            scores += settings.motion_weight * MotionRanker().scores(query, gallery)
        counts, starts = np.diff(gallery.starts), gallery.starts[:-1]
        means = np.add.reduceat(scores, starts) / counts
        scores += settings.track_weight * (np.repeat(means, counts) - scores)
        order = np.lexsort((-means, -np.maximum.reduceat(scores, starts))).tolist()
        details["ranking"] = [gallery.tracks[candidate].track_id for candidate in order]
        return scores, order

    def _make_ranker(self, config: Config) -> Ranker | Describer:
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
        return EmbeddingRanker(_encoder(name, config, pictures=True))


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


class _PictureSizes:
    """For estimates: blank pictures of the sizes that will be sent. `gallery` is None until the tracks are known."""

    def __init__(self, episode: Episode, settings: CropSettings, gallery: Gallery | None) -> None:
        self.settings, self.gallery = settings, gallery
        video_size: Size = tuple(episode.observation["video_size"].tolist())
        self.scene = _blank(fitted_box(video_size, (min(SCENE_SIDE, max(video_size)),) * 2)[2:])
        self._crop: Size = (settings.crop_size,) * 2
        if gallery is not None and gallery.tracks:
            regions = np.array([crop_region(np.median(t.boxes, axis=0), video_size)[0] for t in gallery.tracks])
            shapes = regions[:, 2:] - regions[:, :2]
            self._crop = tuple((shapes / shapes.max(axis=1, keepdims=True)).mean(axis=0) * settings.crop_size)

    def strip(self, crops: int) -> Picture:
        return _blank((round(self._crop[0] * crops), round(self._crop[1])))


def _confirming_usage(
    judge: Judge, settings: ConfirmingSettings, episode: Episode, sizes: _PictureSizes
) -> tuple[Usage, Usage]:
    """The first candidates are all rejected, or all of the shortlist is confirmed and needs every further call."""
    gallery, count = sizes.gallery, len(episode.observation["frames"])
    count = min(count, sizes.settings.span_crops) if judge.choosing else count
    if gallery is None:
        length = int(episode.observation["video_length"])
        spans = np.full(settings.shortlist, math.ceil(length / sizes.settings.crop_every / sizes.settings.span_crops))
    else:
        spans = np.sort(np.diff(gallery.starts))[::-1][: settings.shortlist]
        count = min(count, round(sum(map(len, gallery.frames)) / max(1, len(gallery.frames))))
    shown = [("The scene", sizes.scene), *[(f"Frame 100, {_WHERE}", sizes.strip(1))] * count]
    tokens = rough_tokens(judge.messages(episode, [1], [1] * count, shown))
    fewest = min(settings.stop_after, len(spans) if gallery else 1)
    calls = int(spans.sum()) if judge.choosing else len(spans) * (1 + settings.refinements)
    shortest, longest = judge.reply_tokens(1)
    return Usage(fewest * tokens, fewest * shortest, 0, fewest), Usage(calls * tokens, calls * longest, 0, calls)


def _describing_usage(
    describer: Describer, judge: Judge, episode: Episode, sizes: _PictureSizes
) -> tuple[Usage, Usage]:
    """One episode's share of the descriptions that are not in the cache."""
    crops = sizes.settings.span_crops

    def share(calls: int, spans: int, longest: bool) -> Usage:
        heading = f"Span 1, from {_WHERE} to {_WHERE}"
        bare, one = (
            rough_tokens(describer.messages([("The scene", sizes.scene), *[(heading, sizes.strip(crops))] * count]))
            for count in (0, 1)
        )
        written = calls * judge.max_tokens if longest and judge.max_tokens else spans * SPAN_TOKENS * (1 + 3 * longest)
        whole = calls * bare + spans * (one - bare), written, 0, calls
        return Usage(*(math.ceil(total / episode.sharing) for total in whole))

    if sizes.gallery is None:
        spans = MOST_IN_A_FRAME * math.ceil(episode.observation["video_length"] / sizes.settings.crop_every / crops)
        return share(1, 1, False), share(math.ceil(spans / SPANS_PER_CALL * 2), spans, True)
    missing = describer.missing(sizes.gallery, episode.seed)
    spans = math.ceil(sum(len(span.frames) for call in missing for span in call) / crops)
    return share(len(missing), spans, False), share(len(missing), sum(map(len, missing)), True)


def _blank(size: Size) -> Picture:
    return Picture(np.broadcast_to(np.uint8(0), (size[1], size[0], 3)))
