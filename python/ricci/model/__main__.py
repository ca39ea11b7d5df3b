"""Collects timings, trains the GPU cost model on them, and reports how well it ranks."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ricci.bench.workload import load_workloads, select
from ricci.model.collect import collect
from ricci.model.samples import quality, samples_of
from ricci.model.timings import read_records
from ricci.model.train import Model


def _collect(options: Namespace) -> None:
    workloads = select(load_workloads().values(), options.workloads) if options.workloads else []
    collect(options.out, options.seconds, options.count, options.seed, workloads)


def _train(options: Namespace) -> None:
    generated = samples_of([record for record in read_records(options.files) if record.name.isdigit()])
    print(f"{sum(len(samples.measured) for samples in generated)} kernels of {len(generated)} generated programs")
    model = Model(generated)
    print("on those:", quality(generated, [model.predict(samples) for samples in generated]))
    model.write(options.out)


def _report(options: Namespace) -> None:
    programs = samples_of(read_records(options.files))
    print(f"{sum(samples.schedule[-1] + 1 for samples in programs)} schedules of {len(programs)} programs")
    print("analytic:", quality(programs, [samples.analytic for samples in programs]))
    print("learned: ", quality(programs, [samples.learned for samples in programs]))


def main() -> None:
    parser = ArgumentParser(prog="python -m ricci.model", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("collect", help="time generated programs on this GPU")
    command.set_defaults(run=_collect)
    command.add_argument("out", type=Path, help="a .jsonl.xz file to add to")
    command.add_argument("--seconds", type=float, default=600)
    command.add_argument("--count", type=int, default=20, help="schedules for each program")
    command.add_argument("--seed", type=int, default=0, help="of the first program")
    command.add_argument("--workloads", nargs="+", metavar="NAME", help="time these of the benchmark's, for `report`")

    command = commands.add_parser("train", help="fit the weights to the generated programs in these files")
    command.set_defaults(run=_train)
    command.add_argument("files", type=Path, nargs="+")
    command.add_argument("--out", type=Path, default=Path("src/search/model/weights.inc"))

    command = commands.add_parser("report", help="judge the library's two models by these timings")
    command.set_defaults(run=_report)
    command.add_argument("files", type=Path, nargs="+")

    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
