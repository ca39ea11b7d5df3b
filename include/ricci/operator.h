#pragma once
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ricci/error.h"
#include "ricci/function.h"
#include "ricci/implementation.h"

namespace ricci {

/// Where and how one call runs.
struct Handle {
  Stream stream = nullptr;
  /// Scratch memory on the tensors' device, aligned to 256 bytes. Without it, Ricci takes what the call needs.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  std::string_view implementation = {};  ///< Forces the one with this name.
};

/// How Ricci makes a result of the caller's own type. Specialise it for a type that lacks these members.
template <typename Tensor>
struct TensorTraits {
  /// A dense tensor with the shape, type and device of `wanted`. Its data is aligned to 16 bytes.
  static Tensor empty(const DLTensor& wanted) { return Tensor::empty(wanted); }
  static void* data(Tensor& tensor) { return tensor.data(); }
};

/// One implementation, made ready for one layout of the operands. It is immutable, thread-safe and cheap to copy.
class PreparedCall {
 public:
  struct State;
  explicit PreparedCall(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Checks the operands against those it was prepared for, and runs.
  void run(Operands inputs, Outputs outputs, const Handle& handle = {}) const;
  void operator()(Operands inputs, Outputs outputs, const Handle& handle = {}) const { run(inputs, outputs, handle); }

  [[nodiscard]] const std::string& implementation() const;
  [[nodiscard]] const CallLayout& layout() const;
  [[nodiscard]] std::size_t workspace_bytes() const;

  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// How one implementation fared in tuning.
struct ImplementationTime {
  std::string name;
  double seconds = 0;
  std::string problem = {};  ///< Why it was not timed: it declined, failed or disagreed.
};

struct CacheCounts {
  std::size_t size = 0;
  std::size_t hits = 0;
  std::size_t misses = 0;
};

/// An operation with named implementations, of which each call takes the best that accepts it.
/// It is thread-safe, and copies share their implementations and their cache.
class Operator {
 public:
  struct State;
  /// Gives the shape and type of each result, or throws for operands that make no sense.
  using Infer = std::function<std::vector<Spec>(const CallLayout&)>;
  /// Calls with equal keys share one instance and one tuning result.
  using Key = std::function<std::string(const CallLayout&)>;

  /// `declaration` is as in "norm(tensor x, tensor gain = none, number eps = 1e-5)"; docs/operators.md has the kinds.
  /// Without `infer`, there is one result, of the first tensor's shape and type.
  explicit Operator(std::string_view declaration, Infer infer = {}, Key key = {});

  /// It takes the place of one with the same name and device. Otherwise it is the last choice, or the `preferred` one.
  void add(Implementation implementation, bool preferred = false) const;
  void remove(std::string_view name) const;
  /// The names, in order of preference; for "cpu" or "cuda" alone, if that is given.
  [[nodiscard]] std::vector<std::string> implementations(std::string_view device = {}) const;

  /// Runs where the tensors live. On a GPU it only queues the work.
  void run(Operands inputs, Outputs outputs, const Handle& handle = {}) const;
  void operator()(Operands inputs, Outputs outputs, const Handle& handle = {}) const { run(inputs, outputs, handle); }

  /// Runs, and returns new results of the caller's own type.
  template <typename Tensor>
  [[nodiscard]] std::vector<Tensor> make_all(Operands inputs, const Handle& handle = {}) const {
    std::deque<Tensor> results;  // A vector might copy its tensors as it grows.
    const auto allocate = [&](std::size_t /*position*/, const DLTensor& wanted) {
      return TensorTraits<Tensor>::data(results.emplace_back(TensorTraits<Tensor>::empty(wanted)));
    };
    run(inputs, allocate, handle);
    return {std::make_move_iterator(results.begin()), std::make_move_iterator(results.end())};
  }

  /// The same for an operator with one result.
  template <typename Tensor>
  [[nodiscard]] Tensor make(Operands inputs, const Handle& handle = {}) const {
    std::optional<Tensor> result;
    const auto allocate = [&](std::size_t position, const DLTensor& wanted) {
      if (position != 0) throw Error(name() + " has several results: call make_all");
      return TensorTraits<Tensor>::data(result.emplace(TensorTraits<Tensor>::empty(wanted)));
    };
    run(inputs, allocate, handle);
    if (!result) throw Error(name() + " has no result: call run");
    return std::move(*result);
  }

  /// Specs can stand for tensors in these two. With specs alone, `device` is "cpu" or "cuda".
  [[nodiscard]] std::vector<Spec> infer(Operands inputs) const;
  [[nodiscard]] PreparedCall prepare(Operands inputs, Values outputs = {}, const Handle& handle = {},
                                     const std::string& device = {}) const;

  /// Checks the implementations against each other and times them, on copies of the operands. The winner comes first,
  /// and serves later calls in any process. Ricci programs first have their schedules tuned, for `options.seconds`.
  std::vector<ImplementationTime> tune(Operands inputs, Values outputs = {}, const TuneOptions& options = {}) const;

  void clear_cache() const;
  [[nodiscard]] CacheCounts cache_counts() const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::string& declaration() const;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ricci
