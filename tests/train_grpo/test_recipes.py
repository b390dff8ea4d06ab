"""Recipes, rewards, and the data that training accepts."""

import json
import shutil
from pathlib import Path

import pytest
from accelerate.commands.config.config_args import load_config_from_file
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import train_grpo
from sate_agents.chat import ChatModel
from sate_gym.core.errors import DataError, SateGymError, SettingError
from sate_gym.metrics.evidence import suffices
from train_grpo import history, load_recipe
from train_grpo.data import open_data
from train_grpo.demonstrations import Demonstrations
from train_grpo.recipe import Recipe, recipe_names
from train_grpo.rewards import format_reward

EASY = {"image_size": "64x36", "val_data": "generated:easy/val"}


def test_the_paper_recipe_has_the_published_settings():
    paper = load_recipe("paper")
    assert (paper.model, paper.config.image_size) == ("Qwen/Qwen2.5-VL-3B-Instruct", (640, 360))
    assert (paper.lora_rank, paper.lora_alpha, paper.lora_dropout) == (16, 16, 0.1)
    assert (paper.learning_rate, paper.steps, paper.warmup_steps, paper.kl_beta) == (1e-5, 300, 30, 0.005)
    assert (paper.batch_size, paper.accumulation, paper.group_size, paper.config.max_tokens) == (2, 16, 8, 2048)
    assert (paper.val_every, paper.patience, paper.vllm_memory) == (30, 3, 0.4)
    assert paper.reward_weights == {"accuracy": 1.0, "format": 0.5, "action": 0.2}


@pytest.mark.parametrize("name", recipe_names())
def test_a_recipe_survives_being_written_out(name, tmp_path):
    (tmp_path / "copy.json").write_text(json.dumps(load_recipe(name).flat()))
    assert load_recipe(tmp_path / "copy.json") == load_recipe(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_builds_on_a_base_and_overrides_win(tmp_path, encoding):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/own.jinja").write_text("{{ question }} {{ options }}")
    text = "Base: Paper\r\nLearning-Rate: 2e-5\r\nsteps: '7'\r\nloss: GRPO\r\nprompt: prompts\\own.jinja\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(tmp_path / "mine.yaml", steps=9, patience=None, max_tokens=None)
    assert (recipe.learning_rate, recipe.steps, recipe.loss, recipe.lora_dropout) == (2e-5, 9, "grpo", 0.1)
    assert (recipe.patience, recipe.config.max_tokens) == (None, None)
    assert recipe.prompt_file == tmp_path / "prompts/own.jinja"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"stepz": 3}, "did you mean steps"),
        ({"steps": -1}, "steps cannot be -1"),
        ({"learning_rate": "nan"}, "learning_rate cannot be"),
        ({"method": "both"}, "choose from multi-turn, single-turn"),
        ({"image_size": "big"}, "WIDTHxHEIGHT"),
        ({"base_url": "http://localhost"}, "no setting 'base_url'"),
        ({"decoding": "choose"}, "Set prompt=letter"),
        ({"vllm_url": "localhost:8000", "lora_rank": 0}, "handed an adapter"),
        ({"vllm_url": "ftp://localhost"}, "http://HOST:PORT"),
        ({"train_parts": "language,eyes"}, "train_parts cannot be"),
        ({"env": "sate-passive-v0"}, "no views to seek"),
        ({"model": "tiny"}, "Name a pretrained model"),
    ],
)
def test_bad_settings_are_explained(overrides, message):
    with pytest.raises(SettingError, match=message):
        load_recipe("multi-turn", **overrides)


def test_recipes_that_are_each_other_s_base_are_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("base: a.yaml")
    with pytest.raises(DataError, match="circle"):
        load_recipe(tmp_path / "a.yaml")


values = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@given(st.sampled_from(sorted(Recipe.declared)), values)
def test_any_value_is_taken_or_explained(name, value):
    try:
        assert name in load_recipe("multi-turn", **{name: value}).flat() or value is None
    except SateGymError as error:
        assert str(error)


def test_evaluation_questions_are_refused_unless_allowed(rings, exported, tmp_path):
    renamed = shutil.copytree(exported / "benchmark", tmp_path / "train")
    for data in (
        "generated:easy/test",
        "GENERATED:easy/TEST?seed=3",
        rings,
        (renamed / "spatial_active.json").rename(renamed / "t.json"),
    ):
        for role in ("data", "val_data"):
            with pytest.raises(SettingError, match="--allow-evaluation-data"):
                open_data(load_recipe("multi-turn", **{role: data}))
            assert open_data(load_recipe("multi-turn", allow_evaluation_data=True, **{role: data})).training
    with pytest.raises(SettingError, match="both trained and validated"):
        open_data(load_recipe("multi-turn", data="generated:easy/val"))
    with pytest.raises(SettingError, match="--allow-evaluation-data"):
        open_data(load_recipe("paper", data=exported / "benchmark/spatial_active.json"))


def test_rings_generated_for_training_are_gone_through_in_whole_epochs(tmp_path, cli):
    cli(
        "data",
        "generate",
        "--out",
        tmp_path,
        "--count",
        6,
        "--split",
        "train",
        "--level",
        "easy",
        "--image-size",
        "32x18",
    )
    questions = open_data(load_recipe("multi-turn", data=tmp_path)).training
    first, second = ([questions.drawn(draw) for draw in range(start, start + 6)] for start in (0, 6))
    assert sorted(first) == sorted(second) == list(range(6)) and first != second


class Saying(ChatModel):
    def __init__(self, text):
        self.text = text

    def reply(self, request):
        return self.text


