#pragma once
#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar.h"
#include "index/guard.h"

namespace ricci {

/// A position in `Kernel::registers`: one thread's variable. It may be assigned more than once.
using Register = int;
/// A position in `Kernel::buffers`.
using BufferId = int;

enum class Space : std::uint8_t {
  global,     ///< An argument, or part of the workspace.
  shared,     ///< One block's scratch space. It starts undefined.
  parameter,  ///< One element, passed by value.
};

struct Buffer {
  std::string name;  ///< The user's text: an emitter must not paste it as it is.
  DType dtype;
  Space space;
  int storage = -1;    ///< Outside shared memory: a position in `Plan::storage`.
  int alignment = 16;  ///< Bytes that divide the address of element 0.
  bool written = false;
  Index size = 0;                  ///< Elements from offset 0 to the highest, included.
  std::int64_t shared_offset = 0;  ///< In bytes. Buffers that are not live together may overlap.
  /// Rows of 32, 64 or 128 bytes, whose 16-byte pieces are permuted as tensor cores and the copy engine expect.
  /// Offsets ignore it: it applies to every access. Such a buffer starts at a multiple of 1024 bytes.
  int swizzle = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Constant {
  Register result;
  Scalar value;
};

/// The result's type is that of its register.
struct Compute {
  Register result;
  Op op;
  std::vector<Register> operands;
};

/// An index as an integer value.
struct IndexValue {
  Register result;
  Index index;
};

/// A guard as a boolean value.
struct Test {
  Register result;
  Guard guard;
};

/// Defines an index variable for the rest of its block.
struct Let {
  Index variable;
  Index value;
};

/// Likewise, from an integer or boolean value, which lies in the variable's range.
struct LetFromValue {
  Index variable;
  Register value;
};

/// Reads consecutive elements; 16-bit floats widen. Where the guard fails it touches nothing and gives zeros.
/// More than one element is one access of at most 16 bytes, which on a GPU is aligned to its size.
struct Load {
  std::vector<Register> results;
  BufferId buffer;
  Index offset;
  Guard guard = {};
  std::optional<Index> cluster_rank = {};  ///< The block of this cluster whose shared memory is read.
  bool packed = false;                     ///< Each result is a uint32 with two 16-bit elements as they are.
};

/// The mirror of `Load`; floats round to a 16-bit buffer's type.
struct Store {
  std::vector<Register> values;
  BufferId buffer;
  Index offset;
  Guard guard = {};
  Reducer merge = Reducer::none;  ///< Merges with the old value, which is never a 16-bit float.
  /// Other threads may write the same element, so a merge is atomic and else any one value wins.
  /// Only sums of floats on sm_90 and later merge several elements at once.
  bool contended = false;
};

/// Takes `value` from the lane whose number is this one's XOR `lane_mask`. All the warp's lanes take part.
struct Shuffle {
  Register result;
  Register value;
  int lane_mask;
};

/// All the threads of the block, or of its cluster, wait for one another. Nothing, on a CPU.
struct Barrier {
  bool cluster = false;
};

/// Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory (sm_80 and later).
/// Where the guard fails, it writes zeros.
struct AsyncCopy {
  BufferId target;
  Index target_offset;
  BufferId source;
  Index source_offset;
  int elements;
  Guard guard = {};
};

/// Closes a group of this thread's copies.
struct CommitCopies {};

/// Waits until at most `pending` of this thread's groups are unfinished.
struct AwaitCopies {
  int pending;
};

/// Rounds two floats to a 16-bit type, into the low and high halves of a uint32.
struct Pack {
  Register result;
  std::vector<Register> operands;
  DType type;
};

/// `ldmatrix`: 1, 2 or 4 matrices of 8 x 8 16-bit elements from shared memory, each into one packed register.
/// `offset` is that of row `lane % 8` of matrix `lane / 8`. A lane gets columns `2 * (lane % 4)` and the next
/// of row `lane / 4`; or, if transposed, those rows of that column.
struct LoadMatrices {
  std::vector<Register> results;
  BufferId buffer;
  Index offset;
  bool transposed = false;
};

/// `mma.sync.m16n8k16`, by a whole warp, in float. The operands are A's four packed registers, B's two and C's four.
struct WarpProduct {
  std::vector<Register> results;
  std::vector<Register> operands;
  DType type;
};

/// A 16-deep operand of a `GroupProduct`, in a swizzled buffer. With `width` elements in a swizzled row,
/// its element (row, k) is at `offset + row / 8 * group_stride + row % 8 * width + k`; or, if transposed,
/// at `offset + row / width * panel_stride + row % width + k / 8 * group_stride + k % 8 * width`.
struct MatrixView {
  BufferId buffer;
  Index offset;  ///< The same for all four warps.
  std::int64_t group_stride;
  std::int64_t panel_stride = 0;
  bool transposed = false;
};

/// `wgmma.m64nNk16` for each step in turn, by four warps, finished when the statement ends (sm_90 only).
/// There are N / 2 results. In a kernel that has one, each `Barrier` also publishes earlier writes to it.
struct GroupProduct {
  struct Step {
    std::optional<MatrixView> a;
    MatrixView b;
  };
  std::vector<Register> results;
  /// C, if it accumulates; then A's four packed registers for each step that has no view of A.
  std::vector<Register> operands;
  bool accumulates;
  std::vector<Step> steps;
  DType type;
};

/// A tensor in global memory as the copy engine sees it (sm_90 and later). The last dimension is contiguous.
struct TensorMap {
  BufferId buffer;
  std::vector<Index> shape;
  std::vector<Index> strides;  ///< In elements.
  std::vector<int> box;
  int swizzle = 0;
};

/// Starts a copy of the box at `corner` into dense rows of shared memory, with zeros outside the tensor.
/// Its bytes count towards the current phase of a signal.
struct TensorCopy {
  BufferId target;
  Index offset;
  int map;  ///< A position in `Kernel::tensor_maps`.
  std::vector<Index> corner;
  Index signal;
};

/// One arrival at a signal: the producer's, which makes the phase wait for `bytes` more; or else a whole warp's.
struct Arrive {
  Index signal;
  std::int64_t bytes = 0;
  bool follows_loads = false;  ///< They must finish first, or the copy engine could overtake them.
};

/// Waits until a signal's current phase no longer has this parity. The first phase has parity 0.
struct AwaitPhase {
  Index signal;
  Index parity;
};

/// Fills one slot of a loop's rings of shared buffers, for the step `ahead`. The loop's body reads `read_slot`.
struct Prefetch {
  Index ahead;
  Index write_slot;
  Index read_slot;  ///< Its extent is the depth of the rings.
  Block fill;
};

/// Runs `counter` over `begin:end`. The bounds are the same for all the threads of a block.
struct For {
  Index counter;
  Index begin;
  Index end;
  Block body;
  int unroll = 1;                    ///< Copies of the body that the back-end compiler should make.
  std::optional<Prefetch> prefetch;  ///< Only until `pipeline_loops` has turned it into statements.
};

/// Threads may disagree on the guard only if neither arm has a barrier or a shuffle.
/// On a CPU, a guard that differs between lanes has stores alone for its effects, and no second arm.
struct If {
  Guard guard;
  Block then_block;
  Block else_block;
};

struct Statement : std::variant<Constant, Compute, IndexValue, Test, Let, LetFromValue, Load, Store, Shuffle, Barrier,
                                AsyncCopy, CommitCopies, AwaitCopies, Pack, LoadMatrices, WarpProduct, GroupProduct,
                                TensorCopy, Arrive, AwaitPhase, For, If> {
  using variant::variant;

  [[nodiscard]] bool defines_variable() const {
    return std::holds_alternative<Let>(*this) || std::holds_alternative<LetFromValue>(*this);
  }

  template <typename Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(this);
  }
  template <typename Kind>
  [[nodiscard]] Kind* as() {
    return std::get_if<Kind>(this);
  }
  template <typename Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), static_cast<const variant&>(*this));
  }
  template <typename Visitor>
  decltype(auto) visit(Visitor&& visitor) {
    return std::visit(std::forward<Visitor>(visitor), static_cast<variant&>(*this));
  }
};

