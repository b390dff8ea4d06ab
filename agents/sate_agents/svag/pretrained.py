"""The transformers models that do not chat: what detectors and encoders share, and the encoders. It imports torch."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from sate_agents.models.local.checkpoint import revision_of, without_progress_bars
from sate_agents.models.local.devices import choose_device, cpu_has_bfloat16
from sate_agents.models.local.weights import load_whole
from sate_agents.svag.settings import EncoderSettings
from sate_gym.core.errors import SateGymError, SettingError

BATCH = 32


class Pretrained:
    """A checkpoint whose weights are loaded at first use, so a run that finds its results cached never loads them.

    `role` is the setting that names it, for messages.
    """

    def __init__(self, role: str, name: str, device: str, dtype: str = "float32") -> None:
        self._subject, self._name = f"The {role} {name}", os.path.expanduser(name)  # noqa: PTH111 (may be a Hub name)
        self._device, self._dtype, self._lock = device, dtype, threading.Lock()
        self._loaded: tuple[Any, Any] | None = None
        with self._explained():
            self.architecture = transformers.AutoConfig.from_pretrained(self._name)
            self.revision = revision_of(self._name)

    @contextmanager
    def running(self, processor_class: Any, model_class: Any, cure: str) -> Iterator[tuple[Any, Any]]:
        """The processor and the model, for one thread at a time. `cure` is what to advise if the block fails."""
        with self._lock, torch.inference_mode():
            if self._loaded is None:
                with self._explained():
                    self._loaded = processor_class.from_pretrained(self._name), self._load(model_class)
            with self._explained(f"cannot be run. {cure}, or free some memory"):
                yield self._loaded

    def _load(self, model_class: Any) -> Any:
        device = choose_device(self._device)
        with without_progress_bars():
            model = load_whole(model_class, self._name, unused=("pooler.",), dtype=self._dtype)
        return model.to("cuda" if device == "auto" else device).eval()

    @contextmanager
    def _explained(self, trouble: str = "cannot be loaded. Check its name or folder") -> Iterator[None]:
        """Errors get a cure. Remarks, as on DETR's unused counters, are no user's concern and are held back."""
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            yield
        except SateGymError:
            raise
        except Exception as error:  # the Hub, safetensors and transformers each raise their own kinds
            reason = " ".join(str(error).split())[:500]
            raise SateGymError(f"{self._subject} {trouble}. The reason given: {reason}") from error
        finally:
            transformers.logging.set_verbosity(verbosity)


class Encoder:
    """Turns sentences and pictures into unit vectors.

    It is a model such as CLIP or SigLIP, or with `pictures=False` a sentence encoder, whose tokens are averaged.
    """

    def __init__(self, name: str, settings: EncoderSettings, pictures: bool) -> None:
        role = "ranker" if pictures else "text_encoder"
        if (dtype := settings.encoder_dtype) == "auto":
            dtype = "bfloat16" if choose_device(settings.device) == "cpu" and cpu_has_bfloat16() else "float32"
        self._pretrained = Pretrained(role, name, settings.device, dtype)
        self.identity = {"name": name, "revision": self._pretrained.revision, "dtype": dtype}
        """All that decides its vectors."""
        architecture = self._pretrained.architecture
        self._paired = type(architecture) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING
        if pictures and not self._paired:
            raise SettingError(
                f"{name} is a {architecture.model_type} model, which does not match pictures with text. The ranker may "
                "be describe, motion, py:file.py:name, or a model such as google/siglip2-base-patch16-224."
            )

    def sentences(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return self._encoded(texts, self._sentences)

    def pictures(self, images: Sequence[Image.Image]) -> NDArray[np.float64]:
        return self._encoded(images, self._pictures)

    def _encoded(
        self, items: Sequence[Any], encode: Callable[[Any, Any, list[Any]], torch.Tensor]
    ) -> NDArray[np.float64]:
        processor_class = transformers.AutoProcessor if self._paired else transformers.AutoTokenizer
        with self._pretrained.running(processor_class, transformers.AutoModel, "Choose another") as (processor, model):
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
