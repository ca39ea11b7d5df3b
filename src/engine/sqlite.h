#pragma once
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

struct sqlite3;

namespace ricci {

/// One connection to a SQLite file. It waits its turn behind other processes, and every failure is an `Error`.
/// A transaction that is open when it closes is rolled back.
class Sqlite {
 public:
  using Field = std::variant<std::string_view, double>;
  using Row = std::vector<std::variant<std::string, double>>;

  Sqlite(std::filesystem::path path, bool may_create);

  /// Runs one statement, with a field for each `?`.
  std::vector<Row> query(const char* sql, std::initializer_list<Field> fields = {});
  /// The first field of a statement's first row.
  [[nodiscard]] double number(const char* sql) { return std::get<double>(query(sql).at(0).at(0)); }
  /// How many rows the last statement changed.
  [[nodiscard]] std::size_t changes() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  void check(int result) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace ricci
