#pragma once
#include <optional>
#include <string>
#include <vector>

#include "ricci/environment.h"

namespace ricci {

/// A row of the tuning database. Its key is the program, the arguments and the device.
struct StoredResult : TuningRecord {
  std::string program;  ///< A def's text up to renaming, or what else names the problem.
};

/// The results for a program, the newest first; for one layout of its arguments, if that is given.
/// A database that cannot be read has none, and gives a warning.
[[nodiscard]] std::vector<StoredResult> find_results(const std::string& program,
                                                     const std::optional<std::string>& arguments = {});

/// Stores a result under today's date. It replaces one with the same key, unless that is faster and `keep_faster`.
/// A database that cannot be written is left as it is, with a warning.
void store_result(const StoredResult& result, bool keep_faster = false);

}  // namespace ricci
