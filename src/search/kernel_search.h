#pragma once
#include <unordered_map>

#include "search/model/correction.h"
#include "search/model/cost_model.h"
#include "search/sketch/scout.h"

namespace ricci {

/// A beam search over one kernel's schedules. Those that scouts find are lowered, and costed from their code.
/// The beam keeps the best of each structure, so that one good idea does not crowd out the rest.
class KernelSearch {
 public:
  struct Candidate {
    KernelSchedule schedule;
    double predicted;            ///< By the cost model alone.
    std::vector<double> traits;  ///< Schedules that are close in these should be mispredicted alike.
    std::uint64_t structure;
    double statements;
    double tolerable_registers;  ///< With more, far fewer blocks would run at once than was predicted.
    Correction::Belief belief = {};
    std::optional<double> measured = {};
    bool was_proposed = false;

    [[nodiscard]] double seconds() const;
  };

  KernelSearch(KernelSpace space, double bound) : space(std::move(space)), bound(bound), outline_(this->space) {}

  /// The best time that a few scouts find, with nothing lowered. Their finds are the first to be weighed.
  double survey();
  /// Weighs so many fresh samples, and so many neighbours of the beam, on the thread pool.
  void explore(int samples, int neighbours);
  void weigh_all(std::vector<KernelSchedule> schedules);
  /// Weighs a given schedule, and says whether it is legal.
  bool consider(const KernelSchedule& schedule);

  /// Null if no schedule has been legal.
  [[nodiscard]] const Candidate* best() const;
  /// Schedules worth timing that were not proposed before: the best by an optimistic guess, and unlike one another.
  [[nodiscard]] std::vector<KernelSchedule> propose(int count);
  /// Raises the prediction for the best schedule, and less so for its like, if ptxas found it short of registers.
  /// Gives the factor.
  double note_registers(int registers, int spilled_bytes);
  /// Infinity stands for a failure.
  void observe(const KernelSchedule& schedule, double seconds);

  KernelSpace space;
  double bound;  ///< The least that its bytes and operations could take.
  size_t most_operations = 6000;
  Census census;

 private:
  [[nodiscard]] std::optional<Candidate> weigh(KernelSchedule schedule) const;
  [[nodiscard]] std::vector<size_t> ranking() const;
  void update_beliefs();
  /// Sends out so many scouts, on the thread pool.
  std::vector<Scout::Find> scout(int count, const std::function<std::optional<Scout::Find>(Scout&, int)>& task);

  Outline outline_;
  std::optional<double> surveyed_seconds_;
  std::vector<KernelSchedule> unweighed_;
  std::vector<Candidate> candidates_;
  std::unordered_map<std::string, std::optional<size_t>> known_;  // By text; a position in `candidates_`, if legal.
  std::unordered_map<std::uint64_t, size_t> by_code_;
  Correction correction_;
  bool beliefs_are_stale_ = false;
  std::uint64_t draws_ = 0;
};

}  // namespace ricci
