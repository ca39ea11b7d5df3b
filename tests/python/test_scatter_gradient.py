"""The gradient of a scattered extreme, whose kernels may each sum in another order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ricci

SOURCE = """def f(float(N,K) X, float(M,K) W, int(N,M) Bin) -> (Y) {
  S(n,m) +=! X(n,k) * W(m,k)
  Y(b) = -1e30 where b in 0:16
  Y(Bin(n,m)) max= S(n,m)
}"""


def test_each_bin_passes_its_gradient_to_its_largest_sum():
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2000, 4), np.float32), random.standard_normal((1000, 4), np.float32)
    bins = random.integers(0, 16, (2000, 1000), np.int32)
    scores = x @ w.T
    expected = np.zeros_like(w)
    for each in range(16):
        n, m = np.unravel_index(np.where(bins == each, scores, -np.inf).argmax(), scores.shape)
        expected[m] += x[n]
    backward = ricci.define(SOURCE).f.gradient("W")
    assert_allclose(backward(x, w, bins, np.ones(16, np.float32)), expected, atol=1e-5)


def test_a_box_as_large_as_a_product_of_dynamic_sizes_is_refused():
    backward = ricci.define("""def f(float(I,L,K) X, float(4) W, int32(I) At) -> (float(I,L,K) T) {
      Total() +=! W(w)
      T(At(i),l,k) max=! Total() * X(i,l,k)
    }""").f.gradient("X")
    cube = ricci.Spec((17, 17, 17), "float32", dynamic=(0, 1, 2))
    inputs = cube, ricci.Spec((4,), "float32"), ricci.Spec((17,), "int32", dynamic=(0,)), cube
    earlier, _ = backward.show("schedule", *inputs, target="cuda:sm_90").split("kernel dX")
    schedule = earlier + "kernel dX\n axis i0: vector 18\n axis i1: lane 2\n shared T_values"
    with pytest.raises(ricci.Error, match="the box of T_values needs more"):
        backward.show("plan", *inputs, target="cuda:sm_90", schedule=schedule)
