#include "engine/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "base/error.h"
#include "index/index.h"
#include "ricci/value.h"

namespace ricci {
namespace {

constexpr int max_alignment = 16;

/// `step` times any integer from `low` to `high`.
struct Multiples {
  std::int64_t step;
  std::int64_t low;
  std::int64_t high;
};

/// Decides whether one multiple from each term can add up to a target, taking the largest steps first.
class SumSearch {
 public:
  explicit SumSearch(std::vector<Multiples> terms) {
    for (Multiples& term : terms)
      if (term.step < 0) term = {-term.step, -term.high, -term.low};
    std::ranges::sort(terms, std::greater(), &Multiples::step);
    for (const Multiples& term : terms) {
      if (term.step == 0) continue;
      if (terms_.empty() || terms_.back().step != term.step) terms_.push_back({term.step, 0, 0});
      terms_.back().low += term.low;
      terms_.back().high += term.high;
    }
  }

  /// Whether the sum can lie from `low` to `high`.
  bool reaches(std::int64_t low, std::int64_t high, std::size_t first = 0) {
    if (first == terms_.size()) return low <= 0 && high >= 0;
    if (--patience_ < 0) return true;
    const Multiples& term = terms_[first];
    Multiples rest{term.step, 0, 0};
    for (const Multiples& later : std::span(terms_).subspan(first + 1))
      rest = {std::gcd(rest.step, later.step), rest.low + later.step * later.low, rest.high + later.step * later.high};
    if (ceil_div(low, rest.step) > floor_div(high, rest.step)) return false;

    const std::int64_t last = std::min(term.high, floor_div(high - rest.low, term.step));
    for (std::int64_t count = std::max(term.low, ceil_div(low - rest.high, term.step)); count <= last; ++count)
      if (reaches(low - count * term.step, high - count * term.step, first + 1)) return true;
    return false;
  }

 private:
  std::vector<Multiples> terms_;
  int patience_ = 1 << 20;
};

std::vector<Multiples> offsets_of(const Spec& spec, std::int64_t scale) {
  std::vector<Multiples> terms;
  for (const std::int64_t stride : strides_of(spec)) terms.push_back({stride * scale, 0, spec.shape[terms.size()] - 1});
  return terms;
}

std::vector<std::int64_t> dense_strides(const std::vector<std::int64_t>& shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  return strides;
}

}  // namespace

Spec spec_of(const DLTensor& tensor, const std::string& name) {
  const std::optional<DType> type = from_dlpack(tensor.dtype);
  if (!type) {
    fail("{} has an element type that the language lacks (DLPack code {}, {} bits, {} lanes)", name, tensor.dtype.code,
         tensor.dtype.bits, tensor.dtype.lanes);
  }
  Spec spec{.shape = {tensor.shape, tensor.shape + tensor.ndim}, .dtype = *type};
  if (tensor.strides != nullptr) spec.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  const int alignment = 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(first_element(tensor)) | max_alignment);
  if (alignment >= bytes_of(*type)) spec.alignment = alignment;
  return spec;
}

Spec normalized(Spec spec, const std::string& name) {
  if (!spec.strides.empty() && spec.strides.size() != spec.shape.size())
    fail("{} has rank {} but {} strides", name, spec.shape.size(), spec.strides.size());
  if (spec.alignment < bytes_of(spec.dtype) || !std::has_single_bit(static_cast<unsigned>(spec.alignment)))
    fail("the alignment of {} is {}, which is not a power of two that holds a {}", name, spec.alignment,
         name_of(spec.dtype));
  double points = 1;
  double reach = 0;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    const auto size = static_cast<double>(spec.shape[axis]);
    points *= std::max(size, 1.0);
    if (size > 1 && !spec.strides.empty()) reach += size * std::abs(static_cast<double>(spec.strides[axis]));
    if (size < 0 || std::max(points, reach) > 0x1p56) fail("{} is {}, which no tensor can be", name, to_string(spec));
  }
  std::ranges::sort(spec.dynamic);
  spec.alignment = std::min(spec.alignment, max_alignment);
  if (spec.dynamic.empty() && element_count(spec) == 0) return {.shape = spec.shape, .dtype = spec.dtype};

  const std::vector<std::int64_t> dense = dense_strides(spec.shape);
  bool is_dense = true;
  for (std::size_t axis = 0; axis < spec.strides.size(); ++axis) {
    if (spec.shape[axis] == 1 && !std::ranges::binary_search(spec.dynamic, static_cast<int>(axis))) {
      spec.strides[axis] = 0;
    } else {
      is_dense &= spec.strides[axis] == dense[axis];
    }
  }
  if (is_dense) spec.strides.clear();
  return spec;
}

