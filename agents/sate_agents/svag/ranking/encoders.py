"""Turn sentences and pictures into unit vectors, with transformers models. Weights are loaded at first use."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from sate_agents.models.local.checkpoint import revision_of
from sate_agents.svag.pretrained import explained, load_model
from sate_agents.svag.settings import EncoderSettings
from sate_agents.svag.store import Table
from sate_gym.core.errors import SettingError

BATCH = 32


class Encoder:
    """A model such as CLIP or SigLIP, or with `pictures=False` a sentence encoder, whose tokens are averaged."""

    def __init__(self, name: str, settings: EncoderSettings, pictures: bool) -> None:
        self._name, self._settings = os.path.expanduser(name), settings  # noqa: PTH111 (may be a Hub name)
        self._subject, self._lock = f"The {'ranker' if pictures else 'text_encoder'} {name}", threading.Lock()
        with explained(self._subject):
            architecture = transformers.AutoConfig.from_pretrained(self._name)
            self.identity = {"name": name, "revision": revision_of(self._name), "dtype": settings.encoder_dtype}
            """All that decides its vectors."""
        self._paired = type(architecture) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING
        if pictures and not self._paired:
            raise SettingError(
                f"{name} is a {architecture.model_type} model, which does not match pictures with text. The ranker may "
                "be describe, motion, py:file.py:name, or a model such as google/siglip2-base-patch16-224."
            )

    def sentences(self, texts: Sequence[str]) -> Table:
        return self._encoded(texts, self._sentences)

    def pictures(self, images: Sequence[Image.Image]) -> Table:
        return self._encoded(images, self._pictures)

    def _encoded(self, items: Sequence[Any], encode: Callable[[Any, Any, list[Any]], torch.Tensor]) -> Table:
        with self._lock, torch.inference_mode():
            processor, model = self._loaded
            with explained(self._subject, "cannot be run. Choose another, or free some memory"):
                starts = range(0, len(items), BATCH)
                vectors = torch.cat([encode(processor, model, list(items[start : start + BATCH])) for start in starts])
        return np.asarray(torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy(), np.float64)

    def _sentences(self, processor: Any, model: Any, texts: list[str]) -> Any:
        texts = [text.encode(errors="replace").decode() for text in texts]
        if self._paired:  # SigLIP was trained on lower case padded to its full length, and CLIP does not mind
            length = model.config.text_config.max_position_embeddings
            options = {"padding": "max_length", "max_length": length, "truncation": True, "return_tensors": "pt"}
            inputs = processor.tokenizer([text.lower() for text in texts], **options)
            return model.get_text_features(**inputs.to(model.device)).pooler_output
        inputs = processor(texts, padding=True, truncation=True, max_length=128, return_tensors="pt").to(model.device)
        return (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1)

    def _pictures(self, processor: Any, model: Any, images: list[Image.Image]) -> Any:
        """Each is squeezed into a square, since CLIP's own central crop would take a person's head and feet."""
        squares = [image.resize((max(image.size),) * 2, Image.Resampling.BICUBIC) for image in images]
        inputs = processor(images=squares, return_tensors="pt").to(model.device, model.dtype)
        return model.get_image_features(**inputs).pooler_output

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        reader: Any = transformers.AutoProcessor if self._paired else transformers.AutoTokenizer
        with explained(self._subject):
            model = load_model(transformers.AutoModel, self._name, self._settings.device, self._settings.encoder_dtype)
            return reader.from_pretrained(self._name), model
