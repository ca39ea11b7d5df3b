#pragma once
#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework.h"
#include "ricci/value.h"

namespace ricci::python {

/// The Python arguments of one call, seen as `Value`s without a copy. It keeps them valid for as long as it lives,
/// and an ordinary call needs no heap memory.
///
/// The first tensor leads: the results are of its kind, and the work goes on its framework's current stream. One of
/// rank 0 on the host is only a number, even in a call on a GPU, so it gives way to the next.
class Call {
 public:
  enum class Purpose : std::uint8_t { run, describe };
  enum class Access : std::uint8_t { read, write };

  explicit Call(Purpose purpose) : purpose_(purpose) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// A tensor, a number or a `Spec`. Errors call it `name`.
  [[nodiscard]] Value view(nb::handle object, Access access, std::string_view name);

  /// Each item of a tuple or list; any other object is one item, and `None` is none.
  [[nodiscard]] std::span<const Value> view_all(nb::handle objects, Access access, std::span<const std::string> names);

  /// Not null if an argument's framework must see this call, to differentiate or compile it. Nothing may then be run:
  /// the result is `tracer()->trace(callable, inputs, out)`.
  [[nodiscard]] const Framework* tracer() const { return tracer_; }

  [[nodiscard]] Stream stream() const { return stream_; }

  /// Makes a dense result, and gives its address. It takes the GIL itself.
  [[nodiscard]] void* allocate(const DLTensor& wanted);

  /// What `allocate` made: one tensor, or a tuple of several.
  [[nodiscard]] nb::object results();

  /// Calls `run(inputs, outputs, stream)` without the GIL, on `out` or on new results, and returns those.
  template <typename Run>
  nb::object run(Values inputs, nb::handle out, std::span<const std::string> output_names, const Run& run) {
    const std::span<const Value> outputs = view_all(out, Access::write, output_names);
    const bool allocates = out.is_none();
    {
      const nb::gil_scoped_release unlocked;
      const auto allocator = [this](std::size_t, const DLTensor& wanted) { return allocate(wanted); };
      run(inputs, allocates ? Outputs(allocator) : Outputs(outputs), stream_);
    }
    return allocates ? results() : nb::borrow(out);
  }

 private:
  template <typename Item>
  [[nodiscard]] Item* make(std::size_t count = 1) {
    auto* items = std::pmr::polymorphic_allocator<Item>(&arena_).allocate(count);
    std::uninitialized_value_construct_n(items, count);
    return items;
  }

  [[nodiscard]] bool needs_tracing(nb::handle object, const Framework& framework);
  [[nodiscard]] const DLTensor& view_tensor(nb::handle object, const Framework& framework, std::string_view name);
  [[nodiscard]] const DLTensor& view_numpy(nb::handle array, std::string_view name);
  [[nodiscard]] const DLTensor& view_exchanged(nb::handle object, const Framework& framework);
  [[nodiscard]] const DLTensor& view_capsule(nb::handle object, const Framework& framework);
  [[nodiscard]] const DLTensor& with_signed_strides(DLTensor tensor);
  void choose_leader_for_numbers(DLDevice results_device);

  Purpose purpose_;
  const Framework* leader_ = nullptr;
  nb::handle first_tensor_;
  bool has_only_numbers_ = true;
  const Framework* tracer_ = nullptr;
  std::optional<bool> may_be_watched_;
  Stream stream_ = nullptr;
  bool is_writable_ = true;

  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size()};
  std::pmr::vector<nb::object> kept_{&arena_};
  std::pmr::vector<DLManagedTensorVersioned*> managed_{&arena_};
  std::pmr::vector<nb::object> results_{&arena_};
};

}  // namespace ricci::python
