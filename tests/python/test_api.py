"""The Python API, on NumPy arrays."""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from foreign import Foreign
from machine import SHARED, bfloat16, f32, same

import ricci

SCALE = "def scale<T>(T(N) X, T factor) -> (Y) { Y(i) = X(i) * factor }"
DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"


@pytest.fixture
def ops():
    return ricci.define(SHARED + SCALE)


def test_a_module_names_its_defs(ops):
    assert ops.mm is ops["mm"]
    assert [function.name for function in ops][:2] == ["copy", "sum"]
    assert (ops.mm.input_names, ops.mm.output_names) == (["A", "B"], ["C"])
    assert not hasattr(ops, "matmul")
    with pytest.raises(ricci.Error, match="no def called matmul; there are copy, sum"):
        ops["matmul"]


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_every_element_type_goes_in_and_comes_out(ops, dtype):
    values = np.array([1, 0, 1], dtype)
    result = ops.copy(values)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, values, strict=True)


def test_several_results_are_a_tuple_and_out_is_returned(ops):
    p, top, total = ops.soft(f32([1, 1]), 2)
    assert (p.tolist(), top.shape, top, total) == ([0.5, 0.5], (), 2, 2)
    out = p, top, total
    assert ops.soft(f32([3, 3]), 2, out=out) is out
    assert top == 6


def test_views_are_read_in_place(ops):
    a = np.arange(24, dtype=np.float32).reshape(4, 6)
    for view in a.T, a[::-1, ::2], np.broadcast_to(a[0], (3, 6)), np.asfortranarray(a):
        same(ops.rows(view), view.sum(1))


def test_an_array_that_is_not_aligned_to_its_elements(ops):
    buffer = np.zeros(4 * 100 + 1, np.uint8)
    odd = buffer[1:].view(np.float32)
    odd[:] = 1
    assert ops.sum(odd) == 100


@pytest.mark.parametrize("factor", [2, 2.0, np.float32(2), np.int8(2), bfloat16(2), f32(2)])
def test_a_scalar_is_any_kind_of_number(ops, factor):
    same(ops.scale(f32([1, 2]), factor), [2, 4])


def test_a_scalar_keeps_all_64_bits(ops):
    assert ops.scale(np.ones(1, np.uint64), 2**64 - 1) == 2**64 - 1
    assert ops.scale(np.ones(1, np.int64), -(2**63)) == -(2**63)
    with pytest.raises(ricci.Error, match="factor does not fit in 64 bits"):
        ops.scale(np.ones(1, np.int64), 2**64)


def test_a_new_scalar_causes_no_compile(ops):
    assert [ops.scale(f32([1]), factor)[0] for factor in (1.0, 2.0, 3)] == [1, 2, 3]
    assert ops.scale.compile_count == 1


def test_a_call_on_numbers_alone_gives_numpy():
    same(ricci.define("def iota(int n) -> (Y) { Y(i) = i where i in 0:n }").iota(3), [0, 1, 2])


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ([1.0], "A must be a tensor or a number, but is a list"),
        (None, "A must be a tensor or a number"),
        (np.ma.masked_array(f32([1]), True), "MaskedArray"),
        (np.ones(2, ">f4"), "A has elements of type >f4"),
        (np.ones(2, np.complex64), "A has elements of type complex64"),
        (np.ones(2, np.longdouble), r"\bA\b"),
        (np.array(["a"]), "A has elements of type <U1"),
        (np.zeros(2, "V0"), "A has elements of type"),
        (np.ones(2, "u1,f4")["f1"], "A has a stride of 5 bytes"),
        (ricci.Spec([2]), r"\bA\b"),
        (1.0, r"\bA\b"),
    ],
)
def test_a_bad_argument_is_named(ops, argument, words):
    with pytest.raises(ricci.Error, match=words):
        ops.sum(argument)


def test_the_number_of_arguments_is_checked(ops):
    a = np.ones((2, 2), np.float32)
    for inputs, out in ((a,), None), ((a, a, a), None), ((a, a), (a.copy(), a.copy())), ((a, a), ()):
        with pytest.raises(ricci.Error, match="mm"):
            ops.mm(*inputs, out=out)


def test_out_is_the_only_keyword(ops):
    with pytest.raises(TypeError, match="no keyword but out, and was given into"):
        ops.copy(f32([1]), into=f32([0]))


def test_a_call_keeps_no_reference(ops):
    a, out = f32([1, 2]), f32([0, 0])
    before = sys.getrefcount(a), sys.getrefcount(out)
    ops.copy(a, out=out)
    ops.copy(a)
    assert (sys.getrefcount(a), sys.getrefcount(out)) == before


def test_running_out_of_memory_can_be_caught(ops):
    with pytest.raises((MemoryError, ricci.Error)):
        ops.copy(np.broadcast_to(f32(1), 2**45))
    assert ops.copy(f32([1])) == 1


def test_a_tensor_of_an_unknown_kind_gives_numpy(ops):
    a = f32([1, 2, 3])
    same(ops.copy(Foreign(a.ctypes.data, [3], a.dtype)), a)


