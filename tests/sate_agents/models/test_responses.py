"""What servers really send, and what a run makes of it."""

import gc
import json
import math
import time
import weakref
from http.server import BaseHTTPRequestHandler

import gymnasium as gym
import pytest
from chat_server import ChatServer, completion, error
from hypothesis import given
from hypothesis import strategies as st

from sate_agents import Reply, evaluate
from sate_agents.models.responses import Problem, read_completion, read_error
from sate_gym import Run, SateGymWarning

pytest.importorskip("openai")

CALL = [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]


@pytest.fixture
def server():
    with ChatServer(lambda body: completion("A")) as started:
        yield started


@pytest.fixture
def run(server, rings, tmp_path):
    def go(policy="vllm:model", **settings):
        settings = {"limit": 1, "image_size": "64x36", "retry_wait": 0.001, "base_url": server.url, **settings}
        return evaluate(policy, data=rings, out=tmp_path / "run", progress=False, **settings)

    return go


def first_turn(result):
    return next(Run(result.folder).episodes()).turns[0]


@pytest.mark.parametrize(
    ("response", "came"),
    [
        (error(400, "Your prompt was flagged.", code="invalid_prompt"), "was flagged"),
        (completion(None, "tool_calls", tool_calls=CALL), "look"),
        (completion(3), '\\"content\\": 3'),
        (completion([{"type": "image_url", "image_url": {"url": "x"}}]), "image_url"),
        (error(500, "the request exceeds the available context size"), "longer context"),
        (error(200, "Trying to keep the first 5000 tokens when context overflows"), "longer context"),
    ],
)
def test_what_is_no_reply_is_left_unscored_and_kept(run, server, response, came):
    server.respond = lambda body: response
    result = run(retries=1)
    assert (result.remaining, result.metrics["total_samples"]) == (1, 0)
    assert came in (result.folder / "failures.jsonl").read_text()
    server.respond = lambda body: completion("B")
    assert first_turn(run(retries=1)).action == "B"


@pytest.mark.parametrize(
    "content", [{"type": "text", "text": "B"}, [{"type": "reasoning", "text": "A?"}, {"type": "text", "text": "B"}]]
)
def test_only_the_text_of_a_reply_in_parts_is_read(run, server, content):
    server.respond = lambda body: completion(content)
    assert first_turn(run()).action == "B"


def test_a_tool_call_that_a_retry_replaces_is_paid_for_and_logged(run, server):
    responses = iter([completion(None, "tool_calls", tool_calls=CALL), completion("B")])
    server.respond = lambda body: next(responses)
    turn = first_turn(run())
    assert (turn.action, turn.usage.requests) == ("B", 2) and "look" in turn.details["discarded_responses"][0]


def test_spaces_that_keep_a_connection_alive_do_not_outlast_the_timeout(run, server):
    class Dripping(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            for _ in range(200):
                self.wfile.write(b" ")
                time.sleep(0.05)
            self.wfile.write(json.dumps(completion("A")[1]).encode())

    server.RequestHandlerClass = Dripping
    assert "within the timeout" in next(iter(run(timeout=0.5, retries=0).failures.values()))


@pytest.mark.parametrize(
    ("response", "cure"), [(completion("Let me see", "length"), "max_tokens"), (completion("Hmm."), "reader=")]
)
def test_failing_replies_are_pointed_out_at_once_and_beside_the_score(run, server, cli, response, cure):
    server.respond = lambda body: response
    with pytest.warns(SateGymWarning, match=f"Of 5 replies.*For example.*{cure}"):
        folder = run(limit=12, concurrency=1).folder
    for command in ("score", "leaderboard"):
        assert "Of 12 replies" in " ".join(cli(command, folder)[1].split())
    assert cli("report", folder)[0] == 0 and "Of 12 replies" in (folder / "report.html").read_text(encoding="utf-8")


def test_a_key_in_the_body_is_sent_and_never_written(run, server):
    secret = "a-secret-of-some-length"
    server.respond = lambda body: (
        error(400, f"No such field: {secret}") if len(server.requests) == 1 else completion("A")
    )
    folder = run(limit=2, concurrency=1, extra_body={"data_sources": [{"authentication": {"key": secret}}]}).folder
    assert secret.encode() in server.requests[0]["raw"] and (folder / "failures.jsonl").exists()
    assert not [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_returned_log_probabilities_are_kept(run, server):
    top = [{"token": token, "logprob": math.log(share)} for token, share in (("B", 0.6), (" X", 0.2), ("The", 0.2))]
    response = completion("B")
    response[1]["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    server.respond = lambda body: response
    probabilities = first_turn(run(logprobs=5)).details["probabilities"]
    assert (probabilities["B"], probabilities["X"], probabilities["A"]) == pytest.approx((0.75, 0.25, 0))
    assert server.requests[0]["body"]["top_logprobs"] == 5


def test_a_seed_is_sent_until_the_server_refuses_it(run, server):
    server.respond = lambda body: error(400, "Unknown parameter: seed") if "seed" in body else completion("A")
    with pytest.warns(SateGymWarning, match="refuses a seed"):
        assert run(limit=3, concurrency=1).complete
    assert ["seed" in request["body"] for request in server.requests] == [True, False, False, False]


def test_azure_is_reached_by_its_resources_address(run, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    run("azure:deployment", base_url=server.url.removesuffix("/v1"))
    (request,) = server.requests
    assert (request["path"], request["headers"]["Authorization"]) == ("/openai/v1/chat/completions", "Bearer azure-key")


def test_no_pixels_are_held_while_a_reply_is_awaited(run, server):
    views, alive = [], []

    class Watching(gym.ObservationWrapper):
        def observation(self, observation):
            views.append(weakref.ref(observation["image"]))
            return observation

    def respond(body):
        gc.collect()
        alive.append(sum(view() is not None for view in views))
        return completion("X" if len(alive) < 3 else "A", usage={"prompt_tokens": 999 * len(alive)})

    server.respond = respond
    run(wrappers=[Watching])
    assert alive == [0, 0, 0] and server.requests[-1]["raw"].count(b"data:image/jpeg") == 3


WORDS = [
    "choices",
    "message",
    "content",
    "text",
    "type",
    "reasoning",
    "error",
    "code",
    "usage",
    "prompt_tokens",
    "finish_reason",
    "logprobs",
    "token",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "A", "length", "stop"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
)


@given(VALUES, VALUES, VALUES, st.integers(200, 599))
def test_any_response_is_a_reply_or_a_problem(body, message, logprobs, status):
    shaped = {
        "choices": [{"message": {"content": message}, "logprobs": logprobs, "finish_reason": "stop"}],
        "usage": body,
    }
    for content in (json.dumps(body).encode(), json.dumps(shaped).encode()):
        read = read_completion(content, "AB")
        assert isinstance(read, Problem) or (isinstance(read, Reply) and isinstance(read.text, str))
        assert read_error(status, {}, content).remedy in ("retry", "skip", "stop", "refused")
