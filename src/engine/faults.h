#pragma once
#include <atomic>
#include <cstdint>
#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda.h"

namespace ricci {

/// A zeroed word of host memory that any GPU's kernels can write. It lasts as long as the process.
[[nodiscard]] std::int32_t* new_status_word(const Gpu& gpu);

/// The bad subscripts that one def's GPU kernels have met, and that nobody has been told of yet.
class FaultLog {
 public:
  /// The word in which kernels of the def with this text store 1 + a position in `messages`.
  [[nodiscard]] std::int32_t* word_for(const Gpu& gpu, std::string_view text, const std::vector<std::string>& messages);

  /// Throws the message of a fault, once.
  void check() const {
    for (const Link* link = newest_.load(std::memory_order_acquire); link != nullptr; link = link->older)
      if (std::atomic_ref(*link->word).load(std::memory_order_relaxed) != 0) report(link->word, *link->messages);
  }

  /// Likewise for every def, those that are gone included.
  static void check_all();

 private:
  static void report(std::int32_t* word, const std::vector<std::string>& messages);

  struct Link {
    std::int32_t* word;
    const std::vector<std::string>* messages;
    const Link* older;
  };
  std::forward_list<Link> links_;
  std::atomic<const Link*> newest_ = nullptr;
};

}  // namespace ricci
