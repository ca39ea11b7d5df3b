#include "ricci/environment.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace ricci::python {

void bind_environment(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<TuningRecord>(module, "TuningRecord", "The winner of one tuning run.")
      .def_ro("name", &TuningRecord::name)
      .def_ro("arguments", &TuningRecord::arguments)
      .def_ro("device", &TuningRecord::device)
      .def_ro("choice", &TuningRecord::choice, "A schedule, or the name of an operator's implementation.")
      .def_ro("seconds", &TuningRecord::seconds)
      .def_ro("date", &TuningRecord::date, "In UTC.");

  module.def("gpu_count", gpu_count, "0 where there is no CUDA driver.");
  module.def("set_nvrtc_path", set_nvrtc_path, "library"_a,
             "Names the NVRTC library to load in place of the system's.");
  module.def("cache_folder", cache_folder, "The folder of the binaries and the tuning database.");
  module.def("clear_binary_cache", clear_binary_cache, "Deletes the cached binaries. Tuning results stay.");
  module.def("tuning_records", tuning_records, "Everything in the tuning database.");
  module.def("export_tuning", export_tuning, "file"_a, "Copies the records into another database; returns how many.");
  module.def("merge_tuning", merge_tuning, "file"_a, "Takes in another database's records; returns how many.");
  module.def("prune_tuning", prune_tuning, "days"_a, "name"_a = "",
             "Deletes the records older than this; returns how many.");
}

}  // namespace ricci::python
