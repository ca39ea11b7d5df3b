#include "base/source.h"

#include <algorithm>
#include <bit>

namespace ricci {
namespace {

/// Bytes of a long line that are shown on each side of the marker's start.
constexpr size_t context = 120;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

size_t characters_in(std::string_view text) { return text.size() - std::ranges::count_if(text, continues_character); }

size_t line_number(std::string_view text, size_t position) {
  size_t line = 1;
  for (size_t at = 0; at < position; ++at) {
    line += text[at] == '\n' || (text[at] == '\r' && text.substr(at + 1, 1) != "\n") ? 1 : 0;
  }
  return line;
}

/// A report must be valid UTF-8 with nothing that moves a terminal's cursor, whatever the source holds.
std::string printable(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const size_t length = character_at(text, at).bytes;
    if (length == 0) {
      shown += continues_character(text[at]) ? "" : "?";
    } else {
      shown += lead < ' ' || lead == 0x7f ? " " : text.substr(at, length);
    }
    at += std::max<size_t>(length, 1);
  }
  return shown;
}

}  // namespace

Character character_at(std::string_view text, size_t position) {
  const auto lead = static_cast<unsigned char>(text[position]);
  if (lead < 0x80) return {lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || position + bytes > text.size()) return {lead, 0};
  char32_t code = lead & (0x7fU >> bytes);
  for (const char byte : text.substr(position + 1, bytes - 1)) {
    if (!continues_character(byte)) return {lead, 0};
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= least[bytes] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid ? Character{code, bytes} : Character{lead, 0};
}

void SourceError::raise() const { throw *this; }  // NOLINT(bugprone-exception-copy-constructor-throws)

SourceError& SourceError::show(const Span& span, std::string_view level, std::string_view text) {
  const std::string_view all = span.source->text;
  const size_t line_begin = all.substr(0, span.begin).find_last_of("\r\n") + 1;
  const size_t line_end = std::min(all.find_first_of("\r\n", span.begin), all.size());
  const size_t first = std::max(line_begin, span.begin - std::min(span.begin, context));
  const size_t last = std::min(line_end, span.begin + context);
  const size_t indent = characters_in(all.substr(first, span.begin - first));
  const size_t width = characters_in(all.substr(span.begin, std::min(span.end, last) - span.begin));
  report_ +=
      fmt::format("{}{}:{}:{}: {}: {}\n  {}\n  {}{}", report_.empty() ? "" : "\n", printable(span.source->file_name),
                  line_number(all, span.begin), characters_in(all.substr(line_begin, span.begin - line_begin)) + 1,
                  level, printable(text), printable(all.substr(first, last - first)), std::string(indent, ' '),
                  std::string(std::max<size_t>(width, 1), '^'));
  return *this;
}

}  // namespace ricci
