#include "simulate/launch.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "lower/passes/statements.h"
#include "lower/print.h"
#include "simulate/tensor_cores.h"
#include "simulate/verify.h"

namespace ricci::simulator {
namespace {

/// Runs a kernel one cluster at a time. All its threads take each statement together, which is one of the legal
/// orders; `Memory` finds the accesses that another order would change.
class Launch : TensorCores {
 public:
  Launch(const Kernel& kernel, const Plan& plan, const Sizes& sizes, std::span<const Origin> origins, Clock& clock)
      : TensorCores(kernel, plan.target, sizes, clock),
        plan_(plan),
        origins_(origins),
        shared_bytes_(kernel.shared_bytes * kernel.cluster_size, junk) {}

  void run_grid() {
    try {
      verify(kernel_, plan_.target);
      for (const Block* program : {&kernel_.producer, &kernel_.body}) {
        for_each_statement(*program,
                           [&](const Statement& each) { verify(*(statement_ = &each), kernel_, plan_.target); });
      }
      statement_ = nullptr;
      const std::int64_t blocks = sizes_(kernel_.block.extent());
      if (blocks % kernel_.cluster_size != 0) fail("its {} blocks do not make whole clusters", blocks);
      for (const Buffer& buffer : kernel_.buffers) sizes_of_buffers_.push_back(sizes_(buffer.size));
      for (const Index& symbol : kernel_.symbols) variables_.define(symbol, Numbers(threads_, sizes_(symbol)));
      clock_.start_kernel(block_threads_, kernel_.cluster_size);
      for (std::int64_t block = 0; block < blocks; block += kernel_.cluster_size) run_cluster(block);
    } catch (const Error& error) {
      if (statement_ == nullptr) fail("kernel {}: {}", kernel_.name, error.what());
      const std::int64_t thread = first_thread_ + thread_;
      if (producing_) {
        fail("kernel {}, the producer of block {}, at `{}`: {}", kernel_.name, thread / block_threads_,
             heading_of(*statement_, kernel_), error.what());
      }
      fail("kernel {}, thread {} ({} of block {}), at `{}`: {}", kernel_.name, thread, thread % block_threads_,
           thread / block_threads_, heading_of(*statement_, kernel_), error.what());
    }
  }

 private:
  using TensorCores::execute;

  void run_cluster(std::int64_t first_block) {
    first_thread_ = first_block * block_threads_;
    clock_.start_cluster(first_block);
    for (std::vector<Maybe>& values : registers_) values.clear();
    copies_.assign(threads_, {});
    int cell_bytes = 8;
    for (const Buffer& buffer : kernel_.buffers) {
      if (buffer.space == Space::shared) cell_bytes = std::min(cell_bytes, bytes_of(buffer.dtype));
    }
    shared_.clear();
    for (int rank = 0; rank < kernel_.cluster_size; ++rank) {
      shared_.emplace_back(std::span(shared_bytes_).subspan(rank * kernel_.shared_bytes, kernel_.shared_bytes),
                           cell_bytes, false);
    }

    active_.resize(threads_);
    std::ranges::iota(active_, 0);
    const size_t mark = variables_.mark();
    define(kernel_.block, [&](int thread) { return first_block + thread / block_threads_; });
    start_producers();
    define(kernel_.thread, [&](int thread) { return thread % block_threads_; });
    run(kernel_.body, active_);
    variables_.forget_since(mark);
    statement_ = nullptr;
    finish_producers();
    if (kernel_.cluster_size == 1) return;
    for (int rank = 0; rank < kernel_.cluster_size; ++rank) {
      shared_[rank].check_unused(first_thread_ + rank * block_threads_, clock_);
    }
  }

  void run(const Block& block, Threads threads) override {
    if (threads.empty()) return;
    std::swap(active_, threads);
    const size_t mark = variables_.mark();
    for (const Statement& statement : block) {
      statement_ = &statement;
      thread_ = active_.front();
      statement.visit([this](const auto& it) { execute(it); });
      if (!plan_.target.is_gpu()) clock_.block_barrier(0);  // SIMD lanes are in lock step.
    }
    variables_.forget_since(mark);
    std::swap(active_, threads);
  }

