import pytest

from sate_agents import load_config
from sate_agents.config import preset_names
from sate_gym import SateGymError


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
