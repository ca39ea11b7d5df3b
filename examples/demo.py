"""Compiles a nearest-neighbour search for the GPU, or else for the CPU, then checks it and times it."""

import time
from pathlib import Path

import numpy as np

import ricci

POINTS = 16384
CHECKED = 256

nearest = ricci.load(Path(__file__).with_name("operators.tc")).nearest
x, y = np.random.default_rng(0).standard_normal((2, POINTS, 3), np.float32)
inputs = x, y
if ricci.gpu_count():
    import cupy

    inputs = cupy.asarray(x), cupy.asarray(y)

start = time.perf_counter()
executor = nearest.compile(*inputs)
print(f"Compiled `nearest` for {executor.target} in {time.perf_counter() - start:.2f} s, with this schedule:\n")
print(executor.schedule)

distances, indices = (np.array(result.tolist())[:CHECKED] for result in executor(*inputs))
squares = ((x[:CHECKED, None].astype(np.float64) - y) ** 2).sum(-1)
np.testing.assert_allclose(distances, squares.min(1), rtol=1e-5)
np.testing.assert_allclose(squares[range(CHECKED), indices], squares.min(1), rtol=1e-5)
print(f"The first {CHECKED} results agree with NumPy.")
print(f"{POINTS} points against {POINTS} take {1e3 * executor.profile(*inputs).seconds:.3f} ms.")
