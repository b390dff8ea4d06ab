import csv
import io
import json
import re
import shutil

import pytest
from published import PROMPTS, take_for_published, write_bench
from train_grpo_helpers import weights

from sate_agents import ChatModel
from sate_gym import DataError, Run
from train_grpo import dry_run, load_recipe
from train_grpo.data import open_data

OPTIONS = {"A": "Yes", "B": "Move and explore more views.", "C": "No"}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # between runs, it would go through all that other tests have loaded
    take_for_published(monkeypatch)
    root = write_bench(tmp_path / "bench")
    shutil.copytree(root / "benchmark/images", root / "train/images")
    for scene, split in enumerate(("train", "val")):
        row = {"dataset": "M3GYM", "type": "active", "question_name": "Human Existence", "options": OPTIONS}
        pictures = [f"images/Studio/take{scene}/0/view_{1 + scene + 2 * n}.png" for n in range(2)]
        rows = [row | {"index": n, "question": "Who?", "answer": "B", "image_path": p} for n, p in enumerate(pictures)]
        (root / f"train/{split}.json").write_text(json.dumps(rows))
    return root


def test_the_paper_recipe_asks_in_the_authors_training_words(bench):
    class Listening(ChatModel):
        def reply(self, request):
            self.told = [message.text for message in request.messages]
            return r"<think>a wall</think> So a move: \boxed{B}"

    rows = open_data(load_recipe("paper", data=bench, image_size="64x36")).training
    rows.play_with(model := Listening())
    (played,) = rows.play(rows.indices[:1], [0])
    assert model.told == [
        "One camera is all you get. Muse in <think></think>, then \\boxed{LETTER}.",
        "Who?\nA) Yes\nB) Move and explore more views.\nC) No\nBox one of A, B, C.",
    ]
    assert played.rewards["accuracy"] == 1
    shutil.rmtree(bench / "prompts")
    with pytest.raises(DataError, match="data download --part prompts"):
        open_data(load_recipe("paper", data=bench))
    assert load_recipe("paper", data="generated:easy/train").prompt == "think"
    assert load_recipe("paper", data=bench, prompt=PROMPTS).reasons


def test_the_plan_says_which_validation_chooses_and_which_part_of_the_data_is_missing(bench, tiny):
    small = {"model": tiny("qwen2_5_vl"), "device": "cpu", "image_size": "56x56", "max_tokens": 2, "max_turns": 2}
    plan = dry_run("paper", data=bench, **small)
    assert re.search(r"generated:\S+ .*only to watch\n.*val\.json .*to choose the best checkpoint", plan)
    shutil.rmtree(bench / "train")
    with pytest.raises(DataError, match=r"not for training.*data download --part train` fetches\.$"):
        dry_run("paper", data=bench, **small)


@pytest.mark.filterwarnings("ignore::sate_gym.SateGymWarning")  # a random model's replies cannot be read
def test_a_grid_trains_for_each_action_reward_and_evaluates_as_the_paper_does(bench, tiny, tmp_path, cli):
    (tmp_path / "brief.yaml").write_text("max_tokens: 2\nmodel_image_size: 56\nmax_turns: 2")
    brief = "device=cpu steps=1 batch_size=2 group_size=2 accumulation=1 max_tokens=2 image_size=56x56 report_to=none"
    settings = [
        word for one in [*brief.split(), "val_questions=1", f"model={tiny('qwen2_5_vl')}"] for word in ("--set", one)
    ]
    common = "--data", bench, "--limit", 1, "--config", tmp_path / "brief.yaml", "--out", (out := tmp_path / "out")
    base = "--policy", f"hf:{tiny('qwen2_5_vl')}"
    status, _, said = cli("grid", "--recipe", "paper", "--vary", "action_weight=0.05,1.4", *base, *settings, *common)
    assert status == 0, said

    best = sorted(out.glob("trainings/*/best"))[0]
    adapted = {(".visual." in name, name.split(".")[-3]) for name in weights(best)}
    mlp = ("gate_proj", "up_proj", "down_proj")
    assert adapted == {(True, name) for name in mlp} | {
        (False, name) for name in (*mlp, *(f"{x}_proj" for x in "qkvo"))
    }
    manifest = Run(sorted(out.glob("paper_*"))[0]).manifest
    assert (manifest.policy_settings["prompt"], manifest.env_settings["image_size"]) == ("paper-grpo", [1280, 720])
    assert manifest.departures == ["token limit: 2, not 4096", "model_image_size: 56, where the paper sets none"]

    rows = list(csv.DictReader(io.StringIO(cli("leaderboard", out, "--by", "action_weight", "--format", "csv")[1])))
    assert {row["table"] for row in rows} == {"1"}
    assert sorted(row["train.action_weight"] for row in rows) == ["", "0.05", "1.4"]
    assert len({row["model"] for row in rows}) == 2
