#include "search/model/cost_model.h"

#include <algorithm>
#include <cmath>

#include "search/cpu/core.h"
#include "search/model/instructions.h"
#include "search/model/network.h"

namespace ricci {
namespace {

constexpr double launch_seconds = 1.5e-6;
constexpr double reachable_bandwidth = 0.92;

/// Resources overlap, but never perfectly: the result is the largest time, or a little more if others come close.
double overlap(double sharpness, std::initializer_list<double> times) {
  const double largest = std::max(times) + 1e-30;
  double sum = 0;
  for (const double time : times) sum += std::pow(time / largest, sharpness);
  return largest * std::pow(sum, 1 / sharpness);
}

/// Multiply-adds that one multiprocessor's tensor cores sustain in a cycle.
double matrix_rate(const Target& target) {
  if (target.sm == 90 || target.sm == 100) return 1800;
  return target.sm == 80 ? 1024 : 256;
}

/// Registers, spills and the blocks that fit in a multiprocessor.
Estimate occupancy_of(const Features& features, const Target& target) {
  constexpr double registers_of_a_scheduler = 16384;
  const double warps = std::ceil(features.threads / 32.0) + features.producer_threads / 32.0;
  const bool trades_registers = features.body_registers > 0;
  const double cap = trades_registers ? features.body_registers : features.registers_at_launch;
  Estimate estimate{.registers = std::min(cap, std::ceil((features.registers + 12) / 8) * 8),
                    .spilled = std::max(0.0, features.registers + 6 - cap)};
  const double by_registers =
      4 *
      std::floor(registers_of_a_scheduler /
                 (32 * (trades_registers ? features.registers_at_launch : estimate.registers))) /
      warps;
  const double by_shared = (static_cast<double>(target.max_shared_bytes) + 1024) / (features.shared_bytes + 1024);
  const double by_threads = target.max_threads_per_core / (32 * warps);
  estimate.resident_blocks =
      std::max(1.0, std::floor(std::min({by_registers, by_shared, by_threads, 1.0 * target.max_blocks_per_core})));
  return estimate;
}

/// The cycles of a multiprocessor that one warp's instructions take.
double arithmetic_cycles(const Features& features, const Target& target) {
  const Work& work = features.work;
  const double fetch =
      1 + 0.1 * std::clamp(std::log2(features.statements / 2000), 0.0, 3.0);  // Long code misses its cache.
  const double issue = 0.265 * fetch * work.issued;
  const double doubles = work.doubles * (target.sm % 10 == 0 && target.sm <= 100 ? 0.5 : 16);
  const double matrix = work.matrix / matrix_rate(target);
  // Warps that wait for tensor cores issue nothing else, so the two overlap less than other units do.
  return overlap(3.5, {issue, 0.45 * work.logic, 1.8 * work.special, doubles, matrix}) + 0.5 * std::min(matrix, issue);
}

/// The cycles that one warp would take with a multiprocessor to itself.
double warp_cycles(const Features& features, const Target& target) {
  const Work& work = features.work;
  const double transfers = features.producer_threads > 0 ? 0 : features.block_bytes / 64;
  return 200 + 0.6 * features.latency + 0.7 * features.longest + 1.2 * (work.shared + work.cached) + 4 * work.special +
         2 * work.matrix / matrix_rate(target) + transfers;
}

Estimate estimate_for_gpu(const Features& features, const Target& target) {
  Estimate estimate = occupancy_of(features, target);
  const Work& work = features.work;
  const double warps = std::ceil(features.threads / 32.0);
  const double cores =
      features.cluster_size > 2 ? std::floor(target.cores * 0.93) : target.cores;  // Large clusters leave some idle.
  const double blocks = std::ceil(features.blocks / cores);
  const double together = std::min(blocks, estimate.resident_blocks);
  const double waves = blocks <= 3 * together ? std::ceil(blocks / together) : blocks / together + 0.5;
  const double busiest = std::ceil(together * warps / 4) * 4 / (together * warps);  // Of the four schedulers.

  const double cycle = 1 / target.clock_hz;
  estimate.arithmetic = cycle * blocks * warps * busiest * arithmetic_cycles(features, target);
  estimate.on_chip = cycle * blocks * warps * (0.7 * work.shared + 1.15 * work.cached);
  estimate.cache =
      features.block_bytes * std::max(cycle * blocks / 56, features.blocks / (2.8 * target.memory_bytes_per_second));
  estimate.memory = features.memory_bytes / target.memory_bytes_per_second;
  estimate.latency = cycle * waves * warp_cycles(features, target);

  // Only other blocks can fill the time in which a whole block waits.
  const double busy = overlap(2.5, {estimate.arithmetic, estimate.on_chip});
  const double stalled = cycle * waves * features.stalls;
  const double on_cores = busy + stalled * stalled / (stalled + (together - 1) * busy + 1e-30);
  const double dispatch = cycle * blocks * (80 + 2 * warps);
  const double steady =
      overlap(1.9, {overlap(2.8, {on_cores, estimate.cache, estimate.memory, dispatch}), estimate.latency});
  const double spills = 1 + estimate.spilled / (work.matrix > 0 ? 15 : 50);
  const double last_wave = 1 + (0.07 + 0.45 * features.imbalance) / waves;
  estimate.seconds =
      launch_seconds * (features.cluster_size > 1 ? 2 : 1) + features.statements * cycle + steady * spills * last_wave;
  return estimate;
}

Estimate estimate_for_cpu(const Features& features, const Target& target) {
  constexpr double second_level_bytes_per_cycle = 48;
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
  estimate.seconds = 0.1 * launch_seconds + overlap(1.3, {estimate.latency, estimate.cache, estimate.memory});
  // A core that is busy does not look far enough ahead to hide the misses that no hint announces.
  const double awaited = cycle * features.stalls;
  estimate.seconds += 0.1 * awaited + 0.7 * awaited * estimate.latency / (awaited + estimate.latency + 1e-30);
  estimate.seconds *= 1 + features.statements / 20000;  // Long code is slow to compile and to fetch.
  return estimate;
}

}  // namespace

Estimate analytic_estimate(const Features& features, const Target& target) {
  Estimate estimate = target.is_gpu() ? estimate_for_gpu(features, target) : estimate_for_cpu(features, target);
  estimate.analytic_seconds = estimate.seconds;
  return estimate;
}

Estimate estimate(const Features& features, const Target& target) {
  Estimate estimate = analytic_estimate(features, target);
  if (target.is_gpu()) estimate.seconds *= learned_factor(network_inputs(features, estimate, target));
  return estimate;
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
          {"analytic_seconds", estimate.analytic_seconds},
          {"seconds", estimate.seconds}};
}

double least_seconds(double bytes, double operations, const Target& target) {
  const double rate = target.clock_hz * target.cores * target.lanes * (target.is_gpu() ? 4 : 3);
  return launch_seconds * (target.is_gpu() ? 1.5 : 0.1) +
         std::max(bytes / (reachable_bandwidth * target.memory_bytes_per_second), operations / rate);
}

}  // namespace ricci
