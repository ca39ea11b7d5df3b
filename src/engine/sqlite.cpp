#include "engine/sqlite.h"

#include <sqlite3.h>

#include <utility>

#include "base/error.h"

namespace ricci {

Sqlite::Sqlite(std::filesystem::path path, bool may_create)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  // A path that starts with a folder is never taken for a URI or for ":memory:". A write-protected file opens for
  // reading.
  sqlite3* opened = nullptr;
  const int flags = SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0);
  const int result = sqlite3_open_v2((path_.is_absolute() ? path_ : "." / path_).c_str(), &opened, flags, nullptr);
  connection_.reset(opened);
  check(result);
  constexpr int patience_ms = 30'000;
  check(sqlite3_busy_timeout(opened, patience_ms));
}

void Sqlite::check(int result) const {
  if (result != SQLITE_OK && result != SQLITE_DONE) fail("{}: {}", path_.string(), sqlite3_errmsg(connection_.get()));
}

std::vector<Sqlite::Row> Sqlite::query(const char* sql, std::initializer_list<Field> fields) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int position = 1;
  for (const Field& field : fields) {
    if (const auto* text = std::get_if<std::string_view>(&field)) {
      check(sqlite3_bind_text64(statement, position++, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8));
    } else {
      check(sqlite3_bind_double(statement, position++, std::get<double>(field)));
    }
  }
  std::vector<Row> rows;
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      if (sqlite3_column_type(statement, column) == SQLITE_TEXT) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
        row.emplace_back(std::string(text, sqlite3_column_bytes(statement, column)));
      } else {
        row.emplace_back(sqlite3_column_double(statement, column));
      }
    }
  }
  check(result);
  return rows;
}

std::size_t Sqlite::changes() const { return sqlite3_changes(connection_.get()); }

}  // namespace ricci
