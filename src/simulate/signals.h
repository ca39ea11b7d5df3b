#pragma once
#include <cstdint>
#include <span>
#include <vector>

namespace ricci::simulator {

/// One block's signals, and the order that they give to its warps, its producer and its tensor copies.
/// Each method throws an `Error` if another order of events could change its outcome.
class Signals {
 public:
  Signals(std::span<const int> arrivals, int warps, std::int64_t shared_bytes);

  /// An agent is a warp of the body, or this.
  [[nodiscard]] int producer() const { return agents_ - 1; }

  void arrive(int agent, std::int64_t signal, std::int64_t expected_bytes);
  /// False if the agent has to wait.
  [[nodiscard]] bool pass(int agent, std::int64_t signal, std::int64_t parity);
  /// All the body's warps meet.
  void barrier();

  /// An agent reads or writes the 16-byte piece of shared memory that holds `byte`.
  void touch(int agent, std::int64_t byte);
  /// A tensor copy fills that piece, and counts it towards a signal.
  void fill(std::int64_t byte, std::int64_t signal);

  /// Fails if the block may end while a copy is under way.
  void check_finished() const;

 private:
  /// A vector clock: the latest time of each agent, then the number of each signal's phases, known to have passed.
  using Knowledge = std::vector<std::uint32_t>;

  struct Signal {
    int arrivals;
    int missing_arrivals;
    std::int64_t missing_bytes = 0;
    std::uint32_t phase = 0;
    std::uint32_t filled_phases = 0;  ///< Up to the last that had a copy.
    Knowledge gathered;               ///< From every arrival so far,
    Knowledge released;               ///< and from those of finished phases.
    Knowledge waits;                  ///< When each agent last passed.
  };

  /// The copy that last filled a piece is finished after so many phases of a signal.
  struct Filling {
    std::int64_t signal = 0;
    std::uint32_t phases = 0;
  };

  [[nodiscard]] Signal& signal_at(std::int64_t signal);
  /// The signal, for an agent that must be sure which phase it counts towards.
  [[nodiscard]] Signal& current(int agent, std::int64_t signal);
  void complete_if_ready(std::int64_t signal);

  int agents_;
  std::vector<Signal> signals_;
  std::vector<Knowledge> known_;
  std::vector<Filling> fillings_;
  std::vector<std::uint32_t> touched_;  ///< For each piece, when each agent last touched it.
};

}  // namespace ricci::simulator
