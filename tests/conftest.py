import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")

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
