import pytest

from sate_gym.svag import query_statistics, read_annotations
from sate_gym.svag.statistics import verbs_of

pytestmark = pytest.mark.filterwarnings("error::sate_gym.core.errors.SateGymWarning")


def test_statistics(rows):
    counts = query_statistics(read_annotations(rows))["datasets"]["MOT17"]
    assert [counts[name] for name in ("videos", "frames", "queries", "records", "distinct_objects")] == [
        2,
        None,
        3,
        6,
        4,
    ]
    assert (counts["queries_by_referents"], counts["queries_by_verb"]) == ({"1": 1, "2": 2}, {"wave": 2, "sit": 1})
    assert counts["median_window_frames"] == 2.5


@pytest.mark.parametrize(
    ("text", "verbs"),
    [
        ("A goat steps over the rocks and drinks", ("step", "drink")),
        ("Two bears play near the walls of a building", ("play",)),
        ("A woman walking on the zebra crossing is holding bags", ("hold",)),
        ("The cat doesn't move to the left", ("move",)),
        ("A parked car is covered by a bus", ("cover",)),
        ("Red, 42 and 犬", ()),
    ],
)
def test_verbs(text, verbs):
    assert verbs_of(text) == verbs
