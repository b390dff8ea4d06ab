"""`python -m train_grpo` with accelerate's FSDP turned on for CPU processes, where it would otherwise stay off.

PyTorch's sharding is the real one, over gloo.
"""

import runpy

from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState

original = AcceleratorState.__init__


def with_fsdp(self, *arguments, fsdp_plugin=None, **named):
    original(self, *arguments, fsdp_plugin=fsdp_plugin, **named)
    if fsdp_plugin is not None:
        self.distributed_type = PartialState().distributed_type = DistributedType.FSDP
        self.fsdp_plugin = fsdp_plugin


if __name__ == "__main__":
    AcceleratorState.__init__ = with_fsdp
    runpy.run_module("train_grpo", run_name="__main__")
