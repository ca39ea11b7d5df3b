"""PyTorch's tensors."""

from typing import Any

import torch

from ricci._core import Error, Executor, Route, Spec
from ricci._frameworks import Shape, Tracing
from ricci._function import Function
from ricci._torch_autograd import Call

DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}


class Torch(Tracing):
    prefers_own_allocator = True  # A tensor from the exchange API cannot be resized, nor recorded on a stream.
    why_read_only = "PyTorch is tracing it, or it requires grad"
    is_grad_enabled = staticmethod(torch.is_grad_enabled)

    def __init__(self, kind: type) -> None:
        if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            raise Error(f"Ricci needs PyTorch 2.10 or later, not {torch.__version__}")
        has_contents = getattr(kind, "__torch_dispatch__", None) is torch.Tensor.__torch_dispatch__
        self.route = Route.TORCH if has_contents else Route.TRACED

    def export(self, tensor: Any, stream: int) -> object:
        return super().export(tensor.detach(), stream)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(shape, dtype=DTYPES[dtype])

    def abstract(self, tensor: Any) -> Spec | None:
        from ricci._torch_compile import spec_of

        return spec_of(tensor)

    def trace(self, function: Function | Executor, inputs: tuple[Any, ...], out: object) -> Any:
        if out is not None:
            raise Error("out= cannot be used with inputs that require grad, or that PyTorch is tracing")
        if not isinstance(function, Function):
            raise Error("an executor can be neither differentiated nor traced; call its function, or detach the inputs")
        if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in inputs):
            return Call.apply(function, *inputs)

        from ricci._torch_compile import call_operator  # Importing it imports Dynamo, which takes seconds.

        return call_operator(function, inputs)
