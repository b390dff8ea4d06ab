"""The settings of a training, in one group for each part that uses them. Nothing here imports PyTorch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from sate_gym.core.references import weighted
from sate_gym.core.settings import Count, Group, Location, Parse, Positive, Share, one_or_more
from sate_gym.runs.registration import canonical_id

TINY = "tiny"

FREE = "It may change when a training is resumed."
CONTENT = "It says where something is. It may change on resuming, as that thing's content is compared instead."

Whole = Annotated[int, Meta(ge=0, le=10**6)]
Steps = Annotated[int, Meta(ge=1, le=10**6)]
Size = Annotated[int, Meta(ge=1, le=4096)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Name = Annotated[str, Meta(min_length=1)]


@dataclass(frozen=True)
class Needs:
    """Annotates a setting that is used only when `holds(recipe)`. Changing it at other times is refused."""

    wording: str
    holds: Callable[[Any], object]


_SINGLE_TURN = Needs("method=single-turn", lambda recipe: recipe.method == "single-turn")
_COLOCATED = Needs("vllm=true", lambda recipe: recipe.vllm)
_SERVER = Needs("vllm_url", lambda recipe: recipe.vllm_url)
_ADAPTER = Needs("a lora_rank above 0", lambda recipe: recipe.lora_rank)
_DEMONSTRATIONS = Needs("demonstrations", lambda recipe: recipe.demonstrations)
_WARM = Needs("demonstrations or warm_start", lambda recipe: recipe.demonstrations or recipe.warm_start)
_MOVING = Needs(f"warm_start=answering or model={TINY}", lambda r: r.warm_start == "answering" or r.model == TINY)
_TINY = Needs(f"model={TINY}", lambda recipe: recipe.model == TINY)


def _environment(value: Any) -> str:
    """The id in its usual spelling, after any code that has to be imported to register it."""
    known, given = canonical_id(value), str(value).strip()
    return f"{given.rpartition(':')[0]}:{known}" if ":" in given and not given.startswith("sate_gym:") else known


def _server(value: Any) -> str:
    """Without a closing `/v1`, which people copy from the settings of API clients."""
    text = str(value).strip().rstrip("/").removesuffix("/v1")
    parts = urlsplit(text := text if "://" in text else f"http://{text}")
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or re.search(r"[^!-~]|[@?#]", text)
    ):
        raise ValueError("write it as http://HOST:PORT, and put any key in the variable VLLM_API_KEY")
    return text


def _parts(value: Any) -> list[str]:
    given = value.split(",") if isinstance(value, str) else one_or_more(value)
    return sorted({str(part).strip().lower() for part in given})


def _sources(value: Any) -> Any:
    parts = [part for part, _ in weighted(value, "data")]
    if not parts or any(part is None or isinstance(part, int | float) or not str(part).strip() for part in parts):
        raise ValueError("give a path, a name such as generated:normal/train, a source, or a list of these")
    value = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    return value.strip() if isinstance(value, str) else value


Sources = Annotated[Any, CONTENT, Location(), Parse(_sources)]


class ModelAndData(Group, frozen=True):
    """What is trained, and on which data."""

    model: Annotated[Name, Location((TINY,))] = "Qwen/Qwen2.5-VL-3B-Instruct"
    """A model on the Hub, a checkpoint's folder, or `tiny` for a very small one that is built from nothing."""
    data: Sources = None
    """One source or a list of them, each with an optional weight, as in `NAME@2`. By default generated
    scenes."""
    env: Annotated[str, CONTENT, Location(), Parse(_environment)] = "SATE-Active-v0"
    """A benchmark's id, a Gymnasium id that wraps one, or `py:file.py:ID`."""
    method: Literal["multi-turn", "single-turn"] = "multi-turn"
    """Whether whole episodes are played, or single views under the paper's reward."""
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    """Decides all that is random."""
    extra_data: Sources = None
    """Further sources, which stay in the mixture when `--data` replaces the others. By default none."""
    train_questions: Count | None = None
    """Train on only the first so many questions of each source, whose views are then encoded once. By default all."""
    val_data: Sources = None
    """What the best checkpoint is chosen on. By default, the data's `val` split, or else a tenth of its scenes."""
    allow_evaluation_data: bool = False
    """Train or validate on questions that are meant for evaluation, do not say what they are for, or share scenes."""


