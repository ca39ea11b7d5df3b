#include "engine/tuning/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/scalar.h"
#include "engine/tuning/helpers.h"

namespace ricci {
namespace {

/// In the order of the GPU kernel's sums.
struct Difference {
  double squared_error = 0;
  double squared_norm = 0;
  double unequal = 0;  ///< Integers.
  double invalid = 0;  ///< Elements that were not written, or that differ in being NaN or infinite.

  void add(double actual, double expected) {
    if (std::isfinite(actual) && std::isfinite(expected)) {
      squared_error += (actual - expected) * (actual - expected);
      squared_norm += expected * expected;
    } else {
      invalid += actual != expected && !(std::isnan(actual) && std::isnan(expected));
    }
  }
};

Difference difference_on_cpu(const void* actual, const void* expected, std::int64_t count, DType type) {
  Difference difference;
  const int bytes = bytes_of(type);
  if (std::memcmp(actual, expected, count * bytes) == 0) return difference;
  for (std::int64_t at = 0; at < count; ++at) {
    const auto* left = static_cast<const unsigned char*>(actual) + at * bytes;
    const auto* right = static_cast<const unsigned char*>(expected) + at * bytes;
    if (type == DType::float32) {
      difference.add(static_cast<const float*>(actual)[at], static_cast<const float*>(expected)[at]);
    } else if (type == DType::float64) {
      difference.add(static_cast<const double*>(actual)[at], static_cast<const double*>(expected)[at]);
    } else if (is_float(type)) {
      difference.add(load_scalar(left, type).as_real(), load_scalar(right, type).as_real());
    } else if (std::memcmp(left, right, bytes) != 0) {
      difference.unequal += 1;
      difference.invalid += std::count(left, left + bytes, unwritten_byte) == bytes;
    }
  }
  return difference;
}

Difference difference_on_gpu(const void* actual, const void* expected, std::int64_t count, DType type,
                             const Queue& queue) {
  const QueueMemory memory(queue, sizeof(Difference));
  void* sums = memory.data();
  queue.fill(sums, 0, sizeof(Difference));
  const int code = static_cast<int>(type);
  const int bytes = bytes_of(type);
  launch_helper(Helper::compare,
                {static_cast<const void*>(&actual), static_cast<const void*>(&expected), &count, &code, &bytes,
                 static_cast<const void*>(&sums)},
                queue);
  Difference difference;
  queue.copy(&difference, sums, sizeof difference);
  queue.wait();
  return difference;
}

}  // namespace

Tolerance tolerance_for(DType type) {
  switch (type) {
    case DType::bfloat16: return {1e-2, 2e-2};
    case DType::float16: return {2e-3, 1e-2};
    case DType::float32: return {1e-4, 1e-3};
    case DType::float64: return {1e-9, 1e-6};
    default: return {};
  }
}

std::string disagreement(const void* actual, const void* expected, std::int64_t count, DType type, Tolerance tolerance,
                         const Queue& queue) {
  if (count == 0) return {};
  const Difference difference = queue.gpu() ? difference_on_gpu(actual, expected, count, type, queue)
                                            : difference_on_cpu(actual, expected, count, type);
  if (difference.invalid > 0) return fmt::format("has {} elements unwritten, NaN or infinite", difference.invalid);
  // In a result of a few elements, one that differs is more likely a fault than a tie.
  constexpr std::int64_t few = 64;
  const double share = tolerance.unequal_share * static_cast<double>(count);
  if (difference.unequal > (count < few ? std::floor(share) : std::ceil(share)))
    return fmt::format("differs in {} of {} elements", difference.unequal, count);
  if (std::sqrt(difference.squared_error) > tolerance.relative_error * std::sqrt(difference.squared_norm))
    return fmt::format("has a relative error of {:.2g}", std::sqrt(difference.squared_error / difference.squared_norm));
  return {};
}

}  // namespace ricci
