"""The `ricci` command."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ricci
from ricci._frameworks import numpy_dtype
from ricci._gradients import as_tuple, cotangent_specs
from ricci.bench import command as bench

STAGES = "graph", "search", "schedule", "explain", "features", "plan", "source"
ARGUMENT_FORMS = "a .npy file, a number, or a type and shape such as float:128x64"
INTERRUPTED = 130


def _load_array(path: Path) -> Any:
    import numpy

    try:
        with path.open("rb") as file:
            array = numpy.lib.format.read_array(file)
    except ValueError as error:
        raise ricci.Error(f"{path} is not a .npy file of numbers: {error}") from None
    if array.dtype == numpy.dtype("V2"):  # All that a .npy file keeps of bfloat16.
        return array.view(numpy_dtype("bfloat16"))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _argument(text: str) -> Any:
    if shaped := re.fullmatch(r"(\w+):(~?\d{1,18}(?:x~?\d{1,18})*)?", text):
        extents = shaped[2].split("x") if shaped[2] else []
        dynamic = [axis for axis, extent in enumerate(extents) if extent.startswith("~")]
        return ricci.Spec([int(extent.lstrip("~")) for extent in extents], shaped[1], dynamic=dynamic)
    for number in int, float:
        try:
            return number(text)
        except ValueError:
            pass
    if not Path(text).exists():
        raise ricci.Error(f"there is no file {text}; an argument is {ARGUMENT_FORMS}")
    return _load_array(Path(text))


def _function(options: Namespace) -> ricci.Function:
    function = ricci.load(options.file, precision=options.precision, deterministic=options.deterministic)[options.name]
    return function if options.gradient is None else function.gradient(options.gradient)


def _missing_cotangents(options: Namespace, inputs: list[Any]) -> list[ricci.Spec]:
    """The def's own arguments are enough wherever no data is needed."""
    forward = ricci.load(options.file)[options.name]
    if len(inputs) != len(forward.input_names):
        return []
    return cotangent_specs(forward.infer(*inputs))


def _inputs(options: Namespace, device: str = "cpu") -> list[Any]:
    inputs = [_argument(text) for text in options.arguments]
    if options.gradient is not None:
        inputs += _missing_cotangents(options, inputs)
    if device == "cpu":
        return inputs
    return [_to_gpu(value) if hasattr(value, "__array__") else value for value in inputs]


def _to_gpu(array: Any) -> Any:
    if not ricci.gpu_count():
        raise ricci.Error("there is no GPU here; use --device cpu")
    try:
        import torch
    except ImportError:
        raise ricci.Error("the command keeps GPU tensors in PyTorch: pip install torch") from None
    return torch.from_numpy(array.view(f"i{array.itemsize}")).cuda().view(getattr(torch, array.dtype.name))


def _to_host(tensor: Any) -> Any:
    if not hasattr(tensor, "cpu"):
        return tensor
    bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")).cpu().numpy()
    return bits.view(numpy_dtype(str(tensor.dtype).removeprefix("torch.")))


def _schedule(options: Namespace) -> str | None:
    return options.schedule.read_text(encoding="utf-8-sig", errors="replace") if options.schedule else None


def check(options: Namespace) -> None:
    """check a program; with a def and its arguments, infer its results too"""
    if options.name is None:
        for function in ricci.load(options.file):
            print(f"{function.name}({', '.join(function.input_names)}) -> ({', '.join(function.output_names)})")
        return
    function = _function(options)
    for name, spec in zip(function.output_names, function.infer(*_inputs(options)), strict=True):
        print(f"{name} {spec.dtype}:{'x'.join(map(str, spec.shape))}")


def run(options: Namespace) -> None:
    """run a def on .npy files and numbers"""
    import numpy

    function, inputs = _function(options), _inputs(options, options.device)
    names = function.output_names
    if options.out and len({path.resolve() for path in options.out}) != len(names):
        raise ricci.Error(f"--out needs a different file for each of {', '.join(names)}")
    call = function.compile(*inputs, schedule=_schedule(options)) if options.schedule else function
    results = call(*inputs)
    ricci.synchronize()
    arrays = [_to_host(result) for result in as_tuple(results)]
    if not options.out:
        print("\n".join(f"{name} = {array}" for name, array in zip(names, arrays, strict=True)))
    for path, array in zip(options.out, arrays, strict=False):
        with path.open("wb") as file:
            numpy.save(file, array)


