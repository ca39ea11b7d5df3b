#include "graph/sizes.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "index/analysis.h"

namespace ricci {
namespace {

std::vector<std::int64_t> read_symbols(std::span<const Symbol> symbols, std::span<const DLTensor> arguments) {
  std::vector<std::int64_t> values;
  for (const Symbol& symbol : symbols) {
    const DLTensor& tensor = arguments[symbol.argument];
    values.push_back(symbol.is_stride ? stride_of(tensor, symbol.axis) : tensor.shape[symbol.axis]);
  }
  return values;
}

}  // namespace

Sizes::Sizes(std::span<const Symbol> symbols, std::span<const Assumption> assumptions,
             std::span<const DLTensor> arguments)
    : Sizes(symbols, assumptions, read_symbols(symbols, arguments)) {}

Sizes::Sizes(std::span<const Symbol> symbols, std::span<const Assumption> assumptions,
             std::span<const std::int64_t> values) {
  values_.reserve(symbols.size());
  for (size_t at = 0; at < symbols.size(); ++at) {
    const Atom& atom = *symbols[at].symbol.atom();
    if (values[at] < atom.bounds.low || values[at] > atom.bounds.high) {
      fail("{} is {}, but the kernel serves {} to {}", atom.name, values[at], atom.bounds.low, atom.bounds.high);
    }
    values_.emplace_back(atom.hash, values[at]);
  }
  for (const auto& [test, message] : assumptions) {
    if ((*this)(test) < 0) throw Error(message);
  }
}

std::int64_t Sizes::operator()(const Index& index) const {
  if (index.constant()) return index.offset();
  return evaluate(index, [this](const Atom& leaf) {
    const auto found = std::ranges::find(values_, leaf.hash, &decltype(values_)::value_type::first);
    if (found == values_.end()) fail("{} has no value in this call", leaf.name);
    return found->second;
  });
}

std::int64_t stride_of(const DLTensor& tensor, int axis) {
  if (tensor.strides != nullptr) return tensor.strides[axis];
  return std::accumulate(tensor.shape + axis + 1, tensor.shape + tensor.ndim, std::int64_t{1}, std::multiplies());
}

}  // namespace ricci
