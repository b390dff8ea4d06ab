"""`choose_by=word` scores options by their own first tokens, in evaluation and in training alike."""

import numpy as np
import pytest
import torch

from sate_agents import Message, Picture, Request, load_config, make_model
from train_grpo import models, train
from train_grpo.forward.log_probs import scorer_for

ASKED = [Message("user", (Picture(np.full((36, 64, 3), 90, np.uint8)), "Which colour?"))]
BY_WORD = {"decoding": "choose", "choose_by": "word", "device": "cpu", "dtype": "float32"}


def probabilities_of(model, groups):
    """By hand: each group's share of the probability that the next token is one of their characters."""
    inputs = model.formatter.inputs([model.formatter.text(ASKED)], [ASKED[0].pictures])
    chances = model.model(**inputs).logits[0, -1].softmax(0).detach()
    totals = [chances[model.formatter.tokenizer.convert_tokens_to_ids(list(group))].sum().item() for group in groups]
    return [total / sum(totals) for total in totals]


@pytest.mark.parametrize(
    ("options", "groups", "details"),
    [
        ({"A": "Red", "B": "green"}, ["X", "Rr", "Gg"], {}),
        ({"A": "Red", "B": "Rose"}, ["X", "A", "B"], {"chosen_by": "letter"}),  # a token is a character here
        ({"A": "Red", "B": "X-ray"}, ["X", "A", "B"], {"chosen_by": "letter"}),
    ],
)
def test_evaluation_and_training_give_the_probabilities_of_the_words(small, tiny, options, groups, details):
    model = make_model(f"hf:{tiny('idefics3')}", load_config(**BY_WORD))
    wanted, reply = probabilities_of(model, groups), model.reply(Request(ASKED, "XAB", options=options))
    assert list(reply.probabilities.values()) == pytest.approx(wanted, abs=1e-5)
    assert (reply.text, reply.details) == ("XAB"[np.argmax(wanted)], details)

    trained, formatter = models.load(str(tiny("idefics3")), small(choose_by="word"), "cpu")
    scorer = scorer_for(models.bare(trained), formatter)
    with torch.no_grad():
        (row,) = scorer.choices(trained, [[scorer.choice(Request(ASKED, "XAB", options=options))]], 1.0).exp()
    assert [row[scorer.place(letter)].item() for letter in "XAB"] == pytest.approx(wanted, abs=1e-5)


def test_falling_back_on_letters_is_said_once(tiny, recwarn):
    model = make_model(f"hf:{tiny('idefics3')}", load_config(**BY_WORD))
    for second, said in ("green", 0), ("Rose", 1), ("Ruby", 1):
        model.reply(Request(ASKED, "XAB", options={"A": "Red", "B": second}))
        assert sum("begin alike" in str(warning.message) for warning in recwarn) == said


def test_a_checkpoint_plays_by_word_as_it_was_trained(small, tmp_path, curves):
    recipe = small(data="generated:search/train", choose_by="word", warm_start="answering", warm_steps=2, max_turns=8)
    best = train(recipe, tmp_path, steps=1, val_questions=2, log_every=1)
    assert max(entry["rollout_gap"] for entry in curves(tmp_path)["training"]) < 1e-4
    assert make_model(f"hf:{best}").settings["choose_by"] == "word"
