#include "random/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "graph/gradient/gradient.h"
#include "lower/lower.h"
#include "lower/print.h"
#include "random/dice.h"
#include "search/search.h"
#include "support/graphs.h"
#include "support/machines.h"

namespace ricci::random_tests {
namespace {

/// Transposed, padded, stepped, reversed or misaligned, now and then.
Spec random_layout(const HostTensor& tensor, Dice& dice) {
  Spec spec = tensor.spec();
  if (dice.one_in(4)) spec.alignment = std::max(bytes_of(spec.dtype), dice.pick({1, 4, 8}));
  if (!dice.one_in(3)) return spec;
  std::vector<size_t> order(spec.shape.size());
  std::ranges::iota(std::views::reverse(order), 0);
  spec.strides.resize(order.size());
  std::int64_t stride = dice.pick({1, 1, 1, 2});
  for (const size_t axis : dice.one_in(2) ? dice.shuffled(order) : order) {
    spec.strides[axis] = dice.one_in(6) ? -stride : stride;
    stride = stride * std::max<std::int64_t>(spec.shape[axis], 1) + dice.pick({0, 0, 1, 4});
  }
  return spec;
}

std::string describe(const Spec& spec) {
  return fmt::format("{}({}) strides ({}) aligned {} dynamic ({}){}", name_of(spec.dtype), fmt::join(spec.shape, ","),
                     fmt::join(spec.strides, ","), spec.alignment, fmt::join(spec.dynamic, ","),
                     spec.by_value ? " by value" : "");
}

/// About how many statements one thread runs.
double work_of(const Block& block, const Sizes& sizes) {
  double work = 0;
  for (const Statement& statement : block) {
    work += 1;
    if (const auto* branch = statement.as<If>()) work += work_of(branch->then_block, sizes);
    if (const auto* loop = statement.as<For>()) {
      const std::int64_t trips = std::min((loop->end - loop->begin).bounds().high, sizes(loop->counter.extent()));
      work += static_cast<double>(trips) * work_of(loop->body, sizes);
    }
  }
  return work;
}

void count_units(const Schedule& schedule, TensorCoverage& coverage) {
  for (const KernelSchedule& kernel : schedule.kernels) {
    coverage.mma += kernel.mma ? 1 : 0;
    coverage.wgmma += kernel.wgmma ? 1 : 0;
    coverage.tma += kernel.tma ? 1 : 0;
  }
}

class Experiment {
 public:
  explicit Experiment(const Trial& trial)
      : trial_(trial),
        dice_(trial.seed, ~0U),
        program_((trial.products != nullptr ? random_products : random_program)(trial.seed, trial.limits)),
        report_(program_.source) {}

  std::optional<std::string> failure() {
    try {
      run();
      return std::nullopt;
    } catch (const std::exception& error) {
      return fmt::format("{}\n\nseed {} on {}\n{}", error.what(), trial_.seed, trial_.target.name, report_);
    }
  }

 private:
  void run() {
    constexpr int one_in = 5;
    if (trial_.seed % one_in == one_in - 1) differentiate();
    tensors_ = program_.inputs;
    const size_t inputs = tensors_.size();
    for (HostTensor& output : outputs_for(build(specs_of(tensors_)), tensors_)) {
      tensors_.push_back(HostTensor::random(output.shape(), output.dtype(), trial_.seed, 50, 100));
    }
    specs_ = specs_of(tensors_);
    const Graph reference = build(specs_);
    const Graph graph = trial_.plain_layout ? reference : lay_out();

    const Plan plan = affordable_plan(graph);
    if (std::getenv("RICCI_RANDOM_VERBOSE") != nullptr) report_ += "\n" + to_string(plan);
    if (trial_.runner == Runner::compiler_only) {
      compile_afresh(plan);
      return;
    }

    std::vector<LaidOut> arguments;
    for (size_t at = 0; at < tensors_.size(); ++at) arguments.emplace_back(tensors_[at], specs_[at]);
    const std::optional<std::string> fault = trial_.runner == Runner::simulator
                                                 ? simulate(plan, views_of(arguments))
                                                 : run_compiled(compile_afresh(plan), arguments);
    for (size_t at = 0; at < tensors_.size(); ++at) {
      if (!arguments[at].junk_is_intact()) fail("it wrote outside {}", plan.arguments[at].name);
    }
    std::vector<HostTensor> expected = tensors_;
    try {
      // With fixed sizes, a statement that has a bad subscript may turn out to be unused.
      interpret(fault ? graph : reference, views_of(expected));
    } catch (const Error& error) {
      // A kernel need not compute a value that nothing uses, so it may miss a bad subscript.
      if (fault) return;
    }
    if (fault) fail("it reported `{}`", *fault);
    std::vector<HostTensor> precise = tensors_;
    try {
      interpret(reference, views_of(precise), Arithmetic::in_double);
    } catch (const Error&) {
      precise = expected;
    }
    for (size_t at = inputs; at < tensors_.size(); ++at)
      compare(plan.arguments[at].name, arguments[at].values(), expected[at], precise[at]);
  }

