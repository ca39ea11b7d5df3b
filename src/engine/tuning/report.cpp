#include "engine/tuning/report.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/warn.h"

namespace ricci {
namespace {

std::atomic<bool> was_interrupted = false;

void note_interrupt(int /*signal*/) { was_interrupted = true; }

}  // namespace

TrialLog::TrialLog(const Problem& problem) : problem_(problem) {
  const char* path = std::getenv("RICCI_TUNE_LOG");
  if (path == nullptr || *path == '\0') return;
  file_ = File(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) fail("cannot write {}, which RICCI_TUNE_LOG names: {}", path, system_error_text());
}

void TrialLog::add(const char* stage, const Candidate& candidate, const Trial& trial, double elapsed_seconds) const {
  if (!file_) return;
  constexpr std::array origins{"plain", "database", "model", "search"};
  using Json = nlohmann::ordered_json;
  Json line{{"name", problem_.graph.name},
            {"arguments", problem_.layout()},
            {"device", problem_.machine},
            {"stage", stage},
            {"origin", origins.at(static_cast<std::size_t>(candidate.origin))},
            {"round", candidate.round},
            {"elapsed", elapsed_seconds},
            {"schedule", to_string(candidate.schedule)},
            {"propose_seconds", candidate.propose_seconds},
            {"lower_seconds", candidate.lower_seconds},
            {"compile_seconds", candidate.compile_seconds}};
  if (trial.rejection.empty()) {
    line["seconds"] = trial.seconds();
    line["kernel_seconds"] = trial.kernel_seconds;
  } else {
    line["rejected"] = trial.rejection;
  }
  for (const Step& step : candidate.steps.list) {
    line["kernels"].push_back({{"grid", step.grid},
                               {"block", step.threads},
                               {"shared_bytes", step.shared_bytes},
                               {"registers", step.kernel->usage().registers},
                               {"spilled_bytes", step.kernel->usage().spilled_bytes}});
  }
  if (!file_.write_all(line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"))
    warn_once("cannot write to the file that RICCI_TUNE_LOG names: " + system_error_text());
}

Reporter::Reporter(std::string name, const TuneOptions& options) : name_(std::move(name)), options_(options) {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  holds_interrupts_ = action.sa_handler == SIG_DFL;
  if (!holds_interrupts_) return;
  action.sa_handler = note_interrupt;
  action.sa_flags = SA_RESTART | SA_RESETHAND;  // A second Ctrl-C ends the program at once.
  sigaction(SIGINT, &action, nullptr);
}

Reporter::~Reporter() {
  if (!holds_interrupts_) return;
  std::signal(SIGINT, SIG_DFL);
  if (was_interrupted) std::raise(SIGINT);
}

bool Reporter::update(const TuneProgress& progress, bool is_last) {
  constexpr double interval_seconds = 0.1;
  if (is_last || progress.elapsed_seconds >= last_update_ + interval_seconds) {
    last_update_ = progress.elapsed_seconds;
    if (options_.on_progress) {
      goes_on_ &= options_.on_progress(progress);
    } else if (isatty(STDERR_FILENO) != 0) {
      const std::string line =
          fmt::format("\rtuning {}: {:.1f} s, {} measured, {} rejected, {:.2f} us -> {:.2f} us\033[K{}", name_,
                      progress.elapsed_seconds, progress.measured, progress.rejected, 1e6 * progress.first_seconds,
                      1e6 * progress.best_seconds, is_last ? "\n" : "");
      std::fputs(line.c_str(), stderr);
    }
  }
  return goes_on_ && !was_interrupted;
}

}  // namespace ricci
