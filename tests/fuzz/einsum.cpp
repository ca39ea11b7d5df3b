// Notation that is accepted gives a program that is, unless it is long enough to pass one of the limits.
#include "language/einsum.h"

#include <string>
#include <vector>

#include "fuzz.h"
#include "language/limits.h"
#include "language/program.h"

namespace ricci {

void try_text(std::string_view text) {
  // Each operand gets the rank that its subscripts ask for, with up to three axes for an ellipsis.
  std::vector<Spec> operands(1);
  for (const char letter : text.substr(0, text.find('-'))) {
    if (letter == ',') operands.emplace_back();
    if (letter == '.' || letter >= 'A') operands.back().shape.push_back(letter % 4 == 0 ? 1 : 2);
  }
  const std::string program = einsum_program(text, operands);
  const auto read = [&] { static_cast<void>(parse(program)); };
  text.size() <= limits::rank ? must_accept(read) : read();
}

}  // namespace ricci
