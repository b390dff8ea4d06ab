"""Register our own environments, benchmarks and data scheme, by the calls that anyone else would use."""

import gymnasium

from sate_gym.core.sources import register_data_scheme
from sate_gym.runs.registration import register_benchmark


def register() -> None:
    for env_id, env, benchmark in (
        ("SATE-Active-v0", "sate_gym.sate.env:ActiveEnv", "sate_gym.sate.results.benchmark:SateBenchmark"),
        ("SATE-Passive-v0", "sate_gym.sate.env:PassiveEnv", "sate_gym.sate.results.benchmark:SateBenchmark"),
        ("SVAG-Grounding-v0", "sate_gym.svag.env:GroundingEnv", "sate_gym.svag.benchmark:SvagBenchmark"),
    ):
        gymnasium.register(env_id, env)
        register_benchmark(env_id, benchmark)
    register_data_scheme("generated", "sate_gym.worlds.scheme:open_for")
