import pytest
from scripted_clip import ENV, SIZE, TrueJudge, play

from sate_agents import EpisodeFailure, estimate, evaluate, load_config
from sate_agents.svag.ranking import Ranker
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym import SettingError

pytest.importorskip("av")

from scripted_crowd import Onlooker, write_crowd

PEOPLE, QUERIES = 15, 5
SMALL, SMALL_ENV = {"crop_size": 80, "crop_every": 4, "stop_after": 2}, {"num_frames": 8, "image_size": "64x36"}


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    return write_crowd(tmp_path_factory.mktemp("crowd"), (420, 168), 200, PEOPLE, QUERIES, most_referents=4)


def ranking(model, crowd, **settings):
    config = load_config(**SMALL | {"tracks": crowd.parent / "tracks", "ranker": "describe"} | settings)
    return RankedPolicy(model, config)


def strict(metrics):
    return metrics["strict"]["overall"]["m-HIoU"]


def test_a_crowd_is_described_once_and_ranked_whole_for_every_query(crowd, tmp_path):
    metrics, turns = play(ranking(model := Onlooker(), crowd), crowd, tmp_path / "first", **SMALL_ENV)
    assert strict(metrics) > 85 and metrics["usage"]["requests"] == len(model.calls)
    assert all(sorted(turn.details["ranking"]) == list(range(1, PEOPLE + 1)) for turn in turns)
    assert [turn.details["describing_calls"] for turn in turns] == [model.calls.count("describe"), 0, 0, 0, 0]
    assert all(len(turn.details["scores"]) <= turn.details["selected"] + 2 for turn in turns)
    again, _ = play(ranking(model := Onlooker(), crowd), crowd, tmp_path / "second", **SMALL_ENV)
    assert strict(again) == strict(metrics) and "describe" not in model.calls


def test_a_failure_while_describing_loses_no_reply(crowd, tmp_path):
    class Failing(Onlooker):
        failures = 1

        def reply(self, request):
            if len(self.calls) == 6 and self.failures:
                self.failures -= 1
                raise EpisodeFailure("The server is away.")
            return super().reply(request)

    policy = ranking(model := Failing(), crowd)
    for left in (1, 0):
        result = evaluate(policy, ENV, crowd, out=tmp_path / "run", progress=False, **SMALL_ENV)
        assert result.remaining == left
    assert model.calls.count("describe") == PEOPLE and result.metrics["usage"]["requests"] == len(model.calls)


def test_an_estimate_holds_the_run_and_narrows_once_the_video_is_described(crowd, tmp_path):
    before = estimate(ranking(Onlooker(), crowd), ENV, crowd, **SMALL_ENV)
    metrics, _ = play(ranking(Onlooker(), crowd), crowd, tmp_path / "run", **SMALL_ENV)
    after = estimate(ranking(Onlooker(), crowd), ENV, crowd, **SMALL_ENV)
    assert before.least.input_tokens <= metrics["usage"]["input_tokens"] <= before.most.input_tokens
    assert before.most.requests - after.most.requests == pytest.approx(PEOPLE, abs=QUERIES)


@pytest.mark.parametrize("decoding", ["generate", "choose"])
def test_a_true_judge_beats_the_floor_and_every_call_is_counted(clip, tmp_path, decoding):
    floor, _ = play("track:all", clip, tmp_path / "all", tracks=clip.parent / "tracks", num_frames=1)
    settings = {"ranker": "motion", "decoding": decoding, "crop_every": 2, "span_crops": 5, "stop_after": 3}
    model = TrueJudge(clip, SIZE)
    metrics, _ = play(ranking(model, clip, **settings), clip, tmp_path / "run", num_frames=8)
    assert strict(floor) < 50 < 70 < strict(metrics) and metrics["usage"]["requests"] == model.calls
    assert (floor["access"], metrics["access"], floor["usage"]["requests"]) == ("whole-video", "whole-video", 0)


def test_the_plumbing_loses_little_on_real_clips(shared, tmp_path):
    clips = shared / "data" / "clips"
    config = load_config(tracks=clips / "mot" / "{video}" / "gt.txt", ranker="motion", crop_every=4)
    policy = RankedPolicy(TrueJudge(clips / "ground_truth.json", (640, 480)), config)
    metrics, _ = play(policy, clips / "ground_truth.json", tmp_path / "run", image_size="64x48")
    assert strict(metrics) > 90
    assert metrics["access"] == "labels"


class Highest(Ranker):
    def scores(self, query, gallery):
        return [-gallery.tracks[span.candidate].boxes[0, 1] for span in gallery.spans]


class Short(Ranker):
    def scores(self, query, gallery):
        return [1.0]


def test_a_ranker_of_ones_own_needs_no_chat_model(clip, tmp_path):
    settings = {"tracks": clip.parent / "tracks", "num_frames": 1, "limit": 1}
    metrics, (turn,) = play("track:ranked", clip, tmp_path / "run", ranker=f"py:{__file__}:Highest", **settings)
    assert turn.details["ranking"] == [1, 2, 3] and strict(metrics) == 100
    with pytest.raises(SettingError, match="a finite number for each"):
        play("track:ranked", clip, tmp_path / "short", ranker=f"py:{__file__}:Short", **settings)
