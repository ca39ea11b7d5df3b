"""`ricci bench --first-call`: the first call in a new process, with empty caches and then with the disk cache warm."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from threading import Barrier, Lock

import torch

from ricci.bench.task import Task

AT_ONCE = 14  # Starting CUDA is slow and is not counted, so this many processes do that together.


def _first_call_seconds(task: Task, cache: Path, started: Barrier, turn: Lock) -> float:
    os.environ.update(RICCI_CACHE_DIR=str(cache / task.name), CUDA_CACHE_DISABLE="1")
    workload = task.workload()
    inputs = [torch.zeros(each.shape, dtype=getattr(torch, each.dtype), device=task.device) for each in workload.inputs]
    function = workload.function()
    synchronize = getattr(torch, task.device).synchronize
    synchronize()
    started.wait()
    with turn:
        start = time.perf_counter()
        function(*inputs)
        synchronize()
        seconds = time.perf_counter() - start
    started.wait()  # A process that ends would disturb the next one's time.
    return seconds


def _in_new_processes(tasks: Sequence[Task], cache: Path) -> list[float]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    seconds: list[float] = []
    with context.Manager() as manager:
        for first in range(0, len(tasks), AT_ONCE):
            batch = tasks[first : first + AT_ONCE]
            shared = cache, manager.Barrier(len(batch)), manager.Lock()
            with ProcessPoolExecutor(len(batch), context) as pool:
                seconds += [job.result() for job in [pool.submit(_first_call_seconds, task, *shared) for task in batch]]
    return seconds


def first_calls(tasks: Sequence[Task]) -> list[list[str]]:
    with tempfile.TemporaryDirectory(prefix="ricci-bench-") as cache:
        cold, warm = (_in_new_processes(tasks, Path(cache)) for _ in range(2))
    rows = list(zip([task.name for task in tasks], cold, warm, strict=True))
    rows += [("median", median(cold), median(warm)), ("worst", max(cold), max(warm))]
    return [["workload", "cold ms", "warm ms"], *([name, f"{1e3 * a:.0f}", f"{1e3 * b:.1f}"] for name, a, b in rows)]
