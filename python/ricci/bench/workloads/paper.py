"""Shapes and peer formulas for paper.tc; the shapes are those of the Tensor Comprehensions benchmarks."""

from math import prod
from typing import Any

from ricci.bench.workload import Array, Group, f32, index

paper = Group("paper", __file__)

for size, (m, k, n) in {"small": (128, 32, 256), "mid": (128, 1024, 1024), "large": (128, 4096, 16384)}.items():
    paper(
        f"transposed_matmul_{size}",
        [f32(m, k), f32(n, k)],
        lambda xp, a, b: a @ b.T,
        program="transposed_matmul",
        alu=lambda a, b: prod(a) * b[0],
    )

paper(
    "transposed_bmm",
    [f32(500, 26, 72), f32(500, 26, 72)],
    lambda xp, x, y: xp.einsum("bnm,bkm->bnk", x, y),
    alu=lambda x, y: prod(x) * y[1],
)


def grouped_conv(xp: Any, image: Array, weight: Array, bias: Array) -> Array:
    h, w = image.shape[3] - 2, image.shape[4] - 2
    taps = (
        xp.einsum("ngcyx,gfc->ngfyx", image[..., r : r + h, s : s + w], weight[..., r, s])
        for r in range(3)
        for s in range(3)
    )
    return sum(list(taps)) + bias[:, :, None, None]


def grouped_conv_fused(xp: Any, image: Array, weight: Array, bias: Array) -> Array:
    h, w = image.shape[3] - 2, image.shape[4] - 2
    taps = [
        image[:, :, None, :, r : r + h, s : s + w] * weight[..., r, s, None, None] for r in range(3) for s in range(3)
    ]
    return sum(taps[1:], taps[0]).sum(3) + bias[:, :, None, None]


def grouped_conv_cudnn(xp: Any, image: Array, weight: Array, bias: Array) -> Array:
    g = bias.shape[0]
    return xp.F.conv2d(image.flatten(1, 2), weight.flatten(0, 1), bias.flatten(), groups=g).unflatten(1, (g, -1))


def grouped_conv_tinygrad(xp: Any, image: Array, weight: Array, bias: Array) -> Array:
    n, g, c, h, w = image.shape
    out = image.reshape(n, -1, h, w).conv2d(weight.reshape(-1, c, 3, 3), bias.flatten(), groups=g)
    return out.reshape(n, g, -1, h - 2, w - 2)


def grouped_conv_xla(xp: Any, image: Array, weight: Array, bias: Array) -> Array:
    n, g, c, h, w = image.shape
    out = xp.jax.lax.conv_general_dilated(
        image.reshape(n, g * c, h, w), weight.reshape(-1, c, 3, 3), (1, 1), "VALID", feature_group_count=g
    )
    return out.reshape(n, g, -1, h - 2, w - 2) + bias[:, :, None, None]


for c, side in (4, 56), (16, 14), (32, 7):
    paper(
        f"grouped_conv_{side}",
        [f32(32, 32, c, side, side), f32(32, c, c, 3, 3), f32(32, c)],
        grouped_conv,
        grouped_conv_fused,
        program="grouped_conv",
        torch=(grouped_conv_cudnn,),
        jax=(grouped_conv_xla,),
        tinygrad=(grouped_conv_tinygrad,),
        alu=lambda image, weight, _: image[0] * prod(weight) * (image[3] - 2) * (image[4] - 2),
    )

paper(
    "two_lookups",
    [f32(10**7, 64), index(128, 50, below=10**7)] * 2,
    lambda xp, ta, ra, tb, rb: (ta[ra].sum(1), tb[rb].sum(1)),
    torch=(
        lambda xp, ta, ra, tb, rb: (xp.F.embedding_bag(ra, ta, mode="sum"), xp.F.embedding_bag(rb, tb, mode="sum")),
    ),
    reference=lambda xp, ta, ra, tb, rb: (xp.f32(ta[ra]).sum(1), xp.f32(tb[rb]).sum(1)),
    bytes=lambda table, rows, *_: 2 * rows[0] * (rows[1] + 1) * table[1] * 4,
)

paper(
    "mlp1",
    [f32(128, 2000), f32(128, 2000), f32(128)],
    lambda xp, x, w, b: xp.relu(x @ w.T + b),
    alu=lambda x, w, _: prod(x) * w[0],
)

paper(
    "mlp3",
    [f32(128, 128), f32(64, 128), f32(64), f32(32, 64), f32(32), f32(2, 32), f32(2)],
    lambda xp, x, w1, b1, w2, b2, w3, b3: xp.relu(xp.relu(xp.relu(x @ w1.T + b1) @ w2.T + b2) @ w3.T + b3),
)


def kronecker(xp: Any, x: Array, u: Array, v: Array, w: Array) -> Array:
    x = xp.einsum("mijk,ck->mijc", x, w)
    x = xp.einsum("mijc,bj->mibc", x, v)
    return xp.einsum("mibc,ai->mabc", x, u)


def kronecker_by_matmul(xp: Any, x: Array, u: Array, v: Array, w: Array) -> Array:
    y = u @ (v @ (x @ w.T)).reshape(x.shape[0], x.shape[1], -1)
    return y.reshape(-1, u.shape[0], v.shape[0], w.shape[0])


paper(
    "kronecker",
    [f32(256, 16, 16, 16), f32(32, 16), f32(32, 16), f32(32, 16)],
    kronecker,
    kronecker_by_matmul,
    alu=lambda x, u, v, w: x[0] * x[1] * w[0] * (x[2] * x[3] + x[2] * v[0] + v[0] * u[0]),
)


def group_norm(xp: Any, x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean((2, 3, 4), keepdims=True)
    scale = xp.rsqrt((centred * centred).mean((2, 3, 4), keepdims=True) + 1e-5)
    return centred * scale * gain[..., None, None] + bias[..., None, None]


paper(
    "group_norm",
    [f32(32, 32, 16, 48, 48), f32(32, 16), f32(32, 16)],
    group_norm,
    torch=(lambda xp, x, g, b: xp.F.group_norm(x.flatten(1, 2), g.shape[0], g.flatten(), b.flatten()).view(x.shape),),
)


def wavenet_cell(xp: Any, x: Array, wf: Array, wg: Array, wr: Array, ws: Array) -> tuple[Array, Array]:
    past = xp.pad(x, ((0, 0), (0, 0), (4, 0)))[..., :-4]
    z = xp.tanh(wf[..., 0] @ past + wf[..., 1] @ x) * xp.sigmoid(wg[..., 0] @ past + wg[..., 1] @ x)
    return x + wr @ z, ws @ z


def wavenet_cell_cudnn(xp: Any, x: Array, wf: Array, wg: Array, wr: Array, ws: Array) -> tuple[Array, Array]:
    padded = xp.F.pad(x, (4, 0))
    z = xp.tanh(xp.F.conv1d(padded, wf, dilation=4)) * xp.sigmoid(xp.F.conv1d(padded, wg, dilation=4))
    return x + wr @ z, ws @ z


paper(
    "wavenet_cell",
    [f32(1, 32, 4000), f32(32, 32, 2, scale=0.1), f32(32, 32, 2, scale=0.1), f32(32, 32), f32(256, 32)],
    wavenet_cell,
    torch=(wavenet_cell_cudnn,),
    alu=lambda x, *weights: x[0] * x[2] * sum(map(prod, weights)),
)
