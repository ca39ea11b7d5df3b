#pragma once
// The whole C++ API.
#include "ricci/cuda_module.h"
#include "ricci/environment.h"
#include "ricci/error.h"
#include "ricci/executor.h"
#include "ricci/export.h"
#include "ricci/function.h"
#include "ricci/ops.h"
#include "ricci/profiler.h"
