"""Timed kernels as the cost model sees them, and how well a model ranks their schedules."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import ricci
from ricci.model.timings import Record

Numbers = NDArray[np.float64]
TARGET = "cuda:sm_90"


@dataclass(frozen=True)
class Samples:
    """The kernels of one program's schedules, a row for each. Times are in microseconds."""

    name: str
    schedule: NDArray[np.int64]  # Which of the schedules it belongs to.
    inputs: Numbers
    analytic: Numbers
    learned: Numbers  # By the weights that the library was built with.
    measured: Numbers
    registers: Numbers
    spilled_bytes: Numbers

    def by_schedule(self, times: Numbers) -> Numbers:
        return np.bincount(self.schedule, times).astype(np.float64)


def _samples_of(record: Record) -> Samples | None:
    function, specs = record.program.function(), record.program.specs()
    rows = []
    number = 0
    for timing in record.timings:
        try:
            text = function.show("features", *specs, schedule=timing.schedule, target=TARGET)
        except ricci.Error:
            continue  # The compiler has changed since this was timed.
        kernels = map(json.loads, text.splitlines())
        for kernel, *facts in zip(kernels, timing.microseconds, timing.registers, timing.spilled_bytes, strict=True):
            rows.append((number, kernel["inputs"], 1e6 * kernel["analytic_seconds"], 1e6 * kernel["seconds"], *facts))
        number += 1
    return Samples(record.name, *map(np.array, zip(*rows, strict=True))) if rows else None


def samples_of(records: Sequence[Record]) -> list[Samples]:
    """Records of one name are joined."""
    joined: dict[str, Record] = {}
    for record in records:
        joined.setdefault(record.name, Record(record.name, record.program, [])).timings.extend(record.timings)
    with ThreadPoolExecutor() as pool:
        return [samples for samples in pool.map(_samples_of, joined.values()) if samples]


def quality(programs: Sequence[Samples], predictions: Sequence[Numbers]) -> str:
    """Top-k is the fastest time, over that of the fastest among the k that were predicted best."""
    tops, errors = [], []
    for samples, predicted in zip(programs, predictions, strict=True):
        measured, expected = samples.by_schedule(samples.measured), samples.by_schedule(predicted)
        ranked = measured[np.argsort(expected)]
        tops.append([measured.min() / ranked[:k].min() for k in (1, 5)])
        errors.append(np.median(np.abs(np.log(expected / measured))))
    (top1, top5), (least1, least5) = np.exp(np.log(tops).mean(0)), np.min(tops, 0)
    error = np.expm1(np.mean(errors))
    return f"top-1 {top1:.3f} (least {least1:.2f}), top-5 {top5:.3f} (least {least5:.2f}), error {error:.1%}"
