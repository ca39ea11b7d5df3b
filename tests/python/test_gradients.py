"""Derived gradients against PyTorch's autograd in float64, and the ways to ask for them."""

import os
import pickle
import re

import jax
import numpy
import pytest
import torch
from random_programs import RandomProgram

import ricci
from ricci._command import main
from ricci._gradients import as_tuple
from ricci.bench.check import Problem
from ricci.bench.frameworks import torch_namespace
from ricci.bench.workload import load_workloads

WORKLOADS = {workload.program: workload for workload in load_workloads().values()}
SOURCE = """
    def layer<T>(T(B,I) X, T(O,I) W, T scale) -> (Y, Size, Best) {
      Sum(b,o) +=! X(b,i) * W(o,i)
      Y(b,o) = tanh(Sum(b,o) * scale)
      Size +=! W(o,i) * W(o,i)
      Best(b) argmax=! Y(b,o)
    }
    def grow(float(N) X, float rate) -> (Y) { Y(i) = exp(X(i) * rate) }
    def grow_backward(float(N) dY, float(N) Y) -> (dX) { dX(i) = 7 * dY(i) * Y(i) }
"""


@pytest.fixture
def ops():
    return ricci.define(SOURCE)


def leaves(*shapes, device="cpu"):
    return [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]


def gradients(results, inputs, seed=0, **options):
    """Of the float results, weighted by noise that depends on the seed alone."""
    noise = torch.Generator().manual_seed(seed)
    floats = [result for result in as_tuple(results) if result.is_floating_point()]
    loss = sum((x.cpu() * torch.randn(x.shape, dtype=torch.float64, generator=noise)).sum() for x in floats)
    if not loss.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(loss, inputs, materialize_grads=True, **options)


def reference_gradients(workload, inputs):
    xp = torch_namespace("cpu")
    xp.f32 = lambda x: x
    results = (workload.reference or workload.forms_for("torch")[0])(xp, *inputs)
    return gradients(results, [x for x in inputs if x.requires_grad])


def inputs_of(workload):
    return [x.requires_grad_(x.is_floating_point()) for x in Problem(workload, "cpu").inputs]


def in_double(inputs):
    return [x.double() if x.is_floating_point() else x for x in inputs]


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_in_double(name, device):
    workload = WORKLOADS[name].at("small")
    function = ricci.define(re.sub(r"\b(bfloat16|float)\b", "double", workload.file.read_text()))[name]
    inputs = in_double(inputs_of(workload))
    found = gradients(function(*(x.to(device) for x in inputs)), [x for x in inputs if x.requires_grad])
    torch.testing.assert_close(found, reference_gradients(workload, inputs), rtol=1e-9, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_in_its_own_types(name):
    workload = WORKLOADS[name].at("small")
    inputs = inputs_of(workload)
    found = gradients(workload.function()(*(x.cuda() for x in inputs)), [x for x in inputs if x.requires_grad])
    for ours, expected in zip(found, reference_gradients(workload, in_double(inputs)), strict=True):
        assert (ours - expected).norm() <= (0.1 if ours.dtype == torch.bfloat16 else 1e-4) * expected.norm()


@pytest.mark.parametrize("seed", range(int(os.environ.get("RICCI_GRADIENT_CASES", "24"))))
def test_random_programs_to_second_order(seed, device):
    program = RandomProgram(seed)
    print(program.source)
    found = ricci.define(program.source).f(*(x.to(device) for x in [*program.inputs, program.ids])).cpu()
    expected = program.result
    for order in 1, 2:
        found, expected = (gradients(x, program.inputs, order, create_graph=True) for x in (found, expected))
        torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-9)


def test_gradcheck_agrees_to_second_order(ops, device):
    inputs = leaves((2, 3), (4, 3), (), device=device)
    assert torch.autograd.gradcheck(ops.layer, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda *xs: ops.layer(*xs)[0], inputs, fast_mode=True)


def test_only_what_is_asked_for_is_computed(ops, device):
    x, w = leaves((2, 3), (4, 3), device=device)
    _, size, best = ops.layer(x.detach(), w, 0.5)
    size.backward()
    torch.testing.assert_close(w.grad, 2 * w)
    assert not best.requires_grad
    used = ops.layer.gradient("W", "Size")
    assert (used.input_names, used.output_names, used.compile_count) == (["X", "W", "scale", "dSize"], ["dW"], 1)
    assert "tanh" not in used.show("graph", x, w, 0.5, size)


