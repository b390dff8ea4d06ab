"""The GPUs that a training is planned for: this machine's, or those that the user names."""

import re
from typing import NamedTuple

from sate_gym.core.errors import SettingError, quoted

GIB = 2**30
_MOST = 4096


class Kind(NamedTuple):
    gib: float
    """What a program finds free on an idle one, once CUDA has started."""
    teraflops: float | None = None
    """The maker's figure for dense matrices in bfloat16."""
    terabytes: float | None = None
    """That its memory delivers in a second."""
    bfloat16: bool = True


KINDS = {
    "B200": Kind(177.5, 2250, 7.7),
    "H200": Kind(139, 989, 4.8),
    "H100": Kind(78.5, 989, 3.35),
    "A100": Kind(78.5, 312, 2.04),
    "A100-40GB": Kind(39, 312, 1.56),
    "L40S": Kind(44, 362, 0.86),
    "A6000": Kind(47, 155, 0.77),
    "A40": Kind(44, 150, 0.7),
    "RTX5090": Kind(31, 210, 1.79),
    "RTX4090": Kind(23, 165, 1.0),
    "RTX3090": Kind(23, 71, 0.94),
    "L4": Kind(21.5, 121, 0.3),
    "T4": Kind(14.5, bfloat16=False),
}


class Gpus(NamedTuple):
    """One process runs on each."""

    name: str
    kind: Kind
    processes: int = 1
    sharded: bool = False
    """Whether FSDP spreads the weights over them."""

    def __str__(self) -> str:
        return f"{self.processes} × {self.name}{' under FSDP' * self.sharded}"


def named_gpus(text: str, sharded: bool = False) -> Gpus:
    """From a kind or a size, with any count before it.

    >>> [str(named_gpus(text)) for text in ("4xH100", "a100 40gb", "2 × 48 GB")]
    ['4 × H100', '1 × A100-40GB', '2 × 48 GB']
    """
    before = re.match(r"(\d{1,9})[X×*]", name := _bare(text))
    count, name = (int(before[1]), name[before.end() :]) if before else (1, name)
    name = name.removeprefix("NVIDIA").removeprefix("GEFORCE")
    known = {_bare(kind): kind for kind in KINDS} | {"H10080GB": "H100", "A10080GB": "A100", "RTXA6000": "A6000"}
    size = re.fullmatch(r"([1-9]\d{0,3})GI?B", name)
    if not (name in known or size) or not 0 < count <= _MOST:
        raise SettingError(
            f"--gpus cannot be {quoted(text)}. Write a count from 1 to {_MOST:,} and a kind, as in 4xH100, or a size, "
            f"as in 2x48GB. The kinds: {', '.join(KINDS)}."
        )
    if size:
        return Gpus(f"{size[1]} GB", Kind(0.98 * int(size[1])), count, sharded)
    return Gpus(known[name], KINDS[known[name]], count, sharded)


def own_gpus(processes: int, sharded: bool) -> Gpus:
    """Of the kind that this process uses, with the memory that is free on it now."""
    import torch

    name, cuda = torch.cuda.get_device_name(), torch.cuda
    free = cuda.mem_get_info()[0] + cuda.memory_reserved() - cuda.memory_allocated()
    like = next((KINDS[kind] for kind in KINDS if kind in re.split(r"[ -]", name.replace("RTX ", "RTX"))), Kind(0))
    kind = like._replace(gib=free / GIB, bfloat16=cuda.is_bf16_supported(including_emulation=False))
    return Gpus(name, kind, processes, sharded)


def _bare(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).upper()
