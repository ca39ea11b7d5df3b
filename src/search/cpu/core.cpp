#include "search/cpu/core.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lower/passes/statements.h"

namespace ricci::cpu {
namespace {

struct Cost {
  Demand demand;
  double latency;
};

/// For one register's worth. These follow the sequences in emit/helpers.
Cost cost_of(Op op, DType type, int lanes) {
  const double twice = type == DType::float64 ? 2 : 1;
  switch (op) {
    case Op::multiply: return {{.multiplies = 1}, 3.5};
    case Op::fma: return {{.multiplies = 1}, 4};
    case Op::add:
    case Op::subtract: return {{.vectors = 1}, 3};
    case Op::min:
    case Op::max:
    case Op::fmin:
    case Op::fmax: return {{.vectors = is_float(type) ? 2.5 : 1}, 4};
    case Op::min_of_three:
    case Op::max_of_three: return {{.vectors = 3.5}, 5};
    case Op::divide:
    case Op::modulo:
      return is_float(type) ? Cost{{.vectors = 1, .stalls = 5 * twice}, 13}
                            : Cost{{.vectors = 10, .stalls = 4.0 * lanes}, 30};
    case Op::fmod: return {{.multiplies = 1, .vectors = 12, .stalls = 5 * twice}, 30};
    case Op::sqrt: return {{.vectors = 1, .stalls = 10 * twice}, 18};
    case Op::approx_rsqrt:
    case Op::rsqrt: return {{.multiplies = 4, .vectors = 3, .stalls = 25 * (twice - 1)}, 22};
    case Op::decay: return {{.multiplies = 5, .vectors = 2}, 28};
    case Op::approx_exp2: return {{.multiplies = 5, .vectors = 3}, 28};
    case Op::exp:
    case Op::exp2: return {{.multiplies = 6 * twice, .vectors = 3 * twice}, 32 * twice};
    case Op::sigmoid: return {{.multiplies = 6 * twice, .vectors = 6 * twice, .stalls = 7 * twice}, 48 * twice};
    case Op::log:
    case Op::log2: return {{.multiplies = 7 * twice, .vectors = 18, .stalls = 7 * twice}, 50};
    case Op::tanh: return {{.multiplies = 10 * twice, .vectors = 6, .stalls = 5 * twice}, 55};
    case Op::sin:
    case Op::sinpi:
    case Op::cospi:
    case Op::cos: return {{.multiplies = 12 * twice, .vectors = 10, .stalls = 7}, 55};
    case Op::tan:
    case Op::asin:
    case Op::acos:
    case Op::atan:
    case Op::atan2: return {{.multiplies = 12 * twice, .vectors = 22, .stalls = 12 * twice}, 65};
    case Op::expm1:
    case Op::log1p:
    case Op::asinh:
    case Op::acosh:
    case Op::atanh:
    case Op::erfinv:
    case Op::erfcinv:
    case Op::normcdfinv:
    case Op::cbrt:
    case Op::rcbrt: return {{.multiplies = 30, .vectors = 30, .stalls = 20}, 110};
    case Op::exp10:
    case Op::log10:
    case Op::sinh:
    case Op::cosh:
    case Op::pow:
    case Op::erfc:
    case Op::normcdf:
    case Op::lgamma:
      if (type == DType::float32) return {{.multiplies = 36, .vectors = 30, .stalls = 20}, 110};
      break;
    case Op::erf:
    case Op::hypot:
      if (type == DType::float32) return {{.multiplies = 12, .vectors = 10, .stalls = 7}, 55};
      break;
    case Op::round_to_half:
    case Op::round_to_bfloat16:
    case Op::round: return {{.vectors = 6}, 10};
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::copysign: return {{.vectors = 1.5}, 4};
    default:
      if (op < Op::acos) return {{.vectors = 1}, 2};
  }
  return {{.scalars = 4, .stalls = 30.0 * lanes}, 30};
}

constexpr std::array exponentials{Op::decay, Op::approx_exp2, Op::exp, Op::exp2, Op::sigmoid};

/// What sets one kind of core apart.
struct Core {
  double vectors_per_cycle;
  double instructions_per_cycle;
  double interference;  // The share of the idler units' cycles that still shows.
  Cost exponent;        // On top of `cost_of`, to split an exponent off and scale by it.
  Demand masked_load;
  Demand masked_store;
};

/// Cores with AVX-512 are the newer and wider ones, and have instructions for exponents and masks.
const Core& core_of(const Target& target) {
  static constexpr Core wide{.vectors_per_cycle = 3.2, .instructions_per_cycle = 5.5, .interference = 0.15};
  static constexpr Core narrow{.vectors_per_cycle = 2.4,
                               .instructions_per_cycle = 4,
                               .interference = 0.3,
                               .exponent = {{.multiplies = 3, .vectors = 1}, 10},
                               .masked_load = {.vectors = 1, .loads = 1},
                               .masked_store = {.vectors = 2, .scalars = 3}};
  return target.name == "cpu:avx512" ? wide : narrow;
}

/// The vectors that it takes to cover the offsets; 0 if they are all one.
double windows_over(std::span<const std::int64_t> offsets) {
  std::vector<std::int64_t> sorted(std::from_range, offsets);
  std::ranges::sort(sorted);
  if (sorted.front() == sorted.back()) return 0;
  double windows = 0;
  for (auto next = sorted.begin(); next != sorted.end(); ++windows) {
    next = std::ranges::lower_bound(sorted, *next + std::ssize(sorted));
  }
  return windows;
}

bool is_contiguous(std::span<const std::int64_t> offsets) {
  return std::ranges::adjacent_find(offsets, [](std::int64_t a, std::int64_t b) { return b != a + 1; }) ==
         offsets.end();
}

}  // namespace

void Demand::add(const Demand& more, double times) {
  for (const auto field :
       {&Demand::multiplies, &Demand::vectors, &Demand::scalars, &Demand::loads, &Demand::stores, &Demand::stalls}) {
    this->*field += more.*field * times;
  }
}

double Demand::arithmetic_cycles(const Target& target) const {
  const Core& core = core_of(target);
  return std::max({multiplies / 2, (multiplies + vectors) / core.vectors_per_cycle, stalls,
                   instructions() / core.instructions_per_cycle});
}

double Demand::access_cycles() const { return std::max(loads / 1.8, stores); }

int vector_registers(const Target& target) {
  return target.name == "cpu:avx512" || target.name == "cpu:neon" ? 32 : 16;
}

Step step_for(const Statement& statement, const Compute& compute, const Kernel& kernel, const Target& target) {
  const DType operand = kernel.registers[compute.operands.back()];
  const DType result = kernel.registers[compute.result];
  if (compute.op == Op::convert && operand == result) return {&statement};
  const Cost cost = cost_of(compute.op, operand, kernel.threads());
  Step step{&statement, {}, cost.latency};
  if (std::ranges::contains(exponentials, compute.op)) {
    step.demand = core_of(target).exponent.demand;
    step.latency += core_of(target).exponent.latency;
  }
  // Compilers split a vector that is wider than a register clumsily.
  const bool is_split = std::max(bytes_of(operand), bytes_of(result)) * kernel.threads() > 4 * target.lanes;
  step.demand.add(cost.demand, is_split ? 4 : 1);
  return step;
}

Demand demand_of_mask(const Target& target, bool is_store) {
  return is_store ? core_of(target).masked_store : core_of(target).masked_load;
}

Demand demand_of_load(const Access& access) {
  const auto lanes = static_cast<double>(access.offsets.size());
  const double windows = windows_over(access.offsets);
  const double elements = access.elements;
  if (windows == 0) return {.vectors = access.is_masked ? 3 * elements : 0, .loads = elements};
  if (is_contiguous(access.offsets))
    return {.vectors = access.is_masked ? 0.3 : 0, .loads = elements * (access.is_aligned ? 1 : 1.8)};
  if (access.is_masked || access.is_indirect) return {.vectors = 3 * lanes * elements, .loads = lanes * elements};
  if (elements > 1 && windows >= lanes / 4) return {.vectors = 1.3 * (lanes + elements), .loads = lanes};
  const double pieces = windows <= lanes / 2 ? windows : lanes;
  return {.vectors = (pieces < lanes ? 1.5 : 2.5) * pieces * elements, .loads = pieces * elements};
}

Demand demand_of_store(const Access& access) {
  const auto lanes = static_cast<double>(access.offsets.size());
  const double windows = windows_over(access.offsets);
  const double elements = access.elements;
  if (windows == 0) return {.vectors = elements, .stores = elements};
  if (is_contiguous(access.offsets)) return {.stores = elements * (access.is_aligned && !access.is_masked ? 1 : 2)};
  if (elements > 1 && windows >= lanes / 4 && !access.is_masked && !access.is_indirect) {
    return {.vectors = 1.3 * (lanes + elements), .stores = 0.7 * lanes};
  }
  if (windows <= lanes / 4 && !access.is_indirect)
    return {.vectors = windows * elements, .stores = 2 * windows * elements};
  return {.scalars = 8 * lanes * elements, .loads = 3 * lanes * elements, .stores = lanes * elements};
}

/// Instructions enter at the pace of the busiest unit, and no further ahead of an unfinished one than a core can see.
double cycles_of_repeating(std::span<const Step> body, std::vector<double>& ready, const Target& target) {
  constexpr double lookahead = 130;
  Demand total;
  for (const Step& step : body) {
    total.add(step.demand);
    for_each_operand(*step.statement, [&](Register each) { ready[each] = 0; });
  }
  const auto [idler, busiest] = std::minmax({total.arithmetic_cycles(target), total.access_cycles()});
  const double pace = (busiest + core_of(target).interference * idler) / std::max(total.instructions(), 1.0);

  struct Flight {
    double number;
    double end;
  };
  std::vector<Flight> flights;
  size_t oldest = 0;
  double entered = 0;
  double clock = 0;
  double latest = 0;
  double taken = 0;
  for (int run = 0; run < 2; ++run) {
    const std::pair before(clock, latest);
    for (const Step& step : body) {
      entered += step.demand.instructions();
      clock += pace * step.demand.instructions() + step.nested;
      for (; oldest < flights.size() && flights[oldest].number < entered - lookahead; ++oldest) {
        clock = std::max(clock, flights[oldest].end);
      }
      double end = clock;
      for_each_operand(*step.statement, [&](Register each) { end = std::max(end, ready[each]); });
      end += step.latency;
      for_each_result(*step.statement, [&](Register each) { ready[each] = end; });
      flights.push_back({entered, end});
      latest = std::max(latest, end);
    }
    taken = std::max(clock - before.first, latest - before.second);
  }
  // Short bodies overlap one another only as far as the core can see.
  return std::max(taken, (latest - clock) * std::min(1.0, total.instructions() / lookahead));
}

}  // namespace ricci::cpu
