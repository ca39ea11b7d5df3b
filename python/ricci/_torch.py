"""PyTorch's tensors."""

from typing import Any

import torch

from ricci._core import Error, Executor, Function, Route
from ricci._frameworks import Shape, Tracing

DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}


class Torch(Tracing):
    prefers_own_allocator = True  # A tensor from the exchange API cannot be resized, nor recorded on a stream.
    why_read_only = "it requires grad"
    is_grad_enabled = staticmethod(torch.is_grad_enabled)

    def __init__(self, kind: type) -> None:
        if not hasattr(kind, "__dlpack_c_exchange_api__"):
            raise Error(f"Ricci needs PyTorch 2.10 or later, not {torch.__version__}")
        self.route = Route.TORCH

    def export(self, tensor: Any, stream: int) -> object:
        return super().export(tensor.detach(), stream)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(shape, dtype=DTYPES[dtype])

    def trace(self, function: Function | Executor, inputs: tuple[Any, ...], out: object) -> Any:
        raise Error(f"an input of {function.name} requires grad, but it has no gradient; detach the input")
