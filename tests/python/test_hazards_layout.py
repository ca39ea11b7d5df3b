"""Strides, alignment, index width, empty shapes, bounds and aliasing."""

import numpy as np
import pytest
import torch
from foreign import Foreign
from machine import f32, i32, same, view

import ricci


def test_a_misaligned_pointer_does_not_reuse_wide_loads(run):
    buffer = np.arange(1025, dtype=np.float32)
    assert run("sum", buffer[:-1]) == 523776
    assert run("sum", buffer[1:]) == 524800


def test_an_aligned_base_does_not_align_each_row(run):
    same(run("rows", view(np.arange(36, dtype=np.float16), (4, 8), (9, 1))), [28, 100, 172, 244])


def test_reversed_rows(run):
    a = view(np.arange(12, dtype=np.float32), (3, 4), (4, -1), start=3)
    same(run("mm", a, f32([[1], [10], [100], [1000]])), [[123], [4567], [9011]])


def test_one_shape_at_many_strides(run):
    buffer = np.arange(1, 13, dtype=np.float32)
    sums = {(4, 1): [10, 26, 42], (0, 1): [10, 10, 10], (1, 0): [4, 8, 12], (1, 1): [10, 14, 18], (1, 3): [22, 26, 30]}
    for strides, expected in sums.items():
        same(run("rows", view(buffer, (3, 4), strides)), expected)


def test_null_strides_a_byte_offset_and_a_meaningless_stride(run):
    buffer = torch.arange(8.0, device=run.device)
    out = torch.full((2,), -1.0, device=run.device)
    run.call("rows", Foreign(buffer.data_ptr(), (2, 3), "float32", device=run.device, byte_offset=8), out=out)
    assert out.tolist() == [9, 18]
    run.call("rows", Foreign(buffer.data_ptr(), (1, 4), "float32", (999, 1), device=run.device), out=out[:1])
    assert out.tolist() == [6, 18]


def test_outputs_may_step_but_not_overlap_themselves_or_be_read_only(run):
    buffer = np.full(6, 9, np.float32)
    run.refuses(r"\bB\b", "copy", f32([1, 2, 3]), out=view(buffer, (3,), (0,)))
    frozen = buffer[:3]
    frozen.flags.writeable = False
    run.refuses("B is read-only", "copy", f32([1, 2, 3]), out=frozen)
    run("copy", f32([1, 2, 3]), out=buffer[::2])
    same(buffer, [1, 9, 2, 9, 3, 9])


def test_a_reduction_longer_than_int32(run):
    assert run("sum", view(np.ones(1, np.int64), (2**31 + 7,), (0,))) == 2147483655


def test_index_width_follows_the_span_of_addresses(run):
    dense = torch.tensor([[1, 2], [3, 4], [5, 6]], dtype=torch.uint8, device=run.device)
    spread = torch.empty(2147483666, dtype=torch.uint8, device=run.device).as_strided((3, 2), (2**30 + 8, 1))
    assert run.call("rows", dense).tolist() == [3, 7, 11]
    assert run.call("rows", spread.copy_(dense)).tolist() == [3, 7, 11]


def test_an_int32_subscript_reaches_past_int32_offsets(run):
    table = torch.from_numpy(np.zeros((70000, 32768), np.uint8)).to(run.device)
    table[-1] = 7
    row = run.call("take", table, torch.tensor([69999], dtype=torch.int32, device=run.device))
    assert row.tolist() == [[7] * 32768]


def test_a_batch_past_the_limit_of_grid_y(run):
    scales = np.arange(70001, dtype=np.float32)[:, None, None]
    b = np.tile(f32([[1, 2], [3, 4]]), (70001, 1, 1))
    program = "def bmm(float(L,M,K) A, float(L,K,N) B) -> (C) { C(b,m,n) +=! A(b,m,k) * B(b,k,n) }"
    same(run(program, scales * np.eye(2, dtype=np.float32), b), scales * b)


def test_products_of_empty_matrices(run):
    same(run("mm", np.ones((2, 0), np.float32), np.ones((0, 3), np.float32)), np.zeros((2, 3)))
    assert run("mm", np.ones((0, 4), np.float32), np.ones((4, 3), np.float32)).shape == (0, 3)


def test_an_empty_reduction_gives_its_identity(run):
    assert [run(name, f32([])) for name in ("sum", "product", "top", "bottom")] == [0, 1, -np.inf, np.inf]


def test_arguments_that_do_not_fit_the_signature_are_refused(run):
    a, b, out = np.ones((2, 3), np.float32), np.ones((3, 2), np.float32), np.zeros((2, 2), np.float32)
    run.refuses(r"(?s)K.*3.*4", "mm", a, np.ones((4, 2), np.float32), out=out)
    run.refuses(r"(?s)K.*3.*1", "mm", a, np.ones((1, 2), np.float32), out=out)
    run.refuses(r"\bA\b", "mm", a[None], b, out=out)
    run.refuses(r"(?s)\bA\b.*double", "mm", a.astype(np.float64), b, out=out)
    run.refuses(r"\bC\b", "mm", a, b, out=np.zeros((2, 3), np.float32))
    same(run("mm", a, b, out=out), np.full((2, 2), 3))


