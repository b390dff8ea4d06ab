import shutil
from pathlib import Path

import pytest
from scripted_clip import write_clip


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "sate-gym" / "tracks"


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """The annotations of two queries about one clip, with its frames and tracks beside them."""
    return write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Works in a copy of a `track:` run by each of two earlier commits, with their clip and their track cache.

    Both wrote the same cache, byte for byte. The detector has no weights, so any call to it fails.
    """
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored"))
