"""What the host pays for one warm call from Python: the sum of two short vectors, by every way there is to call."""

import importlib.util
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import torch

import ricci
from ricci._core import time_bare_launches

LENGTH = 256
BATCH = 200  # Fewer launches than the driver queues, so that none waits for the GPU.
BATCHES = 51

PROGRAM = "def add(float(N) A, float(N) B) -> (C) { C(i) = A(i) + B(i) }"
KERNEL = """extern "C" __global__ void add(const float* a, const float* b, float* c) {
  c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}"""

Calls = dict[str, Callable[[], object]]


def _ricci_calls(a: Any, b: Any, c: Any) -> Calls:
    function = ricci.define(PROGRAM).add
    executor, add = function.compile(a, b), ricci.ops.add
    return {
        "Function, out=": lambda: function(a, b, out=c),
        "Function": lambda: function(a, b),
        "Executor, out=": lambda: executor(a, b, out=c),
        "ricci.ops.add, out=": lambda: add(a, b, out=c),
        "ricci.ops.add": lambda: add(a, b),
    }


def _raw_calls(a: Any, b: Any, c: Any) -> Calls:
    kernel = ricci.CudaModule(KERNEL).get_kernel("add")
    return {"CudaModule": lambda: kernel.launch((a, b, c), 1, LENGTH)}


def _own_calls(xp: Any, a: Any, b: Any, c: Any) -> Calls:
    calls: Calls = {f"{xp.__name__}.add, out=": lambda: xp.add(a, b, out=c), "a + b": lambda: a + b}
    if hasattr(xp, "RawKernel"):
        kernel = xp.RawKernel(KERNEL, "add")
        calls["cupy.RawKernel"] = lambda: kernel((1,), (LENGTH,), (a, b, c))
    return calls


def _microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    call()
    return 1e6 * statistics.median(timeit.repeat(call, wait, number=BATCH, repeat=BATCHES)) / BATCH


def _bare_microseconds() -> float:
    tensors = torch.ones(3, LENGTH, device="cuda")
    seconds = time_bare_launches(
        ricci.CudaModule(KERNEL), "add", [row.data_ptr() for row in tensors], LENGTH, BATCH, BATCHES
    )
    return 1e6 * statistics.median(seconds) / BATCH


def call_overheads(device: str) -> list[list[str]]:
    """The lines of a table."""
    on_gpu = device == "cuda"
    makers: dict[Any, Callable[..., Any]] = {torch: partial(torch.ones, device=device)}
    if not on_gpu or importlib.util.find_spec("cupy"):
        xp = importlib.import_module("cupy") if on_gpu else numpy
        makers[xp] = partial(xp.ones, dtype="float32")

    lines = [["call", "tensors", "us"]]
    if on_gpu:
        lines.append(["cuLaunchKernel from C++", "none", f"{_bare_microseconds():.2f}"])
    for xp, ones in makers.items():
        tensors = [ones(LENGTH) for _ in range(3)]
        calls = _ricci_calls(*tensors) | (_raw_calls(*tensors) if on_gpu else {}) | _own_calls(xp, *tensors)
        wait = torch.cuda.synchronize if on_gpu else ricci.synchronize
        lines += [[name, xp.__name__, f"{_microseconds(call, wait):.2f}"] for name, call in calls.items()]
    return lines
