#pragma once
#include <map>
#include <random>
#include <set>

#include "base/target.h"
#include "lower/prepared.h"

namespace ricci {

/// Draws that are the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  double uniform() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }
  size_t below(size_t count) { return engine_() % count; }
  int pick(std::initializer_list<int> options) { return std::data(options)[below(options.size())]; }
  template <typename Range>
  auto& among(Range& options) {
    return *std::next(options.begin(), below(options.size()));
  }
  /// A position, with odds in proportion to the weights; nothing if they are all 0.
  std::optional<size_t> weighted(std::span<const double> weights);

 private:
  std::mt19937_64 engine_;
};

/// An axis as one nest uses it.
struct AxisUse {
  std::string name;
  std::int64_t extent = 1;  ///< The typical one.
  bool is_fixed = true;     ///< No other size can come.
  bool is_output = false;
  bool is_reduced = false;  ///< By something in the nest. An output axis can be too, as a softmax's row is.
  bool collides = false;    ///< In a scatter.
  bool slides = false;      ///< It is added to another in a subscript, so neighbours share reads.
  double reuse = 0;         ///< The share of the nest's reads that do not depend on it.
  double streamed = 0;      ///< Bytes of the tensors in global memory that are contiguous along it.
  int vector = 1;           ///< How many of their elements make 16 bytes.
};

/// What can be decided about one kernel: the one that writes `written`, given what is in memory.
class KernelSpace {
 public:
  KernelSpace(const Prepared& prepared, std::vector<TensorId> written, std::vector<bool> in_memory,
              const Target& target);

  /// The axes of a nest, outputs first, when the schedule's staged tensors are not inlined into it.
  [[nodiscard]] std::vector<AxisUse> axes_of(const Nest& nest, const KernelSchedule& schedule) const;
  /// Whether a tensor is read so little beside the others that its place hardly matters.
  [[nodiscard]] bool is_minor(TensorId id) const;
  /// Its tensors and nothing else: always legal.
  [[nodiscard]] KernelSchedule bare() const;
  /// Drops settings that have no effect, so that equal kernels have equal schedules.
  void tidy(KernelSchedule& schedule) const;

  /// A tensor that could be staged.
  struct Stageable {
    TensorId id;
    double reads;                             ///< Of its elements, in all.
    double reuse;                             ///< How many times each element is read.
    std::set<std::string> axes;               ///< Those that its subscripts follow,
    std::vector<std::set<std::string>> dims;  ///< and those of each subscript in one read.
  };

  const Prepared& prepared;
  const Target& target;
  std::vector<TensorId> written;
  std::vector<bool> in_memory;
  std::vector<TensorId> needed;
  std::vector<Stageable> stageable;
  std::vector<TensorId> products;  ///< The sums that the target's tensor cores could run.
  bool has_dependent_sum = false;
  bool has_mask = false;               ///< Some reduction can skip steps, so blocks differ in their work.
  std::optional<KernelSchedule> pins;  ///< Choices that `tidy` forces on every schedule.

 private:
  struct Read {
    TensorId tensor;
    std::vector<std::set<std::string>> axes;  // By dimension.
    std::string contiguous;                   // The axis that steps through memory one element at a time.
    bool slides;
  };

  [[nodiscard]] Read describe(TensorId tensor, std::span<const Expr> subscripts) const;
  [[nodiscard]] std::vector<TensorId> inlined_in(const Nest& nest, const KernelSchedule& schedule) const;
  void note_read(const Read& read, std::vector<AxisUse>& axes) const;
  void cover_unshared_axes(Nest& leader) const;
  void tidy(Nest& nest, const KernelSchedule& schedule) const;

  std::set<std::string> bypassed_;               // One pass does without the stages that hold shifted exponentials.
  std::map<TensorId, std::vector<Read>> reads_;  // By reader.
};

/// One thread for each point, with threads or lanes along the axis that the result is contiguous in.
[[nodiscard]] KernelSchedule plain_kernel(const KernelSpace& space);

/// A schedule from the likelier parts of the space. It may not be legal.
[[nodiscard]] KernelSchedule sample(const KernelSpace& space, Dice& dice);

[[nodiscard]] KernelSchedule sample_for_tensor_cores(const KernelSpace& space, Dice& dice);

/// A nest for a box that is dealt out.
void sample_dealt(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice);

/// Stages a tensor, in the loop that suits it.
void add_staging(const KernelSpace& space, KernelSchedule& schedule, const KernelSpace::Stageable& tensor, Dice& dice);

/// A schedule of a kernel that does part of this one's work, made over for this one.
[[nodiscard]] KernelSchedule adapt(const KernelSpace& space, const KernelSpace& part, KernelSchedule schedule,
                                   Dice& dice);

/// A neighbour of `schedule`. It may not be legal.
[[nodiscard]] KernelSchedule mutate(const KernelSpace& space, KernelSchedule schedule, Dice& dice);

/// The split of an axis, which is added if the nest has none.
Split& split_in(Nest& nest, const std::string& axis);

}  // namespace ricci
