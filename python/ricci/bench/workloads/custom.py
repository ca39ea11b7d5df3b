"""Shapes and peer formulas for custom.tc."""

from collections.abc import Callable
from math import prod
from typing import Any

from ricci.bench.workload import Array, Group, bf16, f32, f64, index

custom = Group("custom/float", __file__)
narrow = Group("custom/bfloat16", __file__)
POINTS = 16384


def per_pair(count: int) -> Callable[..., int]:
    """So many instructions for each pair of rows of the first two inputs."""
    return lambda x, y, *_: count * x[0] * y[0]


def squared_distances(x: Array, y: Array) -> Array:
    step = x[:, None] - y[None]
    return (step * step).sum(-1)


def nearest(xp: Any, x: Array, y: Array) -> tuple[Array, Array]:
    sq = squared_distances(x, y)
    return xp.amin(sq, 1), xp.argmin(sq, 1)


custom(
    "nearest",
    [f32(POINTS, 3), f32(POINTS, 3)],
    nearest,
    torch=(lambda xp, x, y: tuple(squared_distances(x, y).min(1)),),
    split=(0,),
    alu=per_pair(7),
)

custom(
    "gaussian_sum",
    [f32(POINTS, 3), f32(POINTS, 3), f32(POINTS, 4)],
    lambda xp, x, y, v: xp.exp(-squared_distances(x, y)) @ v,
    lambda xp, x, y, v: (xp.exp(-squared_distances(x, y))[:, :, None] * v).sum(1),
    lambda xp, x, y, v: xp.stack([(xp.exp(-squared_distances(x, y)) * v[:, e]).sum(1) for e in range(4)], 1),
    split=(0,),
    alu=per_pair(11),
    sfu=per_pair(1),
)


def pull_on(xp: Any, bodies: Array, x: Array, mass: Array) -> Array:
    step = x[None] - bodies[:, None]
    return ((mass * xp.rsqrt((step * step).sum(-1) + 0.01) ** 3)[:, :, None] * step).sum(1)


def nbody(xp: Any, x: Array, mass: Array) -> Array:
    return pull_on(xp, x, x, mass)


def nbody_in_slices(xp: Any, x: Array, mass: Array) -> Array:
    return xp.concatenate([pull_on(xp, bodies, xp.f32(x), xp.f32(mass)) for bodies in xp.f32(x).split(1024)])


def nbody_by_axis(xp: Any, x: Array, mass: Array) -> Array:
    steps = [x[None, :, d] - x[:, None, d] for d in range(3)]
    pull = mass * xp.rsqrt(sum([s * s for s in steps]) + 0.01) ** 3
    return xp.stack([(pull * s).sum(1) for s in steps], 1)


custom(
    "nbody",
    [f32(POINTS, 3), f32(POINTS)],
    nbody,
    nbody_by_axis,
    reference=nbody_in_slices,
    alu=per_pair(13),
    sfu=per_pair(1),
)

custom(
    "sinkhorn_step",
    [f32(POINTS, 3), f32(POINTS, 3), f32(POINTS)],
    lambda xp, x, y, g: -0.1 * xp.logsumexp((g - squared_distances(x, y)) * 10, 1),
    split=(0,),
    alu=per_pair(10),
    sfu=per_pair(1),
)

custom(
    "l1_distance",
    [f32(2048, 256), f32(2048, 256)],
    lambda xp, x, y: xp.abs(x[:, None] - y[None]).sum(-1),
    torch=(lambda xp, x, y: xp.torch.cdist(x, y, p=1),),
    split=(0,),
    alu=lambda x, y: 2 * prod(x) * y[0],
)

custom(
    "min_plus",
    [f32(2048, 256), f32(256, 2048)],
    lambda xp, a, b: xp.amin(a[:, :, None] + b[None], 1),
    split=(0,),
    alu=lambda a, b: 3 * prod(a) * b[1],  # min issues at half rate
)