  std::pair<Memory&, Memory::Place> locate(BufferId id, std::int64_t offset, std::int64_t count,
                                           std::int64_t rank) override {
    const Buffer& buffer = kernel_.buffers[id];
    const bool shared = buffer.space == Space::shared;
    if (rank < 0 || rank >= kernel_.cluster_size) fail("its cluster has no block {}", rank);
    const Origin origin = shared ? Origin{&shared_[rank], buffer.shared_offset} : origins_[buffer.storage];
    const bool is_argument = !shared && plan_.storage[buffer.storage].kind == Storage::Kind::argument;
    const std::int64_t size = bytes_of(buffer.dtype);
    const std::int64_t lowest = is_argument ? -origin.byte / size : 0;
    std::int64_t end = (origin.memory->size() - origin.byte) / size;
    if (!is_argument) end = std::min(end, sizes_of_buffers_[id]);
    if (offset < lowest || offset > end - count) {
      fail("offset {} is out of range: {} has {}:{}", offset, buffer.name, lowest, end);
    }
    const std::int64_t width = size * count;
    const bool aligned = shared ? buffer.shared_offset % width == 0 : count == 1 || buffer.alignment % width == 0;
    if (plan_.target.is_gpu() && (!aligned || offset % count != 0))
      fail("offset {} of {} is misaligned for {} bytes", offset, buffer.name, width);
    std::int64_t byte = origin.byte + offset * size;
    if (buffer.swizzle != 0) byte ^= (byte >> 3) & (buffer.swizzle - 16);
    if (shared && rank == own_rank()) note_access(byte);
    return {*origin.memory, {byte, buffer.dtype, first_thread_ + thread_}};
  }

  static void advance(Memory::Place& place) { place.byte += bytes_of(place.type); }

  void execute(const Load& it) {
    for (const Register result : it.results) assign(result, [&](int) { return Maybe{{kernel_.registers[result]}}; });
    const Variables::Values offsets = variables_(it.offset);
    const Variables::Values ranks = variables_(it.cluster_rank.value_or(0));
    const int elements = it.packed ? 2 : 1;
    if (it.results.empty()) return;
    for_each(passing(it.guard), [&](int thread) {
      auto [memory, place] = locate(it.buffer, offsets[thread], elements * std::ssize(it.results),
                                    it.cluster_rank ? ranks[thread] : own_rank());
      for (const Register result : it.results) {
        registers_[result][thread] = it.packed ? load_pair(memory, place) : memory.load(place, clock_);
        place.byte += elements * bytes_of(place.type);
      }
    });
    for (const int thread : in_doubt(it.guard, it.offset)) {
      for (const Register result : it.results) registers_[result][thread] = {registers_[result][thread].value, false};
    }
  }

  void execute(const Store& it) {
    const Buffer& buffer = kernel_.buffers[it.buffer];
    const bool global = buffer.space == Space::global;
    // Whichever point of a stage a thread strays to, a bad subscript there is real.
    if (!global || plan_.storage[buffer.storage].kind != Storage::Kind::status) {
      for_each(in_doubt(it.guard, it.offset),
               [](int) { fail("an undefined value decides where or whether it stores"); });
    }
    const Variables::Values offsets = variables_(it.offset);
    for_each(passing(it.guard), [&](int thread) {
      auto [memory, place] = locate(it.buffer, offsets[thread], std::ssize(it.values), own_rank());
      for (const Register value : it.values) {
        const Maybe stored = values_of(value)[thread];
        if (!memory.store(place, stored, it.merge, it.contended, clock_) && global)
          fail("it stores an undefined value");
        advance(place);
      }
    });
  }

  void execute(const Barrier& it) {
    require_together(it.cluster ? threads_ : block_threads_, it.cluster ? "cluster" : "block");
    note_barrier(it);
    for (size_t at = 0; at < active_.size(); at += block_threads_) clock_.block_barrier(active_[at] / block_threads_);
    if (it.cluster) clock_.cluster_barrier();
  }

