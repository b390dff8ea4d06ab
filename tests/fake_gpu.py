"""A GPU of PyTorch's fake tensors, which have a shape, a type and a device, but no memory and no values.

An operation that mixes devices raises, as on a real one. The CPU's tensors stay real. So that code can branch on what
it has sent to the GPU, small tensors there carry their values along, and are zero where those come of the weights.
It changes the process for good, so use it in one of its own.
"""

import sys
import weakref

import torch
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten, _DEVICE = torch.ops.aten, torch.ops.prim.device.default
GPU, META = torch.device("cuda", 0), torch.device("meta")
CAN_BE_FAKED = (
    sys.platform == "linux"
    and torch.backends.cuda.is_built()
    and not torch.cuda.is_available()
    and hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend")
)
_UNKNOWN = (fake_tensor.DynamicOutputShapeException, fake_tensor.DataDependentOutputException)


class FakeGpu(FakeTensorMode):
    """`allocated` and `peak` count bytes as `torch.cuda` does."""

    avoid_device_init = True

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __init__(self):
        super().__init__(allow_fallback_kernels=False)
        self.allocated = self.peak = self._depth = 0
        self._counted = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        # Autograd wants streams of a GPU's tensors. So it alone is told that they are on the meta device.
        by_autograd, kwargs = sys._getframe(1).f_code.co_name == "_engine_run_backward", kwargs or {}
        if func is _DEVICE:
            return (
                META
                if self.in_kernel_invocation or (by_autograd and args[0].fake_device == GPU)
                else args[0].fake_device
            )
        if self._depth:
            return super().__torch_dispatch__(func, types, args, kwargs)
        if by_autograd and kwargs.get("device") == META:
            kwargs = kwargs | {"device": GPU}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        target = kwargs.get("device")
        if not (target and target.type == "cuda") and not any(isinstance(one, FakeTensor) for one in tensors):
            return func(*args, **kwargs)
        if func is aten._to_copy.default and target and target.type == "cpu":
            return self._really(func, args, kwargs)
        if func is aten.copy_.default and not isinstance(args[0], FakeTensor):
            return self._really(func, args, kwargs)
        if func is aten.index.Tensor:
            args = args[0], [part for index in args[1] for part in self._as_numbers(index)]
        try:
            result = self._faked(func, types, args, kwargs)
        except _UNKNOWN:
            return tree_map_only(torch.Tensor, self._sent, self._really(func, args, kwargs))
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, FakeTensor)]
        known = all(hasattr(one, "known") or not isinstance(one, FakeTensor) for one in tensors)
        if known and "empty" not in func.__name__ and (func.is_view or all(map(_is_small, outputs))):
            values = [one for one in tree_leaves(self._really(func, args, kwargs)) if isinstance(one, torch.Tensor)]
            for output, value in zip(outputs, values, strict=True):
                output.known = value
        for output in outputs:
            if not hasattr(output, "known") and _is_small(output):
                output.known = _values(output)
            self._count(output)
        return result

    def _faked(self, func, types, args, kwargs):
        def fake(tensor):
            if isinstance(tensor, FakeTensor):
                return tensor
            return FakeTensor(self, torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"), tensor.device)

        self._depth += 1
        try:
            args, kwargs = tree_map_only(torch.Tensor, fake, (args, kwargs))
            return super().__torch_dispatch__(func, types, args, kwargs)
        finally:
            self._depth -= 1

    def _really(self, func, args, kwargs):
        args, kwargs = tree_map_only(FakeTensor, _values, (args, kwargs))
        return func(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))

    def _sent(self, tensor):
        sent = FakeTensor(self, torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"), GPU)
        sent.known = tensor
        return sent

    def _as_numbers(self, index):
        if index is None or index.dtype != torch.bool:
            return [index]
        return [self._sent(part) for part in _values(index).nonzero().unbind(1)]

    def _count(self, tensor):
        storage = tensor.untyped_storage()
        if tensor.fake_device == GPU and (key := storage._cdata) not in self._counted:
            self._counted.add(key)
            self.allocated += (size := storage.nbytes())
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._freed, key, size)

    def _freed(self, key, size):
        self._counted.discard(key)
        self.allocated -= size


def _is_small(tensor):
    return tensor.numel() <= (2**12 if tensor.dtype.is_floating_point else 2**16)


def _values(tensor):
    if not isinstance(tensor, FakeTensor):
        return tensor
    known = getattr(tensor, "known", None)
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu") if known is None else known


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    """The kernels that a GPU takes, which PyTorch would ask the hardware about."""
    if torch.is_autocast_enabled("cuda"):
        query, key, value = (part.to(torch.get_autocast_dtype("cuda")) for part in (query, key, value))
    if attn_mask is None:
        return aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]
    bias = torch.where(attn_mask, query.new_zeros(()), -torch.inf) if attn_mask.dtype == torch.bool else attn_mask
    bias = bias.to(query.dtype).expand(*query.shape[:3], key.shape[2])
    return aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, scale=scale)[0]


def _moved(module, move, recurse=True):
    """A weight cannot become fake in place."""
    for part in module.modules() if recurse else [module]:
        for name, tensor in [*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)]:
            with torch.no_grad():
                new = move(tensor)
            if new is not tensor:
                setattr(part, name, torch.nn.Parameter(new, tensor.requires_grad) if name in part._parameters else new)
    return module


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


def plug_in():
    """From now on, this process has one GPU."""
    answers = {"is_available": True, "is_bf16_supported": True, "device_count": 1, "current_device": 0}
    answers |= {"get_device_capability": (9, 0), "get_device_name": "NVIDIA H100 80GB HBM3"}
    answers |= {"mem_get_info": (78 * 2**30, 79 * 2**30), "memory_reserved": 0, "memory_allocated": 0}
    answers |= dict.fromkeys(["set_device", "synchronize", "empty_cache", "is_current_stream_capturing"])
    gpu = FakeGpu().__enter__()
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    fake_tensor.init_gpu_context = lambda _: None
    for name in ("tolist", "item", "__index__", "__int__", "__float__", "__bool__"):
        setattr(FakeTensor, name, lambda tensor, name=name: getattr(_values(tensor), name)())
    torch.nn.functional.scaled_dot_product_attention = _attention
    torch.nn.Module._apply, torch.Generator = _moved, _Generator
    # Autograd would ask CUDA's driver for its streams, unless another backend counts as the accelerator.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("unused")
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cuda")
    torch.autograd.set_multithreading_enabled(False)
    torch.set_num_threads(1)
    return gpu
