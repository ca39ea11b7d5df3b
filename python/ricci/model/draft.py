"""A program in the making, and the choice of sizes at which it runs for about a given time."""

import math
import random
import re
from dataclasses import dataclass

import ricci
from ricci.bench.workload import H100, Input

Range = tuple[int, int]
BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2, "int32": 4}
TYPE_NAMES = {"float64": "double", "float32": "float", "float16": "half", "bfloat16": "bfloat16", "int32": "int32"}
SUBSCRIPTS = re.compile(r"\b[a-z]\b")


@dataclass(frozen=True)
class Program:
    source: str
    inputs: tuple[Input, ...]

    def function(self) -> ricci.Function:
        return next(iter(ricci.define(self.source)))

    def specs(self) -> list[ricci.Spec]:
        return [ricci.Spec(spec.shape, spec.dtype) for spec in self.inputs]


@dataclass(frozen=True)
class _Parameter:
    name: str
    dtype: str
    axes: str
    below: str  # The axis whose positions an index input holds.


class Draft:
    """An axis is a small letter, and its size the capital one."""

    def __init__(self, dice: random.Random, dtype: str) -> None:
        self.dice = dice
        self.dtype = dtype
        self.ranges: dict[str, Range] = {}
        self._parameters: list[_Parameter] = []
        self._statements: list[str] = []
        self._results: list[tuple[str, str]] = []
        self._result_type = ""

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def pick(self, *options: str) -> str:
        return self.dice.choice(options)

    def axes(self, **ranges: Range) -> None:
        self.ranges.update(ranges)

    def shuffled(self, axes: str, probability: float) -> str:
        return "".join(self.dice.sample(axes, len(axes))) if self.chance(probability) else axes

    def input(self, axes: str, below: str = "") -> str:
        """Declares an input, and gives its name."""
        self._parameters.append(_Parameter(f"In{len(self._parameters)}", "int32" if below else self.dtype, axes, below))
        return self._parameters[-1].name

    def read(self, axes: str, below: str = "") -> str:
        return f"{self.input(axes, below)}({','.join(axes)})"

    def let(self, axes: str, operator: str, body: str, *, is_result: bool = False) -> str:
        """Adds a statement, and gives the text that reads its tensor."""
        name = f"T{len(self._statements)}"
        self._statements.append(f"{name}({','.join(axes)}) {operator} {body}")
        if is_result:
            self._results.append((name, axes))
        return f"{name}({','.join(axes)})"

    def scatter(self, axes: str, subscripts: str, body: str) -> None:
        self._statements.append(f"Out({subscripts}) +=! {body}")
        self._results.append(("Out", axes))
        self._result_type = f"{TYPE_NAMES[self.dtype]}({','.join(axes.upper())}) "

    def _rough_seconds(self, sizes: dict[str, int]) -> float:
        tensors = [(each.axes, each.dtype) for each in self._parameters]
        tensors += [(axes, self.dtype) for _, axes in self._results]
        moved = sum(math.prod(sizes[axis] for axis in axes) * BYTES[dtype] for axes, dtype in tensors)
        seconds = 0.0
        for statement in self._statements:
            points = math.prod(sizes[axis] for axis in set(SUBSCRIPTS.findall(statement)))
            operations = 1 + len(re.findall(" [-+/] ", statement)) + 6 * len(re.findall(r"[a-z]{3}\(", statement))
            is_product = BYTES[self.dtype] == 2 and statement.count(" * ") == 1 and "+=!" in statement
            seconds += points * (3 / H100["mma"] if is_product else 1.5 * operations / H100["alu"])
        return max(seconds, moved / H100["bytes"])

    def _draw_size(self, low: int, high: int, roundness: float) -> int:
        size = math.exp(self.dice.uniform(math.log(low), math.log(high)))
        if high > 9 and self.chance(roundness):
            unit = 2 ** max(0, round(math.log2(size)) - self.dice.choice([0, 0, 0, 1, 2]))
            size = unit * max(1, round(size / unit))
        return round(size)

    def program(self, seconds: float) -> Program:
        roundness = self.dice.choice([1, 1, 0.8, 0.3])
        draws = [{axis: self._draw_size(*ends, roundness) for axis, ends in self.ranges.items()} for _ in range(100)]
        sizes = min(draws, key=lambda sizes: abs(math.log(self._rough_seconds(sizes) / seconds)))
        parameters = ", ".join(f"{TYPE_NAMES[p.dtype]}({','.join(p.axes.upper())}) {p.name}" for p in self._parameters)
        results = self._result_type + ", ".join(name for name, _ in self._results)
        body = "".join(f"  {statement}\n" for statement in self._statements)
        inputs = tuple(
            Input(each.dtype, tuple(sizes[axis] for axis in each.axes), sizes[each.below] if each.below else 0.5)
            for each in self._parameters
        )
        return Program(f"def generated({parameters}) -> ({results}) {{\n{body}}}\n", inputs)
