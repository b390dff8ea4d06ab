import plain_scorer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svag_files import scenes, track

from sate_gym.metrics import matching
from sate_gym.metrics.hota import HotaCounts, hota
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


def test_thousands_of_one_box_tracks():
    tracks = [track([frame]) for frame in range(1, 1101)]
    assert hota(tracks, tracks[::-1])["HOTA"] == 1
