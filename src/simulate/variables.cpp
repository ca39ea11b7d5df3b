#include "simulate/variables.h"

#include <algorithm>

#include "base/error.h"
#include "index/analysis.h"

namespace ricci::simulator {
namespace {

std::int64_t wrapped(std::uint64_t value) { return static_cast<std::int64_t>(value); }

}  // namespace

bool Variables::Values::is_defined(int thread) const {
  return std::ranges::none_of(entry->leaves,
                              [&](const Entry* leaf) { return std::ranges::binary_search(leaf->undefined, thread); });
}

void Variables::define(const Index& leaf, Numbers values, std::vector<int> undefined) {
  has_undefined_ = has_undefined_ || !undefined.empty();
  Entry& entry = entries_[leaf.atom()->hash];
  hidden_.emplace_back(&entry, std::exchange(entry, {std::move(values), ++stamps_, {}, std::move(undefined)}));
}

void Variables::forget_since(std::size_t mark) {
  for (; hidden_.size() > mark; hidden_.pop_back()) {
    auto& [entry, earlier] = hidden_.back();
    *entry = std::move(earlier);
    entry->stamp = ++stamps_;
  }
}

std::pair<Variables::Entry&, bool> Variables::cached(std::uint64_t key, const Index& expression) {
  Entry& entry = entries_[key];
  const bool is_new = entry.values.empty();
  if (is_new) for_each_leaf(expression, [&](const Atom& leaf) { entry.leaves.push_back(&entries_[leaf.hash]); });
  const bool fresh =
      !is_new && std::ranges::all_of(entry.leaves, [&](const Entry* leaf) { return leaf->stamp <= entry.stamp; });
  if (!fresh) entry.values.assign(threads_, 0);
  entry.stamp = stamps_;
  return {entry, fresh};
}

const Numbers& Variables::atom(const Term& term) {
  const Atom& atom = *term.atom;
  if (atom.is_leaf()) {
    const Numbers& values = entries_[atom.hash].values;
    if (values.empty()) fail("the index {} has no value here", atom.name);
    return values;
  }
  const auto [entry, fresh] = cached(atom.hash, Index::sum({term}));
  if (fresh) return entry.values;
  const Values left = (*this)(atom.left);
  const Values right = (*this)(atom.right);
  for (int thread = 0; thread < threads_; ++thread)
    entry.values[thread] = evaluate(atom.kind, left[thread], right[thread]);
  return entry.values;
}

Variables::Values Variables::operator()(const Index& index) {
  const auto [entry, fresh] = cached((index - index.offset()).hash(), index);
  if (!fresh) {
    for (const Term& term : index.terms()) {
      const Numbers& values = atom(term);
      const auto coefficient = static_cast<std::uint64_t>(term.coefficient);
      for (int thread = 0; thread < threads_; ++thread) {
        entry.values[thread] = wrapped(entry.values[thread] + coefficient * values[thread]);
      }
    }
  }
  return {entry.values.data(), index.offset(), &entry};
}

}  // namespace ricci::simulator
