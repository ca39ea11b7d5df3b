#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "lower/passes/statements.h"
#include "simulate/verify.h"

namespace ricci::simulator {
namespace {

template <typename Kind, typename... Kinds>
constexpr bool is_one_of = (std::is_same_v<Kind, Kinds> || ...);

void require_types(std::span<const Register> values, DType type, const Kernel& kernel) {
  for (const Register value : values) require(kernel.registers[value] == type, "its types do not agree");
}

void verify_layout(const Buffer& buffer, const Kernel& kernel) {
  if (buffer.space != Space::shared) {
    require(buffer.swizzle == 0, "only shared memory can be swizzled");
    return;
  }
  const std::int64_t bytes = buffer.size.bounds().high * bytes_of(buffer.dtype);
  const bool clear = kernel.signals.empty() || kernel.signals_offset >= buffer.shared_offset + bytes ||
                     kernel.signals_offset + 8 * std::ssize(kernel.signals) <= buffer.shared_offset;
  require(clear, "a buffer overlaps the signals");
  if (buffer.swizzle == 0) return;
  require(buffer.swizzle == 32 || buffer.swizzle == 64 || buffer.swizzle == 128, "no swizzle has that width");
  require(buffer.shared_offset % 1024 == 0, "a swizzled buffer does not start at a multiple of 1024 bytes");
  require(bytes % buffer.swizzle == 0, "a swizzled buffer ends within a row");
}

void verify_map(const TensorMap& map, const Kernel& kernel) {
  const Buffer& buffer = kernel.buffers[map.buffer];
  const size_t rank = map.shape.size();
  require(buffer.space == Space::global && buffer.alignment % 16 == 0, "a map's tensor is not aligned to 16 bytes");
  require(!buffer.written, "a map's tensor is written");
  require(rank >= 1 && rank <= 5 && map.box.size() == rank && map.strides.size() + 1 >= rank, "no map has that rank");
  require(map.strides.size() < rank || map.strides.back() == 1, "a map's last axis is not contiguous");
  require(std::ranges::all_of(map.box, [](int side) { return side >= 1 && side <= 256; }),
          "a box's side is not 1 to 256");
  const int row_bytes = map.box.back() * bytes_of(buffer.dtype);
  require(row_bytes % 16 == 0, "a box's rows are not multiples of 16 bytes");
  require(map.swizzle == 0 || map.swizzle == row_bytes, "a box's rows are not as wide as its swizzle");
}

/// The body's warps would wait for ever for registers that the block does not have.
void verify_registers(const Kernel& kernel, const Target& target) {
  require(target.sm >= 90, "the target cannot move registers between warps");
  require(kernel.threads() % 128 == 0 && kernel.producer_threads == 128, "only whole warp groups trade registers");
  const int at_launch = kernel.registers_at_launch();
  const int most = (at_launch * kernel.launched_threads() - Kernel::producer_registers * 128) / kernel.threads();
  const bool possible = kernel.body_registers % 8 == 0 && kernel.body_registers <= std::min(most, 256);
  if (!possible || kernel.body_registers < at_launch) {
    fail("its threads start with {} registers, so the body's cannot take {}", at_launch, kernel.body_registers);
  }
}

void verify_producer(const Kernel& kernel) {
  require(kernel.producer.empty() || kernel.producer_threads > 0, "its producer has no thread");
  require(kernel.producer.empty() || !kernel.signals.empty(), "its producer has no signal");
  for_each_statement(kernel.producer, [&](const Statement& statement) {
    const bool allowed = statement.visit(Overloaded{
        [&](const Load& it) {
          return kernel.buffers[it.buffer].space != Space::shared && !kernel.buffers[it.buffer].written;
        },
        []<typename Kind>(const Kind&) {
          return is_one_of<Kind, Constant, Compute, IndexValue, Test, Let, LetFromValue, TensorCopy, Arrive, AwaitPhase,
                           For, If>;
        },
    });
    require(allowed, "its producer does more than start copies");
  });
}

void verify_view(const MatrixView& view, std::int64_t rows, DType type, const Kernel& kernel) {
  const Buffer& buffer = kernel.buffers[view.buffer];
  require(buffer.dtype == type, "its types do not agree");
  require(buffer.swizzle != 0, "it views a buffer that is not swizzled");
  const auto fits = [](std::int64_t stride) { return stride >= 0 && stride < 1 << 17; };
  const int period = std::max(4 * buffer.swizzle, 1);
  const bool one_panel = !view.transposed || rows <= buffer.swizzle / 2;
  require(fits(view.group_stride) && fits(view.panel_stride), "a view's stride does not fit its descriptor");
  require(view.group_stride % period == 0 && (one_panel || view.panel_stride % period == 0),
          "a view's stride is not a multiple of eight rows");
}

void verify_product(const GroupProduct& product, const Kernel& kernel, const Target& target) {
  require(target.sm == 90, "the target has no products by warp groups");
  const size_t sums = product.results.size();
  require(sums % 4 == 0 && sums >= 4 && sums <= 128 && !product.steps.empty(), "no product has that shape");
  size_t operands = product.accumulates ? sums : 0;
  const size_t old_sums = operands;
  for (const auto& [a, b] : product.steps) {
    if (a) verify_view(*a, 64, product.type, kernel);
    verify_view(b, 2 * std::ssize(product.results), product.type, kernel);
    operands += a ? 0 : 4;
  }
  require(product.operands.size() == operands, "it has the wrong number of operands");
  require(is_16_bit_float(product.type), "its types do not agree");
  require_types(product.results, DType::float32, kernel);
  require_types(std::span(product.operands).first(old_sums), DType::float32, kernel);
  require_types(std::span(product.operands).subspan(old_sums), DType::uint32, kernel);
}

void verify_product(const WarpProduct& product, const Kernel& kernel, const Target& target) {
  require(target.sm >= 80, "the target has no such product");
  require(product.results.size() == 4 && product.operands.size() == 10, "it has the wrong number of operands");
  require(is_16_bit_float(product.type), "its types do not agree");
  require_types(product.results, DType::float32, kernel);
  require_types(std::span(product.operands).first(6), DType::uint32, kernel);
  require_types(std::span(product.operands).last(4), DType::float32, kernel);
}

void verify_pairs(std::span<const Register> results, const Buffer& buffer, const Kernel& kernel) {
  require(results.size() == 1 || results.size() == 2 || results.size() == 4, "no access has that width");
  require(is_16_bit_float(buffer.dtype) && buffer.space != Space::parameter,
          "its buffer has no pairs of 16-bit floats");
  require_types(results, DType::uint32, kernel);
}

void verify_copy(const TensorCopy& copy, const Kernel& kernel) {
  require(copy.map >= 0 && copy.map < std::ssize(kernel.tensor_maps), "there is no such map");
  const TensorMap& map = kernel.tensor_maps[copy.map];
  const Buffer& target = kernel.buffers[copy.target];
  require(target.space == Space::shared, "it does not copy from global to shared memory");
  require(target.dtype == kernel.buffers[map.buffer].dtype, "its types do not agree");
  require(target.swizzle == map.swizzle, "its map and its target are not swizzled alike");
  require(copy.corner.size() == map.shape.size(), "its corner does not have its map's rank");
}

}  // namespace

void verify_tensor_parts(const Kernel& kernel, const Target& target) {
  for (const Buffer& buffer : kernel.buffers) verify_layout(buffer, kernel);
  for (const TensorMap& map : kernel.tensor_maps) verify_map(map, kernel);
  if (kernel.body_registers > 0) verify_registers(kernel, target);
  verify_producer(kernel);
  if (kernel.signals.empty() && kernel.tensor_maps.empty() && kernel.producer_threads == 0) return;
  require(target.sm >= 90, "the target has no copy engine");
  require(kernel.threads() % 32 == 0 && kernel.producer_threads % 32 == 0, "its block is not made of whole warps");
  if (kernel.launched_threads() > 1024) fail("a block cannot have {} threads", kernel.launched_threads());
  require(
      kernel.signals_offset % 8 == 0 && kernel.signals_offset + 8 * std::ssize(kernel.signals) <= kernel.shared_bytes,
      "its signals are misaligned, or lie outside its shared memory");
  require(std::ranges::all_of(kernel.signals, [](int arrivals) { return arrivals > 0; }), "a signal has no arrivals");
}

void verify_tensor_parts(const Statement& statement, const Kernel& kernel, const Target& target) {
  statement.visit(Overloaded{
      [&](const Load& it) { verify_pairs(it.results, kernel.buffers[it.buffer], kernel); },
      [&](const Pack& it) {
        require(it.operands.size() == 2 && is_16_bit_float(it.type), "it does not make two 16-bit floats");
        require_types(it.operands, DType::float32, kernel);
        require_types({&it.result, 1}, DType::uint32, kernel);
      },
      [&](const LoadMatrices& it) {
        require(kernel.buffers[it.buffer].space == Space::shared, "it does not read shared memory");
        verify_pairs(it.results, kernel.buffers[it.buffer], kernel);
      },
      [&](const WarpProduct& it) { verify_product(it, kernel, target); },
      [&](const GroupProduct& it) { verify_product(it, kernel, target); },
      [&](const TensorCopy& it) { verify_copy(it, kernel); },
      [&](const Arrive& it) {
        require(!kernel.signals.empty() && it.bytes >= 0 && it.bytes < 1 << 20, "no signal can count that");
      },
      [&](const AwaitPhase&) { require(!kernel.signals.empty(), "there is no signal"); },
      [](const auto&) {},
  });
}

}  // namespace ricci::simulator
