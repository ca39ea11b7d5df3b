"""Every workload of the benchmark, at small odd sizes, against its formula in float64."""

import pytest

import ricci
from ricci.bench.check import Problem, junk
from ricci.bench.workload import load_workloads, select

WORKLOADS = load_workloads()


@pytest.fixture(params=WORKLOADS)
def workload(request):
    return WORKLOADS[request.param].at("small")


def check(problem, call):
    outputs = [junk(spec, problem.device) for spec in problem.workload.function().infer(*problem.inputs)]
    call(*problem.inputs, out=outputs)
    ricci.synchronize()
    assert problem.verdict(outputs).fault == ""


def test_it_is_right(workload, device):
    check(Problem(workload, device), workload.function())


def test_it_is_right_on_the_simulator(workload):
    executor = workload.function().compile(*workload.specs(), target="cuda:sm_90")
    check(Problem(workload, "cpu"), executor.simulate)


@pytest.mark.parametrize("sm", [75, 80, 89, 90, 100])
@pytest.mark.parametrize("name", [workload.name for workload in select(WORKLOADS.values(), [])])
def test_nvrtc_compiles_it(name, sm):
    workload = WORKLOADS[name].at("small")
    executor = workload.function().compile(*workload.specs(), target=f"cuda:sm_{sm}")
    assert executor.kernels
    assert all(kernel.registers > 0 and kernel.name in executor.source for kernel in executor.kernels)
