#include "ricci/profiler.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace ricci::python {

void bind_profiler(nb::module_& module) {
  nb::class_<LayerTime>(module, "LayerTime", "The host's time in one layer. Self time leaves out the layers it calls.")
      .def_ro("layer", &LayerTime::layer)
      .def_ro("count", &LayerTime::count)
      .def_ro("inclusive_seconds", &LayerTime::inclusive_seconds)
      .def_ro("self_seconds", &LayerTime::self_seconds)
      .def_ro("median_inclusive_seconds", &LayerTime::median_inclusive_seconds)
      .def_ro("median_self_seconds", &LayerTime::median_self_seconds);
  module.def("start_profiler", start_profiler);
  module.def("stop_profiler", [] {
    HostProfile profile = stop_profiler();
    return std::pair(std::move(profile.layers), profile.overhead_seconds);
  });
}

}  // namespace ricci::python
