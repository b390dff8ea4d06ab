"""Where a model runs, and in what type."""

import pytest
import torch

from sate_agents.models.local import devices
from sate_agents.models.settings import Spreading
from sate_gym import SateGymError


def test_each_process_spreads_its_model_over_its_own_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (100 + gpu, 200))
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert devices.place(Spreading(gpus_per_process=2, max_memory={"3": "9GiB"})) == ("auto", {2: 102, 3: "9GiB"})
    assert devices.place(Spreading(device_map={"model": "1", "lm_head": "cpu"})).device == {
        "model": 1,
        "lm_head": "cpu",
    }
    for wrong in ({"gpus_per_process": 3}, {"max_memory": {"4": 1}}, {"device": "cpu", "device_map": "auto"}):
        with pytest.raises(SateGymError):
            devices.place(Spreading(**wrong))


@pytest.mark.parametrize(("has", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_uses_bfloat16_if_it_has_it_and_the_run_says_which(local, folder, monkeypatch, has, dtype):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: has)
    model = local(folder, dtype="auto")
    assert (model.settings["dtype"], model.model.dtype) == (dtype, getattr(torch, dtype))
