#pragma once
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "dispatch/formula.h"
#include "dispatch/prepared_call.h"
#include "dispatch/schema.h"
#include "engine/key_cache.h"
#include "ricci/operator.h"

namespace ricci {

struct Operator::State {
  /// A list is never changed once it is shared, so users' code runs outside the lock.
  using Implementations = std::shared_ptr<const std::vector<Implementation>>;

  /// An instance that calls with one of the operator's own keys share.
  struct Choice {
    std::string implementation;
    std::shared_ptr<const Instance> instance;
  };

  /// The layout, with the outputs checked against the inferred ones or else filled in.
  [[nodiscard]] CallLayout layout_of(Operands filled, Values outputs, bool outputs_given,
                                     const std::string& device = {}) const;

  /// The first Ricci program among the implementations that takes this call, for a framework to trace.
  [[nodiscard]] Formula formula_for(Operands filled, std::string_view implementation);

  [[nodiscard]] Implementations implementations() const;
  void change_implementations(const std::function<void(std::vector<Implementation>&)>& change);
  void forget_choices();

  std::shared_ptr<const Schema> schema;
  Infer infer;
  Key key;

  static constexpr std::size_t capacity = 1024;
  KeyCache<PreparedCall::State> calls{capacity};
  KeyCache<Choice> choices{capacity};
  KeyCache<Formula> formulas{capacity};
  std::atomic<std::uint64_t> generation = 0;  ///< It outdates a choice that was being made while they were forgotten.
  std::atomic<std::size_t> hits = 0;
  std::atomic<std::size_t> misses = 0;

 private:
  mutable std::mutex mutex_;
  Implementations implementations_ = std::make_shared<std::vector<Implementation>>();
};

[[nodiscard]] bool serves(const Implementation& implementation, DLDevice device);

/// Calls the implementation's `prepare`, with the device's context current.
[[nodiscard]] std::shared_ptr<const Instance> instance_of(const Implementation& implementation,
                                                          const CallLayout& layout);

}  // namespace ricci
