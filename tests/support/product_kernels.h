#pragma once
#include "support/kernel_builder.h"

namespace ricci {

/// An operand of `rows` x `depth` in shared memory, as panels that are one swizzled row wide.
struct OperandTile {
  BufferId buffer;
  int rows;
  int depth;
  int width;
  bool transposed;

  [[nodiscard]] Index offset(const Index& row, const Index& k, const Index& slot = 0) const {
    const Index within = transposed ? row / width * depth * width + k * width + row % width
                                    : k / width * rows * width + row * width + k % width;
    return slot * rows * depth + within;
  }
  [[nodiscard]] MatrixView view(const Index& row, int k, const Index& slot = 0) const {
    return {buffer, offset(row, k, slot), 8 * width, transposed ? depth * width : 0, transposed};
  }
};

/// How an operand lies in global and in shared memory, or that it is in registers.
enum class Feed : std::uint8_t { plain, transposed, registers };

struct ProductCase {
  DType type;
  int swizzle;
  Feed a;
  Feed b;
  int m;
  int n;
  int depth;
};

/// Kernels for three products `C(m, n) +=! A(m, k) * B(n, k)`. The first has small random integers. In the second,
/// C(m, n) is element k = m % depth of B, which is `n * depth + k`; so a wrong result tells what was read instead.
/// The third does the same for A.
class ProductKernel : public KernelBuilder {
 public:
  static constexpr int batches = 3;

  ProductKernel(const Target& target, const ProductCase& sizes, int blocks, int threads)
      : KernelBuilder(target, blocks, threads),
        it(sizes),
        a_values(operand(it.m, 2)),
        b_values(operand(it.n, 1)),
        a(input(in_order(a_values, it.a))),
        b(input(in_order(b_values, it.b))),
        c(output(batches * it.m * it.n)) {}

  [[nodiscard]] std::vector<double> expected() const {
    const std::vector<double> left = a_values.values();
    const std::vector<double> right = b_values.values();
    std::vector<double> sums;
    for (int row = 0; row < batches * it.m; ++row) {
      for (int column = 0; column < it.n; ++column) {
        const double* const first = &left[row * it.depth];
        sums.push_back(
            std::inner_product(first, first + it.depth, &right[(row / it.m * it.n + column) * it.depth], 0.0));
      }
    }
    return sums;
  }

  /// `depth` and `rows` fill whole panels.
  OperandTile tile(int rows, int depth, Feed feed, int slots = 1) {
    return {swizzled(slots * rows * depth, it.type, it.swizzle), rows, depth, it.swizzle / 2, feed == Feed::transposed};
  }

  /// One block's operand, eight elements at a time.
  OperandTile staged(BufferId source, int rows, Feed feed, bool asynchronous) {
    const int width = it.swizzle / 2;
    const OperandTile staging = tile((rows + width - 1) / width * width, it.depth, feed);
    for (int first = 0; first < rows * it.depth; first += 8 * kernel.threads()) {
      const Index at = thread * 8 + first;
      const Index from = block * rows * it.depth + at;
      const Index to =
          staging.transposed ? staging.offset(at % rows, at / rows) : staging.offset(at / it.depth, at % it.depth);
      add(If{below(at, rows * it.depth), nested([&] {
               add(asynchronous ? Statement(AsyncCopy{staging.buffer, to, source, from, 8})
                                : Store{load_many(source, from, 8), staging.buffer, to});
             })});
    }
    return staging;
  }

  /// The matrices of 16 rows and 16 steps of k, or of 8 rows if there are two.
  std::vector<Register> fragment(const OperandTile& from, const Index& row, int k, int matrices) {
    const Index matrix = thread / 8 % matrices;
    const Index first_row = matrices == 4 ? row + matrix % 2 * 8 : row;
    const Index first_k = k + (matrices == 4 ? matrix / 2 : matrix) * 8;
    const Index offset =
        from.transposed ? from.offset(first_row, first_k + thread % 8) : from.offset(first_row + thread % 8, first_k);
    std::vector<Register> results = fresh_many(matrices, DType::uint32);
    add(LoadMatrices{results, from.buffer, offset, from.transposed});
    return results;
  }

