#pragma once
#include "graph/binding/translate.h"

namespace ricci {

/// Settles what each read in `root` does outside its tensor, given that the statement has points.
///
///     X(i + 1)                  proved inside: never
///     X(i + 9)                  proved outside: an error
///     i > 0 ? X(i - 1) : 0      inside wherever it is chosen: padded, since its value is dropped elsewhere
///     X(Id(i))                  checked
[[nodiscard]] Expr settle_reads(BoundDef& binding, const Translator& translator, const Expr& root);

/// Throws if the subscripts of `access`, as `positions` in `box`, are proved to leave it.
void check_access(BoundDef& binding, const Node& access, std::span<const Expr> positions, std::span<const Range> box);

}  // namespace ricci
