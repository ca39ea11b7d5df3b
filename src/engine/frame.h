#pragma once
#include <cstdint>
#include <forward_list>
#include <span>
#include <vector>

#include "engine/inline_array.h"
#include "engine/layout.h"
#include "engine/problem.h"
#include "runtime/queue.h"

namespace ricci {

/// One argument of a call, with every size known.
struct Slot {
  explicit Slot(Spec layout);

  Spec spec;
  ByteRange range;
  std::uintptr_t misalignment_mask;  ///< The bits that are clear in the address of an aligned element.
  /// For an input: each element is read only to compute the same one of the only result, which has the same layout.
  bool may_be_overwritten = false;
};

/// The addresses that a call's kernels get. Plain numbers are converted and results are allocated.
/// A tensor that a kernel cannot use in place is copied: an input that an output overlaps, other than point for
/// point, or one whose elements are misaligned.
class Frame {
 public:
  /// The values have the layouts in `slots`: the inputs', then the results'.
  Frame(const Def& def, std::span<const Slot> slots, Values inputs, const Outputs& outputs, const Queue& queue);

  [[nodiscard]] std::span<void* const> addresses() const { return addresses_; }
  /// The same as tensors, which refer to the slots.
  [[nodiscard]] std::vector<DLTensor> tensors() const;

  /// Call it after the kernels, to copy any misaligned results back.
  void finish() const {
    for (const Copy& copy : copies_)
      if (copy.result != nullptr) copy_back(copy);
  }

 private:
  void take_tensor(std::size_t argument, const DLTensor& tensor);
  void allocate_results(const Outputs& outputs);
  void separate_outputs();
  void substitute_copy(std::size_t argument);

  struct Copy {
    Copy(const Queue& queue, std::size_t size) : memory(queue, size) {}

    QueueMemory memory;
    std::byte* first = nullptr;  ///< These two are the first element's addresses.
    std::byte* original = nullptr;
    const Slot* result = nullptr;
  };
  void copy_back(const Copy& copy) const;

  static constexpr std::size_t usual_arguments = 16;
  const Def& def_;
  std::span<const Slot> slots_;
  const Queue& queue_;
  InlineArray<void*, usual_arguments> addresses_;
  InlineArray<std::uint64_t, usual_arguments> numbers_;
  std::forward_list<Copy> copies_;
};

/// Stores a plain number, or the value of a tensor of rank 0, as a value of the spec's type.
void store_number(const Value& value, const Spec& spec, const std::string& name, void* address);

}  // namespace ricci
