"""Functions inside `torch.compile` and `torch.export`. Two custom operators serve them all, told apart by identity."""

from collections.abc import Sequence
from typing import Any

import torch

from ricci import _einsum, _operator
from ricci._core import Error, Spec, symbolic_shapes
from ricci._frameworks import Number, is_number
from ricci._function import Function, restore
from ricci._gradients import as_tuple
from ricci._torch_autograd import needs_grad

_library = torch.library.Library("ricci", "DEF")
_library.define("call(str identity, Tensor?[] tensors, Scalar[] numbers) -> Tensor[]")
_library.define("call_into(str identity, Tensor?[] tensors, Scalar[] numbers, Tensor(a!)[] results) -> ()")


def _split(inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The tensors, with `None` in the place of each number, and the numbers."""
    tensors = [value if isinstance(value, torch.Tensor) else None for value in inputs]
    return tensors, [value for value in inputs if not isinstance(value, torch.Tensor)]


def _join(tensors: Sequence[Any], numbers: Sequence[Any]) -> tuple[Any, ...]:
    rest = iter(numbers)
    return tuple(next(rest) if tensor is None else tensor for tensor in tensors)


def _run(identity: str, tensors: list[Any], numbers: list[Any], out: list[Any] | None = None) -> Any:
    results = restore(identity)._run(_join(tensors, numbers), out)
    return list(as_tuple(results)) if out is None else None


def _run_under_autograd(identity: str, tensors: list[Any], numbers: list[Any]) -> Any:
    """An exported graph holds the bare operator, and may be trained later."""
    if needs_grad(tensors):
        return _run(identity, tensors, numbers)
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.ricci.call.default(identity, tensors, numbers)


def spec_of(value: Any) -> Spec:
    """A size that varies becomes a dynamic axis, and sets no guard. An integer may shape a result, so it sets one."""
    if not isinstance(value, torch.Tensor):
        is_integer = isinstance(value, int | torch.SymInt)
        return Spec((), "int64" if is_integer else "float64", by_value=True, value=int(value) if is_integer else None)
    varying = [axis for axis, size in enumerate(value.shape) if isinstance(size, torch.SymInt)]
    typical = [size.node.hint or 2 if isinstance(size, torch.SymInt) else size for size in value.shape]
    return Spec(typical, value.dtype, dynamic=varying)


def _fake(identity: str, tensors: list[Any], numbers: list[Any]) -> list[Any]:
    function, specs = restore(identity), [spec_of(value) for value in _join(tensors, numbers)]
    results = function.infer(*specs)
    shapes = symbolic_shapes(function, specs, [getattr(tensor, "shape", ()) for tensor in tensors], torch)
    if shapes is None:
        raise Error(f"the shapes of {function.name}'s results cannot be traced for sizes that vary")
    like = next(tensor for tensor in tensors if tensor is not None)
    return [
        like.new_empty(shape, dtype=getattr(torch, spec.dtype)) for shape, spec in zip(shapes, results, strict=True)
    ]


_library.impl("call", _run, "CompositeExplicitAutograd")
_library.impl("call", _run_under_autograd, "Autograd")
_library.impl("call_into", _run, "CompositeExplicitAutograd")
torch.library.register_fake("ricci::call", _fake, lib=_library)
torch.library.register_fake("ricci::call_into", lambda *_: None, lib=_library)


def call_operator(function: Function, inputs: Sequence[Any]) -> Any:
    for name, value in zip(function.input_names, inputs, strict=False):
        if hasattr(value, "__dlpack__") and not isinstance(value, torch.Tensor):
            raise Error(f"PyTorch cannot trace {name}, a {type(value).__name__}; convert it with torch.as_tensor()")
    plain = [Number().item(value) if is_number(type(value)) else value for value in inputs]
    results = torch.ops.ricci.call(function.identity, *_split(plain))
    return results[0] if len(results) == 1 else tuple(results)


def _call_by_identity(identity: str, *inputs: Any) -> Any:
    """Dynamo does not look in here. The stages after it do, with tensors that lead on to `call_operator`."""
    return restore(identity)._run(inputs, None)


torch.compiler.allow_in_graph([_call_by_identity, _einsum.call, _operator.call_by_number])


def call_in_graph(function: Function, inputs: tuple[Any, ...], out: Any) -> Any:
    """What Dynamo sees of a call."""
    if out is None:
        return _call_by_identity(function.identity, *inputs)
    tensors, numbers = _split(inputs)
    results = list(out) if isinstance(out, tuple | list) else [out]
    if needs_grad(tensors + results):
        raise Error("out= cannot be used with tensors that require grad")
    torch.ops.ricci.call_into(function.identity, tensors, numbers, results)
    return out
