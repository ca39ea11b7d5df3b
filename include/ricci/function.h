#pragma once
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ricci/executor.h"
#include "ricci/options.h"

namespace ricci {

struct CompileOptions {
  /// As `Executor::schedule` gives it. Empty means the tuned one, or failing that the cost model's choice.
  std::string schedule = {};
  /// "cpu", "cuda" (the current GPU), or a kind such as "cuda:sm_90", which needs no GPU.
  /// Empty means where the tensors live; with specs alone, the CPU.
  std::string target = {};
};

struct TuneProgress {
  double elapsed_seconds = 0;
  int measured = 0;
  int rejected = 0;          ///< Candidates that did not compile, did not run or gave a wrong result.
  double first_seconds = 0;  ///< The time of the cost model's choice, once it is known.
  double best_seconds = 0;
};

struct TuneOptions {
  double seconds = 10;
  std::string target = {};  ///< "cpu" or "cuda", where specs stand for all the tensors.
  Stream stream = nullptr;  ///< The one that may still be writing the inputs.
  /// Called on the calling thread several times a second, and once at the end. If it returns false, tuning stops and
  /// keeps its best so far. Without it, progress goes to standard error when that is a terminal.
  std::function<bool(const TuneProgress&)> on_progress = {};
};

/// One def. It compiles itself for each new layout of its arguments. It is thread-safe, and copies share their kernels.
///
/// Where `outputs` may be left out, the results are taken to be dense and newly allocated.
class Function {
 public:
  struct State;
  explicit Function(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Runs where the tensors live. On a GPU it only queues the work.
  void run(Values inputs, Outputs outputs, Stream stream = nullptr) const;
  void operator()(Values inputs, Outputs outputs, Stream stream = nullptr) const { run(inputs, outputs, stream); }

  /// The shape and type of each result.
  [[nodiscard]] std::vector<Spec> infer(Values inputs) const;

  [[nodiscard]] Executor compile(Values inputs, Values outputs = {}, const CompileOptions& options = {}) const;

  /// Measures schedules on copies of the arguments, and keeps the winner for later calls in any process.
  Executor tune(Values inputs, Values outputs = {}, const TuneOptions& options = {}) const;

  /// The text of one stage of the compiler: "graph", "search", "schedule", "explain", "features", "plan" or "source".
  [[nodiscard]] std::string show(std::string_view stage, Values inputs, Values outputs = {},
                                 const CompileOptions& options = {}) const;

  /// Runs the reference interpreter, on tensors on the host.
  void interpret(Values inputs, Outputs outputs) const;

  /// The backward function. It takes this one's inputs, then a cotangent for each of `results`, and gives the gradient
  /// for each of `inputs`. No names means all the floats. Keep it, for it owns its kernels.
  [[nodiscard]] Function gradient(const std::vector<std::string>& inputs = {},
                                  const std::vector<std::string>& results = {}) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::vector<std::string>& input_names() const;
  [[nodiscard]] const std::vector<std::string>& output_names() const;
  /// The whole text that it was defined in.
  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] const Options& options() const;
  /// How many executors its plain calls have needed so far.
  [[nodiscard]] std::size_t compile_count() const;

  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// The defs of one source text, in order.
class Module {
 public:
  explicit Module(std::vector<Function> functions) : functions_(std::move(functions)) {}

  /// Throws an error that lists the defs, if none has this name.
  [[nodiscard]] Function operator[](std::string_view name) const;
  [[nodiscard]] const std::vector<Function>& functions() const { return functions_; }

 private:
  std::vector<Function> functions_;
};

/// Parses and checks a program. Errors give their position in `file_name`.
[[nodiscard]] Module define(std::string_view source, const Options& options = {},
                            std::string_view file_name = "<string>");
[[nodiscard]] Module load(const std::filesystem::path& path, const Options& options = {});

/// The function that NumPy's notation, such as "bij,bjk->bik", stands for. It serves operands of any sizes that have
/// these types and ranks, and that broadcast along the same axes.
[[nodiscard]] Function einsum(std::string_view subscripts, Values operands, const Options& options = {});

}  // namespace ricci
