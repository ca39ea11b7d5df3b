#include "engine/database.h"

#include <cmath>
#include <span>

#include "base/error.h"
#include "base/warn.h"
#include "engine/sqlite.h"
#include "runtime/binary_cache.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr int application_id = 0x52494343;  // "RICC"
/// It covers the table, the keys' text and the schedules' text.
constexpr int format_version = 1;

constexpr const char* create_table = R"(
  CREATE TABLE results (
    program TEXT NOT NULL, arguments TEXT NOT NULL, device TEXT NOT NULL,
    name TEXT NOT NULL, choice TEXT NOT NULL, seconds REAL NOT NULL, date TEXT NOT NULL,
    PRIMARY KEY (program, arguments, device)
  ) STRICT)";

constexpr const char* upsert = R"(
  INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, coalesce(nullif(?, ''), datetime('now')))
  ON CONFLICT DO UPDATE SET name = excluded.name, choice = excluded.choice,
                            seconds = excluded.seconds, date = excluded.date
  WHERE ? OR excluded.seconds < seconds)";

fs::path own_database() { return cache_folder() / "tuning.sqlite"; }

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// False for a file that is still empty. Throws for one that this release must leave alone.
bool has_table(Sqlite& database) {
  if (database.number("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (database.number("PRAGMA application_id") != application_id)
    fail("{}: it is not a tuning database", database.path().string());
  if (const double version = database.number("PRAGMA user_version"); version != format_version)
    fail("{}: it has format {}, and this release of Ricci reads {}", database.path().string(), version, format_version);
  return true;
}

std::vector<StoredResult> read_results(const fs::path& path, const std::string& condition = "true",
                                       std::initializer_list<Sqlite::Field> fields = {}) {
  Sqlite database(path, false);
  if (!has_table(database)) return {};
  const std::string select = fmt::format(
      "SELECT name, arguments, device, choice, seconds, date, program FROM results WHERE {} ORDER BY date DESC",
      condition);
  std::vector<StoredResult> results;
  for (const Sqlite::Row& row : database.query(select.c_str(), fields)) {
    const auto text = [&](int column) {
      if (const auto* field = std::get_if<std::string>(&row[column])) return *field;
      fail("{}: a record is damaged", path.string());
    };
    const double* seconds = std::get_if<double>(&row[4]);
    results.push_back({{text(0), text(1), text(2), text(3), seconds ? *seconds : HUGE_VAL, text(5)}, text(6)});
  }
  return results;
}

/// All of them or none.
std::size_t write_results(const fs::path& path, std::span<const StoredResult> results, bool keep_faster) {
  if (path == own_database()) make_cache_folder();
  Sqlite database(path, true);
  database.query("BEGIN IMMEDIATE");
  if (!has_table(database)) {
    database.query(create_table);
    database.query(fmt::format("PRAGMA application_id = {}", application_id).c_str());
    database.query(fmt::format("PRAGMA user_version = {}", format_version).c_str());
  }
  std::size_t changed = 0;
  for (const StoredResult& result : results) {
    database.query(upsert, {result.program, result.arguments, result.device, result.name, result.choice, result.seconds,
                            result.date, keep_faster ? 0.0 : 1.0});
    changed += database.changes();
  }
  database.query("COMMIT");
  return changed;
}

std::vector<StoredResult> own_results() {
  return is_there(own_database()) ? read_results(own_database()) : std::vector<StoredResult>();
}

}  // namespace

std::vector<StoredResult> find_results(const std::string& program, const std::optional<std::string>& arguments) {
  if (!is_there(own_database())) return {};
  try {
    if (!arguments) return read_results(own_database(), "program = ?", {program});
    return read_results(own_database(), "program = ? AND arguments = ?", {program, *arguments});
  } catch (const Error& error) {
    warn_once(fmt::format("tuning results cannot be read from {}", error.what()));
    return {};
  }
}

void store_result(const StoredResult& result, bool keep_faster) {
  try {
    write_results(own_database(), {&result, 1}, keep_faster);
  } catch (const Error& error) {
    warn_once(fmt::format("the tuning result for {} cannot be saved in {}", result.name, error.what()));
  }
}

std::vector<TuningRecord> tuning_records() {
  const std::vector<StoredResult> results = own_results();
  return {std::from_range, results};
}

std::size_t export_tuning(const fs::path& file) { return write_results(file, own_results(), true); }

std::size_t merge_tuning(const fs::path& file) { return write_results(own_database(), read_results(file), true); }

std::size_t prune_tuning(double days, const std::string& name) {
  if (std::isnan(days) || days < 0) fail("cannot prune records that are older than {} days", days);
  if (!is_there(own_database())) return 0;
  Sqlite database(own_database(), false);
  if (!has_table(database)) return 0;
  database.query("DELETE FROM results WHERE julianday('now') - julianday(date) >= ? AND ? IN ('', name)", {days, name});
  return database.changes();
}

}  // namespace ricci
