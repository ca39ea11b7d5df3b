"""The gradient of a scattered extreme, whose kernels may each sum in another order."""

import numpy as np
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
