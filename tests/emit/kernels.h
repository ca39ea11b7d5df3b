#pragma once
#include <limits>

#include "emit/machine_test.h"

namespace ricci {

/// Sixteen values at the edges of a type.
inline std::vector<Scalar> awkward_values(DType type) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  std::vector<Scalar> values;
  if (is_float(type)) {
    for (const double value : {0.0, -0.0, 1.0, -1.0, 2.0, inf, -inf, inf - inf, 0.3, -0.75, 1.7, -2.5, 11.25, 1e-40,
                               65519.0, 1.00390625 + 1e-9}) {
      values.push_back(Scalar::real(value, type));
    }
    return values;
  }
  for (const int value : {0, 1, -1, 2, -2, 3, 7, -7, 100, -128, 255, 2049, 65535, 123456789}) {
    values.push_back(Scalar::integer(value, type));
  }
  values.insert(values.end(), {identity_of(Reducer::min, type), identity_of(Reducer::max, type)});
  return values;
}

/// Applies operations to all pairs of awkward values. Each result is an argument of its own.
class OperationTable : public KernelBuilder {
 public:
  static constexpr int pairs = 256;
  OperationTable(const Target& target, int threads) : KernelBuilder(target, pairs / threads, threads) {}

  void take_operands(DType type) {
    const std::vector<Scalar> values = awkward_values(type);
    HostTensor table({2 * pairs}, {}, type);
    for (int at = 0; at < pairs; ++at) {
      table.set(at, values[at % 16]);
      table.set(pairs + at, values[at / 16]);
    }
    const BufferId buffer = input(table);
    left = load(buffer, own_);
    right = load(buffer, own_ + pairs);
  }

  Register record(Op op, DType result, const std::vector<Register>& operands) {
    const Register value = compute(op, computed(result), operands);
    ops.resize(arguments.size());
    ops.push_back(op);
    store(output(pairs, result), own_, value);
    return value;
  }
  Register record(Op op, DType result) {
    std::vector<Register> operands{left, right, left, right};
    operands.resize(arity_of(op));
    return record(op, result, operands);
  }

  Register left = 0;
  Register right = 0;
  std::vector<Op> ops;  ///< By argument.

 private:
  Index own_ = block * kernel.threads() + thread;
};

inline OperationTable arithmetic_table(const Target& target, int threads) {
  OperationTable table(target, threads);
  for (const DType type : all_types()) {
    table.take_operands(type);
    if (is_16_bit_float(type)) {
      table.record(Op::multiply, type);
      continue;
    }
    for (const Op op : {Op::add, Op::subtract, Op::multiply, Op::divide, Op::negate, Op::abs, Op::min, Op::max}) {
      table.record(op, type);
    }
    if (!is_float(type)) table.record(Op::modulo, type);
    for (const Op op : {Op::less_equal, Op::equal, Op::not_equal}) table.record(op, DType::boolean);
    table.record(Op::select, type, {table.record(Op::less, DType::boolean), table.right, table.left});
    for (const DType result : {DType::boolean, DType::float32, DType::float64}) table.record(Op::convert, result);
    if (!is_float(type)) table.record(Op::convert, DType::int16);
    if (type == DType::boolean) {
      for (const Op op : {Op::logical_and, Op::logical_or, Op::logical_not}) table.record(op, type);
    }
    if (type != DType::int32 && !is_float(type)) continue;
    for (const Op op : {Op::round_to_half, Op::round_to_bfloat16}) table.record(op, DType::float32);
  }
  return table;
}

inline OperationTable builtin_table(const Target& target, int threads) {
  OperationTable table(target, threads);
  for (const DType type : {DType::float32, DType::float64}) {
    table.take_operands(type);
    const Op last = type == DType::float64 ? Op::rnorm4d : target.is_gpu() ? Op::approx_tanh : Op::approx_exp2;
    for (auto op = static_cast<int>(Op::acos); op <= static_cast<int>(last); ++op)
      table.record(static_cast<Op>(op), type);
  }
  return table;
}

