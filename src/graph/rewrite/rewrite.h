#pragma once
#include "graph/graph.h"

namespace ricci {

/// Merges neighbouring axes that always appear together, in tensors that are contiguous there.
///
///     Y(n,h,w,c) = X(n,c,h,w)   =>   Y(n,h_w,c) = X(n,c,h_w)
///
/// The arguments' shapes and strides are merged too.
[[nodiscard]] Graph flatten_axes(Graph graph);

/// Takes invariant factors out of sums, and contracts the rest in the order of least work.
///
///     Z(e,k) +=! W(e) * X(e,i) * Y(e,j) * C(i,j,k)   =>   Z_1(e,i,k) +=! Y(e,j) * C(i,j,k)
///                                                         Z_2(e,k)   +=! X(e,i) * Z_1(e,i,k)
///                                                         Z(e,k)       = Z_2(e,k) * W(e)
[[nodiscard]] Graph factor_sums(Graph graph);

/// Reduces a window one axis at a time, so that neighbouring outputs share their rows.
///
///     S(y,x) max=! A(y + r, x + s)   =>   S_1(y,x) max=! A(y, x + s)
///                                         S(y,x)   max=! S_1(y + r, x)
[[nodiscard]] Graph separate_windows(Graph graph);

/// Cuts every reduction that is far longer than its output into `parts` that can run side by side.
///
///     S() +=! A(i)   =>   S_1(part) +=! A(part * length + i)
///                         S()       +=! S_1(part)
[[nodiscard]] Graph split_reductions(Graph graph, int parts);

/// Writes each float factor of a matrix product as three bfloat16 pieces, which hold all its 24 bits, and the
/// product as the six products of pieces that matter. Tensor cores can then run it. The pieces add up to half of the
/// factor:
///
///     C(m,n) +=! A(m,k) * B(k,n)   =>   Small(m,n) +=! A1 * B1 + A0 * B2 + A2 * B0 + A0 * B1 + A1 * B0
///                                       Large(m,n) +=! A0 * B0
///                                       C(m,n)       = 4 * (abs(Large) < inf ? Large + Small : Large)
[[nodiscard]] Graph cut_into_pieces(Graph graph);

/// Puts a copy between each 16-bit input with misaligned rows and the matrix products that it is a factor of.
/// If the copy is stored, its rows are aligned. With rows of 1001 elements in X:
///
///     Y(m,n) +=! X(m,k) * W(k,n)   =>   X_1(m,k) = X(m,k)
///                                       Y(m,n) +=! X_1(m,k) * W(k,n)
[[nodiscard]] Graph repack_factors(Graph graph);
[[nodiscard]] bool has_misaligned_rows(const Argument& argument);

/// Makes a stage of each gathered factor of a 16-bit matrix product, so that it can lie in shared memory as a matrix.
///
///     Y(m,n) +=! X(Row(m), k) * W(n,k)   =>   Y_1(m,k) = X(Row(m), k)
///                                             Y(m,n) +=! Y_1(m,k) * W(n,k)
[[nodiscard]] Graph name_gathered_factors(Graph graph);

/// Gives one name to the axes of different stages that run over the same data, and different names to
/// the others. A schedule splits axes by name, so stages that agree on a name can share loops and loads.
///
///     Top(i) max=! X(i,j)          =>   Top(r) max=! X(r,c)
///     Y(r,c) = X(r,c) - Top(r)          Y(r,c) = X(r,c) - Top(r)
[[nodiscard]] Graph name_axes(Graph graph);

/// Turns `a * b + c` into `fma(a, b, c)`, here and nowhere else, so that a value rounds the same way
/// wherever it is recomputed. A product stays whole where an extreme of it may be subtracted from it,
/// wherever the minus is written:
///
///     X(i) * s - Top   and   X(i) * s - Top * s   stay as they are, and so are exactly 0 at the maximum
[[nodiscard]] Graph place_fmas(Graph graph);

}  // namespace ricci
