"""Training with the user's own rewards, wrappers, data and environment."""

import json
import math
import runpy
import shlex
from collections import Counter
from pathlib import Path

import gymnasium as gym
import msgspec
import pytest
from PIL import Image

from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError
from sate_gym.sate.records import Evidence, Question
from sate_gym.sate.source import QuestionList
from train_grpo import Recipe, load_recipe, train
from train_grpo.advice import unused_settings
from train_grpo.data import open_data

EXAMPLES = Path(__file__).parents[2] / "examples"


def halls(name, count, split="train", first=0, evidence=((2,),)):
    common = {"dataset": "Mine", "task": "Colour", "text": "Red?", "options": ("Yes", "No"), "answer": "A"}
    known = {"num_views": 3, "shown_views": (1,), "evidence": evidence and Evidence(sufficient=evidence)}
    questions = [Question(index=n, scene=f"hall {first + n}", **common, **known) for n in range(count)]
    return QuestionList(name, questions, lambda _, view: Image.new("RGB", (64, 36), (80 * view, 0, 0)), split=split)


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def test_a_recipe_checks_its_values_and_takes_evaluation_s():
    with pytest.raises(SettingError, match="choose from multi-turn, single-turn"):
        Recipe(method="nope")
    recipe = Recipe(image_size="64x36", play={"decoding": "generate"}, temperature=0.5)
    assert recipe.play == {"image_size": (64, 36), "decoding": "generate"}
    assert (recipe.config.image_size, recipe.config.temperature, recipe.temperature) == ((64, 36), 0.0, 0.5)


def test_a_setting_that_nothing_uses_is_named():
    recipe = load_recipe("multi-turn", action_weight=0.9, lora_rank=0, lora_alpha=8, box_format="xyxy-1000", kl_beta=1)
    named = {name for message in unused_settings(recipe) for name in recipe.given if f"uses {name}" in message}
    assert named == {"action_weight", "lora_alpha", "box_format"}
    assert not list(unused_settings(load_recipe("paper", method="multi-turn")))


@pytest.mark.parametrize("method", ["multi-turn", "single-turn"])
def test_a_reward_sees_the_finished_episode_and_is_logged_apart(small, curves, tmp_path, method):
    seen = []

    def looked(episode):
        seen.append((episode.reward, episode.infos[-1]["correct"], episode.labels.answer, episode.decisions[-1]))
        return len(episode.decisions)

    wrappers = [Doubled] * (method == "multi-turn")
    train(small(method=method, steps=1), tmp_path, rewards=[(looked, 0.5), lambda _: 1], wrappers=wrappers)
    assert len(seen) == 4 + 8 + 4 and any(correct for _, correct, *_ in seen)
    assert all(correct == (decision.reply == answer) for _, correct, answer, decision in seen if wrappers)
    log = curves(tmp_path)
    for entry, prefix in (log["training"][0], ""), (log["validation"][-1], "eval_"):
        own, steps = entry[f"{prefix}reward"], entry[f"{prefix}steps"]
        assert entry[f"{prefix}rewards/looked/mean"] == steps and entry[f"{prefix}rewards/lambda/mean"] == 1
        assert entry[f"{prefix}shaped_reward"] == pytest.approx(own * (1 + len(wrappers)) + 0.5 * steps + 1)
    assert log["training"][0]["reward"] * (1 + len(wrappers)) == pytest.approx(sum(one[0] for one in seen[4:12]) / 8)

    with pytest.raises(DataError, match=r"rewards was .*@0\.5.* and is now .*@1"):
        train(small(method=method, steps=1), tmp_path, rewards=[looked, lambda _: 1], wrappers=wrappers)


def test_a_reward_that_keeps_a_count_can_resume_and_another_wrapper_cannot(small, tmp_path, capsys):
    class Counting:
        calls = 0

        def __call__(self, episode):
            self.calls += 1
            return 0.0

    reward = Counting()
    for _ in range(2):
        train(small(steps=1), tmp_path, rewards=reward)
    assert reward.calls == 16 and "had finished" in capsys.readouterr().err
    with pytest.raises(DataError, match="wrappers was None"):
        train(small(steps=1), tmp_path, rewards=reward, wrappers=Doubled)


