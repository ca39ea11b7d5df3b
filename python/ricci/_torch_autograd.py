"""A call as a node of PyTorch's autograd. Its backward pass is another call, so it can be differentiated again."""

from collections.abc import Iterable
from typing import Any

import torch

from ricci._core import Error
from ricci._function import Function
from ricci._gradients import as_tuple, kept_results, pull_back


def needs_grad(values: Iterable[Any]) -> bool:
    return torch.is_grad_enabled() and any([getattr(value, "requires_grad", False) for value in values])


def _materialized(cotangent: Any) -> Any:
    """Autograd may hand over zeros that have no memory, a sparse tensor, or a lazy negation."""
    if cotangent is None:
        return None
    return torch.zeros_like(cotangent) if cotangent._is_zerotensor() else cotangent.to_dense().resolve_neg()


class Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Function, *inputs: Any) -> Any:
        results = function._run(inputs, None)
        if not isinstance(first := as_tuple(results)[0], torch.Tensor):
            raise Error(
                f"an input of {function.name} requires grad, but its first tensor is a {type(first).__name__}, "
                "whose kind the results would take; convert that with torch.as_tensor()"
            )
        saved = [*inputs, *kept_results(function, results)]
        context.function = function
        context.others = [None if isinstance(value, torch.Tensor) else value for value in saved]
        context.save_for_backward(*[value if isinstance(value, torch.Tensor) else None for value in saved])
        context.set_materialize_grads(function.backward is not None)
        return results

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> Any:
        pairs = zip(context.saved_tensors, context.others, strict=True)
        saved = [other if tensor is None else tensor for tensor, other in pairs]
        plain = [_materialized(cotangent) for cotangent in cotangents]
        return None, *pull_back(context.function, saved, plain, context.needs_input_grad[1:])
