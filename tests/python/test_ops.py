"""Every standard operator against PyTorch, which computes in float64."""

import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

import ricci
from ricci import ops

LIMITS = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 2e-3, torch.bfloat16: 1e-2}


def ids(shape, count):
    return torch.randint(count, shape, generator=torch.Generator().manual_seed(1))


def causal_softmax(x):
    rows, columns = x.shape[-2:]
    return x.masked_fill(~torch.ones(rows, columns, dtype=torch.bool).tril(columns - rows), -torch.inf).softmax(-1)


def rms_norm(x, weight=None, eps=2**-23):
    return functional.rms_norm(x, x.shape[-1:] if weight is None else weight.shape, weight, eps)


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    return functional.layer_norm(x, x.shape[-1:] if weight is None else weight.shape, weight, bias, eps)


def rotary_embedding(x, cos, sin, positions=None, interleaved=False):
    angle = torch.complex(cos, sin)[slice(None) if positions is None else positions].unsqueeze(-2)
    turned = torch.complex(*((x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1))) * angle
    return torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat([turned.real, turned.imag], -1)


def gemm(a, b, c=0, alpha=1, beta=1, trans_a=False, trans_b=False):
    return alpha * (a.mT if trans_a else a) @ (b.mT if trans_b else b) + beta * c


def attention(query, key, value, **options):
    return functional.scaled_dot_product_attention(query, key, value, enable_gqa=query.ndim > 2, **options)


REFERENCES = {
    "add": torch.add,
    "mul": torch.mul,
    "cat": torch.cat,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "softmax": lambda x, dim=-1: x.softmax(dim),
    "causal_softmax": causal_softmax,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "add_rms_norm": lambda x, residual, *rest, **options: (rms_norm(x + residual, *rest, **options), x + residual),
    "cross_entropy": lambda x, y, **options: functional.cross_entropy(x.movedim(-1, min(1, y.ndim)), y, **options),
    "rotary_embedding": rotary_embedding,
    "embedding": functional.embedding,
    "gemm": gemm,
    "linear": functional.linear,
    "conv2d": functional.conv2d,
    "attention": attention,
}

