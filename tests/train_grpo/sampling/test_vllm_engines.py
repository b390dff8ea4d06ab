"""Training with stand-ins for vLLM, which write set tokens. `test_vllm.py` has the real server."""

import base64
import io
import json
import math
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
import transformers
from accelerate import Accelerator
from PIL import Image

from sate_agents import Request
from sate_agents.models.local.decoder import Draft
from sate_gym import SateGymError
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.sampling.actor import Actor

TOKENS, LOG_PROBS = [70, 71, 2], [-0.5, -0.25, -1.0]


@pytest.fixture
def prompt_ids(tiny):
    processor = transformers.AutoProcessor.from_pretrained(tiny("idefics3"))
    return lambda text, images, options: processor(text=[text], images=[images], **options)["input_ids"][0]


@pytest.fixture
def server(tiny, prompt_ids):
    processor = transformers.AutoProcessor.from_pretrained(tiny("idefics3"))
    state, one_at_a_time = SimpleNamespace(adapters=set(), bodies=[], extra=""), threading.Lock()

    def completion(body):
        state.bodies.append(body)
        parts = [part for message in body["messages"] for part in message["content"] if part["type"] == "image_url"]
        images = [Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].split(",")[1]))) for part in parts]
        for part in parts:
            part["type"] = "image"
        text = processor.apply_chat_template(body["messages"], add_generation_prompt=True, tokenize=False)
        choice = {"token_ids": TOKENS, "logprobs": {"content": [{"logprob": value} for value in LOG_PROBS]}}
        ids = prompt_ids(text + state.extra, images, body["mm_processor_kwargs"])
        return {"prompt_token_ids": ids, "choices": [choice]}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status, answer = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), 200, {}
            if self.path == "/v1/load_lora_adapter":
                state.adapters.add(body["lora_name"])
            elif self.path == "/v1/unload_lora_adapter":
                state.adapters.discard(body["lora_name"])
            elif body["model"] not in state.adapters:
                status = 404
            else:
                with one_at_a_time:
                    answer = completion(body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        yield state
        running.shutdown()


def joined(recipe, folder, colocated=None):
    actor = Actor(recipe, recipe.model, torch.device("cpu"), folder)
    actor.join(Accelerator(cpu=True), colocated)
    return actor


def assert_plays(actor, recipe, step):
    questions = open_data(recipe).training
    questions.play_with(actor.sampler)
    questions.policy = Wandering(questions.policy)
    with actor.sampling(step, 0.7):
        calls = [call for one in questions.play_drawn([0] * 3, range(3)) for call in one.calls]
    assert len(calls) > 3 and all((call.tokens, call.log_probs) == (TOKENS, LOG_PROBS) for call in calls)


def test_a_server_gets_each_steps_adapter_again_after_a_restart_and_is_left_clean(small, server, tmp_path):
    recipe = small(decoding="generate", vllm_url=server.url)
    actor = joined(recipe, tmp_path)
    assert_plays(actor, recipe, 0)
    first = set(server.adapters)
    server.adapters.clear()
    assert_plays(actor, recipe, 0)
    assert server.adapters == first
    assert_plays(actor, recipe, 1)
    assert len(server.adapters) == 1 and server.adapters != first
    asked = {(body["temperature"], body["max_tokens"], *body["stop_token_ids"]) for body in server.bodies}
    assert asked == {(0.7, 6, 2)}
    actor.close()
    assert not server.adapters and not list(tmp_path.iterdir())


def test_a_server_with_another_prompt_stops_the_training(small, server, tmp_path):
    recipe, server.extra = small(decoding="generate", vllm_url=server.url), "!"
    with pytest.raises(SateGymError, match="prompt differs from the trainer's"):
        assert_plays(joined(recipe, tmp_path), recipe, 0)


def test_a_reply_ends_where_vllm_writes_a_pictures_placeholder(small, server, tmp_path):
    sampler = joined(small(decoding="generate", vllm_url=server.url), tmp_path).sampler
    written = [70, sampler.scorer.banned[0], 71]
    draft = sampler.engine.accept(Draft(Request(()), 6, sampler.ends, [5]), [5], written, LOG_PROBS)
    assert draft.tokens == [70, 2] and draft.log_probs == pytest.approx([-0.5, math.nan], nan_ok=True)


def test_vllm_in_this_process_gets_the_weights_once_a_step(small, prompt_ids, tmp_path, monkeypatch):
    def output(prompt):
        text = actor.sampler.formatter.tokenizer.decode(prompt["prompt_token_ids"])
        ids = prompt_ids(text, prompt["multi_modal_data"]["image"], prompt["mm_processor_kwargs"])
        known = [{token: SimpleNamespace(logprob=value)} for token, value in zip(TOKENS, LOG_PROBS, strict=True)]
        return SimpleNamespace(prompt_token_ids=ids, outputs=[SimpleNamespace(token_ids=TOKENS, logprobs=known)])

    recipe, synced = small(decoding="generate").replace(vllm=True), []
    llm = SimpleNamespace(generate=lambda prompts, *_, **__: list(map(output, prompts)))
    actor = joined(recipe, tmp_path, SimpleNamespace(llm=llm, sync_weights=lambda: synced.append(1)))
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(SamplingParams=dict))
    for step in (0, 0, 1):
        assert_plays(actor, recipe, step)
    assert len(synced) == 2