@pytest.mark.parametrize("value", [math.nan, -math.inf, None, "1", 1e300])
def test_a_reward_that_is_no_number_stops_training(small, tmp_path, value):
    with pytest.raises(SateGymError, match="the reward lambda is"):
        train(small(), tmp_path, rewards=[lambda _: value])
    assert not (tmp_path / "best").exists()


def test_an_exception_in_a_reward_or_a_nan_from_a_wrapper_stops_training(small, tmp_path):
    with pytest.raises(ZeroDivisionError, match="the reward lambda raised this"):
        train(small(), tmp_path, rewards=[lambda _: 1 / 0])
    with pytest.raises(SateGymError, match="the reward environment is nan"):
        train(small(), tmp_path, wrappers=[lambda env: gym.wrappers.TransformReward(env, lambda _: math.nan)])


def test_a_mixture_keeps_its_weights_and_each_part_its_epochs():
    data = [(halls("few", 3), 2), halls("many", 7, first=10), "generated:easy/train"]
    mixture = open_data(load_recipe("multi-turn", data=data, val_data=halls("held", 2, "val", 50))).training
    drawn = [divmod(mixture.drawn(draw), 3) for draw in range(84)]
    assert Counter(part for _, part in drawn) == {0: 42, 1: 21, 2: 21}
    few, many, endless = ([own for own, part in drawn if part == number] for number in range(3))
    for own, size in (few, 3), (many, 7):
        epochs = [tuple(own[at : at + size]) for at in range(0, len(own), size)]
        assert all(sorted(epoch) == list(range(size)) for epoch in epochs) and len(set(epochs)) > 1
    assert len(set(endless)) == 21 and divmod(mixture.drawn(5), 3) == drawn[5]


def test_the_draws_of_one_source_are_those_of_the_first_release():
    endless = open_data(load_recipe("multi-turn", data="generated:easy/train", seed=3)).training
    finite = open_data(load_recipe("multi-turn", data=halls("some", 5), seed=3)).training
    assert [endless.drawn(draw) for draw in range(2)] == [617367815181490, 529703631530554]
    assert [finite.drawn(draw) for draw in range(10)] == [4, 2, 1, 3, 0, 3, 1, 4, 0, 2]


def test_references_and_a_registered_id_work_from_a_file_and_the_command_line(small, curves, tmp_path, cli):
    (tmp_path / "own_parts.py").write_text(
        "import gymnasium as gym\n"
        "def make(**arguments):\n"
        "    return gym.wrappers.TransformReward(gym.make('SATE-Active-v0', **arguments), lambda r: 3 * r)\n"
        "def bonus(episode, size=1):\n"
        "    return size\n"
        "gym.register('Tripled-v0', make)\n"
    )
    own = {"env": "py:own_parts.py:Tripled-v0", "rewards": ["py:own_parts.py:bonus?size=4@0.5"]}
    (tmp_path / "recipe.json").write_text(json.dumps(small(steps=1).flat() | own))
    data = "--data", "generated:easy/train@3", "--data", "generated:normal/train"
    wrapper = f"py:{EXAMPLES}/custom_reward.py:RevisitPenalty?cost=0"
    status, _, error = cli(
        "train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out", *data, "--wrapper", wrapper
    )
    assert status == 0, error
    last = curves(tmp_path / "out")["validation"][-1]
    assert last["eval_shaped_reward"] == pytest.approx(3 * last["eval_reward"] + 2)
    facts = json.loads((tmp_path / "out/best/trained_on.json").read_text())["facts"]
    assert [entry.split()[0].split(":")[-1] for entry in facts["wrappers"]] == ["Tripled-v0", "RevisitPenalty?cost=0"]
    assert len(facts["training_data"].split(" + ")) == 2


