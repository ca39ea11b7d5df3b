#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tuning/bench.h"
#include "runtime/channel.h"

namespace ricci {

/// What the tuner asks of its worker, as messages. Each has one reply.
[[nodiscard]] std::string start_request(DLDevice device);
[[nodiscard]] std::string compile_request(const KernelSource& source, const Target& target);
[[nodiscard]] std::string load_request(DLDevice device, const TrialLayout& layout);
[[nodiscard]] std::string trial_request(const Steps& steps, double best_seconds);
[[nodiscard]] std::string race_request(std::span<const Steps> finalists, int runs, double seconds);

struct Reply {
  std::string failure = {};  ///< A worker whose bench has failed is of no more use.
  std::vector<Trial> trials = {};
  std::vector<SharedKernel> kernels = {};
};

[[nodiscard]] Reply read_reply(std::string_view message);

/// Does what requests ask, with trial data from a file.
class Server {
 public:
  explicit Server(const File& data) : file_(data) {}

  [[nodiscard]] std::string answer(std::string_view message);

 private:
  const File& file_;
  std::optional<SharedMemory> data_;
  std::optional<Bench> bench_;
};

}  // namespace ricci
