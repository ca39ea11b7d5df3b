"""How long one call takes: the GPU's busy time from CUPTI, or the wall clock on a CPU."""

import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

CALLS = 9
TRACE_ATTEMPTS = 3
CPU_SECONDS = 0.3
CPU_LONGEST_SECONDS = 1.5
TURNS = 9
TURN_SECONDS = 0.1

warnings.filterwarnings("ignore", ".*Profiler clears events")  # Each trace here is a single cycle.

Interval = tuple[float, float]


@dataclass(frozen=True)
class Timing:
    us: float
    kernel_us: list[float] = field(default_factory=list)  # Each kernel, copy and memset of the median call.


def time_call(call: Callable[[], object], device: str) -> Timing:
    return _wall_time(call, CPU_SECONDS, CPU_LONGEST_SECONDS) if device == "cpu" else _busy_time(call)


def time_in_turns(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Microseconds on a CPU, whose speed drifts: each call's median over turns that they all take."""
    for call in calls:
        call()
    turns = [[_wall_time(call, TURN_SECONDS, TURN_SECONDS).us for call in calls] for _ in range(TURNS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def covered(intervals: list[Interval]) -> float:
    """The length of the union of intervals, which are sorted by their starts."""
    total = reached = 0.0
    for start, end in intervals:
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _wall_time(call: Callable[[], object], least: float, most: float) -> Timing:
    seconds: list[float] = []
    total = 0.0
    while total < (most if len(seconds) < CALLS else least):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
        total += seconds[-1]
    return Timing(1e6 * statistics.median(seconds))


def _busy_time(call: Callable[[], object]) -> Timing:
    for _ in range(TRACE_ATTEMPTS):
        calls = _trace(call)
        if len(calls) == CALLS and all(calls):
            median = sorted(calls, key=covered)[CALLS // 2]
            return Timing(covered(median), [round(end - start, 2) for start, end in median])
    raise RuntimeError("the profiler's trace lost events")


@cache
def _ballast() -> torch.Tensor:
    return torch.ones(2**26, dtype=torch.int16, device="cuda")


def _trace(call: Callable[[], object]) -> list[list[Interval]]:
    """When the GPU was busy during each of several calls, in microseconds."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        for _ in range(CALLS):
            _ballast().max()  # Reads 128 MiB, so that L2 holds nothing of the call's and nothing dirty.
            torch.cuda._sleep(1)  # Shows in the trace as spin_kernel, and brackets the call.
            torch.cuda.synchronize()
            call()
            torch.cuda.synchronize()
            torch.cuda._sleep(1)
        torch.cuda.synchronize()
    events = [event for event in trace.events() if event.device_type == DeviceType.CUDA]
    calls: list[list[Interval]] = []
    inside = False
    for event in sorted(events, key=lambda event: event.time_range.start):
        if "spin_kernel" in event.name:
            inside = not inside
            if inside:
                calls.append([])
        elif inside and not event.is_user_annotation:
            calls[-1].append((event.time_range.start, event.time_range.end))
    return calls
