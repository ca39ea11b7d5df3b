"""Each peer's ways to compute a workload, as calls that take no argument."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ricci._gradients import as_tuple
from ricci.bench import frameworks
from ricci.bench.check import Problem

Call = Callable[[], Any]


def _torch_calls(mode: str, problem: Problem) -> Iterator[Call]:
    xp = frameworks.torch_namespace(problem.device)
    for form in problem.workload.forms_for("torch"):
        if mode == "eager":
            yield partial(form, xp, *problem.inputs)
        else:
            torch.compiler.reset()
            yield partial(torch.compile(form, mode=mode, dynamic=False), xp, *problem.inputs)


def _jax_calls(problem: Problem) -> Iterator[Call]:
    xp = frameworks.jax_namespace()
    xp.jax.config.update("jax_enable_x64", any(spec.dtype == "float64" for spec in problem.workload.inputs))
    arrays = [xp.jax.numpy.from_dlpack(tensor) for tensor in problem.inputs]
    for form in problem.workload.forms_for("jax"):
        yield partial(lambda run: xp.jax.block_until_ready(run(*arrays)), xp.jax.jit(partial(form, xp)))


def _tinygrad_calls(problem: Problem) -> Iterator[Call]:
    os.environ.update(DEV=problem.device.upper(), BEAM="2")
    from tinygrad import Device, Tensor, TinyJit

    xp = frameworks.tinygrad_namespace()
    arrays = [Tensor(tensor.cpu().numpy()).realize() for tensor in problem.inputs]
    form = (problem.workload.only["tinygrad"] or problem.workload.forms)[0]  # A search takes up to a minute.
    run = TinyJit(lambda *inputs: tuple(result.realize() for result in as_tuple(form(xp, *inputs))))

    def call() -> Any:
        results = run(*arrays)
        Device.default.synchronize()
        return results

    yield call


def _halide_calls(problem: Problem) -> Iterator[Call]:
    from ricci.bench import halide_peer

    return halide_peer.calls(problem)


CALLS: dict[str, Callable[[Problem], Iterator[Call]]] = {
    "torch_eager": partial(_torch_calls, "eager"),
    "torch_compile": partial(_torch_calls, "default"),
    "torch_max_autotune": partial(_torch_calls, "max-autotune-no-cudagraphs"),
    "jax": _jax_calls,
    "tinygrad_beam": _tinygrad_calls,
    "halide": _halide_calls,
}


def to_torch(results: Any, device: str) -> list[torch.Tensor]:
    shared = (result if hasattr(result, "__dlpack__") else result.numpy() for result in as_tuple(results))
    return [torch.from_dlpack(result).to(device) for result in shared]
