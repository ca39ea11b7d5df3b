"""Lesson 1: write a formula, and call it."""

import numpy as np

import ricci

# The signature names the sizes. An index that is absent on the left is reduced, and `+=!` starts the sum from zero.
ops = ricci.define("""
def blur(float(H,W) Image, float(R,S) Weight) -> (Out) {
  Total() +=! Weight(r,s)
  Out(y,x) +=! Image(y + r, x + s) * Weight(r,s) / Total()
}""")

image = np.arange(30, dtype=np.float32).reshape(5, 6)
weight = np.ones((3, 3), np.float32)

# Nothing says how far y and x go: they go as far as the reads allow.
print(ops.blur.infer(image, weight))

# The first call compiles a kernel for these shapes. Later ones, in any process, find it in the cache.
blurred = ops.blur(image, weight)
print(blurred)
np.testing.assert_allclose(blurred, image[1:-1, 1:-1], rtol=1e-6)

# Views are read where they lie, and `out` saves the allocation.
ops.blur(image[::-1], weight, out=blurred)
np.testing.assert_allclose(blurred, image[-2:0:-1, 1:-1], rtol=1e-6)

# A mistake is explained in terms of the formula.
try:
    ops.blur(image.astype(np.float64), weight)
except ricci.Error as error:
    print(error)
