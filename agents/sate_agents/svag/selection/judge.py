"""Ask a chat model whether and when a candidate does an action. No reply is paid for twice, even after a failure."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import TracebackType
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import ChatModel, Message, Reply, Request, Sampled
from sate_agents.config import Config
from sate_agents.policy import Episode, EpisodeFailure, check_not_stopped
from sate_agents.registration import factory_settings
from sate_agents.settings import Decoding
from sate_agents.svag.prompts import Shown, Wording
from sate_agents.svag.replies.layouts import Entry, Reading
from sate_agents.svag.replies.reader import read_grounding
from sate_agents.svag.selection.policy import SelectingPolicy
from sate_agents.svag.tracking.cache import digest_of
from sate_gym.core.errors import SettingError
from sate_gym.core.files import write_bytes
from sate_gym.core.fingerprints import fingerprint
from sate_gym.runs.records import Usage
from sate_gym.sate.replies import read_reply
from sate_gym.svag.actions import evenly_spaced
from sate_gym.svag.records import Track

YES_OR_NO = {"A": "Yes", "B": "No"}
VERDICT_TOKENS = 40
"""About what a reply takes."""
_FOR_THE_VIDEO = "for the video"


class Judge:
    """A chat model as the `track:` policies ask it. All of an episode's calls make one turn."""

    def __init__(self, model: ChatModel, config: Config, name: str) -> None:
        if config.given.get("time_unit", "").startswith("sampled"):
            raise SettingError("With track:, crops are headed by their frames. Leave time_unit=sampled out.")
        self.name, self.choosing = name or type(model).__qualname__, config.group(Decoding).decoding == "choose"
        self.wording = Wording("confirming", config, [{"choose": self.choosing}])
        if self.choosing and self.wording.style == "think":
            raise SettingError("decoding=choose leaves no room for the reasoning that the think prompt asks for.")
        self.model = Sampled(model, config)
        self.made_of = {**({} if model.configured else {"code": fingerprint(type(model))}), **factory_settings(config)}
        """What tells two of a user's models apart. Our back ends' settings say what they are."""
        self.concurrency = 1 if model.batched else model.concurrency  # a local model's batches are an episode's calls
        self.batch = (config.concurrency or model.concurrency) if model.batched else 1
        self.settings = {
            **self.model.settings,
            **self.wording.settings,
            "decoding": "choose" if self.choosing else "generate",
        }

    def messages(self, episode: Episode, frames: Sequence[int], shown: Shown) -> list[Message]:
        """The question about a candidate, in pictures of these frames."""
        return self.wording.messages(episode, {"choose": self.choosing}, frames, shown)

    def request(self, episode: Episode, messages: list[Message], *call: int) -> Request:
        """`call` tells it from the episode's other requests, and so decides its seed."""
        seed = int(np.random.default_rng([episode.seed, episode.info["index"], *call]).integers(2**31))
        return Request(messages, "".join(YES_OR_NO) if self.choosing else "", seed, stop=episode.stop)

    def read(
        self, episode: Episode, track: Track, frames: list[int], reply: Reply
    ) -> tuple[Reading | None, dict[str, Any]]:
        """A reply's verdicts, or None if it cannot be read, and the call as the run's log holds it."""
        if reply.status == "refused":
            reading = None
        elif self.choosing:
            reading = _read_choice(reply)
        else:
            timeline = self.wording.timeline(episode, frames)
            reading = _verdicts(read_grounding(reply.text, timeline, episode.observation["query"]))
        logged = {
            "tracks": [track.track_id],
            "frames": frames,
            "reply": reply.text,
            "status": "unreadable" if reply.status == "ok" and reading is None else reply.status,
        }
        return reading, logged | ({"reasoning": reply.reasoning} if reply.reasoning else {})

    def reply_tokens(self) -> tuple[int, int]:
        """Roughly the least and the most for a call."""
        usual = 1 if self.choosing else VERDICT_TOKENS
        longest = 1 if self.choosing else self.model.longest_reply or 4 * usual
        return min(usual, longest), longest


