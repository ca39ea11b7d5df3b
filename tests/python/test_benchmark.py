"""The benchmark catches wrong results, survives its workers, and sums up rightly."""

import json
import subprocess
import sys

import pytest
import torch

from ricci._gradients import as_tuple
from ricci.bench import frameworks
from ricci.bench.check import Problem
from ricci.bench.report import recorded_peers, report
from ricci.bench.timing import covered
from ricci.bench.workload import load_workloads, select

WORKLOADS = load_workloads()

EXTRA = """
import os, time
from ricci.bench.workload import Group, f32

mine = Group("mine", __file__)
mine("crashes", [f32(100)], lambda xp, x: os._exit(3), program="double_it")
mine("hangs", [f32(100)], lambda xp, x: time.sleep(600), program="double_it")
mine("wrong", [f32(100)], lambda xp, x: 2.0001 * x, program="double_it")
mine("right", [f32(100)], lambda xp, x: 2 * x, program="double_it")
"""


def bench(*arguments):
    command = [sys.executable, "-m", "ricci", "bench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def plain_results(problem):
    xp = frameworks.torch_namespace(problem.device)
    return list(as_tuple(problem.workload.forms_for("torch")[0](xp, *problem.inputs)))


def test_a_peer_without_a_formula_is_left_out(tmp_path):
    workload = 'mine = Group("mine", __file__)\nmine("twice", [f32(100)], torch=(lambda xp, x: 2 * x,))'
    (tmp_path / "mine.py").write_text(f"from ricci.bench.workload import Group, f32\n{workload}")
    (tmp_path / "mine.tc").write_text("def twice(float(N) X) -> (Y) { Y(i) = 2 * X(i) }")
    out = tmp_path / "out.jsonl"
    result = bench("--file", tmp_path / "mine.py", "--device", "cpu", "--out", out, "--peers", "torch_eager", "jax")
    assert [row["variant"] for row in rows_of(out)] == ["untuned", "torch_eager"]
    assert "FAILED" not in result.stdout + result.stderr


def test_groups_select_their_workloads():
    sizes = {"paper": 13, "custom": 23, "custom/float": 18, "library/matrix": 8, "library/other": 11, "softmax_*": 3}
    assert {name: len(select(WORKLOADS.values(), [name])) for name in sizes} == sizes
    assert {workload.name for workload in select(WORKLOADS.values(), [])} == recorded_peers().keys()


def test_the_floors_are_the_recorded_ones():
    for name in recorded_peers():
        workload = WORKLOADS[name]
        specs = workload.specs() + workload.function().infer(*workload.specs())
        moved = sum(torch.empty(spec.shape, dtype=getattr(torch, spec.dtype), device="meta").nbytes for spec in specs)
        assert workload.floor_us(moved) == pytest.approx(float(recorded_peers()[name]["floor_us"]), abs=0.051), name


def test_odd_sizes_keep_windows_and_index_ranges_in_step():
    table, weight, source, _ = WORKLOADS["message_passing"].at("odd").inputs
    assert (table.shape, weight.shape, source.scale) == ((99999, 63), (1999999,), 99999)
    assert WORKLOADS["capsule_conv"].at("odd").inputs[0].shape == (31, 15, 15, 31, 4, 4)


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("sgemm", lambda y: y.mul_(1 + 1e-5), "over the limit"),
        ("sgemm", lambda y: y[3, 4].fill_(torch.nan), "the first at (3, 4): nan"),
        ("swiglu", lambda y: y.mul_(1.02), "over the limit"),
        ("spectral_laplacian", lambda y: y.copy_(y.float()), "over the limit"),
    ],
)
def test_the_check_holds_the_limits(name, spoil, words):
    problem = Problem(WORKLOADS[name].at("small"), "cpu")
    results = plain_results(problem)
    assert problem.verdict(results).fault == ""
    spoil(results[0])
    assert words in problem.verdict(results).fault


def test_an_argmin_may_differ_only_at_a_near_tie():
    problem = Problem(WORKLOADS["nearest"].at("small"), "cpu")
    distances, indices = plain_results(problem)
    unused = next(m for m in range(len(indices)) if m not in indices)
    problem.inputs[1][unused] = problem.inputs[1][indices[0]]
    distances, indices = plain_results(problem)
    indices[0] = max(unused, indices[0])
    assert problem.verdict([distances, indices]).fault == ""
    indices[1] = (indices[1] + 1) % len(indices)
    assert "result 1 has 1 of" in problem.verdict([distances, indices]).fault


def test_overlapping_kernels_count_once():
    assert covered([(1, 4), (2, 3), (3, 6), (8, 9)]) == 6


def test_the_summary_is_a_geometric_mean_that_leaves_failures_out():
    head = {"group": "paper", "variant": "tuned", "device": "cuda", "sizes": "full", "compile_s": 1}
    rows = [
        head | {"workload": "mlp1", "us": 10.7 / 8},
        head | {"workload": "mlp3", "us": 7.4 * 2},
        head | {"workload": "kronecker", "us": 1, "failed": "wrong"},
    ]
    assert report(rows).splitlines()[-1].split() == ["tuned", "paper", "2/3", "1.00", "2.00x", "(0.50)"]


def test_a_run_can_be_resumed_and_replayed(tmp_path, device):
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    common = "mlp1", "--sizes", "small", "--device", device
    assert bench(*common, "--out", first).returncode == 0
    resumed = bench(*common, "--out", first, "--resume", "--tune", 0.3, "--peers", "torch_eager")
    untuned, tuned, peer = rows_of(first)
    assert [row["variant"] for row in (untuned, tuned, peer)] == ["untuned", "tuned", "torch_eager"]
    assert f"{peer['us'] / tuned['us']:.2f}x" in resumed.stdout
    assert bench("--report", first).stdout == resumed.stdout

    assert bench(*common, "--out", second, "--replay", first).returncode == 0
    fastest = [row["schedule"] for row in (untuned, tuned) if row["us"] == min(untuned["us"], tuned["us"])]
    assert rows_of(second)[0]["schedule"] in fastest


def test_the_backward_pass_is_checked_and_timed_beside_pytorchs(tmp_path, device):
    out = tmp_path / "out.jsonl"
    options = "--sizes", "small", "--device", device, "--backward", "--peers", "torch_eager", "--out", out
    assert "forward and backward" in bench("nearest", *options).stdout
    assert [(row["error"] < 1e-5, "peak_bytes" in row) for row in rows_of(out)] == [(True, device == "cuda")] * 2


def test_call_overheads_are_timed_beside_the_frameworks_own(device):
    lines = [line.rsplit(None, 2) for line in bench("--calls", "--device", device).stdout.splitlines()[1:]]
    assert {"Function, out=", "a + b"} <= {name for name, tensors, us in lines if tensors == "torch" and float(us) > 0}


def test_a_users_workloads_run_on_past_crashes_and_hangs(tmp_path):
    (tmp_path / "extra.py").write_text(EXTRA)
    (tmp_path / "extra.tc").write_text("def double_it(float(N) X) -> (Y) { Y(i) = 2 * X(i) }")
    out = tmp_path / "out.jsonl"
    assert bench("--file", tmp_path / "extra.py", "--device", "cpu", "--timeout", 10, "--out", out).returncode == 1
    crashes, hangs, wrong, right = rows_of(out)
    assert "exit code 3" in crashes["failed"]
    assert "no answer in 10 s" in hangs["failed"]
    assert "over the limit" in wrong["failed"]
    assert "failed" not in right
    assert right["us"] > 0
