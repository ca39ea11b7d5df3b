"""Checks and times one task, in a worker process."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path

import torch

import ricci
from ricci.bench import peers
from ricci.bench.check import Problem, junk
from ricci.bench.task import Row, Task
from ricci.bench.timing import time_call
from ricci.bench.workers import DeviceLost

# A peer is held only to computing the same formula, in whatever way its inputs' type rounds.
PEER_LIMIT = 1e-3
PEER_16_BIT_LIMIT = 5e-2


@lru_cache(maxsize=1)
def _problem(name: str, device: str, sizes: str, files: tuple[Path, ...]) -> Problem:
    return Problem(Task(name, "", device, sizes, files).workload(), device)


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


def measure_ricci(task: Task, row: Row) -> None:
    with _watching(task.device):
        problem = _problem(task.name, task.device, task.sizes, task.files)
        function, inputs = problem.workload.function(), problem.inputs
        outputs = tuple(junk(spec, task.device) for spec in function.infer(*inputs))
        row["hardware"] = _hardware(task.device)
        if task.device == "cuda":
            row["floor_us"] = round(problem.workload.floor_us(sum(t.nbytes for t in (*inputs, *outputs))), 2)

        if task.tune_seconds:
            start = time.perf_counter()
            executor = function.tune(*inputs, seconds=task.tune_seconds)
            row["compile_s"] = round(time.perf_counter() - start, 3)
        else:
            executor = function.compile(*inputs, schedule=task.schedule)
        row["schedule"] = executor.schedule
        row["scratch_bytes"] = executor.workspace_bytes
        row["kernels"] = [{"name": k.name, "grid": k.grid, "block": k.block} for k in executor.kernels]

        executor(*inputs, out=outputs)
        ricci.synchronize()
        verdict = problem.verdict(outputs)
        row["error"] = verdict.error
        if verdict.fault:
            row["failed"] = verdict.fault
        row.update(asdict(time_call(lambda: executor(*inputs), task.device)))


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
        with Path(os.environ["RICCI_CACHE_DIR"], "turn").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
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
        return {"compile_s": compile_s, "error": verdict.error, **asdict(time_call(call, task.device))}


def measure_peer(task: Task, row: Row) -> None:
    """The fastest of the peer's forms that gives the right result."""
    with _watching(task.device):
        with _turns(task.device).take():
            problem = Problem(task.workload(), task.device)
        row["hardware"] = _hardware(task.device)
        forms = []
        failure = Exception("it has no formula for this workload")
        for number, call in enumerate(peers.CALLS[task.variant](problem)):
            try:
                forms.append(_measure_form(task, problem, call) | {"form": number})
            except Exception as error:  # Another form may still work.
                failure = error
        if not forms:
            raise failure
        row.update(min(forms, key=lambda form: form["us"]))
