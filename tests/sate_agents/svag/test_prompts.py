import pytest
from scripted_clip import ENV, Saying, play

from sate_agents import load_config, make_policy
from sate_agents.svag.replies.times import Timeline
from sate_gym.core.errors import DataError

SMALL = {"num_frames": 4, "image_size": (200, 200), "limit": 1}  # 300×180 is shown at 200×120, between bars


def test_seconds_are_shown_and_read(clip, tmp_path):
    model = Saying('{"window": [1, 4]}')
    _, (turn,) = play(model, clip, tmp_path / "run", mode="window", time_unit="seconds", **SMALL)
    assert "At 1.30 s:" in model.requests[0].messages[-1].text
    assert turn.action["answer"][0]["windows"] == [[11, 40, 1]]
    assert turn.details["failures"] == {"frames_beyond_video": False}


def test_a_template_replaces_the_wording_and_a_query_stays_text(clip, tmp_path):
    (tmp_path / "own.jinja").write_text("Find: {{ query }} {{ images }} Ends at {{ end }}.")
    play(model := Saying("[]"), clip, tmp_path / "run", prompt=tmp_path / "own.jinja", **SMALL)
    (message,) = model.requests[0].messages
    assert (message.parts[0], message.parts[-1]) == ("Find: A red block slides", "Ends at 40.")
    (tmp_path / "own.jinja").write_text("{{ question }}")
    with pytest.raises(DataError, match="Its variables are: images, query"):
        make_policy(model, ENV, load_config(prompt=tmp_path / "own.jinja"))


@pytest.mark.parametrize(("unit", "first"), [("sampled", 0), ("sampled-from-1", 1)])
def test_numbers_may_count_the_frames_shown(clip, tmp_path, unit, first):
    model = Saying(f"object_id: 1\nstart_frame: {first + 1}\nend_frame: {first + 2}")
    _, (turn,) = play(model, clip, tmp_path / "run", mode="instances", time_unit=unit, **SMALL)
    message = model.requests[0].messages[-1]
    assert (len(message.pictures), "Frame" in message.text) == (4, False)
    assert f"from {first} to {first + 3}" in message.text
    assert turn.action["answer"][0]["windows"] == [[14, 27, 1]]
    assert Timeline(40, 10, unit, shown=[1, 14, 27, 40]).frames([first + 4.0, first + 9.0]) == [40, 45]
