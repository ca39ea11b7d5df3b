#pragma once
#include <cstdint>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "index/index.h"

namespace ricci::simulator {

/// One number for each thread of a cluster.
using Numbers = std::vector<std::int64_t>;

/// The index variables in scope, and the expressions of them, which are evaluated for all threads at once.
class Variables {
  struct Entry;

 public:
  explicit Variables(int threads) : threads_(threads) {}

  /// `undefined` lists, in order, the threads whose values came from undefined ones.
  void define(const Index& leaf, Numbers values, std::vector<int> undefined = {});
  [[nodiscard]] bool has_undefined() const { return has_undefined_; }

  /// `forget_since(mark())` undoes the definitions in between.
  [[nodiscard]] std::size_t mark() const { return hidden_.size(); }
  void forget_since(std::size_t mark);

  /// Valid until the next definition.
  struct Values {
    const std::int64_t* varying;
    std::int64_t offset;
    const Entry* entry;
    std::int64_t operator[](int thread) const;
    [[nodiscard]] bool is_defined(int thread) const;
  };
  [[nodiscard]] Values operator()(const Index& index);

 private:
  struct Entry {
    Numbers values;  ///< None, for a leaf out of scope.
    std::uint64_t stamp = 0;
    std::vector<const Entry*> leaves;
    std::vector<int> undefined;
  };

  const Numbers& atom(const Term& term);
  /// The entry under `key`, and whether it is up to date. If not, it counts as up to date from now on.
  std::pair<Entry&, bool> cached(std::uint64_t key, const Index& expression);

  int threads_;
  std::uint64_t stamps_ = 0;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::vector<std::pair<Entry*, Entry>> hidden_;
  bool has_undefined_ = false;
};

inline std::int64_t Variables::Values::operator[](int thread) const {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(varying[thread]) + offset);
}

}  // namespace ricci::simulator
