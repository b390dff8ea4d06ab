"""The wording that a model is given, built in or from a template."""

import json

import pytest
from rings import record

from sate_agents import ChatModel, evaluate
from sate_agents.sate.prompts import Prompt
from sate_gym import SateGymError, SateGymWarning

DATA = {"data": "generated:normal/test", "limit": 4, "image_size": (32, 18), "progress": False}


class Listening(ChatModel):
    def __init__(self, text="A", batched=False):
        self.text, self.batched, self.concurrency, self.requests = text, batched, 3 if batched else 1, []

    def reply(self, request):
        self.requests.append(request)
        return self.text


def pictures(request):
    return [len(message.pictures) for message in request.messages if message.role == "user"]


def words(request):
    return "\n".join(message.text for message in request.messages)


def recorded(result):
    manifest = json.loads((result.folder / "run.json").read_text())
    return manifest["policy_settings"] | manifest["env_settings"]


@pytest.mark.parametrize("env", ["SATE-Active-v0", "SATE-Passive-v0"])
def test_a_blind_model_gets_the_same_words_and_no_picture(tmp_path, env):
    blind, seeing = Listening(), Listening()
    result = evaluate(blind, env, out=tmp_path / "blind", blind=True, **DATA)
    evaluate(seeing, env, out=tmp_path / "seeing", **DATA)
    assert recorded(result)["blind"] is True
    assert all(pictures(request) == [0] for request in blind.requests)
    assert list(map(words, blind.requests)) == list(map(words, seeing.requests))


def test_a_template_without_images_is_not_silently_taken_for_text_only(tmp_path):
    (tmp_path / "t.jinja").write_text("{{ question }} {{ options }}")
    with pytest.warns(SateGymWarning, match="blind=true"):
        evaluate(Listening(), out=tmp_path / "run", prompt=tmp_path / "t.jinja", **DATA)


@pytest.mark.parametrize("prompt", ["letter", "think"])
def test_one_turn_offers_no_moves(tmp_path, prompt):
    model = Listening()
    evaluate(model, out=tmp_path, max_turns=1, prompt=prompt, **DATA)
    assert not any("move" in words(request).lower() or "X" in request.letters for request in model.requests)


def test_a_plain_template_is_the_users_message(play, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(
        "Look:\r\n{{ images }}\r\n{{ question }}\r\n{{ choices.A }}\r\n".encode("utf-8-sig")
    )
    model = Listening("A")
    play(model, prompt=tmp_path / "prompt.txt")
    (message,) = model.requests[0].messages
    assert (message.parts[0], message.parts[2]) == ("Look:", record(0)["question"] + "\nOne")


def test_a_template_may_replace_one_block_of_a_built_in_one(play, tmp_path):
    (tmp_path / "prompt.jinja").write_text('{% extends "letter.jinja" %}{% block system %}Be brief.{% endblock %}')
    model = Listening("A")
    play(model, prompt=tmp_path / "prompt.jinja")
    assert model.requests[0].messages[0].text == "Be brief." and "one letter" in model.requests[0].messages[1].text


def test_line_ends_do_not_change_a_templates_fingerprint(tmp_path):
    def fingerprint(content):
        (tmp_path / "prompt").write_bytes(content)
        return Prompt(str(tmp_path / "prompt")).fingerprint

    clean = fingerprint(b"{{ question }}\n{{ options }}")
    assert fingerprint(b"{{ question }}\r\n{{ options }}\r\n") == clean != fingerprint(b"{{ question }} {{ options }}")


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{question} {options}", "never shows the question"),
        ("{{ question }} {{ options }} {% if last_turn %}{{ answer }}{% endif %}", "'answer' is undefined"),
        ("{{ question }}\n{{ options ", "line 2"),
        ("{{ question.__class__.__mro__ }}", "unsafe"),
        ("{% block usr %}{% endblock %}", "block 'usr'"),
    ],
)
def test_a_faulty_template_is_refused_before_any_request(play, tmp_path, template, complaint):
    (tmp_path / "prompt").write_text(template)
    with pytest.raises(SateGymError, match=complaint):
        play(Listening(), prompt=tmp_path / "prompt", last_turn=True)
