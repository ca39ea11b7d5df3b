#include "simulate/signals.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ricci::simulator {
namespace {

constexpr int piece_bytes = 16;

void learn(std::vector<std::uint32_t>& known, const std::vector<std::uint32_t>& news) {
  std::ranges::transform(known, news, known.begin(), std::ranges::max);
}

}  // namespace

Signals::Signals(std::span<const int> arrivals, int warps, std::int64_t shared_bytes)
    : agents_(warps + 1), fillings_(shared_bytes / piece_bytes + 1), touched_(fillings_.size() * agents_) {
  const Knowledge nothing(agents_ + arrivals.size());
  for (const int count : arrivals) {
    signals_.push_back(
        {.arrivals = count, .missing_arrivals = count, .gathered = nothing, .released = nothing, .waits = nothing});
  }
  known_.assign(agents_, nothing);
  for (int agent = 0; agent < agents_; ++agent) known_[agent][agent] = 1;
}

Signals::Signal& Signals::signal_at(std::int64_t signal) {
  if (signal < 0 || signal >= std::ssize(signals_)) fail("there is no signal {}", signal);
  return signals_[signal];
}

Signals::Signal& Signals::current(int agent, std::int64_t signal) {
  Signal& it = signal_at(signal);
  if (known_[agent][agents_ + signal] < it.phase) {
    fail("it may count towards phase {} of signal {}, or an earlier one", it.phase, signal);
  }
  return it;
}

void Signals::arrive(int agent, std::int64_t signal, std::int64_t expected_bytes) {
  Signal& it = current(agent, signal);
  if (it.missing_arrivals-- == 0) fail("phase {} of signal {} has had all its arrivals", it.phase, signal);
  it.missing_bytes += expected_bytes;
  learn(it.gathered, known_[agent]);
  ++known_[agent][agent];
  complete_if_ready(signal);
}

void Signals::complete_if_ready(std::int64_t signal) {
  Signal& it = signals_[signal];
  if (it.missing_arrivals > 0 || it.missing_bytes != 0) return;
  for (int agent = 0; agent < agents_; ++agent) {
    if (it.waits[agent] > it.gathered[agent]) {
      fail("phase {} of signal {} may end before all have seen it begin", it.phase, signal);
    }
  }
  it.missing_arrivals = it.arrivals;
  it.gathered[agents_ + signal] = ++it.phase;
  it.released = it.gathered;
}

bool Signals::pass(int agent, std::int64_t signal, std::int64_t parity) {
  Signal& it = signal_at(signal);
  if (parity != 0 && parity != 1) fail("a parity cannot be {}", parity);
  if (std::cmp_equal(it.phase % 2, parity)) return false;
  if (known_[agent][agents_ + signal] + 2 <= it.phase) fail("it may pass signal {} two phases early", signal);
  learn(known_[agent], it.released);
  it.waits[agent] = known_[agent][agent];
  return true;
}

void Signals::barrier() {
  Knowledge all = known_.front();
  for (int warp = 0; warp < producer(); ++warp) learn(all, known_[warp]);
  for (int warp = 0; warp < producer(); ++warp) ++(known_[warp] = all)[warp];
}

void Signals::touch(int agent, std::int64_t byte) {
  const auto [signal, phases] = fillings_[byte / piece_bytes];
  if (known_[agent][agents_ + signal] < phases) {
    fail("it touches the target of a copy without having awaited phase {} of signal {}", phases - 1, signal);
  }
  touched_[byte / piece_bytes * agents_ + agent] = known_[agent][agent];
}

void Signals::fill(std::int64_t byte, std::int64_t signal) {
  touch(producer(), byte);
  for (int warp = 0; warp < producer(); ++warp) {
    if (touched_[byte / piece_bytes * agents_ + warp] > known_[producer()][warp]) {
      fail("it overwrites what warp {} may still be using", warp);
    }
  }
  Signal& it = current(producer(), signal);
  it.filled_phases = it.phase + 1;
  fillings_[byte / piece_bytes] = {signal, it.filled_phases};
  it.missing_bytes -= piece_bytes;
  complete_if_ready(signal);
}

void Signals::check_finished() const {
  for (size_t signal = 0; signal < signals_.size(); ++signal) {
    const auto has_awaited = [&](const Knowledge& known) {
      return known[agents_ + signal] >= signals_[signal].filled_phases;
    };
    if (std::ranges::none_of(known_, has_awaited)) fail("a block may end during a copy for signal {}", signal);
  }
}

}  // namespace ricci::simulator
