"""Each adapter is tested against its real library, and skipped where that is not installed."""

import pytest
from chat_server import ChatServer, completion

from sate_agents import evaluate


def counting(body):
    """A model that goes by the words alone, so that it does not matter how a library encodes the pictures."""
    turns = [message for message in body["messages"] if message["role"] == "user"]
    words = "".join(part.get("text", "") for part in turns[0]["content"])
    return completion("X" if len(turns) <= len(words) % 3 else "AB"[len(words) % 2])


@pytest.fixture
def server():
    """Its replies are those of `server.model`, with all the fields that strict clients want."""

    def respond(body):
        status, content, headers = running.model(body)
        return status, {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted", **content}, headers

    with ChatServer(respond) as running:
        running.model = counting
        yield running


@pytest.fixture
def ours(server, tmp_path):
    """Our own run of the scripted model on twelve questions: its figures, and the conversations that it sent."""
    settings = {"data": "generated:easy/test", "limit": 12, "image_size": "64x36", "progress": False}
    metrics = evaluate("openai:scripted", out=tmp_path / "ours", base_url=server.url, **settings).metrics
    figures = {
        "accuracy": metrics["accuracy"],
        "reward": metrics["avg_reward_sample_mean"],
        "steps": metrics["avg_steps"],
    }
    assert 0 < figures["accuracy"] < 1 < figures["steps"]
    sent = [request["body"]["messages"] for request in server.requests]
    server.requests.clear()
    return figures, sent
