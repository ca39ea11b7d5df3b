#include "framework.h"

#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <array>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "torch.h"

namespace ricci::python {
namespace {

constexpr std::array<const char*, 13> numpy_names = {"bool",     "uint8",   "uint16", "uint32", "uint64",
                                                     "int8",     "int16",   "int32",  "int64",  "float16",
                                                     "bfloat16", "float32", "float64"};

const DLPackExchangeAPI* exchange_api_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* header =
      static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

/// The references are never dropped, so that no other type can take this one's address.
Framework describe(nb::handle type) {
  const nb::handle adapter = nb::module_::import_("ricci._frameworks").attr("framework_of")(type).release();
  type.inc_ref();
  Framework framework{nb::cast<Route>(adapter.attr("route")), exchange_api_of(type), adapter};
  if (!framework.exchange || nb::cast<bool>(adapter.attr("prefers_own_allocator"))) {
    framework.empty = nb::getattr(adapter, "empty").release();
  }
  if (framework.route == Route::torch) framework.torch = new TorchAccess(adapter);
  return framework;
}

}  // namespace

const Framework& framework_of(nb::handle type) {
  static std::unordered_map<PyObject*, Framework> known;  // Guarded by the GIL.
  static const std::pair<PyObject* const, Framework>* latest = nullptr;
  if (!latest || latest->first != type.ptr()) {
    const auto found = known.find(type.ptr());
    latest = found != known.end() ? &*found : &*known.emplace(type.ptr(), describe(type)).first;
  }
  return latest->second;
}

nb::handle python_name(DType type) {
  static std::array<nb::handle, numpy_names.size()> names;
  const auto position = static_cast<std::size_t>(type);
  if (!names[position]) names[position] = interned(numpy_names[position]);
  return names[position];
}

DType dtype_from(nb::handle object) {
  // As in NumPy and PyTorch. The words "float" and "int" are the language's.
  if (object.is(nb::handle(&PyFloat_Type))) return DType::float64;
  if (object.is(nb::handle(&PyLong_Type))) return DType::int64;
  const auto text = nb::cast<std::string>(nb::str(nb::getattr(object, "__name__", object)));
  const std::string name = text.substr(text.rfind('.') + 1);
  for (std::size_t position = 0; position < numpy_names.size(); ++position) {
    const auto type = static_cast<DType>(position);
    if (name == numpy_names[position] || name == name_of(type)) return type;
  }
  fail("{} is not an element type; those are {}", text, fmt::join(numpy_names, ", "));
}

}  // namespace ricci::python
