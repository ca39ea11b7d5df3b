"""Shapes and peer formulas for fresh.tc, whose operators played no part in shaping the compiler."""

from functools import reduce
from math import prod
from typing import Any

from ricci.bench.workload import Array, Group, bf16, f32, index
from ricci.bench.workloads.custom import squared_distances
from ricci.bench.workloads.more import scores, windows

fresh = Group("fresh/float", __file__)
narrow = Group("fresh/bfloat16", __file__)

fresh(
    "minkowski",
    [f32(2503, 71), f32(1999, 71)],
    lambda xp, x, y: (xp.abs(x[:, None] - y[None]) ** 3).sum(2) ** (1 / 3),
    split=(0,),
    alu=lambda x, y: 3 * prod(x) * y[0],
)


def periodic_forces(xp: Any, x: Array) -> Array:
    raw = x[:, None] - x[None]
    step = raw - 4 * xp.floor(raw * 0.25 + 0.5)
    return (xp.relu(1 - 0.25 * (step * step).sum(2))[..., None] ** 2 * step).sum(1)


fresh("periodic_forces", [f32(9001, 3)], periodic_forces, alu=lambda x: 20 * x[0] ** 2)


def shepard(xp: Any, x: Array, y: Array, v: Array) -> Array:
    weight = 1 / (squared_distances(x, y) + 0.01)
    return (weight[..., None] * v).sum(1) / weight.sum(1)[:, None]


def shepard_by_product(xp: Any, x: Array, y: Array, v: Array) -> Array:
    weight = 1 / (squared_distances(x, y) + 0.01)
    return weight @ v / weight.sum(1)[:, None]


fresh(
    "shepard",
    [f32(20011, 2), f32(7001, 2), f32(7001, 3)],
    shepard,
    shepard_by_product,
    split=(0,),
    alu=lambda x, y, _: 8 * x[0] * y[0],
)

fresh(
    "ranking_loss",
    [f32(1201, 397)] * 2,
    lambda xp, s, label: (xp.relu(1 - s[:, :, None] + s[:, None]) * (label[:, :, None] > label[:, None])).sum((1, 2)),
    split=(0, 1),
    alu=lambda s, _: 4 * prod(s) * s[1],
)

fresh(
    "viterbi_step",
    [f32(8009, 211), f32(211, 211), f32(8009, 211)],
    lambda xp, before, move, emit: xp.amax(before[:, :, None] + move, 1) + emit,
    split=(0, 2),
    alu=lambda before, move, _: 3 * before[0] * prod(move),
)


def local_contrast(xp: Any, image: Array) -> Array:
    mean, square = sum(windows(image, 5)) * 0.04, sum(windows(image * image, 5)) * 0.04
    return (image[:, 2:-2, 2:-2] - mean) * xp.rsqrt(square - mean * mean + 1)


def local_contrast_pooled(xp: Any, image: Array) -> Array:
    mean, square = xp.F.avg_pool2d(image, 5, 1), xp.F.avg_pool2d(image * image, 5, 1)
    return (image[:, 2:-2, 2:-2] - mean) * xp.rsqrt(square - mean * mean + 1)


fresh("local_contrast", [f32(5, 1501, 2003)], local_contrast, torch=(local_contrast_pooled,))


def stereo_match(xp: Any, left: Array, right: Array) -> Array:
    width = min(left.shape[1], right.shape[1] - 22)
    gaps = (xp.abs(left[:, :width] - right[:, shift : shift + width]) for shift in range(23))
    return reduce(xp.minimum, (sum(windows(gap, 3)) for gap in gaps))


def stereo_match_unfold(xp: Any, left: Array, right: Array) -> Array:
    width = min(left.shape[1], right.shape[1] - 22)
    gaps = xp.abs(left[:, :width] - right.unfold(1, width, 1)[:, :23].transpose(0, 1))
    return xp.amin(sum(windows(gaps, 3)), 0)


fresh(
    "stereo_match",
    [f32(1441, 2539), f32(1441, 2561)],
    stereo_match,
    torch=(stereo_match_unfold,),
    alu=lambda left, _: 23 * 6 * prod(left),
)


def volume_edges(xp: Any, u: Array) -> Array:
    near = [each for q in range(3) for each in windows(u[q : q + u.shape[0] - 2], 3)]
    return reduce(xp.maximum, near) - reduce(xp.minimum, near)


fresh("volume_edges", [f32(191, 257, 263)], volume_edges)


def splat_covariance(xp: Any, view: Array, turn: Array, scale: Array) -> Array:
    axis = (view[..., None] * turn[:, None]).sum(2) * scale[:, None]
    return (axis[:, :, None] * axis[:, None]).sum(3)


fresh("splat_covariance", [f32(2_000_003, 2, 3), f32(2_000_003, 3, 3), f32(2_000_003, 3)], splat_covariance)

fresh(
    "code_distance",
    [f32(37, 9, 251), index(300_007, 9, below=251)],
    lambda xp, table, code: table[:, xp.arange(9), code].sum(2),
)

narrow(
    "squared_attention",
    [bf16(3, 13, 1777, 72)] * 3,
    lambda xp, q, k, v: xp.like(xp.relu(scores(xp, q, k) * 0.05) ** 2, v) @ v,
    split=(0, 1, 2),
    mma=lambda q, *_: 4 * prod(q) * q[2],
)

narrow(
    "keyed_attention",
    [bf16(9, 6, 2311, 48)] + [bf16(9, 6, 1003, 48)] * 2 + [bf16(9, 1003)],
    lambda xp, q, k, v, bias: xp.like(xp.softmax(scores(xp, q, k) * 0.125 + bias[:, None, None], -1), v) @ v,
    torch=(lambda xp, q, k, v, bias: xp.F.scaled_dot_product_attention(q, k, v, bias[:, None, None], scale=0.125),),
    split=(0, 1, 2, 3),
    mma=lambda q, k, *_: 4 * prod(q) * k[2],
    sfu=lambda q, k, *_: prod(q[:3]) * k[2],
)

narrow(
    "cubic_kernel",
    [bf16(17011, 88), bf16(9013, 88), bf16(9013)],
    lambda xp, x, y, weight: xp.like(((xp.f32(x @ y.T) * 0.05 + 1) ** 3 * weight).sum(1), x),
    split=(0,),
    mma=lambda x, y, _: 2 * prod(x) * y[0],
)

narrow(
    "best_item",
    [bf16(3001, 200), bf16(50021, 200), bf16(50021)],
    lambda xp, user, item, price: xp.amax(user @ item.T - price, 1),
    split=(0,),
    mma=lambda user, item, _: 2 * prod(user) * item[0],
)

narrow(
    "head_mlp",
    [bf16(12, 15013, 80), bf16(12, 208, 80, scale=0.1), bf16(12, 80, 208, scale=0.1)],
    lambda xp, x, up, down: x + xp.tanh(x @ up.mT) @ down.mT,
    mma=lambda x, up, _: 4 * x[1] * prod(up),
)

narrow(
    "bilinear_pooling",
    [bf16(90001, 104), bf16(90001, 72), bf16(392, 104, scale=0.1), bf16(392, 72, scale=0.1), bf16(120, 392, scale=0.1)],
    lambda xp, x, z, u, v, p: ((x @ u.T) * (z @ v.T)) @ p.T,
    mma=lambda x, _, *weights: 2 * x[0] * sum(map(prod, weights)),
)
