"""How SVAG is trained on."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from sate_agents.policy import Episode
from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.benchmark import Benchmark
from sate_gym.svag.actions import GroundingAction, look
from train_grpo.config import Recipe
from train_grpo.rules import TrainingRules


class GroundingRules(TrainingRules):
    """Data that declares no split is accepted, since the evaluation split comes without ground truth to reward."""

    takes_recipes_data = True

    def conflicts(self, recipe: Recipe) -> Iterator[str]:
        yield from super().conflicts(recipe)
        judging = recipe.demonstrations and recipe.demonstrate != "grounding"
        if recipe.compare_questions or recipe.warm_start:
            yield "For SVAG, leave out compare_questions and warm_start. Its warm start comes from demonstrations."
        if recipe.decoding == "choose" and not judging:
            yield "Only a judge can choose a letter. Leave decoding=choose out, or teach one with demonstrate=judge."
        if judging and recipe.steps:
            yield "GRPO plays direct grounding, which would undo a judge's warm start. Add --set steps=0."

    def going_on(self, recipe: Recipe, episode: Episode) -> GroundingAction | None:
        """Each look is at other frames."""
        looking = recipe.mode == "active" and episode.turn < episode.max_turns
        return look(1 + episode.turn, int(episode.observation["video_length"])) if looking else None

    def demonstrations(self, recipe: Recipe) -> Any:
        from train_grpo.svag.demonstrations import SvagDemonstrations

        return SvagDemonstrations(recipe)

    def playing(self, recipe: Recipe) -> list[str]:
        return ["track:" if recipe.demonstrations and recipe.demonstrate != "grounding" else ""]

    def about_files(self, setting: str) -> bool:
        return setting in ("videos", "video_info", "video_names", "datasets")

    def rewardable(self, benchmark: Benchmark) -> Sequence[int] | None:
        if benchmark.indices is None or benchmark.summary.generated:
            return benchmark.indices
        if fault := getattr(benchmark.env.source, "training_fault", ""):
            raise DataError(fault)
        if not (indices := [index for index in benchmark.indices if _has_ground_truth(benchmark, index)]):
            raise DataError(f"{benchmark.summary.name}: has no ground truth to reward. Give annotations with tracks.")
        return indices

    def scene(self, benchmark: Benchmark, index: int) -> Hashable:
        query = benchmark.labels(index)
        return query.dataset, query.video_name


def _has_ground_truth(benchmark: Benchmark, index: int) -> bool:
    try:
        return bool(benchmark.labels(index).has_boxes)
    except SettingError:  # its whole dataset has none
        return False
