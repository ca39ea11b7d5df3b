"""One measurement to make, as it travels to a worker process."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ricci._gradients import cotangent_specs
from ricci.bench.workload import Workload, load_workloads

RICCI_VARIANTS = "untuned", "tuned", "replayed"
PEER_PACKAGES = {
    "torch_eager": "torch",
    "torch_compile": "torch",
    "torch_max_autotune": "torch",
    "jax": "jax",
    "tinygrad_beam": "tinygrad",
    "halide": "halide",
}

RACE = "race"  # In place of a variant: times those of a workload again, in turns.

Row = dict[str, Any]  # One line of a results file.


@dataclass(frozen=True)
class Task:
    name: str
    variant: str  # One of `RICCI_VARIANTS`, or a peer.
    device: str
    sizes: str
    files: tuple[Path, ...]
    backward: bool = False
    schedule: str | None = None
    tune_seconds: float = 0

    def workload(self) -> Workload:
        return load_workloads(self.files)[self.name].at(self.sizes)

    def row(self) -> Row:
        group = load_workloads(self.files)[self.name].group
        head = {"workload": self.name, "group": group, "variant": self.variant}
        return head | {"device": self.device, "sizes": self.sizes, "backward": self.backward}


def key_of(row: Row) -> tuple[object, ...]:
    return row["device"], row["sizes"], row.get("backward", False), row["workload"], row["variant"]


def compile_ahead(task: Task, row: Row) -> None:
    """Searches and compiles, which needs no tensor. The binary stays in the cache for the process that runs it."""
    workload = task.workload()
    function, specs = workload.function(), workload.specs()
    start = time.perf_counter()
    executor = function.compile(*specs, schedule=task.schedule, target=task.device)
    if task.backward:
        function.gradient().compile(*specs, *cotangent_specs(executor.outputs), target=task.device)
    else:
        row["schedule"] = executor.schedule
    row["compile_s"] = round(time.perf_counter() - start, 3)
