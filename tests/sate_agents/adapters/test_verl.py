"""verl's own dataset and agent loop worker, on a tiny Qwen2.5-VL. Its servers need a GPU, so one is scripted."""

import asyncio
import math
from pathlib import Path

import pytest

verl = pytest.importorskip("verl")

from hydra import compose, initialize_config_dir
from tiny_models import save_tiny_model
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

from sate_agents import ChatEnv
from sate_agents.adapters.verl import AGENT_LOOP_CONFIG, write_dataset

SETTINGS = {"data": "generated:easy/test", "image_size": "112x56"}


class MovingTwice:
    """Asks for two more views, and then answers A."""

    def __init__(self):
        self.tokenizer, self.requests = None, []

    async def generate(self, request_id, *, prompt_ids, sampling_params, image_data, **_):
        self.requests.append((prompt_ids, image_data))
        tokens = self.tokenizer.encode(("X" if len(image_data) < 3 else "A") + "<|im_end|>")
        return TokenOutput(token_ids=tokens, log_probs=[-0.5] * len(tokens))


def roll_out(folder, response_length, **options):
    model = save_tiny_model("qwen2_5_vl", folder / "model")
    template = model / "chat_template.jinja"  # verl also renders plain strings, as real templates can
    either = (
        "for part in ([{'type': 'text', 'text': message.content}] if message.content is string else message.content)"
    )
    template.write_text(template.read_text().replace("for part in message.content", either))
    write_dataset(folder / "train.parquet", rows=4, **SETTINGS, **options)
    overrides = [f"actor_rollout_ref.model.path={model}", "actor_rollout_ref.rollout.name=vllm"]
    overrides += [f"actor_rollout_ref.rollout.agent.agent_loop_config_path={AGENT_LOOP_CONFIG}"]
    overrides += ["actor_rollout_ref.rollout.calculate_log_probs=True", "data.filter_overlong_prompts=False"]
    overrides += ["data.max_prompt_length=1500", f"data.max_response_length={response_length}"]
    with initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = compose("ppo_trainer", overrides)
    server = MovingTwice()
    worker = AgentLoopWorker(config, server)
    server.tokenizer = worker.tokenizer
    rows = RLHFDataset(str(folder / "train.parquet"), worker.tokenizer, config.data, worker.processor)
    batch = verl.DataProto.from_single_dict(collate_fn([rows[number] for number in range(len(rows))]))
    return asyncio.run(worker.generate_sequences(batch)), server, worker


def test_whole_episodes_become_verls_training_batch(tmp_path):
    output, server, worker = roll_out(tmp_path, 1500)
    questions = ChatEnv(**SETTINGS).episodes.parts[0]
    rewards = [math.exp(-0.3) * (questions.labels(index).answer == "A") for index in range(4)]
    assert output.batch["rm_scores"].sum(dim=1).tolist() == pytest.approx(rewards) and any(rewards)
    pad = worker.tokenizer.convert_tokens_to_ids("<|image_pad|>")
    for row in range(4):
        tensors, pictures = output.batch[row], output.non_tensor_batch["multi_modal_inputs"][row]
        trained = tensors["response_mask"].bool()
        assert worker.tokenizer.decode(tensors["responses"][trained]) == "X<|im_end|>X<|im_end|>A<|im_end|>"
        assert tensors["rollout_log_probs"][trained].tolist() == [-0.5] * 6
        assert len(pictures["image_grid_thw"]) == 3
        assert (tensors["input_ids"] == pad).sum() == pictures["image_grid_thw"].prod(dim=1).sum() // 4
        whole = tensors["input_ids"][tensors["attention_mask"].bool()].tolist()
        assert whole[:-2] in [prompt for prompt, _ in server.requests]


def test_an_episode_that_outgrows_the_response_gets_no_reward_unless_that_is_asked_for(tmp_path):
    with pytest.raises(ValueError, match="max_response_length"):
        roll_out(tmp_path / "stopped", 40)
    output, _, _ = roll_out(tmp_path, 40, forfeit_outgrown=True)
    assert output.non_tensor_batch["finished"].tolist() == [0] * 4
    assert [len(one["image_grid_thw"]) for one in output.non_tensor_batch["multi_modal_inputs"]] == [1] * 4
