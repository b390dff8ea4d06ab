"""Direct grounding: any chat model gives boxes and windows by itself."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sate_agents.chat import ChatModel, Message, Picture, Reply, Request, Sampled, rough_tokens
from sate_agents.config import Config
from sate_agents.policy import FORCED, Episode, EpisodeFailure, Policy, only_result
from sate_agents.settings import Decoding
from sate_agents.svag.prompts import Wording, marked, sizes, without_bars
from sate_agents.svag.replies.boxes import Canvas, Rows, failures_of, format_for, tracks_of, windows_of
from sate_agents.svag.replies.layouts import Entry, Reading
from sate_agents.svag.replies.reader import holds_a_box, read_grounding
from sate_agents.svag.replies.times import FIRST_SAMPLED, Timeline
from sate_agents.svag.selection.policy import scored, select
from sate_agents.svag.settings import GroundingSettings, Timing
from sate_agents.svag.tracking.candidates import candidates_for
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Size, fitted_box
from sate_gym.core.reasoning import reasoning_in
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.actions import MAX_BOXES, MAX_TRACKS, GroundingAction, answer, look
from sate_gym.svag.records import TRACK_IDS, Track

WITH_BOXES = ("active", "boxes")


class GroundingPolicy(Policy):
    """Shows a chat model the frames that the environment gives, and reads its reply as a look or an answer.

    The `mode` setting says what is asked for. `name` is the model's, from which its way of writing boxes is known.
    """

    def __init__(self, model: ChatModel, config: Config | None = None, name: str = "") -> None:
        config = config or Config()
        settings = config.group(GroundingSettings)
        self.model, self.mode, self._sampled = model, settings.mode, Sampled(model, config)
        if config.group(Decoding).decoding == "choose":
            raise SettingError("decoding=choose picks a letter, and grounding needs text. Leave it out, or use track:.")
        if config.given.get("tracks") is not None and self.mode != "given":
            raise SettingError("tracks applies to mode=given and to track: policies. Choose one, or leave it out.")
        self.box_format = format_for(model, name) if settings.box_format == "auto" else settings.box_format
        counts_sampled = config.group(Timing).time_unit in FIRST_SAMPLED
        self._may_look = self.mode == "active" and not counts_sampled  # a look would renumber the frames
        sample = Canvas(self.box_format[:4], (8, 8), (8, 8), "1000" not in self.box_format)
        samples = [self._variables(sample, turn, 2, [1]) for turn in (1, 2)]
        self._wording = Wording("grounding", config, samples)
        self._candidates = candidates_for(config) if self.mode == "given" else None
        self._canvases: dict[Size, Canvas] = {}
        self.concurrency, self.batched = model.concurrency, model.batched
        recorded = {**self._sampled.settings, **self._wording.settings, "mode": self.mode}
        if self.mode in WITH_BOXES:
            recorded["box_format"] = self.box_format
        if self._candidates is not None:
            self.access = self._candidates.access
            recorded |= self._candidates.settings
        self.settings = recorded

    def conversation(self, episode: Episode) -> list[Message]:
        """The whole history, ending with the current turn. Earlier messages never change, so prompt caches hit."""
        canvas, numbers = self.canvas(episode), list(self.given(episode))
        messages: list[Message] = []
        for turn in range(1, episode.turn + 1):
            variables, frames = self._variables(canvas, turn, episode.max_turns, numbers), self._frames(episode, turn)
            asked = self._wording.messages(episode, variables, list(frames), self._wording.captioned(episode, frames))
            messages += asked if turn == 1 else asked[-1:]  # the system speaks only once
            if turn < episode.turn:
                said = _said(episode.decisions[turn - 1], self._wording.timeline(episode, list(frames)))
                messages.append(Message("assistant", (said,)))
        return messages

    def timeline(self, episode: Episode) -> Timeline:
        """What moments are called in the current turn."""
        return self._wording.timeline(episode, np.unique(episode.observation["frame_numbers"]).tolist())

    def canvas(self, episode: Episode) -> Canvas:
        """The size of the episode's pictures, and the coordinates that its boxes are written in."""
        content = fitted_box(*sizes(episode))[2:]
        if content not in self._canvases:
            self._canvases[content] = Canvas.of(self.box_format, content, self.model)
        return self._canvases[content]

    def act(self, episode: Episode) -> Decision:
        return only_result(self.act_many([episode]))

    def act_many(self, episodes: Sequence[Episode]) -> list[Decision | EpisodeFailure]:
        requests = [
            Request(self.conversation(episode), "", int(episode.rng.integers(2**31)), episode.memo, episode.stop)
            for episode in episodes
        ]
        return [
            reply if isinstance(reply, EpisodeFailure) else self._decide(episode, reply)
            for episode, reply in zip(episodes, self._sampled.reply_many(requests), strict=True)
        ]

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """The given boxes change no count, so no tracker is run for an estimate."""
        episode.memo.setdefault("given", {})
        opening = rough_tokens(self.conversation(episode))
        turns = episode.max_turns if self._may_look else 1
        usual = 30 * len(episode.observation["frames"]) if self.mode in WITH_BOXES else 30
        longest = self._sampled.longest_reply or 4 * usual
        most = Usage(turns * (turns + 1) // 2 * opening + turns * (turns - 1) // 2 * longest, turns * longest, 0, turns)
        return Usage(opening, min(usual, longest), 0, 1), most

    def _decide(self, episode: Episode, reply: Reply) -> Decision:
        query = episode.observation["query"]
        reading = None if reply.status == "refused" else read_grounding(reply.text, self.timeline(episode), query)
        details: dict[str, Any] = {}
        if reading is None or (reading.look and not self._may_look):
            action, readable = answer(), False
        elif reading.look:
            action, readable = look(reading.look.first, reading.look.last), True
        else:
            action, details = self._answer(episode, reading)
            boxless = self.mode in WITH_BOXES and reading.entries and not any(e.keyframes for e in reading.entries)
            readable = not (boxless and holds_a_box(reply.text))
        return Decision(
            action,
            reply=reply.text,
            reasoning=reply.reasoning or reasoning_in(reply.text),
            status="unreadable" if not readable and reply.status == "ok" else reply.status,
            usage=reply.usage,
            details=details,
        )

    def _answer(self, episode: Episode, reading: Reading) -> tuple[GroundingAction, dict[str, Any]]:
        """The action and the details to log. What does not fit is dropped, lest a model in a loop stop the run."""
        entries, length = reading.entries[:MAX_TRACKS], int(episode.observation["video_length"])
        named: Sequence[tuple[int | None, Any]]
        if self.mode in WITH_BOXES:
            canvas = self.canvas(episode)
            if reading.extent:
                canvas = replace(canvas, order="xyxy", extent=reading.extent)
            shown = np.unique([observation["frame_numbers"] for observation in episode.observations])
            size = sizes(episode)[0]
            named = [(one.number, track) for one in entries for track in tracks_of([one], canvas, size, length, shown)]
        else:
            canvas, named = None, _with_given_boxes(entries, self.given(episode), length)
        tracks = [track for _, track in named]
        fitting = int(np.cumsum([_box_count(track) for track in tracks]).searchsorted(MAX_BOXES, side="right"))
        details: dict[str, Any] = {"failures": failures_of(reading.entries, length, canvas)}
        if any(number is not None for number, _ in named[:fitting]):
            details[TRACK_IDS] = [number for number, _ in named[:fitting]]
        if dropped := len(tracks) - fitting + len(reading.entries) - len(entries):
            details["dropped_tracks"] = dropped
        return answer(tracks[:fitting]), details

    def given(self, episode: Episode) -> dict[int, Track]:
        """The given tracks that appear in a frame on show, numbered from 1."""
        if self._candidates is not None and "given" not in episode.memo:
            shown = episode.observations[0]["frame_numbers"]
            tracks = [track for track in self._candidates.of(episode) if np.isin(shown, track.frames).any()]
            episode.memo["given"] = dict(enumerate(tracks, 1))
        return dict(episode.memo.get("given", {}))

    def _frames(self, episode: Episode, turn: int) -> dict[int, Picture]:
        """A turn's distinct frames. They are the same objects on every turn, so that each is hashed once."""
        made: dict[int, dict[int, Picture]] = episode.memo.setdefault("pictures", {})
        if turn not in made:
            observation, size = episode.observations[turn - 1], sizes(episode)[0]
            shown, given = self.canvas(episode).shown, self.given(episode)
            frames = dict(zip(observation["frame_numbers"].tolist(), observation["frames"], strict=True))
            made[turn] = {
                number: marked(without_bars(frame, size), shown, (0, 0, *size), number, given)
                for number, frame in frames.items()
            }
        return made[turn]

    def _variables(self, canvas: Canvas, turn: int, max_turns: int, numbers: list[int]) -> dict[str, Any]:
        looks_left = max_turns - turn if self._may_look else 0
        return {
            "mode": self.mode,
            "turn": turn,
            "may_look": looks_left > 0,
            "looks_left": looks_left,
            "order": canvas.order,
            "in_pixels": canvas.in_pixels,
            "width": canvas.extent[0],
            "height": canvas.extent[1],
            "numbers": numbers,
        }


def _said(decision: Decision, timeline: Timeline) -> str:
    """A look that a wrapper imposed stands in the history as if the model had asked for it."""
    if FORCED in decision.details:
        return json.dumps({"look": timeline.moments(decision.action[1])})
    return decision.reply or ""


def _with_given_boxes(entries: Sequence[Entry], given: dict[int, Track], length: int) -> list[tuple[int | None, Track]]:
    """The reply's numbers, each with its windows on the given track that it names, or else on one without boxes."""
    boxless = Track.from_frames(1, [], [])
    answered: dict[Hashable, tuple[int | None, list[Rows]]] = {}
    for place, entry in enumerate(entries):
        if len(windows := windows_of(entry, 1, length)):
            number = 1 if entry.number is None and len(given) == 1 else entry.number
            answered.setdefault(number if number in given else ("unknown", place), (number, []))[1].append(windows)
    named = [(n, scored(given.get(n or 0, boxless), np.concatenate(windows))) for n, windows in answered.values()]
    return [(n, kept) for n, track in named for kept in select([track], threshold=0, nms=1)] if given else named


def _box_count(track: Track | dict[str, Any]) -> int:
    if isinstance(track, Track):
        return len(track.frames)
    return int(sum(segment[-1, 0] - segment[0, 0] + 1 for segment in track["segments"]))
