import pickle
from collections import Counter

import pytest
from svag_files import query_record, write_file, write_frames

from sate_agents import evaluate
from sate_gym import Run, SettingError
from sate_gym.svag import answer
from sate_gym.svag.env import GroundingEnv


@pytest.mark.parametrize("data", ["generated:easy/train", "file"])
def test_each_query_gets_another_sentence_of_its_video_and_keeps_its_tracks(annotations, data):
    data = annotations if data == "file" else data
    plain, shuffled = (GroundingEnv(data, shuffle_queries=on).source for on in (False, True))
    pairs = [(plain.query(index), pickle.loads(pickle.dumps(shuffled)).query(index)) for index in range(6)]
    assert all(own.text != asked.text and own.tracks == asked.tracks for own, asked in pairs)
    before, after = (Counter((query.video_name, query.text) for query in side) for side in zip(*pairs, strict=True))
    assert before == after


def test_a_video_with_one_sentence_borrows_another(tmp_path):
    for video in "ab":
        write_frames(tmp_path / video, ["1.jpg"])
    path = write_file(tmp_path / "q.json", query_record(1, [], 1, "a"), query_record(2, [], 1, "b"))
    assert GroundingEnv(path, shuffle_queries=True).source.query(0).text == GroundingEnv(path).source.query(1).text
    with pytest.raises(SettingError, match="two different sentences"):
        GroundingEnv(path, video_names="a", shuffle_queries=True).reset()


def test_a_shuffled_run_says_so_and_cannot_be_submitted(annotations, tmp_path, cli):
    def echo(episode):
        asked.append(episode.observation["query"])
        return answer([])

    asked, settings = [], {"num_frames": 1, "limit": 1, "progress": False, "shuffle_queries": True}
    evaluate(echo, "SVAG-Grounding-v0", annotations, out=tmp_path / "run", **settings)
    assert asked == [GroundingEnv(annotations).source.query(1).text]
    assert Run(tmp_path / "run").manifest.env_settings["shuffle_queries"] is True
    assert "blind control" in cli("submit", tmp_path / "run", "--out", tmp_path / "s.zip")[2]
