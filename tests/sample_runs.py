"""Runs for the tests to look at."""

import json
import random

from sate_agents import ChatModel, Policy, evaluate
from sate_gym import Action

MARKUP = "</script><!--<script><img src=x onerror=window.broken=1><b>&amp; {{ 7*7 }}"


class Talker(ChatModel):
    """Thinks, then names a legal letter at random."""

    def __init__(self, thought="Let me look.", **settings):
        self.thought, self.settings = thought, settings

    def reply(self, request):
        return f"<think>{self.thought}</think>\\boxed{{{random.Random(request.seed).choice(request.letters)}}}"


class Scripted(Policy):
    """Makes the moves that it can, then answers rightly where `right(index)` says so."""

    access = "labels"

    def __init__(self, right=lambda index: True, moves=(), **settings):
        self.right, self.moves, self.settings = right, moves, settings

    def act(self, episode):
        if episode.turn <= len(self.moves) and "view" in episode.info:
            return self.moves[episode.turn - 1]
        answer = Action.from_letter(episode.labels.answer)
        return answer if self.right(episode.info["index"]) else Action.B if answer is Action.A else Action.A


def run(policy, data, out, setting="active", **settings):
    settings = {"image_size": "64x36", "progress": False, **settings}
    return evaluate(policy, f"SATE-{setting.title()}-v0", data, out=out, **settings).folder


def run_svag(policy, out, **settings):
    settings = {"limit": 6, "num_frames": 1, "image_size": "32x18", "progress": False, **settings}
    return evaluate(
        policy, "SVAG-Grounding-v0", settings.pop("data", "generated:easy/test"), out=out, **settings
    ).folder


def episodes(folder):
    return [json.loads(line) for line in (folder / "episodes.jsonl").read_bytes().splitlines()]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
