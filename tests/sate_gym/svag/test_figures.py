from pathlib import Path

import pytest
from msgspec.structs import replace

from sate_gym.svag import read_queries
from sate_gym.svag.figures import QueryScore, strict_report

CASES = Path(__file__).parent / "cases"


def test_dropping_any_right_answer_lowers_strict():
    queries = read_queries(CASES / "multi_noisy/ground_truth.zip")[::4]
    right = [QueryScore.of(query, query.tracks) for query in queries]
    assert set(strict_report(right)["overall"].values()) == {100}
    for place, query in enumerate(queries):
        dropped = [*right[:place], QueryScore.of(query, ()), *right[place + 1 :]]
        assert strict_report(dropped)["overall"]["m-HIoU"] == pytest.approx(100 - 100 / 9)


def test_strict_weighs_datasets_alike_and_leaves_out_queries_without_boxes():
    first, *others = read_queries(CASES / "multi_noisy/ground_truth.zip")[11:15]
    scores = [QueryScore.of(first, first.tracks), *(QueryScore.of(query, ()) for query in others)]
    report = strict_report([*scores, QueryScore.of(replace(first, tracks=()), first.tracks)], per_query=True)
    assert report["overall"]["m-HIoU"] == 50
    assert report["counts"] == {"OVIS": {"queries": 2, "left_out": 1}, "MOT17": {"queries": 3, "left_out": 0}}
    assert [row["left_out"] for row in report["per_query"]] == [False] * 4 + [True]
