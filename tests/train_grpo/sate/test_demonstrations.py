"""Files of SATE episodes to imitate."""

import json
import re
import shutil

import pytest
from train_grpo_helpers import EASY, halls

from sate_gym.core.errors import DataError
from train_grpo import load_recipe
from train_grpo.data import open_data
from train_grpo.sate.demonstrations import open_demonstrations
from train_grpo.warm_start import plan_warm_start

HALLS = halls("real", 10)


def test_the_oracle_gives_reasons_and_keeps_out_of_the_scenes_that_are_validated_on():
    recipe = load_recipe("multi-turn", data=HALLS, demonstrations=f"py:{__file__}:HALLS", image_size="64x36")
    taught = plan_warm_start(recipe, data := open_data(recipe))
    assert {taught.shown.scene(number) for number in taught.numbers} == data.training.scenes() != set()
    assert len(taught.numbers) == 9
    assert [reply for _, reply in taught.shown.turns(0)][-1].endswith("is: Yes</think>\n\\boxed{A}")


def test_demonstrations_read_the_same_however_they_were_saved(exported, tmp_path):
    clean = open_demonstrations(load_recipe("multi-turn", demonstrations=exported, **EASY))
    folder = shutil.copytree(exported / "train", tmp_path / "train")
    records = [json.loads(line) for line in (folder / "demonstrations.jsonl").read_text().splitlines()]
    for record in records:
        record["num_views"] = "4"
        for turn in record["turns"]:
            turn.update(action=turn["action"].lower(), image_path=turn["image_path"].replace("/", "\\"))
    (folder / "list.json").write_bytes(json.dumps(records).encode("utf-16"))
    assert (
        open_demonstrations(load_recipe("multi-turn", demonstrations=folder / "list.json")).fingerprint
        == clean.fingerprint
    )
    number = next(number for number, episode in enumerate(clean.episodes) if len(episode.turns) == 2)
    (_, move), (request, _) = clean.turns(number)
    assert re.fullmatch(r"<think>.+ move (left.</think>\n.boxed\{X|right.</think>\n.boxed\{Y)\}", move)
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "user"]

    records[0]["turns"][-1]["action"] = "X"
    records[1]["turns"][0]["image_path"] = "gone.jpg"
    records[2]["format"] = 2
    (folder / "list.json").write_text(json.dumps([*records, 7]))
    with pytest.raises(DataError) as refused:
        open_demonstrations(load_recipe("multi-turn", demonstrations=folder / "list.json"))
    assert [problem.split(":")[0] for problem in refused.value.problems] == [f"record {n}" for n in (1, 2, 3, 9)]
