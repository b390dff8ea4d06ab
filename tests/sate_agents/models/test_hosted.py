import asyncio
import base64
import io
import json
import random
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from unittest.mock import ANY

import numpy as np
import pytest
from chat_server import ChatServer, completion, conversation_key, error, wandering
from PIL import Image
from rings import view_number, write_rings

from sate_agents import estimate, evaluate
from sate_agents.models.responses import read_error
from sate_gym import SateGymError
from sate_gym.runs.run import Run

pytest.importorskip("openai")

KEY = "sk-not-a-real-key-0123456789"
OPEN_MODEL = {"temperature": 0, "max_tokens": 50, "seed": ANY, "top_p": 1, "min_p": 0}
OPEN_MODEL |= {"presence_penalty": 0, "frequency_penalty": 0}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "VLLM_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def server():
    with ChatServer() as started:
        yield started


@pytest.fixture
def run(server, rings, tmp_path):
    def go(policy="openai:model", out="run", **arguments):
        defaults = {"data": rings, "image_size": "64x36", "retry_wait": 0.001, "progress": False}
        return evaluate(policy, out=tmp_path / out, base_url=server.url, **defaults | arguments)

    return go


def in_turn(*responses):
    queue = list(responses)
    return lambda body: queue.pop(0) if len(queue) > 1 else queue[0]


def figures(metrics):
    return json.loads(json.dumps(metrics | {"inference_time_hours": 0}))


def test_each_request_extends_the_last_byte_for_byte(run, server):
    server.respond = in_turn(completion("X"), completion("X"), completion("A"))
    metrics = run(limit=1).metrics
    first, second, third = (request["raw"] for request in server.requests)
    assert second.startswith(first[: first.rindex(b"]")]) and third.startswith(second[: second.rindex(b"]")])
    last = server.requests[-1]
    urls = [message["content"][0]["image_url"]["url"] for message in last["body"]["messages"][1::2]]
    pictures = [np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))) for url in urls]
    assert [view_number(picture) for picture in pictures] == [1, 2, 3]
    assert (last["path"], last["headers"]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert last["headers"]["Content-Type"] == "application/json"
    assert (metrics["accuracy"], metrics["usage"]["input_tokens"]) == (1, 6000)


def test_each_image_is_encoded_once(run, server, monkeypatch):
    saves, save = [], Image.Image.save
    monkeypatch.setattr(Image.Image, "save", lambda *given, **named: saves.append(1) or save(*given, **named))
    server.respond = lambda body: completion("X")
    run()
    assert (len(server.requests), len(saves)) == (12 * 8, 4 + 5 + 6 + 7)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("openai:gpt-4.1", {"temperature": 0, "max_completion_tokens": 50, "seed": ANY}),
        ("openai:gpt-5-mini", {"max_completion_tokens": 50, "seed": ANY}),
        ("openai:o3", {"max_completion_tokens": 50, "seed": ANY}),
        ("gemini:gemini-3.5-flash", {"temperature": 0, "max_tokens": 50}),
        ("anthropic:claude-sonnet-4-20250514", {"temperature": 0, "max_tokens": 50}),
        ("anthropic:claude-opus-4-7", {"max_tokens": 50}),
        ("vllm:Qwen/Qwen2.5-VL-3B-Instruct", OPEN_MODEL | {"top_k": -1, "repetition_penalty": 1.05}),
        ("llamacpp:model", OPEN_MODEL | {"top_k": 0, "repeat_penalty": 1.05}),
    ],
)
def test_each_provider_gets_only_its_own_parameters_and_key(run, server, policy, expected):
    run(policy, limit=1, max_turns=1, config="open-instruct", max_tokens=50)
    (request,) = server.requests
    common = {"model": policy.partition(":")[2], "messages": 0, "stream": False}
    assert request["body"] | {"messages": 0} == common | expected
    assert (KEY in str(request["headers"])) == policy.startswith("openai:")


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "slow down", {"Retry-After": "0.01"}),
        error(500, "oops"),
        (502, b"<html>Bad gateway</html>", {}),
        (503, [{"error": {"message": "overloaded"}}], {}),
        (200, b'{"choices": [{"mess', {}),
        (200, {"error": {"message": "upstream"}}, {}),
        completion("B", finish="abort"),
        None,
    ],
)
def test_passing_failures_are_retried(run, server, failure):
    server.respond = in_turn(failure, failure, completion("A"))
    assert run(limit=1).metrics["accuracy"] == 1 and len(server.requests) == 3


