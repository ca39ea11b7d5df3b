"""`ricci bench`: chooses the measurements, has workers make them, and prints the table."""

import importlib.util
import json
import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
import threading
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import ricci
from ricci.bench.report import layout, progress, read_rows, report
from ricci.bench.task import PEER_PACKAGES, RACE, RICCI_VARIANTS, Row, Task, key_of
from ricci.bench.workers import run_tasks
from ricci.bench.workload import Workload, load_workloads, select

GPU_TIMEOUT = 40
LONG_TIMEOUT = 300


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="workloads or groups, as shell patterns (default: not more or fresh)")
    add("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    add("--sizes", choices=["full", "odd", "small"], default="full", help="odd: each even size less one")
    add("--tune", type=float, default=0, metavar="SECONDS", help="also tune each workload for this long")
    add("--replay", type=Path, metavar="FILE", help="run the schedules in an earlier run's results, and no search")
    add("--backward", action="store_true", help="time the forward and backward passes together")
    add("--skip-untuned", action="store_true", help="leave the untuned schedules out")
    add("--peers", nargs="*", choices=PEER_PACKAGES, help="also time these peers (default: all that are installed)")
    add("--file", type=Path, action="append", default=[], help="take the workloads from this Python file")
    add("--out", type=Path, metavar="FILE", help="append a JSON line for each result")
    add("--resume", action="store_true", help="skip what has succeeded in --out already")
    add("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) // 2), help="compiles that run side by side")
    add("--timeout", type=float, metavar="SECONDS", help="give a measurement up after this long, tuning aside")
    add("--quiet", action="store_true", help="print only failures and the table")
    add("--calls", action="store_true", help="time the host's share of one tiny call, in place of the workloads")
    add("--changing", action="store_true", help="count compiles and time calls at random sizes, likewise")
    add("--first-call", action="store_true", help="time each workload's first call in a new process")
    add("--list", action="store_true", help="list the workloads and their shapes")
    add("--report", type=Path, nargs="+", metavar="FILE", help="print the table of earlier results")


def _replayable(path: Path, device: str) -> dict[str, str]:
    """Each workload's fastest schedule among the results in `path`."""
    rows = [row for row in read_rows(path) if row["device"] == device and not row.get("backward")]
    rows = [row for row in rows if "schedule" in row and "failed" not in row]
    return {row["workload"]: row["schedule"] for row in sorted(rows, key=lambda row: -row["us"])}


def _plan(options: Namespace, workloads: list[Workload]) -> list[Task]:
    device = options.device
    schedules = _replayable(options.replay, device) if options.replay else {}
    peers = options.peers
    if peers == []:
        peers = [peer for peer, package in PEER_PACKAGES.items() if importlib.util.find_spec(package)]
    if device != "cpu":
        peers = [peer for peer in peers or [] if peer != "halide"]
    if options.backward:
        peers = [peer for peer in peers or [] if PEER_PACKAGES[peer] == "torch"]
    tasks = []
    for workload in workloads:
        task = Task(workload.name, "untuned", device, options.sizes, tuple(options.file), options.backward)
        if not options.skip_untuned and not options.replay:
            tasks.append(task)
        if workload.name in schedules:
            tasks.append(replace(task, variant="replayed", schedule=schedules[workload.name]))
        if options.tune:
            tasks.append(replace(task, variant="tuned", tune_seconds=options.tune))
        tasks += [replace(task, variant=peer) for peer in peers or []]
        if peers and device == "cpu":
            tasks.append(replace(task, variant=RACE))
    if not tasks:
        raise ricci.Error("these options leave nothing to measure")
    return tasks


class _Run:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.rows: list[Row] = []
        self._before_race: dict[str, list[Row]] = {}  # By workload: the rows whose times a race may yet replace.
        self._lock = threading.Lock()

    def record(self, task: Task, found: Row) -> None:
        if task.variant == RACE:
            times = found.get("times", {})
            for row in self._before_race.pop(task.name):
                self._add(row | {"us": times[row["variant"]]} if row["variant"] in times else row)
        if "us" not in found and "failed" not in found:
            return
        if task.name in self._before_race:
            self._before_race[task.name].append(task.row() | found)
        else:
            self._add(task.row() | found)

    def _add(self, row: Row) -> None:
        with self._lock:
            self.rows.append(row)
            if self.options.out:
                with self.options.out.open("a") as file:
                    print(json.dumps(row), file=file)
            if "failed" in row or not self.options.quiet:
                print(progress(row), file=sys.stderr, flush=True)

    def measure(self, tasks: list[Task]) -> None:
        self._before_race = {task.name: [] for task in tasks if task.variant == RACE}
        on_gpu = tasks[0].device == "cuda"
        jobs, timeout = self.options.jobs, self.options.timeout or (GPU_TIMEOUT if on_gpu else LONG_TIMEOUT)
        # The server imports PyTorch once, while the first compiles run; a new worker is then only a fork away.
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(["ricci.bench.measure"])
        multiprocessing.forkserver.ensure_running()

        ours = [task for task in tasks if task.variant in RICCI_VARIANTS]
        compiled: dict[tuple[str, str], Row] = {}

        def note(task: Task, row: Row) -> None:
            compiled[task.name, task.variant] = row
            if "failed" in row:
                self.record(task, row)

        def ahead(task: Task) -> Row:
            return compiled.get((task.name, task.variant), {})

        spawns, untuned = multiprocessing.get_context("spawn"), [task for task in ours if not task.tune_seconds]
        run_tasks(spawns, "ricci.bench.task:compile_ahead", untuned, jobs, timeout, note)

        # A GPU's peers compile side by side. A CPU's speed drifts, so there they follow Ricci on each workload.
        alone = ours if on_gpu else tasks
        ready = [replace(task, schedule=ahead(task).get("schedule")) for task in alone if "failed" not in ahead(task)]
        job = "ricci.bench.measure:measure"
        run_tasks(forks, job, ready, 1, timeout, lambda task, row: self.record(task, ahead(task) | row))
        together = [task for task in tasks if task not in alone]
        run_tasks(forks, job, together, jobs, self.options.timeout or LONG_TIMEOUT, self.record)


def main(options: Namespace) -> int:
    """check and time workloads, beside other frameworks"""
    if options.report:
        print(report(row for path in options.report for row in read_rows(path)))
        return 0
    workloads = select(load_workloads(options.file).values(), options.names)
    if options.list:
        for workload in workloads:
            inputs = " ".join(f"{spec.dtype}{list(spec.shape)}" for spec in workload.at(options.sizes).inputs)
            print(f"{workload.group:16} {workload.name:24} {inputs}")
        return 0
    if not importlib.util.find_spec("torch"):
        raise ricci.Error("the benchmark checks and times with PyTorch: pip install torch")
    options.device = options.device or ("cuda" if ricci.gpu_count() else "cpu")
    if options.device == "cuda" and not ricci.gpu_count():
        raise ricci.Error("there is no GPU here; use --device cpu")
    if options.calls:
        from ricci.bench.calls import call_overheads

        print(layout(call_overheads(options.device)))
        return 0
    if options.changing:
        from ricci.bench.changing import changing_sizes

        print(layout(changing_sizes(options.device)))
        return 0
    if options.first_call:
        from ricci.bench.first_call import first_calls

        files = tuple(options.file)
        print(layout(first_calls([Task(w.name, "untuned", options.device, options.sizes, files) for w in workloads])))
        return 0
    if options.backward and options.replay:
        raise ricci.Error("--replay takes the schedules of forward passes only")
    if options.resume and not options.out:
        raise ricci.Error("--resume needs --out, to know what is done")

    run = _Run(options)
    tasks = _plan(options, workloads)
    if options.resume and options.out.exists():
        done = {key_of(row): row for row in read_rows(options.out) if "failed" not in row}
        run.rows = [done[key] for task in tasks if (key := key_of(task.row())) in done]
        tasks = [task for task in tasks if key_of(task.row()) not in done]
    # An empty cache keeps earlier tuning out of the untuned times, and makes every compile a cold one.
    with tempfile.TemporaryDirectory(prefix="ricci-bench-") as cache:
        os.environ.update(
            RICCI_CACHE_DIR=cache, XLA_PYTHON_CLIENT_ALLOCATOR="platform", TORCHINDUCTOR_COMPILE_THREADS="1"
        )
        if options.device == "cpu":
            os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # Ricci asks for huge pages; so the peers get them.
        if tasks:
            run.measure(tasks)
    print(report(run.rows))
    return int(any("failed" in row and row["variant"] in RICCI_VARIANTS for row in run.rows))