def show(options: Namespace) -> None:
    """print one stage of the compiler, for any target"""
    text = _function(options).show(options.stage, *_inputs(options), schedule=_schedule(options), target=options.target)
    print(text.rstrip("\n"))


def tune(options: Namespace) -> None:
    """measure schedules, keep the winner for later calls, and print it"""
    inputs = _inputs(options, options.device)
    print(_function(options).tune(*inputs, seconds=options.seconds, target=options.device).schedule.rstrip("\n"))


def export(options: Namespace) -> None:
    """write a C header and source that need nothing of Ricci"""
    executor = _function(options).compile(*_inputs(options), schedule=_schedule(options), target=options.target)
    name = options.c_name or f"ricci_{executor.name}"
    executor.export(name, options.folder)
    print(options.folder / f"{name}.h", options.folder / f"{name}.c", sep="\n")


def cache(options: Namespace) -> None:
    """look after the cached binaries and the tuning database"""
    match options.action:
        case "list":
            for record in ricci.tuning_records():
                print(
                    f"{record.date}  {record.device}  {record.name}({record.arguments})  {1e6 * record.seconds:.1f} us"
                )
        case "clear":
            ricci.clear_binary_cache()
        case "export":
            print(f"{ricci.export_tuning(options.file)} records exported")
        case "merge":
            print(f"{ricci.merge_tuning(options.file)} records merged")
        case "prune":
            print(f"{ricci.prune_tuning(options.days, options.name)} records deleted")
        case _:
            print(ricci.cache_folder())


def _add_call_arguments(parser: ArgumentParser, *, needs_def: bool = True) -> None:
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)")  # Its own takes -1e3 for an option.
    parser.add_argument("file", type=Path, help="a .tc file")
    parser.add_argument("name", nargs=None if needs_def else "?", metavar="def", help="the name of a def in it")
    parser.add_argument("arguments", nargs="*", default=[], metavar="argument", help=ARGUMENT_FORMS)
    parser.add_argument("--gradient", nargs="*", metavar="INPUT", help="use its gradient by these inputs, or by all")
    parser.add_argument("--precision", choices=["standard", "fast"], default="standard")
    parser.add_argument("--deterministic", action="store_true", help="make scatters give the same bits on every run")


def _add_cache_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", description="Without an action, print the cache's folder.")
    actions.add_parser("list", help="list the tuning records")
    actions.add_parser("clear", help="delete the binaries; tuning records stay")
    actions.add_parser("export", help="copy the records into a database").add_argument("file", type=Path)
    actions.add_parser("merge", help="take in a database's records").add_argument("file", type=Path)
    prune = actions.add_parser("prune", help="delete old records")
    prune.add_argument("days", type=float, help="how old a record must be to go")
    prune.add_argument("--name", default="", help="only this def's records")


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="ricci", description="Turns a tensor operator's formula into a GPU or CPU kernel.")
    parser.add_argument("--version", action="version", version=ricci.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    def add(name: str, action: Callable[[Namespace], int | None]) -> ArgumentParser:
        command = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(command=action)
        return command

    _add_call_arguments(add("check", check), needs_def=False)
    running, showing, tuning = add("run", run), add("show", show), add("tune", tune)
    exporting = add("export", export)
    for command in running, showing, tuning, exporting:
        _add_call_arguments(command)
    for command in running, showing, exporting:
        command.add_argument("--schedule", type=Path, metavar="FILE", help="use this schedule, and no search")
    for command in running, tuning:
        command.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    running.add_argument("--out", type=Path, nargs="+", default=[], metavar="FILE", help="a .npy file for each result")
    showing.add_argument("--stage", choices=STAGES, default="source")
    for command in showing, exporting:
        command.add_argument("--target", help="cpu (the default), cuda, or a kind such as cuda:sm_90 or cpu:neon")
    exporting.add_argument("--name", dest="c_name", help="of the C function and its files (default: ricci_<def>)")
    exporting.add_argument("--folder", type=Path, default=Path(), help="where the files go")
    tuning.add_argument("--seconds", type=float, default=10)
    bench.add_arguments(add("bench", bench.main))
    _add_cache_arguments(add("cache", cache))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        return options.command(options) or 0
    except (ricci.Error, OSError, MemoryError) as error:
        print(f"ricci: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
