"""Ricci turns a tensor operator's formula into a fast GPU or CPU kernel.

ops = ricci.define("def total(float(N) X) -> (S) { S() +=! X(i) }")
ops.total(numpy.ones(3, "float32"))
"""

import sys
from pathlib import Path

from ricci import ops
from ricci._core import (
    CudaKernel,
    CudaModule,
    Error,
    Executor,
    KernelInfo,
    Profile,
    Spec,
    TuneProgress,
    TuningRecord,
    cache_folder,
    clear_binary_cache,
    export_tuning,
    gpu_count,
    merge_tuning,
    prune_tuning,
    set_nvrtc_path,
    synchronize,
    tuning_records,
)
from ricci._core import version as __version__
from ricci._einsum import einsum
from ricci._function import Function, Module, define, load
from ricci._operator import Operator
from ricci._profiler import Profiler

__all__ = [
    "CudaKernel",
    "CudaModule",
    "Error",
    "Executor",
    "Function",
    "KernelInfo",
    "Module",
    "Operator",
    "Profile",
    "Profiler",
    "Spec",
    "TuneProgress",
    "TuningRecord",
    "__version__",
    "cache_folder",
    "clear_binary_cache",
    "define",
    "einsum",
    "export_tuning",
    "gpu_count",
    "load",
    "merge_tuning",
    "ops",
    "prune_tuning",
    "set_nvrtc_path",
    "synchronize",
    "tuning_records",
]

Error.__module__ = "ricci"

# `ricci[cuda]` brings NVRTC in a wheel, where the system's loader would not look for it.
for _folder in reversed(sys.path):
    if (_library := Path(_folder, "nvidia/cu13/lib/libnvrtc.so.13")).is_absolute() and _library.exists():
        set_nvrtc_path(_library)
