"""`warm_start=judging`: teach whether a view shows the answer, and nothing about what it is or which way to turn.

Each question is asked twice: of its evidence, and of as many views that do not settle it. So its words alone cannot
tell Yes from No.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sate_agents.chat import Request
from sate_agents.policy import Episode
from sate_agents.sate.prompts import choices_of
from sate_agents.sate.seek import judging
from sate_agents.sate.side_questions import side_conversation
from sate_gym.core.images import Pixels
from sate_gym.metrics.sate import suffices
from sate_gym.sate.records import Action
from train_grpo.forward.log_probs import Scorer
from train_grpo.sate.demonstrations import known_evidence
from train_grpo.warm_start.supervised import STREAM, FromEvidence

_LEANING = 2.0
"""Half the lessons are a Yes, but few views of a ring are, and in play the answer's own log-odds are added. So the
model is taught log-odds that are lower by this much. It was chosen on validation rings."""


class Judging(FromEvidence):
    """An example depends on its number and the seed alone."""

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        traces = [[scorer.choice(asked, scorer.place(reply)) for asked, reply in self.lessons(n)] for n in numbers]
        return -scorer.score(model, traces, 1.0)[0].mean()

    def lessons(self, number: int) -> Iterator[tuple[Request, str]]:
        """Each request with its letter, which is A for Yes. Only views within the turn limit can be taught."""
        rng = np.random.default_rng([self.recipe.seed, STREAM, number])
        with self.rollout(number) as rollout:
            episode, move = rollout.episode, Action(int(rng.integers(2)))
            while episode.turn < min(episode.max_turns, episode.labels.num_views):
                rollout.advance(move)
        seen = {info["view"]: shown["image"] for info, shown in zip(episode.infos, episode.observations, strict=True)}
        question, source = episode.labels, rollout.benchmark.env.source
        sufficient = known_evidence(question).sufficient
        fewest = min(map(len, sufficient))
        enough = [views for views in sufficient if len(views) == fewest and seen.keys() >= set(views)]
        drawn = [rng.permutation([*seen])[:fewest].tolist() for _ in range(20)]
        for shows, sets in (True, enough), (False, [views for views in drawn if not suffices(views, sufficient)]):
            if sets:
                views = sets[rng.integers(len(sets))]
                more = source.sightings(question, *views) if hasattr(source, "sightings") and fewest == 1 else ()
                for text, visible in (question.text, shows), *more:
                    yield _request(episode, text, [seen[view] for view in views]), "A" if visible else "B"


def _request(episode: Episode, question: str, views: Sequence[Pixels]) -> Request:
    asked = judging(replace(episode, observations=[episode.observation | {"question": question}]), views)
    conversation, options = side_conversation(asked, blind=False), choices_of(asked.observation)
    return Request(conversation, "AB", memo=asked.memo, options=options, leaning={"A": _LEANING})
