#include "runtime/queue.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace ricci {
namespace {

constexpr std::size_t large = 40 << 20;

TEST(HostMemory, ALargeBlockIsKeptForOneTakerAtATime) {
  const Queue queue({kDLCPU, 0}, nullptr);
  constexpr std::byte mark{42};
  queue.fill(QueueMemory(queue, large).data(), std::to_integer<int>(mark), large);

  const QueueMemory again(queue, large / 2);
  EXPECT_EQ(std::count(again.data(), again.data() + large / 2, mark), large / 2);
  EXPECT_NE(QueueMemory(queue, large / 2).data(), again.data());
}

TEST(HostMemory, AKeptBlockThatIsTooSmallIsPassedOver) {
  const Queue queue({kDLCPU, 0}, nullptr);
  for (const std::size_t bytes : {large / 8, 2 * large}) {
    const QueueMemory memory(queue, bytes);
    queue.fill(memory.data(), 1, bytes);
    EXPECT_EQ(memory.data()[bytes - 1], std::byte{1});
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.data()) % memory_alignment, 0);
  }
}

}  // namespace
}  // namespace ricci
