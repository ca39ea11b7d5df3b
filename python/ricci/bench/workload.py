"""What a workload is: a program, its inputs, its cost, and the ways a peer can compute it."""

import importlib.util
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import ricci

# H100 SXM ceilings, per second. Memory and mma are measured; the rest is lanes x 132 SMs x 1.98 GHz.
H100 = {"bytes": 3.0e12, "alu": 33.4e12, "alu64": 16.7e12, "sfu": 4.18e12, "mma": 800e12}
H100_LEAST_KERNEL_US = 2.0

# Extents up to this are part of an operator (a window, a point's coordinates), so resizing leaves them alone.
LARGEST_FIXED_EXTENT = 9
SMALL_ELEMENTS = 6000

# The modules of built-in workloads.
RECORDED = ("paper", "custom", "library")
ON_REQUEST = ("more", "fresh")

Array = Any  # Of whichever framework runs the formula.
Form = Callable[..., Any]  # Takes a namespace from `frameworks`, then the inputs.
Work = Callable[..., float]  # Takes the inputs' shapes.


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: tuple[int, ...]
    scale: float = 1.0  # The standard deviation of a float input; the exclusive upper bound of an index input.

    @property
    def is_index(self) -> bool:
        return self.dtype.startswith("int")

    def resized(self, extent: Callable[[int], int]) -> "Input":
        scale = extent(int(self.scale)) if self.is_index else self.scale
        return Input(self.dtype, tuple(map(extent, self.shape)), scale)


def f32(*shape: int, scale: float = 1.0) -> Input:
    return Input("float32", shape, scale)


def f64(*shape: int, scale: float = 1.0) -> Input:
    return Input("float64", shape, scale)


def bf16(*shape: int, scale: float = 1.0) -> Input:
    return Input("bfloat16", shape, scale)


def index(*shape: int, below: int) -> Input:
    return Input("int32", shape, below)


def _small_extent(extent: int, power: float) -> int:
    """Extents that differed mostly still do, so that a swap of two axes shows."""
    return max(3, min(int(extent**power), 21 + 2 * extent.bit_length()) | 1)


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    file: Path
    program: str  # The def's name in `file`.
    inputs: tuple[Input, ...]
    work: dict[str, Work]  # Least instructions (alu, alu64, sfu), tensor-core FLOP (mma), and bytes if not all.
    forms: tuple[Form, ...]
    only: dict[str, tuple[Form, ...]]  # Further forms, for one framework.
    split: tuple[int, ...]  # Inputs whose first axis is that of every result: the check takes it in slices.
    reference: Form | None  # Stands in for the first form in the check, and widens what it reads with `xp.f32`.

    def function(self) -> ricci.Function:
        return ricci.load(self.file)[self.program]

    def specs(self) -> list[ricci.Spec]:
        return [ricci.Spec(spec.shape, spec.dtype) for spec in self.inputs]

    def forms_for(self, framework: str) -> tuple[Form, ...]:
        return self.forms + self.only[framework]

    def floor_us(self, moved_bytes: int) -> float:
        """The time below which no H100 kernel runs this by the plain algorithm."""
        shapes = [spec.shape for spec in self.inputs]
        work = {"bytes": moved_bytes} | {unit: count(*shapes) for unit, count in self.work.items()}
        return max(H100_LEAST_KERNEL_US, *(1e6 * count / H100[unit] for unit, count in work.items()))

    def at(self, sizes: str) -> "Workload":
        """This workload at its "full" sizes, at the "odd" ones just below them, or at "small" odd ones."""
        if sizes == "full":
            return self
        if sizes == "odd":
            return self._resized(lambda extent: extent - 1 + extent % 2)
        for percent in range(100, 0, -1):
            small = self._resized(lambda extent, power=percent / 100: _small_extent(extent, power))
            if all(prod(spec.shape) <= SMALL_ELEMENTS for spec in small.inputs):
                break
        return small

    def _resized(self, change: Callable[..., int]) -> "Workload":
        def extent(size: int) -> int:
            return size if size <= LARGEST_FIXED_EXTENT else change(size)

        return replace(self, inputs=tuple(spec.resized(extent) for spec in self.inputs))


class Group:
    """Workloads that are summed up together. Their programs are in the `.tc` file beside `module_file`."""

    def __init__(self, name: str, module_file: str) -> None:
        self.name = name
        self.file = Path(module_file).with_suffix(".tc")
        self.workloads: list[Workload] = []

    def __call__(
        self,
        name: str,
        inputs: Sequence[Input],
        *forms: Form,
        program: str = "",
        torch: tuple[Form, ...] = (),
        jax: tuple[Form, ...] = (),
        tinygrad: tuple[Form, ...] = (),
        split: tuple[int, ...] = (),
        reference: Form | None = None,
        **work: Work,
    ) -> None:
        only = {"torch": torch, "jax": jax, "tinygrad": tinygrad}
        self.workloads.append(
            Workload(name, self.name, self.file, program or name, tuple(inputs), work, forms, only, split, reference)
        )


def _import_file(path: Path) -> ModuleType:
    name = f"ricci_workloads_{path.stem}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ricci.Error(f"{path} is not a Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)  # torch.compile looks a form's module up here.
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def load_workloads(files: Sequence[Path] = ()) -> dict[str, Workload]:
    """The workloads of every `Group` in `files`; without files, the built-in ones."""
    modules = [_import_file(path) for path in files] or [
        importlib.import_module(f"ricci.bench.workloads.{name}") for name in RECORDED + ON_REQUEST
    ]
    groups = [value for module in modules for value in vars(module).values() if isinstance(value, Group)]
    return {workload.name: workload for group in groups for workload in group.workloads}


def select(workloads: Iterable[Workload], patterns: Sequence[str]) -> list[Workload]:
    """Those whose name or group matches a shell pattern; with none, all but those that run on request."""

    def matches(workload: Workload, pattern: str) -> bool:
        names = workload.name, workload.group, workload.group.partition("/")[0]
        return any(fnmatchcase(name, pattern) for name in names)

    known = list(workloads)
    for pattern in patterns:
        if not any(matches(workload, pattern) for workload in known):
            raise ricci.Error(f"no workload or group is called {pattern!r}; `ricci bench --list` names them")
    if not patterns:
        return [workload for workload in known if not any(matches(workload, name) for name in ON_REQUEST)]
    return [workload for workload in known if any(matches(workload, pattern) for pattern in patterns)]
