#pragma once
#include "emit/printer.h"

namespace ricci::emitter {

/// Prints what feeds and drives tensor cores: matrix loads and products, the copy engine, signals and the producer.
class TensorPrinter : public Printer {
 protected:
  TensorPrinter(const Kernel& kernel, const Target& target);

  void print(const Statement& statement) override;

  /// These follow `parameters()`.
  [[nodiscard]] std::vector<std::string> map_parameters() const;
  /// All of the function after the definitions of its symbols and block.
  void print_roles();

 private:
  void print_signals();
  void print_producer();
  void print_consumers();

  void print_barrier(const Barrier& barrier);
  void print_matrices(const LoadMatrices& load);
  void print_product(const WarpProduct& product);
  void print_product(const GroupProduct& product);
  void print_copy(const TensorCopy& copy);

  /// The low half of a view's descriptor.
  [[nodiscard]] std::string start_of(const MatrixView& view);
  [[nodiscard]] std::string signal_at(const Index& signal);

  Index group_;  ///< The number of this thread's four warps.
  bool has_group_products_ = false;
  bool stores_operands_ = false;  ///< Threads, and not only the copy engine, write what a `GroupProduct` reads.
  bool in_producer_ = false;
};

}  // namespace ricci::emitter
