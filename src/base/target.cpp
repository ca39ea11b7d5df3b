#include "base/target.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/parallel.h"

namespace ricci {
namespace {

struct GpuModel {
  int sm;
  int cores;
  int threads_per_core;
  int blocks_per_core;
  int shared_kib;
  int l1_kib;
  int l2_mib;
  double gigahertz;
  double gigabytes_per_second;
};

constexpr std::array<GpuModel, 9> gpu_models{{
    {75, 40, 1024, 16, 64, 96, 4, 1.59, 320},         // T4
    {80, 108, 2048, 32, 163, 192, 40, 1.41, 1935},    // A100
    {86, 82, 1536, 16, 99, 128, 6, 1.70, 936},        // RTX 3090
    {87, 16, 1536, 16, 163, 192, 4, 1.30, 205},       // Jetson AGX Orin
    {89, 128, 1536, 24, 99, 128, 72, 2.52, 1008},     // RTX 4090
    {90, 132, 2048, 32, 227, 256, 50, 1.98, 3350},    // H100 SXM
    {100, 148, 2048, 32, 227, 256, 126, 1.96, 8000},  // B200
    {110, 20, 1536, 24, 227, 256, 32, 1.57, 273},     // Jetson Thor
    {120, 170, 1536, 24, 99, 128, 96, 2.41, 1792},    // RTX 5090
}};

struct CpuModel {
  std::string_view name;
  int lanes;
  int l1_kib;
  int l2_kib;
};

constexpr std::array<CpuModel, 4> cpu_models{{
    {"cpu:avx512", 16, 48, 1024},
    {"cpu:avx2", 8, 32, 512},
    {"cpu:neon", 4, 64, 1024},
    {"cpu:generic", 4, 32, 256},
}};

/// An architecture between two models is described by the older.
Target gpu_target(int sm) {
  const GpuModel& model = *std::prev(std::ranges::upper_bound(gpu_models, sm, {}, &GpuModel::sm));
  return {.device = Device::cuda,
          .name = fmt::format("cuda:sm_{}", sm),
          .sm = sm,
          .lanes = 32,
          .cores = model.cores,
          .max_threads_per_core = model.threads_per_core,
          .max_blocks_per_core = model.blocks_per_core,
          .max_shared_bytes = std::int64_t{model.shared_kib} << 10,
          .l1_bytes = std::int64_t{model.l1_kib} << 10,
          .l2_bytes = std::int64_t{model.l2_mib} << 20,
          .clock_hz = model.gigahertz * 1e9,
          .memory_bytes_per_second = model.gigabytes_per_second * 1e9};
}

Target cpu_target(const CpuModel& model, int cores) {
  constexpr double bytes_per_second_of_a_core = 35e9;
  constexpr double bytes_per_second_of_a_socket = 150e9;
  return {.device = Device::cpu,
          .name = std::string(model.name),
          .lanes = model.lanes,
          .cores = cores,
          .max_threads_per_core = model.lanes,
          .max_blocks_per_core = 1,
          .max_shared_bytes = std::int64_t{8} << 20,
          .l1_bytes = std::int64_t{model.l1_kib} << 10,
          .l2_bytes = std::int64_t{model.l2_kib} << 10,
          .clock_hz = 3e9,
          .memory_bytes_per_second = std::min(cores * bytes_per_second_of_a_core, bytes_per_second_of_a_socket)};
}

const CpuModel& host_model() {
#ifdef __x86_64__
  const bool avx512 =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  if (avx512) return cpu_models[0];
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return cpu_models[1];
#elifdef __aarch64__
  return cpu_models[2];
#endif
  return cpu_models[3];
}

Target host_target() {
  Target target = cpu_target(host_model(), thread_count());
  if (const std::int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

}  // namespace

Target parse_target(std::string_view name) {
  if (name == "cpu") return host_target();
  constexpr int typical_cores = 8;
  const auto* cpu = std::ranges::find(cpu_models, name, &CpuModel::name);
  if (cpu != cpu_models.end()) return cpu_target(*cpu, typical_cores);

  constexpr std::string_view prefix = "cuda:sm_";
  if (name.starts_with(prefix)) {
    const char* end = name.data() + name.size();
    int sm = 0;
    const bool whole = std::from_chars(name.data() + prefix.size(), end, sm).ptr == end;
    if (whole && sm >= gpu_models.front().sm && sm / 10 <= gpu_models.back().sm / 10) return gpu_target(sm);
  }
  fail(R"(unknown target "{}": use cuda:sm_75 to cuda:sm_120, cpu, cpu:avx512, cpu:avx2, cpu:neon or cpu:generic)",
       name);
}

}  // namespace ricci
