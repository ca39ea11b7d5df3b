"""Calls whose sizes keep changing: the compiles that they cause, and their speed beside specialised kernels."""

import random
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from typing import Any

import torch

import ricci
from ricci._gradients import as_tuple
from ricci.bench.timing import time_call

SOURCE = """
def softmax(float(R,C) X) -> (Y) {
  Top(r)   max=! X(r,c)
  Total(r)   +=! exp(X(r,c) - Top(r))
  Y(r,c)       = exp(X(r,c) - Top(r)) / Total(r)
}
def nearest(float(N,3) P, float(M,3) Q) -> (Distance, Index) {
  Square(n,m)    +=! (P(n,k) - Q(m,k)) * (P(n,k) - Q(m,k))
  Distance(n)  min=! Square(n,m)
  Index(n)  argmin=! Square(n,m)
}
def linear(float(B,K) X, float(N,K) W, float(N) Bias) -> (Y) {
  Y(b,n) +=! X(b,k) * W(n,k)
  Y(b,n)   = Y(b,n) + Bias(n)
}
"""
# The inputs' shapes, from two sizes.
SHAPES: dict[str, Callable[[int, int], list[tuple[int, ...]]]] = {
    "softmax": lambda rows, columns: [(rows, columns)],
    "nearest": lambda queries, points: [(queries, 3), (points, 3)],
    "linear": lambda batch, _: [(batch, 1024), (1024, 1024), (1024,)],
}
CALLS = 1000
TIMED_CALLS = 30


def _calls(name: str, data: Any, largest: int) -> list[list[Any]]:
    generator = random.Random(name)
    sizes = [[round(largest ** generator.random()) for _ in range(2)] for _ in range(CALLS)]
    return [
        [data[64 * at :][: prod(shape)].view(shape) for at, shape in enumerate(SHAPES[name](*pair))] for pair in sizes
    ]


def _prepare(function: ricci.Function, calls: list[list[Any]]) -> list[ricci.Executor]:
    for inputs in calls:
        function(*inputs)
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda inputs: function.compile(*inputs), calls[-TIMED_CALLS:]))


def _slowdown(function: ricci.Function, specialised: ricci.Executor, inputs: list[Any], device: str) -> float:
    firsts = [as_tuple(call(*inputs))[0] for call in (function, specialised)]
    torch.testing.assert_close(*firsts, rtol=1e-3, atol=1e-3)
    general, special = (time_call(partial(call, *inputs), device).us for call in (function, specialised))
    shapes = " ".join(str(list(x.shape)) for x in inputs)
    print(f"{function.name} {shapes}: {general:.1f} us, specialised {special:.1f} us", file=sys.stderr)
    return general / special


def changing_sizes(device: str) -> list[list[str]]:
    largest = 16384 if device == "cuda" else 2048
    data = torch.randn(largest * largest, device=device)
    functions = list(ricci.define(SOURCE))
    calls = [_calls(function.name, data, largest) for function in functions]
    with ThreadPoolExecutor() as threads:
        executors = list(threads.map(_prepare, functions, calls))
    table = [["operator", "compiles", "time / specialised", "worst"]]
    for function, own, specialised in zip(functions, calls, executors, strict=True):
        compiles = function.compile_count
        ratios = [_slowdown(function, *pair, device) for pair in zip(specialised, own[-TIMED_CALLS:], strict=True)]
        table.append([function.name, str(compiles), f"{statistics.geometric_mean(ratios):.2f}", f"{max(ratios):.2f}"])
    return table
