#include "language/einsum.h"

#include <algorithm>

#include "base/dtype.h"
#include "engine/layout.h"
#include "ricci/function.h"

namespace ricci {

Function einsum(std::string_view subscripts, Values operands, const Options& options) {
  std::vector<Spec> specs;
  for (const Value& operand : operands) {
    if (operand.tensor()) {
      specs.push_back(spec_of(*operand.tensor(), "an operand of einsum"));
    } else {
      specs.push_back(operand.spec() ? *operand.spec()
                                     : Spec{.dtype = operand.real() ? DType::float64 : DType::int64, .by_value = true});
    }
  }
  // As in NumPy, a plain number takes the type of the tensors where that can hold it.
  const auto tensor = std::ranges::find(specs, false, &Spec::by_value);
  for (Spec& spec : specs) {
    if (spec.by_value && tensor != specs.end() && (is_float(tensor->dtype) || !is_float(spec.dtype)) &&
        tensor->dtype != DType::boolean)
      spec.dtype = tensor->dtype;
  }
  return define(einsum_program(subscripts, specs), options, "<einsum>")["einsum"];
}

}  // namespace ricci