/// Contiguous, uniform, strided and indirect accesses to every type, under each kind of guard.
inline KernelBuilder access_patterns(const Target& target, int threads) {
  KernelBuilder k(target, 3, threads);
  const int size = 3 * threads;
  const Index own = k.block * threads + k.thread;
  const Index picked = Index::variable("picked", size);
  k.add(LetFromValue{picked, k.load(k.input(HostTensor::random({size}, DType::int32, 1, 0, size)), own)});
  for (const DType type :
       {DType::boolean, DType::int8, DType::float16, DType::bfloat16, DType::float32, DType::int64}) {
    const BufferId in = k.input(HostTensor::random({size}, type, 2, -3, 3));
    k.store(k.output(size, type), own, k.load(in, own + 1, below(own + 1, size)), Guard().require(own - 1));
    k.store(k.output(size, type), own, k.load(in, own + threads, below(k.block, 2)), Guard().require(k.block - 1));
    k.store(k.output(size, type), size - 1 - own, k.load(in, own * 2, below(own * 2, size)), below(own, size - 1));
    k.store(k.output(size, type), own, k.load(in, picked));
    k.store(k.output(size, type), own, k.load(in, k.block, below(own, threads + 1)));
    k.store(k.output(3, type), k.block, k.shuffle(k.load(in, own), threads - 1), below(k.thread, 1));
    const BufferId masked = k.output(size, type);
    k.add(If{below(own + 2, size), k.nested([&] { k.store(masked, own, k.load(in, own + 2)); })});
  }
  return k;
}

/// Lanes that lie a fixed distance apart, and take one element each or a run of them.
inline KernelBuilder lane_patterns(const Target& target, int threads) {
  KernelBuilder k(target, 3, threads);
  const Index own = k.block * threads + k.thread;
  const int size = 3 * threads * 20;
  for (const DType type : {DType::bfloat16, DType::float32, DType::float64}) {
    const BufferId in = k.input(HostTensor::random({size}, type, 6));
    for (const Index& offset : {own * 2, own * 3, own * 7, own * 20, size - 1 - own,
                                k.thread / 2 * 9 + k.thread % 2 + k.block * 160 % size}) {
      if (offset.bounds().high >= size) continue;
      k.store(k.output(size, type), offset, k.load(in, offset));
      k.store(k.output(size, type), offset, k.load(in, offset, below(k.block, 2)), Guard().require(own - 1));
    }
    k.store(k.output(size, type), own, k.load(in, size - 1 - own / 3));
    const int run = 16 / bytes_of(type);
    k.add(Store{k.load_many(in, own * 16, run), k.output(size, type), own * run});
    k.add(Store{k.load_many(in, own * run, run, below(k.block, 2)), k.output(size, type), own * 16,
                Guard().require(k.block - 1)});
    k.add(Store{k.load_many(in, own * 16, run, below(own, 5)), k.output(size, type), own * 16, below(own, 7)});
  }
  return k;
}

inline KernelBuilder merges(const Target& target, int threads) {
  KernelBuilder k(target, 3, threads);
  const int size = 3 * threads;
  const Index own = k.block * threads + k.thread;
  for (const DType type :
       {DType::boolean, DType::int8, DType::uint16, DType::int32, DType::uint64, DType::float32, DType::float64}) {
    const Register whole = k.load(k.input(HostTensor::random({size}, DType::int32, 3, -3, 4)), own);
    const Register value = k.compute(Op::convert, type, {whole});
    for (const Reducer reducer : {Reducer::sum, Reducer::min, Reducer::max, Reducer::product}) {
      const BufferId out = k.output(size, type);
      k.arguments.back() = LaidOut(HostTensor({size}, std::vector<double>(size, 1), type));
      k.add(Store{{value}, out, own / 3, below(own, size - 1), reducer, true});
    }
    k.add(Store{{value}, k.output(size, type), own, below(own, size - 1), Reducer::max});
  }
  return k;
}

}  // namespace ricci