@pytest.mark.gpu
def test_tensors_on_two_devices_are_refused():
    add = ricci.define("def add(float(N) A, float(N) B) -> (C) { C(i) = A(i) + B(i) }").add
    with pytest.raises(ricci.Error, match=r"\bB\b"):
        add(torch.ones(2), torch.ones(2, device="cuda"))


@pytest.mark.parametrize(
    ("value", "expected"), [("A(i+3)", [4, 5]), ("A(2*i)", [1, 3, 5]), ("A(2*i) + A(2*i+1)", [3, 7])]
)
def test_ranges_are_as_large_as_the_reads_allow(run, value, expected):
    same(run(f"def f(float(N) A) -> (B) {{ B(i) = {value} }}", f32([1, 2, 3, 4, 5])), expected)


def test_a_window_may_fit_no_times_but_not_fewer(run):
    program = "def f(float(N) A, float(K) F) -> (B) { B(i) +=! A(i+k) * F(k) }"
    same(run(program, f32([1, 2, 3, 4, 5]), f32([1, 10])), [21, 32, 43, 54])
    run.refuses(r"\bi\b", program, f32([1, 2]), f32([1] * 5))
    assert run(program, f32([1] * 4), f32([1] * 5)).shape == (0,)


def test_a_read_that_the_shapes_put_out_of_range_is_refused(run):
    program = "def f(float(I) A, float(J) B, float(K) C) -> (O) { O(i,j) = A(i) * B(j) * C(i+j) }"
    run.refuses(r"\bC\b", program, f32([1] * 3), f32([1] * 3), f32([1] * 4))


@pytest.mark.parametrize("count", [1, 31, 33, 1025])
def test_spare_lanes_hold_the_identity(run, count):
    assert run("top", np.full(count, -5, np.float32)) == -5
    assert run("def f(float(N) A) -> (S) { S() +=! exp(A(i)) }", np.zeros(count, np.float32)) == count
    assert run("product", np.ones(count, np.float32)) == 1


@pytest.mark.parametrize("row", [3, -1])
def test_a_subscript_out_of_range_names_its_tensor(run, row):
    table = f32([[1], [2], [3]])
    run.refuses(r"\bT\b", "take", table, i32([row]))
    same(run("take", table, i32([2])), [[3]])


def test_an_arm_that_is_not_chosen_is_not_read(run):
    same(run("def f(float(N) A) -> (B) { B(i) = i > 0 ? A(i-1) : 0 where i in 0:N }", f32([5, 6, 7])), [0, 5, 6])


def test_an_output_that_overlaps_an_input_sees_its_old_values(run):
    a = f32([[1, 2], [3, 4]])
    same(run("mm", a, a, out=a), [[7, 10], [15, 22]])
    buffer = np.arange(2**20 + 1, dtype=np.int32)
    run("copy", buffer[:-1], out=buffer[1:])
    same(buffer, [0, *range(2**20)])


@pytest.mark.parametrize("count", [37, 2**20 + 3])
def test_an_output_may_be_an_input_itself(run, count):
    start = np.arange(count, dtype=np.int32)
    for formula, expected in [
        ("B(i) = 2 * A(i) + 1", 2 * start + 1),
        ("T(i) = A(i) + 1   B(i) = T(N - 1 - i) where i in 0:N", start[::-1] + 1),
        ("Top() max=! A(i)   B(i) = Top() - A(i)", start[::-1]),
    ]:
        a = start.copy()
        same(run(f"def f(int32(N) A) -> (B) {{ {formula} }}", a, out=a), expected)


def test_a_statement_sees_tensors_as_they_were_before_it(run):
    a = np.arange(1, 2**20 + 1, dtype=np.float32)
    t, u = run("def f(float(N) A) -> (T, U) { T(i) = A(i)   U(i) = T(N-1-i)   T(i) = 0 where i in 0:N }", a)
    same(u, a[::-1])
    same(t, np.zeros_like(a))

    transpose = "def f(float(M,N) A) -> (T) { T(i,j) = A(i,j)   T(i,j) = T(j,i) }"
    same(run(transpose, a.reshape(1024, 1024)), a.reshape(1024, 1024).T)
    run.refuses(r"\bT\b", transpose, a.reshape(512, 2048))


def test_colliding_scatters_all_count(run):
    program = "def f(float(N) A, int32(N) I) -> (float(4) H) { H(I(i)) +=! A(i) }"
    same(run(program, np.ones(100000, np.float32), np.arange(100000, dtype=np.int32) % 3), [33334, 33333, 33333, 0])


def test_tuning_does_not_fold_into_the_callers_output(run):
    a, b = f32([1, 2]), f32([10, 20])
    program = "def f(float(N) A) -> (B) { B(i) += A(i) }"
    same(run(program, a, out=b), [11, 22])
    same(run(program, a, out=b), [12, 24])
    same(a, [1, 2])
