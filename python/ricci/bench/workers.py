"""Long-lived worker processes. One that crashes, hangs or loses its GPU costs only the task that it had."""

import contextlib
import fcntl
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from queue import SimpleQueue

import ricci
from ricci.bench.task import Row, Task

Context = ForkServerContext | SpawnContext
LONGEST_FAILURE = 2000


class DeviceLost(ricci.Error):
    """A kernel faulted, so this process can use the GPU no more."""


@contextlib.contextmanager
def device_turn() -> Iterator[None]:
    """One at a time, among the processes that share a cache folder."""
    with (ricci.cache_folder() / "turn").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _serve(connection: Connection, job: str) -> None:
    run = pkgutil.resolve_name(job)
    while True:
        task: Task = connection.recv()
        row: Row = {}
        lost = False
        try:
            run(task, row)
        except Exception as failure:  # A failure is a result too.
            row["failed"] = (str(failure) if isinstance(failure, ricci.Error) else repr(failure))[:LONGEST_FAILURE]
            lost = isinstance(failure, DeviceLost)
        connection.send((row, lost))


class _Worker:
    def __init__(self, context: Context, job: str) -> None:
        self._context = context
        self._job = job
        self._process: BaseProcess | None = None

    def run(self, task: Task, timeout: float) -> Row:
        if self._process is None:
            self._connection, theirs = self._context.Pipe()
            process = self._context.Process(target=_serve, args=(theirs, self._job))
            process.start()
            theirs.close()
            self._process = process
        try:
            self._connection.send(task)
            if not self._connection.poll(timeout):
                self.stop()
                return {"failed": f"no answer in {timeout:g} s"}
            row, lost = self._connection.recv()
        except (EOFError, ConnectionError):
            return {"failed": f"the worker died, with exit code {self.stop()}"}
        if lost:
            self.stop()
        return dict(row)

    def stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join()
        return process.exitcode


def run_tasks(
    context: Context, job: str, tasks: Sequence[Task], count: int, timeout: float, report: Callable[[Task, Row], None]
) -> None:
    """Has `count` processes call `job`, a "module:function", with each task and a row to fill in."""
    workers = [_Worker(context, job) for _ in range(count)]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(task: Task) -> None:
        worker = idle.get()
        try:
            report(task, worker.run(task, timeout + 2 * task.tune_seconds))
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        list(threads.map(run, tasks))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
