"""Generated rooms, seen from a ring of cameras, with questions whose evidence is known.

The public names are for authors of question types: start with `register_question_type`. Lengths are metres and angles
degrees; z points up, and headings run anticlockwise from +x as seen from above.

A question is made in these steps, each of which has its modules:

1. Things are modelled (`shapes`, `paints`, `props`, `people`), and the `layout` of a level places them in a `scene`.
2. A `survey` draws every view small (`raster`), and measures what each shows.
3. The `askers` draft questions (`question_types`), with what has to be seen to settle each (`seeing`).
4. `source` picks a draft, letters its options and chooses its views, which `render` draws. `export` writes files.

`search` and `lifelike` are levels with their own layouts and askers. `animation` and `clips` make videos for SVAG.
"""

from sate_gym.worlds.people import Part
from sate_gym.worlds.question_types import Brief, Draft, register_question_type
from sate_gym.worlds.scene import Person, Scene, Thing, describe
from sate_gym.worlds.seeing import identified, located
from sate_gym.worlds.source import open_generated
from sate_gym.worlds.survey import Sight, Survey

__all__ = [
    "Brief",
    "Draft",
    "Part",
    "Person",
    "Scene",
    "Sight",
    "Survey",
    "Thing",
    "describe",
    "identified",
    "located",
    "open_generated",
    "register_question_type",
]
