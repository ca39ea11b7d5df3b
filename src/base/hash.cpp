#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ricci {

std::uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

}  // namespace ricci