std::vector<std::int64_t> strides_of(const Spec& spec) {
  return spec.strides.empty() ? dense_strides(spec.shape) : spec.strides;
}

std::int64_t element_count(const Spec& spec) {
  return std::reduce(spec.shape.begin(), spec.shape.end(), std::int64_t{1}, std::multiplies());
}

DLTensor view_of(const Spec& spec, void* data, DLDevice device) {
  return {.data = data,
          .device = device,
          .ndim = static_cast<std::int32_t>(spec.shape.size()),
          .dtype = to_dlpack(spec.dtype),
          .shape = const_cast<std::int64_t*>(spec.shape.data()),
          .strides = spec.strides.empty() ? nullptr : const_cast<std::int64_t*>(spec.strides.data())};
}

std::string to_string(const Spec& spec) {
  if (spec.value) return fmt::format("the number {}", *spec.value);
  if (spec.by_value) return fmt::format("a plain {}", name_of(spec.dtype));
  std::string text = fmt::format("{}({})", name_of(spec.dtype), fmt::join(spec.shape, ","));
  if (!spec.strides.empty()) text += fmt::format(" with strides ({})", fmt::join(spec.strides, ","));
  if (spec.alignment < max_alignment) text += fmt::format(" aligned to {} bytes", spec.alignment);
  if (!spec.dynamic.empty()) text += fmt::format(" with dynamic axes ({})", fmt::join(spec.dynamic, ","));
  return text;
}

std::optional<Spec> parse_spec(const std::string& text) {
  const auto numbers_after = [&](std::string_view label) {
    std::vector<std::int64_t> numbers;
    const std::size_t found = text.find(label);
    if (found == std::string::npos) return numbers;
    for (const char* next = &text[found + label.size() - 1]; numbers.empty() || *next == ',';) {
      std::int64_t number = 0;
      const auto [end, error] = std::from_chars(next + 1, text.data() + text.size(), number);
      if (error != std::errc()) break;
      numbers.push_back(number);
      next = end;
    }
    return numbers;
  };
  Spec spec{.shape = numbers_after("("), .strides = numbers_after("strides (")};
  for (const std::int64_t bytes : numbers_after("aligned to ")) spec.alignment = static_cast<int>(bytes);
  for (const std::int64_t axis : numbers_after("axes (")) spec.dynamic.push_back(static_cast<int>(axis));
  for (const std::int64_t value : numbers_after("the number ")) spec.value = value;
  spec.by_value = spec.value || text.starts_with("a plain ");
  // From the widest down, so that a number's type is an integer that can hold it.
  for (auto type = static_cast<int>(spec.value ? DType::int64 : DType::float64); type >= 0; --type) {
    spec.dtype = static_cast<DType>(type);
    if (to_string(spec) == text) return spec;
  }
  return std::nullopt;
}

ByteRange range_of(const Spec& spec) {
  if (element_count(spec) == 0) return {};
  ByteRange range{0, bytes_of(spec.dtype)};
  for (const Multiples& term : offsets_of(spec, bytes_of(spec.dtype)))
    (term.step < 0 ? range.begin : range.end) += term.step * term.high;
  return range;
}

bool overlap(const Spec& first, const Spec& second, std::int64_t distance) {
  if (element_count(first) == 0 || element_count(second) == 0) return false;
  std::vector<Multiples> terms = offsets_of(first, bytes_of(first.dtype));
  for (const Multiples& term : offsets_of(second, -bytes_of(second.dtype))) terms.push_back(term);
  return SumSearch(terms).reaches(distance - bytes_of(first.dtype) + 1, distance + bytes_of(second.dtype) - 1);
}

bool overlaps_itself(const Spec& spec) {
  if (spec.strides.empty() || element_count(spec) == 0) return false;
  // Two elements first differ along some axis, and may differ either way along the later ones.
  std::vector<Multiples> differences = offsets_of(spec, 1);
  for (Multiples& term : differences) term.low = -term.high;
  for (; !differences.empty(); differences.erase(differences.begin())) {
    differences.front().low = 1;
    if (differences.front().high > 0 && SumSearch(differences).reaches(0, 0)) return true;
  }
  return false;
}

}  // namespace ricci
