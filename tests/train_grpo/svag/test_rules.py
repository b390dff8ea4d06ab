"""GRPO on SVAG."""

import itertools
import json

import pytest
from PIL import Image
from train_grpo_helpers import learned

from sate_agents import evaluate
from sate_agents.chat import Reply
from sate_gym.core.errors import DataError
from train_grpo import load_recipe, train
from train_grpo.data import open_data
from train_grpo.folder import COMPLETE, MANIFEST, Folder
from train_grpo.sampling.sampler import Sampler


def test_svag_files_are_trained_on_only_where_they_have_ground_truth(tmp_path):
    (tmp_path / "walk").mkdir()
    for number in (1, 2):
        Image.new("RGB", (32, 18)).save(tmp_path / f"walk/{number}.jpg")
    video = {"query": "Someone walks", "video_id": 1, "video_name": "walk", "video_length": 2}
    track = {"track_id": 1, "spatial": [[1, 1, 5, 5]] * 2, "temporal": [[1, 2]]}
    queries = [video | {"query_id": 1, "tracks": []}, video | {"query_id": 2, "query": "A dog", "tracks": [track]}]
    path = tmp_path / "queries.json"
    path.write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": queries}]}))
    assert open_data(load_recipe("svag", data=path, val_data="generated:easy/val")).training.indices == [1]
    path.write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": queries[:1]}]}))
    with pytest.raises(DataError, match="no ground truth"):
        open_data(load_recipe("svag", data=path))


def test_a_tiny_model_takes_two_steps_on_generated_clips(small, curves, tmp_path, monkeypatch):
    """A random model writes no boxes, so the text of half its replies is replaced: a look, and then an answer."""
    recipe = small("svag", decoding="generate", prompt="letter", num_frames=2, max_turns=2, max_tokens=3, batch_size=2)
    data, reply_many = open_data(recipe), Sampler.reply_many
    queries = [data.training.benchmark.labels(data.training.drawn(draw)) for draw in range(2)]

    halves = itertools.cycle([True, False])

    def scripted(self, requests):
        replies = reply_many(self, requests)
        for place, request in enumerate(requests):
            calls = request.memo["calls"]
            query = next((query for query in queries if query.text in request.messages[-1].text), None)
            if len(calls) == 1 and query and next(halves):
                request.memo["query"], replies[place] = query, Reply('{"look": [1, 9]}')
            elif len(calls) == 2:
                track = request.memo["query"].tracks[0]
                corners = [[x / 1.28, y / 0.72, (x + w) / 1.28, (y + h) / 0.72] for x, y, w, h in track.boxes.tolist()]
                boxes = [{"frame": f, "bbox_2d": box} for f, box in zip(track.frames.tolist(), corners, strict=True)]
                replies[place] = Reply(json.dumps({"objects": [{"windows": track.windows.tolist(), "boxes": boxes}]}))
        return replies

    monkeypatch.setattr(Sampler, "reply_many", scripted)
    best = train(recipe, tmp_path / "out")
    steps = curves(tmp_path / "out")["training"]
    assert [step["steps"] for step in steps] == [1.5, 1.5]
    assert all(step["reward"] > 0.05 and step["grad_norm"] > 0 and step["rollout_gap"] < 1e-4 for step in steps)
    assert learned(best)
    result = evaluate(f"hf:{best}", "SVAG-Grounding-v0", "generated:easy/val", limit=1, out=tmp_path / "run")
    assert result.complete and json.loads((tmp_path / "run/run.json").read_text())["env_settings"]["num_frames"] == 2


def test_a_training_begun_under_the_earlier_strict_rule_is_refused_with_the_cure(tmp_path):
    recipe, folder = load_recipe("svag"), Folder(tmp_path)
    facts = open_data(recipe).fingerprints() | {"processes": 1, "fsdp": False}
    with folder.held(recipe, facts, []):
        for path in (tmp_path / "checkpoint-1", folder.best):
            path.mkdir()
            (path / COMPLETE).touch()
    assert folder.resumes(recipe, facts)
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    del manifest["facts"]["strict_rule"]
    (tmp_path / MANIFEST).write_text(earlier := json.dumps(manifest))
    cure = r"earlier rule of SVAG's strict .* give another --out \(with --set model=.*best to go on"
    with pytest.raises(DataError, match=cure), folder.held(recipe, facts, []):
        pass
    assert (tmp_path / MANIFEST).read_text() == earlier and (tmp_path / "checkpoint-1").exists()