class Journal:
    """Asks the judge, `batch` requests at a time, and keeps the replies on disk until the episode is decided.

    A reply is given back only for the same episode, model, settings, seed, words and pictures. Use it in `with`.
    """

    def __init__(self, judge: Judge, policy: SelectingPolicy, episode: Episode) -> None:
        self.batch, self._model, self._stop = judge.batch, judge.model, episode.stop
        about = {key: episode.info[key] for key in ("index", "dataset", "video_name")}
        key = {**about, "seed": episode.seed, "model": judge.name, "settings": dict(policy.settings), **judge.made_of}
        self._path = policy.candidates.store.folder / "replies" / f"{digest_of(key)}.json"
        self._kept: dict[str, Reply] = {}
        self._used = self._paid = Usage()
        with suppress(OSError, msgspec.DecodeError):
            self._kept = msgspec.json.decode(self._path.read_bytes(), type=dict[str, Reply])

    @property
    def usage(self) -> Usage:
        """All that the episode has cost, in earlier tries too."""
        return self._used + self._spent_on_the_video

    def ask(self, requests: Iterable[Request]) -> list[Reply]:
        """A reply to each. They are made one batch at a time, as their pictures are large."""
        replies, waiting = [], iter(requests)
        while batch := {_digest(request): request for request in islice(waiting, self.batch)}:
            new = [name for name in batch if name not in self._kept]
            for place, reply in self._replies([batch[name] for name in new]):
                self._keep(new[place], reply)
            replies += [self._kept[name] for name in batch]
        self._used = sum((reply.usage for reply in replies), self._used)
        return replies

    def ask_for_the_video(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """The replies, by their requests' places. The caller keeps them for all queries, and this one pays."""
        for place, reply in self._replies(requests):
            yield place, reply
            self._keep(_FOR_THE_VIDEO, Reply("", usage=self._spent_on_the_video + reply.usage))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, EpisodeFailure):
            error.usage, error.kept = error.usage + self._paid, True
        elif error is None:  # the replies now belong to the run's log
            self._path.unlink(missing_ok=True)

    @property
    def _spent_on_the_video(self) -> Usage:
        return self._kept.get(_FOR_THE_VIDEO, Reply("")).usage

    def _replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """If one fails, so does the episode, but only after those that came have been handed over."""
        check_not_stopped(self._stop)
        results = self._model.reply_many(requests) if requests else []
        for place, result in enumerate(results):
            if not isinstance(result, EpisodeFailure):
                self._paid += result.usage
                yield place, result
        for failure in (result for result in results if isinstance(result, EpisodeFailure)):
            raise failure

    def _keep(self, name: str, reply: Reply) -> None:
        self._kept[name] = reply
        with suppress(UnicodeEncodeError):  # half a character in a reply; it is only asked for again
            write_bytes(self._path, msgspec.json.encode(self._kept))


def spread(frames: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Up to `count` of the frames, evenly spaced."""
    return np.unique(frames[evenly_spaced(0, len(frames) - 1, count)])


def _read_choice(reply: Reply) -> Reading | None:
    """The probability of yes, or else the letter that was written."""
    if reply.probabilities is not None:
        return Reading((Entry(score=round(reply.probabilities["A"], 6)),))
    letter = read_reply(reply.text, YES_OR_NO, moves=False, cut_off=reply.status == "cut_off")
    return Reading((Entry(score=float(letter == "A")),)) if letter in YES_OR_NO else None


def _verdicts(reading: Reading | None) -> Reading | None:
    """Only scores and windows are verdicts. A judge cannot look closer, and its boxes say nothing."""
    if reading is None or reading.look is not None:
        return None
    useful = tuple(entry for entry in reading.entries if entry.score is not None or entry.windows)
    return Reading(useful) if useful or not reading.entries else None


def _digest(request: Request) -> str:
    parts = [part if isinstance(part, str) else part.digest for message in request.messages for part in message.parts]
    return hashlib.sha256(ascii((request.seed, parts)).encode()).hexdigest()
