"""Let a `PolicyWrapper` ask its model something other than the episode's own question."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sate_agents.chat import Message, Picture
from sate_agents.policy import Episode
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels
from sate_gym.sate.records import OPTION_LETTERS

_SIDE = "side_question"


def side_question(episode: Episode, text: str, replies: Sequence[str], images: Sequence[Pixels]) -> Episode:
    """A question in your own words, for `PolicyWrapper.ask`. The model gets the pictures and the text, and no more.

    A local model reads only once what successive questions of an episode begin with, such as their pictures.

    Args:
        episode: The one that is being decided.
        text: The whole message. The replies are not added to it.
        replies: Two to five. They stand for the options A to E in the decision's `action` and `probabilities`. The
            model's own words are scored under `choose_by=word`, and otherwise `text` must give them those letters.
        images: What the model is shown, unless the run is `blind`.
    """
    if not 2 <= len(replies) <= len(OPTION_LETTERS) or not all(replies):
        raise SettingError(f"A side question takes two to five replies, none of them empty, not {list(replies)}.")
    options = (*replies, *[""] * (len(OPTION_LETTERS) - len(replies)))
    info = episode.info | {_SIDE: True, "action_mask": np.array([0, 0, *map(bool, options), 0], np.int8)}
    memo = episode.memo.setdefault(_SIDE, {})
    memo["rng"] = 1, episode.rng
    observation = {"images": tuple(images), "question": text, "options": options}
    return replace(episode, observations=[observation], infos=[info], decisions=[], max_turns=1, memo=memo)


def side_conversation(episode: Episode, blind: bool) -> list[Message]:
    """The one message of a `side_question`. It is empty for any other episode."""
    if _SIDE not in episode.info:
        return []
    pictures = () if blind else map(Picture, episode.observation["images"])
    return [Message("user", (*pictures, episode.observation["question"]))]
