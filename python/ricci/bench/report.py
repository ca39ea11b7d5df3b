"""Results as a table: times, ratios to the peers and to the floor, and their geometric means by group."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import ricci
from ricci.bench.task import PEER_PACKAGES, RICCI_VARIANTS, Row, key_of

RECORDED_PEERS = Path(__file__).parent / "workloads" / "h100.csv"
UNIONS = {"paper + custom/float": ("paper", "custom/float")}

Results = dict[str, Row]  # One workload's rows, by variant.


def read_rows(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        try:
            if line.strip():
                rows.append(json.loads(line))
                key_of(rows[-1])
        except (ValueError, KeyError, TypeError) as error:
            raise ricci.Error(f"{path}:{number} is not a benchmark result: {error}") from None
    return rows


def recorded_peers() -> dict[str, dict[str, str]]:
    with RECORDED_PEERS.open() as file:
        return {line["workload"]: line for line in csv.DictReader(file)}


def progress(row: Row) -> str:
    outcome = f"FAILED: {row['failed'][:300]}" if "failed" in row else f"{row['us']:.1f} us"
    return f"{row['workload']} {row['variant']}: {outcome}"


def _time(results: Results, variant: str) -> float | None:
    row = results.get(variant, {})
    return None if "failed" in row else row.get("us")


def _baselines(results: Results, recorded: dict[str, str]) -> dict[str, float]:
    """The times that Ricci's are compared with."""
    times = {"recorded best": float(recorded["best_us"])} if recorded else {}
    if peers := {peer: us for peer in PEER_PACKAGES if (us := _time(results, peer))}:
        times |= {"best peer": min(peers.values())} | (peers if len(peers) > 1 else {})
    if frameworks := [us for peer, us in peers.items() if peer != "halide" and results[peer]["device"] == "cpu"]:
        times["best framework"] = min(frameworks)
    floors = [row["floor_us"] for row in results.values() if "floor_us" in row]
    return times | ({"floor": floors[0]} if floors else {})


def layout(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


class _Table:
    """The rows of one device at one choice of sizes."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.results: dict[str, Results] = defaultdict(dict)
        self.groups: dict[str, list[str]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: (row["group"], row["workload"])):
            if row["workload"] not in self.results:
                self.groups[row["group"]].append(row["workload"])
            self.results[row["workload"]][row["variant"]] = row
        for union, parts in UNIONS.items():
            if all(part in self.groups for part in parts):
                self.groups[union] = [name for part in parts for name in self.groups[part]]

        recorded = recorded_peers() if key_of(rows[0])[:3] == ("cuda", "full", False) else {}
        self.baselines = {name: _baselines(results, recorded.get(name, {})) for name, results in self.results.items()}
        present = {row["variant"] for row in rows}
        self.variants = [variant for variant in RICCI_VARIANTS if variant in present]
        self.peers = [peer for peer in PEER_PACKAGES if peer in present]
        self.columns = list(dict.fromkeys(column for times in self.baselines.values() for column in times))

    def ratio(self, name: str, variant: str, column: str) -> float | None:
        ours, theirs = _time(self.results[name], variant), self.baselines[name].get(column)
        return theirs / ours if ours and theirs else None

    def title(self) -> str:
        hardware = ", ".join(sorted({row["hardware"] for row in self.rows if "hardware" in row}))
        note = " The floor and the recorded peers are an H100's." if "floor" in self.columns else ""
        passes = ", forward and backward" if self.rows[0].get("backward") else ""
        setting = f"{hardware}, {self.rows[0]['sizes']} sizes{passes}"
        return f"{setting}. Times in us; a ratio over 1 means Ricci is faster.{note}"

    def workloads(self) -> str:
        def cell(results: Results, variant: str) -> str:
            us = _time(results, variant)
            if us and "peak_bytes" in results[variant]:
                return f"{us:.1f} ({results[variant]['peak_bytes'] / 2**20:.0f} MiB)"
            return f"{us:.1f}" if us else "FAILED" if variant in results else "-"

        columns = [column for column in self.columns if column not in PEER_PACKAGES] if self.variants else []
        lines = [["workload", *self.variants, *self.peers, *columns]]
        for name, results in self.results.items():
            ratios = [self.ratio(name, self.variants[-1], column) for column in columns]
            times = [cell(results, variant) for variant in (*self.variants, *self.peers)]
            lines.append([name, *times, *(f"{ratio:.2f}x" if ratio else "-" for ratio in ratios)])
        return layout(lines)

    def summary(self) -> str:
        def cell(names: list[str], variant: str, column: str) -> str:
            ratios = [ratio for name in names if (ratio := self.ratio(name, variant, column))]
            return f"{geometric_mean(ratios):.2f}x ({min(ratios):.2f})" if ratios else "-"

        lines = [["geomean (least)", "right", "compile s", *self.columns]]
        for variant in self.variants:
            for group, names in self.groups.items():
                right = [name for name in names if _time(self.results[name], variant)]
                seconds = f"{median(self.results[name][variant]['compile_s'] for name in right):.2f}" if right else "-"
                cells = [cell(names, variant, column) for column in self.columns]
                lines.append([f"{variant} {group}", f"{len(right)}/{len(names)}", seconds, *cells])
        return layout(lines)


def report(rows: Iterable[Row]) -> str:
    """A table for each device and choice of sizes. Of two rows for one measurement, the later counts."""
    runs: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for key, row in {key_of(row): row for row in rows}.items():
        runs[key[:3]].append(row)
    parts = []
    for table in map(_Table, runs.values()):
        parts += [table.title(), table.workloads(), *([table.summary()] if table.variants else [])]
    return "\n\n".join(parts)
