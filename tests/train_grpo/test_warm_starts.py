"""What the warm starts teach, and the yardstick that a training is judged by."""

import json

import pytest
from scripted_clip import ENV, Saying, write_clip

from sate_agents import ChatModel, Reply, evaluate, load_config, make_policy
from sate_agents.svag.track_policy import TrackPolicy
from sate_gym import Run
from sate_gym.core.errors import DataError
from train_grpo import train, warm_checkpoints
from train_grpo.data import open_data
from train_grpo.svag_demonstrations import SvagDemonstrations
from train_grpo.walks import Walks
from train_grpo.warm_start import Answering
from train_grpo.yardstick import Asked, EveryFixedCount, against_best, rewards_by_count

SEARCH = {"data": "generated:search/train", "max_turns": 8, "warm_start": "answering"}


def test_walks_teach_the_answer_and_one_chance_of_moving_whatever_was_seen(small):
    recipe = small(**SEARCH)
    walks = Walks(recipe, open_data(recipe).training)
    turns = [turn for number in range(30) for turn in walks.targets(number, 1.0) if "X" in turn.request.letters]
    assert {max(turn.answers) for turn in turns} == {1, 0.25}
    assert {turn.actions[2] for turn in turns} == {0.25}


def test_an_interrupted_warm_start_goes_on_to_the_same_weights(small, tmp_path, monkeypatch):
    recipe, loss, taken = (
        small(**SEARCH | {"max_turns": 2}, warm_steps=4, warm_batch_size=1, steps=0),
        Answering.loss,
        [],
    )
    whole = train(recipe, tmp_path / "whole")

    def interrupted_once(self, model, scorer, numbers, progress):
        taken.append(progress)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return loss(self, model, scorer, numbers, progress)

    monkeypatch.setattr(warm_checkpoints, "EVERY_SECONDS", 0)
    monkeypatch.setattr(Answering, "loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "out")
    with pytest.raises(DataError, match="other settings"):
        train(recipe, tmp_path / "out", warm_steps=5)
    (tmp_path / "out/warm_start.partial/checkpoint-3").mkdir()  # as if it had stopped while writing one
    resumed = train(recipe, tmp_path / "out")
    assert taken[6:] == [0.5, 0.5, 0.75, 0.75] and not (tmp_path / "out/warm_start.partial").exists()
    assert (resumed / "adapter_model.safetensors").read_bytes() == (whole / "adapter_model.safetensors").read_bytes()


class Counting(ChatModel):
    """Its letter depends on how many views it has seen, and on the question."""

    def reply(self, request):
        letters = [letter for letter in request.letters if letter in "ABCDE"]
        return Reply(letters[(len(request.messages) // 2 + len(request.messages[-1].text)) % len(letters)])


def test_one_run_gives_what_a_run_with_each_number_of_views_would(tmp_path):
    options = {"data": "generated:search/val", "limit": 20, "image_size": "64x36", "progress": False}
    every = EveryFixedCount(make_policy(Counting(), config=load_config(decoding="choose")), 4)
    by_count = rewards_by_count(Run(evaluate(every, out=tmp_path / "all", **options).folder))
    for count, rewards in enumerate(by_count, 1):
        run = Run(
            evaluate(Counting(), out=tmp_path / str(count), fixed_views=count, decoding="choose", **options).folder
        )
        assert rewards == pytest.approx({episode.index: episode.reward for episode in run.episodes()})
    assert len(by_count) == 4 and len({tuple(rewards.values()) for rewards in by_count}) == 4


def test_a_fixed_habit_does_not_beat_itself():
    asked = {index: Asked("task", index) for index in range(200)}
    by_count = [{index: 0.9 * (index % 3 == 0) for index in asked}, {index: 0.8 * (index % 3 < 2) for index in asked}]
    habit = against_best(by_count[1], by_count, asked)
    assert (habit["views"], habit["difference"]) == (2, 0) and habit["interval"][0] < 0
    choosing = against_best({index: (0.9, 0.8, 0.7)[index % 3] for index in asked}, by_count, asked)
    assert choosing["difference"] == pytest.approx(0.8 - 0.8 * 2 / 3, abs=0.01) and choosing["interval"][0] > 0.15


def test_a_comparison_holds_each_models_own_fixed_views(small, tmp_path):
    best = train(small(**SEARCH | {"max_turns": 3}, warm_steps=2, steps=1, compare_questions=6), tmp_path / "out")
    comparison = json.loads((tmp_path / "out/comparison.json").read_text())
    fixed, options = comparison["trained_greedy"]["own_fixed"], {"limit": 6, "dtype": "float32", "progress": False}
    again = evaluate(
        f"hf:{best}", data="generated:search/test", fixed_views=fixed["views"], out=tmp_path / "run", **options
    )
    assert comparison["held_out"] and again.metrics["avg_reward"] == pytest.approx(fixed["avg_reward"])
    assert fixed["difference"] == pytest.approx(comparison["trained_greedy"]["avg_reward"] - fixed["avg_reward"])


@pytest.mark.parametrize("box_format", ["auto", "yxyx-1000"])
def test_the_taught_grounding_scores_as_the_truth(small, tmp_path, box_format):
    clip, shown = write_clip(tmp_path / "clip"), {"num_frames": 8, "image_size": "300x180", "box_format": box_format}
    shown_to = SvagDemonstrations(small("svag", decoding="generate", prompt="plain", demonstrations=clip, **shown))
    replies = [reply for number in shown_to.episodes for _, reply in shown_to.turns(number)]
    result = evaluate(Saying(*replies), ENV, clip, out=tmp_path / "run", progress=False, **shown)
    assert result.metrics["strict"]["overall"]["m-HIoU"] > 97


def test_a_judge_is_taught_the_requests_that_it_will_get(small, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    clip, shown = write_clip(tmp_path / "clip"), {"num_frames": 4, "image_size": "150x90"}
    tracks, taught = str(clip.parent / "tracks"), {"demonstrations": clip, "demonstrate": "judge", "steps": 0}
    recipe = small("svag", decoding="generate", prompt="plain", judge_tracks=tracks, **taught, **shown)
    lessons = [lesson for number in range(4) for lesson in SvagDemonstrations(recipe).turns(number)]
    model = Saying("No.")
    evaluate(TrackPolicy(model, load_config(tracks=tracks)), ENV, clip, out=tmp_path / "run", progress=False, **shown)

    def content(request):
        return [(message.text, [picture.digest for picture in message.pictures]) for message in request.messages]

    assert all(content(request) in map(content, model.requests) for request, _ in lessons)
    assert [json.loads(reply)["objects"][0]["score"] for _, reply in lessons] == [1, 0, 1, 0]
