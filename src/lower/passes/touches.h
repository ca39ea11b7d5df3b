#pragma once
#include <bitset>

#include "lower/kernel.h"

namespace ricci {

inline constexpr size_t most_buffers = 512;
using Buffers = std::bitset<most_buffers>;

/// What some statements do to shared memory.
struct Touches {
  Buffers read;
  Buffers read_remotely;
  Buffers written;
  Buffers copied;  // Written by copies that may still be under way.

  [[nodiscard]] Buffers any() const { return read | read_remotely | written; }

  Touches& operator|=(const Touches& other) {
    read |= other.read;
    read_remotely |= other.read_remotely;
    written |= other.written;
    copied |= other.copied;
    return *this;
  }
};

/// Takes in the statements inside it too.
[[nodiscard]] Touches touches_of(const Kernel& kernel, const Statement& statement);

/// Needs a buffer of constant size.
[[nodiscard]] std::int64_t bytes_in(const Buffer& buffer);
[[nodiscard]] bool has_shared(const Kernel& kernel);

}  // namespace ricci
