import json
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_agents import Config, load_config
from sate_agents.config import preset_names, store_settings, stored_config
from sate_gym import SateGymError
from sate_gym.core.setting_files import parse_assignments


def test_presets_load_and_later_settings_win():
    assert all(load_config(name) != load_config() for name in preset_names())
    config = load_config(["benchmark", "gpt-5"], parser="Careful")
    assert (config.parser, config.temperature, config.image_splitting) == ("careful", None, "processor")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "Max-Turns: '4'\r\nimage_size: 640x360\r\nprices: [1, 2]\r\n".encode("utf-8-sig")),
        ("a.JSON", '{"max_turns": 4.0, "image_size": ["640", 360], "prices": "1,2"}'.encode("utf-16")),
        ("a.toml", b"max_turns = 4\nimage_size = [640, 360]\n[prices]\ninput = 1\noutput = 2\n"),
    ],
)
def test_files_in_any_spelling(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert load_config(tmp_path / name) == load_config(max_turns=4, image_size=(640, 360), prices=(1, 2))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("max_turn: 3", "did you mean max_turns"),
        ("parser: loose", "choose from careful, official"),
        ("parser: careful\nparser: official", "given twice"),
        ("a: &a [1]\nb: [*a, *a]", "aliases"),
        ("prices: [-1, 2]", "from 0 up"),
        ("[" * 5000, "cannot be parsed"),
    ],
)
def test_faulty_files_are_named(tmp_path, content, complaint):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(SateGymError, match=f"(?s)mine.yaml.*{complaint}"):
        load_config(tmp_path / "mine.yaml")


def test_a_budget_needs_prices():
    with pytest.raises(SateGymError, match="--prices"):
        load_config(budget=5)


def test_a_given_default_wins_over_a_checkpoints_setting(tmp_path):
    store_settings(tmp_path, decoding="choose", max_turns=3)
    stored = stored_config(tmp_path / "sate_gym.json")
    config = stored.updated(load_config(Config(decoding="generate")))
    assert (config.decoding, config.max_turns, stored.decoding) == ("generate", 3, "choose")


@pytest.mark.parametrize("zoom", [True, False])
def test_a_checkpoint_that_stored_zoom_still_opens(tmp_path, zoom):
    (path := tmp_path / "sate_gym.json").write_text(
        json.dumps({"format": 1, "settings": {"zoom": zoom, "max_turns": 3}})
    )
    assert stored_config(path).given == {"max_turns": 3}


def test_a_config_is_checked_frozen_and_picklable():
    config = Config(max_turns="4", **{"extra_body.a.b": 1, "policy.size": 2})
    assert (config.max_turns, config.extra_body, config.policy_args) == (4, {"a": {"b": 1}}, {"size": 2})
    assert pickle.loads(pickle.dumps(config)) == config != config.replace(max_turns=5)
    with pytest.raises(AttributeError, match="replace"):
        config.max_turns = 5
    with pytest.raises(SateGymError, match="choose from"):
        Config(decoding="nope")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("prices: 0,25", "ambiguous"),
        ("prices: 0,25,2", "ambiguous"),
        ("prices: 1,25,10", "ambiguous"),
        ("prices: 1,05", "ambiguous"),
        ("prices: 1,25,10,5", "with a point"),
        ("max_tokens: 4.000", "thousands"),
        ("max_tokens: 4,096", "thousands"),
        ("max_tokens: '16.384'", "thousands"),
        ("max_tokens: 1:30", "cannot be"),
        ("extra_body: {x: [.nan]}", "finite"),
        ("step_penalty: inf", "finite"),
    ],
)
def test_numbers_that_could_be_misread_are_refused(tmp_path, content, complaint):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(SateGymError, match=f"(?s)mine.yaml.*{complaint}"):
        load_config(tmp_path / "mine.yaml")


def test_numbers_are_read_as_people_mean_them(tmp_path):
    (tmp_path / "a.yaml").write_text("max_tokens: 0100\ntemperature: 1.000\nprices: 0.0,2\nextra_body: {p: 1e-5}\n")
    config = load_config(tmp_path / "a.yaml")
    assert (config.max_tokens, config.temperature, config.prices.input, config.extra_body) == (100, 1, 0, {"p": 1e-5})


PIECES = [
    *Config.declared,
    *"{}[]:,-.&*!|>'\"#%@?= \n\t0179",
    ": ",
    "!!int ",
    "!!float ",
    "!!binary ",
    "!!set ",
    "null",
    "1e999",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.sampled_from(sorted(Config.declared)))
def test_any_text_is_read_or_refused_plainly(tmp_path_factory, text, name):
    folder = tmp_path_factory.getbasetemp()
    for suffix, content in ((".yaml", text), (".yaml", f"{name}: {text}"), (".toml", f"{name} = {text}")):
        (folder / f"any{suffix}").write_text(content)
        with suppress(SateGymError):
            assert isinstance(load_config(folder / f"any{suffix}"), Config)
    with suppress(SateGymError):
        assert name in load_config(**parse_assignments([f"{name}={text}"])).given


PIECES = ["max_turns", "prices", "extra_body", ":", ": ", "=", ",", "\n", "  ", "- ", "[", "]", "{", "}", '"', "'", "#"]
PIECES += ["!!", "&a", "*a", "0", "4.000", "1e9", ".nan", "null", "true", "\\", "\x00", "é", "?", "|", "---"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from(["yaml", "json", "toml"]))
def test_any_text_is_settings_or_is_explained(tmp_path, text, ending):
    (path := tmp_path / f"settings.{ending}").write_text(text, encoding="utf-8")
    for read in (lambda: load_config(path), lambda: load_config(**parse_assignments([f"extra_body={text}"]))):
        try:
            assert isinstance(read(), Config)
        except SateGymError as error:
            assert len(str(error)) > 20


@pytest.mark.parametrize("piece", ["[", "{a: ", "- ", "a:\n ", '"', "9", "a.b", "&a [*a]"])
@pytest.mark.parametrize("ending", ["yaml", "json", "toml"])
def test_a_long_or_deep_file_of_settings_is_refused(tmp_path, piece, ending):
    for size in (60_000, 10**7):
        (path := tmp_path / f"settings.{ending}").write_text(
            "max_turns: " * (ending == "yaml") + piece * (size // len(piece))
        )
        with pytest.raises(SateGymError, match=path.name):
            load_config(path)
