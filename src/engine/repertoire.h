#pragma once
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/executor.h"
#include "engine/size_history.h"

namespace ricci {

/// The executors that a function's plain calls use. It is bounded, and not thread-safe.
///
/// A call gets an executor for its very sizes, until some size keeps changing. From then on it gets the one that the
/// cost model prefers among those that take the size at call time. Another of those is compiled only for sizes that
/// are far from all before, and only where the model expects a clear gain. Sizes that a tuned kernel takes
/// always get that one.
class Repertoire {
 public:
  [[nodiscard]] Executor executor_for(const std::shared_ptr<const Definition>& definition, const Signature& signature);

  /// Takes the place of any that was compiled for the same problem.
  void adopt(Executor executor);

  [[nodiscard]] std::size_t compile_count() const { return compile_count_; }

 private:
  /// The base-2 logarithm of each size of each input, rounded down.
  using Magnitudes = std::vector<int>;

  struct Entry {
    Executor executor;
    std::map<Magnitudes, double> predicted_seconds = {};
  };

  struct Search {
    Magnitudes magnitudes;
    SizeLimits limits;
  };

  /// Calls of one kind.
  struct Family {
    SizeHistory history;
    std::vector<Search> searched = {};
    int compiles = 0;
    bool has_unlimited = false;
  };

  struct Choice {
    std::list<Entry>::iterator entry;
    double seconds;
  };

  [[nodiscard]] Family& family_of(const Signature& signature);
  [[nodiscard]] std::optional<Choice> best_that_fits(const Signature& signature, const Problem& exact);
  [[nodiscard]] std::optional<Executor> general_executor(const Problem& exact, const Signature& signature,
                                                         Signature general, Family& family);
  [[nodiscard]] std::optional<Executor> tuned_general_executor(const Problem& exact, const Signature& signature,
                                                               Family& family);
  [[nodiscard]] std::list<Entry>::iterator entry_for(const Problem& problem);
  Executor use(std::list<Entry>::iterator entry);
  Executor compile(Problem problem, Schedule schedule, Family& family);

  std::list<Entry> entries_;  // The most recently used comes first.
  std::list<Family> families_;
  std::size_t compile_count_ = 0;
};

}  // namespace ricci
