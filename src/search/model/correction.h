#pragma once
#include <span>
#include <vector>

namespace ricci {

/// Between two schedules' traits.
[[nodiscard]] double distance(std::span<const double> a, std::span<const double> b);

/// Learns how far the cost model is out, from a few hundred timings of one kernel's schedules:
/// a Gaussian process over their traits, on the logarithm of measured over predicted time.
class Correction {
 public:
  struct Belief {
    double mean = 0;
    double spread = 0;
  };

  void add(std::vector<double> traits, double error);
  [[nodiscard]] Belief operator()(std::span<const double> traits) const;

 private:
  [[nodiscard]] std::vector<double> whitened_similarities(std::span<const double> traits) const;

  std::vector<std::vector<double>> points_;
  std::vector<std::vector<double>> factor_;  // The rows of the Cholesky factor of their covariance.
  std::vector<double> whitened_errors_;
};

}  // namespace ricci
