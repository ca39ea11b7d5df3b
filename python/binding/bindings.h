#pragma once
#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace ricci::python {
namespace nb = nanobind;

/// `ricci.Error`.
[[nodiscard]] nb::handle error_type();

/// For text that may quote a user's file, whose comments need not be UTF-8.
[[nodiscard]] nb::str to_text(std::string_view bytes);

[[nodiscard]] nb::tuple to_tuple(std::span<const std::int64_t> numbers);

inline bool is_sequence(nb::handle object) { return PyList_CheckExact(object.ptr()) || PyTuple_Check(object.ptr()); }

/// A stream's address, or an object with `__cuda_stream__`.
[[nodiscard]] void* stream_from(nb::handle stream);

void bind_spec(nb::module_& module);
void bind_executor(nb::module_& module);
void bind_function(nb::module_& module);
void bind_cuda_module(nb::module_& module);
void bind_operator(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_environment(nb::module_& module);
void bind_symbolic_shapes(nb::module_& module);
void bind_explorer(nb::module_& module);
void bind_bare_launch(nb::module_& module);
void bind_xla(nb::module_& module);

}  // namespace ricci::python
