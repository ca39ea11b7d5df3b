#pragma once
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "ricci/error.h"

namespace ricci {

/// A user's text, and the name that errors give it.
struct Source {
  std::string file_name;
  std::string text;
};

/// The bytes `begin:end` of a source, which must outlive it.
struct Span {
  const Source* source = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] std::string_view text() const { return std::string_view(source->text).substr(begin, end - begin); }
  [[nodiscard]] Span through(const Span& last) const { return {source, begin, last.end}; }
};

struct Character {
  char32_t code;
  std::size_t bytes;  ///< 0 where the text is not UTF-8.
};

[[nodiscard]] Character character_at(std::string_view text, std::size_t position);

/// An error that shows its place in the user's text.
///
///     SourceError(span, "size {} is {}", name, size).note(first, "but {} here", other).help("rename one").raise();
class SourceError : public Error {
 public:
  template <typename... Args>
  SourceError(const Span& span, fmt::format_string<Args...> format, Args&&... args)
      : Error(fmt::format(format, std::forward<Args>(args)...)), highlighted_(span.text()) {
    show(span, "error", message());
  }

  /// Shows a second place.
  template <typename... Args>
  SourceError& note(const Span& span, fmt::format_string<Args...> format, Args&&... args) {
    return show(span, "note", fmt::format(format, std::forward<Args>(args)...));
  }

  /// Offers a way out.
  template <typename... Args>
  SourceError& help(fmt::format_string<Args...> format, Args&&... args) {
    report_ += "\nhelp: " + fmt::format(format, std::forward<Args>(args)...);
    return *this;
  }

  [[noreturn]] void raise() const;

  /// The whole report.
  [[nodiscard]] const char* what() const noexcept override { return report_.c_str(); }
  /// Its first sentence, without the place.
  [[nodiscard]] std::string message() const { return Error::what(); }  // NOLINT(bugprone-parent-virtual-call)
  [[nodiscard]] const std::string& highlighted_text() const { return highlighted_; }

 private:
  SourceError& show(const Span& span, std::string_view level, std::string_view text);

  std::string highlighted_;
  std::string report_;
};

}  // namespace ricci
