"""An Idefics3 model of about 180,000 parameters, whose tokens are whole lines and which sees a view as one token."""

from collections.abc import Iterable
from typing import Any

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from sate_agents.models.local.formatting import Formatter
from sate_gym.sate.actions import ACTION_LETTERS

SIDE, PATCH, WIDTH = 32, 8, 64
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
