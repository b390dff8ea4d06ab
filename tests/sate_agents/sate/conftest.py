import pytest

from sate_agents import evaluate
from sate_gym import Run


@pytest.fixture
def play(rings, tmp_path):
    def run(model, env="SATE-Active-v0", **settings):
        result = evaluate(
            model, env, rings, out=tmp_path / "run", limit=1, image_size="64x36", progress=False, **settings
        )
        return next(Run(result.folder).episodes())

    return run
