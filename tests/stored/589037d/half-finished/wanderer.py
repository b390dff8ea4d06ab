"""The model of the half-finished runs in this folder. Commit 589037d made them, until this model failed."""

import os

from sate_agents import ChatModel


class Wanderer(ChatModel):
    calls = 0

    def reply(self, request):
        Wanderer.calls += 1
        if Wanderer.calls > int(os.environ.get("CALLS_ALLOWED", 1000)):
            raise KeyboardInterrupt
        return "X" if len(request.messages) < 4 else "A"
