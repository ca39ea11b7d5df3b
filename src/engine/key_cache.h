#pragma once
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

namespace ricci {

/// A bounded, thread-safe cache that compares whole keys and drops the entry that was used longest ago.
/// A hit allocates nothing. Values are destroyed outside its lock.
template <typename Cached>
class KeyCache {
 public:
  using Key = std::span<const std::int64_t>;

  explicit KeyCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null on a miss.
  [[nodiscard]] std::shared_ptr<const Cached> find(Key key) {
    const std::scoped_lock lock(mutex_);
    if (!entries_.empty() && Equal()(entries_.front().key, key)) return entries_.front().value;
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Replaces any value under the same key.
  void insert(Key key, std::shared_ptr<const Cached> value) {
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    if (const auto found = places_.find(key); found != places_.end()) drop(found->second, dropped);
    entries_.push_front({{std::from_range, key}, std::move(value)});
    places_.emplace(entries_.front().key, entries_.begin());
    if (entries_.size() > capacity_) drop(std::prev(entries_.end()), dropped);
  }

  void clear() {
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    places_.clear();
    dropped.swap(entries_);
  }

  [[nodiscard]] std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return entries_.size();
  }

 private:
  struct Entry {
    std::vector<std::int64_t> key;
    std::shared_ptr<const Cached> value;
  };
  using Entries = std::list<Entry>;

  struct Hash {
    std::size_t operator()(Key key) const {
      std::uint64_t hash = 0;
      for (const std::int64_t word : key)
        hash = std::rotl(hash, 7) + static_cast<std::uint64_t>(word) * 0x9e3779b97f4a7c15U;
      return hash;
    }
  };
  struct Equal {
    bool operator()(Key left, Key right) const { return std::ranges::equal(left, right); }
  };

  void drop(Entries::iterator entry, Entries& dropped) {
    places_.erase(entry->key);
    dropped.splice(dropped.end(), entries_, entry);
  }

  std::size_t capacity_;
  mutable std::mutex mutex_;
  Entries entries_;  // The most recently used comes first.
  std::unordered_map<Key, typename Entries::iterator, Hash, Equal> places_;
};

}  // namespace ricci