custom(
    "log_matmul",
    [f32(32, 256, 256), f32(32, 256, 256)],
    lambda xp, x, y: xp.logsumexp(x[:, :, :, None] + y[:, None], 2),
    split=(0, 1),
    sfu=lambda x, y: prod(x) * y[2],
)


def capsule_conv(xp: Any, pose: Array, weight: Array) -> Array:
    h, w = pose.shape[1] - 2, pose.shape[2] - 2
    taps = xp.stack([pose[:, r : r + h : 2, s : s + w : 2] for r in range(3) for s in range(3)], 3)
    return xp.einsum("byxtcik,tcfkj->byxfij", taps, weight.reshape(9, *weight.shape[2:]))


custom(
    "capsule_conv",
    [f32(32, 15, 15, 32, 4, 4), f32(3, 3, 32, 32, 4, 4)],
    capsule_conv,
    alu=lambda pose, weight: pose[0] * ((pose[1] - 1) // 2) * ((pose[2] - 1) // 2) * 4 * prod(weight),
)


def shifts(xp: Any, x: Array, radius: int, first_axis: int) -> list[Array]:
    """Every shift of x by up to radius along two neighbouring axes, with zeros shifted in."""
    widths = [(radius, radius) if a in (first_axis, first_axis + 1) else (0, 0) for a in range(x.ndim)]
    padded, before = xp.pad(x, widths), (slice(None),) * first_axis
    h, w = x.shape[first_axis], x.shape[first_axis + 1]
    side = range(2 * radius + 1)
    return [padded[(*before, slice(r, r + h), slice(s, s + w))] for r in side for s in side]


def cost_volume(xp: Any, left: Array, right: Array) -> Array:
    b, _, h, w = left.shape
    return xp.stack([(left * moved).sum(1) for moved in shifts(xp, right, 4, 2)], 1).reshape(b, 9, 9, h, w)


def cost_volume_unfold(xp: Any, left: Array, right: Array) -> Array:
    padded = xp.pad(right, ((0, 0), (0, 0), (4, 4), (4, 4)))
    windows = padded.unfold(2, left.shape[2], 1).unfold(3, left.shape[3], 1)
    return (left[:, :, None, None] * windows).sum(1)


custom(
    "cost_volume",
    [f32(8, 64, 96, 128)] * 2,
    cost_volume,
    torch=(cost_volume_unfold,),
    tinygrad=(cost_volume_unfold,),
    alu=lambda left, _: 81 * prod(left),
)


def local_filter_unfold(xp: Any, x: Array, k: Array) -> Array:
    windows = xp.pad(x, ((0, 0),) * 3 + ((3, 3),) * 2).unfold(3, x.shape[3], 1).unfold(4, x.shape[4], 1)
    return (windows * k[:, :, None]).sum((3, 4))


custom(
    "local_filter",
    [f32(16, 8, 16, 56, 56), f32(16, 8, 7, 7, 56, 56)],
    lambda xp, x, k: sum([moved * k[:, :, None, t // 7, t % 7] for t, moved in enumerate(shifts(xp, x, 3, 3))]),
    tinygrad=(local_filter_unfold,),
    alu=lambda x, _: 49 * prod(x),
)

custom(
    "tensor_product",
    [f32(131072, 32, 9), f32(131072, 9), f32(131072, 32), f32(9, 9, 9)],
    lambda xp, x, y, w, c: w[:, :, None] * (x @ xp.einsum("ej,ijk->eik", y, c)),
    lambda xp, x, y, w, c: w[:, :, None] * (x[..., None] * xp.einsum("ej,ijk->eik", y, c)[:, None]).sum(2),
    alu=lambda x, *_: x[0] * (729 + x[1] * 90),
)


def spectral_laplacian(xp: Any, u: Array, metric: Array, d: Array) -> Array:
    dr = xp.einsum("il,eljk->eijk", d, u) * metric[:, 0]
    ds = xp.einsum("jl,eilk->eijk", d, u) * metric[:, 1]
    dt = xp.einsum("kl,eijl->eijk", d, u) * metric[:, 2]
    return xp.einsum("li,eljk->eijk", d, dr) + xp.einsum("lj,eilk->eijk", d, ds) + xp.einsum("lk,eijl->eijk", d, dt)


def spectral_laplacian_unrolled(xp: Any, u: Array, metric: Array, d: Array) -> Array:
    def along(axis: int, matrix: Array, x: Array) -> Array:
        shape = [8 if a == axis else 1 for a in range(4)]
        return sum([matrix[:, n].reshape(shape) * x[(slice(None),) * axis + (slice(n, n + 1),)] for n in range(8)])

    return sum([along(axis, d.T, along(axis, d, u) * metric[:, axis - 1]) for axis in (1, 2, 3)])


custom(
    "spectral_laplacian",
    [f64(16384, 8, 8, 8), f64(16384, 3, 8, 8, 8), f64(8, 8)],
    spectral_laplacian,
    spectral_laplacian_unrolled,
    alu64=lambda u, *_: 51 * prod(u),
)

custom(
    "kalman_predict",
    [f32(2**19, 6, 6), f32(2**19, 6, 6), f32(6, 6)],
    lambda xp, f, p, q: xp.einsum("bil,bjl->bij", f @ p, f) + q,
    lambda xp, f, p, q: ((f[..., None] * p[:, None]).sum(2)[:, :, None] * f[:, None]).sum(3) + q,
    alu=lambda f, *_: 432 * f[0],
)

custom(
    "additive_scores",
    [f32(16, 256, 256), f32(16, 256, 256), f32(256)],
    lambda xp, q, k, v: (xp.tanh(q[:, :, None] + k[:, None]) * v).sum(-1),
    split=(0, 1),
    sfu=lambda q, k, _: 2 * prod(q) * k[1],
)

custom(
    "message_passing",
    [f32(100_000, 64), f32(2_000_000), index(2_000_000, below=100_000), index(2_000_000, below=100_000)],
    lambda xp, x, w, source, target: xp.scatter_add(x, target, w[:, None] * x[source]),
)


def harris(xp: Any, image: Array) -> Array:
    def at(x: Array, r: int, s: int) -> Array:
        return x[r : x.shape[0] - 2 + r, s : x.shape[1] - 2 + s]

    def box(x: Array) -> Array:
        return sum([at(x, r, s) for r in range(3) for s in range(3)])

    gx = sum([k * (at(image, r, 2) - at(image, r, 0)) for r, k in enumerate((1, 2, 1))])
    gy = sum([k * (at(image, 2, s) - at(image, 0, s)) for s, k in enumerate((1, 2, 1))])
    sxx, syy, sxy = box(gx * gx), box(gy * gy), box(gx * gy)
    return sxx * syy - sxy * sxy - 0.04 * (sxx + syy) ** 2


custom("harris", [f32(4096, 4096)], harris)


def bilateral(xp: Any, image: Array, spatial: Array) -> Array:
    h, w = image.shape[0] - 6, image.shape[1] - 6
    total = mixed = 0
    for r in range(7):
        for s in range(7):
            near = image[r : r + h, s : s + w]
            weight = xp.abs(spatial[r, s]) * xp.exp(-((near - image[3:-3, 3:-3]) ** 2))
            total, mixed = total + weight, mixed + weight * near
    return mixed / total


custom("bilateral", [f32(2048, 2048), f32(7, 7)], bilateral, sfu=lambda image, _: 49 * (image[0] - 6) * (image[1] - 6))


def window_attention(xp: Any, q: Array, k: Array, v: Array) -> Array:
    p = xp.softmax(xp.stack([(q * moved).sum(-1) for moved in shifts(xp, k, 2, 1)], -1), -1)
    return sum([p[..., t, None] * moved for t, moved in enumerate(shifts(xp, v, 2, 1))])


def window_attention_unfold(xp: Any, q: Array, k: Array, v: Array) -> Array:
    def windows(x: Array) -> Array:
        return xp.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0))).unfold(1, 5, 1).unfold(2, 5, 1)

    score = (q[..., None, None] * windows(k)).sum(3)
    p = score.flatten(3).softmax(-1).reshape(score.shape)
    return (p[:, :, :, None] * windows(v)).sum((4, 5))


custom(
    "window_attention",
    [f32(64, 56, 56, 32, scale=0.5)] * 3,
    window_attention,
    torch=(window_attention_unfold,),
    tinygrad=(window_attention_unfold,),
    alu=lambda q, *_: 50 * prod(q),
)

narrow(
    "max_similarity",
    [bf16(32, 32, 128), bf16(1024, 128, 128)],
    lambda xp, q, p: xp.amax(xp.einsum("qid,pjd->qipj", q, p), 3).sum(1),
    split=(0,),
    mma=lambda q, p: 2 * prod(q) * p[0] * p[1],
)

narrow(
    "narrow_mlp",
    [bf16(2**20, 64)] + [bf16(64, 64, scale=0.2)] * 3 + [bf16(16, 64, scale=0.2)],
    lambda xp, x, w1, w2, w3, w4: xp.relu(xp.relu(xp.relu(x @ w1.T) @ w2.T) @ w3.T) @ w4.T,
    split=(0,),
    mma=lambda x, *weights: 2 * x[0] * sum(map(prod, weights)),
)


def radial_layer(xp: Any, x: Array, centre: Array, w: Array) -> Array:
    basis = xp.like(xp.exp(-((xp.f32(x)[:, :, None] - xp.f32(centre)) ** 2)), x)
    return basis.reshape(x.shape[0], -1) @ w.reshape(w.shape[0], -1).T


narrow(
    "radial_layer",
    [bf16(65536, 256), bf16(8), bf16(256, 256, 8, scale=0.05)],
    radial_layer,
    split=(0,),
    mma=lambda x, _, w: 2 * x[0] * prod(w),
    sfu=lambda x, centre, _: prod(x) * centre[0],
)

narrow(
    "vocabulary_logsumexp",
    [bf16(8192, 256), bf16(32768, 256, scale=0.06)],
    lambda xp, x, w: xp.logsumexp(xp.f32(x @ w.T), 1),
    split=(0,),
    mma=lambda x, w: 2 * prod(x) * w[0],
    sfu=per_pair(1),
)


def gated_pair_attention(xp: Any, q: Array, k: Array, v: Array, bias: Array, gate: Array) -> Array:
    p = xp.softmax(xp.f32(xp.einsum("shid,shjd->shij", q, k)) * 0.125 + xp.f32(bias), -1)
    return (xp.like(p, v) @ v) * xp.sigmoid(gate)


def gated_pair_sdpa(xp: Any, q: Array, k: Array, v: Array, bias: Array, gate: Array) -> Array:
    return xp.F.scaled_dot_product_attention(q, k, v, attn_mask=bias[None], scale=0.125) * xp.sigmoid(gate)


def gated_pair_flex(xp: Any, q: Array, k: Array, v: Array, bias: Array, gate: Array) -> Array:
    return xp.flex_attention(q, k, v, lambda x, s, h, i, j: x + bias[h, i, j], scale=0.125) * xp.sigmoid(gate)


HEADS = bf16(256, 8, 384, 32)
narrow(
    "gated_pair_attention",
    [HEADS, HEADS, HEADS, bf16(8, 384, 384), HEADS],
    gated_pair_attention,
    torch=(gated_pair_sdpa, gated_pair_flex),
    split=(0, 1, 2, 4),
    mma=lambda q, *_: 4 * prod(q) * q[2],
    sfu=lambda q, *_: prod(q[:3]) * q[2],
)
