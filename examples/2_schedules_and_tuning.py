"""Lesson 2: look at the schedule that Ricci chose, measure others, and keep the best."""

from pathlib import Path

import numpy as np

import ricci

matmul = ricci.load(Path(__file__).with_name("operators.tc")).matmul
a, b = np.random.default_rng(0).standard_normal((2, 300, 300), np.float32)

# A cost model picks the first schedule, without measuring anything.
first = matmul.compile(a, b)
print(first.explain())

# Tuning compiles many candidates, checks each one's results and times it. Plain calls then use the winner.
tuned = matmul.tune(a, b, seconds=2)
print(f"before: {1e6 * first.profile(a, b).seconds:.0f} us, after: {1e6 * tuned.profile(a, b).seconds:.0f} us")
np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-3)

# A schedule is text, to be read, edited or kept beside the program.
print(tuned.schedule)
assert matmul.compile(a, b, schedule=tuned.schedule).source == tuned.source

# Specs stand for tensors, so any machine can show what an H100 would run.
spec = ricci.Spec((4096, 4096), "float32")
print(matmul.show("schedule", spec, spec, target="cuda:sm_90"))
