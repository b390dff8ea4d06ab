"""Let a `PolicyWrapper` ask its model something other than the episode's own question."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sate_agents.chat import Message, Picture, Request
from sate_agents.policy import CALLS, Episode
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels
from sate_gym.sate.records import OPTION_LETTERS

_SIDE = "side_question"


class _Asking(NamedTuple):
    answering: bool
    leaning: dict[str, float]


def side_question(
    episode: Episode,
    text: str,
    replies: Sequence[str],
    images: Sequence[Pixels],
    *,
    answering: bool = False,
    leaning: float = 0.0,
) -> Episode:
    """A question in your own words, for `PolicyWrapper.ask`. The model gets the pictures and the text, and no more.

    A local model reads only once what successive questions of an episode begin with, such as their pictures.

    Args:
        episode: The one that is being decided.
        text: The whole message. The replies are not added to it.
        replies: Two to five. They stand for the options A to E in the decision's `action` and `probabilities`. The
            model's own words are scored under `choose_by=word`, and otherwise `text` must give them those letters.
        images: What the model is shown, unless the run is `blind`.
        answering: Whether it asks for the episode's answer, which under `frozen_answerer` no adapter has a part in.
        leaning: Log-odds in favour of the first reply, which a local model adds to its own.
    """
    if not 2 <= len(replies) <= len(OPTION_LETTERS) or not all(replies):
        raise SettingError(f"A side question takes two to five replies, none of them empty, not {list(replies)}.")
    options = (*replies, *[""] * (len(OPTION_LETTERS) - len(replies)))
    asking = _Asking(answering, {"A": leaning} if leaning else {})
    info = episode.info | {_SIDE: asking, "action_mask": np.array([0, 0, *map(bool, options), 0], np.int8)}
    memo = episode.memo.setdefault(_SIDE, {})
    memo |= {"rng": (1, episode.rng), CALLS: episode.memo.setdefault(CALLS, [])}
    observation = {"images": tuple(images), "question": text, "options": options}
    return replace(episode, observations=[observation], infos=[info], decisions=[], max_turns=1, memo=memo)


def is_side_question(episode: Episode) -> bool:
    return _SIDE in episode.info


def as_asked(request: Request, episode: Episode, frozen_answerer: bool) -> Request:
    """With what a `side_question` adds. The model without its adapter has a KV cache of its own."""
    if (asking := episode.info.get(_SIDE)) is None:
        return request
    frozen = frozen_answerer and asking.answering
    memo = request.memo.setdefault("frozen", {}) if frozen else request.memo
    return replace(request, memo=memo, leaning=asking.leaning, frozen=frozen)


def side_conversation(episode: Episode, blind: bool) -> list[Message]:
    """The one message of a `side_question`. It is empty for any other episode."""
    if not is_side_question(episode):
        return []
    pictures = () if blind else map(Picture, episode.observation["images"])
    return [Message("user", (*pictures, episode.observation["question"]))]
