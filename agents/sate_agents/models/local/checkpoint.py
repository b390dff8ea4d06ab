"""Find and load a transformers image-text model, or a LoRA checkpoint on top of one."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import HFValidationError
from transformers.utils.hub import cached_file
from transformers.utils.peft_utils import find_adapter_config_file

from sate_agents.config import STORED_FILE
from sate_agents.models.local.weights import load_whole, with_adapter
from sate_gym.core.errors import SateGymError, SettingError, require
from sate_gym.core.files import read_json

_SAMPLES, _SAMPLE_BYTES = 64, 64 * 1024
_MODEL_CLASSES = ("AutoModelForImageTextToText", "AutoModelForMultimodalLM", "AutoModelForCausalLM", "AutoModel")
"""Those under which a repository's own code may offer its model, the likeliest to chat about images first."""


class Checkpoint:
    """Everything but the weights, which are loaded only when there is something to do. Training loads with it too.

    Args:
        name: A Hub repository or a folder, which holds a model or a LoRA adapter.
        trust_remote_code: Whether code that comes with the model may be run.
        stand_in: Makes a processor from the configuration, for a folder that has none.

    Attributes:
        base: The name of the model under the adapter, or else of the model itself.
        adapter: The path of the adapter's configuration, if there is one.
        config: The base model's configuration.
        processor: The adapter's own if it was saved with one, and otherwise the base model's.
        revision: Tells these weights from any others.
    """

    def __init__(
        self, name: str, trust_remote_code: bool = False, stand_in: Callable[[Any], Any] | None = None
    ) -> None:
        self.name = os.path.expanduser(name)  # noqa: PTH111 (a Hub name is not a path)
        self._trust = {"trust_remote_code": trust_remote_code}  # left unsaid, transformers would ask at the terminal
        with self._explained():
            self.adapter = find_adapter_config_file(self.name)
            self.base = read_json(Path(self.adapter)).get("base_model_name_or_path") if self.adapter else self.name
            if not self.base:
                raise SettingError(f"{self.adapter}: names no base model. Fill in base_model_name_or_path.")
            self.config: Any = transformers.AutoConfig.from_pretrained(self.base, **self._trust)
            self._model_class = self._find_model_class()
            own = self.adapter and any(Path(self.adapter).parent.glob("*processor_config.json"))
            self.processor: Any = (
                stand_in(self.config)
                if stand_in
                else transformers.AutoProcessor.from_pretrained(self.name if own else self.base, **self._trust)
            )
            self.revision = "+".join(revision_of(part) for part in dict.fromkeys((self.base, self.name)))
        if not hasattr(self.processor, "image_processor") or not hasattr(self.processor, "tokenizer"):
            raise SettingError(
                f"hf:{name} has no processor for images and text. Use its version for transformers, whose name often "
                "ends in -hf, or serve it and use vllm:."
            )
        if not getattr(self.processor, "chat_template", None):
            raise SettingError(f"hf:{name} has no chat template. Use its instruction-tuned version.")

    @property
    def quantized_with(self) -> str | None:
        """The method by which the stored weights are quantised, if they are."""
        stored = getattr(self.config, "quantization_config", None)
        if not stored:
            return None
        method = (stored if isinstance(stored, dict) else stored.to_dict()).get("quant_method", "bitsandbytes")
        return str(getattr(method, "value", method))

    def load(
        self, device: Any, dtype: str, quantization: str | None = None, max_memory: Mapping[Any, Any] | None = None
    ) -> Any:
        """The model, ready to run. An adapter is left unmerged: merging in 16 bits would round small updates away."""
        model = self.load_base(device, dtype, quantization, **({"max_memory": dict(max_memory)} if max_memory else {}))
        if self.adapter:
            with self._explained():
                model = with_adapter(model, self.name).get_base_model()
        return model.eval()

    def load_base(self, device: Any, dtype: str, quantization: str | None = None, **options: Any) -> Any:
        """The model without any adapter.

        Args:
            device: A device or a device map. None leaves the placing to the caller.
            dtype: The name of a type, or `auto` for the checkpoint's own.
            quantization: `8bit` or `4bit`, to quantise the weights as they are loaded.
            **options: Further arguments of `from_pretrained`.
        """
        if quantization is not None:
            options["quantization_config"] = self._quantizing(quantization, dtype)
        options |= self._trust
        if os.environ.get("TORCH_CUDNN_SDPA_ENABLED") != "1":  # it has given wrong results on recent GPUs
            torch.backends.cuda.enable_cudnn_sdp(False)
        with self._explained(), without_progress_bars():
            return load_whole(self._model_class, self.base, dtype=dtype, device_map=device, **options)

    def _quantizing(self, quantization: str, dtype: str) -> Any:
        if self.quantized_with:
            raise SettingError(
                f"hf:{self.name} is quantised already, with {self.quantized_with}. Leave quantization out."
            )
        require("bitsandbytes", "quantize")
        settings: Any = transformers.BitsAndBytesConfig
        if quantization == "8bit":
            return settings(load_in_8bit=True)
        compute = "bfloat16" if dtype == "auto" else dtype
        return settings(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=compute)

    def _find_model_class(self) -> Any:
        offered = [name for name in _MODEL_CLASSES if name in (getattr(self.config, "auto_map", None) or {})]
        if offered and self._trust["trust_remote_code"]:
            return getattr(transformers, offered[0])
        if type(self.config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return transformers.AutoModelForImageTextToText
        if offered:
            raise self._needs_trust()
        raise SettingError(f"hf:{self.name} is a {self.config.model_type} model, which does not chat about images.")

    def _needs_trust(self) -> SettingError:
        return SettingError(
            f"hf:{self.name} needs Python code from its own repository, which would run with your rights. "
            "If you have read it or trust its authors, add --set trust_remote_code=true."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SateGymError:
            raise
        except Exception as error:  # the Hub, safetensors and transformers each raise their own kinds
            if "trust_remote_code=True" in str(error) and not self._trust["trust_remote_code"]:
                raise self._needs_trust() from error
            if any(isinstance(one, HFValidationError) for one in (error, error.__cause__, error.__context__)):
                missing = getattr(self, "base", self.name)
                raise SateGymError(
                    f"hf:{self.name} cannot be loaded: there is no folder {missing}, and that is no name on the Hub."
                ) from error
            reason = " ".join(str(error).split())[:500]
            raise SateGymError(
                f"hf:{self.name} cannot be loaded. Check the name or folder, and for a gated model run "
                f"`hf auth login`. The reason given: {reason}"
            ) from error


def stored_settings_file(name: str) -> Path | None:
    """The settings that training left in a checkpoint's folder or Hub repository, if it left any."""
    try:
        found = cached_file(os.path.expanduser(name), STORED_FILE, _raise_exceptions_for_missing_entries=False)  # noqa: PTH111
    except (OSError, ValueError):  # loading the checkpoint will meet the same trouble, and explain it
        return None
    return Path(found) if found else None


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """The bar for loading weights would tear through ours. Downloads keep theirs."""
    previous = transformers.logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(previous)


def revision_of(name: str) -> str:
    """Tells one set of weights from another, so that a checkpoint saved over a run's own is not mixed into it."""
    if not Path(name).is_dir():
        return Path(
            cached_file(name, "adapter_config.json" if find_adapter_config_file(name) else "config.json") or ""
        ).parent.name
    digest = hashlib.sha256()
    for path in sorted(Path(name).iterdir()):
        if path.suffix == ".safetensors" or path.name.endswith("model.bin") or path.match("pytorch_model*.bin"):
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                    file.seek(offset)
                    digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
