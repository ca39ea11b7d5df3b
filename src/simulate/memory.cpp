#include "simulate/memory.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace ricci::simulator {
namespace {

constexpr std::string_view not_awaited = "it touches the target of a copy that has not been awaited";

}  // namespace

void Clock::start_kernel(int block_threads, int cluster_blocks) {
  block_threads_ = block_threads;
  block_synced_.resize(cluster_blocks);
  kernel_start_ = ++now_;
}

void Clock::start_cluster(std::int64_t first_block) {
  first_block_ = first_block;
  cluster_barrier();
}

void Clock::cluster_barrier() { std::ranges::fill(block_synced_, cluster_synced_ = ++now_); }

Distance Clock::between(std::int64_t thread, std::int64_t other) const {
  if (thread == other) return Distance::none;
  const std::int64_t block = thread / block_threads_;
  const std::int64_t other_block = other / block_threads_;
  if (block == other_block) return Distance::in_block;
  return std::min(block, other_block) >= first_block_ ? Distance::in_cluster : Distance::in_grid;
}

bool Clock::has_met(std::int64_t thread, Distance distance, std::uint32_t since) const {
  switch (distance) {
    case Distance::none: return true;
    case Distance::in_block: return since < block_synced_[thread / block_threads_ - first_block_];
    case Distance::in_cluster: return since < cluster_synced_;
    default: return since < kernel_start_;
  }
}

bool Memory::Accesses::precede(std::int64_t later, const Clock& clock) const {
  return clock.has_met(later, Distance::in_grid, time) ||
         clock.has_met(later, std::max(spread, clock.between(thread, later)), time);
}

void Memory::Accesses::add(std::int64_t later, const Clock& clock) {
  spread = precede(later, clock) ? Distance::none : std::max(spread, clock.between(thread, later));
  thread = later;
  time = clock.now();
}

Memory::Memory(std::span<std::byte> bytes, int cell_bytes, bool defined)
    : bytes_(bytes),
      cell_shift_(std::countr_zero(static_cast<unsigned>(cell_bytes))),
      cells_(cell_bytes == 0 ? 0 : bytes.size() / cell_bytes, {.defined = defined}) {}

std::span<Memory::Cell> Memory::cells_at(const Place& place) {
  if (cells_.empty()) return {};
  return std::span(cells_).subspan(place.byte >> cell_shift_, bytes_of(place.type) >> cell_shift_);
}

Maybe Memory::load(const Place& place, const Clock& clock) {
  Maybe loaded{load_scalar(&bytes_[place.byte], place.type)};
  for (Cell& cell : cells_at(place)) {
    if (cell.in_flight) fail(not_awaited);
    if (!cell.writes.precede(place.thread, clock)) fail("its read races with a write by thread {}", cell.writes.thread);
    cell.reads.add(place.thread, clock);
    loaded.defined = loaded.defined && cell.defined;
  }
  return loaded;
}

bool Memory::store(const Place& place, Maybe value, Reducer merge, bool contended, const Clock& clock) {
  std::byte* const address = &bytes_[place.byte];
  const Scalar old = load_scalar(address, place.type);
  const bool merges = merge != Reducer::none;
  if (merges) value.value = evaluate(merge_op(merge), old.type, std::array{old, value.value});
  store_scalar(address, place.type, value.value);
  // Threads may all store one value.
  const bool repeats = !merges && load_scalar(address, place.type) == old;
  for (Cell& cell : cells_at(place)) {
    if (cell.in_flight) fail(not_awaited);
    if (!cell.reads.precede(place.thread, clock)) fail("its write races with a read by thread {}", cell.reads.thread);
    if (!cell.writes.precede(place.thread, clock) && !repeats && !(contended && cell.contended)) {
      fail("its write races with a write by thread {}", cell.writes.thread);
    }
    cell.writes.add(place.thread, clock);
    cell.contended = contended;
    cell.defined = value.defined = value.defined && (!merges || cell.defined);
  }
  return value.defined;
}

void Memory::start_copy(const Place& place, Maybe value, const Clock& clock) {
  store(place, value, Reducer::none, false, clock);
  for (Cell& cell : cells_at(place)) cell.in_flight = true;
}

void Memory::finish_copy(const Place& place, const Clock& clock) {
  for (Cell& cell : cells_at(place)) {
    cell.in_flight = false;
    cell.writes.time = clock.now();
  }
}

void Memory::replace(const Place& place, Maybe value) {
  store_scalar(&bytes_[place.byte], place.type, value.value);
  for (Cell& cell : cells_at(place)) {
    if (cell.in_flight) fail(not_awaited);
    cell = {.defined = value.defined};
  }
}

void Memory::check_unused(std::int64_t owner, const Clock& clock) const {
  for (const Cell& cell : cells_) {
    const Distance distance = std::max(cell.reads.spread, clock.between(cell.reads.thread, owner));
    if (distance >= Distance::in_cluster && !clock.has_met(owner, Distance::in_cluster, cell.reads.time)) {
      fail("a block may end while thread {} reads its shared memory", cell.reads.thread);
    }
  }
}

}  // namespace ricci::simulator
