"""How SATE is trained on."""

from collections.abc import Hashable, Iterator
from typing import Any

from sate_agents.policy import Episode
from sate_agents.sate.seek import LOCAL_ASKING
from sate_gym.runs.benchmark import Benchmark
from sate_gym.sate.records import Action
from train_grpo.config import Recipe
from train_grpo.rules import TrainingRules
from train_grpo.sate.prompts import with_prompts
from train_grpo.sate.single_turn import first_prompt, open_single_turn
from train_grpo.training_sets import TrainingSet

_WITH_FROZEN_ANSWERER: dict[str, list[Any]] = {
    **{name: [own] for name, own in LOCAL_ASKING.items()},
    "method": ["multi-turn"],
    "train_parts": [["language"]],
    "demonstrations": [None],
    "warm_start": [None, "judging"],
}


class ActiveRules(TrainingRules):
    takes_recipes_data, training_data = True, "generated:lifelike/train"
    undeclared_data = (
        "it declares no split, so it may hold SATE-Bench's evaluation questions, which their licence keeps out of "
        'training. Give each record of your own a "split", or use `sate-gym data episodes` or generated:lifelike/train.'
    )

    def completed(self, recipe: Recipe) -> Recipe:
        if recipe.frozen_answerer:  # whatever a built-in recipe says
            chosen = recipe.replace().unused()
            recipe = recipe.updated({name: own for name, own in LOCAL_ASKING.items() if name not in chosen}, quiet=True)
        return with_prompts(recipe)

    def conflicts(self, recipe: Recipe) -> Iterator[str]:
        if recipe.frozen_answerer:
            for name, own in _WITH_FROZEN_ANSWERER.items():
                if getattr(recipe, name) not in own:
                    yield f"frozen_answerer cannot be trained with {name}={getattr(recipe, name)}. Change one of them."
            if not recipe.lora_rank or recipe.max_turns == 1:
                yield "frozen_answerer trains an adapter's moves. Set a lora_rank above 0, and max_turns above 1."
        elif recipe.warm_start == "judging":
            yield "warm_start=judging teaches the judge of frozen_answerer=true. Set that, or another warm start."
        if recipe.decoding == "choose" and recipe.prompt.lower() == "think":
            yield "decoding=choose leaves no room for the reasoning that the think prompt asks for. Set prompt=letter."
        if recipe.method == "single-turn" and recipe.reach == 2:
            yield "The single-turn reward knows only the moves X and Y. Leave reach out, or set method=multi-turn."

    def asks_for_reasoning(self, recipe: Recipe) -> bool:
        """By what the model is told, since a template may extend either style and override any part of it."""
        told = first_prompt(recipe)
        return f"<{recipe.think_tag}>" in told or "\\boxed" in told

    def scene(self, benchmark: Benchmark, index: int) -> Hashable:
        question = benchmark.labels(index)
        return question.dataset, question.scene

    def going_on(self, recipe: Recipe, episode: Episode) -> Action | None:
        if recipe.frozen_answerer:  # it goes round the ring once, at most
            return None
        return next((move for move in (Action.LEFT, Action.RIGHT) if episode.info["action_mask"][move]), None)

    def text_length(self, benchmark: Benchmark, index: int) -> int:
        question = benchmark.labels(index)
        return len(question.text) + sum(map(len, question.options))

    def single_turn(self, recipe: Recipe, data: Any) -> TrainingSet:
        return open_single_turn(recipe, data)


class PassiveRules(ActiveRules):
    def conflicts(self, recipe: Recipe) -> Iterator[str]:
        yield "SATE-Passive-v0 has no views to seek. Train on SATE-Active-v0."
