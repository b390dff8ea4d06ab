"""Models like Qwen3-VL's: the Instruct ones avoid `<think>`, and the Thinking ones have it opened for them."""

import shutil

import pytest
import torch
from tiny_models import chat_template
from train_grpo_helpers import EASY

from sate_agents import Message, Request, load_config, read_reply
from sate_agents.chat import ChatModel
from sate_agents.models.local.model import LocalModel
from sate_agents.sate.prompts import Prompt
from sate_gym.core.errors import SettingError
from train_grpo import load_recipe
from train_grpo.data import open_data
from train_grpo.forward.log_probs import scorer_for
from train_grpo.sampling.sampler import Sampler
from train_grpo.sate.demonstrations import open_demonstrations
from train_grpo.sate.single_turn import format_reward
from train_grpo.warm_start.supervised import reply_tokens

INSTRUCT = chat_template("<|vision_start|><|image_pad|><|vision_end|>")
GENERATED = {"data": "generated:easy/train", **EASY}


@pytest.fixture(scope="module")
def opened(tiny, tmp_path_factory):
    """Loads the tiny Qwen3-VL with a chat template."""
    folder = shutil.copytree(tiny("qwen3_vl"), tmp_path_factory.mktemp("thinking") / "model")

    def load(template, **settings):
        (folder / "chat_template.jinja").write_text(template)
        return LocalModel(str(folder), load_config(device="cpu", dtype="float32", **settings))

    return load


class Saying(ChatModel):
    def __init__(self, text, formatter=None):
        self.text, self.formatter = text, formatter

    def reply(self, request):
        self.told = "".join(message.text for message in request.messages)
        return self.text


def first_episode(recipe, model):
    questions = open_data(recipe).training
    questions.play_with(model)
    return questions.play([questions.indices[0] if questions.indices else 0], [0])[0]


@pytest.mark.parametrize("rows", [False, True])
def test_the_recipe_asks_for_a_tag_that_the_model_writes_and_pays_for_it(exported, rows):
    recipe = load_recipe("qwen3-vl", method="single-turn", **GENERATED | ({"data": exported} if rows else {}))
    episode = first_episode(recipe, model := Saying("<thinking>In sight.</thinking>\n\\boxed{A}"))
    assert episode.rewards["format"] == 1 and "between <thinking> and </thinking>" in model.told
    assert (
        "think>" not in model.told and Prompt("think").fingerprint != Prompt("think", think_tag="thinking").fingerprint
    )


def test_demonstrations_teach_the_tag_that_is_asked_for(exported):
    request, reply = next(
        iter(open_demonstrations(load_recipe("qwen3-vl", demonstrations=exported, **GENERATED)).turns(0))
    )
    assert "<thinking>" in request.messages[-1].text and reply.startswith("<thinking>") and format_reward(reply, True)


def test_a_format_reward_that_cannot_be_earned_is_refused(opened):
    formatter = opened(INSTRUCT).formatter
    formatter.tokenizer.add_tokens(["<think>", "</think>"])
    with pytest.raises(SettingError, match="think_tag=thinking"):
        first_episode(load_recipe("paper", **GENERATED), Saying("A", formatter))
    for cure in ({"think_tag": "thinking"}, {"format_weight": 0}):
        assert first_episode(load_recipe("paper", **GENERATED, **cure), Saying("A", formatter)).rewards["format"] == 0


def test_a_thought_that_the_template_opens_earns_the_format_reward_once_it_is_closed(opened):
    formatter, recipe = opened(INSTRUCT + "<think>\n").formatter, load_recipe("paper", **GENERATED)
    formatter.tokenizer.add_tokens(["<think>", "</think>"])
    replies = ("Seen.\n</think>\n\n\\boxed{A}", "Seen. \\boxed{A}", "<think>Seen.</think>\\boxed{A}")
    assert [first_episode(recipe, Saying(reply, formatter)).rewards["format"] for reply in replies] == [1, 0, 0]
    assert format_reward(replies[0], True) == 0 and format_reward("Seen.</think>A", False, "<think>") == 1
    taught = formatter.tokenizer.decode(reply_tokens(formatter, "<think>Seen.</think>\n\\boxed{A}"))
    assert taught == replies[0] + "<|im_end|>"


def test_a_box_in_an_unfinished_thought_is_no_action_in_training_either(opened):
    text, asked = "\\boxed{A} or", [Message("user", ("?",))]
    model = opened(INSTRUCT + "<think>\n", max_tokens=len(text))
    tokens = model.formatter.tokenizer.encode(text * 2)
    model.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(tokens.pop(0)), 99))
    sampler = Sampler(model.model, scorer_for(model.model, model.formatter), load_config(max_tokens=len(text)))
    sampler.submit(Request(asked))
    ((_, trained),), evaluated = sampler.collect(), model.reply(Request(asked))
    assert (trained.text, trained.status) == (evaluated.text, evaluated.status) == ("<think>" + text, "cut_off")
    assert read_reply(trained.text, {}, cut_off=True) is None and read_reply(text, {}, cut_off=True) == "A"
