#include "base/special.h"

#include <cmath>

namespace ricci::special {

#define RICCI_PORTABLE(name, needs, ...) __VA_ARGS__
#include "base/special.inc"

}  // namespace ricci::special
