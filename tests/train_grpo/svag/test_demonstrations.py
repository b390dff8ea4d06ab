"""What SVAG's warm starts teach."""

import json
import shlex

import pytest
from safetensors.torch import load_file
from scripted_clip import ENV, Saying, write_clip

from sate_agents import evaluate, load_config
from sate_agents.svag.selection.ranked import RankedPolicy
from train_grpo.svag.demonstrations import SvagDemonstrations

SVAG = {"prompt": "plain", "num_frames": 2, "max_turns": 1, "batch_size": 2, "accumulation": 1, "warm_steps": 2}


@pytest.mark.parametrize("box_format", ["auto", "yxyx-1000"])
def test_the_taught_grounding_scores_as_the_truth(small, tmp_path, box_format):
    clip, shown = write_clip(tmp_path / "clip"), {"num_frames": 8, "image_size": "300x180", "box_format": box_format}
    shown_to = SvagDemonstrations(small("svag", decoding="generate", prompt="plain", demonstrations=clip, **shown))
    replies = [reply for number in shown_to.episodes for _, reply in shown_to.turns(number)]
    result = evaluate(Saying(*replies), ENV, clip, out=tmp_path / "run", progress=False, **shown)
    assert result.metrics["strict"]["overall"]["m-HIoU"] > 97


def test_a_judge_is_taught_the_requests_that_it_will_get(small, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    clip, shown = write_clip(tmp_path / "clip"), {"num_frames": 8, "image_size": "150x90"}
    tracks, taught = str(clip.parent / "tracks"), {"demonstrations": clip, "demonstrate": "judge", "steps": 0}
    recipe = small("svag", decoding="generate", prompt="plain", judge_tracks=tracks, **taught, **shown)
    lessons = [lesson for number in range(4) for lesson in SvagDemonstrations(recipe).turns(number)]
    model = Saying("No.")
    policy = RankedPolicy(model, load_config(tracks=tracks, ranker="motion"))
    evaluate(policy, ENV, clip, out=tmp_path / "run", progress=False, **shown)

    def content(request):
        return [(message.text, [picture.digest for picture in message.pictures]) for message in request.messages]

    assert all(content(request) in map(content, model.requests) for request, _ in lessons)
    assert [json.loads(reply)["score"] for _, reply in lessons] == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("demonstrate", "decoding"),
    [("grounding", "generate"), ("judge", "choose")],
)
def test_an_svag_warm_start_ends_with_a_command_that_runs(small, tmp_path, cli, monkeypatch, demonstrate, decoding):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    taught = {"demonstrations": "generated:easy/train", "demonstrate": demonstrate, "decoding": decoding}
    recipe = small("svag", steps=int(demonstrate == "grounding"), group_size=2, val_questions=1, **SVAG | taught)
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    status, _, said = cli("train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out")
    adapter = load_file(tmp_path / "out/warm_start/adapter_model.safetensors")
    assert status == 0 and any(weight.any() for name, weight in adapter.items() if "lora_B" in name)
    command = shlex.split(said.partition("Run it with: sate-gym")[2].splitlines()[0])
    own_tracks = ["--set", "tracks=labels", "--set", "ranker=motion"] * (demonstrate != "grounding")
    assert cli(*command, *own_tracks, "--limit", 1, "--out", tmp_path / "run")[0] == 0
