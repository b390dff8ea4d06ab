"""Servers that answer for another model or to less than they were sent, and what their bills come to."""

import base64
import io
import json

import pytest
from chat_server import ChatServer, completion, error
from PIL import Image

from sate_agents import estimate, evaluate
from sate_agents.models.responses import read_completion, read_error
from sate_gym import Run, SateGymError
from sate_gym.runs.records import Prices

pytest.importorskip("openai")


@pytest.fixture
def server():
    with ChatServer() as started:
        yield started


@pytest.fixture
def run(server, rings, tmp_path):
    def go(**settings):
        usual = {"limit": 3, "image_size": "448x448", "retry_wait": 0.001, "concurrency": 1, "out": tmp_path / "run"}
        return evaluate("vllm:heron", data=rings, base_url=server.url, progress=False, **usual | settings)

    return go


def parts(body):
    contents = [message["content"] for message in body["messages"]]
    return [part for content in contents for part in ([{"text": content}] if isinstance(content, str) else content)]


def counting(per_picture, characters=4, most=10**6, say=lambda body: "A"):
    def respond(body):
        tokens = sum(len(p["text"]) // characters + 4 if "text" in p else per_picture for p in parts(body))
        return completion(say(body), usage={"prompt_tokens": min(tokens, most), "completion_tokens": 1})

    return respond


def naming(*names):
    queue = list(names)
    return lambda body: (200, completion("A")[1] | {"model": queue.pop(0)}, {})


def test_another_models_replies_are_not_scored_even_after_a_restart(run, server):
    server.respond = naming("heron-2026-03-01", "wren-mini", "acme/Heron", "heron-2026-06-01", "heron-2026-03-01")
    first = run(prices="1000,0.0")
    assert list(first.failures) == [4] and "wren-mini" in first.shortfall and first.metrics["cost"] == 3
    assert "heron-2026-06-01" in run().shortfall
    assert run().complete and Run(first.folder).standing()["answered_by"] == ["Heron", "heron-2026-03-01"]


def test_a_server_may_call_the_model_what_it_likes(run, server):
    server.respond = naming(*["/models/weights.gguf"] * 3)
    assert run().metrics["answered_by"] == ["weights.gguf"]


@pytest.mark.parametrize(("left", "characters"), [(0, 4), (12, 3), (0, 2), (3, 6)])
def test_a_server_that_strips_pictures_stops_the_run(run, server, tmp_path, left, characters):
    server.respond = counting(left, characters)
    with pytest.raises(SateGymError, match="pictures do not arrive"):
        run(concurrency=3)
    assert not Run(tmp_path / "run").pending and len(Run(tmp_path / "run")) == 0
    assert run(blind=True).complete


def colour(body):
    *_, url = ["", *(part["image_url"]["url"] for part in parts(body) if "image_url" in part)]
    if "What colour" not in str(body):
        return "A"
    red, _, blue = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).getpixel((0, 0))
    return "Red." if red > blue else "Blue."


@pytest.mark.parametrize(
    ("respond", "size", "probes"),
    [
        (counting(765), "448x448", 0),
        (counting(64, characters=6), "448x448", 1),
        (counting(4), "64x36", 1),
        (counting(0, say=colour), "448x448", 4),
        (lambda body: completion("A", usage={"prompt_tokens": 300}), "448x448", 2),
        (lambda body: completion("A", usage={}), "448x448", 0),
    ],
)
def test_a_sound_server_is_never_refused_and_seldom_probed(run, server, respond, size, probes):
    server.respond = respond
    metrics = run(image_size=size).metrics
    assert metrics["accuracy"] is not None and metrics["complete"]
    assert metrics["usage"]["requests"] == len(server.requests) == 3 + probes


@pytest.mark.parametrize(("per_picture", "most", "turns"), [(900, 2500, 5), (3000, 2048, 1)])
def test_an_episode_whose_conversation_was_cut_is_left_to_be_done(run, server, per_picture, most, turns):
    def say(body):
        return "X" if len(body["messages"]) // 2 < turns else "A"

    server.respond = counting(per_picture, most=most, say=say)
    result = run(limit=1)
    assert result.remaining == 1 and "truncating" in result.shortfall and not result.metrics["total_samples"]
    server.respond = counting(per_picture, say=say)
    assert run(limit=1).complete