# A tuple stands for a random tensor of that shape. Each operator's first case is also its case in other types.
CASES = [
    ("add", [(3, 1, 5), (4, 1)], {"alpha": 0.5}),
    ("add", [(7,), 2], {}),
    ("add", [(0, 3), (3,)], {}),
    ("mul", [(2, 3, 5), (5,)], {}),
    ("mul", [(4,), ()], {}),
    ("cat", [[(2, 3, 4), (2, 1, 4), (2, 0, 4), (2, 5, 4)]], {"dim": -2}),
    ("cat", [[(3,)]], {}),
    ("relu", [(3, 17)], {}),
    ("gelu", [(2, 3, 9)], {}),
    ("gelu", [(33,)], {"approximate": "tanh"}),
    ("silu", [(3, 17)], {}),
    ("swiglu", [(2, 3, 9), (2, 3, 9)], {}),
    ("softmax", [(2, 3, 37)], {}),
    ("softmax", [(5, 3, 4)], {"dim": 1}),
    ("softmax", [(9,)], {}),
    ("causal_softmax", [(2, 4, 7)], {}),
    ("layer_norm", [(2, 3, 33), (33,), (33,)], {}),
    ("layer_norm", [(2, 3, 5), (3, 5)], {"eps": 0.1}),
    ("layer_norm", [(9,)], {}),
    ("rms_norm", [(2, 3, 33), (33,)], {}),
    ("rms_norm", [(9,)], {"eps": 0.1}),
    ("add_rms_norm", [(2, 3, 33), (2, 3, 33), (33,)], {"eps": 1e-5}),
    ("cross_entropy", [(2, 3, 11), torch.tensor([[0, -100, 10], [3, 4, -100]])], {}),
    ("cross_entropy", [(5, 11), ids((5,), 11)], {"reduction": "none"}),
    ("cross_entropy", [(3, 11), torch.tensor([1, 2, 1])], {"reduction": "sum", "ignore_index": 2}),
    ("cross_entropy", [(11,), torch.tensor(4)], {}),
    ("rotary_embedding", [(2, 5, 3, 8), (5, 4), (5, 4)], {}),
    ("rotary_embedding", [(2, 5, 3, 8), (9, 4), (9, 4), ids((2, 5), 9)], {"interleaved": True}),
    ("embedding", [ids((2, 5), 7), (7, 6)], {}),
    ("gemm", [(2, 9, 16), (16, 8), (2, 9, 8)], {"alpha": 0.5, "beta": 2}),
    ("gemm", [(5, 7), (7, 3)], {}),
    ("gemm", [(2, 1, 7, 5), (3, 4, 7), (4,)], {"trans_a": True, "trans_b": True}),
    ("linear", [(2, 5, 16), (8, 16), (8,)], {}),
    ("linear", [(7,), (3, 7)], {}),
    ("conv2d", [(2, 3, 8, 7), (4, 3, 3, 3), (4,)], {"padding": 1}),
    ("conv2d", [(4, 9, 8), (6, 2, 3, 2), (6,)], {"stride": (2, 1), "dilation": 2, "groups": 2}),
    ("conv2d", [(1, 2, 5, 5), (3, 2, 2, 2)], {"stride": 2, "padding": (0, 2)}),
    ("attention", [(2, 4, 9, 16), (2, 2, 9, 16), (2, 2, 9, 8)], {"is_causal": True}),
    ("attention", [(3, 1, 8), (3, 11, 8), (3, 11, 8)], {"scale": 2}),
    ("attention", [(4, 8), (6, 8), (6, 8)], {"is_causal": True}),
]
FIRST_CASES = list({case[0]: case for case in reversed(CASES)}.values())


def name_of(case):
    return case[0]


def drawn(operand, dtype):
    if isinstance(operand, list):
        return [drawn(item, dtype) for item in operand]
    return torch.randn(operand).to(dtype) if isinstance(operand, tuple) else operand


def mapped(change, operand):
    if isinstance(operand, list | tuple):
        return [mapped(change, item) for item in operand]
    return change(operand) if isinstance(operand, torch.Tensor) else operand


def exact(operands):
    return mapped(lambda x: x.cpu().double() if x.is_floating_point() else x.cpu(), operands)


def assert_close(results, expected, dtype, slack=1):
    pairs = zip(results, expected, strict=True) if isinstance(expected, tuple | list) else [(results, expected)]
    for result, wanted in pairs:
        assert (result.shape, result.dtype) == (wanted.shape, dtype)
        assert (result.cpu().double() - wanted).norm() <= slack * LIMITS[dtype] * wanted.norm()


def check(case, dtype, device, **keywords):
    name, operands, options = case
    torch.manual_seed(0)
    inputs = mapped(lambda x: x.to(device), drawn(operands, dtype))
    results = getattr(ops, name)(*inputs, **options, **keywords)
    assert_close(results, REFERENCES[name](*exact(inputs), **options), dtype)


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_an_operator_agrees_with_pytorch(case):
    check(case, torch.float32, "cpu")


@pytest.mark.parametrize("case", FIRST_CASES, ids=name_of)
def test_bfloat16_is_within_its_limit(case, device):
    check(case, torch.bfloat16, device, implementation="ricci")


@pytest.mark.parametrize("case", FIRST_CASES, ids=name_of)
def test_double_is_within_its_limit_and_has_pytorchs_gradient(case):
    name, operands, options = case
    options = {"eps": 1e-5} if name == "rms_norm" else options
    leaves = []
    inputs = mapped(
        lambda x: leaves.append(x.requires_grad_()) or x if x.is_floating_point() else x, drawn(operands, torch.float64)
    )
    results = [call(*inputs, **options) for call in (getattr(ops, name), REFERENCES[name])]
    assert_close(*results, torch.float64)
    firsts = [result[0] if isinstance(result, tuple) else result for result in results]
    cotangent = torch.randn_like(firsts[1])
    assert_close(*[torch.autograd.grad(first, leaves, cotangent) for first in firsts], torch.float64)


