"""Files of SATE episodes to imitate."""

import json
import shutil

import pytest
from train_grpo_helpers import EASY

from sate_gym.core.errors import DataError
from train_grpo import load_recipe
from train_grpo.sate.demonstrations import open_demonstrations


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
    assert move in ("<think></think>\n\\boxed{X}", "<think></think>\n\\boxed{Y}")
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "user"]

    records[0]["turns"][-1]["action"] = "X"
    records[1]["turns"][0]["image_path"] = "gone.jpg"
    records[2]["format"] = 2
    (folder / "list.json").write_text(json.dumps([*records, 7]))
    with pytest.raises(DataError) as refused:
        open_demonstrations(load_recipe("multi-turn", demonstrations=folder / "list.json"))
    assert [problem.split(":")[0] for problem in refused.value.problems] == [f"record {n}" for n in (1, 2, 3, 9)]
