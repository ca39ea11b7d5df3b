#include "operator_call.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "bindings.h"
#include "dispatch/operands.h"
#include "engine/device.h"
#include "engine/layout.h"

namespace ricci::python {
namespace {

using Kind = Formal::Kind;

thread_local OperatorCall* innermost = nullptr;

nb::object item_of(nb::handle object, std::size_t position) {
  return is_sequence(object) ? nb::object(object[position]) : nb::borrow(object);
}

}  // namespace

OperatorCall::OperatorCall(const Schema& schema, nb::handle positional, nb::handle keywords, Call::Purpose purpose)
    : schema_(schema), call_(purpose), objects_(schema.formals.size()), operands_(schema.formals.size()) {
  const std::size_t count = PyTuple_Size(positional.ptr());
  if (count > objects_.size()) fail("{} takes {} operands, but was given {}", schema.text, objects_.size(), count);
  for (std::size_t at = 0; at < count; ++at) objects_[at] = PyTuple_GetItem(positional.ptr(), at);
  PyObject* name = nullptr;
  PyObject* object = nullptr;
  for (Py_ssize_t place = 0; keywords && PyDict_Next(keywords.ptr(), &place, &name, &object);)
    take_keyword(name, object);

  for (std::size_t at = 0; at < objects_.size(); ++at)
    if (objects_[at] && !objects_[at].is_none()) operands_[at] = view(schema.formals[at], objects_[at]);
  if (!call_.tracer())
    outputs_ = call_.view_all(out_, purpose == Call::Purpose::run ? Call::Access::write : Call::Access::read, {});
  handle_.stream = stream_ ? stream_from(stream_) : call_.stream();
  if (workspace_ && !call_.tracer()) {
    const DLTensor* workspace = call_.view(workspace_, Call::Access::write, "workspace").tensor();
    if (workspace == nullptr) fail("{}: the workspace must be a tensor", schema.name);
    const Spec spec = normalized(spec_of(*workspace, "workspace"), "workspace");
    const DLDevice device = schema.describe(FilledOperands(schema, operands()).all(), outputs_).device;
    if (!spec.strides.empty() || !is_same_device(device_of(*workspace, "workspace"), device))
      fail("{}: the workspace must be contiguous and on {}", schema.name, to_string(device));
    handle_.workspace = first_element(*workspace);
    handle_.workspace_bytes = range_of(spec).size();
  }
  outer_ = std::exchange(innermost, this);
}

OperatorCall::~OperatorCall() { innermost = outer_; }

OperatorCall* OperatorCall::current() { return innermost; }

void OperatorCall::take_keyword(nb::handle name, nb::handle object) {
  const auto word = nb::cast<std::string_view>(name);
  const nb::handle given = object.is_none() ? nb::handle() : object;
  if (word == "out") {
    out_ = object;
  } else if (word == "stream") {
    stream_ = given;
  } else if (word == "workspace") {
    workspace_ = given;
  } else if (word == "implementation") {
    if (given && !nb::try_cast(object, handle_.implementation)) fail("implementation must be a name");
  } else {
    const std::size_t position = std::ranges::find(schema_.formals, word, &Formal::name) - schema_.formals.begin();
    if (position == objects_.size()) fail("{} has no operand called {}", schema_.text, word);
    if (objects_[position]) fail("{}: {} is given twice", schema_.name, word);
    objects_[position] = object;
  }
}

Operand OperatorCall::view(const Formal& formal, nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (formal.kind == Kind::dtype) return dtype_from(object);
  if (formal.kind == Kind::list && is_sequence(object)) return call_.view_all(object, Call::Access::read, {});
  if (Operand::Pair pair; formal.kind == Kind::pair && nb::try_cast(object, pair)) return pair;
  if (std::string_view word; formal.kind == Kind::choice && nb::try_cast(object, word)) return word;
  return call_.view(object, formal.kind == Kind::updated ? Call::Access::write : Call::Access::read, formal.name);
}

nb::list OperatorCall::objects() const {
  nb::list all;
  for (const nb::handle object : objects_) all.append(object ? object : nb::handle(Py_None));
  return all;
}

nb::object OperatorCall::input_object(std::size_t position, const Operand& operand) const {
  const auto object_for = [&](const Value& value, std::size_t item) {
    const bool is_own = value.tensor() == values_in(operands_[position])[item].tensor();
    return is_own ? item_of(objects_[position], item) : wrapped(*value.tensor());
  };
  if (operand.tensor()) return object_for(*operand.value(), 0);
  if (!operand.list()) return to_python(operand);
  nb::list items;
  for (const Value& item : *operand.list()) items.append(object_for(item, items.size()));
  return items;
}

nb::object OperatorCall::output_object(std::size_t position, const DLTensor& tensor) {
  if (position < allocated_.size() && allocated_[position] == tensor.data) return item_of(call_.results(), position);
  const DLTensor* given = position < outputs_.size() ? outputs_[position].tensor() : nullptr;
  return given && given->data == tensor.data ? item_of(out_, position) : wrapped(tensor);
}

nb::object OperatorCall::wrapped(const DLTensor& tensor) const {
  const std::vector<std::size_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  // NumPy takes no bfloat16 through DLPack, so the bits go as integers.
  const bool is_bfloat16 = tensor.dtype.code == kDLBfloat;
  const nb::dlpack::dtype type{is_bfloat16 ? std::uint8_t{kDLInt} : tensor.dtype.code, tensor.dtype.bits, 1};
  const nb::ndarray<nb::array_api> view(first_element(tensor), shape.size(), shape.data(), nb::handle(), tensor.strides,
                                        type, tensor.device.device_type, tensor.device.device_id);
  return nb::module_::import_("ricci._operator")
      .attr("tensor_like")(objects(), nb::cast(view, nb::rv_policy::reference), is_bfloat16);
}

nb::object to_python(const Operand& operand) {
  if (operand.word()) return nb::cast(*operand.word());
  if (operand.dtype()) return nb::borrow(python_name(*operand.dtype()));
  if (operand.pair()) return to_tuple(*operand.pair());
  const Value* value = operand.value();
  if (value == nullptr) return nb::none();
  if (value->real()) return nb::float_(*value->real());
  return value->integer() ? nb::cast(*value->integer()) : nb::cast(*value->natural());
}

}  // namespace ricci::python
