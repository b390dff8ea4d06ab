import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from svag_files import scenes, track

from sate_gym.metrics import strict
from sate_gym.metrics.temporal import merged


@given(scenes(), st.randoms())
def test_strict_gives_the_truth_one_and_silence_zero(scene, random):
    truth = [replace(true, windows=merged(true.windows)) for true in scene[0]]
    assume(any(len(true.frames) for true in truth))
    assert strict.score_query(truth, random.sample(truth, len(truth))) == dict.fromkeys(strict.STRICT_FIGURES, 1)
    assert strict.score_query(truth, []) == dict.fromkeys(strict.STRICT_FIGURES, 0)


@settings(max_examples=40)
@given(scenes(), st.randoms())
def test_strict_ignores_order_and_ids(scene, random):
    def shuffled(tracks):
        return [
            replace(
                one, track_id=random.randrange(999), windows=np.array(random.sample([*one.windows], len(one.windows)))
            )
            for one in random.sample(tracks, len(tracks))
        ]

    truth, prediction = scene
    prediction += [replace(twin, windows=twin.windows[:1]) for twin in prediction[:2]]
    assert strict.score_query(shuffled(truth), shuffled(prediction)) == strict.score_query(truth, prediction)
    assert strict.score_without_boxes(shuffled(truth), shuffled(prediction)) == strict.score_without_boxes(*scene)


@pytest.mark.parametrize(
    "truth",
    [
        [track(range(1, 40, 2))],
        [track([1, 2], (5, 5, 0, 0))],
        [track([1, 2], windows=[(1, 2)]), track([1, 2], windows=[(1, 9)])],
        [track([1, 2]), track([], windows=[(5, 9)])],
    ],
    ids=["twenty windows", "boxes without area", "twins", "a track without boxes"],
)
def test_strict_gives_awkward_truth_one(truth):
    assert set(strict.score_query(truth, truth[::-1]).values()) == {1}


def test_strict_by_hand():
    truth = [track(range(1, 11)), track(range(1, 11), (100, 100, 20, 20))]
    figures = strict.score_query(truth, [track(range(1, 11), windows=[(1, 5, 1)])])
    assert figures["HOTA"] == pytest.approx(0.5**0.5)
    assert figures["mIoU"] == 0.25
    assert figures["R1@0.5"] == 0.5
    assert figures["mAP"] == pytest.approx(9 / 18 / 2)
    assert figures["m-HIoU"] == pytest.approx((0.5**0.5 + 0.25) / 2)


@given(scenes(), st.integers(1, 5))
def test_strict_counts_every_unpaired_predicted_track_as_zero(scene, extra):
    truth = [replace(true, windows=merged(true.windows)) for true in scene[0] if len(true.frames)]
    assume(truth)
    bystanders = [track([1, 2], (9000 + 50 * place, 0, 20, 20)) for place in range(extra)]
    figures = strict.score_query(truth, [*truth, *bystanders, track([], windows=[(1, 2)])])
    assert [figures[name] for name in ("mIoU", "R1@0.5", "mAP")] == pytest.approx(
        [len(truth) / (len(truth) + extra)] * 3
    )


def test_strict_pairs_for_the_most_frames_overall():
    left, right = (0, 0, 20, 20), (100, 0, 20, 20)
    truth = [track(range(1, 10), left), track(range(6, 10), right)]
    switching = replace(track(range(1, 10), windows=[(6, 9)]), boxes=np.array([left] * 5 + [right] * 4, dtype=float))
    assert strict.score_query(truth, [switching, track(range(6, 10), left, windows=[(1, 9)])])["mIoU"] == 1


def test_strict_needs_a_matched_frame_and_a_true_box():
    assert strict.score_query([track([1])], [track([1], (25, 25, 20, 20))])["mIoU"] == 0
    assert strict.score_query([track([], windows=[(1, 2)])], [track([1])]) is None


def test_box_free_figures_merge_the_truth_and_count_repeats_once():
    truth = [track(range(1, 6)), track(range(6, 11))]
    guesses = [track([], windows=[(20, 30, 0.9), (1, 10, 0.5)])] * 7
    figures = strict.score_without_boxes(truth, guesses)
    assert (figures["mIoU"], figures["R5@0.5"], figures["mAP"]) == (0, 1, 0.5)
