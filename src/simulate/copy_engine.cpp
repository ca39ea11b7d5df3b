#include "simulate/copy_engine.h"

#include <algorithm>
#include <functional>

namespace ricci::simulator {

Threads CopyEngine::leaders(int size, std::string_view group) {
  if (block_threads_ % size != 0) fail("its block is not made of whole {}s", group);
  require_together(size, group);
  Threads first = active_;
  std::erase_if(first, [&](int thread) { return thread % size != 0; });
  return first;
}

std::int64_t CopyEngine::common_value(const Index& index, int size) {
  const Variables::Values values = variables_(index);
  for (int thread = thread_; thread < thread_ + size; ++thread) {
    if (!values.is_defined(thread)) fail("{} is undefined", to_string(index));
    if (values[thread] != values[thread_]) fail("{} differs between its threads", to_string(index));
  }
  return values[thread_];
}

void CopyEngine::start_producers() {
  signals_.clear();
  if (kernel_.signals.empty()) return;
  signals_.assign(kernel_.cluster_size, {kernel_.signals, block_threads_ / warp_threads_, kernel_.shared_bytes});
  actions_.assign(kernel_.cluster_size, {});
  producing_ = true;
  run(kernel_.producer, leaders(block_threads_, "block"));
  for (std::vector<Maybe>& values : registers_) values.clear();
  resume_producers();
}

void CopyEngine::finish_producers() {
  for (int rank = 0; rank < std::ssize(signals_); ++rank) {
    thread_ = rank * block_threads_;
    require_producer_finished();
    signals_[rank].check_finished();
  }
}

void CopyEngine::require_producer_finished() {
  if (actions_[own_rank()].empty()) return;
  statement_ = actions_[own_rank()].front().statement;
  producing_ = true;
  fail("deadlock: the phase never ends");
}

void CopyEngine::note_access(std::int64_t byte) {
  if (!signals_.empty() && !producing_) signals_[own_rank()].touch(own_warp(), byte);
}

void CopyEngine::note_barrier(const Barrier& barrier) {
  if (signals_.empty()) return;
  for_each(leaders(block_threads_, "block"), [&](int) {
    // A cluster's barrier counts every thread that has not ended.
    if (barrier.cluster) require_producer_finished();
    signals_[own_rank()].barrier();
  });
}

void CopyEngine::list_action(const Index& signal, const std::vector<Index>& others) {
  for_each(active_, [&](int) {
    Action action{statement_, common_value(signal, 1)};
    for (const Index& index : others) action.numbers.push_back(common_value(index, 1));
    actions_[own_rank()].push_back(std::move(action));
  });
}

void CopyEngine::execute(const TensorCopy& it) {
  if (!producing_) fail("only the producer starts tensor copies");
  std::vector<Index> indices = it.corner;
  indices.push_back(it.offset);
  list_action(it.signal, indices);
}

void CopyEngine::execute(const Arrive& it) {
  if (producing_) {
    list_action(it.signal, {});
    return;
  }
  if (it.bytes != 0) fail("only the producer announces bytes");
  for_each(leaders(warp_threads_, "warp"),
           [&](int) { signals_[own_rank()].arrive(own_warp(), common_value(it.signal, warp_threads_), 0); });
  resume_producers();
}

void CopyEngine::execute(const AwaitPhase& it) {
  if (producing_) {
    list_action(it.signal, {it.parity});
    return;
  }
  for_each(leaders(warp_threads_, "warp"), [&](int) {
    const std::int64_t signal = common_value(it.signal, warp_threads_);
    if (!signals_[own_rank()].pass(own_warp(), signal, common_value(it.parity, warp_threads_))) {
      fail("deadlock: the phase of signal {} never ends", signal);
    }
  });
}

void CopyEngine::resume_producers() {
  const Statement* const interrupted = statement_;
  producing_ = true;
  for (int rank = 0; rank < kernel_.cluster_size; ++rank) {
    thread_ = rank * block_threads_;
    while (!actions_[rank].empty() && perform(actions_[rank].front())) actions_[rank].pop_front();
  }
  producing_ = false;
  statement_ = interrupted;
}

bool CopyEngine::perform(const Action& action) {
  statement_ = action.statement;
  Signals& signals = signals_[own_rank()];
  if (const auto* copy = statement_->as<TensorCopy>()) {
    copy_box(*copy, action);
  } else if (const auto* arrival = statement_->as<Arrive>()) {
    signals.arrive(signals.producer(), action.signal, arrival->bytes);
  } else {
    return signals.pass(signals.producer(), action.signal, action.numbers.front());
  }
  return true;
}

void CopyEngine::copy_box(const TensorCopy& copy, const Action& action) {
  const TensorMap& map = kernel_.tensor_maps[copy.map];
  const Buffer& target = kernel_.buffers[copy.target];
  const std::int64_t size = bytes_of(target.dtype);
  const std::int64_t start = action.numbers.back();
  const auto corner = std::span(action.numbers).first(map.box.size());
  const int alignment = std::max(128, 8 * target.swizzle);
  if ((target.shared_offset + start * size) % alignment != 0) fail("its target is not aligned to {} bytes", alignment);
  if (corner.back() * size % 16 != 0)
    fail("its rows start at element {}, not at a multiple of 16 bytes", corner.back());

  Numbers shape;
  Numbers strides;
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    shape.push_back(sizes_(map.shape[axis]));
    strides.push_back(axis + 1 < corner.size() ? sizes_(map.strides[axis]) : 1);
    if (!std::in_range<std::int32_t>(corner[axis])) fail("its corner does not fit 32 bits");
    if (shape[axis] < 1 || shape[axis] > std::int64_t{1} << 32)
      fail("a map cannot have {} elements on an axis", shape[axis]);
    const std::int64_t bytes = strides[axis] * size;
    const bool unused = shape[axis] == 1 || axis + 1 == corner.size();
    if (!unused && (bytes <= 0 || bytes % 16 != 0 || bytes >= std::int64_t{1} << 40)) {
      fail("a map cannot have a stride of {} bytes", bytes);
    }
  }

  const auto element = [&](std::int64_t number) {
    std::int64_t offset = 0;
    for (size_t axis = corner.size(); axis-- > 0; number /= map.box[axis]) {
      const std::int64_t position = corner[axis] + number % map.box[axis];
      if (position < 0 || position >= shape[axis]) return Maybe{{computed(target.dtype)}};
      offset += position * strides[axis];
    }
    const auto [memory, place] = locate(map.buffer, offset, 1, 0);
    return memory.load(place, clock_);
  };
  const std::int64_t count = std::ranges::fold_left(map.box, std::int64_t{1}, std::multiplies());
  for (std::int64_t number = 0; number < count; ++number) {
    const auto [memory, place] = locate(copy.target, start + number, 1, own_rank());
    if (place.byte % 16 == 0) signals_[own_rank()].fill(place.byte, action.signal);
    memory.replace(place, element(number));
  }
}

}  // namespace ricci::simulator
