#pragma once
#include <nanobind/nanobind.h>

#include <array>
#include <memory_resource>
#include <span>
#include <string_view>

#include "call.h"
#include "dispatch/schema.h"
#include "engine/inline_array.h"
#include "ricci/operator.h"

namespace ricci::python {

/// The Python arguments of one call of an operator, matched to its declaration and seen as operands.
class OperatorCall {
 public:
  /// `keywords` is a dict, or null. Besides operands it may have `out`, `implementation`, `stream` and `workspace`.
  OperatorCall(const Schema& schema, nb::handle positional, nb::handle keywords, Call::Purpose purpose);
  OperatorCall(const OperatorCall&) = delete;
  OperatorCall& operator=(const OperatorCall&) = delete;
  ~OperatorCall();

  /// The one that this thread is in the middle of, or null.
  [[nodiscard]] static OperatorCall* current();

  [[nodiscard]] Operands operands() const { return std::span<const Operand>(operands_); }
  [[nodiscard]] Values outputs() const { return outputs_; }
  [[nodiscard]] const Handle& handle() const { return handle_; }
  [[nodiscard]] Call& call() { return call_; }
  /// One for each operand; `None` for one that is left out.
  [[nodiscard]] nb::list objects() const;

  /// Runs an operator or a prepared call without the GIL, and returns `out` or the new results.
  template <typename Callee>
  nb::object run(const Callee& callee) {
    {
      const nb::gil_scoped_release unlocked;
      const auto allocator = [this](std::size_t, const DLTensor& wanted) {
        return allocated_.emplace_back(call_.allocate(wanted));
      };
      callee.run(operands(), out_.is_none() ? Outputs(allocator) : Outputs(outputs_), handle_);
    }
    if (!out_.is_none()) return nb::borrow(out_);
    return allocated_.empty() ? nb::none() : call_.results();
  }

  /// What a Python implementation is given. They are the caller's own objects, unless Ricci has put copies in place.
  [[nodiscard]] nb::object input_object(std::size_t position, const Operand& operand) const;
  [[nodiscard]] nb::object output_object(std::size_t position, const DLTensor& tensor);
  /// Memory as a tensor of the caller's kind.
  [[nodiscard]] nb::object wrapped(const DLTensor& tensor) const;

 private:
  void take_keyword(nb::handle name, nb::handle object);
  [[nodiscard]] Operand view(const Formal& formal, nb::handle object);

  const Schema& schema_;
  Call call_;
  InlineArray<nb::handle, 8> objects_;
  InlineArray<Operand, 8> operands_;
  std::span<const Value> outputs_;
  nb::handle out_ = nb::none();
  nb::handle stream_;
  nb::handle workspace_;
  Handle handle_;
  alignas(void*) std::array<std::byte, 64> room_;
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};
  std::pmr::vector<void*> allocated_ = std::pmr::vector<void*>(&arena_);
  OperatorCall* outer_ = nullptr;
};

/// A setting or a plain number; `None` for one that is left out.
[[nodiscard]] nb::object to_python(const Operand& operand);

}  // namespace ricci::python
