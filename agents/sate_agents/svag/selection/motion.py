"""Rank spans by how their boxes move."""

import re

import numpy as np
from numpy.typing import NDArray

from sate_agents.svag.ranking import Gallery, Ranker
from sate_agents.svag.settings import USUAL_FPS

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
