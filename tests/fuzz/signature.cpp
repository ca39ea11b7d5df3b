// Offers a signature to a kernel that takes two pointers, a struct and two numbers.
#include "dispatch/raw/signature.h"

#include <vector>

#include "fuzz.h"

namespace ricci {

void try_text(std::string_view text) {
  std::vector<CudaParameter> parameters = {
      {.type = "float", .dtype = DType::float32, .is_pointer = true, .is_const = true},
      {.type = "void", .is_pointer = true},
      {.type = "geometry::Point<int, 3>"},
      {.type = "unsigned long", .dtype = DType::uint64},
      {.type = "int", .dtype = DType::int32},
  };
  apply_signature(text, "kernel", parameters);
}

}  // namespace ricci
