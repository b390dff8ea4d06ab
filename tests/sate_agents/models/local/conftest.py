import functools
import shutil

import pytest

pytest.importorskip("torch")

from tiny_models import save_tiny_model

from sate_agents import load_config
from sate_agents.models.local.model import LocalModel


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random model of some architecture."""
    return functools.cache(lambda architecture: save_tiny_model(architecture, tmp_path_factory.mktemp(architecture)))


@pytest.fixture
def folder(tiny, tmp_path):
    """A tiny model that a test may change."""
    return shutil.copytree(tiny("qwen2_5_vl"), tmp_path / "model")


@pytest.fixture(scope="session")
def local():
    """Opens a model on the CPU in float32, after giving it another chat template if one is named."""

    def opened(name, template=None, preset=None, **settings):
        if template:
            (name / "chat_template.jinja").write_text(template)
        return LocalModel(str(name), load_config(preset, **{"device": "cpu", "dtype": "float32"} | settings))

    return opened
