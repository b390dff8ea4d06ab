import functools
import json
import warnings

import pytest

pytest.importorskip("trl")

from tiny_models import save_tiny_model

from train_grpo import load_recipe

SMALL = {
    "device": "cpu",
    "data": "generated:easy/train",
    "image_size": "64x36",
    "max_turns": 3,
    "max_tokens": 6,
    "steps": 2,
    "warmup_steps": 0,
    "learning_rate": 0.01,
    "batch_size": 4,
    "accumulation": 2,
    "group_size": 4,
    "val_questions": 4,
    "report_to": "none",
}


@pytest.fixture(scope="session")
def curves():
    return lambda out: json.loads((out / "curves.json").read_text())


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    warnings.filterwarnings("ignore", "The best checkpoint is")  # a few steps seldom help a random model
    monkeypatch.setenv("CI", "1")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random model of some architecture."""
    return functools.cache(lambda architecture: save_tiny_model(architecture, tmp_path_factory.mktemp(architecture)))


@pytest.fixture(scope="session")
def short_prompt(tmp_path_factory):
    """The tiny models take a token for each character, so a short prompt saves most of their time."""
    path = tmp_path_factory.mktemp("prompt") / "short.jinja"
    path.write_text("{{ images }}{{ question }}\n{{ options }}")
    return path


@pytest.fixture(scope="session")
def small(tiny, short_prompt):
    """A recipe that trains in about a second, with one-letter actions unless told otherwise."""

    def recipe(base="multi-turn", architecture="idefics3", **settings):
        own = {"model": tiny(architecture), "prompt": short_prompt, "decoding": "choose"}
        return load_recipe(base, **SMALL | own | settings)

    return recipe


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Generated scenes in SATE-Bench's layout: test questions, training rows and demonstrations."""
    from sate_gym.worlds.export import Order, export
    from sate_gym.worlds.source import parse_spec

    folder = tmp_path_factory.mktemp("exported")
    counts = {"questions": 4, "train_rows": 12, "val_rows": 4, "demonstrations": 8}
    export(Order(spec=parse_spec("generated:easy/test"), size=(64, 36), **counts), folder)
    return folder
