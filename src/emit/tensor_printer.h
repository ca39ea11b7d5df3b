#pragma once
#include <set>

#include "emit/printer.h"

namespace ricci::emitter {

/// Prints what feeds and drives tensor cores: matrix loads and products, the copy engine, signals and the producer.
class TensorPrinter : public Printer {
 protected:
  TensorPrinter(const Kernel& kernel, const Target& target);

  void print(const Statement& statement) override;
  void print_block(const Block& block) override;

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
  void print_products(std::span<const Statement> statements);
  void print_copy(const TensorCopy& copy);

  /// The low half of a view's descriptor.
  [[nodiscard]] std::string start_of(const MatrixView& view);
  [[nodiscard]] std::string signal_at(const Index& signal);

  /// Finds the barriers that follow a thread's write to what a `GroupProduct` reads. Says whether one is left over.
  bool find_publishers(const Block& block, bool written);
  /// In terms of `warp_`, if a warp's threads agree on it.
  [[nodiscard]] Index by_warp(const Index& index) const;

  Index warp_;
  bool knows_warp_ = false;
  std::set<BufferId> viewed_;
  std::set<BufferId> copied_;
  std::set<const Barrier*> publishers_;
  bool in_producer_ = false;
};

}  // namespace ricci::emitter
