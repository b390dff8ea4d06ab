"""`hf:` in an evaluation: its limits, its warnings, and models that think."""

import numpy as np
import pytest
import torch
from tiny_models import chat_template, tokenizer

from sate_agents import ChatPolicy, Message, Picture, Request, evaluate, load_config, make_model, read_reply
from sate_agents.models.local.model import LocalModel
from sate_gym import Run, SateGymError
from sate_gym.core.errors import SateGymWarning
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import Decision, PendingTurn, Usage

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
ASKED = Request([Message("user", (Picture(np.full((56, 56, 3), 200, np.uint8)), "Which letter?"))], "AB")
TEMPLATE = chat_template("<|vision_start|><|image_pad|><|vision_end|>")
THINKING = TEMPLATE + "<think>\n{% if enable_thinking is false %}\n</think>\n{% endif %}"


def test_smolvlm_plays_a_multi_view_episode(rings, tmp_path):
    class Restless(LocalModel):
        """The real model, allowed only moves for two turns: left to itself it seldom moves."""

        def reply_many(self, requests):
            (request,) = requests
            letters = "XY" if len(request.messages) < 6 else "ABCDE"
            return super().reply_many([Request(request.messages, letters, memo=request.memo)])

    config = load_config(decoding="choose", model_image_size=128, device="cpu")
    policy = ChatPolicy(Restless(SMOLVLM, config), config)
    run = Run(evaluate(policy, data=rings, out=tmp_path / "run", limit=1, image_size="128x72", progress=False).folder)
    (episode,) = run.episodes()
    assert len(episode.outcome["views"]) == 3 and episode.turns[-1].action in "ABCDE"
    assert [turn.usage.cached_tokens for turn in episode.turns[1:]] == [
        turn.usage.input_tokens for turn in episode.turns[:2]
    ]
    assert sum(episode.turns[-1].details["probabilities"].values()) == pytest.approx(1)
    assert run.manifest.policy_settings["model_image_size"] == 128


def test_an_episode_that_never_fits_is_not_scored(local, tiny, rings, tmp_path, monkeypatch):
    model = local(tiny("idefics3"))
    monkeypatch.setattr(model.model, "forward", lambda **_: torch.empty(2**55))
    result = evaluate(model, data=rings, out=tmp_path / "run", limit=1, image_size="64x36", progress=False)
    assert result.remaining == 1 and "Out of memory" in result.shortfall


def writes(local, folder, text):
    """The reply of a thinking model that writes this text, and has room for no more."""
    tokens = tokenizer().encode(text)
    model = local(folder, THINKING, max_tokens=len(tokens))
    model.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(tokens.pop(0)), 99))
    return model.reply(ASKED)


def test_a_model_that_thinks_and_the_papers_settings_get_room(local, folder):
    assert local(folder).settings["max_tokens"] == 2048
    assert make_model(f"hf:{folder}", "benchmark").settings["max_tokens"] == 8192
    assert local(folder, THINKING).settings["max_tokens"] == 8192
    assert local(folder, chat_template_args={"enable_thinking": False}).settings["max_tokens"] == 2048


def test_only_a_limit_that_the_user_chose_costs_an_answer(folder, rings, tmp_path, monkeypatch):
    monkeypatch.setattr("sate_agents.models.local.model.reply_limit", lambda config, _: config.max_tokens or 1)
    monkeypatch.setattr("sate_agents.models.local.model.ROOM_FOR_A_REPLY", 3)
    monkeypatch.chdir(tmp_path)
    given = {"data": rings, "limit": 2, "image_size": "64x36", "device": "cpu", "progress": False}
    first = evaluate(f"hf:{folder}", **given)
    assert first.remaining == 2 and "3 tokens" in first.shortfall and "max_tokens" in first.shortfall
    saved = PendingTurn(1, 1, Decision("LEFT", "X", usage=Usage(9, 2)))
    (first.folder / "pending.jsonl").write_bytes(encode_line(saved))
    assert evaluate(f"hf:{folder}", max_tokens=1, **given).folder != first.folder  # its saved reply is longer
    second = evaluate(f"hf:{folder}", max_tokens=4, **given)
    assert second.folder == first.folder and second.complete and second.metrics["replies"]["cut_off"]
    assert Run(first.folder).manifest.policy_settings["max_tokens"] == 4


def test_a_letter_is_never_chosen_inside_a_thought(local, folder, monkeypatch):
    with pytest.raises(SateGymError, match="opens a thought"):
        local(folder, THINKING, decoding="choose")
    model = local(folder, decoding="choose", chat_template_args={"enable_thinking": False})
    assert model.reply(ASKED).text in "AB" and model.settings["chat_template_args"] == {"enable_thinking": False}
    monkeypatch.setattr(model.formatter.tokenizer, "decode", lambda token, **_: "[THINK]" if token > 99 else "A")
    monkeypatch.setattr(model.formatter, "letter_tokens", lambda letter: [ord(letter)])
    model.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(100), 99))
    with pytest.raises(SateGymError, match="begins its reply with a thought"):
        model.reply(ASKED)


def test_a_thought_that_the_template_opened_and_the_limit_cut_is_no_answer(local, folder):
    cut, whole = (writes(local, folder, text) for text in ("Answer: A? \\boxed{A} but", "A?</think>B<|im_end|>"))
    assert (cut.status, read_reply(cut.text, {}, cut_off=True), read_reply(whole.text, {})) == ("cut_off", None, "B")


def test_only_settings_that_go_unheeded_draw_a_warning(folder, rings, tmp_path):
    given = {"reuse": False, "dtype": "float32", "device": "cpu", "decoding": "choose", "repetition_penalty": 1.2}
    with pytest.warns(SateGymWarning) as caught:
        evaluate(f"hf:{folder}", data=rings, out=tmp_path / "run", limit=1, image_size="64x36", progress=False, **given)
    assert [str(w.message) for w in caught if w.category is SateGymWarning] == [
        "decoding=choose writes no text, so repetition_penalty will be ignored."
    ]


def test_a_reply_ends_where_the_papers_context_does(local, folder):
    whole = local(folder, max_tokens=4).reply(ASKED)
    limits = whole.usage.input_tokens + 2, whole.usage.input_tokens
    cut, none = (local(folder, max_tokens=4, context_tokens=limit).reply(ASKED) for limit in limits)
    assert cut.text == local(folder, max_tokens=2).reply(ASKED).text != whole.text and cut.status == "cut_off"
    assert (none.text, none.details) == ("", {"overflow": True})
