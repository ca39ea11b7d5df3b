#include "engine/frame.h"

#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/scalar.h"

namespace ricci {
namespace {

std::int64_t as_number(const void* address) { return reinterpret_cast<std::intptr_t>(address); }

template <typename Integer>
bool fits(Integer number, DType type) {
  const int value_bits = type == DType::boolean ? 1 : 8 * bytes_of(type) - (is_signed_integer(type) ? 1 : 0);
  const std::uint64_t highest = std::numeric_limits<std::uint64_t>::max() >> (64 - value_bits);
  const std::int64_t lowest = is_signed_integer(type) ? -static_cast<std::int64_t>(highest) - 1 : 0;
  return std::cmp_greater_equal(number, lowest) && std::cmp_less_equal(number, highest);
}

template <typename Integer>
Scalar convert_integer(Integer number, DType type, const std::string& name) {
  if (is_float(type)) return Scalar::real(static_cast<double>(number), type);
  if (!fits(number, type)) fail("{} is {}, which does not fit its type, {}", name, number, name_of(type));
  return Scalar::integer(static_cast<std::int64_t>(number), type);
}

}  // namespace

void store_number(const Value& value, const Spec& spec, const std::string& name, void* address) {
  const DType type = spec.dtype;
  if (const DLTensor* tensor = value.tensor()) {
    if (const DType given = *from_dlpack(tensor->dtype); given != type)
      fail("{} must be {}, but is a tensor of {}", name, name_of(type), name_of(given));
    if (tensor->data == nullptr) fail("{} has no data", name);
    if (!spec.value) {
      std::memcpy(address, first_element(*tensor), bytes_of(type));
      return;
    }
  }
  if (spec.value) {
    store_scalar(address, type, convert_integer(*spec.value, type, name));
  } else if (const double* real = value.real()) {
    if (!is_float(type)) fail("{} is {}, but must be an integer ({})", name, *real, name_of(type));
    store_scalar(address, type, Scalar::real(*real, type));
  } else if (const std::int64_t* integer = value.integer()) {
    store_scalar(address, type, convert_integer(*integer, type, name));
  } else {
    store_scalar(address, type, convert_integer(*value.natural(), type, name));
  }
}

Slot::Slot(Spec layout) : spec(std::move(layout)), range(range_of(spec)), misalignment_mask(bytes_of(spec.dtype) - 1) {}

Frame::Frame(const Def& def, std::span<const Slot> slots, Values inputs, const Outputs& outputs, const Queue& queue)
    : def_(def), slots_(slots), queue_(queue), addresses_(slots.size()), numbers_(inputs.size()) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (slots[input].spec.by_value) {
      addresses_[input] = &numbers_[input];
      store_number(inputs[input], slots[input].spec, def.tensors[input].name, addresses_[input]);
    } else {
      take_tensor(input, *inputs[input].tensor());
    }
  }
  if (outputs.are_given()) {
    std::size_t argument = inputs.size();
    for (const Value& output : outputs.given()) take_tensor(argument++, *output.tensor());
    separate_outputs();
  } else {
    allocate_results(outputs);
  }
  for (std::size_t argument = 0; argument < slots.size(); ++argument)
    if ((as_number(addresses_[argument]) & slots[argument].misalignment_mask) != 0) substitute_copy(argument);
}

void Frame::take_tensor(std::size_t argument, const DLTensor& tensor) {
  if (tensor.data == nullptr && slots_[argument].range.size() != 0)
    fail("{}: {} has no data", def_.name, def_.tensors[argument].name);
  addresses_[argument] = first_element(tensor);
}

void Frame::allocate_results(const Outputs& outputs) {
  for (std::size_t argument = def_.input_count; argument < slots_.size(); ++argument) {
    const Slot& slot = slots_[argument];
    void* address = outputs.allocate(argument - def_.input_count, view_of(slot.spec, nullptr, queue_.device()));
    if (slot.range.size() != 0 && (address == nullptr || as_number(address) % slot.spec.alignment != 0)) {
      fail("{}: the memory allocated for {} is null or not aligned to {} bytes", def_.name, def_.tensors[argument].name,
           slot.spec.alignment);
    }
    addresses_[argument] = address;
  }
}

void Frame::separate_outputs() {
  const std::size_t input_count = def_.input_count;
  for (std::size_t output = input_count; output < slots_.size(); ++output) {
    const Slot& written = slots_[output];
    for (std::size_t other = 0; other < output; ++other) {
      const Slot& slot = slots_[other];
      const std::int64_t distance = as_number(addresses_[other]) - as_number(addresses_[output]);
      if (distance + slot.range.begin >= written.range.end || distance + slot.range.end <= written.range.begin)
        continue;
      if (distance == 0 && slot.may_be_overwritten) continue;
      if (slot.spec.by_value || !overlap(written.spec, slot.spec, distance)) continue;
      if (other >= input_count)
        fail("{}: the outputs {} and {} overlap", def_.name, def_.tensors[other].name, def_.tensors[output].name);
      substitute_copy(other);
    }
  }
}

void Frame::substitute_copy(std::size_t argument) {
  const ByteRange range = slots_[argument].range;
  const std::size_t before_first = align_up(-range.begin);
  Copy& copy = copies_.emplace_front(queue_, before_first + range.end);
  copy.first = copy.memory.data() + before_first;
  copy.original = static_cast<std::byte*>(std::exchange(addresses_[argument], copy.first));
  if (std::cmp_greater_equal(argument, def_.input_count)) copy.result = &slots_[argument];
  queue_.copy(copy.first + range.begin, copy.original + range.begin, range.size());
}

void Frame::copy_back(const Copy& copy) const {
  const Spec& spec = copy.result->spec;
  const ByteRange range = copy.result->range;
  const std::int64_t count = element_count(spec);
  const int bytes = bytes_of(spec.dtype);
  if (range.end - range.begin == count * bytes) {
    queue_.copy(copy.original + range.begin, copy.first + range.begin, range.size());
    return;
  }
  // What lies between the elements may belong to another result.
  for (std::int64_t element = 0; element < count; ++element) {
    std::int64_t offset = 0;
    std::int64_t rest = element;
    for (std::size_t axis = spec.shape.size(); axis-- > 0; rest /= spec.shape[axis])
      offset += rest % spec.shape[axis] * spec.strides[axis] * bytes;
    queue_.copy(copy.original + offset, copy.first + offset, bytes);
  }
}

std::vector<DLTensor> Frame::tensors() const {
  std::vector<DLTensor> tensors;
  for (const Slot& slot : slots_) tensors.push_back(view_of(slot.spec, addresses_[tensors.size()], queue_.device()));
  return tensors;
}

}  // namespace ricci
