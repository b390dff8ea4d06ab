import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from svag_files import scenes

from sate_gym.metrics.temporal import TEMPORAL_FIGURES, retrieval, temporal_iou, temporal_nms


@given(scenes(most=2), st.sampled_from([0, 0.5, 0.7, 1]))
def test_nms_keeps_the_best_and_drops_only_what_is_covered(scene, threshold):
    windows = np.concatenate([one.windows for one in (*scene[0], *scene[1])])
    kept = temporal_nms(windows, threshold)
    assert (np.diff(kept[:, 2]) <= 0).all()
    assert (np.triu(temporal_iou(kept, kept), 1) <= threshold).all()
    covered = (temporal_iou(windows, kept) > min(threshold, 0.999)) & (windows[:, 2:] <= kept[:, 2])
    assert covered.any(axis=1).all()


def test_empty_and_instant_windows_score_zero():
    instant, nothing = np.array([[3.0, 3.0, 1.0]]), np.empty((0, 3))
    for pair in ((instant, instant), (nothing, instant), (instant, nothing)):
        assert retrieval(*pair) == [0] * len(TEMPORAL_FIGURES)
