#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/overloaded.h"
#include "emit/tensor_printer.h"

namespace ricci::emitter {
namespace {

/// How the elements of one access travel: in one, two or four words, with narrow elements packed.
struct Packet {
  Type word;
  int words;
  int elements_per_word;

  Packet(Type held, size_t elements) : word(held) {
    const int size = bytes_of(held.element);
    const int total = size * static_cast<int>(elements);
    if (size < 4 && elements > 1) word = {total == 2 ? DType::uint16 : DType::uint32};
    words = total / bytes_of(word.element);
    elements_per_word = bytes_of(word.element) / size;
  }

  [[nodiscard]] Type type() const { return {word.element, words}; }
  [[nodiscard]] Value word_of(const Value& packet, int position) const {
    return {words == 1 ? packet.text : fmt::format("{}.{}", packet.text, "xyzw"[position]), word};
  }
};

class CudaPrinter : TensorPrinter {
 public:
  CudaPrinter(const Kernel& kernel, const Target& target) : TensorPrinter(kernel, target) {}

  std::string run() {
    const std::string cluster =
        kernel_.cluster_size > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", kernel_.cluster_size) : "";
    // Registers can change hands only under a stated cap.
    const bool capped = kernel_.min_blocks_per_core > 0 || kernel_.body_registers > 0;
    const std::string blocks = capped ? fmt::format(", {}", std::max(kernel_.min_blocks_per_core, 1)) : "";
    out_.line(fmt::format(R"(extern "C" __global__ void __launch_bounds__({}{}){})", kernel_.launched_threads(), blocks,
                          cluster));
    std::vector<std::string> declarations = parameters();
    std::ranges::move(map_parameters(), std::back_inserter(declarations));
    out_.open(fmt::format("{}({})", kernel_.name, fmt::join(declarations, ", ")));
    if (kernel_.shared_bytes > 0) out_.line("extern __shared__ __align__(1024) u8 shared[];");
    define_symbols();
    indices_.define(kernel_.block, {"blockIdx.x", {DType::uint32}});
    print_roles();
    out_.close();
    return out_.text();
  }

 private:
  void print(const Statement& statement) override {
    statement.visit(Overloaded{
        [&](const Load& it) { print_load(it); },
        [&](const Store& it) { print_store(it); },
        [&](const Shuffle& it) {
          const Value value = read(it.value);
          const Type carrier = bytes_of(value.type.element) < 4 ? Type{DType::int32} : value.type;
          const std::string sent = convert(value, carrier).text;
          assign(it.result, {fmt::format("__shfl_xor_sync(0xffffffffu, {}, {})", sent, it.lane_mask), carrier});
        },
        [&](const AsyncCopy& it) { print_copy(it); },
        [&](const CommitCopies&) { out_.line("commit_copies();"); },
        [&](const AwaitCopies& it) { out_.line(fmt::format("await_copies({});", it.pending)); },
        [&](const auto&) { TensorPrinter::print(statement); },
    });
  }

  Value load_packet(const Load& load, const Packet& packet) {
    const Buffer& buffer = kernel_.buffers[load.buffer];
    const Type type = packet.type();
    Value pointer = address(load.buffer, load.offset);
    if (load.cluster_rank)
      pointer.text = fmt::format("in_block({}, {})", pointer.text, indices_.value(*load.cluster_rank).text);
    const std::string whole = fmt::format("*(const {}*){}", type.name(), pointer.grouped());
    if (load.guard.always_holds()) return {whole, type};
    const Value holds = indices_.test(load.guard);
    // A branch around each load would make it wait for the one before.
    if (buffer.space == Space::global && !buffer.written) return call("load_if", type, {holds, pointer});
    return {fmt::format("{} ? {} : {}{{}}", holds.text, whole, type.name()), type};
  }

