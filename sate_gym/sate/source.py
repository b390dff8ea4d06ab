from sate_gym.sate.data.sources import QuestionList, QuestionSource  # noqa: F401
