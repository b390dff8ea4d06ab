from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_gym.metrics.calibration import calibration_figures
from sate_gym.metrics.sate import Walk


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 100)), min_size=1, max_size=12))
def test_every_answer_is_in_the_bin_of_its_tenth(answers):
    figures = calibration_figures([Walk(n, [1], [], right, sure / 100) for n, (right, sure) in enumerate(answers)])
    tenths = {}
    for right, sure in sorted(answers, key=lambda answer: answer[1]):
        tenths.setdefault(max(0, sure - 1) // 10, []).append(sure / 100 - right)
    assert [one["answers"] for one in figures["bins"]] == [*map(len, tenths.values())]
    assert figures["ece"] == pytest.approx(sum(len(gaps) * abs(fmean(gaps)) for gaps in tenths.values()) / len(answers))
