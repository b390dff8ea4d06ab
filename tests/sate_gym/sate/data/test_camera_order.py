import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym import SateGymError
from sate_gym.sate.data.calibrations import Pose
from sate_gym.sate.data.camera_order import clockwise_poses


def clockwise(positions, up):
    return clockwise_poses({name: Pose(np.array(position, float)) for name, position in positions.items()}, up)


@given(st.lists(st.floats(0.5, 1), min_size=4, max_size=9), st.sampled_from(["x", "y", "z", "-y"]), st.randoms())
def test_any_ring_is_put_in_clockwise_order(gaps, up, random):
    angles, axis = -math.tau * np.cumsum(gaps) / sum(gaps), "xyz".index(up[-1])
    sign = -1 if up[0] == "-" else 1
    ring = {
        str(n): np.roll([sign * 2, 7 + 4 * math.cos(a), sign * 4 * math.sin(a)], axis) for n, a in enumerate(angles)
    }
    names = ["0", *random.sample(list(ring)[1:], len(ring) - 1)]
    assert clockwise({name: ring[name] for name in names}, up) == list(ring)


def test_the_wrong_vertical_axis_is_noticed():
    with pytest.raises(SateGymError, match="--up"):
        clockwise({"north": (0, 4, 2), "west": (-4, 0, 2), "east": (4.5, 0, 2.1), "south": (0, -4, 2)}, "y")
