"""Functions and the modules that hold them."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakValueDictionary

from ricci import _core
from ricci._core import Error, Executor, TuneProgress

Precision = Literal["standard", "fast"]
Names = tuple[str, ...]

_living: "WeakValueDictionary[str, Function]" = WeakValueDictionary()


class Function(_core.Function):
    """One def. It compiles itself for each new layout of its arguments, and is thread-safe."""

    def __init__(self, native: _core.Function, lineage: Sequence[Any] = (), backward: "Function | None" = None) -> None:
        super().__init__(native)
        self._lineage = list(lineage or [self.name])  # The def's name, then the arguments of each `gradient` call.
        self._inputs, self._outputs = tuple(self.input_names), tuple(self.output_names)  # Quicker to read in autograd.
        self._gradients: dict[tuple[Names, Names], Function] = {}
        self.backward = backward
        """The def that `with_backward` has put in the place of the derived gradient."""
        self.identity: str = _identity(self._lineage, self.precision, self.deterministic, self.source, backward)
        """Text from which any process can make this function again."""
        _living.setdefault(self.identity, self)

    def __call__(self, *inputs: object, out: object = None) -> Any:
        """Runs where the tensors live, on their stream. Several results, and several tensors in `out`, are a tuple."""
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from ricci._torch_compile import call_in_graph

            return call_in_graph(self, inputs, out)
        return self._run(inputs, out)

    def tune(
        self,
        *inputs: object,
        out: object = None,
        seconds: float = 10,
        target: str | None = None,
        on_progress: Callable[[TuneProgress], bool | None] | None = None,
    ) -> Executor:
        """Measures schedules on copies of the arguments, and keeps the winner for later calls in any process.

        `on_progress` is called several times a second, and stops the search by returning False.
        Without it, progress goes to standard error when that is a terminal.
        """
        is_shown = on_progress is None and sys.stderr is not None and sys.stderr.isatty()

        def report(progress: TuneProgress) -> bool:
            if is_shown:
                best = f"{progress.measured} measured, best {1e6 * progress.best_seconds:.1f} us"
                print(f"\rtuning {self.name}: {progress.elapsed_seconds:.0f} s, {best}\x1b[K", end="", file=sys.stderr)
            goes_on = on_progress(progress) if on_progress else None
            return goes_on is None or bool(goes_on)

        try:
            return self._tune(inputs, out, seconds, target, report)
        finally:
            if is_shown:
                print(file=sys.stderr)

    def gradient(self, inputs: str | Iterable[str] = (), results: str | Iterable[str] = ()) -> "Function":
        """The derived backward function. No names means all the floats.

        It takes this function's inputs, then a cotangent for each of `results`, and gives a gradient for each of
        `inputs`. PyTorch and JAX call the one that names exactly what they need.
        """
        key = _names(inputs), _names(results)
        if key not in self._gradients:
            derived = Function(self._gradient(*key), [*self._lineage, key])
            same = (known for known in list(self._gradients.values()) if _signature(known) == _signature(derived))
            self._gradients[key] = next(same, derived)
        return self._gradients[key]

    def with_backward(self, backward: "Function") -> "Function":
        """This function, but PyTorch and JAX differentiate it by calling `backward`.

        Arguments go by name. `backward` may take any input or result of this function, and `dY` for the cotangent of
        a result `Y`. Its result `dX` is the gradient of the input `X`.
        """
        if not isinstance(backward, Function):
            raise Error(f"with_backward takes a def, such as ops.{self.name}_backward, not {backward!r}")
        offered = [*self.input_names, *self.output_names, *(f"d{name}" for name in self.output_names)]
        for name in backward.input_names:
            if name not in offered:
                raise Error(f"{backward.name} takes {name}, but {self.name} offers only {', '.join(offered)}")
            if offered.count(name) > 1:
                raise Error(f"{name} could be the cotangent of {name[1:]}, or {self.name}'s own {name}; rename that")
        return Function(self, self._lineage, backward)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.identity,)

    def __repr__(self) -> str:
        return f"<ricci.Function {self.name}({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})>"


_core.keep_native_call(Function)


def _names(names: str | Iterable[str]) -> Names:
    return (names,) if isinstance(names, str) else tuple(names)


def _signature(function: Function) -> list[list[str]]:
    return [function.input_names, function.output_names]


class Module:
    """The defs of one source text: `module.softmax`, or `module["softmax"]`. Iterating gives them in order."""

    def __init__(self, functions: Iterable[Function]) -> None:
        vars(self).update((function.name, function) for function in functions)

    def __getitem__(self, name: str) -> Function:
        if name not in self:
            raise _UnknownDef(f"there is no def called {name}; there are {', '.join(vars(self)) or 'none'}")
        function: Function = vars(self)[name]
        return function

    def __getattr__(self, name: str) -> Function:
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in vars(self)

    def __iter__(self) -> Iterator[Function]:
        return iter(vars(self).values())

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        return f"<ricci.Module of {', '.join(vars(self))}>"


class _UnknownDef(Error, AttributeError):
    pass


def define(source: str, *, precision: Precision = "standard", deterministic: bool = False) -> Module:
    """Parses and checks a program.

    `precision="fast"` allows any hardware approximation. `deterministic` gives scatters the same bits on every run.
    """
    if not isinstance(source, str):
        raise Error(f"define takes a program's text, not a {type(source).__name__}; ricci.load reads a file")
    return Module(map(Function, _core.define(source, precision, deterministic)))


def load(path: str | os.PathLike[str], *, precision: Precision = "standard", deterministic: bool = False) -> Module:
    """`define` for the program in a file."""
    return Module(map(Function, _core.load(path, precision, deterministic)))


def shared(native: _core.Function) -> Function:
    """The one Python function for a def, which keeps its gradients."""
    return _shared(native.name, native.precision, native.deterministic, native.source)


@lru_cache(maxsize=256)
def _shared(name: str, precision: Precision, deterministic: bool, source: str) -> Function:
    return restore(_identity([name], precision, deterministic, source, None))


def _identity(lineage: list[Any], precision: str, deterministic: bool, source: str, backward: Function | None) -> str:
    return json.dumps([lineage, precision, deterministic, source, backward and backward.identity])


@lru_cache(maxsize=256)
def restore(identity: str) -> Function:
    """The function with this identity. A worker that is sent one function many times keeps its kernels."""
    if function := _living.get(identity):
        return function
    (name, *gradients), precision, deterministic, source, backward = json.loads(identity)
    function = define(source, precision=precision, deterministic=deterministic)[name]
    for inputs, results in gradients:
        function = function.gradient(inputs, results)
    return function.with_backward(restore(backward)) if backward else function