  void print_load(const Load& load) {
    const Buffer& buffer = kernel_.buffers[load.buffer];
    const bool plain = load.results.size() == 1 && !load.packed && load.guard.always_holds() && !load.cluster_rank;
    if (plain || buffer.space == Space::parameter) {
      assign(load.results.front(), load_element(load.buffer, load.offset, load.guard));
      return;
    }
    const Type held = held_type(load.buffer);
    const Packet packet(load.packed ? Type{DType::uint32} : held, load.results.size());
    const Value loaded = load_packet(load, packet);
    const Value whole = load.results.size() == 1 ? loaded : out_.name("packet", loaded);
    for (int at = 0; at < std::ssize(load.results); ++at) {
      const Value word = packet.word_of(whole, at / packet.elements_per_word);
      const int shift = at % packet.elements_per_word * 8 * bytes_of(held.element);
      if (load.packed) {
        assign(load.results[at], word);
      } else if (buffer.dtype == DType::bfloat16 && packet.elements_per_word == 2) {
        const Value bits{word.text + (shift == 0 ? " << 16" : " & 0xffff0000u"), word.type};
        assign(load.results[at], call("from_bits", {DType::float32}, {bits}));
      } else {
        const Value bits{shift == 0 ? word.text : fmt::format("{} >> {}", word.text, shift), word.type};
        assign(load.results[at], from_memory(convert(bits, held), buffer.dtype));
      }
    }
  }

  std::string pack_word(std::span<const Register> values, DType stored) const {
    if (values.size() == 1) return to_memory(read(values[0]), stored).text;
    if (is_16_bit_float(stored)) {
      return call(fmt::format("pair_to_{}", name_of(stored)), {DType::float32}, {read(values[0]), read(values[1])})
          .text;
    }
    std::vector<std::string> parts;
    for (const Register value : values) {
      const Value bits = convert(read(value), Type{stored}.as_unsigned());
      parts.push_back(fmt::format("(u32){} << {}", bits.grouped(), parts.size() * 8 * bytes_of(stored)));
    }
    return fmt::to_string(fmt::join(parts, " | "));
  }

  Value pack(const Store& store) const {
    const Packet packet(held_type(store.buffer), store.values.size());
    std::vector<std::string> words;
    for (size_t at = 0; at < store.values.size(); at += packet.elements_per_word) {
      const auto values = std::span(store.values).subspan(at, packet.elements_per_word);
      words.push_back(pack_word(values, kernel_.buffers[store.buffer].dtype));
    }
    const std::string text =
        packet.words == 1 ? words.front() : fmt::format("{}{{{}}}", packet.type().name(), fmt::join(words, ", "));
    return {text, packet.type()};
  }

  void print_store(const Store& store) {
    const Buffer& buffer = kernel_.buffers[store.buffer];
    const bool wide_sum = store.contended && store.merge == Reducer::sum && buffer.dtype == DType::float32 &&
                          buffer.space == Space::global && target_.sm >= 90;
    if (store.values.size() > 1 && (store.merge == Reducer::none || wide_sum)) {
      const Value packet = pack(store);
      const Value pointer = address(store.buffer, store.offset);
      print_if(store.guard, wide_sum
                                ? call("atomic_add", packet.type, {pointer, packet}).text + ";"
                                : fmt::format("*({}*){} = {};", packet.type.name(), pointer.grouped(), packet.text));
      return;
    }
    for (Index offset = store.offset; const Register value : store.values) {
      const Value place = element(store.buffer, offset);
      print_if(store.guard, store_element(place, buffer.dtype, read(value), store.merge, store.contended));
      offset = offset + 1;
    }
  }

  void print_copy(const AsyncCopy& copy) {
    const int bytes = copy.elements * bytes_of(kernel_.buffers[copy.source].dtype);
    const Value target = address(copy.target, copy.target_offset);
    const Value source = address(copy.source, copy.source_offset);
    // Only a copy of 16 bytes can bypass L1.
    const std::string common =
        fmt::format(R"("{}", {}, {}, {})", bytes == 16 ? "cg" : "ca", bytes, target.text, source.text);
    out_.line(copy.guard.always_holds()
                  ? fmt::format("copy_async({});", common)
                  : fmt::format("copy_async_if({}, {});", indices_.test(copy.guard).text, common));
  }
};

}  // namespace

std::string print_cuda(const Kernel& kernel, const Target& target) { return CudaPrinter(kernel, target).run(); }

}  // namespace ricci::emitter