def test_a_negative_stride_that_was_divided_as_unsigned(ops):
    a = f32([1, 2, 3])
    same(ops.copy(Foreign(a[2:].ctypes.data, [2], a.dtype, [(2**64 - 8) // 4])), [3, 1])


def test_a_producer_without_dlpack_versions(ops):
    class Old:
        def __dlpack__(self, stream=None):
            return f32([1, 2]).__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    assert ops.sum(Old()) == 3


def test_a_type_with_the_exchange_api_allocates_its_own_results(ops):
    tvm_ffi = pytest.importorskip("tvm_ffi")
    result = ops.copy(tvm_ffi.from_dlpack(f32([1, 2])))
    same(np.from_dlpack(result), [1, 2])


def test_specs_are_values():
    spec = ricci.Spec([2, 3], np.float16, dynamic=[0])
    assert repr(spec) == "Spec((2, 3), 'float16', dynamic=(0,))"
    assert {spec} == {ricci.Spec((2, 3), "half", dynamic=(0,)), pickle.loads(pickle.dumps(spec))}
    with pytest.raises(ricci.Error, match="complex64 is not an element type"):
        ricci.Spec([1], "complex64")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (ricci.Spec([-1]), r"float\(-1\)"),
        (ricci.Spec([4], strides=[1, 1]), "2 strides"),
        (ricci.Spec([4], alignment=0), "alignment"),
        (ricci.Spec([4], dynamic=[1]), r"\bA\b"),
        (ricci.Spec([4], dynamic=[-1]), r"\bA\b"),
    ],
)
def test_a_meaningless_spec_is_refused(ops, spec, words):
    with pytest.raises(ricci.Error, match=words):
        ops.sum.compile(spec)


def test_infer_takes_tensors_and_specs(ops):
    assert ops.mm.infer(np.ones((2, 3), np.float32), ricci.Spec([3, 5])) == [ricci.Spec([2, 5], "float32")]


def test_an_executor_runs_what_it_was_compiled_for(ops):
    a = np.ones((5, 7), np.float32)
    executor = ops.rows.compile(ricci.Spec(a.shape))
    same(executor(a), [7] * 5)
    assert executor.kernels[0].name in executor.source
    assert executor.explain()
    assert executor.profile(a).seconds > 0
    with pytest.raises(ricci.Error, match=r"\bA\b"):
        executor(a[:4])


def test_one_executor_serves_a_dynamic_axis(ops):
    executor = ops.rows.compile(ricci.Spec([64, 7], dynamic=[0]))
    for rows in 3, 64, 131:
        same(executor(np.ones((rows, 7), np.float32)), [7] * rows)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_a_schedule_gives_its_source_again(ops, target):
    specs = ricci.Spec([65, 33]), ricci.Spec([33, 17])
    first = ops.mm.compile(*specs, target=target)
    assert ops.mm.compile(*specs, schedule=first.schedule, target=target).source == first.source
    assert ops.mm.show("source", *specs, target=target) == first.source


def test_the_interpreter_is_at_hand(ops):
    same(ops.rows.interpret(f32([[1, 2], [3, 4]])), [3, 7])


def test_an_error_points_into_the_source():
    with pytest.raises(ricci.Error, match=r"(?s):2:12.*Z.*Y\(i\) = Z\(i\)"):
        ricci.define("def f(float(N) X) -> (Y) {\n    Y(i) = Z(i)\n}")
    with pytest.raises(ricci.Error, match='not "quick"'):
        ricci.define(SCALE, precision="quick")
    with pytest.raises(ricci.Error, match="load reads a file"):
        ricci.define(Path("ops.tc"))


@pytest.mark.parametrize("no", [False, np.False_])
def test_tuning_reports_and_can_be_stopped(ops, no):
    a = np.ones((67, 67), np.float32)
    seen = []
    start = time.perf_counter()
    executor = ops.mm.tune(a, a, seconds=60, on_progress=lambda progress: seen.append(progress) or no)
    assert time.perf_counter() - start < 30
    assert seen
    same(executor(a, a), np.full((67, 67), 67))


def test_plain_calls_use_what_was_tuned_for_a_dynamic_size():
    source = "def f(float(M,K) A, float s, int32 w) -> (S) { S(m) +=! A(m,k) * s where k in 0:w }"
    spec = ricci.Spec((50, 7), strides=(9, 1), dynamic=[0])
    ricci.define(source).f.tune(spec, 2.0, 3, seconds=60, on_progress=lambda at: at.measured < 2)
    function, a = ricci.define(source).f, np.ones((90, 9), np.float32)[:, :7]
    for rows in 90, 3, 20:
        same(function(a[:rows], 2.0, 3), [6] * rows)
    same(function(a, 2.0, 3, out=np.empty(90, np.float32)), [6] * 90)
    assert function.compile_count == 1
    same(function(a, 2.0, 4), [8] * 90)
    same(function(a.copy(), 2.0, 3), [6] * 90)
    assert function.compile_count == 3


def test_rows_that_keep_growing_stay_right_and_need_few_compiles(ops):
    for count in [*range(1, 20), 64, 65, 256, 1000, 40_000, 70_000, 5]:
        np.testing.assert_allclose(ops.soft(np.ones(count, np.float32), 1.0)[0], np.full(count, 1 / count), rtol=1e-5)
    assert ops.soft.compile_count <= 12


def test_an_interrupt_ends_tuning_and_leaves_the_function_working(ops):
    def interrupt(progress):
        raise KeyboardInterrupt

    a = np.ones((33, 7), np.float32)
    with pytest.raises(KeyboardInterrupt):
        ops.mm.tune(a, a.T, seconds=60, on_progress=interrupt)
    same(ops.mm(a, a.T), np.full((33, 33), 7))
