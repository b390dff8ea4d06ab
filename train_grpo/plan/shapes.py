"""The true shapes of the models that the built-in recipes name, for use where nothing can be downloaded.

Every weight and every picture has the size that it has in the real model. The tokenizer is a stand-in, which takes a
token for each word, digit, line break and run of punctuation, and so counts about as many in a prompt as Qwen's does.
"""

from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from sate_gym.sate.records import ACTION_LETTERS

QWEN2_5_VL_3B, QWEN3_VL_8B = "Qwen/Qwen2.5-VL-3B-Instruct", "Qwen/Qwen3-VL-8B-Instruct"

_VOCABULARY = 151_936
_MARKS = ("vision_start", "vision_end", "image_pad", "video_pad", "im_start")
_SPECIAL = ["<pad>", "<|im_end|>", *(f"<|{mark}|>" for mark in _MARKS), "<unk>"]
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class _Facts(NamedTuple):
    family: str
    """As the names of transformers' classes begin."""
    video_family: str
    tied: bool
    text: dict[str, Any]
    rope: dict[str, Any]
    vision: dict[str, Any]
    pixels: tuple[int, int]
    """The fewest and the most that the processor leaves a picture."""


_FACTS = {
    QWEN2_5_VL_3B: _Facts(
        "Qwen2_5_VL",
        "Qwen2VL",
        True,
        {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16}
        | {"num_key_value_heads": 2, "max_position_embeddings": 128_000},
        {"rope_theta": 1e6, "mrope_section": [16, 24, 24]},
        {"hidden_size": 1280, "intermediate_size": 3420, "depth": 32, "num_heads": 16, "patch_size": 14},
        (3136, 12_845_056),
    ),
    QWEN3_VL_8B: _Facts(
        "Qwen3VL",
        "Qwen3VL",
        False,
        {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "num_attention_heads": 32}
        | {"num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262_144},
        {"rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True},
        {"hidden_size": 1152, "intermediate_size": 4304, "depth": 27, "num_heads": 16, "patch_size": 16}
        | {"deepstack_visual_indexes": [8, 16, 24]},
        (65_536, 16_777_216),
    ),
}
SHAPES = tuple(_FACTS)


def shape_config(name: str, layers: int | None = None, narrow: bool = False) -> Any:
    """The configuration of one of `SHAPES`.

    Args:
        name: The model's name on the Hub.
        layers: Keep only so many layers of the language model, and as many of the vision encoder.
        narrow: Make every layer narrow and the vocabulary short, so that a CPU runs it quickly.
    """
    facts = _FACTS[name]
    text, vision = dict(facts.text), dict(facts.vision)
    if layers:
        text["num_hidden_layers"] = vision["depth"] = layers
        if levels := vision.get("deepstack_visual_indexes"):
            vision["deepstack_visual_indexes"] = list(range(min(layers, len(levels))))
    if narrow:
        text |= {"hidden_size": 256, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
        vision |= {"hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    text |= {"vocab_size": _vocabulary(narrow), "pad_token_id": 0, "bos_token_id": None, "eos_token_id": 1}
    return getattr(transformers, f"{facts.family}Config")(
        text_config=text | {"rope_parameters": {"rope_type": "default", **facts.rope}},
        vision_config=vision | {"out_hidden_size": text["hidden_size"]},
        vision_start_token_id=2,
        vision_end_token_id=3,
        image_token_id=4,
        video_token_id=5,
        tie_word_embeddings=facts.tied,
    )


def shape_processor(name: str, narrow: bool = False) -> Any:
    """The processor that goes with `shape_config`. Any reply that it decodes is read back as the same tokens."""
    facts, words = _FACTS[name], [*_SPECIAL, *ACTION_LETTERS]
    invented = ("w" + "".join(letters) for letters in product(ascii_lowercase, repeat=4))
    words += islice(invented, _vocabulary(narrow) - len(words))
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d|[^\W\d]+|[^\w\s]+|\n+"), "removed", invert=True)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<|im_end|>", extra_special_tokens=_SPECIAL[2:-1]
    )
    size = dict(zip(("shortest_edge", "longest_edge"), facts.pixels, strict=True))
    images = transformers.Qwen2VLImageProcessor(patch_size=facts.vision["patch_size"], size=size)
    videos = getattr(transformers, f"{facts.video_family}VideoProcessor")()
    return getattr(transformers, f"{facts.family}Processor")(images, tokenizer, videos, chat_template=_TEMPLATE)


def nearest_processor(config: Any) -> Any:
    """A stand-in that counts tokens for any model, and pictures' exactly for one whose patches are of Qwen's sizes."""
    patch = getattr(getattr(config, "vision_config", None), "patch_size", None)
    return shape_processor(QWEN3_VL_8B if patch == 16 else QWEN2_5_VL_3B, narrow=True)


def save_random_model(name: str, folder: Path, device: str, layers: int | None = None, narrow: bool = False) -> None:
    """Write a checkpoint of this shape, whose weights are drawn on `device`, in bfloat16."""
    shape_processor(name, narrow).save_pretrained(folder)
    config = shape_config(name, layers, narrow)
    transformers.set_seed(0)
    with torch.device(device):
        transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def _vocabulary(narrow: bool) -> int:
    return 500 if narrow else _VOCABULARY