  /// The same as `fragment` gives, straight from A: half as they are, and half through floats.
  std::vector<Register> fragment_of_a(const Index& row, int k) {
    std::vector<Register> results = fresh_many(4, DType::uint32);
    for (int at = 0; at < 4; ++at) {
      const Index offset =
          (block * it.m + row + thread % 32 / 4 + at % 2 * 8) * it.depth + k + thread % 4 * 2 + at / 2 * 8;
      add(at < 2 ? Statement(Load{.results = {results[at]}, .buffer = a, .offset = offset, .packed = true})
                 : Pack{results[at], load_many(a, offset, 2), it.type});
    }
    return results;
  }

  std::vector<Register> zeros(int count) {
    std::vector<Register> sums(count);
    std::ranges::generate(sums, [&] { return constant(0); });
    return sums;
  }

  /// Each warp has 16 rows.
  void store_sums(std::span<const Register> sums, const Index& batch, const Index& first_row,
                  const Index& first_column) {
    for (int at = 0; at < std::ssize(sums); at += 2) {
      const Index row = first_row + thread / 32 * 16 + thread % 32 / 4 + at % 4 * 4;
      const Index column = first_column + at / 4 * 8 + thread % 4 * 2;
      add(Store{{sums[at], sums[at + 1]},
                c,
                (batch * it.m + row) * it.n + column,
                below(row, it.m).require(below(column, it.n))});
    }
  }

  ProductCase it;
  HostTensor a_values;
  HostTensor b_values;
  BufferId a;
  BufferId b;
  BufferId c;

 private:
  [[nodiscard]] HostTensor operand(int rows, int numbered_batch) const {
    HostTensor values({batches, rows, it.depth}, {}, it.type);
    const int size = rows * it.depth;
    const HostTensor random = HostTensor::random({size}, DType::int32, numbered_batch, -4, 5);
    for (int at = 0; at < size; ++at) {
      values.set(at, random[at]);
      values.set(numbered_batch * size + at, at % 2048);
      values.set((3 - numbered_batch) * size + at, at / it.depth % it.depth == at % it.depth ? 1 : 0);
    }
    return values;
  }

