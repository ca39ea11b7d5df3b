#include "call.h"

#include <nanobind/stl/string.h>

#include <functional>
#include <numeric>

#include "base/error.h"
#include "bindings.h"
#include "runtime/pages.h"
#include "torch.h"

namespace ricci::python {
namespace {

/// The contents of NumPy's `__array_struct__` capsule.
struct ArrayInterface {
  static constexpr int native_byte_order = 0x200;
  static constexpr int writable = 0x400;

  int two;
  int rank;
  char kind;
  int item_bytes;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* byte_strides;
  void* data;
};

void check(int status) {
  if (status != 0) nb::raise_python_error();
}

Value integer_value(nb::handle number, std::string_view name) {
  if (std::int64_t value = 0; nb::try_cast(number, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(number, value)) return value;
  fail("{} does not fit in 64 bits", name);
}

std::uint8_t type_code(const ArrayInterface& array, nb::handle object, std::string_view name) {
  if (array.flags & ArrayInterface::native_byte_order) {
    if (array.kind == 'f' && array.item_bytes > 1) return kDLFloat;
    if (array.kind == 'i') return kDLInt;
    if (array.kind == 'u') return kDLUInt;
    if (array.kind == 'b') return kDLBool;
    if (nb::getattr(object.attr("dtype").attr("type"), "__name__").equal(python_name(DType::bfloat16)))
      return kDLBfloat;
  }
  fail("{} has elements of type {}, which Ricci lacks; convert it with astype()", name,
       nb::str(nb::getattr(object, "dtype")).c_str());
}

/// What is written to a copy never reaches the caller's tensor.
bool is_writable(const DLManagedTensorVersioned& tensor) {
  return (tensor.flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
}

nb::object allocate_exchanged(const DLPackExchangeAPI& exchange, DLTensor wanted) {
  std::string problem;
  const auto note = [](void* text, const char*, const char* message) { *static_cast<std::string*>(text) = message; };
  DLManagedTensorVersioned* tensor = nullptr;
  if (exchange.managed_tensor_allocator(&wanted, &tensor, &problem, note) != 0) {
    fail("a result could not be allocated: {}", problem);
  }
  void* object = nullptr;
  check(exchange.managed_tensor_to_py_object_no_sync(tensor, &object));
  return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace

Call::~Call() {
  for (DLManagedTensorVersioned* tensor : managed_) {
    if (tensor->deleter) tensor->deleter(tensor);
  }
}

bool Call::needs_tracing(nb::handle object, const Framework& framework) {
  if (!framework.torch) return framework.route == Route::traced;
  if (!may_be_watched_) may_be_watched_ = framework.torch->may_be_watching();
  return framework.torch->requires_grad(object) ||
         (*may_be_watched_ && framework.adapter.attr("is_watched")(object).is(Py_True));
}

Value Call::view(nb::handle object, Access access, std::string_view name) {
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (PyLong_CheckExact(object.ptr())) return integer_value(object, name);

  const Framework& framework = framework_of(object.type());
  if (framework.route == Route::spec) return nb::cast<const Spec&>(object);
  if (framework.route == Route::number) return view(framework.adapter.attr("item")(object), access, name);
  if (framework.route == Route::none) {
    fail("{} must be a tensor or a number, but is a {}", name, nb::inst_name(object).c_str());
  }
  const bool is_traced = purpose_ == Purpose::run && needs_tracing(object, framework);
  if (access == Access::write && (is_traced || framework.route == Route::traced))
    fail("{} cannot be written: {}", name, nb::str(nb::getattr(framework.adapter, "why_read_only")).c_str());
  if (is_traced) {
    tracer_ = &framework;
    return {};
  }
  if (framework.route == Route::traced) {
    const nb::object spec = framework.adapter.attr("abstract")(object);
    if (!spec.is_none()) return nb::cast<const Spec&>(kept_.emplace_back(spec));
  }

  if (framework.torch) {
    if (framework.torch->is_negated_lazily(object))
      fail("{} is negated lazily, so its memory does not hold its values; call resolve_neg() on it", name);
    if (access == Access::write) framework.torch->note_write(object);
  }

  const bool leads = has_only_numbers_;
  if (leads) {
    leader_ = &framework;
    first_tensor_ = object;
  }
  const DLTensor* tensor = nullptr;
  try {
    tensor = &view_tensor(object, framework, name);
  } catch (nb::python_error& error) {
    const std::string reason = nb::str(error.value()).c_str();  // PyTorch's goes on with a backtrace.
    nb::raise_from(error, error_type().ptr(), "%s cannot be shared with Ricci: %s", std::string(name).c_str(),
                   reason.substr(0, reason.find('\n')).c_str());
  }
  if (leads) has_only_numbers_ = access == Access::read && tensor->ndim == 0 && tensor->device.device_type == kDLCPU;
  if (access == Access::write && !is_writable_) fail("{} is read-only, so it cannot be written", name);
  return *tensor;
}

std::span<const Value> Call::view_all(nb::handle objects, Access access, std::span<const std::string> names) {
  if (objects.is_none()) return {};
  if (PyList_CheckExact(objects.ptr())) objects = kept_.emplace_back(nb::tuple(objects));
  const bool is_tuple = PyTuple_Check(objects.ptr());
  const std::size_t count = is_tuple ? PyTuple_Size(objects.ptr()) : 1;
  auto* values = make<Value>(count);
  for (std::size_t i = 0; i < count; ++i) {
    const nb::handle object = is_tuple ? PyTuple_GetItem(objects.ptr(), i) : objects;
    const std::string_view unnamed = access == Access::write ? "out" : "an argument";
    values[i] = view(object, access, i < names.size() ? std::string_view(names[i]) : unnamed);
  }
  return {values, count};
}

const DLTensor& Call::view_tensor(nb::handle object, const Framework& framework, std::string_view name) {
  is_writable_ = true;
  if (framework.route == Route::numpy) return view_numpy(object, name);
  // Only `__dlpack__` makes the leader's stream wait for another framework's.
  if (framework.exchange && framework.exchange == leader_->exchange) return view_exchanged(object, framework);
  return view_capsule(object, framework);
}

const DLTensor& Call::view_numpy(nb::handle array, std::string_view name) {
  static const nb::handle array_struct = interned("__array_struct__");
  const nb::object capsule = nb::getattr(array, array_struct);
  const auto& view = *static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  auto* shape = make<std::int64_t>(2 * static_cast<std::size_t>(view.rank));
  std::int64_t* strides = shape + view.rank;
  const DLDataType type{type_code(view, array, name), static_cast<std::uint8_t>(8 * view.item_bytes), 1};
  for (int axis = 0; axis < view.rank; ++axis) {
    shape[axis] = view.shape[axis];
    strides[axis] = view.byte_strides[axis] / view.item_bytes;
    if (shape[axis] > 1 && strides[axis] * view.item_bytes != view.byte_strides[axis]) {
      fail("{} has a stride of {} bytes, which is no whole number of elements; copy it", name, view.byte_strides[axis]);
    }
  }
  is_writable_ = view.flags & ArrayInterface::writable;
  return *make<DLTensor>() = {view.data, {kDLCPU, 0}, view.rank, type, shape, strides, 0};
}

const DLTensor& Call::view_exchanged(nb::handle object, const Framework& framework) {
  const DLPackExchangeAPI& exchange = *framework.exchange;
  const DLTensor* tensor = nullptr;
  if (framework.route == Route::torch) {  // PyTorch has no read-only tensors, so the view without flags will do.
    auto* borrowed = make<DLTensor>();
    check(exchange.dltensor_from_py_object_no_sync(object.ptr(), borrowed));
    tensor = borrowed;
  } else {
    DLManagedTensorVersioned* managed = nullptr;
    check(exchange.managed_tensor_from_py_object_no_sync(object.ptr(), &managed));
    tensor = &with_signed_strides(managed_.emplace_back(managed)->dl_tensor);
    is_writable_ = is_writable(*managed);
  }
  if (object.is(first_tensor_) && tensor->device.device_type != kDLCPU) {
    check(exchange.current_work_stream(tensor->device.device_type, tensor->device.device_id, &stream_));
  }
  return *tensor;
}

const DLTensor& Call::view_capsule(nb::handle object, const Framework& framework) {
  static const nb::handle stream_of = interned("stream");
  static const nb::handle exported = interned("export");
  if (object.is(first_tensor_)) stream_ = PyLong_AsVoidPtr(framework.adapter.attr(stream_of)(object).ptr());
  const nb::object stream = nb::steal(PyLong_FromVoidPtr(stream_));
  // The capsule is left unconsumed, so it frees its tensor when it goes.
  PyObject* capsule = kept_.emplace_back(framework.adapter.attr(exported)(object, stream)).ptr();
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    return with_signed_strides(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor);
  }
  const auto* managed = static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (!managed) nb::raise_python_error();
  is_writable_ = is_writable(*managed);
  return with_signed_strides(managed->dl_tensor);
}

/// CuPy divides a negative stride by the element's size as if it were unsigned. It is still right modulo 2^64 bytes.
const DLTensor& Call::with_signed_strides(DLTensor tensor) {
  const std::int64_t bytes = tensor.dtype.bits / 8;
  if (tensor.strides && bytes > 1) {
    auto* strides = make<std::int64_t>(tensor.ndim);
    for (int axis = 0; axis < tensor.ndim; ++axis)
      strides[axis] = static_cast<std::int64_t>(static_cast<std::uint64_t>(tensor.strides[axis]) * bytes) / bytes;
    tensor.strides = strides;
  }
  return *make<DLTensor>() = tensor;
}

void Call::choose_leader_for_numbers(DLDevice results_device) {
  if (results_device.device_type != kDLCPU && !(leader_ && leader_->torch))
    fail("the results belong on a GPU, but no argument is a tensor there; pass them as out=");
  if (leader_) return;
  leader_ = &framework_of(nb::module_::import_("numpy").attr("ndarray"));
  first_tensor_ = nb::none();
}

void* Call::allocate(const DLTensor& wanted) {
  const nb::gil_scoped_acquire locked;
  if (has_only_numbers_) choose_leader_for_numbers(wanted.device);
  if (leader_->empty) {
    const nb::tuple shape = to_tuple({wanted.shape, static_cast<std::size_t>(wanted.ndim)});
    nb::object result = leader_->torch ? leader_->torch->empty(wanted, shape) : nb::object();
    if (!result.is_valid()) result = leader_->empty(first_tensor_, shape, python_name(*from_dlpack(wanted.dtype)));
    results_.push_back(std::move(result));
  } else {
    results_.push_back(allocate_exchanged(*leader_->exchange, wanted));
  }
  const DLTensor& tensor = view_tensor(results_.back(), framework_of(results_.back().type()), "a result");
  std::byte* const data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  if (wanted.device.device_type == kDLCPU) {
    prefer_huge_pages(data, std::reduce(wanted.shape, wanted.shape + wanted.ndim, std::int64_t{wanted.dtype.bits / 8},
                                        std::multiplies()));
  }
  return data;
}

nb::object Call::results() {
  if (results_.size() == 1) return results_.front();
  nb::list all;
  for (const nb::object& result : results_) all.append(result);
  return nb::tuple(all);
}

}  // namespace ricci::python
