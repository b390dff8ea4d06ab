import tracemalloc

import numpy as np
import plain_scorer
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from svag_files import scenes, track

from sate_gym.metrics import matching, official, overlaps, strict
from sate_gym.metrics.hota import HotaCounts, hota
from sate_gym.metrics.temporal import TEMPORAL_FIGURES, merged, retrieval, temporal_iou, temporal_nms
from sate_gym.svag import read_mot

# TrackEval divides 0 by 0 for tracks without boxes, and never uses the result.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:trackeval")


@settings(max_examples=100)
@given(scenes())
def test_hota_agrees_with_trackeval(scene):
    assert hota(*scene) == pytest.approx(plain_scorer.trackeval_hota(scene), abs=1e-9)


@settings(max_examples=20)
@given(st.lists(scenes(most=4), min_size=2, max_size=4))
def test_pooled_hota_agrees_with_trackeval(sequences):
    pooled = HotaCounts.pooled(HotaCounts.of(matching.match(*scene)) for scene in sequences)
    assert pooled.figures() == pytest.approx(plain_scorer.trackeval_hota(*sequences), abs=1e-9)


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Stadtmitte"])
def test_hota_agrees_with_trackeval_on_a_real_tracker(shared, name):
    folder = shared / "data/clips/mot" / name
    scene = read_mot(folder / "gt.txt", truth=True), read_mot(folder / "test.txt")
    assert 0.3 < hota(*scene)["HOTA"] < 0.5
    assert hota(*scene) == pytest.approx(plain_scorer.trackeval_hota(scene), abs=1e-9)


@settings(max_examples=15)
@given(scenes())
def test_working_in_pieces_changes_nothing(scene):
    whole = hota(*scene)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlaps, "_PAIRS_AT_ONCE", 3)
        assert hota(*scene) == whole


@settings(max_examples=25)
@given(scenes())
def test_going_through_a_few_frames_at_a_time_changes_nothing(scene):
    def figures():
        scored = official.score_query(*scene)
        return strict.score_query(*scene), scored.counts.figures(), scored.temporal

    whole = figures()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_MOST_HELD", 20)
        patch.setattr(strict, "_MOST_COPIED", 0)
        assert figures() == whole


def test_a_huge_answer_is_scored_in_less_memory_than_it_takes(monkeypatch):
    truth, guesses = [track(range(1, 501))] * 2, [track(range(1, 501), (10 + i / 100, 10, 20, 20)) for i in range(400)]
    strict.score_query(truth, guesses[:3])  # the solver's import is not counted
    monkeypatch.setattr(matching, "_MOST_HELD", 20_000)
    monkeypatch.setattr(strict, "_MOST_COPIED", 20_000)
    tracemalloc.start()
    try:
        assert strict.score_query(truth, guesses)["DetRe"] == 1
        assert tracemalloc.get_traced_memory()[1] < sum(one.boxes.nbytes for one in guesses)
    finally:
        tracemalloc.stop()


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


def test_thousands_of_one_box_tracks():
    tracks = [track([frame]) for frame in range(1, 1101)]
    assert hota(tracks, tracks[::-1])["HOTA"] == 1


def test_overlaps_with_a_clear_winner_need_no_solver(monkeypatch):
    monkeypatch.setattr(matching, "best_assignment", None)
    crowd = [track(range(1, 9), (12 * i, 0, 20, 20)) for i in range(6)]
    assert hota(crowd, crowd[::-1])["HOTA"] == 1


@settings(max_examples=100)
@given(scenes(most=16))
def test_official_follows_the_leaderboards_rules(scene):
    expected = plain_scorer.official_temporal(*scene)
    assert official.score_query(*scene).temporal == (expected and pytest.approx(expected, abs=1e-12))


def test_official_takes_windows_in_file_order_and_strict_by_score():
    truth, guess = [track(range(1, 5))], [track(range(1, 5), windows=[(9, 9, 0.1), (1, 4, 0.9)])]
    assert official.score_query(truth, guess).temporal[0] == 0
    assert strict.score_query(truth, guess)["mIoU"] == 1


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
