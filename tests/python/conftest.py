import os
import tempfile

import pytest
from machine import Machine

import ricci

# Each process gets an empty cache, so that no test sees the user's tuning results or changes them.
_cache = tempfile.TemporaryDirectory(prefix="ricci-test-")
os.environ["RICCI_CACHE_DIR"] = _cache.name
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(
    scope="module",
    params=[
        "cpu",
        "cpu-tuned",
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("cuda-tuned", marks=pytest.mark.gpu),
    ],
)
def run(request):
    return Machine(request.param.removesuffix("-tuned"), tunes=request.param.endswith("-tuned"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not ricci.gpu_count():
        pytest.skip("there is no GPU")
