"""Threads, forks, locales, and what one process leaves for the next."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from machine import SHARED, tune_briefly

import ricci

PRELUDE = f"import os, sys, numpy as np, ricci\nops = ricci.define({SHARED!r})\n"


def ones_on(device):
    """Code that defines `ones(*shape)`. PyTorch is slow to import."""
    if device == "cpu":
        return "ones = lambda *shape: np.ones(shape, 'float32')\n"
    return "import torch\nones = lambda *shape: torch.ones(shape, device='cuda')\n"


def python(code, **environment):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_ricci_imports_no_framework():
    code = "import sys, ricci; print([m for m in ('numpy', 'torch', 'jax', 'cupy') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_long_sum_does_not_stall_on_one_thread():
    assert python("print(int(ops.sum(np.ones(2**25, 'float32'))))", RICCI_NUM_THREADS="1") == "33554432"


def test_an_element_wise_call_in_place_takes_no_memory():
    code = """import resource
x = np.ones(2**25, "float32")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
ricci.ops.add(x, x, out=x)
print(x.min(), x.max(), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 < x.nbytes / 2)"""
    assert python(code) == "2.0 2.0 True"


# The least that NVTX asks of a tool: it fills in two entries of the core module's table.
NVTX_TOOL = r"""
#include <stdio.h>
static int push(const char* name) { printf("(%s", name); return fflush(stdout); }
static int pop(void) { printf(")"); return fflush(stdout); }
struct callbacks { size_t size; int (*table_of)(int module, void**** table, unsigned* count); };
int InitializeInjectionNvtx2(const struct callbacks* (*exported)(unsigned)) {
  void*** table; unsigned count;
  exported(1)->table_of(1, &table, &count);
  *table[9] = push; *table[11] = pop;
  return 1;
}"""


def test_a_tool_sees_a_range_for_each_call_and_kernel(tmp_path):
    tool = tmp_path / "tool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tool], input=NVTX_TOOL, text=True, check=True)
    seen = python("x = np.ones(3, 'float32'); ops.sum(x); ricci.ops.relu(x)", NVTX_INJECTION64_PATH=str(tool))
    assert re.fullmatch(r"\(sum\(\w*sum\w*\)\)\(relu\(\w*relu\w*\)\)", seen)


@pytest.mark.skipif(not Path("/usr/share/i18n/locales/de_DE").exists(), reason="the locales package is missing")
def test_a_decimal_comma_locale_changes_nothing(tmp_path, device):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    code = """import locale
locale.setlocale(locale.LC_ALL, "")
scale = ricci.define("def f(float(N) A) -> (B) { B(i) = A(i) * 1.5 }").f
twos = 2 * ones(12345)
assert (scale(twos) == 3).all()
print(locale.localeconv()["decimal_point"], scale.compile(twos).source)"""
    code = ones_on(device) + code
    german, plain = python(code, LOCPATH=str(tmp_path), LC_ALL="de_DE"), python(code, LC_ALL="C")
    assert (german[0], plain[0]) == (",", ".")
    assert german[1:] == plain[1:]


def binaries_in(cache):
    return {path: path.stat().st_ino for path in cache.rglob("*") if path.is_file() and path.parent != cache}


def test_a_new_process_compiles_nothing_and_uses_the_tuned_schedule(tmp_path, device):
    start = ones_on(device) + "a = ones(67, 45)\n"
    tuned = python(
        start + "print(ops.mm.tune(a, a.T, seconds=60, on_progress=lambda at: at.measured < 3).schedule)",
        RICCI_CACHE_DIR=str(tmp_path),
    )
    code = start + "assert (ops.mm(a, a.T) == 45).all()\nprint(ops.mm.compile(a, a.T).schedule)"
    assert python(code, RICCI_CACHE_DIR=str(tmp_path)) == tuned
    before = binaries_in(tmp_path)
    python(code, RICCI_CACHE_DIR=str(tmp_path))
    assert before
    assert binaries_in(tmp_path) == before


def test_a_damaged_binary_is_rebuilt(tmp_path, device):
    code = ones_on(device) + "a = ones(5, 7)\nassert (ops.mm(a, a.T) == 7).all()"
    python(code, RICCI_CACHE_DIR=str(tmp_path))
    binaries = binaries_in(tmp_path)
    assert binaries
    for damage in lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[:-1] + bytes([old[-1] ^ 1]):
        damaged = {path: damage(path.read_bytes()) for path in binaries}
        for path, content in damaged.items():
            path.write_bytes(content)
        python(code, RICCI_CACHE_DIR=str(tmp_path))
        assert all(path.read_bytes() != content for path, content in damaged.items())


@pytest.mark.parametrize("before", ["pass", "ops.sum(ones)"])
def test_a_forked_child_computes(before):
    code = f"""ones = np.ones(2**20, "float32")
{before}
if os.fork() == 0:
    print(int(ops.sum(ones)), flush=True)
    os._exit(0)
os.wait()"""
    assert python(code) == "1048576"


def test_new_threads_may_all_make_the_first_call(run):
    total = ricci.define(SHARED).sum
    inputs = [torch.full((100,), float(t), device=run.device) for t in range(8)]
    if run.tunes:
        tune_briefly(ricci.define(SHARED).sum, inputs[1])
    start = threading.Barrier(8)

    def call(tensor):
        start.wait()
        return total(tensor).item()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, inputs)) == [100 * t for t in range(8)]
    with ThreadPoolExecutor(1) as ninth:
        assert ninth.submit(total, inputs[1]).result().item() == 100


@pytest.mark.parametrize("work", ["compile", "run", "tune"])
def test_other_threads_run_meanwhile(work):
    slow = ricci.define(f"def {work}(float(N) A) -> (S) {{ S(i) +=! exp(A(i) * A(j) / {len(work)}) }}")[work]
    a = np.ones(20000 if work == "run" else 100, np.float32)
    if work == "run":
        slow(a)
    call = {"compile": slow.compile, "run": slow, "tune": lambda a: slow.tune(a, seconds=0.2)}[work]
    ticks = 0
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(call, a)
        while not future.done():
            time.sleep(0.0005)
            ticks += 1
    future.result()
    assert ticks > 5


def test_a_function_travels_to_a_worker_with_its_options():
    module = ricci.define(SHARED, precision="fast", deterministic=True)
    copy = pickle.loads(pickle.dumps(module)).sum
    assert (copy.name, copy.precision, copy.deterministic) == ("sum", "fast", True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(module.sum, [np.ones(n, np.float32) for n in (2, 3)])) == [2, 3]


def test_a_missing_compiler_says_what_to_install(tmp_path):
    code = "try: ops.sum(np.ones(3, 'float32'))\nexcept ricci.Error as error: print(error)"
    message = python(code, CC="no-such-cc", RICCI_CACHE_DIR=str(tmp_path))
    assert "no-such-cc" in message
    assert "install" in message
