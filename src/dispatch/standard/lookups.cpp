#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/dtype.h"
#include "dispatch/standard/formulas.h"
#include "engine/layout.h"

namespace ricci::formulas {

Formula rotary_embedding(DefWriter& def) {
  def.require_floats("x");
  const std::vector<std::int64_t>& shape = def.shape("x", 3);
  const std::size_t leading = shape.size() - 3;
  const std::int64_t half = def.shape("cos", 2).back();
  if (half == 0 || shape.back() != 2 * half)
    def.refuse(fmt::format("a head of x has {} elements, but cos has {} angles, each for two", shape.back(), half));
  def.require_floats("cos");
  def.let_leading(leading);

  const bool is_interleaved = def["interleaved"].integer();
  const AxisSplit pairs{leading + 2, is_interleaved ? half : 2};
  def.let("head", is_interleaved ? "F,2" : "2,F");
  def.let("own", is_interleaved ? "f,p" : "p,f");
  def.let("other", is_interleaved ? "f,1 - p" : "1 - p,f");
  def.let("table", fmt::format("{}({},F)", name_of(def["cos"].spec().dtype), def.has("positions") ? "P" : "S"));
  def.input("T($D,S,H,$head) x", pairs);
  def.input("$table Cos");
  def.input("$table Sin");
  def.let("row", "s");
  if (def.has("positions")) {
    def.require_integers("positions");
    const bool is_shared = def.shape("positions").size() == 1;
    def.input(is_shared ? "Id(S) positions" : "Id($D,S) positions");
    def.let("row", is_shared ? "positions(s)" : "positions($I,s)");
  }
  def.result("T($D,S,H,$head) y", pairs);
  return def.finish(R"(
  y($I,s,h,$own) = x($I,s,h,$own) * Cos($row,f) + (p == 0 ? -1 : 1) * x($I,s,h,$other) * Sin($row,f))");
}

Formula embedding(DefWriter& def) {
  def.require_integers("ids");
  def.let_leading(def.shape("ids").size());
  def.input("Id($D) ids");
  def.input("T(V,C) weight");
  def.result("y");
  return def.finish("\n  y($I,c) = weight(ids($I),c)");
}

Formula reshape_and_cache(DefWriter& def) {
  def.require_integers("slots");
  const std::vector<std::int64_t>& shape = def.shape("key", 2);
  def.let_leading(shape.size() - 2);
  def.input("T($D,H,K) key");
  def.input("T($D,H,V) value");
  def.input("Id($D) slots");
  for (const std::string source : {"key", "value"}) {
    const Spec& cache = def[source + "_cache"].spec();
    const std::vector<std::int64_t>& rows = def.shape(source, 2);
    const std::size_t rank = cache.shape.size();
    if (rank < 3 || rank > 4 || cache.dtype != def[source].spec().dtype ||
        !std::equal(rows.end() - 2, rows.end(), cache.shape.end() - 2)) {
      def.refuse(
          fmt::format("{0}_cache is {1}, but must have the type and the last two sizes of {0}, {2}, after "
                      "(slots) or (blocks, block size)",
                      source, to_string(cache), to_string(def[source].spec())));
    }
    def.result(fmt::format("T({}) {}_cache", fmt::join(cache.shape, ","), source));
    def.let("place", rank == 3 ? "slots($I)" : fmt::format("slots($I) / {0},slots($I) % {0}", cache.shape[1]));
    def.let(source, fmt::format("\n  {0}_cache($place,h,c) = {0}($I,h,c)", source));
  }
  return def.finish("$key$value");
}

}  // namespace ricci::formulas
