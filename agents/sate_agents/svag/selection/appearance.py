"""The default ranker: how much each candidate looks like what the sentence describes."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray
from PIL import Image

from sate_agents.policy import check_not_stopped
from sate_agents.svag.ranking import Gallery, Ranker, standardised
from sate_agents.svag.selection import wording
from sate_agents.svag.settings import USUAL_FPS, AppearanceSettings
from sate_agents.svag.tracking.cache import Table

if TYPE_CHECKING:
    from sate_agents.svag.pretrained import Encoder

FRAMES_PER_ENTRY = 16
"""Vectors are saved in pieces, so that an interrupted pass goes on where it stopped."""
MARGIN = 0.15
"""The share of its width that a box is widened by at each side, to take in what the object holds."""
CONTRAST = 0.8
"""How much of a bare sentence's fit is taken away. With all of it, "A person walks" could not tell people from dogs."""
SHARE_MEANT, MOST_MEANT = 1 / 3, 32
"""A sentence about "a person" is taken to mean this share of the candidates, as on the TUD clips, up to so many."""
_TIE_BREAK = 1e-6


class AppearanceRanker(Ranker):
    """Uses a model that embeds pictures and text alike. It sees who is meant, and guesses when they act.

    A candidate's vector is the mean of its crops', the large and unhidden ones counting most. Some candidates fit any
    sentence well, so the fit of one that describes nobody is taken away. People write about what they can see well,
    so an action is put where its candidate is near.
    """

    def __init__(self, encoder: "Encoder", settings: AppearanceSettings) -> None:
        self._encoder, self._own = encoder, settings
        self.settings = {f"ranker_{name}": encoder.identity[name] for name in ("revision", "dtype")} | asdict(settings)

    def scores(self, query: str, gallery: Gallery) -> NDArray[np.float64]:
        vectors = gallery.once("appearance", partial(self._vectors, gallery))
        presence, sizes = gallery.once("sizes", partial(_sizes, gallery))
        wanted = self._sentence(query, gallery) - CONTRAST * self._sentence(wording.bare(query), gallery)
        fits = standardised(vectors @ wanted) + self._own.presence_weight * presence
        if wording.describes_nobody(query):  # the best share first place, in an order that a judge can go by
            last = np.sort(fits)[-np.clip(round(len(fits) * SHARE_MEANT), 1, MOST_MEANT)]
            fits = np.minimum(fits, last + _TIE_BREAK * (fits - last))
        likely = sizes >= self._own.least_size
        if self._own.brief_seconds and wording.is_brief(query):
            likely &= gallery.once("brief", partial(_nearest, gallery, sizes, self._own.brief_seconds))
        return np.asarray(np.repeat(fits, np.diff(gallery.starts)) - ~likely)

    def _sentence(self, text: str, gallery: Gallery) -> NDArray[np.float64]:
        key, encode = {**self._encoder.identity, "sentences": [text]}, partial(self._encoder.sentences, [text])
        return np.asarray(gallery.store.get("sentences", key, encode, gallery.stop)[0])

    def _vectors(self, gallery: Gallery) -> NDArray[np.float64]:
        frames = sorted(gallery.present)
        sums: float | Table = 0.0
        for start in range(0, len(frames), FRAMES_PER_ENTRY):
            key = {**self._encoder.identity, "gallery": gallery.name, "start": start}
            embed = partial(self._embed, gallery, frames[start : start + FRAMES_PER_ENTRY])
            sums = sums + gallery.store.get("appearance", key, embed, gallery.stop)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9))

    def _embed(self, gallery: Gallery, frames: Sequence[int]) -> Table:
        """For each candidate, the weighted sum of its crops' vectors in these frames."""
        sums = None
        with closing(gallery.open_video()) as video:
            for frame in frames:
                check_not_stopped(gallery.stop)
                image, present = Image.fromarray(video.frame(frame, video.size)), gallery.present[frame]
                boxes = np.array([gallery.tracks[candidate].box_at(frame) for candidate in present])
                vectors = self._encoder.pictures([_crop(image, box) for box in boxes])
                sums = np.zeros((len(gallery.tracks), vectors.shape[1])) if sums is None else sums
                sums[present] += vectors * _clarity(boxes)[:, None]
        return np.asarray(sums)


def _crop(image: Image.Image, box: NDArray[np.float64]) -> Image.Image:
    x, y, width, height = box.tolist()
    low = np.clip([x - MARGIN * width, y], 0, np.subtract(image.size, 1)).round()
    high = np.clip([x + (1 + MARGIN) * width, y + height], low + 1, image.size).round()
    return image.crop((*low.tolist(), *high.tolist()))


def _clarity(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each box's size, less the share that another hides. The one that reaches lower is taken to be in front."""
    low, high, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2:].prod(axis=1).clip(min=1)
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(min=0).prod(axis=2)
    hidden = (shared * (high[:, 1] > high[:, 1, None])).max(axis=1) / areas
    return np.asarray(np.sqrt(areas) * (1 - hidden).clip(min=0.01))


def _sizes(gallery: Gallery) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How much of each candidate is seen, in standard deviations, and each span's size as a share of its largest's."""
    sides = [np.sqrt(track.boxes[:, 2:].prod(axis=1).clip(min=1)) for track in gallery.tracks]
    spans = np.array(
        [
            sides[span.candidate][
                slice(*gallery.tracks[span.candidate].frames.searchsorted([span.first, span.last + 1]))
            ].mean()
            for span in gallery.spans
        ]
    )
    largest = np.repeat(np.maximum.reduceat(spans, gallery.starts[:-1]), np.diff(gallery.starts))
    return standardised(np.log([own.sum() for own in sides])), spans / largest


def _nearest(gallery: Gallery, sizes: NDArray[np.float64], seconds: float) -> NDArray[np.bool_]:
    """Which spans make up the stretch of about so many seconds in which their candidate is largest."""
    chosen = np.zeros(len(sizes), bool)
    for start, end in pairwise(gallery.starts):
        lasting = (gallery.spans[end - 1].last - gallery.spans[start].first + 1) / (gallery.fps or USUAL_FPS)
        count = np.clip(round((end - start) * seconds / lasting), 1, end - start)
        first = start + np.convolve(np.log(sizes[start:end]), np.ones(count), "valid").argmax()
        chosen[first : first + count] = True
    return chosen
