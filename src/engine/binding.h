#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/frame.h"
#include "engine/routine.h"

namespace ricci {

/// All that decides how a call runs, as words that are quick to gather and compare. Equal keys mean equal signatures.
class CallKey {
 public:
  CallKey(const Def& def, Values inputs, const Outputs& outputs, Stream stream);

  [[nodiscard]] std::span<const std::int64_t> words() const { return words_.first(size_); }

 private:
  void add(const Value& value, const TensorDeclaration& declared, Stream stream);

  InlineArray<std::int64_t, 128> words_;
  std::size_t size_ = 0;
};

/// A call's arguments, fitted to a problem.
struct Fit {
  /// Throws an error that names the argument, unless code that was compiled for the problem serves the call.
  Fit(const Problem& problem, const Signature& signature);

  Sizes sizes;
  std::vector<Slot> slots;
};

/// A routine, checked against one signature and with all worked out that the signature decides.
class Binding {
 public:
  Binding(const Problem& problem, const Routine& routine, const Signature& signature);

  /// The values have the signature that it was made for. Without a `workspace`, it takes its own.
  void run(Values inputs, const Outputs& outputs, Stream stream, void* workspace = nullptr) const;

  [[nodiscard]] DLDevice device() const { return device_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] const Steps& steps() const { return steps_; }

 private:
  std::shared_ptr<const Definition> definition_;
  DLDevice device_;
  std::vector<Slot> slots_;
  Steps steps_;
  std::vector<std::string> faults_;
  std::int32_t* gpu_status_ = nullptr;
};

/// Throws unless code for the target runs on the device.
void check_target(const Target& target, DLDevice device, const std::string& name);

}  // namespace ricci
