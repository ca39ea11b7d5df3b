"""Random inputs for a workload, and the verdict on results: the first formula in float64, within set limits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import ricci
from ricci._gradients import as_tuple, cotangent_specs
from ricci.bench import frameworks
from ricci.bench.workload import Input, Workload

LIMITS = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 2e-3, torch.bfloat16: 1e-2}
PLAIN_FACTOR = 4  # A result may be this much further off than a plain evaluation in its own type.
OUTLIER_FACTOR = 32  # A norm hides a few wrong elements among millions, so each has a limit of its own.
NEAR_TIE = 1e-5
SLICES = 16


@dataclass(frozen=True)
class Verdict:
    error: float  # The largest relative norm of a result's error.
    fault: str = ""


def junk(spec: ricci.Spec, device: str) -> Tensor:
    dtype = getattr(torch, spec.dtype)
    return torch.full(spec.shape, torch.nan if dtype.is_floating_point else 113, dtype=dtype, device=device)


def random_tensor(spec: Input, random: torch.Generator) -> Tensor:
    tensor = torch.empty(spec.shape, dtype=getattr(torch, spec.dtype), device=random.device)
    if spec.is_index:
        return tensor.random_(int(spec.scale), generator=random)
    return tensor.normal_(std=spec.scale, generator=random)


def _allowing_near_ties(find: Callable[..., Tensor], claims: Sequence[Tensor], values: Tensor, axis: int) -> Tensor:
    """`find`'s index of the extreme, or the claimed one where its value is the same but for rounding."""
    found = find(values, axis, keepdim=True)
    extreme = values.gather(axis, found)
    for claim in claims:
        if claim.shape == found.squeeze(axis).shape:
            claimed = claim.long().clamp(0, values.shape[axis] - 1).unsqueeze(axis)
            gap = (values.gather(axis, claimed) - extreme).abs()
            found = torch.where(gap <= NEAR_TIE * extreme.abs(), claimed, found)
    return found.squeeze(axis)


def _relative_error(result: Tensor, expected: Tensor) -> float:
    return float((result.double() - expected).norm() / expected.double().norm().clamp(min=1e-300))