def test_a_time_out_is_retried(run, server):
    release = threading.Event()
    server.respond = lambda body: completion("A") if len(server.requests) > 1 else release.wait(30) and None
    assert run(limit=1, timeout=0.3).metrics["accuracy"] == 1
    release.set()


def test_a_requested_pause_is_kept_and_a_very_long_one_leaves_the_episode(run, server):
    times = []
    responses = in_turn(error(429, "slow down", {"Retry-After": "0.3"}), completion("A"))
    server.respond = lambda body: times.append(time.monotonic()) or responses(body)
    assert run(limit=1).complete and times[1] - times[0] >= 0.3
    server.respond = lambda body: error(429, "quota", {"Retry-After": "3600"})
    assert "a pause of 60 minutes" in run(limit=1, out="other").shortfall


def test_an_interrupt_does_not_wait_for_the_next_retry(run, server):
    def respond(body):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return error(503, "down")

    server.respond, started = respond, time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        run(limit=1, retry_wait=600)
    assert time.monotonic() - started < 25 and len(server.requests) == 1


def test_the_requested_wait_is_read_in_all_its_forms():
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=300), usegmt=True)
    assert read_error(429, {"retry-after": "7"}, b"").wait == 7
    assert read_error(429, {"retry-after-ms": "250"}, b"").wait == 0.25
    assert read_error(429, {"retry-after": date}, b"").wait == pytest.approx(300, abs=30)
    assert read_error(429, {}, b'[{"error": {"details": [{"retryDelay": "31s"}]}}]').wait == 31
    assert read_error(429, {"retry-after": "soon"}, b"").wait is None


@pytest.mark.parametrize(
    ("response", "cure"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "Check the key"),
        ((400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}], {}), "Check the key"),
        (error(404, "The model `model` does not exist"), "model's name"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(400, "At most 1 image(s) may be provided in one request."), "limit-mm-per-prompt"),
        (error(400, "Unsupported value: 'temperature'"), "Change that setting"),
    ],
)
def test_what_cannot_pass_stops_the_run_at_once(run, server, tmp_path, response, cure):
    server.respond = lambda body: response
    with pytest.raises(SateGymError, match=cure) as caught:
        run(concurrency=2)
    assert len(server.requests) <= 2 and len(Run(tmp_path / "run")) == 0
    assert KEY not in str(caught.value) + "".join(path.read_text() for path in (tmp_path / "run").glob("[a-z]*"))


def test_a_missing_key_is_named_before_anything_is_sent(server, rings, monkeypatch):
    with pytest.raises(SateGymError, match="MY_KEY"):
        estimate("openai:model", data=rings, base_url=server.url, api_key_env="MY_KEY")
    with pytest.raises(SateGymError, match="no password") as caught:
        estimate("openai:model", data=rings, base_url=server.url.replace("//", f"//user:{KEY}@"))
    assert KEY not in str(caught.value) and not server.requests


@pytest.mark.parametrize("failure", [error(500, "oops"), error(400, "maximum context length is 4096 tokens")])
def test_a_failed_episode_is_not_scored_and_stays_to_be_done(cli, server, rings, tmp_path, failure):
    command = ["eval", "--policy", "vllm:m", "--base-url", server.url, "--data", rings, "--out", tmp_path / "run"]
    command += ["--set", "retries=1", "--set", "retry_wait=0", "--image-size", "64x36"]
    server.respond = lambda body: failure if "Question 3:" in json.dumps(body) else completion("A")
    status, table, errors = cli(*command)
    assert status == 1 and "incomplete: 11 of 12" in table and "index 10" in errors
    server.respond, server.requests = lambda body: completion("A"), []
    assert cli(*command)[0] == 0 and len(server.requests) == 1


def test_an_outage_stops_the_run(run, server):
    server.respond = lambda body: error(503, "down")
    result = run(concurrency=1, retries=0)
    assert (len(server.requests), result.remaining, result.metrics["accuracy"]) == (5, 12, None)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (completion(None, refusal="I can't help with a photo of people."), "refused"),
        ((200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, {}), "refused"),
        (error(400, "Blocked", code="content_policy_violation"), "refused"),
        (completion(None, "length", reasoning_content="The answer is A, or"), "cut_off"),
        (completion("Nice weather."), "unreadable"),
    ],
)
def test_refusals_and_cut_off_replies_are_recorded_as_such(run, server, response, status):
    server.respond = lambda body: response
    metrics = run(limit=1).metrics
    assert (metrics["replies"], metrics["accuracy"], metrics["complete"]) == ({status: 1}, 0, True)