def test_an_input_that_changes_before_the_backward_pass_is_noticed(ops):
    x = torch.ones(3, requires_grad=True).clone()
    y = ops.grow(x, 2.0)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_cotangent_may_be_lazy_zeros_or_sparse(ops):
    x = torch.zeros(2, requires_grad=True)
    (slope,) = torch.autograd.grad(ops.grow(x, 3.0).abs().sum(), x, create_graph=True)
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [9, 9]
    picked = ops.grow(x, 3.0).gather(0, torch.tensor([1]), sparse_grad=True)
    assert torch.autograd.grad(picked.sum(), x)[0].tolist() == [0, 3]


def test_a_gradient_is_a_function_like_any_other(ops):
    backward = pickle.loads(pickle.dumps(ops.grow.gradient()))
    assert backward is ops.grow.gradient(["X", "rate"], ["Y"])
    x, ones, out = numpy.float32([0, 0, 0]), numpy.broadcast_to(numpy.float32(1), 3), numpy.zeros(6, "float32")
    ops.grow.gradient("X")(x, 2, ones, out=out[::2])
    assert out.tolist() == [2, 0, 2, 0, 2, 0]
    with pytest.raises(ricci.Error, match=r"dY of grow_backward must be a tensor float\(3\), but is float\(2\)"):
        backward(x, 2, ones[:2])
    with pytest.raises(ricci.Error, match="cannot take Best: name each float result at most once, out of Y, Size"):
        ops.layer.gradient("X", "Best")


def test_a_backward_def_takes_its_arguments_by_name(ops, device):
    grow = ops.grow.with_backward(ops.grow_backward)
    x = torch.zeros(3, device=device, requires_grad=True)
    grow(x, 2.0).sum().backward()
    assert x.grad.tolist() == [7, 7, 7]
    with pytest.raises(ricci.Error, match="gradient of rate is needed, but grow_backward has no result drate"):
        grow(x, torch.ones((), requires_grad=True)).sum().backward()
    with pytest.raises(ricci.Error, match="layer takes W, but grow offers only X, rate, Y, dY"):
        ops.grow.with_backward(ops.layer)


def test_a_backward_def_must_be_a_def_whose_names_have_one_meaning(ops):
    with pytest.raises(ricci.Error, match="takes a def"):
        ops.grow.with_backward(lambda cotangent: cotangent)
    step = ricci.define("def step(float(N) X, float(N) dY) -> (Y) { Y(i) = X(i) + dY(i) }").step
    with pytest.raises(ricci.Error, match="dY could be the cotangent of Y, or step's own dY"):
        step.with_backward(ops.grow_backward)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inside_torch_compile(ops, device, dynamic):
    def loss(x, w):
        return ops.layer(x, w, 0.5)[0].sum()

    compiled = torch.compile(loss, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for rows in 2, 5:
        x, w = leaves((rows, 3), (4, 3), device=device)
        expected = torch.autograd.grad((x @ w.T * 0.5).tanh().sum(), (x, w))
        torch.testing.assert_close(torch.autograd.grad(compiled(x, w), (x, w)), expected)


def test_jax_grad(ops):
    x, w = jax.numpy.arange(6.0).reshape(2, 3) / 9, jax.numpy.arange(12.0).reshape(4, 3) / 9
    found = jax.jit(jax.grad(lambda w: ops.layer(x, w, 0.5)[0].sum()))(w)
    expected = jax.grad(lambda w: jax.numpy.tanh((x[:, None] * w).sum(-1) * 0.5).sum())(w)
    numpy.testing.assert_allclose(found, expected, rtol=1e-5)
    assert jax.grad(jax.grad(lambda t: ops.grow(t[None], 3.0)[0]))(0.0) == 9
    grow = ops.grow.with_backward(ops.grow_backward)
    assert jax.grad(lambda t: grow(t[None], 3.0)[0])(0.0) == 7


def test_an_exported_gradient_leaves_the_forward_files_alone(tmp_path):
    (file := tmp_path / "ops.tc").write_text(SOURCE)
    for options in [], ["--gradient"]:
        assert main(["export", str(file), "grow", "float:8", "2.0", "--folder", str(tmp_path), *options]) == 0
    assert {path.name for path in tmp_path.glob("*.c")} == {"ricci_grow.c", "ricci_grow_backward.c"}


def test_the_command_shows_a_gradient(tmp_path, capsys):
    (file := tmp_path / "ops.tc").write_text(SOURCE)
    assert main(["show", str(file), "grow", "float:8", "2.0", "--stage", "graph", "--gradient", "X"]) == 0
    printed = ricci.define(capsys.readouterr().out).grow_backward
    assert (printed.input_names, printed.output_names) == (["X", "rate", "dY"], ["dX"])
