"""A step is the same however it is shared out."""

import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from train_grpo_helpers import luck, weights

from sate_gym.core.errors import DataError, SettingError
from train_grpo import load_recipe, train
from train_grpo.batches import check_batches, in_passes, round_episodes, step_episodes
from train_grpo.folder import COMPLETE, Folder
from train_grpo.training_sets import TrainingSet

MULTI_TURN = load_recipe("multi-turn")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 6), st.sampled_from([1, 2, 3, 4, 8]), st.integers(1, 12), st.integers(0, 2))
def test_passes_of_any_size_hold_the_same_episodes(size, groups, processes, most, rounds):
    trl = {"steps_per_generation": rounds * 8 * groups} if rounds else {}
    recipe = MULTI_TURN.replace(batch_size=size, accumulation=8 * groups, trl=trl)
    try:
        check_batches(recipe, processes)
    except SettingError as error:
        assert step_episodes(recipe) % processes
        check_batches(recipe.replace(accumulation=int(str(error).rpartition("=")[2][:-1]), trl={}), processes)
        return
    shared = in_passes(recipe, processes, most)
    assert (step_episodes(shared), round_episodes(shared)) == (step_episodes(recipe), round_episodes(recipe))
    assert shared.batch_size <= min(size, most) and shared.accumulation % processes == 0


def test_the_paper_s_step_has_128_replies_on_any_number_of_gpus():
    shared = [in_passes(load_recipe("paper"), processes) for processes in (1, 4, 128)]
    assert [(one.batch_size, step_episodes(one)) for one in shared] == [(2, 128), (2, 128), (1, 128)]
    with pytest.raises(SettingError, match="Set warm_batch_size=8"):
        check_batches(load_recipe("smolvlm-search"), 4)


def test_resuming_with_smaller_passes_gives_the_same_weights(small, tmp_path, monkeypatch):
    recipe = small(steps=2, val_every=1, val_questions=1, max_turns=2, rewards=luck, learning_rate=1e-3)
    train(recipe, tmp_path / "whole")
    play_drawn = TrainingSet.play_drawn
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(TrainingSet, "play_drawn", lambda *given: 1 / 0 if given[1][0] else play_drawn(*given))
        train(recipe, tmp_path / "parts")
    with pytest.raises(DataError, match="batch_size × accumulation was 8, and is now 4"):
        train(recipe, tmp_path / "parts", batch_size=2)
    train(recipe, tmp_path / "parts", batch_size=1, accumulation=8)
    before, whole, parts = (
        weights(tmp_path / run) for run in ("whole/checkpoint-1", "whole/checkpoint-2", "parts/checkpoint-2")
    )
    before, whole, parts = (torch.cat([one[name].flatten() for name in sorted(one)]) for one in (before, whole, parts))
    assert (whole - parts).norm() < 1e-3 * (whole - before).norm()


def begun(folder, recipe, processes):
    with Folder(folder).held(recipe, {"processes": processes}):
        (folder / "checkpoint-1").mkdir()
        (folder / "checkpoint-1" / COMPLETE).touch()
    return Folder(folder)


def test_the_number_of_processes_may_change_unless_the_gradient_would(tmp_path):
    assert begun(tmp_path / "plain", MULTI_TURN, 4).resumes(MULTI_TURN, {"processes": 2})
    with pytest.raises(DataError, match="fsdp was False"):
        Folder(tmp_path / "plain").resumes(MULTI_TURN, {"processes": 4, "fsdp": True})
    tied = MULTI_TURN.replace(loss="bnpo")
    with pytest.raises(DataError, match="processes was 4, and is now 2"):
        begun(tmp_path / "tied", tied, 4).resumes(tied, {"processes": 2})


def test_a_training_whose_processes_each_added_their_passes_resumes_with_as_many_episodes(tmp_path):
    folder, manifest = begun(tmp_path, MULTI_TURN, 4), tmp_path / "training.json"
    stored = json.loads(manifest.read_text())
    del stored["facts"]["episodes_in_a_step"], stored["facts"]["fsdp"]
    manifest.write_text(json.dumps(stored))
    with pytest.raises(DataError, match="accumulation was 128, and is now 32"):
        folder.resumes(MULTI_TURN, {"processes": 4})
    assert folder.resumes(MULTI_TURN.replace(accumulation=64), {"processes": 4})
