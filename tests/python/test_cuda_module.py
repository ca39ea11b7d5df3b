"""Raw CUDA. All but the launches themselves is tested without a GPU."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from foreign import Foreign

import ricci

TARGET = "cuda:sm_90"
SOURCE = """
#include <cuda_fp16.h>
struct Point { float x, y; };
struct Hidden;
enum class Mode : short { plain, twice };

extern "C" __global__ void scale(float* x, float a, int n) { if (threadIdx.x < n) x[threadIdx.x] *= a; }
extern "C" __global__ void nothing() {}
template <typename T> __global__ void axpy(const T* x, T* y, T a) { y[threadIdx.x] += a * x[threadIdx.x]; }
namespace deep { __global__ void fill(long long* x, unsigned long long value) { x[threadIdx.x] = value; } }
__global__ void mxnet(const float*, double*, __half*, unsigned char, signed char, char, int, int, long long) {}
__global__ void odd(const float4*, void*, Point, Mode, const Hidden*, float* const*, float (*)[4], bool) {}
__global__ void place(float* x, Point point, Mode mode, const float* extra, __half a) {
  x[0] = point.x + point.y * (mode == Mode::twice ? 2 : 1) + (extra ? *extra : 0) + __half2float(a);
}
__global__ void __launch_bounds__(64) staged(float* x, int last) {
  extern __shared__ float tile[];
  tile[last] = 7;
  __syncthreads();
  *x = tile[last];
}
"""
EXPORTS = ["axpy<float>", "axpy<double>", "deep::fill", "mxnet", "odd", "place", "staged"]


@pytest.fixture(scope="module")
def module():
    return ricci.CudaModule(SOURCE, exports=EXPORTS, target=None if ricci.gpu_count() else TARGET)


@pytest.fixture(scope="module")
def scale(module):
    return module.get_kernel("scale", "float* x, float a, int n")


def unread(shape=(2,), dtype="float32", address=4096, **options):
    """A tensor that claims to be on a GPU, for launches that are refused."""
    return Foreign(address, shape, dtype, device="cuda", **options)


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("scale", "float*, float, int"),
        ("nothing", ""),
        ("axpy<double>", "const double*, double*, double"),
        ("axpy< float >", "const float*, float*, float"),
        ("deep::fill", "long long*, unsigned long long"),
        ("odd", "const float4*, void*, Point, Mode, const Hidden*, float* const*, float (*) [4], bool"),
    ],
)
def test_the_compiler_gives_the_signature(module, name, signature):
    assert module.get_kernel(name).signature == signature


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("mxnet", "const float *x,double*y, __half * z, uint8_t, int8_t a, char, int, int32_t, int64_t n"),
        ("mxnet", "float const*, double x[], half*, unsigned char, signed char, char, signed, int const n, long int"),
        ("axpy<float>", " float const * __restrict__ x,\r\n float* const y, const float a "),
        ("deep::fill", "std::int64_t*, size_t"),
        ("place", "float*, struct Point p, Mode mode, const float*, __half"),
        ("nothing", ""),
        ("nothing", "void"),
    ],
)
def test_ordinary_spellings_are_accepted(module, name, signature):
    assert module.get_kernel(name, signature).name == name


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("const float*, float*, double", "argument 3 of axpy<float> is float, not double"),
        ("const float*, const float*, float", r"argument 2 .* is float\*, not const float\*"),
        ("float*, float*, float", r"argument 1 .* is const float\*, not float\*"),
        ("const float*, float, float", r"is float\*, not float"),
        ("const flaot*, float*, float", r"not const flaot\*"),
        ("const float*, float*", "has 2 parameters, but axpy<float> has 3"),
        ("", "has 0 parameters"),
        ("const float*, , float", "a type is missing"),
        ("const float* float*, float", "a second type"),
        ("const float* x y, float*, float", "unexpected text"),
        ("const float&, float*, float", "unexpected text"),
    ],
)
def test_a_signature_that_is_not_the_kernels_is_refused(module, signature, words):
    with pytest.raises(ricci.Error, match=words):
        module.get_kernel("axpy<float>", signature)


@pytest.mark.parametrize("name", ["scael", "axpy<int>", "fill"])
def test_a_missing_kernel_is_reported_with_those_there_are(module, name):
    with pytest.raises(ricci.Error, match=f"no kernel called {name}; it has .*scale.*exports"):
        module.get_kernel(name)


def test_errors_and_warnings_have_the_users_line_numbers():
    with pytest.raises(ricci.Error, match=r'kernel.cu\(3\): error.*"y"'):
        ricci.CudaModule("\ufeff\r\n__global__ void f(int* x) {\r\n  *x = y;\r\n}", target=TARGET)
    for was_cached in (False, True):
        module = ricci.CudaModule("\n__global__ void f() { int idle; } // no line end", exports="f", target=TARGET)
        assert "kernel.cu(2): warning" in module.log
        assert module.was_cached == was_cached
    with pytest.raises(ricci.Error, match="cannot be compiled for cpu"):
        ricci.CudaModule("", target="cpu")


@pytest.mark.parametrize("way", ["-I", "beside", "macro", "pre-include"])
def test_an_edited_header_is_seen_whatever_its_size_and_time(tmp_path, monkeypatch, way):
    (tmp_path / "inner").mkdir()
    (tmp_path / "outer.h").write_text('#pragma once\n#  include \\\n  "inner/value.h"\n')
    header = tmp_path / "inner/value.h"
    start, options = {
        "-I": ("#include <outer.h>", [f"-I{tmp_path}"]),
        "beside": ('#include "outer.h"', []),
        "macro": ("#include NAME", [f"--include-path={tmp_path}", "-DNAME=<outer.h>"]),
        "pre-include": ("", [f"--pre-include={tmp_path}/outer.h"]),
    }[way]
    if way == "beside":
        monkeypatch.chdir(tmp_path)

    def compiled(value):
        header.write_text(f"constexpr int value = {value};")
        os.utime(header, (0, 0))
        return ricci.CudaModule(start + "\n__global__ void f(int* x) { *x = value; }", options, target=TARGET)

    one, two, again = compiled(1), compiled(2), compiled(1)
    assert one.cubin != two.cubin
    assert again.cubin == one.cubin
    assert again.was_cached == (way != "macro")


def test_the_options_and_the_target_are_in_the_key():
    source = "__global__ void f(int* x) { *x = VALUE; }"
    builds = [("-DVALUE=1", TARGET), ("-DVALUE=2", TARGET), ("-DVALUE=1", "cuda:sm_80")]
    assert len({ricci.CudaModule(source, option, target=target).cubin for option, target in builds}) == 3


@pytest.mark.parametrize(
    ("arguments", "sizes", "words"),
    [
        ([unread(), 2.5, 2**31], (1, 2), "n is 2147483648, which does not fit"),
        ([unread(), 2.5, 1.5], (1, 2), "n is 1.5, but must be an integer"),
        ([unread(), 1e39, 2], (1, 2), r"a \(float\) is 1e\+39, which does not fit"),
        ([unread(), 2.5], (1, 2), "takes 3 arguments .* given 2"),
        ([unread(), 2.5, 2, 2], (1, 2), "given 4"),
        ([unread(dtype="float64"), 2.5, 2], (1, 2), "x .* a tensor of double"),
        ([np.ones(2, "float32"), 2.5, 2], (1, 2), "x .* must be on a GPU"),
        ([unread(strides=[2]), 2.5, 2], (1, 2), "x .* must be contiguous"),
        ([unread(address=4098), 2.5, 2], (1, 2), "x .* aligned to 4"),
        ([unread(read_only=True), 2.5, 2], (1, 2), "x is read-only"),
        ([1, 2.5, 2], (1, 2), "x .* must be a tensor"),
        ([unread(), unread(()), 2], (1, 2), "a .* must be a number"),
        ([unread(), None, 2], (1, 2), "a .* must be a number"),
        ([unread(), 2.5, 2], (1, 1025), "block x is 1025"),
        ([unread(), 2.5, 2], (1, (32, 33)), "1056 threads"),
        ([unread(), 2.5, 2], ((1, 65536, 1), 2), "grid y is 65536"),
        ([unread(), 2.5, 2], (0, 2), "grid x is 0"),
        ([unread(), 2.5, 2], (1.5, 2), "grid must be one to three integers"),
        ([unread(), 2.5, 2], (1, 2, 2**20), "shared_mem is 1048576"),
    ],
)
def test_a_bad_launch_is_refused_before_it_starts(scale, arguments, sizes, words):
    with pytest.raises(ricci.Error, match=words):
        scale.launch(arguments, *sizes)


@pytest.mark.gpu
def test_numbers_take_the_kernels_types(module, scale):
    x = torch.tensor([1.0, 2.0], device="cuda")
    scale.launch([x, 2.5, 2], (1, 1, 1), (32, 1, 1))
    assert x.tolist() == [2.5, 5]
    y = torch.ones(2, device="cuda", dtype=torch.float64)
    module.get_kernel("axpy<double>").launch((x.double(), y, 2), 1, 2)
    assert y.tolist() == [6, 11]
    module.get_kernel("nothing").launch([], 1, 1)


@pytest.mark.gpu
def test_structs_enums_halves_and_null_pointers_are_passed(module):
    x, place = torch.zeros(1, device="cuda"), module.get_kernel("place")
    place.launch([x, np.array([1, 10], "float32"), 1, None, 0.5], 1, 1)
    assert x.item() == 21.5
    with pytest.raises(ricci.Error, match="holds its 8 bytes"):
        place.launch([x, np.ones(3, "float32"), 1, None, 0.5], 1, 1)


@pytest.mark.gpu
def test_large_shared_memory_needs_no_asking_and_launch_bounds_hold(module):
    x, staged = torch.zeros(1, device="cuda"), module.get_kernel("staged")
    staged.launch([x, 15_999], 1, 1, shared_mem=64_000)
    assert x.item() == 7
    with pytest.raises(ricci.Error, match="this kernel allows 64"):
        staged.launch([x, 0], 1, 128, shared_mem=4)


@pytest.mark.gpu
def test_a_kernel_outlives_its_module_in_threads_streams_and_graphs():
    kernel = ricci.CudaModule('extern "C" __global__ void count(int* x) { atomicAdd(x, 1); }').get_kernel("count")
    x = torch.zeros(1, device="cuda", dtype=torch.int32)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _, launch=kernel.launch: launch([x], 1, 1), range(8)))
    torch.cuda.synchronize()
    kernel.launch([x], 1, 1, stream=torch.cuda.Stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel.launch([x], 1, 10)
    del kernel
    gc.collect()
    assert x.item() == 9
    graph.replay()
    graph.replay()
    assert x.item() == 29
