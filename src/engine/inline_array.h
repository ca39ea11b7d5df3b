#pragma once
#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace ricci {

/// An uninitialised array that stays off the heap up to `InlineSize` elements.
template <typename Element, std::size_t InlineSize>
class InlineArray : public std::span<Element> {
 public:
  explicit InlineArray(std::size_t size) {
    if (size > InlineSize) on_heap_ = std::make_unique<Element[]>(size);
    std::span<Element>::operator=({on_heap_ ? on_heap_.get() : in_place_.data(), size});
  }
  InlineArray(const InlineArray&) = delete;
  InlineArray& operator=(const InlineArray&) = delete;
  ~InlineArray() = default;

 private:
  std::array<Element, InlineSize> in_place_;
  std::unique_ptr<Element[]> on_heap_;
};

}  // namespace ricci
