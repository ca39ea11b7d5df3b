#pragma once
#include <functional>

#include "emit/printer.h"

namespace ricci::emitter {

/// Prints the memory accesses of SIMD lanes, each by the cheapest means that its pattern allows: a broadcast,
/// one vector, a few vectors and a permutation, a transposition of 16-byte pieces, or lane by lane.
class SimdPrinter : public Printer {
 protected:
  using Printer::Printer;

  void print_load(const Load& load);
  void print_store(Store store);

  [[nodiscard]] Guard varying_part(const Guard& guard) const;
  [[nodiscard]] Value for_any_lane(const Guard& guard);
  [[nodiscard]] static Value by_lane(Type type, const std::function<std::string(int)>& element);
  /// Lanes of `second` are numbered after those of `first`.
  [[nodiscard]] static Value permute(const Value& first, const Value& second, const std::function<int(int)>& source);

  Guard active_;  ///< The lanes that take the enclosing branches.

 private:
  using Offsets = std::vector<std::int64_t>;

  /// The lanes' offsets from one another, if they are constants.
  [[nodiscard]] std::optional<Offsets> pattern_of(const Index& offset) const;
  /// The starts of vectors that cover a pattern and reach no further than it, if there are at most `most`.
  [[nodiscard]] std::optional<Offsets> windows_over(const Offsets& pattern, int most) const;
  [[nodiscard]] bool transposes(BufferId buffer, const Index& offset, size_t count, const Guard& guard) const;
  [[nodiscard]] Value mask_of(const Guard& guard);
  [[nodiscard]] Value mask_of(const std::function<bool(int)>& is_set) const;
  [[nodiscard]] Value of_lane(BufferId buffer, const Index& offset, int lane);

  [[nodiscard]] Value load(BufferId buffer, const Index& offset, Guard guard);
  [[nodiscard]] Value load_pattern(BufferId buffer, const Index& start, const Offsets& pattern);
  void load_transposed(const Load& load);
  [[nodiscard]] std::vector<Value> transpose(std::vector<Value> rows);

  void store_one(const Store& store, const Index& offset, const Value& value);
  void store_vector(const Store& store, const Index& offset, const Value& value);
  bool store_pattern(const Store& store, const Index& offset, const Value& value);
  void store_transposed(const Store& store);
};

}  // namespace ricci::emitter
