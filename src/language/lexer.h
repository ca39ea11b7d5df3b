#pragma once
#include <vector>

#include "base/scalar.h"
#include "base/source.h"

namespace ricci {

struct Token {
  enum class Kind : std::uint8_t { word, number, mark, end };
  Kind kind;
  Span span;
  Scalar value = {};  ///< Of a number. A float is held as a double.
};

/// The last token is the end. The parser joins `max`, `=` and `!`, since `argmax` may also be a name.
[[nodiscard]] std::vector<Token> tokenize(const Source& source);

}  // namespace ricci
