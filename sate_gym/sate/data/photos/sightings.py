"""More questions about one view, of which the annotations settle only whether their subject is in sight.

Encoding a view costs far more than asking about it, so these multiply what a judge of views learns in a given time.
"""

from collections.abc import Sequence
from random import Random

from sate_gym.sate.data.photos.coco import Photo, Thing
from sate_gym.sate.data.photos.facts import area, is_plain, overlap
from sate_gym.sate.data.photos.rings import View

_PAIRS, _TRIES = 2, 20
_ALONE = (
    *("What colour is the {}?", "What is the {} made of?", "What kind of {} is it?", "What shape is the {}?"),
    *("What is on top of the {}?", "What is beside the {}?", "What is in front of the {}?", "What is under the {}?"),
)
_WITH_LANDMARK = (
    *("What colour is the {} near the {}?", "What colour is the {} beside the {}?"),
    *("What is on the {} by the {}?", "What is the {} behind the {} made of?"),
)


def sightings(photo: Photo, view: View, others: Sequence[Photo], rng: Random) -> list[tuple[str, bool]]:
    """As many about things that the view shows as about things that it lacks, which come from its photo or `others`.

    Either kind may name a landmark that is in sight, since a view often shows the table and not what is on it.
    """
    shown = sorted({thing.name for thing in photo.things if _in_sight(photo, thing, view)})
    glimpsed = {thing.name for thing in photo.things if overlap(thing.box, view.crop)}
    glimpsed |= {view.cover.thing.name} if view.cover else set()

    def about(name: str) -> str:
        landmarks = [other for other in shown if other != name]
        if landmarks and rng.random() < 0.5:
            return rng.choice(_WITH_LANDMARK).format(name, rng.choice(landmarks))
        return rng.choice(_ALONE).format(name)

    subjects, asked = [name for name in shown if name != "person"] or shown, []
    for name in rng.sample(subjects, min(_PAIRS, len(subjects))):
        for source in rng.choices([photo, *rng.choices(others, k=_TRIES)], [_TRIES, *[1] * _TRIES], k=_TRIES):
            if lacking := sorted({thing.name for thing in source.things} - glimpsed):
                asked += [(about(name), True), (about(rng.choice(lacking)), False)]
                break
    return asked


def _in_sight(photo: Photo, thing: Thing, view: View) -> bool:
    inside = overlap(thing.box, view.crop) > 0.5 * min(area(thing.box), area(view.crop))
    covered = view.cover and overlap(view.cover.box, thing.box) > 0.2 * area(thing.box)
    return inside and not covered and is_plain(photo, thing)
