"""Declaring operators, choosing among their implementations, and watching them."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from machine import bfloat16, f32, i32

import ricci


def times(factor):
    return ricci.define(f"def f(float(N) A) -> (B) {{ B(i) = A(i) * {factor} }}").f


def double(x, out):
    out[...] = 2 * x


def slowly(function):
    return lambda *inputs, **keywords: (time.sleep(0.003), function(*inputs, **keywords))


@pytest.fixture
def op(request):
    """Its name is the test's, so that no test sees another's tuning results."""
    return ricci.Operator(f"{request.node.originalname}(tensor x)")


def test_a_replaced_implementation_serves_at_once_and_a_refusal_lists_them(op):
    op.add("plain", times(2), device="cpu")
    assert op(f32([1])) == 2
    op.add("plain", times(3), device="cpu")
    op.add("elsewhere", double, device="cuda")
    assert op(f32([1])) == 3
    with pytest.raises(ricci.Error, match=r"(?s)x: int32\(1\).*plain \(cpu\) declined.*elsewhere \(cuda\)"):
        op(i32([1]))


def test_the_first_that_accepts_serves_unless_one_is_forced(op):
    op.add("triple", times(3))
    op.add("short", double, supports=lambda x: x.shape[0] < 2, preferred=True)
    assert op.implementations() == op.implementations("cpu") == ["short", "triple"]
    assert (op(f32([1])), op(f32([1, 1]))[0], op(f32([1]), implementation="triple")) == (2, 3, 3)
    with pytest.raises(ricci.Error, match=r"(?s)called short.*declined"):
        op(f32([1, 1]), implementation="short")
    op.remove("short")
    assert op(f32([1])) == 3
    assert ricci.ops.gemm.implementations("cuda") == ["cublaslt", "ricci"]
    assert ricci.ops.gemm.implementations("cpu") == ["ricci"]


def test_every_kind_of_operand_arrives_with_its_default():
    seen = []
    op = ricci.Operator(
        "every(tensor[] xs, tensor y = none, any z = 1, number a = 0.5, int n = -1, bool b = true, float f = 2,"
        " pair p = 3, dtype t = none, up|down way = down)",
        infer=lambda xs, *_: [xs[0], xs[-1]],
    )
    op.add("note", lambda *inputs, out: seen.append((inputs, out)))
    xs = [f32([1]), i32([1, 2])]
    results = op(xs)
    op(xs, xs[0], way="up", p=(1, 2), t=np.int8)
    assert [(result.shape, result.dtype) for result in results] == [(x.shape, x.dtype) for x in xs]
    assert seen[0][0][1:] == (None, 1, 0.5, -1, True, 2, 3, None, "down")
    assert seen[1][0][7:] == ((1, 2), "int8", "up")
    assert seen[1][0][0][1] is xs[1]
    assert seen[0][1][0] is results[0]


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ("f(matrix x)", "expected a kind"),
        ("f(tensor x", r"expected \)"),
        ("f(tensor x, int x)", "not in use"),
        ("f(tensor out)", "not in use"),
        ("f(tensor x, int n = 1.5)", "expected an integer"),
        ("f(tensor x) -> y", "expected the end"),
        ("", "expected a name"),
    ],
)
def test_a_bad_declaration_is_refused(declaration, words):
    with pytest.raises(ricci.Error, match=words):
        ricci.Operator(declaration)


@pytest.mark.parametrize(
    ("inputs", "keywords", "words"),
    [
        ([], {}, "x is missing"),
        ([f32([1]), 1, 2], {}, "takes 2 operands, but was given 3"),
        ([1.0], {}, "x must be a tensor"),
        ([f32([1]), 1.5], {}, "dim must be an integer"),
        ([f32([1])], {"axis": 0}, "no operand called axis"),
        ([f32([1]), 0], {"dim": 0}, "dim is given twice"),
        ([ricci.Spec([1], "float32")], {}, "x is a spec"),
        ([f32([1])], {"out": f32([1, 2])}, r"out is float\(2\), but the result is float\(1\)"),
        ([f32([1])], {"out": ()}, "room for 0"),
        ([f32([1])], {"implementation": "other"}, "no implementation called other"),
    ],
)
def test_a_bad_call_is_refused(inputs, keywords, words):
    with pytest.raises(ricci.Error, match=words):
        ricci.ops.softmax(*inputs, **keywords)


def test_an_implementations_own_exception_reaches_the_caller(op):
    op.add("broken", lambda x, out: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        op(f32([1]))


def test_an_implementation_that_returns_its_result_is_refused(op):
    op.add("returns", lambda x, out: 2 * x)
    with pytest.raises(ricci.Error, match="must write its result into out"):
        op(f32([1]))


def test_settings_are_compared_whole_and_numbers_stay_out_of_the_key():
    op = ricci.Operator(
        "keys(tensor x, int a, int b, number draw)", infer=lambda x, a, b, _: ricci.Spec([a, b], "int8")
    )
    op.add("none", lambda *_, out: None)
    for draw, shape in enumerate([(1, 0), (2, 63), (1, 0), (2, 63)]):
        assert op(f32([1]), *shape, draw / 3).shape == shape
    assert (op.cache_counts.size, op.cache_counts.hits, op.cache_counts.misses) == (2, 2, 2)
    for size in range(1100):
        op(f32([1]), size, 1, 0)
    assert op.cache_counts.size == 1024
    op.clear_cache()
    assert op.cache_counts.size == 0


def test_an_operators_own_key_shares_instances_between_layouts():
    asked = []
    op = ricci.Operator("own(tensor x)", key=lambda x: x.dtype)
    op.add("program", times(2))
    op.add("double", double, supports=lambda x: not asked.append(x.shape))
    for size in (1, 2, 3):
        assert op(np.ones(size, "float32")).tolist() == op(np.ones(size, "int32")).tolist() == [2] * size
    assert asked == [(1,)]


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_an_output_that_overlaps_an_input_is_as_if_the_input_were_copied(op, dtype):
    def one_by_one(x, out):
        for at in range(len(x)):
            out[at] = x[at]

    op.add("copy", one_by_one)
    buffer = np.arange(5).astype(dtype)
    op(buffer[:-1], out=buffer[1:])
    assert buffer.tolist() == [0, 0, 1, 2, 3]


def test_a_workspace_is_the_callers_or_else_riccis(op, device):
    def through(x, out, workspace):
        out.copy_(workspace.view(torch.float32).copy_(x))

    op.add("through", through, workspace_bytes=lambda x: 4 * x.shape[0])
    x, room = torch.tensor([1.0, 2.0], device=device), torch.zeros(1024, dtype=torch.uint8, device=device)
    room = room[-room.data_ptr() % 256 :]
    assert op.prepare(x).workspace_bytes == 8
    assert op(x).tolist() == op(x, workspace=room).tolist() == room[:8].view(torch.float32).tolist() == [1, 2]
    with pytest.raises(ricci.Error, match="has 4 bytes, but through needs 8"):
        op(x, workspace=room[:4])
    with pytest.raises(ricci.Error, match="not aligned"):
        op(x, workspace=room[4:])


def test_a_prepared_call_serves_its_layout_alone():
    prepared = ricci.ops.add.prepare(ricci.Spec([4], "float32"), 1.0)
    x = np.zeros(4, "float32")
    assert prepared(prepared(x, 2.0), 3.0, out=x).tolist() == [5] * 4
    with pytest.raises(ricci.Error, match=r"prepared for a: float\(4\).*given a: float\(3\)"):
        prepared(x[:3], 2.0)


def test_only_a_standard_operator_can_be_pickled():
    assert pickle.loads(pickle.dumps(ricci.ops.gelu)) is ricci.ops.gelu
    with pytest.raises(TypeError, match="only the standard operators"):
        pickle.dumps(ricci.Operator("gelu(tensor x)"))


def test_threads_share_an_operator_while_it_changes(op):
    op.add("double", double)

    def work(number):
        op.add("double", double) if number % 7 == 0 else op.clear_cache() if number % 11 == 0 else None
        return op(np.full(1 + number % 3, number))[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(300))) == list(range(0, 600, 2))


def test_tuning_keeps_the_fastest_that_agrees(op, device, capfd):
    op.add("slow", slowly(double))
    op.add("idle", lambda x, out: None)
    op.add("wrong", times(3))
    op.add("broken", lambda x, out: 1 / 0)
    op.add("picky", double, supports=lambda x: False)
    op.add("fast", times(2))
    x, out = torch.ones(8, device=device), torch.full((8,), 2.0, device=device)
    results = op.tune(x, out=out, seconds=0)
    problems = [(result.name, result.problem.split(" ")[0]) for result in results]
    assert problems[:4] == [("fast", ""), ("slow", ""), ("idle", "disagrees"), ("wrong", "disagrees")]
    assert problems[4:] == [("broken", "failed:"), ("picky", "declined:")]
    assert op.prepare(x).implementation == "fast"
    assert op.prepare(x[:4]).implementation == "slow"

    later = ricci.Operator(op.declaration)
    later.add("slow", double)
    assert later(x).tolist() == [2] * 8
    assert device == "cuda" or "tuned to use fast, which is gone" in capfd.readouterr().err


def test_what_a_signal_raises_ends_tuning_and_reaches_the_caller():
    def time_out(*_):
        raise TimeoutError

    earlier = signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        with pytest.raises(TimeoutError):
            ricci.ops.softmax.tune(np.ones((301, 203), np.float32), seconds=60)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def test_autotuning_updates_the_callers_tensor_once(monkeypatch):
    monkeypatch.setenv("RICCI_AUTOTUNE", "1")
    op = ricci.Operator("accumulate(tensor x, tensor! total)", infer=lambda *_: [])
    op.add("slow", slowly(lambda x, total: np.add(total, x, out=total)))
    op.add("fast", ricci.define("def f(float(N) A) -> (B) { B(i) += A(i) }").f)
    total = f32([10, 20])
    op(f32([1, 2]), total)
    op(f32([1, 2]), total)
    assert total.tolist() == [12, 24]
    assert [record.choice for record in ricci.tuning_records() if record.name == "accumulate"] == ["fast"]


def test_tuning_also_tunes_a_programs_schedule():
    x = torch.randn(4, 6, 8)
    ricci.ops.attention.tune(x, x[:2], x[:2], seconds=10)
    assert len([record for record in ricci.tuning_records() if record.name == "attention"]) == 2
    expected = torch.nn.functional.scaled_dot_product_attention(x, x[:2], x[:2], enable_gqa=True)
    torch.testing.assert_close(ricci.ops.attention(x, x[:2], x[:2]), expected)


@pytest.mark.gpu
def test_a_raw_kernel_is_an_implementation(op):
    source = 'extern "C" __global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
    kernel = ricci.CudaModule(source).get_kernel("twice")
    op.add("raw", lambda x, out: kernel.launch([x, out], 1, len(x)), device="cuda")
    assert op(torch.ones(3, device="cuda")).tolist() == [2, 2, 2]


def test_the_trace_has_a_line_of_json_for_each_call():
    script = "import numpy, ricci\nfor _ in range(2): ricci.ops.mul(numpy.ones((2, 3)), numpy.ones(3))"
    environment = os.environ | {"RICCI_TRACE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    first, second = map(json.loads, done.stderr.splitlines())
    assert first.items() >= {"operator": "mul", "device": "cpu", "implementation": "ricci"}.items()
    assert (first["shapes"], first["cache_hit"], second["cache_hit"]) == ([[2, 3], [3]], False, True)


def test_the_profiler_accounts_for_each_layer():
    x = np.ones(11, "float32")
    with ricci.Profiler() as profiler:
        for _ in range(5):
            ricci.ops.relu(x)
    ricci.ops.relu(x)
    layers = profiler.layers
    counts = {"python": 5, "dispatch": 5, "lookup": 5, "prepare": 1, "invoke": 5, "launch": 5}
    assert {name: layer.count for name, layer in layers.items()} == counts
    assert sum(layer.self_seconds for layer in layers.values()) == pytest.approx(layers["python"].inclusive_seconds)
    assert "dispatch" in str(profiler)
