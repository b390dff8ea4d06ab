"""Ranking a crowd, tiles, and `sate-gym ground`."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_clip import ENV, LENGTH, box_of, play

from sate_agents import EpisodeFailure, estimate, evaluate, load_config
from sate_agents.svag.ranking import Ranker
from sate_agents.svag.ranking.descriptions import read_descriptions
from sate_agents.svag.ranking.policy import RankedPolicy
from sate_agents.svag.tiles import detect_in_tiles
from sate_gym import SettingError
from sate_gym.svag import read_queries
from sate_gym.svag.data.mot import read_mot

av = pytest.importorskip("av")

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

    model = Failing()
    for left in (1, 0):
        result = evaluate(ranking(model, crowd), ENV, crowd, out=tmp_path / "run", progress=False, **SMALL_ENV)
        assert result.remaining == left
    assert model.calls.count("describe") == PEOPLE and result.metrics["usage"]["requests"] == len(model.calls)


def test_an_estimate_holds_the_run_and_narrows_once_the_video_is_described(crowd, tmp_path):
    before = estimate(ranking(Onlooker(), crowd), ENV, crowd, **SMALL_ENV)
    metrics, _ = play(ranking(Onlooker(), crowd), crowd, tmp_path / "run", **SMALL_ENV)
    after = estimate(ranking(Onlooker(), crowd), ENV, crowd, **SMALL_ENV)
    assert before.least.input_tokens <= metrics["usage"]["input_tokens"] <= before.most.input_tokens
    assert before.most.requests - after.most.requests == pytest.approx(PEOPLE, abs=QUERIES)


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


@given(st.text('Span 12:.-{}[]"\n wé', max_size=80), st.integers(1, 4))
def test_any_description_gives_sentences_for_each_span(reply, count):
    assert [all(isinstance(text, str) and text for text in own) for own in read_descriptions(reply, count)] == [
        True
    ] * count


def test_tiles_find_each_object_once_where_the_detector_stops_at_its_limit():
    frame, things = np.zeros((300, 600, 3), np.uint8), []
    for number, (x, y) in enumerate(((x, y) for x in range(8, 590, 40) for y in range(8, 270, 40)), 1):
        frame[y : y + 20, x : x + 10] = number
        things.append([x, y, x + 10, y + 20])

    def detect(picture):
        places = (np.nonzero(picture[..., 0] == number) for number in np.unique(picture)[1:][:40])
        return np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 0.9, 1] for ys, xs in places], float)

    assert len(detect_in_tiles(detect, frame, 1)) == 40
    assert sorted(detect_in_tiles(detect, frame, 3)[:, :4].tolist()) == things


def test_a_sentence_is_grounded_with_no_annotation_file(clip, tmp_path, cli):
    command = ["ground", clip.parent / "blocks", "A block moves to the left", "--policy", "track:ranked"]
    command += ["--set", "ranker=motion", "--set", f"tracks={clip.parent / 'tracks'}", "--out", tmp_path / "a.mp4"]
    status, said, _ = cli(*command)
    assert status == 0 and said.startswith(f"Object 1: frames 1 to {LENGTH}")
    with av.open(str(tmp_path / "a.mp4")) as video:
        assert sum(1 for _ in video.decode(video=0)) == LENGTH
    ((track,),) = (query.tracks for query in read_queries(tmp_path / "a.json"))
    assert cli(*command, "--tracks", tmp_path / "a.txt")[0] == cli(*command, "--tracks", tmp_path / "a.txt")[0] == 0
    (row,) = read_mot(tmp_path / "a.txt")
    assert track.boxes.tolist() == row.boxes.tolist() == [box_of(2, frame) for frame in range(1, LENGTH + 1)]

    truth = shutil.copy(clip, tmp_path / "truth.json")
    assert "left as it is" in cli(*command, "--tracks", truth)[2] and json.loads(truth.read_text())["datasets"]
    assert "reads the labels" in cli(*command[:3], "--policy", "oracle", "--out", tmp_path / "b.mp4")[2]
