#pragma once
#include <dlpack/dlpack.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "ricci/spec.h"

namespace ricci {

/// A `CUstream` or `cudaStream_t`. Null is the default stream. Calls on a CPU ignore it.
using Stream = void*;

[[nodiscard]] DLDataType to_dlpack(DType type);
/// Nothing, if the language lacks the type.
[[nodiscard]] std::optional<DType> from_dlpack(DLDataType type);

/// One argument of a call: a tensor or a plain number. Where nothing is run on it, a `Spec` can stand for either.
/// It refers to the tensor or spec, which must outlive it.
class Value {
 public:
  Value() = default;
  Value(const DLTensor& tensor) : held_(&tensor) {}
  Value(const Spec& spec) : held_(&spec) {}
  Value(std::floating_point auto number) : held_(static_cast<double>(number)) {}
  Value(std::signed_integral auto number) : held_(static_cast<std::int64_t>(number)) {}
  Value(std::unsigned_integral auto number) : held_(static_cast<std::uint64_t>(number)) {}

  /// Each is null if the value is of another kind.
  [[nodiscard]] const DLTensor* tensor() const { return pointee<DLTensor>(); }
  [[nodiscard]] const Spec* spec() const { return pointee<Spec>(); }
  [[nodiscard]] const double* real() const { return std::get_if<double>(&held_); }
  [[nodiscard]] const std::int64_t* integer() const { return std::get_if<std::int64_t>(&held_); }
  [[nodiscard]] const std::uint64_t* natural() const { return std::get_if<std::uint64_t>(&held_); }

 private:
  template <typename Kind>
  [[nodiscard]] const Kind* pointee() const {
    const auto* pointer = std::get_if<const Kind*>(&held_);
    return pointer ? *pointer : nullptr;
  }

  std::variant<std::int64_t, std::uint64_t, double, const DLTensor*, const Spec*> held_;
};

/// A view of a call's arguments, as in `{x, gain, 1e-5}`. For use as a parameter only.
class Values : public std::span<const Value> {
 public:
  Values() = default;
  Values(std::initializer_list<Value> values) : span(values.begin(), values.size()) {}
  Values(std::span<const Value> values) : span(values) {}
  Values(const std::vector<Value>& values) : span(values) {}
};

/// Where a call's results go: into given tensors, or into memory that a function of the caller's provides.
/// For use as a parameter only.
class Outputs {
 public:
  Outputs(std::initializer_list<Value> tensors) : given_(tensors) {}
  Outputs(std::span<const Value> tensors) : given_(tensors) {}
  Outputs(const std::vector<Value>& tensors) : given_(tensors) {}

  /// `allocate(position, wanted)` is called once for each result, in order. `wanted` has its shape, type and device.
  /// It returns room for a dense row-major tensor, aligned to 16 bytes, which need not be cleared.
  template <std::invocable<std::size_t, const DLTensor&> Allocate>
  Outputs(const Allocate& allocate)
      : allocator_(&allocate), call_([](const void* allocator, std::size_t position, const DLTensor& wanted) -> void* {
          return (*static_cast<const Allocate*>(allocator))(position, wanted);
        }) {}

  [[nodiscard]] bool are_given() const { return allocator_ == nullptr; }
  [[nodiscard]] Values given() const { return given_; }
  [[nodiscard]] void* allocate(std::size_t position, const DLTensor& wanted) const {
    return call_(allocator_, position, wanted);
  }

 private:
  Values given_;
  const void* allocator_ = nullptr;
  void* (*call_)(const void*, std::size_t, const DLTensor&) = nullptr;
};

}  // namespace ricci
