#pragma once
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace ricci {

/// 0 where there is no CUDA driver.
[[nodiscard]] int gpu_count();

/// Names the NVRTC library to load in place of the system's. It has no effect after the first compile for a GPU.
void set_nvrtc_path(const std::filesystem::path& library);

/// `RICCI_CACHE_DIR`, or `ricci` in the user's cache folder. It holds binaries and the tuning database.
[[nodiscard]] std::filesystem::path cache_folder();

/// Deletes the cached binaries. Tuning results stay.
void clear_binary_cache();

/// The winner of one tuning run.
struct TuningRecord {
  std::string name;       ///< Of the def or operator, when it was tuned.
  std::string arguments;  ///< Their types and shapes, for people to read.
  std::string device;
  std::string choice;  ///< A schedule, or the name of an operator's implementation.
  double seconds = 0;
  std::string date;  ///< In UTC, as in "2027-01-31 12:00:00".
};

[[nodiscard]] std::vector<TuningRecord> tuning_records();

/// Copies the records into another database, which is created if need be. These two return how many records the
/// receiver gained or improved: of two for one problem, the faster stays.
std::size_t export_tuning(const std::filesystem::path& file);
std::size_t merge_tuning(const std::filesystem::path& file);

/// Deletes the records that are older than `days` and, unless `name` is empty, have that name. Returns how many.
std::size_t prune_tuning(double days, const std::string& name = {});

}  // namespace ricci