/// The program of one thread, for a one-dimensional grid of one-dimensional blocks.
/// On a CPU a block is one call, and its threads are the lanes of a SIMD register, in lock step:
/// there is one of them, or a power of two up to the target's lanes.
///
/// A register is live from an assignment to its last use, across blocks. The same register or index
/// variable may be defined again in another block, as when a body is copied.
struct Kernel {
  std::string name;             ///< A C identifier, unique in its plan.
  Index block;                  ///< A variable whose extent is the size of the grid.
  Index thread;                 ///< A variable whose extent is the size of a block.
  int cluster_size = 1;         ///< So many consecutive blocks form a cluster (sm_90 and later).
  int min_blocks_per_core = 0;  ///< If set, the back-end compiler uses what registers that leaves.
  std::int64_t shared_bytes = 0;
  std::vector<Buffer> buffers;   ///< Those outside shared memory are the parameters, in order,
  std::vector<Index> symbols;    ///< and these follow them, as int64.
  std::vector<DType> registers;  ///< Computed types.
  Block body;

  /// The program of one more thread, the first of `producer_threads` that follow the body's. It starts copies,
  /// and meets the others only through signals: a `Barrier` leaves all these threads out.
  Block producer = {};
  int producer_threads = 0;
  int body_registers = 0;  ///< If set, the producer's four warps keep 24 each, so that the body's can have so many.
  std::vector<TensorMap> tensor_maps = {};  ///< Parameters, after the symbols.
  std::vector<int> signals = {};            ///< The arrivals that complete a phase of each `mbarrier`.
  std::int64_t signals_offset = 0;          ///< Of their 8 bytes each, within `shared_bytes`.

  static constexpr int producer_registers = 24;

  /// The most that a thread can have when the block starts. Each of four schedulers has 16384.
  [[nodiscard]] int registers_at_launch() const {
    const auto warps =
        static_cast<int>(ceil_div(ceil_div(launched_threads(), 32) * std::max(min_blocks_per_core, 1), 4));
    return std::min(255, 16384 / (32 * warps) / 8 * 8);
  }
  [[nodiscard]] int launched_threads() const { return threads() + producer_threads; }
  [[nodiscard]] int threads() const { return static_cast<int>(thread.extent().offset()); }
};

}  // namespace ricci
