import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sate_agents.svag.tracking.mending import colours, mended

LOOKS = {name: colours(Image.new("RGB", (9, 9), name), (0, 0, 9, 9)) for name in ("red", "blue", "black")}


def mend(*tracks):
    """Each track is a list of frame, left and colour. Returns the frames of each."""
    rows = [np.array([[frame, left, 0, left + 20, 50] for frame, left, _ in track], float) for track in tracks]
    looks = [np.array([LOOKS[colour] for *_, colour in track]) for track in tracks]
    return sorted(track[:, :2].astype(int).tolist() for track in mended(rows, looks, fps=10))


def seen(first, last, left, colour):
    return [(frame, left, colour) for frame in range(first, last + 1)]


def test_two_who_were_swapped_get_their_own_tracks_back():
    first, second = seen(1, 8, 0, "red") + seen(9, 16, 10, "blue"), seen(1, 8, 10, "blue") + seen(9, 16, 0, "red")
    assert mend(first, second) == [[[frame, left] for frame in range(1, 17)] for left in (0, 10)]


@pytest.mark.parametrize(
    ("later", "count"),
    [((20, 25, 30, "red"), 1), ((20, 25, 30, "black"), 2), ((20, 25, 300, "red"), 2), ((60, 65, 0, "red"), 2)],
    ids=["back from hiding", "another colour", "too far", "too late"],
)
def test_pieces_are_joined_only_if_they_can_be_one_object(later, count):
    assert len(mend(seen(1, 8, 0, "red"), seen(*later))) == count


@given(st.lists(st.tuples(st.integers(1, 30), st.lists(st.sampled_from(sorted(LOOKS)), min_size=1)), max_size=5))
def test_no_sighting_is_lost_and_no_track_is_in_two_places(lives):
    tracks = [[(first + n, left, colour) for n, colour in enumerate(own)] for left, (first, own) in enumerate(lives)]
    result = mend(*tracks)
    assert sorted(row for track in result for row in track) == sorted([*row[:2]] for track in tracks for row in track)
    assert all((np.diff(np.array(track)[:, 0]) > 0).all() for track in result)