def rewards_of(recipe, index, reply):
    questions = open_data(recipe).training
    questions.play_with(Saying(reply))
    return tuple(questions.play([index], [0])[0].rewards.values())


@pytest.mark.parametrize("paid_on", ["all", "active"])
def test_the_paper_s_reward_on_rows(exported, paid_on):
    recipe = load_recipe("paper", data=exported, action_reward_on=paid_on, **EASY)
    rows = {row["type"]: row for row in json.loads((exported / "train/train.json").read_text())}
    active, passive = rows["active"], rows["passive"]
    (explore,) = (letter for letter, text in passive["options"].items() if text.startswith("Move"))
    assert rewards_of(recipe, active["index"], f"<think>Hidden.</think>\\boxed{{{active['answer']}}}") == (1, 1, 1)
    assert rewards_of(recipe, passive["index"], f"The answer is {passive['answer']}.") == (1, 0, 0)
    assert rewards_of(recipe, passive["index"], f"<think></think>\\boxed{{{explore}}}") == (0, 1, paid_on == "all")
    assert rewards_of(recipe, active["index"], "Who knows") == (0, 0, 0)


def test_the_paper_s_reward_on_first_views():
    recipe = load_recipe("paper", data="generated:easy/train", prompt="letter", **EASY)
    questions = map(open_data(recipe).training.benchmark.labels, range(8))
    by_sight = {suffices(question.shown_views, question.evidence.sufficient): question for question in questions}
    hidden, in_view = by_sight[False], by_sight[True]
    assert [rewards_of(recipe, hidden.index, reply) for reply in ("Y", hidden.answer)] == [(1, 1, 1), (0, 1, 0)]
    assert [rewards_of(recipe, in_view.index, reply) for reply in ("X", in_view.answer)] == [(0, 1, 1), (1, 1, 0)]


@pytest.mark.parametrize(
    "reply",
    [
        "\\boxed{A}",
        "<think>a</think>A",
        "<think>a\\boxed{A}",
        "<think>a</think>\\boxed{A} or B",
        "<think></think></think>\\boxed{A}",
    ],
)
def test_a_reply_out_of_form_earns_no_format_reward(reply):
    assert format_reward(reply, reasons=True) == 0


@given(st.text(st.characters(exclude_characters="<")), st.sampled_from("ABCDEXY"))
def test_any_reasoning_in_form_earns_the_format_reward(thought, letter):
    assert format_reward(f"<think>{thought}</think>\n\\boxed{{{letter}}}", reasons=True) == 1


@given(st.lists(st.integers(0, 3), min_size=1))
def test_patience_counts_from_the_first_best(scores):
    log = [{"step": step, "eval_reward": score} for step, score in enumerate([9, *scores])]
    since = history.without_gain(log)
    assert scores[-since - 1] == max(scores) > max(scores[: -since - 1], default=-1)


def test_demonstrations_read_the_same_however_they_were_saved(exported, tmp_path):
    clean = Demonstrations(load_recipe("multi-turn", demonstrations=exported, **EASY))
    folder = shutil.copytree(exported / "train", tmp_path / "train")
    records = [json.loads(line) for line in (folder / "demonstrations.jsonl").read_text().splitlines()]
    for record in records:
        record["num_views"] = "4"
        for turn in record["turns"]:
            turn.update(action=turn["action"].lower(), image_path=turn["image_path"].replace("/", "\\"))
    (folder / "list.json").write_bytes(json.dumps(records).encode("utf-16"))
    assert (
        Demonstrations(load_recipe("multi-turn", demonstrations=folder / "list.json")).fingerprint == clean.fingerprint
    )
    number = next(number for number, episode in enumerate(clean.episodes) if len(episode.turns) == 2)
    (_, move), (request, _) = clean.turns(number)
    assert move in ("<think></think>\n\\boxed{X}", "<think></think>\n\\boxed{Y}")
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "user"]

    records[0]["turns"][-1]["action"] = "X"
    records[1]["turns"][0]["image_path"] = "gone.jpg"
    records[2]["format"] = 2
    (folder / "list.json").write_text(json.dumps([*records, 7]))
    with pytest.raises(DataError) as refused:
        Demonstrations(load_recipe("multi-turn", demonstrations=folder / "list.json"))
    assert [problem.split(":")[0] for problem in refused.value.problems] == [f"record {n}" for n in (1, 2, 3, 9)]


def test_accelerate_reads_the_shipped_configurations():
    files = sorted(Path(train_grpo.__file__).with_name("accelerate").glob("*.yaml"))
    read = [load_config_from_file(str(file)) for file in files]
    assert [(config.num_machines, config.num_processes) for config in read] == [(1, 8), (1, 4), (2, 16)]


def test_svag_files_are_trained_on_only_where_they_have_ground_truth(tmp_path):
    (tmp_path / "walk").mkdir()
    for number in (1, 2):
        Image.new("RGB", (32, 18)).save(tmp_path / f"walk/{number}.jpg")
    video = {"query": "Someone walks", "video_id": 1, "video_name": "walk", "video_length": 2}
    track = {"track_id": 1, "spatial": [[1, 1, 5, 5]] * 2, "temporal": [[1, 2]]}
    queries = [video | {"query_id": 1, "tracks": []}, video | {"query_id": 2, "query": "A dog", "tracks": [track]}]
    path = tmp_path / "queries.json"
    path.write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": queries}]}))
    assert open_data(load_recipe("svag", data=path)).training.indices == [1]
    path.write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": queries[:1]}]}))
    with pytest.raises(DataError, match="no ground truth"):
        open_data(load_recipe("svag", data=path))
