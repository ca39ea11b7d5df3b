#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ricci/error.h"
#include "ricci/function.h"
#include "ricci/operand.h"

namespace ricci {

/// What is known of an operand before a call: no data, and no value of a `number`.
struct OperandLayout {
  std::string name;
  /// One for a tensor or a plain number, one for each tensor of a list, and none for the rest.
  std::vector<Spec> specs = {};
  Operand setting = {};  ///< The value of any other kind of operand.
  bool is_list = false;
  bool is_updated = false;
  bool is_number = false;  ///< A plain one, as opposed to a tensor with no axes.

  [[nodiscard]] bool is_given() const { return !specs.empty() || setting.is_given(); }
  [[nodiscard]] const Spec& spec() const { return specs.at(0); }
  /// The value of an `int` or a `bool`.
  [[nodiscard]] std::int64_t integer() const { return spec().value.value(); }
};

/// All that an instance may depend on.
struct CallLayout {
  DLDevice device = {kDLCPU, 0};
  std::vector<OperandLayout> inputs = {};
  std::vector<Spec> outputs = {};  ///< Empty while they are being inferred.

  /// Throws if no input has this name.
  [[nodiscard]] const OperandLayout& operator[](std::string_view name) const;
};

/// One call, as an implementation sees it. Defaults are filled in, and nothing that is written overlaps another tensor.
/// On a GPU, the tensors' context is current.
struct Invocation {
  Operands inputs;
  std::span<const DLTensor> outputs;
  Stream stream = nullptr;
  void* workspace = nullptr;  ///< Undefined memory, aligned to 256 bytes.
};

/// An implementation, made ready for one layout.
struct Instance {
  std::function<void(const Invocation&)> run;  ///< Several threads may call it at once.
  std::size_t workspace_bytes = 0;
};

/// What `Implementation::prepare` throws, with its reason, to leave a call to the others.
class Declined : public Error {
 public:
  using Error::Error;
};

struct Implementation {
  std::string name;
  std::string device;  ///< "cpu", "cuda", or empty for both.
  std::function<Instance(const CallLayout&)> prepare;
};

/// A Ricci program as an implementation. Its inputs are the tensors and numbers that a call gives, in order, and its
/// results are the operands that are updated, then the outputs. It declines what does not fit its signature.
[[nodiscard]] Implementation implementation_of(const Function& function, std::string name, std::string device = {});

}  // namespace ricci
