"""Times the schedules that a tuner would try. Every core searches and compiles, and they take turns on the GPU."""

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import torch

import ricci
from ricci import _core
from ricci.bench.check import random_tensor
from ricci.bench.workers import device_turn
from ricci.bench.workload import Workload
from ricci.model.draft import Program
from ricci.model.programs import generate
from ricci.model.timings import Record, Timing, append_record

ROUNDS = 2  # The second follows up what the first found.
LONGEST_SECONDS = 2e-3  # A program whose best schedule takes longer would hold up the other workers.


def _time(program: Program, executors: list[ricci.Executor]) -> Iterator[list[float]]:
    random = torch.Generator("cuda")
    inputs = [random_tensor(spec, random) for spec in program.inputs]
    for executor in executors:
        yield executor.profile(*inputs).kernel_seconds


def _explore(program: Program, count: int, deadline: float) -> list[Timing]:
    function, specs = program.function(), program.specs()
    explorer = _core.Explorer(function, specs, "cuda")
    timings: list[Timing] = []
    for _ in range(ROUNDS):
        schedules = explorer.propose(count // ROUNDS)
        executors = [function.compile(*specs, schedule=s, target="cuda") for s in schedules if time.time() < deadline]
        with device_turn():
            for schedule, executor, seconds in zip(schedules, executors, _time(program, executors), strict=False):
                registers = [kernel.registers for kernel in executor.kernels]
                spilled = [kernel.spilled_bytes for kernel in executor.kernels]
                timings.append(Timing(schedule, [round(1e6 * each, 2) for each in seconds], registers, spilled))
                explorer.observe(schedule, seconds)
                if sum(timings[0].microseconds) > 1e6 * LONGEST_SECONDS:
                    return timings
            executors.clear()
        if time.time() > deadline:
            break
    return timings


def _program_of(workload: Workload) -> Program:
    definition = re.search(rf"^def {workload.program}\(.*?^}}", workload.file.read_text(), re.DOTALL | re.MULTILINE)
    assert definition
    return Program(definition[0], workload.inputs)


def _work(jobs: "Synchronized[int]", named: dict[str, Program], count: int, deadline: float, out: Path) -> None:
    while time.time() < deadline:
        with jobs.get_lock():
            job, jobs.value = jobs.value, jobs.value + 1
        if named and job >= len(named):
            return
        name, program = list(named.items())[job] if named else (str(job), generate(job))
        try:
            record = Record(name, program, _explore(program, count, deadline))
        except ricci.Error as error:
            print(f"{name}: {error}")
            continue
        with device_turn():
            append_record(out, record)


def collect(out: Path, seconds: float, count: int, seed: int, workloads: Sequence[Workload]) -> None:
    """Appends about `count` timings for each workload; without workloads, for each program from `seed` on."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    named = {workload.name: _program_of(workload) for workload in workloads}
    arguments = context.Value("q", 0 if named else seed), named, count, time.time() + seconds, out
    with tempfile.TemporaryDirectory(prefix="ricci-model-") as cache:
        os.environ.update(RICCI_CACHE_DIR=cache, RICCI_NUM_THREADS="1")
        workers = [context.Process(target=_work, args=arguments, daemon=True) for _ in os.sched_getaffinity(0)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
