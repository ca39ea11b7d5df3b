#include "base/dtype.h"

#include <array>

namespace ricci {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
};

constexpr std::array<Traits, 13> traits{{{"bool", 1},
                                         {"uint8", 1},
                                         {"uint16", 2},
                                         {"uint32", 4},
                                         {"uint64", 8},
                                         {"int8", 1},
                                         {"int16", 2},
                                         {"int32", 4},
                                         {"int64", 8},
                                         {"half", 2},
                                         {"bfloat16", 2},
                                         {"float", 4},
                                         {"double", 8}}};

}  // namespace

int bytes_of(DType type) { return traits.at(static_cast<size_t>(type)).bytes; }

std::string_view name_of(DType type) { return traits.at(static_cast<size_t>(type)).name; }

}  // namespace ricci
