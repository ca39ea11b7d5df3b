#include "search/cost_model.h"

#include <algorithm>
#include <cmath>

#include "search/cpu/core.h"
#include "search/instructions.h"

namespace ricci {
namespace {

constexpr double launch_seconds = 1.5e-6;
constexpr double reachable_bandwidth = 0.92;

/// Resources overlap, but never perfectly: the result is the largest time, or a little more if others come close.
double overlap(double sharpness, std::initializer_list<double> times) {
  const double largest = std::max(std::max(times), 1e-30);
  double sum = 0;
  for (const double time : times) sum += std::pow(time / largest, sharpness);
  return largest * std::pow(sum, 1 / sharpness);
}

Estimate estimate_for_gpu(const Features& features, const Target& target) {
  constexpr double register_file = 65536;
  const double warps = std::ceil(features.threads / 32.0);
  Estimate estimate;
  const double launched = warps + features.producer_threads / 32.0;
  const double share = features.registers_at_launch;
  const double cap = features.body_registers > 0 ? features.body_registers : share;
  estimate.registers = std::min(cap, std::ceil((1.1 * features.registers + 14) / 8) * 8);
  estimate.spilled = std::max(0.0, features.registers + 6 - cap);
  const double by_registers =
      std::floor(register_file / 4 / (32 * (features.body_registers > 0 ? share : estimate.registers))) * 4 / launched;
  const double by_shared = (static_cast<double>(target.max_shared_bytes) + 1024) / (features.shared_bytes + 1024);
  estimate.resident_blocks =
      std::max(1.0, std::floor(std::min({by_registers, by_shared, target.max_threads_per_core / (32 * launched),
                                         1.0 * target.max_blocks_per_core})));

  const Work& work = features.work;
  // Clusters of more than two blocks cannot use every multiprocessor.
  const double cores = features.cluster_size > 2 ? std::floor(target.cores * 0.93) : target.cores;
  const double blocks = std::ceil(features.blocks / cores);
  const double together = std::min(blocks, estimate.resident_blocks);
  const double waves = blocks <= 3 * together ? std::ceil(blocks / together) : blocks / together + 0.5;
  const double busiest =
      std::ceil(together * warps / 4) * 4 / (together * warps);  // Warps spread unevenly over four schedulers.

  const double cycle = 1 / target.clock_hz;
  const double double_cycles = target.sm % 10 == 0 && target.sm <= 100 ? 0.5 : 16;
  const double matrix_rate = target.sm == 90 || target.sm == 100 ? 1700 : target.sm == 80 ? 1024 : 256;
  const double fetch =
      1 + 0.1 * std::clamp(std::log2(features.statements / 2000), 0.0, 3.0);  // Long code misses the instruction cache.
  estimate.arithmetic = cycle * blocks * warps * busiest *
                        overlap(6, {0.265 * fetch * work.issued, 0.5 * work.logic, 2 * work.special,
                                    double_cycles * work.doubles, work.matrix / matrix_rate});
  estimate.on_chip = cycle * blocks * warps * (work.shared + work.cached);
  estimate.cache = features.block_bytes *
                   std::max(cycle * blocks / (work.matrix > 0 ? 62 : 48),
                            features.blocks / ((work.matrix > 0 ? 3.4 : 1.7) * target.memory_bytes_per_second));
  estimate.memory = features.memory_bytes / (reachable_bandwidth * target.memory_bytes_per_second);
  estimate.latency =
      cycle * waves *
      (features.latency + timing_of(target).issue * work.issued + 2 * (work.shared + work.cached) + 5 * work.special +
       2 * work.matrix / matrix_rate + 250 + (features.producer_threads > 0 ? 0 : features.block_bytes / 100));
  const double dispatch = cycle * blocks * (60 + 2 * warps);
  // Only other blocks can fill the time in which a whole block waits.
  const double busy = overlap(4, {estimate.arithmetic, estimate.on_chip});
  const double stalled = cycle * waves * features.stalls;
  const double on_cores = busy + stalled * stalled / (stalled + (together - 1) * busy + 1e-30);
  estimate.seconds = launch_seconds + overlap(2.5, {overlap(4, {on_cores, estimate.cache, estimate.memory, dispatch}),
                                                    estimate.latency});
  estimate.seconds *= (1 + estimate.spilled / (work.matrix > 0 ? 10 : 40)) *
                      (1 + (0.04 + 0.5 * features.imbalance) / waves);  // The last wave trails off.
  estimate.seconds += features.statements * 1.5 * cycle + (features.cluster_size > 1 ? 0.6e-6 : 0);
  return estimate;
}

Estimate estimate_for_cpu(const Features& features, const Target& target) {
  constexpr double second_level_bytes_per_cycle = 30;
  const double registers = std::min<double>(features.registers, cpu::vector_registers(target));
  Estimate estimate{.registers = registers, .spilled = features.registers - registers, .resident_blocks = 1};
  // A core that is held up can hand its share on, if there are blocks to spare.
  const double blocks = std::ceil(features.blocks / target.cores) + 0.05;
  const double cycle = blocks / target.clock_hz;
  estimate.arithmetic = cycle * features.work.issued;
  estimate.on_chip = cycle * features.work.cached;
  estimate.latency = cycle * features.latency;
  estimate.cache = cycle * features.block_bytes / second_level_bytes_per_cycle;
  estimate.memory =
      features.memory_bytes / target.memory_bytes_per_second * blocks * target.cores / std::max(features.blocks, 1.0);
  estimate.seconds = 0.1 * launch_seconds + overlap(1.6, {estimate.latency, estimate.cache, estimate.memory});
  estimate.seconds *= 1 + features.statements / 12000;  // Long code is slow to compile and to fetch.
  return estimate;
}

}  // namespace

Estimate estimate(const Features& features, const Target& target) {
  return target.is_gpu() ? estimate_for_gpu(features, target) : estimate_for_cpu(features, target);
}

std::vector<std::pair<std::string_view, double>> named_numbers(const Features& features, const Estimate& estimate) {
  const Work& work = features.work;
  return {{"blocks", features.blocks},
          {"threads", features.threads},
          {"producer_threads", features.producer_threads},
          {"body_registers", features.body_registers},
          {"cluster_size", features.cluster_size},
          {"registers_at_launch", features.registers_at_launch},
          {"shared_bytes", features.shared_bytes},
          {"live_registers", features.registers},
          {"statements", features.statements},
          {"issued", work.issued},
          {"logic", work.logic},
          {"special", work.special},
          {"doubles", work.doubles},
          {"matrix", work.matrix},
          {"shared_passes", work.shared},
          {"cache_passes", work.cached},
          {"barriers", work.barriers},
          {"warp_cycles", features.latency},
          {"stall_cycles", features.stalls},
          {"imbalance", features.imbalance},
          {"block_bytes", features.block_bytes},
          {"memory_bytes", features.memory_bytes},
          {"registers", estimate.registers},
          {"spilled", estimate.spilled},
          {"resident_blocks", estimate.resident_blocks},
          {"arithmetic_seconds", estimate.arithmetic},
          {"on_chip_seconds", estimate.on_chip},
          {"cache_seconds", estimate.cache},
          {"memory_seconds", estimate.memory},
          {"latency_seconds", estimate.latency},
          {"seconds", estimate.seconds}};
}

double least_seconds(double bytes, double operations, const Target& target) {
  const double rate = target.clock_hz * target.cores * target.lanes * (target.is_gpu() ? 4 : 3);
  return launch_seconds * (target.is_gpu() ? 1.5 : 0.1) +
         std::max(bytes / (reachable_bandwidth * target.memory_bytes_per_second), operations / rate);
}

}  // namespace ricci