  static HostTensor in_order(const HostTensor& values, Feed feed) {
    HostTensor turned = values;
    const std::int64_t rows = values.shape()[1];
    const std::int64_t depth = values.shape()[2];
    for (size_t at = 0; feed == Feed::transposed && at < values.size(); ++at) {
      turned.set(at / (rows * depth) * rows * depth + at % depth * rows + at / depth % rows, values[at]);
    }
    return turned;
  }
};

inline ProductKernel product_by_warps(const Target& target, const ProductCase& it) {
  ProductKernel k(target, it, ProductKernel::batches, it.m * 2);
  const OperandTile a = k.staged(k.a, it.m, it.a, true);
  const OperandTile b = k.staged(k.b, it.n, it.b, false);
  for (const Statement& statement : Block{CommitCopies{}, AwaitCopies{0}, Barrier{}}) k.add(statement);
  for (int column = 0; column < it.n; column += 8) {
    std::vector<Register> sums = k.zeros(4);
    for (int step = 0; step < it.depth; step += 16) {
      const Index row = k.thread / 32 * 16;
      std::vector<Register> operands =
          it.a == Feed::registers ? k.fragment_of_a(row, step) : k.fragment(a, row, step, 4);
      std::ranges::copy(k.fragment(b, column, step, 2), std::back_inserter(operands));
      std::ranges::copy(sums, std::back_inserter(operands));
      if (step > 0) sums = k.fresh_many(4, DType::float32);
      k.add(WarpProduct{sums, operands, it.type});
    }
    k.store_sums(sums, k.block, 0, column);
  }
  return k;
}

/// The first step starts the sums, and a second statement adds the others.
inline ProductKernel product_by_groups(const Target& target, const ProductCase& it) {
  ProductKernel k(target, it, ProductKernel::batches, it.m * 2);
  const OperandTile a = k.staged(k.a, it.m, it.a, false);
  const OperandTile b = k.staged(k.b, it.n, it.b, true);
  for (const Statement& statement : Block{CommitCopies{}, AwaitCopies{0}, Barrier{}}) k.add(statement);
  GroupProduct product{k.fresh_many(it.n / 2, DType::float32), {}, false, {}, it.type};
  for (int step = 0; step < it.depth; step += 16) {
    product.steps.push_back({a.view(k.thread / 128 * 64, step), b.view(0, step)});
    if (it.a == Feed::registers) {
      product.steps.back().a.reset();
      std::ranges::copy(k.fragment_of_a(k.thread / 32 * 16, step), std::back_inserter(product.operands));
    }
    if (step > 0) continue;
    k.add(product);
    product = {k.fresh_many(it.n / 2, DType::float32), product.results, true, {}, it.type};
  }
  k.add(product);
  k.store_sums(product.results, k.block, 0, 0);
  return k;
}

/// Tiles of 128 x `columns`, 64 deep, through a ring of `slots` that a producer fills.
inline ProductKernel pipelined_product(const Target& target, const ProductCase& it, int columns, int slots) {
  const int across = (it.n + columns - 1) / columns;
  const int down = (it.m + 127) / 128;
  ProductKernel k(target, it, ProductKernel::batches * down * across, 256);
  const Index batch = k.block / (down * across);
  const Index row = k.block / across % down * 128;
  const Index column = k.block % across * columns;
  const OperandTile a = k.tile(128, 64, it.a, slots);
  const OperandTile b = k.tile(columns, 64, it.b, slots);
  std::vector<int> arrivals(slots, 1);
  arrivals.resize(2 * slots, 8);
  k.add_signals(arrivals);
  k.kernel.producer_threads = 128;
  k.kernel.body_registers = 240;

  const Index step = Index::variable("step", (it.depth + 63) / 64);
  const Index slot = step % slots;
  const auto fill = [&](const OperandTile& tile, BufferId source, int rows, const Index& first_row) {
    const int map = static_cast<int>(k.kernel.tensor_maps.size());
    const auto [outer, inner] = tile.transposed ? std::pair(it.depth, rows) : std::pair(rows, it.depth);
    k.kernel.tensor_maps.push_back({source,
                                    {ProductKernel::batches, outer, inner},
                                    {outer * inner, inner, 1},
                                    {1, tile.transposed ? 64 : tile.rows, tile.width},
                                    it.swizzle});
    for (int at = 0; at < (tile.transposed ? tile.rows : 64); at += tile.width) {
      k.add(tile.transposed
                ? TensorCopy{tile.buffer, tile.offset(at, 0, slot), map, {batch, step * 64, first_row + at}, slot}
                : TensorCopy{tile.buffer, tile.offset(0, at, slot), map, {batch, first_row, step * 64 + at}, slot});
    }
  };
  k.kernel.producer = {For{step, 0, step.extent(), k.nested([&] {
                             k.add(AwaitPhase{slots + slot, (step / slots + 1) % 2});
                             k.add(Arrive{slot, (128 + columns) * 64 * 2});
                             fill(a, k.a, it.m, row);
                             fill(b, k.b, it.n, column);
                           })}};

  const std::vector<Register> sums = k.zeros(columns / 2);
  const int part = columns == 64 && !b.transposed ? 32 : columns;  // So that two products also run side by side.
  k.add(For{step, 0, step.extent(), k.nested([&] {
              k.add(AwaitPhase{slot, step / slots % 2});
              for (int first = 0; first < columns; first += part) {
                const std::vector<Register> own(sums.begin() + first / 2, sums.begin() + (first + part) / 2);
                GroupProduct product{own, own, true, {}, it.type};
                for (int at = 0; at < 64; at += 16)
                  product.steps.push_back({a.view(k.thread / 128 * 64, at, slot), b.view(first, at, slot)});
                k.add(product);
              }
              k.add(Arrive{slots + slot});
            })});
  k.add(Barrier{});
  k.store_sums(sums, batch, row, column);
  return k;
}

}  // namespace ricci
