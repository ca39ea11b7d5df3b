#pragma once
#include <string>

#include "engine/tuning/bench.h"
#include "engine/tuning/pipeline.h"
#include "ricci/function.h"
#include "runtime/file.h"

namespace ricci {

/// Appends a line of JSON for each trial to the file that `RICCI_TUNE_LOG` names, if it names one.
class TrialLog {
 public:
  explicit TrialLog(const Problem& problem);

  /// `stage` is "trial", "repeat" where the same code was measured before, or "final".
  void add(const char* stage, const Candidate& candidate, const Trial& trial, double elapsed_seconds) const;

 private:
  const Problem& problem_;
  File file_;
};

/// Tells the user how tuning goes, and learns whether they want it stopped.
///
/// Where Ctrl-C would end the program at once, it is held back while this lives, so that the best so far can be kept.
class Reporter {
 public:
  Reporter(std::string name, const TuneOptions& options);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  /// May be called at any rate. Returns false from the moment that tuning should stop.
  bool update(const TuneProgress& progress, bool is_last = false);

 private:
  std::string name_;
  const TuneOptions& options_;
  double last_update_ = 0;
  bool goes_on_ = true;
  bool holds_interrupts_ = false;
};

}  // namespace ricci
