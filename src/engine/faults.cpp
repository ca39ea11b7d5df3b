#include "engine/faults.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "ricci/executor.h"

namespace ricci {
namespace {

/// A kernel may outlive its function, so words are never freed. Defining the same text again reuses them.
struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::uint64_t, std::vector<std::string>>, std::int32_t*> words;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

std::int32_t* new_status_word(const Gpu& gpu) {
  static std::mutex mutex;
  static std::span<std::int32_t> unused;
  const std::scoped_lock lock(mutex);
  if (unused.empty()) {
    constexpr std::size_t page_bytes = 4096;
    const GpuScope scope(gpu);
    const OutsideCapture outside;
    void* page = nullptr;
    RICCI_CUDA(cuMemHostAlloc, &page, page_bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    unused = {static_cast<std::int32_t*>(page), page_bytes / sizeof(std::int32_t)};
    std::ranges::fill(unused, 0);
  }
  constexpr std::size_t words_apart = 4;  // Keeps each aligned as any other buffer is.
  return std::exchange(unused, unused.subspan(words_apart)).data();
}

std::int32_t* FaultLog::word_for(const Gpu& gpu, std::string_view text, const std::vector<std::string>& messages) {
  const std::scoped_lock lock(registry().mutex);
  const std::pair key{hash_text(text), messages};
  auto entry = registry().words.find(key);
  if (entry == registry().words.end()) entry = registry().words.emplace(key, new_status_word(gpu)).first;
  if (!std::ranges::contains(links_, entry->second, &Link::word))
    newest_ = &links_.emplace_front(Link{entry->second, &entry->first.second, newest_});
  return entry->second;
}

void FaultLog::report(std::int32_t* word, const std::vector<std::string>& messages) {
  const std::int32_t status = std::atomic_ref(*word).exchange(0);
  if (status != 0) throw Error(messages.at(status - 1));
}

void FaultLog::check_all() {
  if (!cuda_is_usable()) return;
  const std::scoped_lock lock(registry().mutex);
  for (const auto& [key, word] : registry().words) report(word, key.second);
}

void synchronize() {
  synchronize_gpus();
  FaultLog::check_all();
}

}  // namespace ricci