def test_a_limit_that_only_the_server_chose_costs_no_answer(run, server, tmp_path):
    server.respond = lambda body: completion("A") if body.get("max_tokens", 0) > 999 else completion("So", "length")
    assert run().metrics["replies"] == {}
    assert run(max_tokens=10, out=tmp_path / "chosen", limit=1).metrics["replies"] == {"cut_off": 1}
    server.respond = lambda body: completion("So", "length", usage={"prompt_tokens": 4000, "completion_tokens": 96})
    assert "end of the context" in run(out=tmp_path / "full").shortfall


@pytest.mark.parametrize("settings", [{}, {"paper_defaults": True}])
def test_a_server_that_streams_by_default_is_told_not_to(run, server, settings):
    events = f"data: {json.dumps(completion('A')[1])}\n\ndata: [DONE]\n\n".encode()
    server.respond = lambda body: completion("A") if body.get("stream") is False else (200, events, {})
    assert run(**settings).complete and len(server.requests) == 3 + bool(settings)


def test_a_bill_above_the_prices_is_what_counts(run, server):
    server.respond = lambda body: completion("A", usage={"prompt_tokens": 1000, "completion_tokens": 1, "cost": 2.0})
    for _ in range(2):
        result = run(limit=12, prices="1,1", budget=5, concurrency=4)
        assert result.metrics["cost"] == 2 * len(server.requests) == 4


@pytest.mark.parametrize(
    ("usage", "prices", "cost"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 400}}, (1, 0, 0.1), 920),
        ({"cache_creation_input_tokens": 400}, (1, 0, 0.1, 2), 1400),
        ({"cache_read_input_tokens": 5000}, (1, 0, 0.1), 1500),
        ({"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}, (1, 0), 21000),
        ({"cost": "nan"}, (1, 0), 1000),
    ],
)
def test_all_that_a_usage_record_says_is_priced(usage, prices, cost):
    content = json.dumps(completion("A", usage={"prompt_tokens": 1000, **usage})[1]).encode()
    assert Prices(*prices).cost(read_completion(content).usage) == pytest.approx(cost / 1e6)


@pytest.mark.parametrize("status", [200, 400, 402, 403, 429, 500])
def test_a_spending_limit_stops_the_run_under_any_status(status):
    content = json.dumps(error(status, "Spent 5.02 of 5.00.", type="budget_exceeded")[1]).encode()
    problem = read_completion(content) if status == 200 else read_error(status, {"retry-after": "1"}, content)
    assert problem.remedy == "stop" and "spending limit" in problem.cure


def test_credit_that_is_only_held_by_requests_in_flight_is_waited_for(run, server):
    held = error(402, "Try again.", {"Retry-After": "0.01"}, metadata={"reason": "in_flight_budget_exhausted"})
    server.respond = lambda body: held if len(server.requests) < 3 else completion("A")
    assert run().complete and read_error(402, {}, b"{}").remedy == "stop"


@pytest.mark.parametrize(("settings", "each"), [({}, 128_000), ({"extra_body": {"max_tokens": 900}}, 900)])
def test_an_estimate_bounds_a_model_that_may_reason(server, rings, settings, each):
    most = estimate("vllm:heron", data=rings, base_url=server.url, limit=1, **settings).most
    assert most.output_tokens >= 8 * each and most.input_tokens > 28 * each


def test_a_setting_that_a_provider_would_not_get_is_refused(server, rings):
    with pytest.raises(SateGymError, match="does not take reasoning_effort"):
        estimate("anthropic:m", data=rings, base_url=server.url, reasoning_effort="high")


def test_a_conversation_beyond_context_tokens_is_wrong_and_is_not_asked_again_with_more_room(run, server):
    full = error(400, "This model's maximum context length is 4096 tokens. Your request has 5000 input tokens.")
    server.respond = lambda body: full
    result = run(context_tokens=4096)
    assert result.complete and result.metrics["replies"] == {"cut_off": 3} and result.metrics["usage"]["requests"] == 3
