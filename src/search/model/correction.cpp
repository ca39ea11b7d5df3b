#include "search/model/correction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ricci {
namespace {

constexpr double noise = 0.03 * 0.03;
constexpr double bias = 0.3 * 0.3;  // What all the schedules of a kernel have in common.
constexpr double broad = 0.25 * 0.25;
constexpr double narrow = 0.1 * 0.1;

double covariance(std::span<const double> a, std::span<const double> b) {
  const double apart = distance(a, b);
  return bias + broad * (1 + apart / 2) * std::exp(-apart / 2) + narrow * std::exp(-apart);
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

double distance(std::span<const double> a, std::span<const double> b) {
  double squares = 0;
  for (size_t at = 0; at < a.size(); ++at) squares += (a[at] - b[at]) * (a[at] - b[at]);
  return std::sqrt(squares);
}

std::vector<double> Correction::whitened_similarities(std::span<const double> traits) const {
  std::vector<double> row;
  row.reserve(points_.size() + 1);
  for (size_t at = 0; at < points_.size(); ++at)
    row.push_back((covariance(traits, points_[at]) - dot(row, factor_[at])) / factor_[at][at]);
  return row;
}

void Correction::add(std::vector<double> traits, double error) {
  std::vector<double> row = whitened_similarities(traits);
  const double rest = std::sqrt(std::max(bias + broad + narrow - dot(row, row), 0.0) + noise);
  whitened_errors_.push_back((error - dot(row, whitened_errors_)) / rest);
  row.push_back(rest);
  factor_.push_back(std::move(row));
  points_.push_back(std::move(traits));
}

Correction::Belief Correction::operator()(std::span<const double> traits) const {
  const std::vector<double> row = whitened_similarities(traits);
  return {dot(row, whitened_errors_),
          std::sqrt(std::clamp(bias + broad + narrow - dot(row, row), 0.0, broad + narrow))};
}

}  // namespace ricci
