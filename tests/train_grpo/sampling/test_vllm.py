"""SmolVLM-256M trains on replies from a real vLLM server. `make test-vllm` installs one and runs this."""

import json
import os
from statistics import fmean

import gymnasium as gym
import pytest

PROGRAM = os.environ.get("SATE_GYM_TEST_VLLM")
if not PROGRAM:
    pytest.skip("set SATE_GYM_TEST_VLLM to a vllm command, as `make test-vllm` does", allow_module_level=True)

import torch
from vllm_server import MODEL, Server

from sate_agents import evaluate
from sate_gym import Action, Run, SateGymError
from train_grpo import train
from train_grpo.check import check
from train_grpo.sampling.vllm_engines import Served
from train_grpo.trainer import EpisodeTrainer

pytestmark = [pytest.mark.timeout(3600), pytest.mark.filterwarnings("ignore:The best checkpoint")]

PROMPT = "{{ images }}{{ question }}\n{{ options }}\nAnswer with the letter."
SMALL = {"device": "cpu", "image_size": "128x72", "train_questions": 2, "max_turns": 3, "max_tokens": 6}
SMALL |= {"batch_size": 8, "accumulation": 1, "group_size": 8, "activation_checkpointing": False, "kl_beta": 0}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(PROGRAM, tmp_path_factory.mktemp("vllm") / "log")
    try:
        started.start(trusting=False)
        yield started
    finally:
        started.kill()


class Doubting(gym.ActionWrapper):
    """Untrained, SmolVLM never asks to move. So whatever does not name the first option takes it to the next view."""

    def action(self, action):
        return action if action == Action.A else Action.LEFT


def curiosity(episode):
    """Keeps the episodes long."""
    return len(episode.decisions)


def test_grpo_follows_the_new_weights_and_survives_the_servers_death(server, tmp_path, monkeypatch):
    (tmp_path / "prompt.jinja").write_text(PROMPT)
    settings = SMALL | {"model": MODEL, "data": "generated:easy/train", "prompt": tmp_path / "prompt.jinja"}
    settings |= {"steps": 6, "warmup_steps": 0, "learning_rate": 3e-4, "val_questions": 1, "report_to": "none"}
    settings |= {
        "vllm_url": server.url,
        "vllm_wait": 3,
        "wrappers": Doubting,
        "rewards": curiosity,
        "rollouts_every": 1,
    }
    generate, collect, steps, stale_gaps = EpisodeTrainer._generate, Served.collect, [], []

    def watched(trainer, prompts):
        steps.append(trainer.state.global_step + 1)
        result, calls = generate(trainer, prompts), [one.calls for one in trainer.played]
        with torch.no_grad(), trainer.model.disable_adapter():
            stale = trainer.sampler.scorer.score(trainer.model, calls, 1.0)[0]
        sampled = torch.tensor([value for own in calls for call in own for value in call.log_probs])
        stale_gaps.append((stale - sampled).abs().nanmean().item())
        return result

    def dying(engine):
        drafts = collect(engine)
        if steps == [1, 2, 3, 4]:
            server.kill()
        return drafts

    monkeypatch.setattr(EpisodeTrainer, "_generate", watched)
    monkeypatch.setattr(Served, "collect", dying)
    with pytest.raises(SateGymError, match="resume from step 3"):
        train("multi-turn", tmp_path / "out", **settings)
    server.start()
    steps.append(None)
    train("multi-turn", tmp_path / "out", **settings)

    log = json.loads((tmp_path / "out/curves.json").read_text())["training"]
    gaps, lengths = ([step[name] for step in log] for name in ("rollout_gap", "steps"))
    print(f"\nViews: {lengths}\nGaps: {gaps}\nGaps to the weights of step 0: {stale_gaps}")
    assert steps == [1, 2, 3, 4, None, 4, 5, 6] and len(log) == 6
    assert fmean(gaps) < 0.05 and fmean(stale_gaps[3:]) > max(0.01, 10 * fmean(gaps))
    assert min(lengths) > 1 and len(next(Run(tmp_path / "out/rollouts/step-000001-highest").episodes()).turns) > 1
    assert [entry["id"] for entry in server.ask("models")["data"]] == [MODEL]


def test_another_prompt_than_the_trainers_stops_the_training(server, tmp_path, monkeypatch):
    part = Served._part
    monkeypatch.setattr(Served, "_part", lambda self, own: part(self, f"{own} !" if isinstance(own, str) else own))
    with pytest.raises(SateGymError, match="prompt differs from the trainer's"):
        train("multi-turn", tmp_path, model=MODEL, vllm_url=server.url, val_questions=1, report_to="none", **SMALL)
    with pytest.raises(SateGymError, match="only at 512 pixels"):
        train("multi-turn", tmp_path, model=MODEL, vllm_url=server.url, model_image_size=128, **SMALL)


def test_the_check_tries_the_server(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    check(cpu=True, vllm_url=server.url, assignments=["train_questions=1", "accumulation=2", "max_turns=2"])
    assert "300 steps and their validations take" in capsys.readouterr().out and not list(tmp_path.iterdir())


def test_an_evaluation_gets_the_replies_that_transformers_gives(server, tmp_path):
    common = {"data": "generated:easy/val", "limit": 2, "image_size": "128x72", "max_turns": 1, "max_tokens": 4}
    ways = {"vllm": {"base_url": f"{server.url}/v1"}, "hf": {"device": "cpu", "dtype": "float32"}}
    runs = [evaluate(f"{way}:{MODEL}", out=tmp_path / way, **common, **own).folder for way, own in ways.items()]
    served, local = ({episode.index: episode.turns[0].reply.strip() for episode in Run(run).episodes()} for run in runs)
    assert served == local and len(served) == 2
