"""NaN, infinity, precision, integers, and text that passes through generated source."""

import contextlib
import re

import numpy as np
import pytest
from machine import Machine, bfloat16, f32, i32, same
from numpy import inf, nan
from numpy.testing import assert_allclose

import ricci


def mapping(value, dtype="float"):
    return f"def f({dtype}(N) A) -> (B) {{ B(i) = {value} }}"


@pytest.mark.parametrize("name", ["top", "bottom"])
def test_an_extreme_propagates_nan(run, name):
    for position in 0, 31, 32, 999:
        a = np.ones(1000, np.float32)
        a[position] = nan
        assert np.isnan(run(name, a)), position


@pytest.mark.parametrize("exponent", [1, 2, 3, 12, -1, -6, 13, 0.5, -0.5, 1.5, -1.5, 2.5, 0.7])
def test_a_constant_power_is_that_of_c(run, exponent):
    a = f32([0, -0.0, 1, -1, 0.3, -2.5, 77, 1e-40, 1e30, -1e30, inf, -inf, nan])
    with np.errstate(all="ignore"):
        expected = np.power(a.astype(float), np.full(len(a), float(exponent))).astype(np.float32)
    assert_allclose(run(mapping(f"pow(A(i), {exponent})"), a), expected, rtol=2e-6, atol=3e-45)


def test_an_extreme_starts_beyond_every_value(run):
    assert run("top", f32([-inf, -inf])) == -inf
    assert run("top", np.array([-7, -3])) == -3
    assert run("bottom", np.array([2**40, 2**41])) == 1099511627776


def test_the_first_index_wins_and_nan_is_largest(run):
    program = "def f(float(N) A) -> (I) { I() argmax=! A(i) }"
    inputs = [2, 9, 9, 1], [1, nan, 5, nan], [-inf, -inf], [3] * 100000
    assert [run(program, f32(values)) for values in inputs] == [1, 1, 0, 0]


def test_softmax_survives_blocks_of_minus_infinity(run):
    assert np.isnan(run("soft", f32([-inf] * 3), 1.0)[0]).all()
    assert_allclose(run("soft", f32([-inf] * 4096 + [0, 0]), 1.0)[0], [0] * 4096 + [0.5, 0.5], rtol=2e-6)


def test_logsumexp_neither_overflows_nor_underflows(run):
    program = "def f(float(N) A) -> (L) { L() logsumexp=! A(i) }"
    results = [run(program, f32(values)) for values in ([-inf, -inf], [1000, 1000], [inf, 0])]
    assert_allclose(results, [-inf, 1000.6932, inf], rtol=0, atol=1e-4)
    product = "def f(float(M,K) A, float(K,N) B) -> (C) { C(m,n) logsumexp=! A(m,k) + B(k,n) }"
    assert_allclose(run(product, f32([[0, -200]]), f32([[-200], [0]])), [[-199.30685]], rtol=0, atol=1e-4)


def test_algebra_keeps_nan_and_a_select_is_no_multiplication(run):
    same(run(mapping("A(i) * 0"), f32([inf, nan, 1])), [nan, nan, 0])
    same(run(mapping("A(i) - A(i)"), f32([inf, nan, 1])), [nan, nan, 0])
    same(run(mapping("A(i) > 0 ? log(A(i)) : 0"), f32([-1, 0, 1])), [0, 0, 0])


def test_a_recomputed_product_rounds_the_same_way(run):
    assert_allclose(run("soft", f32([3e14, 1e14]), 0.3)[0], [1, 0], rtol=2e-6)


def test_squares_of_differences_are_not_expanded(run):
    moments = """def f(float(N) A) -> (Mean, Var) {
      Mean() +=! A(i) / N
      Var() +=! (A(i) - Mean()) * (A(i) - Mean()) / N
    }"""
    assert_allclose(run(moments, f32([10001, 10002, 10003, 10004])), [10002.5, 1.25], rtol=2e-6)
    distance = "def f(float(M,D) X, float(N,D) Y) -> (S) { S(m,n) +=! (X(m,d) - Y(n,d)) * (X(m,d) - Y(n,d)) }"
    assert_allclose(run(distance, f32([[4096.5]]), f32([[4096.25]])), [[0.0625]], rtol=2e-6)


def test_16_bit_sums_accumulate_in_float(run):
    assert run("sum", np.ones(3000, np.float16)) == 3000
    assert run("sum", np.ones(1000, bfloat16)) == 1000
    assert run("sum", np.array([40000, 40000, -40000], np.float16)) == 40000


def test_a_long_sum_does_not_stall(run):
    assert run("sum", np.ones(2**25, np.float32)) == 33554432


def test_float_products_keep_every_bit(run):
    a = np.full((128, 128), 1 + 2**-12, np.float32)
    assert_allclose(run("mm", a, np.eye(128, dtype=np.float32)), a, rtol=2e-6)


def test_subnormals_survive_in_the_kernel_and_in_the_host(run):
    assert float(run(mapping("A(i) * 0.5"), f32([2**-140]))[0]) == 2**-141
    assert float((f32([2**-140]) * np.float32(0.5))[0]) == 2**-141


