#include <cstddef>
#include <cstdint>

#include "fuzz.h"
#include "ricci/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) try {
  ricci::try_text({reinterpret_cast<const char*>(bytes), count});
  return 0;
} catch (const ricci::Error&) {
  return 0;
}
