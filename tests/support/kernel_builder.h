#pragma once
#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "lower/plan.h"
#include "support/laid_out.h"

namespace ricci {

/// Writes a plan of one kernel by hand, along with its arguments.
class KernelBuilder {
 public:
  KernelBuilder(const Target& target, int blocks, int threads)
      : block(Index::variable("block", blocks)), thread(Index::variable("thread", threads)), plan_{"test", target} {
    kernel = {"test_0", block, thread};
  }

  BufferId input(const HostTensor& values) { return argument(values, false); }
  BufferId output(int size, DType type = DType::float32) { return argument(HostTensor({size}, {}, type), true); }
  BufferId shared(int size, DType type = DType::float32) {
    kernel.buffers.push_back(
        {.name = "tile", .dtype = type, .space = Space::shared, .size = size, .shared_offset = kernel.shared_bytes});
    kernel.shared_bytes += (size * bytes_of(type) + 15) / 16 * 16;
    return static_cast<BufferId>(kernel.buffers.size()) - 1;
  }
  BufferId swizzled(int size, DType type, int swizzle) {
    kernel.shared_bytes = (kernel.shared_bytes + 1023) / 1024 * 1024;
    const BufferId buffer = shared(size, type);
    kernel.buffers[buffer].swizzle = swizzle;
    return buffer;
  }
  void add_signals(const std::vector<int>& arrivals) {
    kernel.signals = arrivals;
    kernel.signals_offset = kernel.shared_bytes;
    kernel.shared_bytes += 8 * std::ssize(arrivals);
  }

  Register fresh(DType type) {
    kernel.registers.push_back(computed(type));
    return static_cast<Register>(kernel.registers.size()) - 1;
  }
  std::vector<Register> fresh_many(int count, DType type) {
    std::vector<Register> registers(count);
    std::ranges::generate(registers, [&] { return fresh(type); });
    return registers;
  }
  void add(Statement statement) { kernel.body.push_back(std::move(statement)); }
  /// The statements that `write` adds, which are left out of the body.
  Block nested(const std::function<void()>& write) {
    Block outer = std::exchange(kernel.body, {});
    write();
    return std::exchange(kernel.body, std::move(outer));
  }

  Register constant(double value, DType type = DType::float32) {
    return define(type, [&](Register result) { return Constant{result, Scalar::real(value, type)}; });
  }
  Register index(const Index& value, DType type = DType::int32) {
    return define(type, [&](Register result) { return IndexValue{result, value}; });
  }
  Register test(const Guard& guard) {
    return define(DType::boolean, [&](Register result) { return Test{result, guard}; });
  }
  Register compute(Op op, DType type, const std::vector<Register>& operands) {
    return define(type, [&](Register result) { return Compute{result, op, operands}; });
  }
  Register shuffle(Register value, int lane_mask) {
    return define(kernel.registers[value], [&](Register result) { return Shuffle{result, value, lane_mask}; });
  }
  std::vector<Register> load_many(BufferId buffer, const Index& offset, int count, const Guard& guard = {},
                                  const std::optional<Index>& rank = {}) {
    std::vector<Register> results = fresh_many(count, kernel.buffers[buffer].dtype);
    add(Load{results, buffer, offset, guard, rank});
    return results;
  }
  Register load(BufferId buffer, const Index& offset, const Guard& guard = {}) {
    return load_many(buffer, offset, 1, guard).front();
  }
  void store(BufferId buffer, const Index& offset, Register value, const Guard& guard = {}) {
    add(Store{{value}, buffer, offset, guard});
  }

  [[nodiscard]] Plan plan() const {
    Plan whole = plan_;
    whole.kernels = {kernel};
    return whole;
  }

  Index block;
  Index thread;
  Kernel kernel;
  std::vector<LaidOut> arguments;

 private:
  template <typename Make>
  Register define(DType type, const Make& make) {
    const Register result = fresh(type);
    add(make(result));
    return result;
  }

  BufferId argument(const HostTensor& values, bool written) {
    const int position = static_cast<int>(arguments.size());
    const Index size = static_cast<std::int64_t>(values.size());
    const std::string name = written ? "out" : "in";
    arguments.emplace_back(values);
    plan_.arguments.push_back(
        {name, values.dtype(), {size}, {1}, 16, false, written ? std::optional(0) : std::nullopt});
    plan_.storage.push_back({Storage::Kind::argument, position});
    kernel.buffers.push_back({name, values.dtype(), Space::global, position, 16, written, size});
    return static_cast<BufferId>(kernel.buffers.size()) - 1;
  }

  Plan plan_;
};

inline Guard below(const Index& index, const Index& limit) { return Guard().require(limit - 1 - index); }

}  // namespace ricci
