#pragma once
#include <gmock/gmock.h>

#include <list>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "engine/layout.h"
#include "ricci/ricci.h"
#include "runtime/queue.h"
#include "support/errors.h"
#include "support/host_tensor.h"
#include "support/sandbox.h"

namespace ricci {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Shape = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

inline Module common_defs() {
  return define(R"(
    def copy<T>(T(N) A) -> (B) { B(i) = A(i) }
    def sum<T>(T(N) A) -> (S) { S() +=! A(i) }
    def rows(float(M,K) A) -> (S) { S(m) +=! A(m,k) }
    def mm(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }
    def take(float(V,D) T, int32(N) I) -> (O) { O(n,d) = T(I(n),d) }
    def accumulate(float(N) A) -> (B) { B(i) += A(i) }
    def softmax(float(R,C) X) -> (Y) {
      Top(r)   max=! X(r,c)
      Total(r)   +=! exp(X(r,c) - Top(r))
      Y(r,c)       = exp(X(r,c) - Top(r)) / Total(r)
    })");
}

/// A dense tensor on a device, which converts to an argument.
class TestTensor {
 public:
  TestTensor(DLDevice device, HostTensor host)
      : queue_(device, nullptr), host_(std::move(host)), memory_(queue_, bytes()), view_(host_.view()) {
    queue_.copy(memory_.data(), view_.data, bytes());
    queue_.wait();
    view_.data = memory_.data();
    view_.device = device;
  }

  operator Value() const { return view_; }  // NOLINT(google-explicit-constructor)
  [[nodiscard]] void* data() const { return view_.data; }

  /// A view of the same memory, from the element at `first`.
  const DLTensor& strided(Shape shape, Shape strides, std::int64_t first = 0) {
    const Spec& spec = specs_.emplace_back(Spec{std::move(shape), host_.dtype(), std::move(strides)});
    return views_.emplace_back(view_of(spec, memory_.data() + first * bytes_of(spec.dtype), view_.device));
  }

  Numbers values() {
    synchronize_gpus();
    queue_.copy(host_.view().data, memory_.data(), bytes());
    queue_.wait();
    return host_.values();
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return host_.size() * bytes_of(host_.dtype()); }

  Queue queue_;
  HostTensor host_;
  QueueMemory memory_;
  DLTensor view_;
  std::list<Spec> specs_;
  std::list<DLTensor> views_;
};

/// Runs a test on the CPU, and on a GPU if there is one.
class OnEachDevice : public testing::TestWithParam<DLDeviceType> {
 protected:
  void SetUp() override {
    if (on_gpu() && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
    queue.emplace(device(), nullptr);
  }

  static bool on_gpu() { return GetParam() == kDLCUDA; }
  static DLDevice device() { return {GetParam(), 0}; }
  static std::string target() { return on_gpu() ? "cuda" : "cpu"; }

  static TestTensor tensor(Shape shape, const Numbers& values, DType type = DType::float32) {
    return {device(), HostTensor(std::move(shape), values, type)};
  }
  static TestTensor filled(const Shape& shape, double value, DType type = DType::float32) {
    return tensor(shape, Numbers(element_count({shape}), value), type);
  }
  static TestTensor counting(std::int64_t count, double first = 0, DType type = DType::float32) {
    Numbers values(count);
    std::iota(values.begin(), values.end(), first);
    return tensor({count}, values, type);
  }
  static TestTensor junk(const Shape& shape, DType type = DType::float32) { return filled(shape, -77, type); }

  std::optional<Queue> queue;  ///< Keeps a GPU's context current.
  Sandbox sandbox;
  Module defs = common_defs();
};

inline std::string device_name(const testing::TestParamInfo<DLDeviceType>& info) {
  return info.param == kDLCUDA ? "gpu" : "cpu";
}

}  // namespace ricci

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define RICCI_TEST_ON_EACH_DEVICE(Suite) \
  using Suite = OnEachDevice;            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(kDLCPU, kDLCUDA), device_name)
// NOLINTEND(bugprone-macro-parentheses)
