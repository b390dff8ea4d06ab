"""`model=tiny`, and the optimisers that pretrain it.

It is an Idefics3 model of about 180,000 parameters, whose tokens are whole lines and which sees a view as one token.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from sate_agents.models.local.formatting import Formatter
from sate_gym.sate.records import ACTION_LETTERS

SIDE, PATCH, WIDTH = 32, 8, 64
_MOMENTUM = 0.9
_SPECIAL = ["<pad>", "<unk>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
_CHAT_TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{{ '\\n' }}"
    "{% endfor %}{% endfor %}"
)


def build(lines: Iterable[str]) -> tuple[Any, Formatter]:
    """A model with random weights that knows these lines and the action letters."""
    tokens = [*_SPECIAL, *ACTION_LETTERS, *sorted(set(lines) - set(ACTION_LETTERS))]
    core = Tokenizer(models.WordLevel({token: number for number, token in enumerate(tokens)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split("\n", "removed")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        unk_token="<unk>",
        eos_token="<end_of_utterance>",
        extra_special_tokens=_SPECIAL[3:],
    )
    size = {"longest_edge": SIDE}
    images = transformers.Idefics3ImageProcessor(do_image_splitting=False, size=size, max_image_size=size)
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=1, chat_template=_CHAT_TEMPLATE)
    text = {
        "model_type": "llama",
        "vocab_size": len(tokens),
        "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "initializer_range": 0.1,
        "pad_token_id": 0,
        "bos_token_id": None,
        "eos_token_id": 2,
    }
    vision = {
        "image_size": SIDE,
        "patch_size": PATCH,
        "hidden_size": 48,
        "intermediate_size": 96,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.Idefics3Config(
        text_config=text,
        vision_config=vision,
        scale_factor=SIDE // PATCH,
        image_token_id=tokens.index("<image>"),
    )
    return transformers.Idefics3ForConditionalGeneration(config), Formatter(processor, config, False, None)


def optimise(loss: Callable[[], torch.Tensor], optimisers: Sequence[torch.optim.Optimizer], steps: int) -> None:
    """The learning rate rises for a twentieth of the steps, and falls to nothing over the last half."""
    parameters = [weight for optimiser in optimisers for weight in optimiser.param_groups[0]["params"]]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(1, 20 * (step + 1) / steps, 2 * (1 - step / steps)))
        for one in optimisers
    ]
    for _ in range(steps):
        loss().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


def adam(parameters: Iterable[torch.nn.Parameter], rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0.03, fused=True)


class Muon(torch.optim.Optimizer):
    """Steps each matrix along its momentum, made orthogonal and scaled to the size of one of Adam's steps.

    With Muon (Jordan et al., 2024) the tiny model learns in about half the steps that Adam takes. `torch.optim.Muon`
    computes in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, matrices: Iterable[torch.nn.Parameter], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM))
            weight.add_(direction, alpha=-group["lr"] * 0.2 * max(weight.shape) ** 0.5)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
