"""NumPy's einsum notation."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ricci import _core
from ricci._core import Error, Spec
from ricci._frameworks import Number, is_number
from ricci._function import Function

Kind = type | tuple[Any, tuple[bool, ...]]  # A plain number's type, or an element type and which sizes are 1.


def _kind(operand: Any) -> Kind:
    if is_number(type(operand)):
        return float if isinstance(Number().item(operand), float) else int
    if not hasattr(operand, "dtype"):
        raise Error(f"an operand of einsum must be a tensor or a number, but is a {type(operand).__name__}")
    return operand.dtype, tuple([bool(size == 1) for size in operand.shape])


@lru_cache(maxsize=1024)
def _function(subscripts: str, *kinds: Kind) -> Function:
    stand_ins = [
        kind() if isinstance(kind, type) else Spec([1 if is_one else 2 for is_one in kind[1]], kind[0])
        for kind in kinds
    ]
    return Function(_core.einsum(subscripts, stand_ins))


def call(subscripts: str, operands: Sequence[Any], out: object = None) -> Any:
    return _function(subscripts, *map(_kind, operands))._run(operands, out)


def einsum(subscripts: str, *operands: Any, out: object = None) -> Any:
    """NumPy's `einsum`, as one fused operator: `einsum("bij,bjk->bik", a, b)`. It takes `...` and implicit results."""
    if not isinstance(subscripts, str):
        raise Error('the first argument of einsum is its subscripts, such as "ij,jk->ik"')
    if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        import ricci._torch_compile  # noqa: F401  # It tells Dynamo not to look inside `call`.
    return call(subscripts, operands, out)
