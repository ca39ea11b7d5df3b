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
  void print_block(const Block& block);
  /// The registers, the pointers into `shared`, which is an array of bytes, and the statements.
  void print_body();

  /// The declarations of the buffers outside shared memory, then of the symbols.
  [[nodiscard]] std::vector<std::string> parameters() const;
  /// Defines the symbols from those parameters.
  void define_symbols();

  [[nodiscard]] Value read(Register value) const;
  void assign(Register result, const Value& value);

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
  [[nodiscard]] std::string base(BufferId buffer, const Index& offset);
  void print_loop(const For& loop);
  void print_branch(const If& branch);

  std::vector<std::string> buffer_names_;
  std::vector<std::string> symbol_names_;
};

/// Each gives one function that may call helpers.
[[nodiscard]] std::string print_cuda(const Kernel& kernel, const Target& target);
[[nodiscard]] std::string print_c(const Kernel& kernel, const Target& target);

}  // namespace ricci::emitter