  void execute(const AsyncCopy& it) {
    const Variables::Values targets = variables_(it.target_offset);
    const Variables::Values sources = variables_(it.source_offset);
    const Threads reading = passing(it.guard);
    for_each(active_, [&](int thread) {
      std::array<Maybe, 16> values{};
      if (std::ranges::binary_search(reading, thread)) {
        auto [memory, place] = locate(it.source, sources[thread], it.elements, 0);
        for (int at = 0; at < it.elements; ++at, advance(place)) {
          values.at(at) = memory.load(place, clock_);
          values.at(at).defined = values.at(at).defined && sources.is_defined(thread);
        }
      }
      auto [memory, place] = locate(it.target, targets[thread], it.elements, own_rank());
      for (int at = 0; at < it.elements; ++at, advance(place)) {
        memory.start_copy(place, values.at(at), clock_);
        copies_[thread].started.emplace_back(copies_[thread].groups, place);
      }
    });
  }

  void execute(const CommitCopies& /*it*/) {
    for (const int thread : active_) ++copies_[thread].groups;
  }

  void execute(const AwaitCopies& it) {
    for_each(active_, [&](int thread) {
      std::erase_if(copies_[thread].started, [&](const auto& copy) {
        const bool finished = copy.first < copies_[thread].groups - it.pending;
        if (finished) shared_[own_rank()].finish_copy(copy.second, clock_);
        return finished;
      });
    });
  }

  Numbers uniform_values(const Index& index) {
    const Variables::Values values = variables_(index);
    Numbers by_block(kernel_.cluster_size);
    for (const int thread : active_) by_block[thread / block_threads_] = values[thread];
    for_each(active_, [&](int thread) {
      if (values[thread] != by_block[own_rank()]) fail("its bounds differ between the threads of a block");
    });
    return by_block;
  }

  void execute(const For& it) {
    const Statement* const loop = statement_;
    const Numbers begin = uniform_values(it.begin);
    const Numbers end = uniform_values(it.end);
    const Threads entered = active_;
    for (std::int64_t step = 0;; ++step) {
      const auto counter = [&](int thread) { return begin[thread / block_threads_] + step; };
      std::erase_if(active_, [&](int thread) { return counter(thread) >= end[thread / block_threads_]; });
      if (active_.empty()) break;
      statement_ = loop;
      const size_t mark = variables_.mark();
      define(it.counter, counter);
      run(it.body, active_);
      variables_.forget_since(mark);
    }
    active_ = entered;
  }

  void execute(const If& it) {
    const Threads taken = passing(it.guard);
    Threads others;
    std::ranges::set_difference(active_, taken, std::back_inserter(others));
    const bool masked = !plan_.target.is_gpu() && !taken.empty() && !others.empty();
    if (masked && !it.else_block.empty()) fail("SIMD lanes cannot take two arms");
    run(it.then_block, taken);
    run(it.else_block, others);
    if (masked) spoil(it.then_block, others);
  }

  /// A CPU masks only memory accesses, so the lanes that skip a block lose the registers that it assigns.
  void spoil(const Block& block, const Threads& threads) {
    for_each_statement(block, [&](const Statement& statement) {
      for_each_result(statement, [&](Register result) {
        for (const int thread : threads) values_of(result)[thread].defined = false;
      });
    });
  }

  /// One thread's unfinished copies, each under the number of its group.
  struct Copies {
    std::vector<std::pair<int, Memory::Place>> started;
    int groups = 0;
  };

  const Plan& plan_;
  std::span<const Origin> origins_;
  Numbers sizes_of_buffers_;

  std::vector<std::byte> shared_bytes_;
  std::vector<Memory> shared_;
  std::vector<Copies> copies_;

  std::int64_t first_thread_ = 0;
};

}  // namespace

void launch(const Kernel& kernel, const Plan& plan, const Sizes& sizes, std::span<const Origin> origins, Clock& clock) {
  Launch(kernel, plan, sizes, origins, clock).run_grid();
}

}  // namespace ricci::simulator