def test_cost_counts_cached_and_hidden_tokens(run, server):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 1,
        "total_tokens": 1200,
        "prompt_tokens_details": {"cached_tokens": 600},
    }
    server.respond = lambda body: completion("A", usage=usage, reasoning="Hm.")
    result = run(limit=2, prices="2,10,0.5")
    assert result.metrics["cost"] == pytest.approx(2 * (400 * 2 + 600 * 0.5 + 200 * 10) / 1e6)
    assert next(Run(result.folder).episodes()).turns[0].reasoning == "Hm."


def test_a_budget_holds_with_many_in_flight_and_across_starts(run, server):
    for budget, requests in ((5.5, 5), (5.5, 5), (9.2, 9)):
        result = run(prices="0.0,100000", budget=budget, concurrency=12)
        assert "budget" in result.stopped and result.metrics["cost"] == len(server.requests) == requests
    result = run(prices="0.0,100000", budget=1000)
    assert result.complete and result.metrics["cost"] == len(server.requests)


def test_the_last_of_a_budget_goes_to_finishing_episodes(run, server):
    server.respond = lambda body: completion("X" if len(body["messages"]) < 4 else "A")
    assert run(prices="0.0,100000", budget=10, concurrency=12).metrics["total_samples"] == 5


def test_an_estimate_sends_nothing(cli, server, rings):
    one = estimate("openai:gpt-4o", data=rings, base_url=server.url, prices="1,1")
    assert 12 * 1196 < one.least.input_tokens < 12 * 1600 and 30 < one.most_cost / one.least_cost < 36
    status, output, _ = cli("eval", "--policy", "openai:m", "--base-url", server.url, "--data", rings, "--estimate")
    assert status == 0 and "12 episodes" in output and not server.requests
    assert "--limit" in output and "max_tokens" not in output  # a token limit would make the run incomparable
    assert re.search(r"episodes: [\d,]+ tokens in", str(one._replace(most=one.least)))


def test_a_second_model_reads_only_what_the_rule_cannot(run, server):
    player = in_turn(completion("X"), completion("A lone figure, surely"))
    server.respond = lambda body: completion("A") if body["model"] == "reader" else player(body)
    metrics = run(limit=1, reader="vllm:reader", reader_base_url=server.url).metrics
    assert (metrics["accuracy"], metrics["usage"]["requests"], metrics["reader_usage"]["requests"]) == (1, 2, 1)
    assert b"Question" not in server.requests[-1]["raw"] and b"image_url" not in server.requests[-1]["raw"]


def test_episodes_are_in_flight_together_even_inside_an_event_loop(run, server):
    everyone = threading.Barrier(12)
    server.respond = lambda body: completion("AB"[everyone.wait(30) % 2])

    async def notebook_cell():
        return run(concurrency=12, retries=0)

    with ThreadPoolExecutor() as apart:  # the browser tests may have left a loop running in this thread
        assert apart.submit(asyncio.run, notebook_cell()).result().complete


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_failures_and_a_kill_half_way_give_the_metrics_of_a_clean_run(run, server, tmp_path, how):
    data = write_rings(tmp_path / "more", 60)
    clean = run(out="clean", data=data)
    total, answered, chance = len(server.requests), Counter(), random.Random(0)
    half_way, signalled = threading.Event(), threading.Event()

    def unreliable(body):
        if chance.random() < 0.2:
            return chance.choice([None, error(500, "oops"), error(429, "slow down")])
        answered[conversation_key(body)] += 1
        if answered.total() >= total // 2:
            half_way.set()
            signalled.wait(60)
        return wandering(body)

    server.respond = unreliable
    command = [sys.executable, "-m", "sate_gym", "eval", "--policy", "openai:model", "--base-url", server.url]
    command += ["--data", data, "--out", tmp_path / "run", "--image-size", "64x36", "--concurrency", "4"]
    command += ["--set", "retry_wait=0.001", "--set", "retries=20"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert half_way.wait(60)
        process.send_signal(how)
        next((line for line in process.stderr if "Stopping" in line), None)
        signalled.set()
        errors = process.stderr.read()
    assert process.returncode == (-how if how == signal.SIGKILL else 130) and "Traceback" not in errors
    assert 0 < len(Run(tmp_path / "run")) < 60
    with (tmp_path / "run/episodes.jsonl").open("ab") as log:
        log.write(b'{"index": 178, "rew')

    assert figures(run(data=data, retries=20).metrics) == figures(clean.metrics)
    assert (tmp_path / "run/predictions.csv").read_bytes() == (tmp_path / "clean/predictions.csv").read_bytes()
    assert answered.total() - total <= (4 if how == signal.SIGKILL else 0)  # only replies still on the wire are lost
