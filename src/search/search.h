#pragma once
#include <functional>
#include <memory>
#include <random>

#include "base/target.h"
#include "graph/graph.h"
#include "schedule/schedule.h"

namespace ricci {

struct Plan;

/// A schedule that is legal for any graph: every reduction has a kernel of its own, and nothing is staged.
[[nodiscard]] Schedule plain_schedule(const Graph& graph, const Target& target);

/// What the back-end compiler made of one kernel.
struct Compiled {
  int registers;
  int spilled_bytes;
};
/// Compiles a schedule's kernels, or throws.
using Inspector = std::function<std::vector<Compiled>(const Schedule&)>;

/// The cost model's best schedule. It measures nothing, and always gives the same answer.
/// With an inspector, a choice that takes far more registers than was expected gives way to the next.
[[nodiscard]] Schedule choose_schedule(const Graph& graph, const Target& target, const Inspector& inspect = {});

/// How many schedules that choice weighs, and how many it passes over for each reason.
[[nodiscard]] std::string describe_search(const Graph& graph, const Target& target);

/// Fills in a partial schedule. Its kernels stay as they are cut, and keep the choices that it names.
[[nodiscard]] Schedule complete_schedule(const Graph& graph, const Schedule& partial, const Target& target);

/// A legal schedule from anywhere in the space, for tests.
[[nodiscard]] Schedule random_schedule(const Graph& graph, const Target& target, std::mt19937_64& random);

/// What the cost model expects of a call.
[[nodiscard]] double predicted_seconds(const Graph& graph, const Schedule& schedule, const Target& target);
/// Likewise, at the typical sizes of `graph`, which may differ from those that the plan was made for.
[[nodiscard]] double predicted_seconds(const Plan& plan, const Graph& graph);

/// What the cost model counts and predicts for each kernel, as one JSON object a line.
[[nodiscard]] std::string export_features(const Plan& plan, const Graph& graph);

/// What was fused, where each tensor lives, and what the cost model expects.
[[nodiscard]] std::string explain(const Graph& graph, const Schedule& schedule, const Target& target);

/// The search as a tuner sees it: it proposes schedules, and learns from their times.
class Explorer {
 public:
  Explorer(const Graph& graph, const Target& target, const std::vector<Schedule>& starts = {});
  Explorer(const Explorer&) = delete;
  Explorer& operator=(const Explorer&) = delete;
  ~Explorer();

  /// About `count` legal schedules that were not proposed before, the most promising first.
  /// The very first is that of `choose_schedule` with no inspector.
  /// None means that the space is exhausted. Runs on the thread pool.
  [[nodiscard]] std::vector<Schedule> propose(int count);

  /// Reports the time of each of a schedule's kernels; none, if it failed.
  void observe(const Schedule& schedule, const std::vector<double>& kernel_seconds);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ricci
