"""`choose_by=word` and `text` score options by their own tokens, in evaluation and in training alike."""

import functools
import math

import numpy as np
import pytest
import torch

from sate_agents import Message, Picture, Request, load_config, make_model
from sate_agents.policy import CALLS
from train_grpo import models, train
from train_grpo.forward.log_probs import scorer_for
from train_grpo.sampling.sampler import Sampler

ASKED = [Message("user", (Picture(np.full((36, 64, 3), 90, np.uint8)), "Which colour?"))]
BY_WORD = {"decoding": "choose", "choose_by": "word", "device": "cpu", "dtype": "float32"}


def next_tokens(model, begun=""):
    """By hand, with no cache: the chance that each character comes next. A token is a character here."""
    inputs = model.formatter.inputs([model.formatter.text(ASKED) + begun], [ASKED[0].pictures])
    with torch.no_grad():
        chances = model.model(**inputs).logits[0, -1].double().softmax(0)
    return lambda characters: sum(chances[model.formatter.tokenizer.encode(one)[0]].item() for one in characters)


def by_first_token(model, options):
    totals = list(map(next_tokens(model), ["X", *({text[0].upper(), text[0].lower()} for text in options.values())]))
    return np.divide(totals, sum(totals))


def by_whole_text(model, options):
    forms = [[a + b + t[1:] for a in ("", " ") for b in {t[0].upper(), t[0].lower()}] for t in options.values()]
    every = [form for own in forms for form in own]
    after = functools.cache(lambda begun: next_tokens(model, begun))

    def chance(form):
        going_on = {other[len(form)] for other in every if other.startswith(form) and other != form}
        return math.prod(after(form[:at])(one) for at, one in enumerate(form)) * (1 - after(form)(going_on))

    whole = np.array([sum(map(chance, own)) for own in forms])
    totals = [after("")("X"), *(after("")({form[0] for form in every}) * whole / whole.sum())]
    return np.divide(totals, sum(totals))


@pytest.mark.parametrize(
    ("architecture", "settings", "options", "by_hand"),
    [
        ("idefics3", {}, {"A": "Red", "B": "green"}, by_first_token),
        ("idefics3", {}, {"A": "Red", "B": "Rod"}, by_whole_text),
        ("qwen2_5_vl", {}, {"A": "1", "B": "10"}, by_whole_text),
        ("idefics3", {"choose_by": "text"}, {"A": "Red", "B": "Tan"}, by_whole_text),
        ("idefics3", {"reuse": False}, {"A": "Red", "B": "Rose"}, by_whole_text),
    ],
)
def test_evaluation_and_training_give_the_probabilities_of_the_words(
    small, tiny, architecture, settings, options, by_hand
):
    model = make_model(f"hf:{tiny(architecture)}", load_config(**BY_WORD | settings))
    wanted, request = by_hand(model, options), Request(ASKED, "XAB", options=options)
    for reply in model.reply(request), model.reply(request):  # the second carries on from the first's KV cache
        assert list(reply.probabilities.values()) == pytest.approx(wanted, rel=1e-3)
        assert reply.text == "XAB"[np.argmax(wanted)]

    recipe = small(choose_by=settings.get("choose_by", "word"))
    trained, formatter = models.load(str(tiny(architecture)), recipe, "cpu")
    scorer = scorer_for(models.bare(trained), formatter, sharded="reuse" in settings)
    asked = [Request(ASKED, "XAB", options=own) for own in (options, {"A": "Up", "B": "Down"})]
    row, _ = scorer.choices(trained, [[scorer.choice(request)] for request in asked], 1.0)
    assert [row[scorer.place(letter)].exp().item() for letter in "XAB"] == pytest.approx(wanted, rel=1e-3)
    row[scorer.place("A")].backward()
    gradient = torch.cat([weight.grad.flatten() for weight in trained.parameters() if weight.grad is not None])
    assert gradient.isfinite().all() and gradient.any()

    Sampler(models.bare(trained), scorer, recipe.config).reply_many(asked)
    (call,) = asked[0].memo[CALLS]
    assert (
        call.log_probs == pytest.approx([row[call.tokens[0]].item()], abs=1e-4)
        and call.whole == scorer.choice(asked[0]).whole
    )


def test_a_checkpoint_plays_by_word_as_it_was_trained(small, tmp_path, curves):
    recipe = small(data="generated:search/train", choose_by="word", warm_start="answering", warm_steps=2, max_turns=8)
    best = train(recipe, tmp_path, steps=1, val_questions=2, log_every=1)
    assert max(entry["rollout_gap"] for entry in curves(tmp_path)["training"]) < 1e-4
    assert make_model(f"hf:{best}").settings["choose_by"] == "word"
