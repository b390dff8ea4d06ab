"""What a server receives under SATE-Bench's protocol. The expected requests are written out by hand."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from chat_server import ChatServer, completion, error
from PIL import Image
from published import PROMPTS, take_for_published, write_bench
from rings import record, write_records

from sate_agents import ChatEnv, ChatModel, evaluate, register_provider
from sate_agents.config import store_settings
from sate_gym import DataError, Run

ACTIVE, PASSIVE = "SATE-Active-v0", "SATE-Passive-v0"
FIVE = "Question 0: what’s at 90° (左)?\nA) One\nB) Two\nC) Three\nD) Four\nE) It can’t be told\n"
TWO = "Question 1: what’s at 90° (左)?\nA) No\nB) Yes\n"
MOVES = "X) Walk with the clock\nY) Walk against the clock\n"
READER = "gemini:gemini-2.5-flash-lite"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    take_for_published(monkeypatch)
    return write_bench(tmp_path / "bench")


@pytest.fixture
def play(bench, tmp_path):
    """Give the replies in order, and get the result and the requests."""

    def run(policy, replies, env=ACTIVE, limit=1, **settings):
        waiting = iter(replies)

        def respond(body):
            reply, usage = next(waiting), {"prompt_tokens": 999 * len(body["messages"]), "completion_tokens": 5}
            return reply if isinstance(reply, tuple) else completion(reply, usage=usage)

        with ChatServer(respond) as server:
            settings |= {"base_url": server.url, "concurrency": 1, "progress": False}
            settings |= {"reader_base_url": server.url} if "reader" in settings else {}
            result = evaluate(policy, env, bench, out=tmp_path / f"run-{server.server_port}", limit=limit, **settings)
        assert next(waiting, None) is None
        return result, [request["body"] for request in server.requests]

    return run


def resized(bench, scene, view):
    file = bench / f"benchmark/images/Studio/take{scene}/0/view_{view}.png"
    return Image.open(file).convert("RGB").resize((1280, 720), Image.Resampling.LANCZOS)


def user(bench, scene, views, text, **detail):
    parts = []
    for view in views:
        resized(bench, scene, view).save(jpeg := io.BytesIO(), "JPEG")
        url = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
        parts.append({"type": "image_url", "image_url": {"url": url, **detail}})
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def words(message):
    return message["content"] if isinstance(message["content"], str) else message["content"][-1]["text"]


def test_openai_gets_the_references_active_requests_on_every_turn(bench, play):
    noise = np.random.default_rng(0).integers(256, size=(50, 40, 3), dtype=np.uint8)  # of another shape, too
    Image.fromarray(noise).save(bench / "benchmark/images/Studio/take0/0/view_1.png")
    replies = [" X\n", "y", "Y", "X", "X", "X", "X", "X", "Y", "B"]
    result, sent = play("openai:gpt-4o", replies, limit=2)
    expected, said = [], iter(replies)
    for scene, views, text in [
        (0, [1, 2, 1, 4, 1, 2, 3, 4], FIVE + MOVES + "Pick one of seven, as in {C}."),
        (1, [2, 1], TWO + MOVES + "Pick one of four."),
    ]:
        messages = [{"role": "system", "content": f"You stand at one of {4 + scene} cameras. \nAnswer, or walk on.\n"}]
        for view in views:
            expected.append(
                {"model": "gpt-4o", "messages": [*messages, user(bench, scene, [view], text, detail="high")]}
            )
            messages = [*expected[-1]["messages"], {"role": "assistant", "content": next(said).strip()}]
    assert sent == expected
    assert (result.metrics["accuracy"], result.metrics["avg_steps"], result.metrics["parser"]) == (0.5, 5, "official")
    assert result.metrics["incomparable_reasons"] == ["skipped questions: limited to 2 of 3"]


def test_gemini_gets_the_references_passive_requests_and_the_run_compares(bench, play, cli, tmp_path):
    result, sent = play("gemini:g", ["A", "<think>a pair</think>B", "C"], PASSIVE, None)
    system = {"role": "system", "content": "Several cameras filmed one room. Reply with a letter, and no {braces}."}
    asked = [user(bench, 0, [3], FIVE + "Pick one of five."), user(bench, 1, [3, 1], TWO + "Pick one of two.")]
    assert sent[:2] == [{"model": "g", "messages": [system, one], "temperature": 0} for one in asked]
    metrics = json.loads((result.folder / "metrics.json").read_text())
    assert metrics["comparable"] is True and metrics["accuracy"] == 2 / 3  # an API's reply is searched whole
    assert metrics["rules_disagree"] == {"replies": 3, "differently": 1}
    assert cli("submit", result.folder, "--out", tmp_path / "bundle.zip")[0] == 0
    status, printed, _ = cli("score", tmp_path / "bundle.zip")
    assert (
        status == 0
        and "Comparable with the published" in printed
        and "read 1 of the 3 replies" in " ".join(printed.split())
    )
    by_dataset = json.loads(cli("score", result.folder, "--by", "dataset", "--json")[1])["per_dataset"]
    assert {name: own["accuracy"] for name, own in by_dataset.items()} == {"core4D": 1, "Replay": 0}
    assert "core4D" in cli("score", result.folder, "--by", "dataset")[1]


@pytest.mark.parametrize(
    ("model", "env", "wanted"),
    [
        ("Qwen/Qwen3-VL", ACTIVE, (8192, 1.05, {"enable_thinking": True})),
        ("Qwen/Qwen3-VL", PASSIVE, (8192, 1.05, {"enable_thinking": False})),
        ("gemma-3", ACTIVE, (8192, 1.05, None)),
        ("LLaVA-OneVision-2", ACTIVE, (128, 1.0, None)),
    ],
)
def test_an_open_model_gets_the_pixels_and_the_references_sampling(bench, play, model, env, wanted):
    result, (body,) = play(f"vllm:{model}", ["<think>b</think>A"], env)
    assert (body["max_tokens"], body["repetition_penalty"], body.get("chat_template_kwargs")) == wanted
    picture = base64.b64decode(body["messages"][1]["content"][0]["image_url"]["url"].partition(",")[2])
    assert Image.open(io.BytesIO(picture)).tobytes() == resized(bench, 0, 1 if env == ACTIVE else 3).tobytes()
    assert body["temperature"] == 0 and result.metrics["accuracy"] == 1
    assert len(result.metrics["incomparable_reasons"]) == 1


def test_an_open_model_keeps_its_reasoning_and_loses_when_its_context_is_full(play):
    full = error(400, "This model's maximum context length is 16384 tokens. Your request has 17000 input tokens.")
    result, sent = play("vllm:m", [completion("X", reasoning="Hidden."), full, full])
    assert sent[1]["messages"][2]["content"] == "<think>Hidden.</think>X" and "max_tokens" not in sent[2]
    assert result.complete and (result.metrics["accuracy"], result.metrics["avg_steps"]) == (0, 2)
    long = completion("A", usage={"prompt_tokens": 16400, "completion_tokens": 1})
    assert play("vllm:m", [long])[0].metrics["accuracy"] == 0
    small = error(400, "This model's maximum context length is 4096 tokens. Your request has 5000 input tokens.")
    assert play("vllm:m", [small, small])[0].remaining == 1
    assert play("openai:m", [full])[0].remaining == 1


def test_the_variant_for_tuned_checkpoints_replaces_its_system_message_and_retries(play):
    replies = [r"<think>a</think>\boxed{X}", r"\boxed{Y}", "Hm.", r"\boxed{X}", "Hm!", " a "]
    result, sent = play("vllm:m", replies, config="benchmark-grpo", max_turns=2, reader=READER)
    first, last = FIVE + "Box one of {A, B, C, D, E, X, Y}.", f"Now or never: {FIVE}Box one of A, B, C, D, E."
    assert [*map(words, sent[0]["messages"])] == [
        "Walk round 4 cameras. End in \\boxed{LETTER}.\n",
        r"As in \boxed{A}. " + first,
    ]
    history = ["The walk round {num_views} is over.", r"As in \boxed{A}. " + first, replies[0], last]
    retry = [*history, replies[1], "None will not do. Box one of A, B, C, D, E."]
    assert [[*map(words, body["messages"])] for body in sent[1:5]] == [history, retry, retry, retry]
    assert words(sent[5]["messages"][1]) == "Which option or move is in Hm!?"
    assert sent[0]["max_tokens"] == 4096 and result.metrics["accuracy"] == 1

    _, (body,) = play("vllm:m", ["A"], PASSIVE, prompt=PROMPTS / "evaluation/run_active_grpo.py")
    assert words(body["messages"][1]) == FIVE + "Pick one of five." and body["max_tokens"] == 4096


def test_the_second_model_is_asked_three_times_even_about_a_reply_that_was_cut_off(play, cli, tmp_path):
    replies = [completion("So I", "length"), "None", "It is A", "A"]
    result, (_, *asked) = play("openai:m", replies, reader=READER, prompt=PROMPTS / "sate_bench/prompts.py")
    messages = [
        {"role": "system", "content": "Name the option or move that this reply chose, or None."},
        {"role": "user", "content": "Which option or move is in So I?"},
    ]
    assert asked == [{"model": "gemini-2.5-flash-lite", "messages": messages, "temperature": 0}] * 3
    assert result.metrics["accuracy"] == 1 and len(result.metrics["incomparable_reasons"]) == 1
    assert cli("submit", result.folder, "--out", tmp_path / "bundle.zip")[0] == 0


def test_thought_signatures_go_back_even_after_a_restart(bench, tmp_path):
    signed = {"google": {"thought_signature": "c2lnbmVk"}}
    usage = {"prompt_tokens": 3000, "completion_tokens": 1}
    replies = iter([completion("X", extra_content=signed), error(400, "Not now."), completion("A", usage=usage)])
    with ChatServer(lambda _: next(replies)) as server:
        for _ in range(2):
            result = evaluate(
                "gemini:g", data=bench, out=tmp_path / "run", limit=1, base_url=server.url, progress=False
            )
    again = {"role": "assistant", "content": "X", "extra_content": signed}
    assert result.complete and [request["body"]["messages"][2] for request in server.requests[1:]] == [again] * 2


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"prompt": "letter", "config": "benchmark"}, "wording: ours, not the authors'"),
        ({"image_size": "64x36"}, "picture size: 64×36, not 1280×720"),
        ({"max_tokens": 64}, "token limit: 64, where the paper sets none"),
        ({"parser": "careful"}, "reply rule: careful, not official"),
        ({"keep_views": 2}, "keep_views: 2, where the paper sets none"),
        ({"extra_body": {"key": "k"}}, "extra_body: not the paper's"),
        ({"reader": "gemini:other"}, "reader: another model than gemini-2.5-flash-lite"),
    ],
)
def test_each_departure_is_recorded(play, settings, reason):
    assert play("openai:m", ["A"], **settings)[0].metrics["incomparable_reasons"][:-1] == [reason]


def test_other_questions_and_other_words_do_not_compare(bench, play, monkeypatch):
    monkeypatch.undo()
    reasons = play("openai:m", ["A"])[0].metrics["incomparable_reasons"]
    assert "SATE-Bench's has 1,615" in reasons[0] and "not their published text" in reasons[1]
    write_records(bench, [record(0)])
    result, (body,) = play("openai:m", ["A"], image_size="64x36")
    assert result.metrics["parser"] == "careful" and "Pick one" not in words(body["messages"][1])
    assert result.metrics["incomparable_reasons"][0] == "questions: they are not SATE-Bench's own"


def test_without_the_prompts_a_model_stops_at_the_command_that_gets_them(bench, play, tmp_path):
    assert words(ChatEnv(data=bench).reset(options={"index": 4})[0][1]).endswith("Pick one of four.")
    shutil.rmtree(bench / "prompts")
    with pytest.raises(DataError, match=f"sate-gym data download --part prompts --out {bench}\n"):
        play("openai:m", [])
    assert evaluate("oracle", data=bench, out=tmp_path / "oracle", progress=False).metrics["comparable"] is False


def test_a_checkpoint_of_ours_keeps_its_prompt_and_shares_its_base_models_table(bench, tmp_path, cli):
    class Model(ChatModel):
        def reply(self, request):
            return "A" if "Pick one" in request.messages[-1].text else "B"

    def provider(name, config):
        return Model()

    provider.stored_settings = lambda name: tmp_path / "sate_gym.json" if name == "tuned" else None
    register_provider("stand-in", provider, replace=True)
    store_settings(tmp_path, image_size="64x36")
    for name in ("base", "tuned"):
        result = evaluate(f"stand-in:{name}", data=bench, out=tmp_path / "runs" / name, progress=False)
    assert Run(result.folder).manifest.from_checkpoint == ["image_size", "prompt"]
    assert "the one that the checkpoint was trained with" in result.metrics["incomparable_reasons"][0]
    table = " ".join(cli("leaderboard", tmp_path / "runs")[1].split())
    assert table.count("Data:") == 1 and "Paired differences" in table
    assert "with its own image size 64×36, prompt letter, reply rule careful, unlike stand-in:base" in table


def test_the_history_can_lose_old_pictures_and_reasoning(play):
    replies = [r"<think>Hidden.</think>\boxed{X}", r"<think>Still.</think> \boxed{Y}", r"\boxed{A}"]
    _, sent = play("openai:m", replies, prompt="think", image_size="64x36", keep_views=2, keep_reasoning=False)
    _, *messages = sent[-1]["messages"]
    assert [isinstance(one["content"], list) for one in messages[::2]] == [False, True, True]
    assert [*map(words, messages[1::2])] == [r"\boxed{X}", r"\boxed{Y}"] and "Question 0" in words(messages[0])
