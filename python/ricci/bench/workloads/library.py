"""Shapes and peer formulas for library.tc."""

from math import prod
from typing import Any

from ricci.bench.workload import Array, Form, Group, bf16, f32, index
from ricci.bench.workloads.custom import shifts

library = Group("library/other", __file__)
matrix = Group("library/matrix", __file__)

for size, shape in {"narrow": (2**19, 96), "mid": (16384, 4096), "wide": (512, 131072)}.items():
    library(
        f"softmax_{size}",
        [bf16(*shape)],
        lambda xp, x: xp.like(xp.softmax(xp.f32(x), -1), x),
        program="softmax",
        torch=(lambda xp, x: x.softmax(-1),),
    )


def layer_norm(xp: Any, x: Array, gain: Array, bias: Array) -> Array:
    centred = xp.f32(x) - xp.f32(x).mean(-1, keepdims=True)
    return xp.like(centred * xp.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain + bias, x)


library(
    "layer_norm",
    [bf16(65536, 768), bf16(768), bf16(768)],
    layer_norm,
    torch=(lambda xp, x, g, b: xp.F.layer_norm(x, g.shape, g, b),),
)


def add_rms_norm(xp: Any, x: Array, residual: Array, gain: Array) -> tuple[Array, Array]:
    total = xp.f32(x) + xp.f32(residual)
    return xp.like(total, x), xp.like(total * xp.rsqrt((total * total).mean(-1, keepdims=True) + 1e-5) * gain, x)


library("add_rms_norm", [bf16(8192, 4096), bf16(8192, 4096), bf16(4096)], add_rms_norm)
library("swiglu", [bf16(4096, 14336)] * 2, lambda xp, g, u: xp.like(xp.f32(g) * xp.sigmoid(xp.f32(g)) * u, g))

library(
    "rotary",
    [bf16(16384, 32, 2, 64), bf16(16384, 64), bf16(16384, 64)],
    lambda xp, x, c, s: x * c[:, None, None] + xp.stack([-x[:, :, 1], x[:, :, 0]], 2) * s[:, None, None],
)

library(
    "cross_entropy",
    [bf16(4096, 50257), index(4096, below=50257)],
    lambda xp, x, label: xp.logsumexp(xp.f32(x), 1) - xp.f32(x[xp.arange(x.shape[0]), label]),
    split=(0, 1),
)

library("channels_last", [f32(128, 96, 55, 55)], lambda xp, x: xp.permute(x, (0, 2, 3, 1)))
library("column_sum", [f32(65536, 1000)], lambda xp, x: x.sum(0))
matrix("sgemm", [f32(4096, 4096)] * 2, lambda xp, a, b: a @ b, alu=lambda a, b: prod(a) * b[1])

for size, (m, k, n) in {"square": (4096, 4096, 4096), "decode": (16, 4096, 14336), "odd": (3000, 1000, 5003)}.items():
    matrix(
        f"linear_{size}",
        [bf16(m, k), bf16(n, k)],
        lambda xp, x, w: x @ w.T,
        program="linear",
        mma=lambda x, w: 2 * prod(x) * w[0],
    )


def gated_linear(xp: Any, x: Array, wg: Array, wu: Array) -> Array:
    gate = x @ wg.T
    return gate * xp.sigmoid(gate) * (x @ wu.T)


matrix(
    "gated_linear",
    [bf16(8192, 1024), bf16(4096, 1024, scale=0.03), bf16(4096, 1024, scale=0.03)],
    gated_linear,
    mma=lambda x, w, _: 4 * prod(x) * w[0],
)


def conv3x3(xp: Any, x: Array, w: Array) -> Array:
    return sum([moved @ xp.f32(w[:, t // 3, t % 3]).T for t, moved in enumerate(shifts(xp, xp.f32(x), 1, 1))])


matrix(
    "conv3x3",
    [bf16(64, 28, 28, 128), bf16(128, 3, 3, 128)],
    torch=(
        lambda xp, x, w: (
            xp.F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1).contiguous()
        ),
    ),
    jax=(
        lambda xp, x, w: xp.jax.lax.conv_general_dilated(
            x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
        ),
    ),
    reference=conv3x3,
    mma=lambda x, w: 2 * prod(x[:3]) * prod(w),
)

library(
    "depthwise7x7",
    [f32(64, 96, 56, 56), f32(96, 7, 7)],
    lambda xp, x, w: sum([m * w[:, t // 7, t % 7, None, None] for t, m in enumerate(shifts(xp, x, 3, 2))]),
    torch=(lambda xp, x, w: xp.F.conv2d(x, w[:, None], padding=3, groups=w.shape[0]),),
    jax=(
        lambda xp, x, w: xp.jax.lax.conv_general_dilated(x, w[:, None], (1, 1), "SAME", feature_group_count=w.shape[0]),
    ),
    tinygrad=(lambda xp, x, w: x.conv2d(w[:, None], padding=3, groups=w.shape[0]),),
    alu=lambda x, _: 49 * prod(x),
)


def attention(xp: Any, q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    score = xp.f32(xp.einsum("bhid,bhjd->bhij", q, k)) * 0.125
    if causal:
        n = xp.arange(q.shape[2])
        score = xp.where(n[None] <= n[:, None], score, float("-inf"))
    return xp.like(xp.softmax(score, -1), v) @ v


def sdpa_forms(causal: bool) -> tuple[Form, Form]:
    def with_backend(name: str) -> Form:
        def form(xp: Any, q: Array, k: Array, v: Array) -> Array:
            with xp.sdpa_kernel(getattr(xp.SDPBackend, name)):
                return xp.F.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=0.125)

        return form

    return with_backend("FLASH_ATTENTION"), with_backend("CUDNN_ATTENTION")


matrix(
    "causal_attention",
    [bf16(2, 16, 4096, 128)] * 3,
    lambda xp, q, k, v: attention(xp, q, k, v, True),
    torch=sdpa_forms(True),
    split=(0, 1, 2),
    mma=lambda q, *_: 2 * prod(q) * q[2],
)

matrix(
    "decode_attention",
    [bf16(8, 8, 4, 128), bf16(8, 8, 8192, 128), bf16(8, 8, 8192, 128)],
    attention,
    torch=sdpa_forms(False),
)
