#include "engine/tuning/worker.h"

#include <unistd.h>

#include <exception>
#include <limits>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/warn.h"
#include "engine/tuning/requests.h"
#include "engine/tuning/worker_process.h"

namespace ricci {
namespace {

constexpr double forever = std::numeric_limits<double>::infinity();

/// The worker that the last tuning run left, and the file through which it sees the trial data.
struct Spare {
  std::mutex mutex;
  pid_t owner = 0;
  File data;
  std::unique_ptr<WorkerProcess> child;
};

Spare& spare() {
  static auto* const instance = new Spare;
  return *instance;
}

}  // namespace

struct Worker::State {
  DLDevice device;
  TrialLayout layout;
  Patience patience;
  File file = File();
  std::optional<SharedMemory> data = {};
  std::unique_ptr<WorkerProcess> child = {};
  std::optional<Server> in_process = {};
  std::optional<Steps> reference = {};
  bool is_loaded = false;
  bool gave_up = false;

  /// Does not wait for the reply.
  void start() {
    try {
      if (!child) child = std::make_unique<WorkerProcess>(file);
      child->channel.send(start_request(device));
    } catch (const Error& error) {
      stay_in_process(error.what());
    }
  }

  void stay_in_process(const std::string& reason) {
    warn_once("candidates run in this process, so one that faults would end it: " + reason);
    in_process.emplace(file);
  }

  Reply await_reply(double limit_seconds) {
    const Clock::time_point asked = Clock::now();
    bool is_late = false;
    const std::optional<std::string> message = child->channel.receive([&] {
      gave_up = !patience();
      is_late = seconds_since(asked) > limit_seconds;
      return !gave_up && !is_late;
    });
    Reply reply;
    if (message) {
      reply = read_reply(*message);
    } else if (gave_up || is_late) {
      reply.failure = fmt::format("it did not finish in {:.1f} s", seconds_since(asked));
    } else {
      reply.failure = "its process " + child->process->wait();
    }
    if (!reply.failure.empty()) {
      child.reset();
      is_loaded = false;
    }
    return reply;
  }

  Reply ask(const std::string& request, double limit_seconds = forever) {
    if (in_process) {
      Reply reply = read_reply(in_process->answer(request));
      if (!reply.failure.empty()) throw Error(reply.failure);
      return reply;
    }
    child->channel.send(request);
    return await_reply(limit_seconds);
  }

  /// Brings a process to where the last one was. Returns false if patience runs out.
  bool prepare() {
    // The first may be a spare that has just left.
    for (int attempt = 0; !is_loaded && !gave_up; ++attempt) {
      if (!child && !in_process) start();
      std::string failure = in_process ? "" : await_reply(forever).failure;
      if (failure.empty()) failure = ask(load_request(device, layout)).failure;
      if (failure.empty() && reference) {
        const Reply reply = ask(trial_request(*reference, 0));
        failure = reply.failure;
        if (failure.empty() && !reply.trials[0].rejection.empty()) throw Error(reply.trials[0].rejection);
      }
      is_loaded = failure.empty();
      if (!is_loaded && !gave_up && attempt > 0) stay_in_process(failure);
    }
    return is_loaded;
  }
};

Worker::Worker(DLDevice device, TrialLayout layout, Patience patience)
    : state_(new State{device, std::move(layout), std::move(patience)}) {
  {
    const std::scoped_lock lock(spare().mutex);
    if (spare().child && spare().owner == getpid()) {
      state_->file = std::move(spare().data);
      state_->child = std::move(spare().child);
    }
  }
  if (!state_->child) state_->file = File::in_memory();
  state_->data.emplace(state_->file, state_->layout.bytes, true);
  state_->start();
}

Worker::~Worker() {
  if (!state_->child || !state_->is_loaded || std::uncaught_exceptions() > 0) return;
  state_->child->channel.send("");
  if (ftruncate(state_->file.descriptor(), 0) != 0) return;
  const std::scoped_lock lock(spare().mutex);
  spare().owner = getpid();
  spare().data = std::move(state_->file);
  spare().child = std::move(state_->child);
}

std::byte* Worker::data() const { return state_->data->data(); }

std::optional<Trial> Worker::try_out(const Steps& steps, double best_seconds, double limit_seconds) {
  if (!state_->prepare()) return std::nullopt;
  const Reply reply = state_->ask(trial_request(steps, best_seconds), limit_seconds);
  if (state_->gave_up) return std::nullopt;
  Trial trial = reply.failure.empty() ? reply.trials.at(0) : Trial{reply.failure};
  if (!state_->reference && trial.rejection.empty()) state_->reference = steps;
  return trial;
}

std::vector<Trial> Worker::race(std::span<const Steps> finalists, int runs, double seconds) {
  return state_->prepare() ? state_->ask(race_request(finalists, runs, seconds)).trials : std::vector<Trial>();
}

}  // namespace ricci
