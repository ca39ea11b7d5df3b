#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "emit/value.h"

namespace ricci::emitter {

/// The text of a function, and the values that have names in its open scopes.
class Writer {
 public:
  void line(std::string_view text);
  /// Writes `heading {`.
  void open(std::string_view heading);
  void close();

  /// A new identifier that resembles `hint`, which may be any text.
  [[nodiscard]] std::string fresh_name(std::string_view hint);
  /// Declares a constant.
  [[nodiscard]] Value name(std::string_view hint, const Value& value);

  /// Remembers a value until the innermost scope closes.
  const Value& remember(std::uint64_t key, Value value);
  [[nodiscard]] const Value* recall(std::uint64_t key) const;
  /// How many scopes were open when `key` was remembered.
  [[nodiscard]] int depth_of(std::uint64_t key) const;

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::vector<std::unordered_map<std::uint64_t, Value>> scopes_{1};
  int names_ = 0;
};

}  // namespace ricci::emitter
