#include <fmt/format.h>
#include <gmock/gmock.h>

#include "emit/emit.h"
#include "support/machines.h"
#include "support/product_kernels.h"

namespace ricci {
namespace {

using enum Feed;
constexpr DType half = DType::float16;
constexpr DType bfloat = DType::bfloat16;

const Target& hopper() {
  static const Target target = parse_target("cuda:sm_90");
  return target;
}

/// The first wrong elements, by their rows of `columns`.
std::string differences(const HostTensor& actual, const std::vector<double>& expected, int rows, int columns) {
  constexpr int shown_of_a_matrix = 20;
  std::string text;
  int wrong = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    if (actual[at] != expected[at] && wrong++ < shown_of_a_matrix) {
      text += fmt::format("({},{}) {} not {}; ", at / columns % rows, at % columns, actual[at], expected[at]);
    }
    if ((at + 1) % (rows * columns) == 0 && wrong > 0) {
      text += fmt::format("{} wrong in matrix {}\n", std::exchange(wrong, 0), at / columns / rows);
    }
  }
  return text;
}

/// The last argument ends as expected, on the simulator and on the GPU.
void expect_result(const KernelBuilder& builder, const std::vector<double>& expected, int rows, int columns) {
  const Plan plan = builder.plan();
  std::vector<LaidOut> tensors = builder.arguments;
  simulate(plan, views_of(tensors));
  EXPECT_EQ(differences(tensors.back().values(), expected, rows, columns), "") << "on the simulator";
  const Routine routine = compile_afresh(plan);
  if (gpu_count() == 0 || gpu(0).target.sm != 90) GTEST_SKIP() << "compiled, but not run: there is no cuda:sm_90 here";
  tensors = builder.arguments;
  run_compiled(routine, tensors);
  EXPECT_TRUE(tensors.back().junk_is_intact());
  EXPECT_EQ(differences(tensors.back().values(), expected, rows, columns), "") << "on the GPU";
}

void expect_product(const ProductKernel& kernel) { expect_result(kernel, kernel.expected(), kernel.it.m, kernel.it.n); }

std::string name_of_case(const testing::TestParamInfo<ProductCase>& info) {
  constexpr std::array feeds{"plain", "transposed", "registers"};
  const ProductCase& it = info.param;
  return fmt::format("{}_swizzle{}_{}_{}_{}x{}x{}", name_of(it.type), it.swizzle, feeds.at(static_cast<int>(it.a)),
                     feeds.at(static_cast<int>(it.b)), it.m, it.n, it.depth);
}

class TensorWarps : public testing::TestWithParam<ProductCase> {};
TEST_P(TensorWarps, Multiply) { expect_product(product_by_warps(hopper(), GetParam())); }
INSTANTIATE_TEST_SUITE_P(With, TensorWarps,
                         testing::Values(ProductCase{half, 128, plain, plain, 32, 24, 64},
                                         ProductCase{bfloat, 64, transposed, plain, 64, 16, 32},
                                         ProductCase{half, 32, registers, transposed, 16, 32, 32},
                                         ProductCase{bfloat, 128, registers, transposed, 32, 16, 64}),
                         name_of_case);

class TensorGroups : public testing::TestWithParam<ProductCase> {};
TEST_P(TensorGroups, Multiply) { expect_product(product_by_groups(hopper(), GetParam())); }
INSTANTIATE_TEST_SUITE_P(With, TensorGroups,
                         testing::Values(ProductCase{half, 128, plain, plain, 128, 24, 64},
                                         ProductCase{half, 64, plain, plain, 64, 32, 64},
                                         ProductCase{half, 32, plain, plain, 64, 8, 32},
                                         ProductCase{half, 128, transposed, transposed, 128, 128, 32},
                                         ProductCase{half, 64, transposed, transposed, 64, 64, 32},
                                         ProductCase{half, 32, transposed, transposed, 128, 48, 32},
                                         ProductCase{half, 128, registers, transposed, 64, 80, 64},
                                         ProductCase{bfloat, 128, plain, transposed, 64, 24, 64},
                                         ProductCase{bfloat, 64, transposed, plain, 128, 40, 32},
                                         ProductCase{bfloat, 32, registers, plain, 128, 16, 32}),
                         name_of_case);

class TensorPipelines : public testing::TestWithParam<ProductCase> {};
TEST_P(TensorPipelines, Multiply) {
  expect_product(pipelined_product(hopper(), GetParam(), GetParam().n > 128 ? 256 : 64, 2));
}
INSTANTIATE_TEST_SUITE_P(With, TensorPipelines,
                         testing::Values(ProductCase{bfloat, 128, plain, plain, 100, 200, 136},
                                         ProductCase{half, 128, transposed, transposed, 136, 56, 300},
                                         ProductCase{half, 64, plain, transposed, 50, 72, 200},
                                         ProductCase{bfloat, 32, transposed, plain, 72, 30, 72}),
                         name_of_case);

/// The type and the swizzle.
class TensorBoxes : public testing::TestWithParam<std::pair<DType, int>> {};
INSTANTIATE_TEST_SUITE_P(With, TensorBoxes,
                         testing::Values(std::pair(half, 0), std::pair(half, 32), std::pair(half, 64),
                                         std::pair(half, 128), std::pair(DType::float32, 128)));

TEST_P(TensorBoxes, HaveZerosBeyondEachEdge) {
  const auto [type, swizzle] = GetParam();
  const int width = swizzle == 0 ? 48 : swizzle / bytes_of(type);
  constexpr int height = 16;
  constexpr int rows = 19;
  constexpr int pitch = 80;
  const int columns = width + 3;
  std::vector<double> numbers(rows * pitch);
  std::ranges::iota(numbers, 1);

  KernelBuilder k(hopper(), 4, 32);
  const BufferId in = k.input(HostTensor({rows, pitch}, numbers, type));
  const BufferId out = k.output(4 * height * width);
  const BufferId tile = k.swizzled(height * width, type, swizzle);
  k.add_signals({1});
  k.kernel.tensor_maps = {{in, {rows, columns}, {pitch, 1}, {height, width}, swizzle}};
  k.kernel.producer_threads = 32;
  k.kernel.producer = {TensorCopy{tile, 0, 0, {k.block / 2 * 9 - 2, k.block % 2 * 16 - 8}, 0},
                       Arrive{0, height * width * bytes_of(type)}};
  k.add(AwaitPhase{0, 0});
  for (int at = 0; at < height * width; at += 32) {
    k.store(out, k.block * height * width + at + k.thread, k.load(tile, at + k.thread));
  }

  std::vector<double> expected;
  for (int at = 0; at < 4 * height * width; ++at) {
    const int block = at / width / height;
    const int row = block / 2 * 9 - 2 + at / width % height;
    const int column = block % 2 * 16 - 8 + at % width;
    expected.push_back(row >= 0 && row < rows && column >= 0 && column < columns ? numbers[row * pitch + column] : 0);
  }
  expect_result(k, expected, height, width);
}

TEST(TensorSource, TellsASwizzledOffsetFromAPointerAtThatOffset) {
  KernelBuilder k(hopper(), 1, 32);
  const BufferId tile = k.swizzled(256, half, 32);
  for (int at = 0; at < 10; ++at) k.add(AsyncCopy{tile, k.thread * 8, k.output(256, half), k.thread * 8, 8});
  EXPECT_NO_THROW(compile_afresh(k.plan()));
}

TEST(TensorSource, SharesSwizzledPointersBetweenAccesses) {
  KernelBuilder k(hopper(), 1, 32);
  const BufferId tile = k.swizzled(64 * 64, half, 128);
  for (int row = 0; row < 64; row += 8) {
    for (int column = 0; column < 64; column += 32) k.load(tile, (k.thread / 4 + row) * 64 + k.thread % 4 * 8 + column);
  }
  const std::string source = emit(k.plan());
  EXPECT_EQ(std::ranges::count(source, '^'), 3) << source;
}

}  // namespace
}  // namespace ricci
