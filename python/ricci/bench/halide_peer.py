"""Stencils and pairwise operators for Halide and its autoschedulers. Halide lists the fastest axis first."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import halide as hl
import torch

from ricci.bench.check import Problem

AUTOSCHEDULERS = "Adams2019", "Mullapudi2016"
x, y, c, u, v, b = (hl.Var(name) for name in "xycuvb")


def _func(variables: list[Any], value: Any) -> Any:
    func = hl.Func()
    func[variables] = value
    return func


def _fold(variables: list[Any], start: Any, merge: Callable[[Any], Any]) -> Any:
    func = _func(variables, start)
    func[variables] = merge(func[variables])
    return func


def _total(variables: list[Any], term: Any) -> Any:
    return _fold(variables, hl.f32(0), lambda so_far: so_far + term)


def _over(*extents: int) -> Any:
    return hl.RDom([(0, extent) for extent in extents])


def _squared_distance(left: Any, i: Any, right: Any, j: Any) -> Any:
    steps = [left[axis, i] - right[axis, j] for axis in range(left.width())]
    return sum((step * step for step in steps), hl.f32(0))


def nearest(points: Any, others: Any) -> list[Any]:
    r = _over(others.height())
    distance = _squared_distance(points, x, others, r.x)
    best = _func([x], (hl.Float(32).max(), 0))
    best[x] = hl.min(best[x][0], distance), hl.select(distance < best[x][0], r.x, best[x][1])
    return [_func([x], best[x][0]), _func([x], hl.i64(best[x][1]))]


def gaussian_sum(points: Any, others: Any, values: Any) -> list[Any]:
    r = _over(others.height())
    weight = _func([x, y], hl.exp(-_squared_distance(points, x, others, y)))
    return [_func([c, x], _total([c, x], weight[x, r.x] * values[c, r.x])[c, x])]


def nbody(points: Any, mass: Any) -> list[Any]:
    r = _over(points.height())
    inverse = 1 / hl.sqrt(_squared_distance(points, x, points, y) + hl.f32(0.01))
    pull = _func([x, y], mass[y] * inverse * inverse * inverse)
    return [_func([c, x], _total([c, x], pull[x, r.x] * (points[c, r.x] - points[c, x]))[c, x])]


def sinkhorn_step(points: Any, others: Any, potential: Any) -> list[Any]:
    r = _over(others.height())
    score = (potential[r.x] - _squared_distance(points, x, others, r.x)) * 10
    top = _fold([x], hl.Float(32).min(), lambda so_far: hl.max(so_far, score))
    total = _total([x], hl.exp(score - top[x]))
    return [_func([x], hl.f32(-0.1) * (hl.log(total[x]) + top[x]))]


def l1_distance(left: Any, right: Any) -> list[Any]:
    r = _over(left.width())
    turned = _func([x, c], right[c, x])
    return [_func([x, y], _total([x, y], hl.abs(left[r.x, y] - turned[x, r.x]))[x, y])]


def min_plus(left: Any, right: Any) -> list[Any]:
    r = _over(left.width())
    least = _fold([x, y], hl.Float(32).max(), lambda so_far: hl.min(so_far, left[r.x, y] + right[x, r.x]))
    return [_func([x, y], least[x, y])]


def cost_volume(left: Any, right: Any) -> list[Any]:
    r = _over(left.dim(2).extent())
    padded = hl.BoundaryConditions.constant_exterior(right, 0)
    cost = _total([x, y, v, u, b], left[x, y, r.x, b] * padded[x + v - 4, y + u - 4, r.x, b])
    return [_func([x, y, v, u, b], cost[x, y, v, u, b])]


def local_filter(image: Any, kernel: Any) -> list[Any]:
    r = _over(7, 7)
    padded = hl.BoundaryConditions.constant_exterior(image, 0)
    total = _total([x, y, c, u, b], padded[x + r.x - 3, y + r.y - 3, c, u, b] * kernel[x, y, r.x, r.y, u, b])
    return [_func([x, y, c, u, b], total[x, y, c, u, b])]


def harris(image: Any) -> list[Any]:
    def box(first: Any, second: Any) -> Any:
        product = _func([x, y], first[x, y] * second[x, y])
        return _func([x, y], sum((product[x + s, y + r] for r in range(3) for s in range(3)), hl.f32(0)))[x, y]

    across = [image[x + 2, y + r] - image[x, y + r] for r in range(3)]
    down = [image[x + s, y + 2] - image[x + s, y] for s in range(3)]
    gx, gy = (_func([x, y], steps[0] + 2 * steps[1] + steps[2]) for steps in (across, down))
    xx, yy, xy = box(gx, gx), box(gy, gy), box(gx, gy)
    return [_func([x, y], xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))]


def bilateral(image: Any, spatial: Any) -> list[Any]:
    r = _over(7, 7)
    step = image[x + r.x, y + r.y] - image[x + 3, y + 3]
    weight = hl.abs(spatial[r.x, r.y]) * hl.exp(-step * step)
    sums = _func([x, y], (hl.f32(0), hl.f32(0)))
    sums[x, y] = sums[x, y][0] + weight, sums[x, y][1] + weight * image[x + r.x, y + r.y]
    return [_func([x, y], sums[x, y][1] / sums[x, y][0])]


PIPELINES: dict[str, Callable[..., list[Any]]] = {
    build.__name__: build
    for build in (
        nearest,
        gaussian_sum,
        nbody,
        sinkhorn_step,
        l1_distance,
        min_plus,
        cost_volume,
        local_filter,
        harris,
        bilateral,
    )
}


@cache
def _load(autoscheduler: str) -> None:
    hl.load_plugin(str(next(Path(hl.install_dir()).glob(f"lib*/libautoschedule_{autoscheduler.lower()}.so"))))


def calls(problem: Problem) -> Iterator[Callable[[], Any]]:
    build = PIPELINES.get(problem.workload.program)
    if build is None or problem.device != "cpu":
        return
    specs = problem.workload.function().infer(*problem.inputs)
    target = hl.get_jit_target_from_environment()

    @cache
    def compiled(autoscheduler: str) -> Any:
        _load(autoscheduler)
        results = build(*(hl.Buffer(tensor.numpy()) for tensor in problem.inputs))
        for result, spec in zip(results, specs, strict=True):
            result.set_estimates([(0, extent) for extent in reversed(spec.shape)])
        pipeline = hl.Pipeline(results)
        settings = hl.AutoschedulerParams(autoscheduler, {"parallelism": str(torch.get_num_threads())})
        pipeline.apply_autoscheduler(target, settings)
        pipeline.compile_jit(target)
        return pipeline

    def call(autoscheduler: str) -> tuple[torch.Tensor, ...]:
        results = tuple(torch.empty(spec.shape, dtype=getattr(torch, spec.dtype)) for spec in specs)
        compiled(autoscheduler).realize([hl.Buffer(result.numpy()) for result in results], target)
        return results

    for autoscheduler in AUTOSCHEDULERS:
        yield partial(call, autoscheduler)