class Grpo(Group, frozen=True):
    """How GRPO learns."""

    steps: Whole = 300
    """How many optimiser steps to take. With 0, the training ends after its warm start."""
    learning_rate: Positive = 1e-5
    """The peak learning rate, which then falls in a straight line."""
    warmup_steps: Whole = 30
    """The steps over which the rate rises to its peak."""
    batch_size: Size = 2
    """The most episodes in one pass of one process. Training takes fewer, in more passes, where these will not fit."""
    accumulation: Steps = 16
    """Passes in a step, in all processes together. So a step has `batch_size × accumulation` episodes."""
    group_size: Annotated[int, Meta(ge=2, le=4096)] = 8
    """Episodes that share a question, and are compared with each other."""
    temperature: Annotated[float, Meta(ge=0.01, le=100)] = 1.0
    """The temperature at which training episodes are sampled."""
    kl_beta: Weight = 0.005
    """The weight of the divergence from the model that GRPO started with."""
    entropy_bonus: Weight = 0.0
    """The weight of a bonus for the replies' entropy."""
    credit: Literal["episode", "turn"] = "episode"
    """What a reply is held against: the whole group, as in plain GRPO, or with `turn` the episodes that came to the
    same state."""
    scale_rewards: Literal["group", "batch", "none"] = "batch"
    """Whose standard deviation the advantages are divided by. Under `group`, one spare view can weigh as much as a
    wrong answer."""
    loss: Literal["dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo", "luspo", "vespo"] = "dapo"
    """The variant of GRPO's loss, as TRL's `loss_type` names it."""
    trl: dict[str, Any] = {}
    """Further arguments of TRL's `GRPOConfig`, as in `trl.epsilon_high=0.28`."""


class Rewards(Group, frozen=True):
    """Rewards of your own, and the three terms of the paper's single-turn reward."""

    rewards: Annotated[list[Any], CONTENT, Location(), Parse(one_or_more)] = []
    """Functions of the finished episode, or `py:` references, each with an optional weight, as in `py:r.py:f@0.5`."""
    accuracy_weight: Annotated[Weight, _SINGLE_TURN] = 1.0
    """The single-turn reward for the right letter."""
    format_weight: Annotated[Weight, _SINGLE_TURN] = 0.5
    """The single-turn reward for a reply in the form that the prompt asks for."""
    action_weight: Annotated[Weight, _SINGLE_TURN] = 0.2
    """The single-turn reward for choosing to explore."""
    action_reward_on: Annotated[Literal["all", "active"], _SINGLE_TURN] = "all"
    """Whether exploring is paid on every row, or only where it is right."""


class WarmStart(Group, frozen=True):
    """The supervised warm start, which comes before GRPO."""

    warm_start: Literal["answering", "judging"] | None = None
    """`answering` teaches what to answer but not when to move. `judging` teaches a model with a `frozen_answerer`
    whether a view shows the answer. Neither needs demonstrations. By default none."""
    demonstrations: Annotated[Name | None, CONTENT, Location()] = None
    """Episodes to imitate, or questions with evidence, on which the oracle's are imitated. By default none."""
    warm_steps: Annotated[Steps, _WARM] = 200
    """The warm start's optimiser steps."""
    warm_learning_rate: Annotated[Positive, _WARM] = 1e-4
    """The warm start's peak learning rate."""
    warm_batch_size: Annotated[Size | None, _WARM] = None
    """The warm start's episodes in one pass of one process. By default `batch_size`."""
    warm_move_rate: Annotated[Share, _MOVING] = 0.75
    """The chance of moving that `answering` and the tiny model's warm start teach, whatever has been seen."""
    demonstrate: Annotated[Literal["grounding", "judge", "crop-judge"], _DEMONSTRATIONS] = "grounding"
    """What an SVAG warm start teaches: to answer directly, or to judge for `track:`, which both other values mean."""
    judge_tracks: Annotated[Name | None, CONTENT, _DEMONSTRATIONS] = None
    """The candidates that the judge is taught on, as `tracks` takes them. By default, the true tracks."""
    tiny_scenes: Annotated[int, Meta(ge=8, le=10**5), _TINY] = 3000
    """How many rooms the tiny model studies."""
    tiny_steps: Annotated[Steps, _TINY] = 900
    """The steps in which the tiny model learns to answer. It first learns to see, in half as many again."""


class Validation(Group, frozen=True):
    """How the best checkpoint is chosen, and compared with fixed views at the end."""

    val_every: Count = 30
    """Steps from one validation and checkpoint to the next."""
    val_questions: Count = 200
    """How many questions each validation plays."""
    val_temperature: Annotated[float, Meta(ge=0, le=100)] = 0.0
    """The temperature at which validation samples. 0 takes the likeliest reply."""
    patience: Count | None = None
    """Stop after so many validations without gain. By default, all `steps` are taken."""
    compare_questions: Annotated[Whole, FREE] = 0
    """How many test questions `comparison.json` is measured on. 0 leaves it out."""
    compare_data: Annotated[Any, FREE, Location(), Needs("compare_questions", lambda r: r.compare_questions)] = None
    """The comparison's questions. By default the test split beside the validation data."""


