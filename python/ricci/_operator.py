"""Operators with several implementations."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from ricci import _core
from ricci._core import Error, ImplementationTime, PreparedCall, Spec
from ricci._frameworks import numpy_dtype
from ricci._function import Function, shared

Split = tuple[int, int] | None  # An axis that a formula sees as two, and the size of the first.

_living: "WeakValueDictionary[int, Operator]" = WeakValueDictionary()


class Operator(_core.Operator):
    """An operation with named implementations, of which each call takes the best that accepts it.

    `declaration` is as in "norm(tensor x, tensor gain = none, number eps = 1e-5)". `infer` and `key` take the operands,
    with specs in the place of tensors and of `number`s. `infer` gives a spec for each result; without it there is one,
    like the first tensor. Calls with an equal `key` share their choice of implementation.
    """

    def __init__(
        self,
        declaration: str | _core.Operator,
        infer: Callable[..., Spec | Sequence[Spec]] | None = None,
        key: Callable[..., object] | None = None,
    ) -> None:
        if isinstance(declaration, _core.Operator):
            super().__init__(declaration)
        else:
            super().__init__(
                declaration,
                infer and (lambda *inputs: _specs(infer(*inputs))),
                key and (lambda *inputs: repr(key(*inputs))),
            )
        self._number = id(self)
        _living[self._number] = self

    def __call__(self, *inputs: object, **keywords: object) -> Any:
        """Runs where the tensors live. Keywords name operands, or `out`, `implementation`, `stream` and `workspace`."""
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            import ricci._torch_compile  # noqa: F401  # It tells Dynamo not to look inside `call_by_number`.

            return call_by_number(self._number, *inputs, **keywords)
        return self._run(inputs, keywords)

    def add(
        self,
        name: str,
        implementation: Function | Callable[..., object],
        *,
        device: str | None = None,
        supports: Callable[..., bool] | None = None,
        workspace_bytes: Callable[..., int] | None = None,
        preferred: bool = False,
    ) -> None:
        """Registers an implementation, in the place of any with this name and device.

        A Ricci function takes the tensors and numbers in order, and declines what does not fit it. Any other callable
        takes the operands and `out=`, and `workspace=` if it asks for one. `supports` and `workspace_bytes` are called
        as `infer` is.
        """
        if isinstance(implementation, Function):
            if supports or workspace_bytes:
                raise Error("a Ricci function's signature says what it supports, and it knows its own workspace")
            self._add_function(name, device or "", preferred, implementation)
            return

        def plan(*inputs: object) -> int | None:
            if supports and not supports(*inputs):
                return None
            size = int(workspace_bytes(*inputs)) if workspace_bytes else 0
            if size < 0:
                raise Error(f"{name} asks for a workspace of {size} bytes")
            return size

        def run(inputs: list[Any], outputs: list[Any], workspace: object) -> None:
            keywords = {"workspace": workspace} if workspace_bytes else {}
            if outputs:
                keywords["out"] = outputs[0] if len(outputs) == 1 else tuple(outputs)
            returned = implementation(*inputs, **keywords)
            if outputs and _is_a_new_result(returned, outputs):
                raise Error(f"{name} returned a tensor of its own, but must write its result into out")

        self._add_callable(name, device or "", preferred, plan, run)

    def prepare(self, *inputs: object, device: str | None = None, **keywords: object) -> PreparedCall:
        """Chooses an implementation and makes it ready. Specs can stand for the tensors; `device` then says where."""
        return self._prepare(inputs, keywords, device)

    def tune(self, *inputs: object, seconds: float = 10, **keywords: object) -> list[ImplementationTime]:
        """Checks the implementations against each other and times them, on copies of the operands.

        The winner comes first, and serves later calls in any process. Each Ricci program first has `seconds` in which
        to tune its schedule.
        """
        return self._tune(inputs, keywords, seconds)

    def _trace(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A framework must see the call, so it goes to the operator's Ricci program."""
        if keywords.get("out") is not None:
            raise Error("out= cannot be used with inputs that require grad, or that a framework is tracing")
        native, fed, splits = self._formula(inputs, keywords)
        results = shared(native)._run(tuple(_split(*each) for each in fed), None)
        return _merged(results, splits[0]) if len(splits) == 1 else tuple(map(_merged, results, splits))

    def __reduce__(self) -> tuple[Any, ...]:
        """A standard operator travels as its name, and has the implementations of the process where it arrives."""
        if getattr(sys.modules["ricci.ops"], self.name, None) is not self:
            raise TypeError(f"cannot pickle {self.name}: only the standard operators exist in every process")
        return pkgutil.resolve_name, (f"ricci.ops:{self.name}",)

    def __deepcopy__(self, _: object) -> "Operator":
        """A copy of a model shares its operators."""
        return self

    def __repr__(self) -> str:
        return f"<ricci.Operator {self.declaration}>"


_core.keep_native_call(Operator)


def call_by_number(number: int, /, *inputs: object, **keywords: object) -> Any:
    return _living[number]._run(inputs, keywords)


def _specs(results: Spec | Sequence[Spec]) -> list[Spec]:
    specs = list(results) if isinstance(results, Sequence) else [results]
    if not all(isinstance(spec, Spec) for spec in specs):
        raise Error(f"infer must give a ricci.Spec for each result, not {results!r}")
    return specs


def _is_a_new_result(returned: Any, outputs: list[Any]) -> bool:
    first = returned[0] if isinstance(returned, tuple) and returned else returned
    is_like_a_result = hasattr(first, "__dlpack__") and first.shape == getattr(outputs[0], "shape", None)
    return is_like_a_result and all(first is not output for output in outputs)


def _split(tensor: Any, split: Split) -> Any:
    if split is None:
        return tensor
    (axis, outer), shape = split, tensor.shape
    return tensor.reshape((*shape[:axis], outer, shape[axis] // outer, *shape[axis + 1 :]))


def _merged(tensor: Any, split: Split) -> Any:
    if split is None:
        return tensor
    axis, shape = split[0], tensor.shape
    return tensor.reshape((*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))


def tensor_like(operands: list[Any], memory: Any, is_bfloat16: bool) -> Any:
    """Ricci's own memory, as a tensor of the first operand's kind."""
    flat = [item for operand in operands for item in (operand if isinstance(operand, list | tuple) else [operand])]
    like = next((item for item in flat if hasattr(item, "__dlpack__")), None)
    if (torch := sys.modules.get("torch")) and isinstance(like, torch.Tensor):
        tensor = torch.from_dlpack(memory.__dlpack__())
        return tensor.view(torch.bfloat16) if is_bfloat16 else tensor
    if (cupy := sys.modules.get("cupy")) and isinstance(like, cupy.ndarray):
        tensor = cupy.from_dlpack(memory.__dlpack__())
    elif hasattr(like, "__array_namespace__"):
        tensor = like.__array_namespace__().from_dlpack(memory)  # type: ignore[union-attr]
    else:
        raise Error(f"Ricci cannot give an implementation in Python its own memory as a {type(like).__name__}")
    return tensor.view(numpy_dtype("bfloat16")) if is_bfloat16 else tensor
