"""PyTorch, JAX and CuPy: the same kind of tensor comes out, on the right device and stream."""

import contextlib
import gc

import numpy as np
import pytest
import torch
from machine import SHARED, tune_briefly
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import ricci

MORE = """
def window(float(N,L) X, float(K) F, float gain) -> (Y, I) {
  Y(n,i) +=! X(n,2 * i + k) * F(k) * gain
  I(n) argmax=! Y(n,i)
}
def scale(float gain, float(N) A) -> (B) { B(i) = gain * A(i) }
def accumulate(float(N) A) -> (B) { B(i) += A(i) }
"""
ops = ricci.define(SHARED + MORE)


def window(x, f, gain):
    y = x.unfold(1, len(f), 2) @ f * gain
    return y, y.argmax(1)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float16, torch.bfloat16, torch.float64])
def test_torch_in_gives_torch_out(device, dtype):
    x = torch.tensor([1, 5, 0, 5], device=device).to(dtype)[::2]
    y = ops.copy(x)
    torch.testing.assert_close(y, x)
    y.resize_(8)


def test_parameters_pass_without_grad(device):
    weight = torch.nn.Parameter(torch.ones(3, device=device))
    with torch.no_grad():
        total = ops.sum(weight)
    assert (type(total), total.item(), total.requires_grad) == (torch.Tensor, 3, False)


