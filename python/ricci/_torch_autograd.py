"""A call as a node of PyTorch's autograd. Its backward pass is another call, so it can be differentiated again."""

from typing import Any

import torch

from ricci._function import Function
from ricci._gradients import kept_results, pull_back


class Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Function, *inputs: Any) -> Any:
        results = function._run(inputs, None)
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
        plain = [None if cotangent is None else cotangent.resolve_neg() for cotangent in cotangents]
        return None, *pull_back(context.function, saved, plain, context.needs_input_grad[1:])
