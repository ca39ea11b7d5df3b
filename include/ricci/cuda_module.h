#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ricci/operand.h"

namespace ricci {

struct Dim3 {
  Dim3(std::int64_t x = 1, std::int64_t y = 1, std::int64_t z = 1) : x(x), y(y), z(z) {}

  std::int64_t x;
  std::int64_t y;
  std::int64_t z;
};

/// One parameter of a raw kernel, as the compiler sees it.
struct CudaParameter {
  std::string name;            ///< From the signature, or else as in "argument 2".
  std::string type;            ///< What is passed or pointed to, as in "float" or "Point".
  std::optional<DType> dtype;  ///< Of the number, or of the elements. Absent for `void` and for structs.
  bool is_pointer = false;
  bool is_const = false;      ///< It points to constants.
  std::size_t bytes = 0;      ///< Of the parameter itself.
  std::size_t alignment = 1;  ///< Of what it points to.
};

/// A kernel of a `CudaModule`, which it keeps alive. It is immutable, thread-safe and cheap to copy.
class CudaKernel {
 public:
  struct State;
  explicit CudaKernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Checks the arguments and the sizes, and queues the kernel on the GPU of its tensors, or else on the current one.
  ///
  /// A pointer takes a contiguous tensor, or `std::nullopt` for null. A struct takes a host tensor that holds its
  /// bytes.
  void launch(Operands arguments, Dim3 grid, Dim3 block, std::int64_t shared_mem = 0, Stream stream = nullptr) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::vector<CudaParameter>& parameters() const;
  /// As in "const float*, float*, int".
  [[nodiscard]] std::string signature() const;

 private:
  std::shared_ptr<const State> state_;
};

/// CUDA C++, compiled by NVRTC through the binary cache and loaded on each GPU at its first launch there.
/// It is thread-safe and cheap to copy.
class CudaModule {
 public:
  struct State;

  /// `exports` names the template instances, such as "axpy<float>". A `target` such as "cuda:sm_90" needs no GPU;
  /// without one, the module serves every GPU.
  explicit CudaModule(std::string_view source, const std::vector<std::string>& options = {},
                      const std::vector<std::string>& exports = {}, const std::string& target = {});

  /// A `signature`, such as "const float* x, int n", names the parameters, and is refused unless it is the kernel's.
  [[nodiscard]] CudaKernel get_kernel(const std::string& name,
                                      std::optional<std::string_view> signature = std::nullopt) const;

  /// NVRTC's warnings.
  [[nodiscard]] const std::string& log() const;
  [[nodiscard]] const std::string& cubin() const;
  /// Whether the cubin came from the cache.
  [[nodiscard]] bool was_cached() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ricci
