"""Checks and times one task, in a worker process."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial

import torch
from torch import Tensor

import ricci
from ricci.bench import peers
from ricci.bench.check import GradientProblem, Problem, junk
from ricci.bench.task import PEER_PACKAGES, RACE, Row, Task
from ricci.bench.timing import time_call, time_in_turns
from ricci.bench.workers import DeviceLost, device_turn

RACE_REACH = 2.5  # A peer that takes this many times as long as the best framework cannot win.
# A peer is held only to computing the same formula, in whatever way its inputs' type rounds.
PEER_LIMIT = 1e-3
PEER_16_BIT_LIMIT = 5e-2


def _problem(task: Task) -> Problem:
    return (GradientProblem if task.backward else Problem)(task.workload(), task.device)


_shared_problem = lru_cache(maxsize=1)(_problem)  # A workload's variants follow one another.


def _hardware(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    return f"{torch.backends.cpu.get_cpu_capability()} CPU, {torch.get_num_threads()} threads"


@contextlib.contextmanager
def _watching(device: str) -> Iterator[None]:
    """Tells a failure that leaves the GPU usable from a faulting kernel, which spoils the process."""
    try:
        yield
    except Exception as failure:
        try:
            if device == "cuda":
                torch.cuda.synchronize()
        except RuntimeError:
            raise DeviceLost(str(failure)) from failure
        raise


def _compile(task: Task, row: Row, function: ricci.Function, inputs: list[Tensor]) -> ricci.Executor:
    """Adds to what `row` says of the other functions of the task."""
    start = time.perf_counter()
    if task.tune_seconds:
        executor = function.tune(*inputs, seconds=task.tune_seconds)
        row["compile_s"] = round(row.get("compile_s", 0) + time.perf_counter() - start, 3)
    else:
        executor = function.compile(*inputs, schedule=task.schedule)
    row["schedule"] = row.get("schedule", "") + executor.schedule
    row["scratch_bytes"] = max(row.get("scratch_bytes", 0), executor.workspace_bytes)
    kernels = [{"name": k.name, "grid": k.grid, "block": k.block, "registers": k.registers} for k in executor.kernels]
    row["kernels"] = row.get("kernels", []) + kernels
    return executor


def _timing(task: Task, call: peers.Call, scratch_bytes: int = 0) -> Row:
    row = asdict(time_call(call, task.device))
    if task.backward and task.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        row["peak_bytes"] = torch.cuda.max_memory_allocated() - before + scratch_bytes
    return row


@lru_cache(maxsize=1)
def _entrants(_: str) -> dict[str, tuple[float, peers.Call]]:
    """The variants of one workload that have passed, each with its time."""
    return {}


def _enter(task: Task, row: Row, call: peers.Call) -> None:
    if task.device == "cpu" and "failed" not in row:
        _entrants(task.name)[task.variant] = row["us"], call


def _measure_ricci(task: Task, row: Row) -> None:
    with _watching(task.device):
        problem = _shared_problem(replace(task, variant="", schedule=None, tune_seconds=0))
        function, inputs = problem.workload.function(), problem.inputs
        row["hardware"] = _hardware(task.device)
        executor = _compile(task, row, function, inputs)
        if isinstance(problem, GradientProblem):
            _compile(task, row, function.gradient(), inputs + problem.cotangents)
            call = partial(problem.gradients, partial(function, *inputs))
            results = call()
        else:
            call = partial(executor, *inputs)
            results = executor(*inputs, out=tuple(junk(spec, task.device) for spec in executor.outputs))
            if task.device == "cuda":
                row["floor_us"] = round(problem.workload.floor_us(sum(x.nbytes for x in (*inputs, *results))), 2)

        ricci.synchronize()
        verdict = problem.verdict(results)
        row["error"] = verdict.error
        if verdict.fault:
            row["failed"] = verdict.fault
        torch.cuda.empty_cache()  # The check took a lot, and Ricci's scratch space is not PyTorch's.
        row.update(_timing(task, call, row["scratch_bytes"]))
        _enter(task, row, call)


class _Turns:
    """Peers compile side by side, and take turns on the device."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._held = False

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        if self._held:
            yield
            return
        with device_turn():
            self._held = True
            try:
                yield
            finally:
                self._held = False
                if self._device == "cuda":
                    torch.cuda.synchronize()
                    torch.cuda.empty_cache()


@cache
def _turns(device: str) -> _Turns:
    turns = _Turns(device)
    if device == "cuda":
        from torch._inductor.runtime.benchmarking import benchmarker

        vars(benchmarker)["benchmark_gpu"] = turns.take()(benchmarker.benchmark_gpu)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
            torch.zeros(1, device=device)  # Starts CUDA and CUPTI without holding up the other workers.
    return turns


def _measure_form(task: Task, problem: Problem, call: peers.Call) -> Row:
    turns = _turns(task.device)
    with turns.take() if task.variant == "torch_eager" else contextlib.nullcontext():
        start = time.perf_counter()
        call()
        compile_s = round(time.perf_counter() - start, 3)
    with turns.take():
        is_16_bit = any(tensor.element_size() == 2 for tensor in problem.inputs)
        limit = PEER_16_BIT_LIMIT if is_16_bit else PEER_LIMIT
        verdict = problem.verdict(peers.to_torch(call(), task.device), limit)
        if verdict.fault:
            raise ValueError(verdict.fault)
        return {"compile_s": compile_s, "error": verdict.error, **_timing(task, call)}


def _measure_peer(task: Task, row: Row) -> None:
    """The fastest of the peer's forms that gives the right result. One that has no form leaves no time."""
    with _watching(task.device):
        with _turns(task.device).take():
            # On a CPU one worker takes every task, and the reference is slow.
            problem = _shared_problem(replace(task, variant="")) if task.device == "cpu" else _problem(task)
        row["hardware"] = _hardware(task.device)
        forms = []
        failure = None
        for number, call in enumerate(peers.CALLS[task.variant](problem)):
            whole = partial(problem.gradients, call) if isinstance(problem, GradientProblem) else call
            try:
                forms.append((_measure_form(task, problem, whole) | {"form": number}, whole))
            except Exception as error:  # Another form may still work.
                failure = error
        if forms:
            fastest, its_call = min(forms, key=lambda form: form[0]["us"])
            row.update(fastest)
            _enter(task, row, its_call)
        elif failure:
            raise failure


def _race(task: Task, row: Row) -> None:
    entrants = _entrants(task.name)
    frameworks = [us for variant, (us, _) in entrants.items() if variant in PEER_PACKAGES and variant != "halide"]
    limit = RACE_REACH * min(frameworks, default=math.inf)
    calls = {variant: call for variant, (us, call) in entrants.items() if us < limit or variant not in PEER_PACKAGES}
    row["times"] = dict(zip(calls, time_in_turns(list(calls.values())), strict=True))


def measure(task: Task, row: Row) -> None:
    if task.variant == RACE:
        _race(task, row)
    elif task.variant in PEER_PACKAGES:
        _measure_peer(task, row)
    else:
        _measure_ricci(task, row)
