import base64
import io

import av
import pytest
from chat_server import ChatServer, completion
from hypothesis import given
from hypothesis import strategies as st
from rings import view_number

from sate_agents import ChatModel, evaluate
from sate_agents.sate.controls import controls_tables, run_controls
from sate_gym import Run, SettingError
from sate_gym.analysis import exploration
from sate_gym.runs.report import write_report
from sate_gym.sate.bundle import verify_bundle, write_bundle
from sate_gym.sate.replies import split_confidence

SMALL = {"image_size": "64x36", "limit": 3, "progress": False}


class Walker(ChatModel):
    """Goes as far right as it may, then left, and answers."""

    def __init__(self):
        self.asked = []

    def reply(self, request):
        views = [view_number(picture.pixels) for message in request.messages for picture in message.pictures]
        self.asked.append((views, len(request.messages)))
        letter = "A" if "X" not in request.letters or len(views) == 3 else "X" if views[1:] else "Y"
        letter = "W" if letter == "Y" and "W" in request.letters else letter
        return letter + "\nConfidence: 80%" * ("Confidence: N%" in request.messages[-1].text)


def test_each_control_changes_what_it_should(rings, tmp_path, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # between runs, it would go through all that other tests have loaded
    results = run_controls(model := Walker(), rings, out=tmp_path / "out", **SMALL)
    paths = {name: next(Run(one.folder).episodes()).outcome["views"] for name, one in results.items()}
    assert paths == {
        **dict.fromkeys(("active", "confidence", "gathered"), [1, 4, 1]),  # noqa: RUF024
        **{"one-view": [1], "two-moves": [1, 3, 4], "passive": [3], "video": [3]},
    }
    assert model.asked[-3] == ([1, 4, 1], 2) and results["gathered"].metrics["accuracy"] == 1 / 3
    assert exploration(results["confidence"].folder)["confidence_when_wrong"] == pytest.approx(0.8)
    active, passive = controls_tables(results)
    assert [row.figures["difference:avg_steps"].value for row in active.rows[1:]] == [-2, 0, 0, 0]
    assert "got its frames" in " ".join(passive.footnotes)
    write_bundle([result.folder for result in results.values()], tmp_path / "bundle.zip")
    assert all(run.replies_checked for run in verify_bundle(tmp_path / "bundle.zip").runs)
    with pytest.raises(SettingError, match="did not play the question with index 10"):
        evaluate(Walker(), data=rings, out=tmp_path / "more", views_of=tmp_path / "out/active", **SMALL | {"limit": 4})


def test_a_server_that_takes_video_gets_the_views_as_its_frames(rings, tmp_path):
    with ChatServer(lambda _: completion("A")) as server:
        settings = {"base_url": server.url, "as_video": True, "concurrency": 1, **SMALL}
        evaluate("vllm:m", "SATE-Passive-v0", rings, out=tmp_path / "run", **settings)
    videos = [request["body"]["messages"][1]["content"][0]["video_url"]["url"] for request in server.requests]
    files = [av.open(io.BytesIO(base64.b64decode(url.removeprefix("data:video/mp4;base64,")))) for url in videos]
    views = [[view_number(frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)] for file in files]
    assert sorted(views) == [[3, 1], [3, 1, 2], [3, 3]]
    assert "They were sent as a video" in write_report(tmp_path / "run").read_text("utf-8")
    evaluate(Walker(), "SATE-Passive-v0", rings, out=tmp_path / "frames", as_video=True, **SMALL)
    assert "so they were sent as pictures" in write_report(tmp_path / "frames").read_text("utf-8")


@given(st.integers(0, 100), st.sampled_from(["\nConfidence: {}%", ", confidence {}", "\n**Confidence:** {} %"]))
def test_a_stated_confidence_is_read_and_one_in_a_thought_is_not(percent, form):
    rest, confidence = split_confidence("B" + form.format(percent))
    assert confidence == percent / 100 and rest.strip("*,\n") == "B"
    assert split_confidence(f"<think>{form.format(percent)}</think>B")[1] is None