class Problem:
    """A workload's inputs on one device."""

    def __init__(self, workload: Workload, device: str) -> None:
        self.workload = workload
        self.device = device
        random = torch.Generator(device).manual_seed(0)
        self.inputs = [random_tensor(spec, random) for spec in workload.inputs]
        self._known: dict[torch.dtype, list[Tensor]] = {}

    def verdict(self, results: Sequence[Tensor], least_limit: float = 0) -> Verdict:
        verdicts = [
            self._judge(number, results, expected, least_limit)
            for number, expected in enumerate(self._expected(torch.float64, results))
        ]
        faults = [f"result {number} {verdict.fault}" for number, verdict in enumerate(verdicts) if verdict.fault]
        return Verdict(max(verdict.error for verdict in verdicts), "; ".join(faults))

    def _judge(self, number: int, results: Sequence[Tensor], expected: Tensor, least_limit: float) -> Verdict:
        result = results[number]
        if result.shape != expected.shape:
            return Verdict(1, f"has shape {tuple(result.shape)}, not {tuple(expected.shape)}")
        if not result.is_floating_point():
            return Verdict(0, _describe(result != expected, result, expected))
        if fault := _describe(result.isfinite() != expected.isfinite(), result, expected):
            return Verdict(1, fault)

        return self._judge_floats(number, results, expected, max(least_limit, LIMITS[result.dtype]))

    def _judge_floats(self, number: int, results: Sequence[Tensor], expected: Tensor, limit: float) -> Verdict:
        result = results[number]
        error = _relative_error(result, expected)
        scale = expected.abs().add_(expected.norm() / expected.numel() ** 0.5)
        excess = (result - expected).abs_().div_(OUTLIER_FACTOR * scale)
        if result.dtype == torch.float32 and (error > limit or bool((excess > limit).any())):
            limit = max(limit, self._plain_limit(number, results, expected))
        return _verdict(error, limit, _describe(excess > limit, result, expected))

    def _plain_limit(self, number: int, results: Sequence[Tensor], expected: Tensor) -> float:
        return PLAIN_FACTOR * _relative_error(self._expected(results[number].dtype, results)[number], expected)

    def _slices(self, inputs: list[Tensor]) -> Iterator[tuple[Any, list[Tensor]]]:
        """Each part of the results, and the inputs that give it."""
        split = self.workload.split
        rows = len(inputs[split[0]]) if split else 1
        step = -(-rows // SLICES)
        for start in range(0, rows, step):
            part = slice(start, start + step) if split else ...
            yield part, [tensor[part] if number in split else tensor for number, tensor in enumerate(inputs)]

    def _expected(self, dtype: torch.dtype, results: Sequence[Tensor]) -> list[Tensor]:
        """The reference formula in `dtype`. What it gives for an index depends on `results`, where there is a tie."""
        claims = [result for result in results if not result.is_floating_point()]
        if claims or dtype not in self._known:
            self._known[dtype] = self._reference(dtype, claims)
        return self._known[dtype]

    def _reference(self, dtype: torch.dtype, claims: list[Tensor]) -> list[Tensor]:
        slices = self._slices(self.inputs)
        parts = [self._evaluate(dtype, inputs, [claim[part] for claim in claims]) for part, inputs in slices]
        return [torch.cat(pieces) if self.workload.split else pieces[0] for pieces in zip(*parts, strict=True)]

    def _evaluate(self, dtype: torch.dtype, inputs: list[Tensor], claims: list[Tensor]) -> tuple[Tensor, ...]:
        xp = frameworks.torch_namespace(self.device)
        xp.f32 = lambda x: x.to(dtype) if x.is_floating_point() else x
        xp.argmin = partial(_allowing_near_ties, torch.argmin, claims)
        xp.argmax = partial(_allowing_near_ties, torch.argmax, claims)
        if self.workload.reference:
            return as_tuple(self.workload.reference(xp, *inputs))
        return as_tuple(self.workload.forms_for("torch")[0](xp, *map(xp.f32, inputs)))


class GradientProblem(Problem):
    """Its results are the gradients of the float inputs, for random cotangents of the float results."""

    def __init__(self, workload: Workload, device: str) -> None:
        super().__init__(workload, device)
        random = torch.Generator(device).manual_seed(1)
        specs = cotangent_specs(workload.function().infer(*self.inputs))
        self.cotangents = [random_tensor(Input(spec.dtype, spec.shape), random) for spec in specs]
        for tensor in _floats(self.inputs):
            tensor.requires_grad_()

    def gradients(self, forward: Callable[[], Any]) -> tuple[Tensor, ...]:
        return tuple(torch.autograd.grad(_floats(as_tuple(forward())), _floats(self.inputs), self.cotangents))

    def _judge_floats(self, number: int, results: Sequence[Tensor], expected: Tensor, limit: float) -> Verdict:
        """Rounding moves a `max`'s whole gradient from one element to another, so only the norm is held to a limit."""
        error = _relative_error(results[number], expected)
        return _verdict(error, max(limit, self._plain_limit(number, results, expected)) if error > limit else limit)

    def _reference(self, dtype: torch.dtype, claims: list[Tensor]) -> list[Tensor]:
        leaves = [x.detach().to(dtype).requires_grad_() if x.is_floating_point() else x for x in self.inputs]
        for part, inputs in self._slices(leaves):
            results = _floats(self._evaluate(dtype, inputs, claims))
            torch.autograd.backward(results, [cotangent[part].to(dtype) for cotangent in self.cotangents])
        return [leaf.grad for leaf in _floats(leaves)]


def _floats(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def _verdict(error: float, limit: float, outliers: str = "") -> Verdict:
    if error <= limit:
        return Verdict(error, outliers)
    return Verdict(error, f"is off by {error:.2g}, over the limit of {limit:.2g}. {outliers}".rstrip())


def _describe(wrong: Tensor, result: Tensor, expected: Tensor) -> str:
    count = int(wrong.sum())
    if not count:
        return ""
    first = tuple(map(int, torch.unravel_index(wrong.flatten().byte().argmax(), wrong.shape)))
    found = f"{result[first].item():.7g} for {expected[first].item():.7g}"
    return f"has {count} of {wrong.numel()} elements wrong, the first at {first}: {found}"
