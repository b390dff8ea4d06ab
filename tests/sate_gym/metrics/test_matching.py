import tracemalloc

import pytest
from hypothesis import given, settings
from svag_files import scenes, track

from sate_gym.metrics import matching, official, strict
from sate_gym.metrics.hota import hota


@settings(max_examples=15)
@given(scenes())
def test_working_in_pieces_changes_nothing(scene):
    whole = hota(*scene)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_PAIRS_AT_ONCE", 3)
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


def test_overlaps_with_a_clear_winner_need_no_solver(monkeypatch):
    monkeypatch.setattr(matching, "best_assignment", None)
    crowd = [track(range(1, 9), (12 * i, 0, 20, 20)) for i in range(6)]
    assert hota(crowd, crowd[::-1])["HOTA"] == 1
