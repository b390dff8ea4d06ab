import plain_scorer
import pytest
from hypothesis import given, settings
from svag_files import scenes, track

from sate_gym.metrics import official, strict
from sate_gym.metrics.temporal import TEMPORAL_FIGURES


def test_a_reversed_true_window_counts_only_on_the_leaderboard():
    truth = [track(range(1, 11), windows=[(1, 10), (30, 21)])]

    def scored(*windows):
        temporal = official.score_query(truth, [track(range(1, 11), windows=windows)]).temporal
        return [dict(zip(TEMPORAL_FIGURES, temporal, strict=True))[name] for name in ("mIoU", "R5@0.5", "mAP")]

    assert scored((1, 10)) == [1, 1, 0.5]
    assert scored((1, 8)) == [0, 1, 0.5]  # lengths of 8 and −8 give the reference scorer 0 / 0
    assert set(strict.score_query(truth, [track(range(1, 11))]).values()) == {1}
    assert set(strict.score_without_boxes(truth, [track(range(1, 11))]).values()) == {1}
    last = [*truth, track([], windows=[(30, 21)])]
    assert official.score_query(last, [track(range(1, 11))]).temporal[0] == 0


@settings(max_examples=100)
@given(scenes(most=16))
def test_official_follows_the_leaderboards_rules(scene):
    expected = plain_scorer.official_temporal(*scene)
    assert official.score_query(*scene).temporal == (expected and pytest.approx(expected, abs=1e-12))


def test_official_takes_windows_in_file_order_and_strict_by_score():
    truth, guess = [track(range(1, 5))], [track(range(1, 5), windows=[(9, 9, 0.1), (1, 4, 0.9)])]
    assert official.score_query(truth, guess).temporal[0] == 0
    assert strict.score_query(truth, guess)["mIoU"] == 1
