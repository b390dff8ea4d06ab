import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sate_agents.svag.replies.times import Timeline


@given(st.integers(1, 5000), st.sampled_from([5, 24, 25, 29.97, 60, 89, 240]))
def test_a_time_that_was_shown_reads_back_as_its_frame(frame, fps):
    timeline = Timeline(5000, fps, "seconds")
    assert timeline.frames([timeline.written(frame)]) == [frame]


def test_uneven_frame_times_are_shown_and_read_back():
    times = np.concatenate([[0], np.cumsum(np.random.default_rng(0).choice([0.004, 0.02, 0.5], 199))])
    timeline = Timeline(200, 199 / times[-1], "seconds", times)
    assert all(abs(float(timeline.written(frame)) - times[frame - 1]) < 0.006 for frame in range(1, 201))
    assert [timeline.frames([timeline.written(frame)])[0] for frame in range(1, 201)] == list(range(1, 201))