class Adapter(Group, frozen=True):
    """Which weights change."""

    train_parts: Annotated[list[Literal["language", "connector", "vision"]], Meta(min_length=1), Parse(_parts)] = (
        msgspec.field(default_factory=lambda: ["language"])
    )
    """Which of the language model, the connector and the vision encoder learn, as in `language,connector`."""
    lora_rank: Annotated[int, Meta(ge=0, le=4096)] = 16
    """The rank of the LoRA adapter. 0 trains the weights themselves."""
    lora_alpha: Annotated[Size, _ADAPTER] = 16
    """The adapter's output is scaled by this over the rank."""
    lora_layers: Annotated[Annotated[list[str], Meta(min_length=1)] | None, _ADAPTER] = None
    """Adapt only the linear layers of these names, as in `q_proj,v_proj`. By default all those of `train_parts`."""
    lora_dropout: Annotated[float, Meta(ge=0, lt=1), _ADAPTER] = 0.0
    """Dropout on the adapter's input, in the training pass only."""


class Machine(Group, frozen=True):
    """Where and in which precision the model is trained."""

    device: Literal["gpu", "cpu"] = "gpu"
    """A `gpu` recipe stops at once on a machine without one."""
    bf16: bool | Literal["auto"] | None = None
    """Compute in bfloat16. `auto` also does so on a CPU that has instructions for it. By default only on a GPU."""
    activation_checkpointing: Annotated[bool, FREE] = True
    """Recompute activations in the backward pass, which saves most of their memory."""
    gpu_memory: Annotated[Positive | None, FREE] = None
    """The GiB of each GPU that training plans to fill. By default, nine tenths of what is free."""
    cudnn_attention: Annotated[bool, FREE] = False
    """Let PyTorch use cuDNN's attention, which has given NaN gradients on recent GPUs."""


class Rollouts(Group, frozen=True):
    """How episodes are sampled."""

    rollout_batch: Annotated[Size, FREE] = 32
    """The most episodes that a process has in flight. Training takes fewer where these will not fit."""
    merge_adapter: Annotated[bool, FREE] = True
    """Fold the adapter into a copy of its layers for sampling, which is quicker and takes their memory again."""
    vllm: Annotated[bool, FREE] = False
    """Sample with vLLM inside each training process."""
    vllm_memory: Annotated[float, Meta(gt=0, lt=1), FREE, _COLOCATED] = 0.4
    """The share of each GPU's memory that this vLLM takes."""
    vllm_context: Annotated[Count, FREE, _COLOCATED] = 16384
    """The most tokens that it makes room for in a conversation, pictures and replies included."""
    vllm_max_gap: Annotated[Positive, FREE, Needs("vllm or vllm_url", lambda r: r.vllm or r.vllm_url)] = 0.25
    """Stop if vLLM's log-probabilities differ from the trainer's by more than this in a step, on average."""


class VllmServer(Group, frozen=True):
    """Sampling with a vLLM server."""

    vllm_url: Annotated[str | None, FREE, Parse(_server)] = None
    """The server, such as `http://localhost:8000`. Any key is read from `VLLM_API_KEY`. By default none is used."""
    vllm_out: Annotated[Name | None, FREE, _SERVER] = None
    """The output folder's path on the server's machine, which reads the adapter there. By default the same path."""
    vllm_wait: Annotated[float, Meta(ge=0, le=10**6), FREE, _SERVER] = 120.0
    """Seconds to wait for a server that has gone away, before saving a checkpoint and stopping."""
    vllm_timeout: Annotated[Positive, FREE, _SERVER] = 1200.0
    """Seconds to wait for one reply."""


class Output(Group, frozen=True):
    """What is saved and logged."""

    keep_checkpoints: Annotated[int, Meta(ge=2, le=10**6), FREE] = 2
    """How many of the latest checkpoints stay on disk, besides the best."""
    rollouts_every: Annotated[Whole | None, FREE] = None
    """Steps from one sample of episodes in `rollouts/` to the next. 0 keeps none. By default `val_every`."""
    log_every: Annotated[Count, FREE] = 1
    """Steps from one line of the log to the next."""
    report_to: Annotated[Literal["tensorboard", "wandb", "none"], FREE] = "tensorboard"
    """Where the log goes, besides `curves.json`."""


GROUPS = (ModelAndData, Grpo, Rewards, WarmStart, Validation, Adapter, Machine, Rollouts, VllmServer, Output)
