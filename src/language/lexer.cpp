#include "language/lexer.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace ricci {
namespace {

using namespace std::string_view_literals;

// Not <cctype>, which depends on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_word(char c) { return is_letter(c) || is_digit(c); }

// A longer mark comes before its prefixes.
constexpr std::string_view marks[] = {"<=>", "<=", ">=", "==", "!=", "&&", "||", "->", "+=", "*=", "(", ")", "{", "}",
                                      ",",   ":",  ";",  "?",  "=",  "+",  "-",  "*",  "/",  "%",  "<", ">", "!"};

struct Stray {
  std::u32string_view codes;
  std::string_view description;
  std::string_view advice;
};

constexpr Stray strays[] = {
    {U"\u2212", "typographic minus", "type a plain '-'"},
    {U"\u2010\u2011\u2012\u2013\u2014", "typographic dash", "type a plain '-'"},
    {U"\u00a0\u2007\u202f", "non-breaking space", "type a plain space"},
    {U"\u2002\u2003\u2009\u200a\u3000", "typographic space", "type a plain space"},
    {U"\u200b\u200c\u200d\u2060\ufeff", "invisible character", "delete it"},
    {U"\u00b7\u00d7\u2217\u22c5", "typographic multiplication sign", "type '*'"},
    {U"\u2192", "typographic arrow", "type '->'"},
    {U"\u2260\u2264\u2265", "typographic comparison", "type '!=', '<=' or '>='"},
    {U"[]", "square bracket", "subscripts go in round brackets, as in X(i,j)"},
    {U"^", "'^'", "a power is written pow(x, y)"},
    {U"&|", "bitwise operator", "the logical operators are '&&' and '||'"},
    {U"\\", "backslash", "a statement may span lines without one"},
    {U"\0"sv, "zero byte", "save the file as UTF-8, not UTF-16"},
};

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), text_(source.text) {}

  std::vector<Token> run() {
    while (skip_blanks()) {
      const bool follows_word = at_ > 0 && continues_word(text_[at_ - 1]) && tokens_.back().kind == Token::Kind::word;
      const bool fraction = text_[at_] == '.' && is_digit(source_.text[at_ + 1]);
      if (fraction && follows_word) {
        take(Token::Kind::mark, 1);
      } else if (fraction || is_digit(text_[at_])) {
        number();
      } else if (is_letter(text_[at_])) {
        take(Token::Kind::word, word_end(at_) - at_);
      } else {
        mark();
      }
    }
    take(Token::Kind::end, 0);
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] std::string_view rest() const { return text_.substr(at_); }
  [[nodiscard]] Span span(size_t length) const { return {&source_, at_, at_ + length}; }

  [[nodiscard]] size_t word_end(size_t from) const {
    while (continues_word(source_.text[from])) ++from;
    return from;
  }

  void take(Token::Kind kind, size_t length, Scalar value = {}) {
    tokens_.push_back({kind, span(length), value});
    at_ += length;
  }

  /// False at the end of the text.
  bool skip_blanks() {
    while (true) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n\f\v", at_), text_.size());
      if (!rest().starts_with('#') && !rest().starts_with("//")) return !rest().empty();
      at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    }
  }

  void number() {
    const bool hex = rest().starts_with("0x") || rest().starts_with("0X");
    const char* const first = text_.data() + at_ + (hex ? 2 : 0);
    const char* const last = text_.data() + text_.size();
    double real = 0;
    std::int64_t whole = 0;
    const auto as_real = std::from_chars(first, last, real, hex ? std::chars_format::hex : std::chars_format::general);
    const auto as_whole = std::from_chars(first, last, whole, hex ? 16 : 10);
    const bool is_whole = as_real.ptr == as_whole.ptr;
    size_t end = as_real.ptr - text_.data();
    if (!is_whole && (source_.text[end] == 'f' || source_.text[end] == 'F')) ++end;
    const Span place = span(word_end(end) - at_);
    // from_chars would also take a sign, "inf" or "nan" after the 0x.
    if (place.end != end || as_real.ptr == first || (!is_hex_digit(*first) && *first != '.')) {
      SourceError(place, "{} is not a number", place.text()).help("a product needs '*', as in 2 * x").raise();
    }
    if ((is_whole ? as_whole.ec : as_real.ec) != std::errc()) {
      SourceError(place, "{} does not fit in {}", place.text(), is_whole ? "int64" : "double")
          .help("{}", is_whole ? "add '.0' to make it a float" : "write inf or 0.0")
          .raise();
    }
    const DType whole_type = whole > std::numeric_limits<std::int32_t>::max() ? DType::int64 : DType::int32;
    take(Token::Kind::number, end - at_,
         is_whole ? Scalar::integer(whole, whole_type) : Scalar::real(real, DType::float64));
  }

  void mark() {
    const auto* found = std::ranges::find_if(marks, [&](std::string_view mark) { return rest().starts_with(mark); });
    if (found == std::end(marks)) refuse_character();
    take(Token::Kind::mark, found->size());
  }

  [[noreturn]] void refuse_character() const {
    const auto [code, bytes] = character_at(text_, at_);
    const auto number = static_cast<unsigned>(code);
    if (bytes == 0) SourceError(span(1), "byte 0x{:02X} is not UTF-8", number).help("save the file as UTF-8").raise();
    for (const auto& [codes, description, advice] : strays) {
      if (!codes.contains(code)) continue;
      SourceError(span(bytes), "unexpected {} (U+{:04X})", description, number).help("{}", advice).raise();
    }
    SourceError(span(bytes), "unexpected character '{}' (U+{:04X})", span(bytes).text(), number)
        .help("names are made of ASCII letters, digits and '_'; a comment starts with '#'")
        .raise();
  }

  const Source& source_;
  std::string_view text_;
  size_t at_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(const Source& source) { return Lexer(source).run(); }

}  // namespace ricci
