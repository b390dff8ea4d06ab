"""The rankers that need no chat model: by how a box moves, and by how near its crops lie to the query."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sate_agents.policy import check_not_stopped
from sate_agents.svag.ranking import Gallery, Ranker, Span
from sate_agents.svag.settings import USUAL_FPS
from sate_agents.svag.tracking.cache import Table

if TYPE_CHECKING:
    from sate_agents.svag.pretrained import Encoder

CROPS_PER_SPAN = 2
SPANS_PER_ENTRY = 128
"""Vectors are saved in pieces, so that an interrupted pass goes on where it stopped."""
WALKING_PACE = 0.3
"""In lengths of the box's longer side a second. At this speed, a span counts as mostly moving."""
GROWING_PACE = 0.05
"""The same for the share by which a box grows in a second as its object comes nearer."""

_GOES = (
    r"(?:walk|go|goes|mov|head|turn|run|jog|strol|ambl|proceed|cross|driv|rid|cycl|swim|fl[yi]|crawl|com|step|travel)"
    r"(?:e|es|s|ed|ing|ning|ging|ming|ls?|led|ling)?"
)
_WAY = rf"\b{_GOES}(?: (?!look|glanc|gaz|fac|point|and\b|while\b|with\b|from\b)\w+){{0,5}}? "
_NOT_A_LIMB = r"\b(?! (?:hand|arm|leg|foot|shoulder|paw|ear|wing))"
_CUES = {
    "left": re.compile(rf"{_WAY}left(?:wards?)?{_NOT_A_LIMB}"),
    "right": re.compile(rf"{_WAY}right(?:wards?)?{_NOT_A_LIMB}"),
    "nearer": re.compile(rf"{_WAY}towards? the camera|\bapproach\w* the camera"),
    "farther": re.compile(rf"{_WAY}away from the camera"),
    "still": re.compile(r"\b(?:stand|sit|stop|paus|wait|stay|remain|rest|halt|ceas|l[iy])(?:e|es|s|ed|t?ing|ping)?\b"),
    "moving": re.compile(rf"\b{_GOES}\b"),
}


class MotionRanker(Ranker):
    """Matches a query's words for motion against how each box moves, and takes the camera to stand still.

    A query that says nothing of motion leaves all spans level.
    """

    def scores(self, query: str, gallery: Gallery) -> NDArray[np.float64]:
        """From −1, for a span that moves against the query's words, to 1."""
        across, speed, growth = gallery.once("motion", lambda: _paces(gallery))
        moving = 2 * np.tanh(np.maximum(speed, np.abs(growth))) - 1
        fits = {"left": -np.tanh(across), "right": np.tanh(across), "nearer": np.tanh(growth)}
        fits |= {"farther": -np.tanh(growth), "still": -moving, "moving": moving}
        return np.asarray(fits.get(motion_in(query), np.zeros(len(gallery.spans))))


def motion_in(query: str) -> str:
    """The most telling of the motions that an English sentence names, or nothing.

    >>> motion_in("A man heads to the left"), motion_in("A man looks right while walking"), motion_in("A man waves")
    ('left', 'moving', '')
    """
    words = " ".join(re.findall(r"\w+", query.lower()))
    return next((name for name, cue in _CUES.items() if cue.search(words)), "")


def _paces(gallery: Gallery) -> NDArray[np.float64]:
    """For each span, its speed to the right, its speed and its growth, each as a multiple of the telling pace."""
    rows = []
    for span in gallery.spans:
        track = gallery.tracks[span.candidate]
        ends = track.frames.searchsorted([span.first, span.last + 1]) - np.array([0, 1], np.intp)
        boxes, seconds = track.boxes[ends], max(1, int(np.ptp(track.frames[ends]))) / (gallery.fps or USUAL_FPS)
        sides, centres = boxes[:, 2:].max(axis=1).clip(min=1), boxes[:, :2] + boxes[:, 2:] / 2
        velocity = (centres[1] - centres[0]) / sides.mean() / seconds / WALKING_PACE
        rows.append([velocity[0], np.hypot(*velocity), np.log(sides[1] / sides[0]) / seconds / GROWING_PACE])
    return np.array(rows).T


class EmbeddingRanker(Ranker):
    """Uses a model that embeds pictures and text alike.

    It sees looks and posture, but no motion: a span's vector is the mean of those of single crops.
    """

    def __init__(self, encoder: "Encoder") -> None:
        self._encoder = encoder
        self.settings = {f"ranker_{name}": encoder.identity[name] for name in ("revision", "dtype")}

    def scores(self, query: str, gallery: Gallery) -> NDArray[np.float64]:
        vectors = gallery.once("embeddings", partial(self._vectors, gallery))
        key, encode = {**self._encoder.identity, "sentences": [query]}, partial(self._encoder.sentences, [query])
        return np.asarray(vectors @ gallery.store.get("sentences", key, encode, gallery.stop)[0].astype(np.float32))

    def _vectors(self, gallery: Gallery) -> NDArray[np.float32]:
        pieces = []
        for start in range(0, len(gallery.spans), SPANS_PER_ENTRY):
            key = {**self._encoder.identity, "gallery": gallery.name, "start": start}
            embed = partial(self._embed, gallery, gallery.spans[start : start + SPANS_PER_ENTRY])
            pieces.append(gallery.store.get("embeddings", key, embed, gallery.stop).astype(np.float32))
        return np.concatenate(pieces)

    def _embed(self, gallery: Gallery, spans: Sequence[Span]) -> Table:
        check_not_stopped(gallery.stop)
        places = (np.arange(CROPS_PER_SPAN) + 0.5) / CROPS_PER_SPAN
        chosen = [np.unique(span.frames[(places * len(span.frames)).astype(int)]).tolist() for span in spans]
        crops = [gallery.crops(span.candidate, own, outlined=False) for span, own in zip(spans, chosen, strict=True)]
        vectors = self._encoder.pictures([crop for own in crops for crop in own])
        sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, chosen[:-1])]))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9))
