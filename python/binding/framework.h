#pragma once
#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>

#include "ricci/dtype.h"

namespace ricci::python {
namespace nb = nanobind;

class TorchAccess;

/// The quickest way to the contents of one Python type.
enum class Route : std::uint8_t {
  none,    ///< It is no kind of argument.
  spec,    ///< A `ricci.Spec`.
  number,  ///< It has an `item()`.
  numpy,   ///< `__array_struct__`, which unlike DLPack lets bfloat16 through.
  torch,   ///< The exchange API, and a look at the flags that DLPack lacks.
  dlpack,  ///< The exchange API if the type has it, or else `__dlpack__`.
  traced,  ///< Only its framework can run a function on it.
};

/// What a call needs of a `ricci._frameworks.Framework`, looked up once for each type.
struct Framework {
  Route route = Route::none;
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle adapter;
  nb::handle empty;                    ///< Null if the exchange API allocates.
  const TorchAccess* torch = nullptr;  ///< For `Route::torch`.

  [[nodiscard]] nb::object trace(nb::handle callable, nb::handle inputs, nb::handle out) const {
    return adapter.attr("trace")(callable, inputs, out);
  }
};

[[nodiscard]] const Framework& framework_of(nb::handle type);

[[nodiscard]] inline nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

/// NumPy's name for a type, as an interned string.
[[nodiscard]] nb::handle python_name(DType type);

/// Takes a name from NumPy or the language, or any framework's own object for a type.
[[nodiscard]] DType dtype_from(nb::handle object);

}  // namespace ricci::python
