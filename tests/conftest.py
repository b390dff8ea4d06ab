import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from rings import write_rings

from sate_gym.cli import main

pytest_plugins = ["browsers", "sittings"]

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background jobs ignore Ctrl-C, and would pass that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference cases, which may not be redistributed."""
    folder = os.environ.get("SATE_GYM_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SATE_GYM_TEST_DATA to the folder of real data and reference cases")
    return Path(folder).resolve()


@pytest.fixture
def rings(tmp_path):
    """Twelve Active and twelve Passive questions about four small rings."""
    return write_rings(tmp_path / "rings")


@pytest.fixture
def cli(capsys):
    """Run `sate-gym` in this process, and get its exit status, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return (ended.value.code or 0, *capsys.readouterr())

    return run
