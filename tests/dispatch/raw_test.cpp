#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <vector>

#include "ricci/cuda_module.h"
#include "support/sandbox.h"

namespace ricci {
namespace {

using testing::ElementsAre;

std::vector<std::optional<DType>> parameter_types(const std::string& source) {
  const Sandbox sandbox;
  const CudaModule module(source, {"--device-int128"}, {"kernel"}, "cuda:sm_90");
  EXPECT_EQ(module.log(), "");
  const CudaKernel kernel = module.get_kernel("kernel");
  std::vector<std::optional<DType>> types;
  for (const CudaParameter& parameter : kernel.parameters()) types.push_back(parameter.dtype);
  return types;
}

TEST(RawKernels, AnEnumHasItsUnderlyingType) {
  EXPECT_THAT(parameter_types(R"(
    enum class Way : signed char { back = -1 };
    enum Flags : unsigned { top = 1u << 31 };
    enum class Mode { plain };
    __global__ void kernel(Way, Flags, Mode) {})"),
              ElementsAre(DType::int8, DType::uint32, DType::int32));
}

TEST(RawKernels, AnIntegerOf128BitsIsPassedAsItsBytes) {
  EXPECT_THAT(parameter_types("__global__ void kernel(unsigned __int128, __int128, unsigned __int128*, unsigned) {}"),
              ElementsAre(std::nullopt, std::nullopt, std::nullopt, DType::uint32));
}

}  // namespace
}  // namespace ricci
