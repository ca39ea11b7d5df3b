#pragma once
#include "ricci/implementation.h"

namespace ricci {

/// `cat` of dense tensors on a CPU. Its formula would ask of every element which of the tensors holds it.
[[nodiscard]] Instance prepare_cat_by_memcpy(const CallLayout& layout);

}  // namespace ricci
