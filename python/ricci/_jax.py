"""JAX's arrays. Every call goes through XLA's foreign function interface, so XLA owns the memory and the stream."""

import hashlib
import struct
import uuid
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import jax
import numpy

from ricci import _core
from ricci._core import Error, Executor, Route, Spec
from ricci._frameworks import Number, Tracing, is_number, numpy_dtype
from ricci._function import Function
from ricci._gradients import as_tuple, kept_results, pull_back

TARGET = "ricci"
TENSOR = "t"

for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


class Jax(Tracing):
    route = Route.TRACED
    why_read_only = "a JAX array is immutable"

    def abstract(self, tensor: Any) -> Spec | None:
        return Spec(tensor.shape, tensor.dtype) if isinstance(tensor, jax.core.Tracer) else None

    def trace(self, function: Function | Executor, inputs: tuple[Any, ...], out: object) -> Any:
        if out is not None:
            raise Error("out= cannot be used with JAX arrays; take the result that the call returns")
        types = function._input_types if isinstance(function, Function) else [spec.dtype for spec in function.inputs]
        inputs = (*map(_typed, inputs, types), *inputs[len(types) :])
        kinds, numbers = zip(*map(_encode, inputs), strict=True)
        tensors = [value for value, kind in zip(inputs, kinds, strict=True) if kind == TENSOR]
        for tensor in tensors:
            if isinstance(tensor, numpy.ndarray) and jax.dtypes.canonicalize_dtype(tensor.dtype) != tensor.dtype:
                raise Error(f"JAX would narrow an array of {tensor.dtype}: convert it yourself, or set jax_enable_x64")
        return _jitted(function, "".join(kinds), b"".join(numbers))(*tensors)


def _typed(value: Any, dtype: Any) -> Any:
    """`jax.jit` makes a weakly typed array of a Python number. Like the number, it takes its parameter's type."""
    if dtype is None or not getattr(value, "weak_type", False) or value.ndim > 0:
        return value
    return value.astype(dtype) if "float" in dtype or value.dtype.kind != "f" else value


def _encode(value: Any) -> tuple[str, bytes]:
    """A `struct` format and eight bytes: XLA holds plain numbers as constants of the call."""
    if not is_number(type(value)):
        return TENSOR, bytes(8)
    number = Number().item(value)
    kind = "d" if isinstance(number, float) else "q" if number < 2**63 else "Q"
    return kind, struct.pack(kind, number)


@cache
def _callee(function: Function | Executor) -> str:
    """A function's key is the same in every process, so JAX's persistent cache can serve its callers."""
    key = hashlib.sha256(function.identity.encode()).hexdigest() if isinstance(function, Function) else uuid.uuid4().hex
    _core.add_xla_callee(key, function)
    return key


def _result_specs(function: Function | Executor, inputs: list[Any]) -> list[Spec]:
    """XLA allocates the results beforehand, and an executor knows their shapes at its typical sizes alone."""
    if isinstance(function, Function):
        return function.infer(*inputs)
    is_typical = [numpy.shape(value) for value in inputs] == [spec.shape for spec in function.inputs]
    if not is_typical and any(spec.dynamic for spec in function.outputs):
        raise Error(f"JAX cannot learn the shapes of this executor's results at other sizes; call {function.name}")
    return function.outputs


def _result_type(spec: Spec) -> Any:
    """Without 64-bit types, JAX holds an integer such as an argmin's as two halves."""
    dtype = numpy_dtype(spec.dtype)
    if dtype.itemsize < 8 or jax.config.jax_enable_x64:
        return jax.ShapeDtypeStruct(spec.shape, dtype)
    if dtype.kind == "f":
        raise Error("a result is a double, which JAX holds only with jax_enable_x64")
    return jax.ShapeDtypeStruct((*spec.shape, 2), jax.dtypes.canonicalize_dtype(dtype))


def _cotangent(value: Any, function: Function) -> Any:
    if value.dtype == jax.dtypes.float0:
        return None
    if not isinstance(value, jax.custom_derivatives.SymbolicZero):
        return value
    return jax.numpy.zeros(value.shape, value.dtype) if function.backward else None


@lru_cache(maxsize=1024)
def _jitted(function: Function | Executor, kinds: str, numbers: bytes) -> Callable[..., Any]:
    def inputs_with(tensors: tuple[Any, ...]) -> list[Any]:
        rest = iter(tensors)
        return [next(rest) if k == TENSOR else struct.unpack_from(k, numbers, 8 * i)[0] for i, k in enumerate(kinds)]

    def call(*tensors: Any) -> Any:
        specs = _result_specs(function, inputs_with(tensors))
        run = jax.ffi.ffi_call(TARGET, [_result_type(spec) for spec in specs], vmap_method="sequential")
        held = run(*tensors, callee=_callee(function), kinds=kinds, numbers=numpy.frombuffer(numbers, "uint64"))
        results = [x if x.ndim == len(spec.shape) else x[..., 0] for x, spec in zip(held, specs, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)

    call.__name__ = function.name
    differentiable = jax.custom_vjp(call)

    def forward(*primals: Any) -> tuple[Any, Any]:
        if not isinstance(function, Function):
            raise Error("an executor cannot be differentiated; call its function")
        tensors = tuple(primal.value for primal in primals)
        results = differentiable(*tensors)
        # A tuple's length passes through JAX as structure, where a bool would become an array.
        wanted = [((),) * primal.perturbed for primal in primals]
        return results, (tensors, kept_results(function, results), wanted)

    def backward(saved: Any, cotangents: Any) -> tuple[Any, ...]:
        assert isinstance(function, Function)
        tensors, results, wanted = saved
        flags = iter(wanted)
        given = [_cotangent(x, function) for x in as_tuple(cotangents)]
        needs = [kind == TENSOR and bool(next(flags)) for kind in kinds]
        gradients = pull_back(function, inputs_with(tensors) + results, given, needs)
        return tuple(gradient for gradient, kind in zip(gradients, kinds, strict=True) if kind == TENSOR)

    differentiable.defvjp(forward, backward, symbolic_zeros=True)
    jitted: Callable[..., Any] = jax.jit(differentiable)
    return jitted
