// Lesson 4: the same objects in C++, on DLPack tensors. CMakeLists.txt builds it against the installed package.
#include <ricci/ricci.h>

#include <cstdint>
#include <iostream>
#include <print>
#include <vector>

namespace {

/// A `DLTensor` only describes memory, so any tensor type can give one.
struct Matrix {
  std::vector<std::int64_t> shape;
  std::vector<float> values;

  DLTensor view() { return {values.data(), {kDLCPU, 0}, 2, ricci::to_dlpack(ricci::DType::float32), shape.data()}; }
};

}  // namespace

int main() try {
  const ricci::Function distance = ricci::define(R"(
    def distance(float(N,D) X, float(M,D) Y, float scale) -> (Out) {
      Out(n,m) +=! scale * abs(X(n,d) - Y(m,d))
    })")["distance"];
  Matrix x{{2, 2}, {0, 0, 1, 2}};
  Matrix y{{3, 2}, {0, 0, 1, 1, 4, 4}};

  // Ricci can ask for the results' memory, once it knows their shapes.
  Matrix out;
  distance({x.view(), y.view(), 1.0}, [&](std::size_t /*position*/, const DLTensor& wanted) {
    out = {{wanted.shape[0], wanted.shape[1]}, std::vector<float>(wanted.shape[0] * wanted.shape[1])};
    return out.values.data();
  });

  // An executor serves one layout of the arguments, and skips the lookup. On a GPU, a stream is the last argument.
  const ricci::Executor executor = distance.compile({x.view(), y.view(), 1.0});
  executor.run({x.view(), y.view(), 2.0}, {out.view()});

  std::print("{}\n{}", out.values, executor.schedule());
  return out.values == std::vector<float>{0, 4, 16, 6, 2, 10} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
