#include "simulate/verify.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/overloaded.h"

namespace ricci::simulator {

void require(bool holds, std::string_view complaint) {
  if (!holds) fail("{}", complaint);
}

namespace {

void verify_types(const Compute& compute, const Kernel& kernel) {
  const Op op = compute.op;
  require(std::ssize(compute.operands) == arity_of(op), "it has the wrong number of operands");
  const DType result = kernel.registers[compute.result];
  const auto all_are = [&](DType type, size_t first) {
    return std::ranges::all_of(std::span(compute.operands).subspan(first),
                               [&](Register operand) { return kernel.registers[operand] == type; });
  };
  const DType first = kernel.registers[compute.operands.front()];
  bool agree = all_are(result, 0) && (op < Op::acos || is_float(result));
  if (op >= Op::less && op <= Op::not_equal) agree = result == DType::boolean && all_are(first, 0);
  if (op == Op::select) agree = first == DType::boolean && all_are(result, 1);
  if (op == Op::round_to_half || op == Op::round_to_bfloat16) agree = result == DType::float32;
  require(agree || op == Op::convert, "its types do not agree");
}

bool has_operation(const Target& target, Op op, DType type) {
  if (op < Op::approx_exp2) return true;
  if (op >= Op::min_of_three) return !target.is_gpu();
  const bool suits_cpu = op == Op::approx_exp2 || op == Op::approx_rsqrt || op == Op::decay;
  return type == DType::float32 && (target.is_gpu() ? op != Op::decay : suits_cpu);
}

void verify_access(std::span<const Register> values, const Buffer& buffer, const Kernel& kernel) {
  for (const Register value : values) {
    require(kernel.registers[value] == computed(buffer.dtype), "a register's type is not its buffer's");
  }
  const bool wide = buffer.space != Space::parameter && std::has_single_bit(values.size()) &&
                    values.size() * bytes_of(buffer.dtype) <= 16;
  require(values.size() == 1 || wide, "no access has that width");
}

void verify_store(const Store& store, const Kernel& kernel) {
  const Buffer& buffer = kernel.buffers[store.buffer];
  verify_access(store.values, buffer, kernel);
  require(buffer.written || buffer.space == Space::shared, "its buffer is not marked as written");
  require(store.merge == Reducer::none || !is_16_bit_float(buffer.dtype), "it merges into 16-bit floats");
}

void verify_copy(const AsyncCopy& copy, const Kernel& kernel, const Target& target) {
  const Buffer& from = kernel.buffers[copy.source];
  const Buffer& to = kernel.buffers[copy.target];
  const int bytes = copy.elements * bytes_of(from.dtype);
  require(target.sm >= 80, "the target has no asynchronous copies");
  require(from.space == Space::global && to.space == Space::shared, "it does not copy from global to shared memory");
  require(from.dtype == to.dtype, "its types do not agree");
  require(bytes == 4 || bytes == 8 || bytes == 16, "the target has no copy of that width");
}

}  // namespace

void verify(const Kernel& kernel, const Target& target) {
  const auto threads = static_cast<unsigned>(kernel.threads());
  const bool fits = target.is_gpu() ? threads >= 1 && threads <= 1024
                                    : std::has_single_bit(threads) && kernel.threads() <= target.lanes;
  if (!fits) fail("a block cannot have {} threads", threads);
  if (kernel.shared_bytes > target.max_shared_bytes) fail("a block cannot have {} shared bytes", kernel.shared_bytes);
  require(kernel.cluster_size == 1 || target.sm >= 90, "the target has no clusters");
  require(std::ranges::none_of(kernel.registers, is_16_bit_float), "a register has a 16-bit float type");
  verify_tensor_parts(kernel, target);
}

void verify(const Statement& statement, const Kernel& kernel, const Target& target) {
  const auto type = [&](Register value) { return kernel.registers[value]; };
  statement.visit(Overloaded{
      [&](const Constant& it) { require(it.value.type == type(it.result), "its types do not agree"); },
      [&](const Compute& it) {
        verify_types(it, kernel);
        require(has_operation(target, it.op, type(it.result)), "the target has no such approximation");
      },
      [&](const Test& it) { require(type(it.result) == DType::boolean, "its result is not a boolean"); },
      [&](const LetFromValue& it) { require(!is_float(type(it.value)), "its value is a float"); },
      [&](const Load& it) {
        if (it.packed) {
          verify_tensor_parts(statement, kernel, target);
          return;
        }
        if (target.is_gpu() || !it.results.empty()) verify_access(it.results, kernel.buffers[it.buffer], kernel);
      },
      [&](const Store& it) { verify_store(it, kernel); },
      [&](const AsyncCopy& it) { verify_copy(it, kernel, target); },
      [&](const Shuffle& it) {
        require(type(it.result) == type(it.value), "its types do not agree");
        require(it.lane_mask >= 0 && it.lane_mask < (target.is_gpu() ? target.lanes : kernel.threads()),
                "it leaves the warp");
      },
      [&](const auto&) { verify_tensor_parts(statement, kernel, target); },
  });
}

}  // namespace ricci::simulator
