"""What every framework's automatic differentiation asks of a function."""

from collections.abc import Sequence
from typing import Any

from ricci._core import Error, Spec
from ricci._function import Function


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def cotangent_specs(results: Sequence[Spec]) -> list[Spec]:
    """What `function.gradient()` takes after the function's own inputs."""
    return [spec for spec in results if "float" in spec.dtype]


def kept_results(function: Function, results: Any) -> list[Any]:
    """Those that a backward def reads, with `None` for the rest. A derived one reads none."""
    names = function.backward._inputs if function.backward else ()
    return [x if name in names else None for name, x in zip(function._outputs, as_tuple(results), strict=True)]


def pull_back(function: Function, saved: Sequence[Any], cotangents: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    """The gradient of each `wanted` input, and `None` for the others.

    `saved` is the inputs, then the kept results. A cotangent of zeros may be `None`, unless there is a backward def.
    """
    inputs = tuple(name for name, is_wanted in zip(function._inputs, wanted, strict=True) if is_wanted)
    given = {name: x for name, x in zip(function._outputs, cotangents, strict=True) if x is not None}
    if not inputs or not given:
        return [None] * len(wanted)
    if function.backward is None:
        found = iter(as_tuple(function.gradient(inputs, tuple(given))(*saved[: len(wanted)], *given.values())))
        return [next(found) if is_wanted else None for is_wanted in wanted]

    backward = function.backward
    for name in inputs:
        if f"d{name}" not in backward._outputs:
            raise Error(f"the gradient of {name} is needed, but {backward.name} has no result d{name}")
    values = {f"d{name}": x for name, x in given.items()}
    values.update(zip(function._inputs + function._outputs, saved, strict=True))
    results = dict(zip(backward._outputs, as_tuple(backward(*map(values.get, backward._inputs))), strict=True))
    return [results[f"d{name}"] if name in inputs else None for name in function._inputs]
