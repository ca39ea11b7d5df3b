"""`python -m ricci.model`: collects timings, trains on them, and reports how well the model ranks."""

from argparse import ArgumentParser
from pathlib import Path

from ricci.bench.workload import load_workloads, select
from ricci.model.collect import collect


def main() -> None:
    parser = ArgumentParser(prog="python -m ricci.model", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    add = commands.add_parser("collect", help="time generated programs on this GPU").add_argument
    add("out", type=Path, help="a .jsonl.xz file to add to")
    add("--seconds", type=float, default=600)
    add("--count", type=int, default=24, help="schedules for each program")
    add("--seed", type=int, default=0, help="of the first program")
    add("--workloads", nargs="+", metavar="NAME", help="time these of the benchmark's instead, to judge a model by")
    options = parser.parse_args()
    workloads = select(load_workloads().values(), options.workloads) if options.workloads else []
    collect(options.out, options.seconds, options.count, options.seed, workloads)


if __name__ == "__main__":
    main()