def test_the_example_of_a_custom_reward_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["custom_reward.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "custom_reward.py"), run_name="__main__")
    figures = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    own, shaped, seen = map(float, figures.values())
    assert 0 < seen <= 1 and own < shaped <= own + 0.3 * seen + 1e-3


def test_a_third_environment_trains_under_a_built_in_recipe(tiny, curves, tmp_path, cli):
    brief = {"steps": 1, "batch_size": 4, "accumulation": 1, "group_size": 4, "val_questions": 3, "max_tokens": 3}
    env = f"py:{EXAMPLES}/toy_environment.py:Doors-v0"
    recipe = load_recipe("multi-turn", env=env, model=tiny("idefics3"), device="cpu", report_to="none", **brief)
    data = open_data(recipe)
    assert (data.training.summary.name, data.validation.summary.name) == ("train", "val")
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    status, _, error = cli("train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out")
    assert status == 0 and curves(tmp_path / "out")["training"][0]["rollout_gap"] < 1e-4
    command = shlex.split(error.partition("Run it with: sate-gym")[2].splitlines()[0])
    assert cli(*command, "--limit", 2, "--out", tmp_path / "run")[0] == 0


def test_declared_splits_need_no_flag_and_shared_scenes_are_pointed_out(small, tmp_path):
    own = {"data": halls("taught", 4), "val_data": halls("held", 4, "val", first=3), "steps": 1}
    with pytest.warns(SateGymWarning, match="share 1 of the 4 scenes of held"):
        best = train(small(method="single-turn", **own), tmp_path)
    assert "share 1 of the 4" in json.loads((best / "trained_on.json").read_text())["cautions"][0]
    same = {"data": halls("taught", 4, None), "val_data": halls("taught", 4, None), "allow_evaluation_data": True}
    assert "share all their scenes" in open_data(small(**same)).cautions[0]
    with pytest.raises(DataError, match="declare their `evidence`"):
        open_data(small(method="single-turn", data=halls("bare", 2, evidence=None)))


def test_doubtful_choices_of_data_are_pointed_out():
    assert not open_data(load_recipe("multi-turn")).cautions
    (caution,) = open_data(load_recipe("multi-turn", data=halls("real", 2))).cautions
    assert "chosen on generated scenes (generated:normal/val)" in caution
    (caution,) = open_data(load_recipe("svag", data="generated:easy/val", val_data="generated:normal/val")).cautions
    assert "holds validation questions or queries" in caution


def test_real_episodes_are_mixed_with_generated_ones_and_validated_alone(tmp_path):
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        Image.new("RGB", (32, 18)).save(tmp_path / split / "view.jpg")
        record = {"index": 0, "scene": split, "question_name": "Colour", "question": "Red?", "answer": "A"}
        record |= {"options": {"A": "Yes", "B": "No"}, "image_paths": ["view.jpg"] * 2, "active_init_view": 1}
        (tmp_path / split / "spatial_active.json").write_bytes(msgspec.json.encode([record | {"split": split}]))
    recipe = load_recipe("real-episodes", data=tmp_path / "train", extra_data="generated:easy/train")
    data = open_data(recipe)
    assert [part.summary.generated for part in data.training.parts] == [False, True]
    assert Path(data.validation.summary.name).parent == tmp_path / "val" and not data.cautions


@pytest.mark.parametrize(
    ("template", "reasons"),
    [
        ('{% extends "letter.jinja" %}{% block system %}Be brief.{% endblock %}', False),
        ('{% extends "think.jinja" %}{% block system %}Be brief.{% endblock %}', True),
        ('{% extends "think.jinja" %}{% block instruction %}One letter.{% endblock %}', False),
    ],
)
def test_the_format_reward_asks_for_what_the_template_does(tmp_path, template, reasons):
    (tmp_path / "own.jinja").write_text(template)
    assert load_recipe("paper", prompt=tmp_path / "own.jinja").reasons == reasons


@pytest.mark.parametrize("style", ["think", "letter"])
def test_rows_are_told_when_to_explore(exported, style):
    from sate_agents.chat import ChatModel

    class Listening(ChatModel):
        def reply(self, request):
            self.told = request.messages[0].text
            return "A"

    rows = open_data(load_recipe("paper", data=exported, prompt=style)).training
    rows.play_with(model := Listening())
    rows.play(rows.indices[:1], [0])
    assert "when this view cannot settle the question" in model.told
