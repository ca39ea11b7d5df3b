#include "engine/tuning/worker_process.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "engine/tuning/requests.h"

namespace ricci {
namespace {

/// The worker's descriptors.
constexpr int channel_descriptor = STDIN_FILENO;
constexpr int data_descriptor = 3;

/// It holds device memory, so it does not wait long for another tuning run.
constexpr double linger_seconds = 5;

}  // namespace

WorkerProcess::WorkerProcess(const File& data) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot make a socket: {}", system_error_text());
  channel = Channel(File(ends[0]));
  const File other_end(ends[1]);
  process.emplace(
      std::vector<std::string>{own_file().parent_path() / "ricci-worker"},
      std::initializer_list<Process::Redirection>{{ends[1], channel_descriptor}, {data.descriptor(), data_descriptor}});
}

int serve_as_worker() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A kernel that hangs must not outlive the tuner.
  // Otherwise NVRTC's heap goes back to the system after each compile, and is faulted in again for the next.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 16 << 20);

  const Channel channel{File(channel_descriptor)};
  const File data(data_descriptor);
  std::optional<Server> server(data);
  Clock::time_point idle_since;
  while (const auto request = channel.receive([&] { return server || seconds_since(idle_since) < linger_seconds; })) {
    if (request->empty()) {
      server.reset();
      idle_since = Clock::now();
      continue;
    }
    if (!server) server.emplace(data);
    channel.send(server->answer(*request));
  }
  return 0;
}

}  // namespace ricci