  /// Has the trial run the program's backward pass, if it has one.
  void differentiate() {
    const Graph forward = build(specs_of(program_.inputs));
    const auto inputs = static_cast<int>(program_.inputs.size());
    GradientRequest request;
    for (int at = 0; at < std::ssize(forward.arguments); ++at) {
      if (!is_float(forward.arguments[at].dtype)) continue;
      (at < inputs ? request.inputs : request.results).push_back(at < inputs ? at : at - inputs);
    }
    try {
      static_cast<void>(gradient(forward, request));
    } catch (const Error&) {
      return;
    }
    const std::vector<HostTensor> results = outputs_for(forward, program_.inputs);
    for (const int at : request.results)
      program_.inputs.push_back(HostTensor::random(results[at].shape(), results[at].dtype(), trial_.seed + at));
    request_ = request;
    report_ += "backward\n";
  }

  /// A random schedule may recompute one reduction inside another, which would take hours.
  Plan affordable_plan(const Graph& graph) {
    const double most_work = trial_.runner == Runner::simulator ? 4e6 : 1e8;
    const Sizes sizes(graph.symbols, graph.assumptions, views_of(tensors_));
    const std::string heading = report_;
    Dice dice(trial_.seed, trial_.attempt);
    for (int tries = 1;; ++tries) {
      report_ = heading;
      const Schedule schedule = [&] {
        if (tries > 4) return plain_schedule(graph, trial_.target);
        return dice.one_in(40) ? choose_schedule(graph, trial_.target) : draw_schedule(graph, dice);
      }();
      report_ += to_string(schedule);
      if (parse_schedule(to_string(schedule)) != schedule) fail("the schedule's text does not give it back");
      Plan plan = lower(graph, schedule, trial_.target);
      double work = 0;
      for (const Kernel& kernel : plan.kernels) {
        work += static_cast<double>(sizes(kernel.block.extent())) * kernel.threads() * work_of(kernel.body, sizes);
      }
      if (work > most_work && tries <= 4) continue;
      if (trial_.products != nullptr) count_units(schedule, *trial_.products);
      return plan;
    }
  }

  /// Few random schedules happen to suit it, so each kernel tries it on the boxes of its loops.
  void use_copy_engine(Schedule& schedule, const Graph& graph) const {
    for (KernelSchedule& kernel : schedule.kernels) {
      const bool refills = std::ranges::any_of(kernel.staged, [](const Staging& it) { return !it.loop.empty(); });
      if (kernel.tma || !kernel.uses_tensor_cores() || !refills) continue;
      kernel.tma = true;
      try {
        kernel.tma = !lower(graph, schedule, trial_.target).kernels.empty();
      } catch (const Error&) {
        kernel.tma = false;
      }
    }
  }

  Schedule draw_schedule(const Graph& graph, Dice& dice) const {
    if (trial_.products == nullptr) return random_schedule(graph, trial_.target, dice.engine);
    const auto wanted =
        trial_.target.sm == 90
            ? dice.pick({&KernelSchedule::mma, &KernelSchedule::wgmma, &KernelSchedule::tma, &KernelSchedule::tma})
            : &KernelSchedule::mma;
    std::optional<Schedule> next_best;
    for (int tries = 0; tries < 6; ++tries) {
      Schedule schedule = random_schedule(graph, trial_.target, dice.engine);
      if (wanted == &KernelSchedule::tma) use_copy_engine(schedule, graph);
      if (std::ranges::any_of(schedule.kernels, wanted)) return schedule;
      if (!next_best || std::ranges::any_of(schedule.kernels, &KernelSchedule::uses_tensor_cores)) next_best = schedule;
    }
    return *next_best;
  }

  [[nodiscard]] Graph build(std::span<const Spec> specs) const {
    const size_t inputs = program_.inputs.size();
    const Program parsed = parse(program_.source);
    const Def& def = parsed.defs.front();
    if (!request_) return build_graph(def, specs.first(inputs), specs.subspan(inputs), options_);
    Graph backward = gradient(build_graph(def, specs.first(def.input_count), {}, options_), *request_);
    for (int at = def.input_count; at < std::ssize(specs); ++at) bind_argument(backward, at, specs[at]);
    return backward;
  }

