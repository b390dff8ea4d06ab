import pytest
from scripted_clip import ENV, Saying

from sate_agents import load_config, make_policy
from sate_gym.core.errors import SettingError


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"decoding": "choose"}, "needs text"), ({"tracks": "labels"}, "mode=given"), ({"parser": "official"}, "SATE")],
)
def test_settings_that_would_do_nothing_are_refused(settings, words):
    with pytest.raises(SettingError, match=words):
        make_policy(Saying(), ENV, load_config(**settings))


@pytest.mark.parametrize("spec", ["track:", "track:oracle", "track:hf:", "track:track:all"])
def test_track_needs_a_chat_model(spec):
    with pytest.raises(SettingError, match="hf:"):
        make_policy(spec, ENV)
