#include "language/einsum.h"

#include <gmock/gmock.h>

#include "language/program.h"
#include "support/errors.h"

namespace ricci {
namespace {

using Shapes = std::vector<std::vector<std::int64_t>>;

std::string program(std::string_view notation, const Shapes& shapes) {
  std::vector<Spec> operands;
  for (const auto& shape : shapes) operands.push_back({shape});
  return einsum_program(notation, operands);
}

std::string statement(std::string_view notation, const Shapes& shapes) {
  return std::string(parse(program(notation, shapes)).defs.at(0).statements.at(0).span.text());
}

std::string refused(std::string_view notation, const Shapes& shapes) {
  return refusal_of([&] { return program(notation, shapes); });
}

TEST(Einsum, IsOneStatementForAnySizes) {
  EXPECT_EQ(
      program("ij, jk -> ki", {{2, 3}, {3, 4}}),
      "def einsum(float(Size_i,Size_j) Operand0, float(Size_j,Size_k) Operand1) -> (float(Size_k,Size_i) Result) {\n"
      "  Result(k,i) +=! Operand0(i,j) * Operand1(j,k)\n}\n");
}

TEST(Einsum, AnImplicitResultHasTheDotsAndThenTheSingleLettersInOrder) {
  EXPECT_EQ(statement("ii", {{2, 2}}), "Result() +=! Operand0(i,i)");
  EXPECT_EQ(statement("b...aZ,", {{2, 2, 2, 2, 2}, {}}),
            "Result(dots1,dots0,Z,a,b) +=! Operand0(b,dots1,dots0,a,Z) * Operand1()");
}

TEST(Einsum, SizesOfOneBroadcast) {
  EXPECT_EQ(statement("...i,...i->...", {{1, 1, 3}, {4, 1}}),
            "Result(dots1,dots0) +=! Operand0(dots1,0,i) * Operand1(dots0,0)");
}

TEST(Einsum, MistakesAreShownInTheNotation) {
  EXPECT_EQ(refused("i,j", {{2}}), "i,j: these subscripts are for 2 operand(s), but there are 1");
  EXPECT_EQ(refused("i,jk", {{2}, {2}}), "jk: operand 1 has rank 1 but 2 subscript(s)");
  EXPECT_EQ(refused("i->k", {{2}}), "k: subscript k of the result is repeated, or is in no operand");
  EXPECT_EQ(refused("i->ii", {{2}}), "i: subscript i of the result is repeated, or is in no operand");
  EXPECT_EQ(refused("...i->i", {{2, 2}}), "i: the result lacks the 1 dimension(s) under '...'");
  EXPECT_EQ(refused("i→i", {{2}}), "→: unexpected character (U+2192)");
  EXPECT_EQ(refused("......", {{2}}), ".: unexpected character (U+002E)");
}

}  // namespace
}  // namespace ricci
