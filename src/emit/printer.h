#pragma once
#include <string>
#include <vector>

#include "base/target.h"
#include "emit/indices.h"
#include "emit/registers.h"
#include "lower/kernel.h"

namespace ricci::emitter {

/// Prints what CUDA C++ and C have in common: registers, indices, arithmetic and control flow.
/// Each language adds its signature, its memory accesses and what its threads do together.
class Printer {
 public:
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  virtual ~Printer() = default;

 protected:
  Printer(const Kernel& kernel, const Target& target);

  /// Prints one statement. A language takes the kinds that it knows, and hands the rest to this one.
  virtual void print(const Statement& statement);
  virtual void print_block(const Block& block);
  /// The long-lived registers, and the pointers into `shared`, which is an array of bytes.
  void declare_storage();

  /// The declarations of the buffers outside shared memory, then of the symbols.
  [[nodiscard]] std::vector<std::string> parameters() const;
  /// Defines the symbols from those parameters.
  void define_symbols();

  [[nodiscard]] Value read(Register value) const;
  void assign(Register result, const Value& value);
  /// Declares those that are not in scope.
  void declare(std::span<const Register> values);

  [[nodiscard]] Type held_type(BufferId buffer) const { return {held_as(kernel_.buffers[buffer].dtype)}; }
  /// The address of an element, and the element itself. The offset is scalar.
  [[nodiscard]] Value address(BufferId buffer, const Index& offset);
  [[nodiscard]] Value element(BufferId buffer, const Index& offset);

  /// A scalar load, and a scalar store with its merge.
  [[nodiscard]] Value load_element(BufferId buffer, const Index& offset, const Guard& guard);
  [[nodiscard]] static std::string store_element(const Value& place, DType stored, const Value& value, Reducer merge,
                                                 bool atomic);
  /// Prints `text` under a scalar guard.
  void print_if(const Guard& guard, const std::string& text);

  const Kernel& kernel_;
  const Target& target_;
  int lanes_;  ///< Of a SIMD register; 1 on a GPU.
  Variance variance_;
  Writer out_;
  Indices indices_;

 private:
  [[nodiscard]] Type type_of(Register value) const;
  [[nodiscard]] std::string pointer_type(BufferId buffer) const;
  /// A named pointer, and the constant number of elements from there to an offset.
  using Place = std::pair<std::string, std::int64_t>;
  [[nodiscard]] Place place_of(BufferId buffer, const Index& offset);
  [[nodiscard]] Place swizzled_place_of(BufferId buffer, const Index& offset);
  [[nodiscard]] std::string pointer_to(BufferId buffer, const Index& offset);
  [[nodiscard]] std::string named_pointer(BufferId buffer, std::uint64_t key, const std::function<std::string()>& make);
  void print_loop(const For& loop);
  void print_branch(const If& branch);

  std::vector<std::string> buffer_names_;
  std::vector<std::string> symbol_names_;
};

/// Each gives one function that may call helpers.
[[nodiscard]] std::string print_cuda(const Kernel& kernel, const Target& target);
[[nodiscard]] std::string print_c(const Kernel& kernel, const Target& target);

}  // namespace ricci::emitter
