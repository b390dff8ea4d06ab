"""Keep every reply on disk, so that no request is paid for twice, and stop asking at the budget."""

import hashlib
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.loop import Budget
from sate_agents.policy import EpisodeFailure, only_result
from sate_agents.settings import RunSettings
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.log import LogWriter, encode_line, read_log
from sate_gym.runs.records import Usage


class Stopped(EpisodeFailure):
    """No more is asked, as the budget is used up or the work was interrupted."""


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    request: str
    text: str
    reasoning: str = ""
    status: Literal["ok", "refused", "cut_off"] = "ok"
    usage: Usage = Usage()


class ReplyLog(ChatModel):
    """Stands in for a model. A request that was made before gets the reply that it got then. Threads may share it."""

    def __init__(self, model: ChatModel, run_settings: RunSettings) -> None:
        self.settings, self.configured = model.settings, model.configured
        self.concurrency, self.batched = model.concurrency, model.batched
        self.stop = threading.Event()
        self.budget = Budget()
        self.out_of_money = False
        self._model, self._run_settings = model, run_settings
        self._entries: dict[str, _Entry] = {}
        self._log: LogWriter | None = None
        self._guard = threading.Lock()
        self._own = threading.local()
        self._unmetered = run_settings.budget is not None

    def open(self, path: Path) -> None:
        """Take up the replies in a file, and add to it from now on. They count against the budget."""
        if path.exists():
            self._entries = {entry.request: entry for _, entry in read_log(path, _Entry)}
        costs = [self._cost(entry.usage) for entry in self._entries.values()]
        allowance = math.inf if self._run_settings.budget is None else self._run_settings.budget - sum(costs)
        self.budget = Budget(allowance, max(costs, default=0.0))
        self._log = LogWriter(path)

    def close(self) -> None:
        with self._guard:
            if self._log is not None:
                self._log.close()
            self._log = None

    @property
    def usage(self) -> Usage:
        return sum((entry.usage for entry in list(self._entries.values())), Usage())

    def take_cost(self) -> float:
        """What this thread's replies have cost since it last asked, whenever they were paid for."""
        cost, self._own.cost = getattr(self._own, "cost", 0.0), 0.0
        return cost

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        keys = [_key(request) for request in requests]
        new = [
            (key, request)
            for key, request in dict(zip(keys, requests, strict=True)).items()
            if key not in self._entries
        ]
        size = self.concurrency if self.batched else 1
        for start in range(0, len(new), size):
            self._ask(dict(new[start : start + size]))
        entries = [self._entries[key] for key in keys]
        self._own.cost = self.take_cost() + sum(self._cost(entry.usage) for entry in entries)
        return [Reply(entry.text, entry.reasoning, entry.status, entry.usage) for entry in entries]

    def _ask(self, requests: dict[str, Request]) -> None:
        if not self.budget.admit(self.stop):
            self.out_of_money |= not self.stop.is_set()
            self.stop.set()
            raise Stopped
        usage = Usage()
        try:
            replies = self._model.reply_many([replace(request, stop=self.stop) for request in requests.values()])
            for key, reply in zip(requests, replies, strict=True):
                if not isinstance(reply, EpisodeFailure):
                    usage += self._keep(key, Reply(reply) if isinstance(reply, str) else reply)
            for failure in (reply for reply in replies if isinstance(reply, EpisodeFailure)):
                raise failure
        except EpisodeFailure as failure:
            usage += failure.usage
            raise
        finally:
            self.budget.settle(self._cost(usage))

    def _keep(self, key: str, reply: Reply) -> Usage:
        line = encode_line(_Entry(key, reply.text, reply.reasoning, reply.status, reply.usage))
        with self._guard:
            if self._log is None:
                raise Stopped
            try:
                self._log.append(line)
            except OSError as error:
                raise SateGymError(
                    f"{self._log.path}: cannot be written ({error.strerror}). The replies so far are safe. Free some "
                    "space, then run the same command again to resume."
                ) from error
            self._entries[key] = msgspec.json.decode(line, type=_Entry)
            unmetered = self._unmetered and not reply.usage.input_tokens + reply.usage.output_tokens
            self._unmetered = False
        if unmetered:
            self.stop.set()
            raise SettingError(
                "The model reports no token usage, so the budget cannot stop it. Leave the budget out, or have the "
                "model return a Reply with `usage`."
            )
        return reply.usage

    def _cost(self, usage: Usage) -> float:
        return self._run_settings.prices.cost(usage) if self._run_settings.prices else 0.0


def _key(request: Request) -> str:
    said = [
        (message.role, [p if isinstance(p, str) else p.digest for p in message.parts]) for message in request.messages
    ]
    return hashlib.sha256(ascii((said, request.letters, request.seed)).encode()).hexdigest()[:32]
