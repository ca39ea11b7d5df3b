// What only C++ has. tests/python covers the rest of operators.
#include <gmock/gmock.h>

#include <new>
#include <vector>

#include "ricci/ricci.h"
#include "support/errors.h"
#include "support/host_tensor.h"

namespace {
thread_local int allocations = 0;
constexpr std::align_val_t usual_alignment{__STDCPP_DEFAULT_NEW_ALIGNMENT__};
}  // namespace

void* operator new(std::size_t size) {
  ++allocations;
  return operator new(size, usual_alignment);
}
void* operator new(std::size_t size, const std::nothrow_t& tag) noexcept {
  ++allocations;
  return operator new(size, usual_alignment, tag);
}
void operator delete(void* memory) noexcept { operator delete(memory, usual_alignment); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory, usual_alignment); }

template <>
struct ricci::TensorTraits<ricci::HostTensor> {
  static HostTensor empty(const DLTensor& wanted) {
    return HostTensor({wanted.shape, wanted.shape + wanted.ndim}, {}, *from_dlpack(wanted.dtype));
  }
  static void* data(HostTensor& tensor) { return tensor.view().data; }
};

namespace ricci {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

float* floats_of(const DLTensor& tensor) { return static_cast<float*>(tensor.data) + tensor.byte_offset / 4; }

Operator scaling() {
  const Operator scale("scale(tensor x, number factor = 2)");
  const auto prepare = [](const CallLayout& layout) {
    const Spec& x = layout["x"].spec();
    if (x.dtype != DType::float32 || x.shape.size() != 1) throw Declined("it takes a vector of floats");
    if (!x.strides.empty() || !layout.outputs[0].strides.empty()) throw Declined("it takes no strides");
    return Instance{[count = x.shape[0]](const Invocation& call) {
      const float* input = floats_of(*call.inputs[0].tensor());
      for (int at = 0; at < count; ++at) floats_of(call.outputs[0])[at] = input[at] * call.inputs[1].number();
    }};
  };
  scale.add({"loop", "cpu", prepare});
  return scale;
}

TEST(Operators, ResultsAreOfTheCallersOwnType) {
  HostTensor x({2}, {3, 4});
  const auto y = ops::mul.make<HostTensor>({x.view(), 2});
  EXPECT_THAT(y.values(), ElementsAre(6, 8));
  const std::vector<HostTensor> both = ops::add_rms_norm.make_all<HostTensor>({x.view(), x.view()});
  EXPECT_THAT(both.at(1).values(), ElementsAre(6, 8));
  EXPECT_THAT(report_of([&] { return ops::add_rms_norm.make<HostTensor>({x.view(), x.view()}); }),
              HasSubstr("several results"));
}

TEST(Operators, TakeListsAndSettings) {
  HostTensor x({1, 2}, {1, 2});
  const DLTensor view = x.view();
  const std::vector<Value> parts = {view, view};
  EXPECT_THAT(ops::cat.make<HostTensor>({parts, 1}).shape(), ElementsAre(1, 4));
  EXPECT_EQ(ops::cast.infer({view, DType::int8}).at(0).dtype, DType::int8);
  EXPECT_THAT(report_of([&] { return ops::gelu.infer({view, "erf"}); }), HasSubstr("one of none, tanh"));
}

TEST(Operators, AUsersImplementationCanDecline) {
  HostTensor x({2}, {1, 2});
  HostTensor integers({2}, {1, 2}, DType::int32);
  EXPECT_THAT(scaling().make<HostTensor>({x.view(), std::nullopt}).values(), ElementsAre(2, 4));
  EXPECT_THAT(report_of([&] { return scaling().make<HostTensor>({integers.view()}); }),
              HasSubstr("loop (cpu) declined: it takes a vector of floats"));
}

TEST(Operators, AHitAllocatesNothing) {
  HostTensor x({4}, {1, 2, 3, 4});
  HostTensor y({4});
  const Operator scale = scaling();
  const PreparedCall prepared = ops::softmax.prepare({x.view()});
  const auto call_each = [&](double factor) {
    prepared.run({x.view()}, {y.view()});
    ops::add({x.view(), x.view(), factor}, {y.view()});
    scale({x.view(), factor}, {y.view()}, {.implementation = "loop"});
  };
  call_each(2);
  const int before = allocations;
  call_each(3);
  EXPECT_EQ(allocations, before);
  EXPECT_THAT(y.values(), ElementsAre(3, 6, 9, 12));
}

}  // namespace
}  // namespace ricci
