"""The file of timings: one JSON line for each program, compressed."""

import json
import lzma
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from ricci.bench.workload import Input
from ricci.model.draft import Program


@dataclass(frozen=True)
class Timing:
    schedule: str
    microseconds: list[float]  # This and the rest have an entry for each kernel.
    registers: list[int]
    spilled_bytes: list[int]


@dataclass(frozen=True)
class Record:
    name: str
    program: Program
    timings: list[Timing]


def append_record(path: Path, record: Record) -> None:
    with lzma.open(path, "at") as file:
        print(json.dumps(asdict(record)), file=file)


def read_records(paths: Iterable[Path]) -> list[Record]:
    records = []
    for path in paths:
        with lzma.open(path, "rt") as file:
            for row in map(json.loads, file):
                inputs = [Input(**each | {"shape": tuple(each["shape"])}) for each in row["program"]["inputs"]]
                program = Program(row["program"]["source"], tuple(inputs))
                records.append(Record(row["name"], program, [Timing(**each) for each in row["timings"]]))
    return records
