#include "simulate/tensor_cores.h"

#include <algorithm>
#include <numeric>

#include "simulate/verify.h"

namespace ricci::simulator {
namespace {

constexpr int lanes = 32;
constexpr int group_threads = 4 * lanes;

Maybe packed(const Maybe& low, const Maybe& high, DType type) {
  std::array<std::uint16_t, 2> halves{};
  store_scalar(halves.data(), type, low.value);
  store_scalar(&halves[1], type, high.value);
  return {load_scalar(halves.data(), DType::uint32), low.defined && high.defined, {low.defined, high.defined}};
}

Maybe half_of(const Maybe& pair, int half, DType type) {
  const auto bits = static_cast<std::uint16_t>(pair.value.bits >> (16 * half));
  return {load_scalar(&bits, type), pair.defined || pair.defined_halves.at(half)};
}

}  // namespace

Maybe TensorCores::load_pair(Memory& memory, Memory::Place place) {
  const Maybe low = memory.load(place, clock_);
  place.byte += 2;
  return packed(low, memory.load(place, clock_), place.type);
}

void TensorCores::execute(const Pack& it) {
  const std::vector<Maybe>& low = values_of(it.operands[0]);
  const std::vector<Maybe>& high = values_of(it.operands[1]);
  assign(it.result, [&](int thread) { return packed(low[thread], high[thread], it.type); });
}

void TensorCores::execute(const LoadMatrices& it) {
  require(block_threads_ % lanes == 0, "its block is not made of whole warps");
  require_together(lanes, "warp");
  const Variables::Values offsets = variables_(it.offset);
  for (int matrix = 0; matrix < std::ssize(it.results); ++matrix) {
    std::vector<Maybe>& results = values_of(it.results[matrix]);
    for_each(active_, [&](int thread) {
      const int lane = thread % lanes;
      const auto element = [&](int half) {
        const int across = lane % 4 * 2 + half;
        const int source = thread - lane + 8 * matrix + (it.transposed ? across : lane / 4);
        auto [memory, place] = locate(it.buffer, offsets[source], 8, own_rank());
        place.byte += 2 * (it.transposed ? lane / 4 : across);
        Maybe loaded = memory.load(place, clock_);
        loaded.defined = loaded.defined && offsets.is_defined(source);
        return loaded;
      };
      results[thread] = packed(element(0), element(1), kernel_.buffers[it.buffer].dtype);
    });
  }
}

TensorCores::Rows TensorCores::rows_in(std::span<const Register> fragment, int count, int warp_start, DType type) {
  Rows rows(count);
  for (int row = 0; row < count; ++row) {
    for (int k = 0; k < 16; ++k) {
      const std::vector<Maybe>& pairs = values_of(fragment[row / 8 + k / 8 * (count / 8)]);
      const Maybe element = half_of(pairs[warp_start + row % 8 * 4 + k % 8 / 2], k % 2, type);
      rows[row].values.at(k) = element.value.as_real();
      rows[row].defined = rows[row].defined && element.defined;
    }
  }
  return rows;
}

TensorCores::Rows TensorCores::rows_in(const MatrixView& view, int count) {
  const int first_thread = thread_;
  const int width = kernel_.buffers[view.buffer].swizzle / 2;
  const std::int64_t start = common_value(view.offset, group_threads);
  const std::int64_t column = floor_mod(start, 8 * width);
  if (column % 8 != 0 || column + (view.transposed ? std::min(count, width) : 16) > width) {
    fail("a view at offset {} does not start within the first row of a swizzled pattern", start);
  }
  Rows rows(count);
  for (int row = 0; row < count; ++row) {
    for (int k = 0; k < 16; ++k) {
      const std::int64_t offset = start + (view.transposed ? row / width * view.panel_stride + row % width +
                                                                 k / 8 * view.group_stride + k % 8 * width
                                                           : row / 8 * view.group_stride + row % 8 * width + k);
      // Memory tells one reader from several, and no more. Signals tell warps apart, by pieces of eight elements.
      const int warps = offset % 8 == 0 ? 4 : 2;
      for (int warp = 0; warp < warps; ++warp) {
        thread_ = first_thread + warp * lanes;
        const auto [memory, place] = locate(view.buffer, offset, 1, own_rank());
        const Maybe element = memory.load(place, clock_);
        rows[row].values.at(k) = element.value.as_real();
        rows[row].defined = rows[row].defined && element.defined;
      }
    }
  }
  thread_ = first_thread;
  return rows;
}

void TensorCores::start_sums(std::span<const Register> sums, std::span<const Register> from) {
  for (size_t at = 0; at < sums.size(); ++at) {
    assign(sums[at], [&](int thread) { return from.empty() ? Maybe{{DType::float32}} : values_of(from[at])[thread]; });
  }
}

void TensorCores::accumulate(std::span<const Register> sums, std::span<const Row> a, const Rows& b, int warp_start) {
  for (size_t at = 0; at < sums.size(); ++at) {
    std::vector<Maybe>& values = values_of(sums[at]);
    for (int lane = 0; lane < lanes; ++lane) {
      const Row& left = a[lane / 4 + at % 4 / 2 * 8];
      const Row& right = b[at / 4 * 8 + lane % 4 * 2 + at % 2];
      Maybe& sum = values[warp_start + lane];
      const double exact =
          std::inner_product(left.values.begin(), left.values.end(), right.values.begin(), sum.value.as_real());
      sum = {Scalar::real(exact, DType::float32), sum.defined && left.defined && right.defined};
    }
  }
}

void TensorCores::execute(const WarpProduct& it) {
  const std::span<const Register> operands = it.operands;
  start_sums(it.results, operands.subspan(6));
  for_each(leaders(lanes, "warp"), [&](int first) {
    accumulate(it.results, rows_in(operands.first(4), 16, first, it.type),
               rows_in(operands.subspan(4, 2), 8, first, it.type), first);
  });
}

void TensorCores::execute(const GroupProduct& it) {
  const auto old_sums = std::span(it.operands).first(it.accumulates ? it.results.size() : 0);
  start_sums(it.results, old_sums);
  for_each(leaders(group_threads, "warp group"), [&](int first) {
    auto fragments = std::span(it.operands).subspan(old_sums.size());
    for (const GroupProduct::Step& step : it.steps) {
      const Rows b = rows_in(step.b, 2 * static_cast<int>(it.results.size()));
      const Rows a = step.a ? rows_in(*step.a, 64) : Rows();
      for (int warp = 0; warp < 4; ++warp) {
        const int start = first + warp * lanes;
        const Rows own = step.a ? Rows(&a[16 * warp], &a[16 * warp] + 16) : rows_in(fragments, 16, start, it.type);
        accumulate(it.results, own, b, start);
      }
      if (!step.a) fragments = fragments.subspan(4);
    }
  });
}

}  // namespace ricci::simulator
