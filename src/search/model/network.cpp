#include "search/model/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

namespace ricci {
namespace {

/// Defines `widths` and `weights`: the least and greatest of each input, then each layer's biases and matrix.
#include "search/model/weights.inc"

}  // namespace

std::vector<float> network_inputs(const Features& features, const Estimate& analytic, const Target& target) {
  const Work& work = features.work;
  const Events& events = features.events;
  const double warps = std::ceil(features.threads / 32.0);
  const double blocks = features.blocks / target.cores;
  const double waves = blocks / analytic.resident_blocks;
  const double seconds = analytic.analytic_seconds;
  const double issued = work.issued + 1;
  const double warp_cycles = seconds * target.clock_hz / std::ceil(std::max(waves, 1.0));

  std::vector<float> inputs;
  const auto add_logarithms = [&](double least, std::initializer_list<double> values) {
    for (const double value : values) inputs.push_back(std::log(static_cast<float>(least + value)));
  };
  const auto add_shares = [&](double whole, std::initializer_list<double> parts) {
    for (const double part : parts) inputs.push_back(std::sqrt(std::max(static_cast<float>(part / whole), 0.0F)));
  };
  add_logarithms(0.05, {blocks, waves, warps, analytic.resident_blocks, features.cluster_size * 1.0,
                        std::min(std::ceil(blocks), analytic.resident_blocks) * warps, features.imbalance,
                        features.memory_bytes / static_cast<double>(target.l2_bytes), events.bytes_per_load});
  add_logarithms(1, {seconds * target.clock_hz, features.statements, issued, features.registers, analytic.spilled,
                     features.registers_at_launch * 1.0, events.hot_statements, events.hot_trips, events.hot_loads,
                     events.steps_ahead, events.addresses, work.barriers, events.loads, events.product_columns});
  add_shares(seconds, {analytic.arithmetic, analytic.on_chip, analytic.cache, analytic.memory, analytic.latency});
  add_shares(issued, {work.logic, work.special, work.doubles, work.shared, work.cached, work.matrix / 2048,
                      features.longest, events.loads, events.stores, events.shared_accesses, events.copies,
                      events.shuffles, events.merges, events.guards, events.branches, events.steps});
  add_shares(warp_cycles, {features.latency, features.stalls, features.longest, work.barriers, events.loads,
                           events.gathers, events.steps, events.boxes, events.products, events.cluster_barriers});
  add_shares(1, {blocks / std::ceil(blocks + 1e-9), waves / std::ceil(waves + 1e-9), warps / std::ceil(warps / 4) / 4,
                 features.threads / (32 * warps), features.min_blocks * 1.0, features.producer_threads * 1.0,
                 features.registers / std::max(features.body_registers, features.registers_at_launch),
                 features.shared_bytes / static_cast<double>(target.max_shared_bytes),
                 features.shared_bytes * analytic.resident_blocks / static_cast<double>(target.l1_bytes),
                 events.load_passes / (events.loads + 0.01), events.store_passes / (events.stores + 0.01),
                 work.shared / (events.shared_accesses + 0.01), events.stored_share, events.scattered,
                 events.cached_bytes * analytic.resident_blocks / static_cast<double>(target.l1_bytes)});
  return inputs;
}

double learned_factor(std::vector<float> inputs) {
  std::span<const float> rest = weights;
  const auto take = [&](size_t count) { return std::exchange(rest, rest.subspan(count)).first(count); };
  // Beyond what it was trained on, a network can say anything.
  for (float& input : std::span(inputs).first(widths.front())) {
    const auto ends = take(2);
    input = std::clamp(input, ends[0], ends[1]);
  }
  for (size_t layer = 1; layer < widths.size(); ++layer) {
    const auto biases = take(widths.at(layer));
    std::vector<float> outputs(std::from_range, biases);
    for (const float input : std::span(inputs).first(widths.at(layer - 1))) {
      const float signal = layer == 1 ? input : std::max(input, 0.0F);
      std::ranges::transform(take(outputs.size()), outputs, outputs.begin(),
                             [&](float weight, float sum) { return sum + weight * signal; });
    }
    inputs = std::move(outputs);
  }
  return std::exp(inputs.front());
}

}  // namespace ricci
