from sate_gym.sate.results.predictions import score  # noqa: F401
