"""Shapes and peer formulas for more.tc."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

from ricci.bench.workload import Array, Group, bf16, f32, index
from ricci.bench.workloads.custom import per_pair, squared_distances

more = Group("more/float", __file__)
narrow = Group("more/bfloat16", __file__)

more(
    "chebyshev",
    [f32(3001, 127), f32(2003, 127)],
    lambda xp, x, y: xp.amax(xp.abs(x[:, None] - y[None]), 2),
    split=(0,),
    alu=lambda x, y: 3 * prod(x) * y[0],
)

more(
    "canberra",
    [f32(1531, 97), f32(1777, 97)],
    lambda xp, x, y: (xp.abs(x[:, None] - y[None]) / (xp.abs(x[:, None]) + xp.abs(y[None]) + 0.001)).sum(2),
    split=(0,),
    sfu=lambda x, y: prod(x) * y[0],
)


def matern(xp: Any, x: Array, y: Array) -> Array:
    far = xp.sqrt(3 * squared_distances(x, y))
    return (1 + far) * xp.exp(-far)


more(
    "matern_sum",
    [f32(12001, 5), f32(15013, 5), f32(15013)],
    lambda xp, x, y, v: (matern(xp, x, y) * v).sum(1),
    lambda xp, x, y, v: matern(xp, x, y) @ v,
    split=(0,),
    alu=per_pair(15),
    sfu=per_pair(2),
)


def windows(x: Array, side: int) -> list[Array]:
    h, w = x.shape[-2] - side + 1, x.shape[-1] - side + 1
    return [x[..., r : r + h, s : s + w] for r in range(side) for s in range(side)]


more(
    "dilation",
    [f32(3, 2161, 3841), f32(5, 5)],
    lambda xp, image, shape: reduce(
        xp.maximum, [near + shape[t // 5, t % 5] for t, near in enumerate(windows(image, 5))]
    ),
    torch=(lambda xp, image, shape: (image.unfold(1, 5, 1).unfold(2, 5, 1) + shape).amax((3, 4)),),
    alu=lambda image, _: 75 * prod(image),
)


def top_hat(xp: Any, image: Array) -> Array:
    return image[2:-2, 2:-2] - reduce(xp.maximum, windows(reduce(xp.minimum, windows(image, 3)), 3))


def top_hat_pooled(xp: Any, image: Array) -> Array:
    return image[2:-2, 2:-2] - xp.F.max_pool2d(-xp.F.max_pool2d(-image[None], 3, 1), 3, 1)[0]


more("top_hat", [f32(4001, 4099)], top_hat, torch=(top_hat_pooled,))


def heat_step(u: Array) -> Array:
    sides = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (sides + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:])


more("two_heat_steps", [f32(203, 301, 333)], lambda xp, u: heat_step(heat_step(u)))


def wave_step(xp: Any, now: Array, before: Array, speed: Array, tap: Array) -> Array:
    u, (d, h, w) = xp.pad(now, ((4, 4),) * 3), now.shape
    stars = [u[k : k + d, 4:-4, 4:-4] + u[4:-4, k : k + h, 4:-4] + u[4:-4, 4:-4, k : k + w] for k in range(9)]
    return 2 * now - before + speed * sum([tap[k] * star for k, star in enumerate(stars)])


more("wave_step", [f32(251, 253, 255)] * 3 + [f32(9)], wave_step)


def flow_warp(xp: Any, image: Array, flow: Array) -> Array:
    whole, (h, w) = xp.floor(flow), image.shape[1:]
    rows = [xp.clip(xp.arange(h)[:, None] + r + xp.i32(whole[0]), 0, h - 1) for r in range(2)]
    columns = [xp.clip(xp.arange(w) + s + xp.i32(whole[1]), 0, w - 1) for s in range(2)]
    shares = 1 - (flow - whole), flow - whole
    return sum([shares[r][0] * shares[s][1] * image[:, rows[r], columns[s]] for r in range(2) for s in range(2)])


more("flow_warp", [f32(19, 721, 1283), f32(2, 721, 1283, scale=3)], flow_warp)


def edge_scores(xp: Any, a: Array, b: Array, v: Array, source: Array, target: Array) -> Array:
    total = a[source] + b[target]
    return (xp.maximum(total, 0.2 * total) * v).sum(1)


more("edge_scores", [f32(50021, 47), f32(50021, 47), f32(47)] + [index(1_000_003, below=50021)] * 2, edge_scores)

more(
    "neighbour_max",
    [f32(200_003, 35), index(200_003, 19, below=200_003)],
    lambda xp, x, near: xp.amax(x[near] - x[:, None], 1),
)

more(
    "skinning",
    [f32(2_000_003, 4), f32(2_000_003, 4), index(2_000_003, 4, below=97), f32(97, 3, 4)],
    lambda xp, point, weight, joint, bone: ((weight[..., None, None] * bone[joint]).sum(1) * point[:, None]).sum(2),
)


def mixture_density(whiten: Callable[[Any, Array, Array], Array]) -> Callable[..., Array]:
    return lambda xp, x, mean, root: xp.logsumexp(-0.5 * (whiten(xp, root, x[:, None] - mean) ** 2).sum(2), 1)


more(
    "mixture_density",
    [f32(500_009, 7), f32(61, 7), f32(61, 7, 7, scale=0.3)],
    mixture_density(lambda xp, root, step: (root * step[:, :, None]).sum(3)),
    mixture_density(lambda xp, root, step: xp.einsum("kij,nkj->nki", root, step)),
    split=(0,),
    alu=lambda x, mean, root: x[0] * (prod(root) + prod(mean)),
)


def scores(xp: Any, q: Array, k: Array) -> Array:
    return xp.f32(xp.einsum("bhid,bhjd->bhij", q, k))


narrow(
    "capped_attention",
    [bf16(5, 11, 1531, 80)] * 3,
    lambda xp, q, k, v: xp.like(xp.softmax(20 * xp.tanh(scores(xp, q, k) * 0.005), -1), v) @ v,
    torch=(lambda xp, q, k, v: xp.flex_attention(q, k, v, lambda x, b, h, i, j: 20 * xp.tanh(x), scale=0.005),),
    split=(0, 1, 2),
    mma=lambda q, *_: 4 * prod(q) * q[2],
    sfu=lambda q, *_: 2 * prod(q[:3]) * q[2],
)

narrow(
    "sigmoid_attention",
    [bf16(7, 9, 1201, 64)] + [bf16(7, 9, 2003, 64)] * 2,
    lambda xp, q, k, v: xp.like(xp.sigmoid(scores(xp, q, k) * 0.125 - 4), v) @ v,
    split=(0, 1, 2),
    mma=lambda q, k, _: 4 * prod(q) * k[2],
    sfu=lambda q, k, _: prod(q[:3]) * k[2],
)


def linear_attention(xp: Any, q: Array, k: Array, v: Array) -> Array:
    q, k = xp.relu(q), xp.relu(k)
    total = (xp.f32(q) * xp.f32(k).sum(2)[:, :, None]).sum(3)
    return xp.like((q @ xp.einsum("bhnd,bhne->bhde", k, v)) / (total[..., None] + 1), v)


narrow("linear_attention", [bf16(13, 7, 4099, 64)] * 3, linear_attention, mma=lambda q, *_: 4 * prod(q) * q[3])

narrow(
    "low_rank_linear",
    [bf16(9001, 1544), bf16(2056, 1544), bf16(24, 1544), bf16(2056, 24, scale=0.1)],
    lambda xp, x, w, down, up: x @ w.T + 2 * ((x @ down.T) @ up.T),
    torch=(lambda xp, x, w, down, up: xp.torch.addmm(x @ w.T, x @ down.T, up.T, alpha=2),),
    mma=lambda x, *weights: 2 * x[0] * sum(map(prod, weights)),
)

narrow(
    "bilinear",
    [bf16(40009, 56), bf16(40009, 40), bf16(264, 56, 40)],
    lambda xp, x, z, w: (x[:, :, None] * z[:, None]).reshape(x.shape[0], -1) @ w.reshape(w.shape[0], -1).T,
    mma=lambda x, _, w: 2 * x[0] * prod(w),
)
