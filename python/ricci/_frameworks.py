"""What differs between kinds of tensor: how to share one, its stream, and how to make another.

No framework is imported here before one of its tensors has been passed.
"""

import numbers
import sys
from functools import cache, partial
from typing import Any

from ricci._core import Error, Executor, Route, Spec, gpu_count
from ricci._function import Function

DLPACK_VERSION = (1, 1)
DLPACK_CPU = 1
LEGACY_DEFAULT_STREAM = 1  # DLPack's name for CUDA's stream 0.

Shape = tuple[int, ...]


@cache
def numpy_dtype(name: str) -> Any:
    import numpy

    if name != "bfloat16":
        return numpy.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    return numpy.dtype(ml_dtypes.bfloat16)


class Framework:
    """Any tensor that speaks DLPack. Its GPU work goes on the default stream."""

    route = Route.DLPACK
    prefers_own_allocator = False  # Whether `empty` serves even where the type has DLPack's exchange API.

    def stream(self, tensor: Any) -> int:
        return 0

    def export(self, tensor: Any, stream: int) -> object:
        """A DLPack capsule, whose contents are ready for work on `stream`."""
        is_on_cpu = tensor.__dlpack_device__()[0] == DLPACK_CPU
        options = {} if is_on_cpu else {"stream": stream or LEGACY_DEFAULT_STREAM}
        try:
            return tensor.__dlpack__(max_version=DLPACK_VERSION, **options)
        except TypeError:  # DLPack's way to learn that a producer has no versions.
            return tensor.__dlpack__(**options)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        if hasattr(like, "__array_namespace__"):
            xp = like.__array_namespace__()
            return xp.empty(shape, dtype=getattr(xp, dtype), device=like.device)
        if like.__dlpack_device__()[0] == DLPACK_CPU:
            return NumPy().empty(like, shape, dtype)
        raise Error(f"Ricci cannot make a {type(like).__name__} for the result, so pass one as out=")


class NumPy(Framework):
    route = Route.NUMPY
    prefers_own_allocator = True

    def __init__(self) -> None:
        import numpy

        self._empty = numpy.empty

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return self._empty(shape, numpy_dtype(dtype))


class CuPy(Framework):
    prefers_own_allocator = True

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._has_one_gpu = gpu_count() == 1

    def stream(self, tensor: Any) -> int:
        return int(self._cupy.cuda.get_current_stream(tensor.device.id).ptr)

    def export(self, tensor: Any, stream: int) -> object:
        return tensor.__dlpack__(max_version=DLPACK_VERSION, stream=stream or LEGACY_DEFAULT_STREAM)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        if self._has_one_gpu:
            return self._cupy.empty(shape, numpy_dtype(dtype))
        with like.device:
            return self._cupy.empty(shape, numpy_dtype(dtype))


class Tracing(Framework):
    """A framework that must see some calls, to differentiate or compile them."""

    why_read_only: str

    def trace(self, function: Function | Executor, inputs: tuple[Any, ...], out: object) -> Any:
        raise NotImplementedError

    def abstract(self, tensor: Any) -> Spec | None:
        """The spec of a tensor that has no contents."""
        raise NotImplementedError


class Number(Framework):
    route = Route.NUMBER

    def item(self, number: Any) -> int | float:
        number = number.item() if hasattr(number, "item") else number
        return int(number) if isinstance(number, numbers.Integral) else float(number)


class Other(Framework):
    def __init__(self, route: Route) -> None:
        self.route = route


def _derives(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real) or _derives(kind, "numpy", "bool_") or _derives(kind, "ml_dtypes", "bfloat16")


def framework_of(kind: type) -> Framework:
    is_a = partial(_derives, kind)
    if issubclass(kind, Spec):
        return Other(Route.SPEC)
    if is_a("numpy.ma", "MaskedArray"):  # Its mask would be ignored.
        return Other(Route.NONE)
    if is_a("numpy", "ndarray"):
        return NumPy()
    if is_number(kind):
        return Number()
    if is_a("torch", "Tensor") or is_a("torch", "SymInt") or is_a("torch", "SymFloat"):
        from ricci._torch import Torch

        return Torch(kind)
    if is_a("jax", "Array") or is_a("jax.core", "Tracer"):
        from ricci._jax import Jax

        return Jax()
    if is_a("cupy", "ndarray"):
        return CuPy()
    return Framework() if hasattr(kind, "__dlpack__") else Other(Route.NONE)
