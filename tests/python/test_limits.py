"""Programs that are far larger than usual, in a process that may take 1 GiB."""

import json
import os
import subprocess
import sys

import pytest

CAPPED = """
import json, resource, sys, time, ricci
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
for path in sys.argv[1:]:
    start, outcome = time.process_time(), "accepted"
    try:
        ricci.load(path).f.show("source", ricci.Spec([4096]), target="cuda:sm_90")
    except ricci.Error as error:
        outcome = str(error)
    print(json.dumps([outcome, time.process_time() - start]))
"""


def attempt(*paths):
    """What came of each program, and the processor's seconds."""
    environment = os.environ | {"RICCI_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True, env=environment, timeout=300)
    return list(map(json.loads, printed.splitlines()))


def saved(path, body):
    path.write_text(f"def f(float(N) X) -> (Y) {{ {body} }}")
    return path


PAST_A_LIMIT = {
    "nested at most 200 deep": "Y(i) = " + "(" * 400_000,
    "at most 1000 operations deep": "Y(i) = X(i)" + "+1" * 400_000,
    "at most 4096 statements": "Y() = 1;" * 100_000,
    "the limit is 16": f"Y({','.join(f'i{k}' for k in range(17))}) = 1",
}


def test_past_a_limit_the_refusal_is_quick_and_clear(tmp_path):
    weights = tmp_path / "weights.bin"
    with weights.open("wb") as file:
        file.truncate(2**32)
    paths = [saved(tmp_path / f"{number}.tc", body) for number, body in enumerate(PAST_A_LIMIT.values())]
    for (outcome, seconds), words in zip(attempt(*paths, weights), [*PAST_A_LIMIT, "at most 1048576"], strict=True):
        assert words in outcome
        assert len(outcome) < 1000
        assert seconds < 3


def chain(step):
    return lambda count: " ".join(
        ["T0(i) = X(i)", *(step.format(old=f"T{k}", new=f"T{k + 1}") for k in range(count)), f"Y(i) = T{count}(i)"]
    )


def lets(start, step, result):
    return lambda count: ", ".join(
        [f"Y(i) = {result.format(f'v{count}')} where i in 0:N, v0 = {start}"]
        + [f"v{k + 1} = {step.format(f'v{k}')}" for k in range(count)]
    )


# Written out in full, each of these would double at every step.
DOUBLING = {
    "lets": lets("X(i)", "{0} * {0} + 1", "{0}"),
    "subscripts": lets("i", "({0} / 2 + 3 * {0}) % N", "X({0})"),
    "temporaries": chain("{new}(i) = {old}(i) * {old}(i) + 1"),
    "stencils": chain("{new}(i) = {old}(i) + {old}(i + 1)"),
    "sums": chain("{new}_sum() +=! {old}(i)  {new}(i) = {old}(i) / {new}_sum()"),
}


@pytest.mark.parametrize("program", DOUBLING.values(), ids=DOUBLING)
def test_ten_times_the_program_takes_about_ten_times_as_long(tmp_path, program):
    usual, large = attempt(saved(tmp_path / "usual.tc", program(10)), saved(tmp_path / "large.tc", program(100)))
    assert usual[0] == large[0] == "accepted"
    assert large[1] < 1 + 30 * usual[1]