def test_a_gradient_is_never_dropped_silently():
    weight = torch.ones(3, requires_grad=True)
    with pytest.raises(ricci.Error, match="grad"):
        ops.copy(weight, out=torch.empty(3))
    with pytest.raises(ricci.Error, match="grad"):
        ops.copy(torch.ones(3), out=weight)
    with pytest.raises(ricci.Error, match="differentiated"):
        ops.copy.compile(weight)(weight)
    with pytest.raises(ricci.Error, match="first tensor is a ndarray"):
        ops.mm(np.ones((1, 3), np.float32), weight[:, None])
    with pytest.raises(ricci.Error, match=r"torch\.func cannot differentiate sum"):
        torch.func.grad(ops.sum)(weight)
    with forward_ad.dual_level():
        assert ops.sum(torch.ones(3)) == 3
        with pytest.raises(ricci.Error, match="tangent"):
            ops.sum(forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_autograd_notices_when_out_overwrites_a_tensor_that_it_saved():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    ops.copy(torch.zeros(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "make",
    [lambda: torch.ones(2, device="meta"), lambda: torch.ones(2).to_sparse(), lambda: torch.full([2], 1j).conj().imag],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused(make):
    with pytest.raises(ricci.Error, match=r"\bA\b"):
        ops.sum(make())


def test_the_first_tensor_decides_the_kind_of_the_results():
    a = np.eye(2, dtype=np.float32)
    assert type(ops.mm(a, torch.eye(2))) is np.ndarray
    assert ops.mm(torch.eye(2), a).tolist() == a.tolist()


@pytest.mark.parametrize("gain", [np.array(2, np.float32), torch.tensor(2.0)])
def test_a_number_in_a_host_tensor_decides_neither_kind_nor_stream(device, gain):
    x = torch.zeros(3, device=device)
    ops.scale(gain, x)
    with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
        if device == "cuda":
            torch.cuda._sleep(100_000_000)
        y = ops.scale(gain, x.fill_(1))
        assert (y.device, y.tolist()) == (x.device, [2, 2, 2])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_torch_compile_takes_a_function_whole(device, backend):
    def model(x, f):
        y, index = ops.window(x + 1, f, 0.5)
        return y * 2, index

    x, f = torch.randn(4, 21, device=device), torch.randn(3, device=device)
    y, index = window(x + 1, f, 0.5)
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend=backend)(x, f), (y * 2, index))


def test_one_traced_program_serves_many_sizes_and_scalars():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    model = torch.compile(
        lambda x, f: ops.window(x, f, 2.0)[0].flatten(), fullgraph=True, dynamic=True, backend=backend
    )
    for rows, length in (4, 21), (5, 30), (9, 17):
        x, f = torch.randn(rows, length), torch.randn(3)
        torch.testing.assert_close(model(x, f), window(x, f, 2.0)[0].flatten())
    assert len(graphs) == 1


def test_torch_compile_folds_into_out():
    def model(a, b):
        return ops.accumulate(a * 2, out=b) + 1

    b = torch.tensor([10.0, 20.0])
    assert torch.compile(model, fullgraph=True, backend="aot_eager")(torch.ones(2), b).tolist() == [13, 23]
    assert b.tolist() == [12, 22]


def test_torch_export_keeps_the_function():
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.rows(x) + 1

    exported = torch.export.export(Model(), (torch.zeros(2, 3),))
    assert exported.module()(torch.ones(2, 3)).tolist() == [4, 4]


@pytest.mark.parametrize("way", ["export", "strict export", "make_fx"])
def test_a_recorded_graph_keeps_the_gradient(way):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.scale(3.0, x) + x

    x = torch.ones(2)
    if way == "make_fx":
        recorded = make_fx(Model())(x)
    else:
        recorded = torch.export.export(Model(), (x,), strict=way != "export").module()
    recorded(x.requires_grad_()).sum().backward()
    assert x.grad.tolist() == [4, 4]
    with forward_ad.dual_level(), pytest.raises(ricci.Error, match="tangent"):
        recorded(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("call", [ops.copy, ricci.ops.relu, lambda x: ricci.einsum("i->i", x)])
def test_make_fx_records_a_call(call, pre_dispatch):
    traced = make_fx(lambda x: call(x) + 1, pre_dispatch=pre_dispatch)(torch.zeros(2))
    assert traced(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* is deprecated")
def test_a_tracer_never_misses_a_call():
    x = torch.zeros(2)
    executor = ops.copy.compile(x)
    for call in ops.copy, ricci.ops.relu:
        with pytest.raises(ricci.Error, match=r"torch\.jit\.trace cannot record"):
            torch.jit._trace.trace(lambda x, call=call: call(x), x)
    with pytest.raises(ricci.Error, match="traced"):
        make_fx(lambda x: executor(x))(x)
    with pytest.raises(ricci.Error, match="out="):
        make_fx(lambda x, y: ops.copy(x, out=y))(x, x + 1)
    with pytest.raises(ricci.Error, match="cannot trace B, a ndarray"):
        make_fx(lambda x: ops.mm(x[None], np.ones((2, 1), np.float32)))(x)


def test_modes_that_record_nothing_let_every_call_through():
    with FlopCounterMode(display=False):
        assert ops.copy(torch.ones(2), out=torch.empty(2)).tolist() == [1, 1]
    with torch.inference_mode():
        made_for_inference = ops.copy(torch.ones(2), out=torch.empty(2))
    assert ops.sum(made_for_inference) == 2


def test_a_function_itself_can_be_compiled():
    for call in ops.copy, ricci.ops.relu:
        assert torch.compile(call, fullgraph=True, backend="aot_eager")(torch.ones(2)).tolist() == [1, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("is_tuned", [False, True])
def test_work_follows_the_current_stream(is_tuned):
    if is_tuned:
        tune_briefly(ops.sum, torch.ones(1024, device="cuda"))
    ops.sum(torch.ones(1024, device="cuda"))
    totals = []
    for value in 3, 5:
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(1024, device="cuda")
            torch.cuda._sleep(100_000_000)
            totals.append(ops.sum(x.fill_(value)))
            del x
    torch.cuda.synchronize()
    assert [total.item() for total in totals] == [3072, 5120]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1024, 2**22])
@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("is_tuned", [False, True])
def test_a_call_can_be_captured_in_a_cuda_graph(count, is_warm, is_tuned):
    total = ricci.define(SHARED).sum
    x = torch.ones(count, device="cuda")
    if is_tuned:
        tune_briefly(ricci.define(SHARED).sum, x)
    if is_warm:
        total(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = total(x)
    x.fill_(2)
    for _ in range(2):
        graph.replay()
        assert y.item() == 2 * count


@pytest.mark.gpu
def test_a_function_may_go_while_it_runs_or_during_a_capture():
    x = torch.ones(1024, device="cuda")
    first, second = ricci.define(SHARED).sum, ricci.define(SHARED).top
    first(x), second(x)
    torch.cuda._sleep(100_000_000)
    total = first(x)
    del first
    gc.collect()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x + 1
        del second
        gc.collect()
    graph.replay()
    assert (total.item(), y.sum().item()) == (1024, 2048)


@pytest.mark.gpu
def test_cupy_in_gives_cupy_out_on_its_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(np.arange(12, dtype=np.float32).reshape(3, 4))[:, ::-2]
        y = ops.rows(x)
        mixed = ops.mm(x, torch.ones(2, 1, device="cuda"))
        stream.synchronize()
    assert type(y) is type(mixed) is cupy.ndarray
    assert y.tolist() == mixed.ravel().tolist() == [4, 12, 20]


@pytest.fixture
def jax(device):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices(device)[0]):
        yield jax


def test_jax_in_gives_jax_out(jax):
    x = jax.numpy.arange(6, dtype="bfloat16").reshape(2, 3)
    y = ops.rows(x)
    assert isinstance(y, jax.Array)
    assert (y.dtype, y.device, y.tolist()) == (x.dtype, x.device, [3, 12])
    assert ops.rows.compile(x)(x).tolist() == [3, 12]


@pytest.mark.parametrize("has_64_bits", [False, True])
def test_jax_jit_takes_tensors_and_numbers(jax, has_64_bits):
    x, f = torch.randn(4, 21), torch.randn(3)
    y, index = window(x + 1, f, 0.5)
    with jax.enable_x64(has_64_bits):
        constant = jax.jit(lambda x, f: ops.window(x + 1, f, 0.5))(x.numpy(), f.numpy())
        traced = jax.jit(lambda x, f, gain: ops.window(x + 1, f, gain))(x.numpy(), f.numpy(), np.float32(0.5))
    for results in constant, traced:
        np.testing.assert_allclose(results[0], y, rtol=1e-5, atol=1e-6)
        assert results[1].tolist() == index.tolist()


def test_jax_vmap_maps_a_function(jax):
    assert jax.vmap(ops.sum)(jax.numpy.ones((3, 5))).tolist() == [5, 5, 5]


def test_jax_never_gives_a_dynamic_executors_result_another_shape(jax, device):
    transpose = ricci.define("def transpose(float(M,N) A) -> (B) { B(n,m) = A(m,n) }").transpose
    executor = transpose.compile(ricci.Spec((2, 3), dynamic=[0, 1]), target=device)
    x = jax.numpy.arange(6.0).reshape(2, 3)
    assert executor(x).tolist() == x.T.tolist()
    with pytest.raises(ricci.Error, match="at other sizes"):
        executor(x.T)
    assert ops.sum.compile(ricci.Spec([6], dynamic=[0]), target=device)(x[1]) == 12


def test_jax_mistakes_are_ricci_errors(jax):
    x = jax.numpy.ones((2, 3))
    with pytest.raises(ricci.Error, match=r"\bK\b"):
        jax.jit(ops.mm)(x, x)
    with pytest.raises(ricci.Error, match="out="):
        ops.copy(x[0], out=x[1])
    with pytest.raises(ricci.Error, match="would narrow an array of int64"):
        ops.take(x, np.array([2**32 + 1]))
    with pytest.raises(ricci.Error, match="immutable"):
        ops.copy(np.ones(3, np.float32), out=x[1])
    with pytest.raises(ricci.Error, match="immutable"):
        ops.copy.interpret(np.ones(3, np.float32), out=x[1])


@pytest.mark.parametrize("has_64_bits", [False, True])
@pytest.mark.parametrize("gain", [2, 2.0])
def test_a_number_that_jax_traces_takes_its_parameters_type(jax, has_64_bits, gain):
    with jax.enable_x64(has_64_bits):
        assert jax.jit(ops.scale)(gain, np.ones(2, np.float32)).tolist() == [2, 2]


def test_jax_flushes_no_subnormal_of_riccis(jax):
    tiny = np.full(1 << 20, 2.0**-140, np.float32)
    for x in jax.numpy.asarray(tiny), tiny:
        assert (np.asarray(ops.scale(0.5, x)) == np.float32(2.0**-141)).all()


def test_a_tensor_with_no_memory_is_refused_in_one_line():
    with pytest.raises(ricci.Error, match=r"^A cannot be shared with Ricci: [^\n]+\Z"):
        ops.copy(torch.ones(3).to_sparse())
