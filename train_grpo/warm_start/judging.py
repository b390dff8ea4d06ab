"""`warm_start=judging`: teach whether a view shows the answer and which way to turn, but never what the answer is.

Each question is asked twice: of its evidence, and of as many views that do not settle it. So its words alone cannot
tell Yes from No.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from sate_agents.chat import Request
from sate_agents.policy import Episode
from sate_agents.sate.learned_seek import turning
from sate_agents.sate.prompts import choices_of
from sate_agents.sate.seek import judging
from sate_agents.sate.side_questions import side_conversation
from sate_gym.metrics.sate import shortest_route, suffices
from sate_gym.sate.records import Action
from train_grpo.forward.log_probs import Scorer
from train_grpo.sate.demonstrations import known_evidence
from train_grpo.warm_start.supervised import STREAM, FromEvidence

_LEANING = 2.0
"""Half the lessons are a Yes, but few views of a ring are, and in play the answer's own log-odds are added. So the
model is taught log-odds that are lower by this much. It was chosen on validation rings."""
_HABIT = 0.9
"""Without a sign, the model is taught to go left so often, as `seek:` does. The rest lets GRPO try the other way.
A model that is taught the shorter way where nothing shows it learns those views by heart, and misses the signs."""


class Lesson(NamedTuple):
    """A side question with two replies, and the probability that its first should have."""

    request: Request
    first: float


class Judging(FromEvidence):
    """An example depends on its number and the seed alone."""

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        examples = [list(self.lessons(number)) for number in numbers]
        log_probs = scorer.choices(model, [[scorer.choice(one.request) for one in own] for own in examples], 1.0)
        wanted = log_probs.new_tensor([[one.first, 1 - one.first] for own in examples for one in own])
        first = scorer.place("A")
        return torch.nn.functional.kl_div(log_probs[:, first : first + 2], wanted, reduction="batchmean")

    def lessons(self, number: int) -> Iterator[Lesson]:
        """Only views within the turn limit can be taught. The first view is one of them, so that it is encoded once."""
        rng = np.random.default_rng([self.recipe.seed, STREAM, number])
        with self.rollout(number) as rollout:
            episode, move = rollout.episode, Action(int(rng.integers(2)))
            while episode.turn < min(episode.max_turns, episode.labels.num_views):
                rollout.advance(move)
        seen = {info["view"]: shown["image"] for info, shown in zip(episode.infos, episode.observations, strict=True)}
        question, source, start = episode.labels, rollout.benchmark.env.source, episode.infos[0]["view"]
        sufficient = known_evidence(question).sufficient
        fewest = min(map(len, sufficient))
        enough = [list(views) for views in sufficient if len(views) == fewest and seen.keys() >= set(views)]
        drawn = [rng.permutation([*seen])[:fewest].tolist() for _ in range(20)]
        for shows, sets in (True, enough), (False, [views for views in drawn if not suffices(views, sufficient)]):
            if sets:
                views = [start] if [start] in sets else sets[rng.integers(len(sets))]
                more = source.sightings(question, *views) if hasattr(source, "sightings") and fewest == 1 else ()
                for text, visible in (question.text, shows), *more:
                    asked = replace(episode, observations=[episode.observation | {"question": text}])
                    yield Lesson(_request(judging(asked, [seen[view] for view in views]), A=_LEANING), float(visible))
        if route := shortest_route(start, question.num_views, sufficient):
            signposted = hasattr(source, "signposted") and source.signposted(question)
            yield Lesson(_request(turning(episode, [seen[start]])), float(route[0] > 0) if signposted else _HABIT)


def _request(asked: Episode, **leaning: float) -> Request:
    conversation, options = side_conversation(asked, blind=False), choices_of(asked.observation)
    return Request(conversation, "AB", memo=asked.memo, options=options, leaning=leaning)
