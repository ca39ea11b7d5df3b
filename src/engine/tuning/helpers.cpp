#include "engine/tuning/helpers.h"

#include <fmt/core.h>

#include <array>
#include <mutex>

#include "base/dtype.h"
#include "engine/compiled_kernel.h"

namespace ricci {
namespace {

constexpr const char* kernels = R"(
#define FOR_EACH(at, count) \
  for (long long at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)

extern "C" __global__ void ricci_nothing() {}

struct __attribute__((aligned(16))) Word { unsigned a, b, c, d; };

extern "C" __global__ void ricci_read(Word* words, long long count) {
  unsigned seen = 0;
  FOR_EACH(at, count) {
    const Word word = words[at];
    seen |= word.a | word.b | word.c | word.d;
  }
  if (seen == 0x9e3779b9u) words->a = 0;
}

__device__ unsigned long long bits_at(const void* data, long long at, int bytes) {
  if (bytes == 1) return ((const unsigned char*)data)[at];
  if (bytes == 2) return ((const unsigned short*)data)[at];
  if (bytes == 4) return ((const unsigned*)data)[at];
  return ((const unsigned long long*)data)[at];
}

__device__ double value_of(unsigned long long bits, int type) {
  if (type == FLOAT64) return __longlong_as_double(bits);
  if (type == FLOAT32) return __uint_as_float((unsigned)bits);
  if (type == BFLOAT16) return __uint_as_float((unsigned)bits << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
  return value;
}

__device__ bool is_finite(double x) { return x - x == 0; }

__device__ void add_up(double* total, double part) {
  for (int lanes = 16; lanes > 0; lanes /= 2) part += __shfl_xor_sync(~0u, part, lanes);
  if (threadIdx.x % 32 == 0 && part != 0) atomicAdd(total, part);
}

extern "C" __global__ void ricci_compare(const void* actual, const void* expected, long long count, int type, int bytes,
                                         double* difference) {
  double error = 0, norm = 0, unequal = 0, invalid = 0;
  FOR_EACH(at, count) {
    const unsigned long long a = bits_at(actual, at, bytes), e = bits_at(expected, at, bytes);
    if (type < FLOAT16) {
      unequal += a != e;
      invalid += a != e && a == ~0ull >> (64 - 8 * bytes);
      continue;
    }
    const double x = value_of(a, type), y = value_of(e, type);
    if (is_finite(x) && is_finite(y)) {
      error += (x - y) * (x - y);
      norm += y * y;
    } else {
      invalid += x != y && (x == x || y == y);
    }
  }
  add_up(difference, error);
  add_up(difference + 1, norm);
  add_up(difference + 2, unequal);
  add_up(difference + 3, invalid);
}
)";

using Functions = std::array<CUfunction, 3>;

Functions load_helpers(const Gpu& gpu) {
  const auto code = [](DType type) { return static_cast<int>(type); };
  const std::string source =
      fmt::format("enum {{ FLOAT16 = {}, BFLOAT16 = {}, FLOAT32 = {}, FLOAT64 = {} }};\n{}", code(DType::float16),
                  code(DType::bfloat16), code(DType::float32), code(DType::float64), kernels);
  const auto* loaded = new GpuCode(obtain_kernel({"ricci_helpers", source}, gpu.target)->image());  // For good.
  return {loaded->kernel(gpu, "ricci_nothing", true), loaded->kernel(gpu, "ricci_read", true),
          loaded->kernel(gpu, "ricci_compare", true)};
}

}  // namespace

void launch_helper(Helper helper, std::initializer_list<const void*> parameters, const Queue& queue) {
  static std::array<std::once_flag, max_gpus> loaded;
  static std::array<Functions, max_gpus> functions;
  const Gpu& gpu = *queue.gpu();
  std::call_once(loaded[gpu.ordinal], [&] { functions[gpu.ordinal] = load_helpers(gpu); });

  constexpr unsigned threads = 512;
  const unsigned blocks = gpu.target.cores * gpu.target.max_threads_per_core / threads;
  const LaunchShape shape = helper == Helper::nothing ? LaunchShape{} : LaunchShape{{blocks, 1, 1}, {threads, 1, 1}};
  launch(functions[gpu.ordinal].at(static_cast<std::size_t>(helper)), shape, const_cast<void**>(parameters.begin()),
         queue.stream());
}

}  // namespace ricci
