import json
import shutil
import sys

import pytest
from scripted_clip import LENGTH, box_of

from sate_agents import ChatModel
from sate_gym.svag import read_queries
from sate_gym.svag.data.mot import read_mot

av = pytest.importorskip("av")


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


def test_a_kill_while_encoding_and_an_unreadable_reply_lose_nothing(clip, tmp_path, cli, monkeypatch):
    command = ["ground", clip.parent / "blocks", "A block", "--out", tmp_path / "a.mp4", "--tracks", tmp_path / "a.txt"]
    with monkeypatch.context() as patch:
        patch.setattr("sate_gym.svag.drawing._AnswerPictures.draw", lambda *_: sys.exit(9))
        assert cli(*command, "--policy", "random")[0] == 9
    assert (tmp_path / "a.txt").read_text() and cli(*command, "--policy", "random", "--seed", 1)[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*a.*")}
    status, _, said = cli(*command, "--policy", f"py:{__file__}:Vague")
    assert status == 1 and "unreadable ('Hard to say.')" in said
    assert {path: path.read_bytes() for path in tmp_path.glob("*a.*")} == before and len(before) == 2


class Vague(ChatModel):
    def reply(self, request):
        return "Hard to say."