def test_every_operator_is_tested():
    names = {name for name, value in vars(ops).items() if isinstance(value, ricci.Operator)}
    assert names == {name for name, *_ in CASES} | {"cast", "reshape_and_cache"}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("uint8", "int8"),
        ("float16", "bfloat16"),
        ("int64", "float16"),
        ("bool", "bool"),
        ("float16", 0.1),
        ("int32", 0.5),
        ("int8", 100),
    ],
)
def test_types_promote_as_in_pytorch(a, b):
    x, y = (torch.tensor([0, 1, 100]).to(getattr(torch, each)) if isinstance(each, str) else each for each in (a, b))
    torch.testing.assert_close(ops.add(x, y), x + y)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.bool])
def test_cast_rounds_as_pytorch_does(dtype, device):
    x = torch.tensor([[-2.7, 0.0], [0.5, 257.0]], device=device)
    torch.testing.assert_close(ops.cast(x, dtype), x.to(dtype), rtol=0, atol=0)


@pytest.mark.parametrize("slots_shape", [(3, 4), (12,)])
def test_reshape_and_cache_writes_its_slots_alone(slots_shape, device):
    key, value = torch.randn(2, 3, 2, 5, device=device)
    caches = torch.randn(2, *slots_shape, 2, 5, device=device)
    slots = torch.tensor([9, 0, 6], device=device)
    expected = caches.clone()
    expected.view(2, 12, 2, 5)[:, slots] = torch.stack([key, value])
    assert ops.reshape_and_cache(key, value, *caches, slots) is None
    assert torch.equal(caches, expected)


@pytest.mark.parametrize(("dim", "rows"), [(0, 700), (1, 700), (-1, 1), (1, 0)])
def test_cat_by_memcpy_cuts_its_work_anywhere(dim, rows):
    tensors = [torch.randn((size, rows) if dim == 0 else (rows, size)) for size in (301, 0, 9, 77)]
    assert torch.equal(ops.cat(tensors, dim=dim, implementation="memcpy"), torch.cat(tensors, dim))


def test_pythons_own_types_have_64_bits():
    assert [ops.cast(torch.ones(1), dtype).dtype for dtype in (float, int)] == [torch.float64, torch.int64]


def test_edge_values_are_pytorchs():
    x = torch.tensor([torch.nan, -torch.inf, -0.0, 3.0])
    torch.testing.assert_close(ops.relu(x), x.relu(), equal_nan=True)
    ones = torch.ones(2, 2)
    assert ops.gemm(ones, ones, ones * torch.nan, beta=0).tolist() == [[2, 2], [2, 2]]
    tiny = torch.full((4,), 1e-3, dtype=torch.bfloat16)
    torch.testing.assert_close(ops.rms_norm(tiny), functional.rms_norm(tiny, (4,)))


def test_views_serve_as_operands_and_outputs(device):
    packed = torch.randn(5, 8, 16, device=device)
    query, key, value = (part.transpose(0, 1) for part in packed.split([4, 2, 2], 1))
    expected = attention(*exact([query, key, value]))
    assert ops.attention(query, key, value, out=query) is query
    assert_close(query, expected, torch.float32)