DIVIDE = "def f<T>(T(N) A, T(N) B) -> (Q, R) { Q(i) = A(i) / B(i)   R(i) = A(i) % B(i) }"


def test_integer_division_rounds_down(run):
    quotients, remainders = run(DIVIDE, i32([-7, 7, -7, 7]), i32([2, -2, -2, 2]))
    same(quotients, [-4, -4, 3, 3])
    same(remainders, [1, -1, -1, 1])
    for operator, expected in ("/", quotients), ("%", remainders):
        literals = "i == 0 ? -7 @ 2 : i == 1 ? 7 @ -2 : i == 2 ? -7 @ -2 : 7 @ 2 where i in 0:N".replace("@", operator)
        same(run(mapping(literals), f32([0] * 4)), expected)
    same(run(mapping("A((i-1) % N) where i in 0:N"), f32([10, 20, 30, 40])), [40, 10, 20, 30])


def test_integer_corner_cases_do_not_trap(run):
    quotients, remainders = run(DIVIDE, i32([5, -(2**31)]), i32([0, -1]))
    same(quotients, [0, -(2**31)])
    same(remainders, [0, 0])
    same(run(DIVIDE, np.array([27021597764222979]), np.array([3]))[0], [9007199254740993])
    total = run("sum", np.ones(300, np.uint8))
    assert (total, total.dtype) == (300, np.int32)


def test_names_may_be_the_back_ends_keywords(run):
    program = "def main(float(NULL) class, float(NULL) threadIdx) -> (new) { new(for) = class(for) + threadIdx(for) }"
    same(run(program, f32([1, 2]), f32([10, 20])), [11, 22])


def test_names_may_be_those_that_the_generator_emits(device):
    run = Machine(device, tunes=False)
    template = "def {}(float({}) {}, float({}) {}) -> ({}) {{ {}({}) = {}({}) + {}({}) }}"

    def program(name, size, a, b, c, i):
        return template.format(name, size, a, size, b, c, c, i, a, i, b, i)

    plain = run.function(program("f", "N", "A", "B", "C", "i"))
    source = plain.compile(ricci.Spec([2]), ricci.Spec([2]), target=device).source
    accepted = []
    for word in dict.fromkeys(re.findall(r"\b[A-Za-z_]\w+", source)):
        with contextlib.suppress(ricci.Error):  # The language has keywords of its own.
            ricci.define(program("f", "N", word, "B", "C", "i"))
            accepted.append(word)
    assert len(accepted) >= 6
    for start in range(0, min(len(accepted) - 5, 36), 6):
        same(run(program(*accepted[start : start + 6]), f32([1, 2]), f32([10, 20])), [11, 22])


def test_operator_precedence_survives_printing(run):
    program = """def f(float a, float b, float c) -> (W, X, Y, Z) {
      W() = a - (b - c)   X() = a / (b * c)   Y() = a - -b   Z() = (a > b ? b : c) + 1
    }"""
    assert_allclose(run(program, f32(8), f32(4), f32(2)), [6, 1, 12, 5], rtol=2e-6)


def test_literals_keep_every_digit(run):
    assert run(mapping("A(i) * 1.0000001"), f32([1])).view(np.uint32) == 0x3F800001
    assert run(mapping("A(i) * 0.1", "double"), np.array([3.0])) == 0.30000000000000004


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("def f(float(M,K) A) -> (S) { S(m) = A(m,k) }", r"\bk\b"),
        ("def f(float(M,K) A) -> (B) { B(i) = 1 }", r"\bi\b"),
        ("def f(float(M,K) A) -> (B, Lost) { B(m,k) = A(m,k) }", "Lost"),
    ],
)
def test_a_meaningless_program_is_refused_in_the_users_terms(program, words):
    with pytest.raises(ricci.Error, match=words) as refusal:
        ricci.define(program).f(f32([[1]]))
    assert program in str(refusal.value)


def test_functions_that_look_alike_do_not_share_kernels(run):
    assert run(mapping("A(i) * 2"), f32([1])) == 2
    assert run(mapping("A(i) * 3"), f32([1])) == 3
    divide = "def f(float(N) A, float s) -> (B) { B(i) = A(i) / s }"
    assert [run(divide, f32([1]), zero) for zero in (0.0, -0.0)] == [inf, -inf]
    assert [run("sum", np.array([1, 2], dtype)) for dtype in (np.float16, bfloat16)] == [3, 3]


@pytest.mark.parametrize("negated", ["-{}", "0 - {}", "{} * -1"])
def test_nested_integer_extremes_keep_their_negations(run, negated):
    a, b, c, d = (negated.format(f"X(i,{column})") for column in range(4))
    program = f"def f(int32(N,K) X) -> (Y, A) {{ A(i) = {a}  Y(i) = max(max(max({a}, {b}), {c}), {d}) }}"
    x = i32([[4, 1, 2, 3], [1, 4, 2, 3], [4, 2, 1, 3], [4, 3, 2, 1]])
    same(run(program, x)[0], [-1] * 4)