  Graph lay_out() {
    options_.deterministic = dice_.one_in(4);
    const bool dynamic = dice_.one_in(4);
    const bool dense = dynamic || (trial_.products != nullptr && !dice_.one_in(3));
    for (size_t at = 0; at < specs_.size(); ++at) {
      if (!dense) specs_[at] = random_layout(tensors_[at], dice_);
      if (at < program_.inputs.size() && specs_[at].shape.empty()) specs_[at].by_value = dice_.one_in(2);
    }
    std::vector<Spec> typical = dynamic ? with_dynamic_sizes() : specs_;
    Graph graph = build(typical);
    for (size_t at = 0; at < typical.size(); ++at)
      report_ += graph.arguments[at].name + ": " + describe(typical[at]) + "\n";
    return graph;
  }

  /// Makes some sizes dynamic. The plan is made for other values of them, if its graph also serves the real ones.
  std::vector<Spec> with_dynamic_sizes() {
    std::map<std::int64_t, std::int64_t> typical_of;
    std::vector<Spec> typical = specs_;
    for (size_t at = 0; at < specs_.size(); ++at) {
      for (int axis = 0; axis < std::ssize(specs_[at].shape); ++axis) {
        const auto [entry, is_new] = typical_of.try_emplace(specs_[at].shape[axis], -1);
        if (is_new && !dice_.one_in(3)) entry->second = dice_.awkward_size() + 1;
        if (entry->second < 0) continue;
        typical[at].shape[axis] = entry->second;
        specs_[at].dynamic.push_back(axis);
        typical[at].dynamic.push_back(axis);
      }
    }
    try {
      const Graph graph = build(typical);
      const Sizes sizes(graph.symbols, graph.assumptions, views_of(tensors_));
      for (size_t at = 0; at < specs_.size(); ++at) {
        if (!std::ranges::equal(graph.arguments[at].shape, specs_[at].shape, {}, std::cref(sizes))) return specs_;
        report_ += fmt::format("{} is really ({})\n", graph.arguments[at].name, fmt::join(specs_[at].shape, ","));
      }
      return typical;
    } catch (const Error&) {
      return specs_;
    }
  }

  /// How far the reference moves with its precision says how well the program is conditioned.
  void compare(const std::string& name, const HostTensor& actual, const HostTensor& expected,
               const HostTensor& precise) const {
    double largest = 1;
    double noise = 0;
    for (size_t at = 0; at < actual.size(); ++at) {
      if (!std::isfinite(expected[at])) continue;
      largest = std::max(largest, std::abs(expected[at]));
      noise = std::max(noise, std::abs(expected[at] - precise[at]));
    }
    const double slack =
        is_float(actual.dtype()) ? (program_.has_16_bit_floats ? 2e-2 : 1e-4) * largest + 16 * noise : 0;
    for (size_t at = 0; at < actual.size(); ++at) {
      const bool same =
          actual.scalar(at) == expected.scalar(at) || (std::isnan(actual[at]) && std::isnan(expected[at]));
      if (same || (is_float(actual.dtype()) && std::abs(actual[at] - expected[at]) <= slack)) continue;
      fail("element {} of {}({}) is {}, not {}", at, name, fmt::join(actual.shape(), ","), actual[at], expected[at]);
    }
  }

  const Trial& trial_;
  Dice dice_;
  RandomProgram program_;
  std::string report_;
  Options options_;
  std::optional<GradientRequest> request_;
  std::vector<HostTensor> tensors_;  // The inputs, then the outputs as they are before the call.
  std::vector<Spec> specs_;
};

}  // namespace

std::optional<std::string> failure_of(const Trial& trial) { return Experiment(trial).failure(); }

std::string shrunk_failure(Trial trial, std::string failure) {
  const int attempts = trial.runner == Runner::simulator && trial.products == nullptr ? 12 : 2;
  const auto still_fails = [&](const auto& change) {
    Trial smaller = trial;
    change(smaller);
    for (int tried = 0; tried < attempts; ++tried, ++smaller.attempt) {
      if (const auto report = failure_of(smaller)) {
        trial = smaller;
        failure = *report;
        return true;
      }
    }
    return false;
  };
  still_fails([](Trial& it) { it.plain_layout = true; });
  for (int count = 1; count < 5 && !still_fails([&](Trial& it) { it.limits.statements = count; });) ++count;
  for (int depth = 0; depth < 3 && !still_fails([&](Trial& it) { it.limits.depth = depth; });) ++depth;
  for (int size = 2; size < 64 && !still_fails([&](Trial& it) { it.limits.size = size; });) size = 2 * size + 1;
  return failure;
}

}  // namespace ricci::random_tests