@pytest.mark.parametrize(
    ("name", "operands", "options", "words"),
    [
        ("add", [(2, 3), (4,)], {}, "3 in a but 4 in b"),
        ("softmax", [(2, 3)], {"dim": 2}, "dim is 2, but the tensor has 2 axes"),
        ("softmax", [ids((3,), 3)], {}, "x must hold floats"),
        ("gelu", [(3,)], {"approximate": "fast"}, "approximate must be one of none, tanh"),
        ("cat", [[]], {}, "tensors is empty"),
        ("gemm", [(2, 3), (4, 2)], {}, "3 in a but 4 in b"),
        ("gemm", [(3,), (3, 2)], {}, "a is float.3., but needs at least 2 axes"),
        ("embedding", [torch.tensor([7]), (7, 2)], {}, "weight"),
        ("cross_entropy", [(1, 3), torch.tensor([3])], {}, "logits"),
        ("conv2d", [(3, 4, 4), (2, 1, 3, 3)], {"groups": 3}, "3 groups do not divide"),
        ("conv2d", [(1, 2, 2), (1, 1, 3, 3)], {}, "larger than the padded image"),
        ("conv2d", [(1, 4, 4), (1, 1, 3, 3)], {"stride": 0}, "stride is .0,0."),
        ("attention", [(3, 2, 4), (2, 2, 4), (2, 2, 4)], {}, "2 heads of key do not divide the 3"),
        ("rotary_embedding", [(2, 1, 6), (2, 4), (2, 4)], {}, "6 elements, but cos has 4"),
        ("reshape_and_cache", [(1, 2, 3), (1, 2, 3), (4, 2, 4), (4, 2, 3), ids((1,), 4)], {}, "key_cache is float"),
    ],
)
def test_operands_that_make_no_sense_are_refused(name, operands, options, words):
    with pytest.raises(ricci.Error, match=words):
        getattr(ops, name)(*drawn(operands, torch.float32), **options)


def test_operators_work_on_numpy_and_inside_jax_and_torch_compile():
    x, gain = np.random.default_rng(0).random((2, 3, 8), "float32")

    def model(x, gain):
        return ops.softmax(ops.rms_norm(x, gain[0], eps=1e-5), dim=0)

    expected = rms_norm(*exact([torch.tensor(x), torch.tensor(gain[0])]), 1e-5).softmax(0)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for result in model(x, gain), jax.jit(model)(x, gain), compiled(torch.tensor(x), torch.tensor(gain)):
        assert_close(torch.tensor(result.tolist()), expected, torch.float32)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", LIMITS, ids=str)
@pytest.mark.parametrize(
    "case",
    [
        ("gemm", [(24, 40), (40, 16)], {}),
        ("gemm", [(40, 24), (16, 40), (24, 16)], {"trans_a": True, "trans_b": True, "alpha": 0.5, "beta": 2}),
        ("gemm", [(2, 3, 5, 7), (2, 3, 7, 9)], {}),
        ("gemm", [(8, 16), (3, 16, 24)], {}),
        ("linear", [(2, 5, 16), (8, 16), (8,)], {}),
        ("linear", [(64,), (24, 64)], {}),
    ],
    ids=name_of,
)
def test_cublaslt_agrees_with_pytorch(case, dtype):
    check(case, dtype, "cuda", implementation="cublaslt")


@pytest.mark.gpu
def test_cublaslt_is_the_default_and_leaves_odd_layouts_to_ricci():
    a, b = torch.randn(2, 32, 32, device="cuda")
    assert ops.gemm.prepare(a, b).implementation == "cublaslt"
    assert ops.gemm.prepare(a[::2, ::2], b[:16]).implementation == "ricci"
    assert_close(ops.gemm(a[:, 1:], b[1:]), gemm(*exact([a[:, 1:], b[1:]])), torch.float32)
    times = ops.gemm.tune(a, b, seconds=0)
    assert sorted((time.name, time.problem) for time in times) == [("cublaslt", ""), ("ricci", "")]
    assert ops.gemm.prepare(a, b).implementation == times[0].name


@pytest.mark.gpu
def test_cold_calls_are_captured_and_not_tuned(monkeypatch):
    monkeypatch.setenv("RICCI_AUTOTUNE", "1")
    x, weight = torch.zeros(3, 48, device="cuda"), torch.ones(5, 48, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.relu(ops.linear(x, weight))
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [[96] * 5] * 3
    assert "linear" not in [record.name for record in ricci.tuning_records()]
