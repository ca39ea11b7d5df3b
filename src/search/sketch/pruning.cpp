#include "search/sketch/pruning.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace ricci {
namespace {

double threads(const Sketch& sketch, const Limits& limits) {
  if (!limits.target.is_gpu()) {
    const auto lanes = static_cast<unsigned>(sketch.features.threads);
    return std::max(1.0 * lanes / limits.target.lanes, 1.0 * std::bit_ceil(lanes) / lanes);
  }
  const double resident = sketch.features.threads * sketch.features.min_blocks;
  return std::max(sketch.features.threads / 1024.0, resident / std::max(limits.target.max_threads_per_core, 1));
}

double shared_memory(const Sketch& sketch, const Limits& limits) {
  return sketch.features.shared_bytes / static_cast<double>(limits.target.max_shared_bytes);
}

double code_size(const Sketch& sketch, const Limits& limits) { return sketch.features.statements / limits.operations; }

/// Sums that outgrow the registers go to local memory.
double registers(const Sketch& sketch, const Limits& limits) {
  return limits.target.is_gpu() ? sketch.features.registers / (sketch.features.registers_at_launch + 24) : 0;
}

double idle_lanes(const Sketch& sketch, const Limits& /*limits*/) { return 0.3 / sketch.busy_lanes; }

/// A few threads must not do alone what many could share.
double serial_extent(const Sketch& sketch, const Limits& limits) {
  constexpr double short_thread = 20'000;
  const double cores = sketch.features.blocks / limits.target.cores;
  return std::min(sketch.features.work.issued / short_thread, 0.25 / cores);
}

double recomputation(const Sketch& sketch, const Limits& /*limits*/) {
  constexpr double short_thread = 500;
  return std::min(sketch.recomputation / 16, sketch.features.work.issued / short_thread);
}

}  // namespace

const std::array<Rule, 7> rules{{{"threads", true, threads},
                                 {"shared memory", true, shared_memory},
                                 {"code size", true, code_size},
                                 {"registers", false, registers},
                                 {"idle lanes", false, idle_lanes},
                                 {"serial extent", false, serial_extent},
                                 {"recomputation", false, recomputation}}};

Census& Census::operator+=(const Census& more) {
  std::ranges::transform(pruned, more.pruned, pruned.begin(), std::plus());
  for (const auto count : {&Census::unpromising, &Census::repeated, &Census::illegal, &Census::weighed})
    this->*count += more.*count;
  return *this;
}

std::string to_string(const Census& census) {
  std::string text = fmt::format("weighed: {}\nillegal: {}\nrepeated: {}\nunpromising: {}\n", census.weighed,
                                 census.illegal, census.repeated, census.unpromising);
  for (size_t at = 0; at < rules.size(); ++at)
    text += fmt::format("pruned for {}: {}\n", rules.at(at).name, census.pruned.at(at));
  return text;
}

bool is_pruned(const Sketch& sketch, const Limits& limits, bool only_hard, Census& census) {
  const auto* broken = std::ranges::find_if(
      rules, [&](const Rule& rule) { return (rule.is_hard || !only_hard) && rule.strain(sketch, limits) > 1; });
  if (broken != rules.end()) ++census.pruned.at(broken - rules.begin());
  return broken != rules.end();
}

double penalty_for(const Sketch& sketch, const Limits& limits) {
  double penalty = 1;
  for (const Rule& rule : rules) {
    if (const double strain = rule.strain(sketch, limits); rule.is_hard && strain > 1) penalty *= 4 * strain * strain;
  }
  return penalty;
}

}  // namespace ricci
