"""PyTorch's tensors."""

import sys
from typing import Any

import torch
from torch.autograd import forward_ad

from ricci._core import Error, Executor, Route, Spec
from ricci._frameworks import Shape, Tracing
from ricci._function import Function
from ricci._torch_autograd import Call, needs_grad


class Torch(Tracing):
    prefers_own_allocator = True  # A tensor from the exchange API cannot be resized, nor recorded on a stream.
    why_read_only = "PyTorch is tracing it, or it requires grad"

    def __init__(self, kind: type) -> None:
        if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            raise Error(f"Ricci needs PyTorch 2.10 or later, not {torch.__version__}")
        has_contents = getattr(kind, "__torch_dispatch__", None) is torch.Tensor.__torch_dispatch__
        self.route = Route.TORCH if has_contents else Route.TRACED

        # For the binding. The allocators are those of torch.compile's own code, and take a third of `empty`'s time.
        self.library = torch._C.__file__
        self.forward_ad = forward_ad
        self.recording_keys = [int(torch._C._dispatch_key_parse(key)) for key in ("Python", "PreDispatch", "Tracer")]
        self.empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu
        self.empty_on_gpu = torch._C._dynamo.guards._empty_strided_cuda
        self.sample = self.empty_on_cpu((), (), torch.float32)
        self.current_gpu = getattr(torch._C, "_cuda_getDevice", None)
        self.dtypes = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}

    def has_tangent(self, value: Any) -> bool:
        if forward_ad._current_level < 0:
            return False
        return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None

    def is_watched(self, tensor: Any) -> bool:
        """Whether a tracer would miss a call on it, or a tangent would be dropped."""
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return bool(torch._C._is_tracing() or (proxies and proxies.get_proxy_mode()) or self.has_tangent(tensor))

    def export(self, tensor: Any, stream: int) -> object:
        return super().export(tensor.detach(), stream)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[dtype])

    def abstract(self, tensor: Any) -> Spec | None:
        from ricci._torch_compile import spec_of

        return spec_of(tensor)

    def trace(self, function: Function | Executor, inputs: tuple[Any, ...], out: object) -> Any:
        if out is not None:
            raise Error("out= cannot be used with inputs that require grad, or that PyTorch is tracing")
        if torch._C._is_tracing():
            raise Error(f"torch.jit.trace cannot record {function.name}; use torch.export or torch.compile")
        if not isinstance(function, Function):
            raise Error("an executor can be neither differentiated nor traced; call its function, or detach the inputs")
        if any(map(self.has_tangent, inputs)):
            raise Error(f"an input of {function.name} has a tangent, but gradients are derived in reverse mode only")
        if needs_grad(inputs):
            if torch._C._are_functorch_transforms_active():
                raise Error(f"torch.func cannot differentiate {function.name}; use backward() or torch.autograd.grad")
            return Call.apply(function, *inputs)

        from ricci._torch_compile import call_operator  # Importing it imports Dynamo, which takes seconds.

        return call_operator(function, inputs)
