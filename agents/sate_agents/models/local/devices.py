"""Choose where a model in this process runs, and in what type."""

from typing import Any, NamedTuple

import torch

from sate_agents.models.settings import Spreading
from sate_agents.ranks import local_rank
from sate_gym.core.errors import SettingError, quoted


class Place(NamedTuple):
    """The `device_map` and `max_memory` of `from_pretrained`."""

    device: Any
    max_memory: dict[int | str, int | str] | None = None


def choose_device(wanted: str) -> str:
    """A device, or `auto` to spread one model over several GPUs."""
    if wanted != "auto":
        try:
            torch.empty(0, device=wanted)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise SettingError(f"The device {quoted(wanted)} cannot be used here ({error}). Leave it out.") from error
        return wanted
    if torch.cuda.is_available():
        rank, count = local_rank(), torch.cuda.device_count()
        return "auto" if rank is None and count > 1 else f"cuda:{(rank or 0) % count}"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def place(settings: Spreading) -> Place:
    """Where the weights go."""
    if not (settings.device_map or settings.max_memory or settings.gpus_per_process):
        return Place(choose_device(settings.device))
    if settings.device != "auto":
        raise SettingError(
            "device names one device, so it cannot go with a setting that spreads the model. Leave it out."
        )
    limits = {int(key) if key.isdecimal() else key: limit for key, limit in settings.max_memory.items()}
    count = torch.cuda.device_count()
    if unknown := [key for key in limits if key != "cpu" and key not in range(count)]:
        raise SettingError(
            f"max_memory names {quoted(unknown[0])}. Give `cpu` or the numbers of GPUs; there are {count}."
        )
    if each := settings.gpus_per_process:
        first = (local_rank() or 0) * each
        if first + each > count:
            raise SettingError(
                f"With gpus_per_process={each} this process needs {first + each} GPUs, and there are {count}. "
                "Lower it, or start fewer processes."
            )
        gpus = range(first, first + each)
        own: dict[int | str, int | str] = {gpu: limits.get(gpu) or torch.cuda.mem_get_info(gpu)[0] for gpu in gpus}
        limits = {**own, **{key: limit for key, limit in limits.items() if key == "cpu"}}
    if isinstance(named := settings.device_map, dict):
        return Place({module: int(device) if str(device).isdecimal() else device for module, device in named.items()})
    return Place(named or "auto", limits or None) if count else Place(choose_device("auto"))


def choose_dtype(wanted: str, on_cpu: bool, config: Any) -> str:
    """The name of the weights' type."""
    if wanted != "auto":
        return wanted
    if on_cpu:
        return "bfloat16" if cpu_has_bfloat16() else "float32"
    own = getattr(config, "dtype", None) or getattr(config.get_text_config(), "dtype", None)
    return str(own).removeprefix("torch.") if own else "auto"


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies in bfloat16 itself. Where that is only emulated, float32 is faster."""
    if hasattr(torch.cpu, "get_capabilities"):
        return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return bool(torch.cpu._is_avx512_bf16_supported())
