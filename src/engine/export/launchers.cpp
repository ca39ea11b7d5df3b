#include "engine/export/launchers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/export/c_text.h"

namespace ricci::exporter {
namespace {

constexpr const char* cpu_runner = R"(
void* aligned_alloc(size_t, size_t);
void free(void*);

/* Cuts the grid into tasks, which OpenMP runs side by side if the file is compiled with it. Returns 0 if memory ran out. */
static int ricci_run(ricci_kernel* kernel, void* const* buffers, const long long* symbols, int64_t grid, int64_t tasks,
                     size_t scratch_bytes) {
  int done = 1;
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic) reduction(& : done) if (tasks > 1)
#else
  tasks = 1;
#endif
  for (int64_t task = 0; task < tasks; ++task) {
    void* scratch = scratch_bytes ? aligned_alloc(64, (scratch_bytes + 63) / 64 * 64) : NULL;
    if (scratch_bytes && !scratch) {
      done = 0;
    } else {
      kernel(buffers, symbols, scratch, grid * task / tasks, grid * (task + 1) / tasks);
    }
    free(scratch);
  }
  return done;
}
)";

constexpr const char* gpu_loader = R"(
static struct {
  int (*context)(void**);
  int (*describe)(int, const char**);
  int (*encode)(void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, int, int, int, int);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
} ricci_driver;
static void* ricci_driver_library;
static void* ricci_kernels[KERNELS + 1];
static int32_t* ricci_fault_word;
static const char* ricci_load_failure;

#define FIND(pointer, name) (*(void**)&(pointer) = dlsym(ricci_driver_library, name))

static const char* ricci_failure(int result) {
  const char* text = NULL;
  if (result != 0 && ricci_driver.describe(result, &text) != 0) text = "the CUDA driver failed";
  return text;
}

static void ricci_open_driver(void) {
  ricci_driver_library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!ricci_driver_library || !FIND(ricci_driver.context, "cuCtxGetCurrent") || !FIND(ricci_driver.describe, "cuGetErrorString") ||
      !FIND(ricci_driver.launch, "cuLaunchKernel") || !FIND(ricci_driver.encode, "cuTensorMapEncodeTiled"))
    ricci_driver_library = NULL;
}

/* Loads the kernels for every context, and sets their limits on every device that they can run on. */
static void ricci_load(void) {
  int (*load)(void**, const void*, void*, void*, unsigned, void*, void*, unsigned);
  int (*find)(void**, void*, const char*), (*set)(int, int, void*, int), (*count)(int*), (*relax)(int*);
  int (*allocate)(void**, size_t, unsigned);
  if (!FIND(load, "cuLibraryLoadData") || !FIND(find, "cuLibraryGetKernel") || !FIND(set, "cuKernelSetAttribute") ||
      !FIND(count, "cuDeviceGetCount") || !FIND(relax, "cuThreadExchangeStreamCaptureMode") ||
      !FIND(allocate, "cuMemHostAlloc")) {
    ricci_load_failure = "the CUDA driver is too old";
    return;
  }
  enum { DYNAMIC_SHARED_BYTES = 8, LARGE_CLUSTERS = 14, RELAXED_CAPTURE = 2, PORTABLE_AND_MAPPED = 3 };
  int mode = RELAXED_CAPTURE, devices = 0;
  void* word = NULL;
  relax(&mode);
  int result = count(&devices);
  if (!result) result = allocate(&word, sizeof *ricci_fault_word, PORTABLE_AND_MAPPED);
  for (int at = 0; at < KERNELS && !result; ++at) {
    void* library;
    result = load(&library, ricci_images[at].cubin, NULL, NULL, 0, NULL, NULL, 0);
    if (!result) result = find(&ricci_kernels[at], library, ricci_images[at].name);
    for (int device = 0; device < devices && !result; ++device) {
      if (ricci_images[at].shared_bytes > 48 << 10) set(DYNAMIC_SHARED_BYTES, ricci_images[at].shared_bytes, ricci_kernels[at], device);
      if (ricci_images[at].cluster > 8) set(LARGE_CLUSTERS, 1, ricci_kernels[at], device);
    }
  }
  relax(&mode);
  if (word) *(int32_t*)word = 0;
  __atomic_store_n(&ricci_fault_word, (int32_t*)word, __ATOMIC_RELEASE);
  ricci_load_failure = ricci_failure(result);
}

static const char* ricci_prepare(void) {
  static pthread_once_t opened = PTHREAD_ONCE_INIT, loaded = PTHREAD_ONCE_INIT;
  void* context = NULL;
  pthread_once(&opened, ricci_open_driver);
  if (!ricci_driver_library) return "there is no CUDA driver";
  if (ricci_driver.context(&context) != 0 || !context) return "no CUDA context is current on this thread";
  pthread_once(&loaded, ricci_load);
  return ricci_load_failure;
}

/* Describes a tensor to the copy engine. The map of an empty one stays blank. */
RICCI_HELPER const char* ricci_map(void* map, void* tensor, int type, int swizzle, unsigned rank, const uint64_t* shape,
                                   const uint64_t* strides, const uint32_t* box) {
  enum { FETCH_128_BYTES = 2 };
  static const uint32_t every_element[] = {1, 1, 1, 1, 1};
  for (unsigned axis = 0; axis < rank; ++axis)
    if (shape[axis] == 0) return NULL;
  return ricci_failure(ricci_driver.encode(map, type, rank, tensor, shape, strides, box, every_element, 0, swizzle, FETCH_128_BYTES, 0));
}

RICCI_HELPER const char* ricci_launch(int at, int64_t grid, unsigned threads, void** parameters, void* stream) {
  if (grid > INT32_MAX) return "the sizes need more blocks than a GPU can launch";
  if (grid <= 0) return NULL;
  return ricci_failure(
      ricci_driver.launch(ricci_kernels[at], (unsigned)grid, 1, 1, threads, 1, 1, ricci_images[at].shared_bytes, stream, parameters, NULL));
}
)";

/// The address of each buffer outside shared memory, or of its value.
std::vector<std::string> buffer_addresses(const Plan& plan, const Kernel& kernel) {
  std::vector<std::string> addresses;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.space == Space::shared) continue;
    const Storage& storage = plan.storage[buffer.storage];
    if (storage.kind == Storage::Kind::argument) {
      const char* prefix = buffer.space == Space::parameter ? "(void*)&" : "(void*)";
      addresses.push_back(prefix + variable_of(plan.arguments[storage.argument]));
    } else if (storage.kind == Storage::Kind::workspace) {
      addresses.push_back(fmt::format("(char*)workspace + ({})", c_expression(storage.offset)));
    } else {
      addresses.emplace_back(plan.target.is_gpu() ? "ricci_fault_word" : "&status");
    }
  }
  return addresses;
}

/// Declares `buffers` and `symbols`. Each has a spare element, since C has no empty arrays.
std::string parameter_arrays(const Plan& plan, const Kernel& kernel) {
  std::string text = "    void* buffers[] = {";
  for (const std::string& address : buffer_addresses(plan, kernel)) text += address + ", ";
  text += "NULL};\n    long long symbols[] = {";
  for (const Index& symbol : kernel.symbols) text += c_expression(symbol) + ", ";
  return text + "0};\n";
}

/// Declares and fills `map_0` and so on, from `buffers`.
std::string tensor_maps(const Kernel& kernel) {
  const auto listed = [](const std::vector<Index>& numbers) {
    std::string text;
    for (const Index& number : numbers) text += c_expression(number) + ", ";
    return "(const uint64_t[]){" + text + "0}";
  };
  std::string text;
  for (int at = 0; const TensorMap& given : kernel.tensor_maps) {
    const DType type = kernel.buffers[given.buffer].dtype;
    const TensorMap map = for_driver(given, type);
    const MapLayout modes{.element_bytes = bytes_of(type), .swizzle = map.swizzle};
    const auto position = std::ranges::count_if(std::span(kernel.buffers).first(map.buffer),
                                                [](const Buffer& buffer) { return buffer.space != Space::shared; });
    text += fmt::format(
        "    uint64_t map_{0}[16] __attribute__((aligned(128))) = {{0}};\n"
        "    failure = ricci_map(map_{0}, buffers[{1}], {2}, {3}, {4}, {5}, {6}, (const uint32_t[]){{{7}}});\n"
        "    if (failure) return failure;\n",
        at++, position, std::to_underlying(modes.data_type()), std::to_underlying(modes.swizzle_mode()), map.box.size(),
        listed(map.shape), listed(map.strides), fmt::join(map.box, ", "));
  }
  return text;
}

/// The kernels' source, under the flags that Ricci would compile it with.
std::string with_flags(const std::string& source, const std::vector<std::string>& features,
                       const std::vector<std::string>& optimizations) {
  std::string clang = "#pragma STDC FP_CONTRACT OFF\n";
  std::string gcc =
      fmt::format("#pragma GCC push_options\n#pragma GCC optimize(\"{}\")\n", fmt::join(optimizations, "\", \""));
  if (!features.empty()) {
    clang += fmt::format("#pragma clang attribute push(__attribute__((target(\"{}\"))), apply_to = function)\n",
                         fmt::join(features, ","));
    gcc += fmt::format("#pragma GCC target(\"{}\")\n", fmt::join(features, ","));
  }
  return fmt::format(
      "#pragma GCC diagnostic ignored \"-Wpsabi\"\n#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
      "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n#ifdef __clang__\n{}#else\n{}#endif\n\n{}\n"
      "#ifdef __clang__\n{}#else\n#pragma GCC pop_options\n#endif\n",
      clang, gcc, source, features.empty() ? "" : "#pragma clang attribute pop\n");
}

}  // namespace

std::string variable_of(const Argument& argument) { return (argument.result ? "out_" : "in_") + argument.name; }

Launcher cpu_launcher(const Executor& executor) {
  const Routine& routine = executor.state().routine;
  const Plan& plan = routine.outline;
  Launcher launcher{"\ntypedef void ricci_kernel(void* const*, const long long*, void*, long long, long long);\n"};
  std::vector<std::string> features;
  std::vector<std::string> optimizations;
  for (const std::string& flag : compiler_flags(plan.target)) {
    if (flag.starts_with("-m")) features.push_back(flag.substr(2));
    if (flag.starts_with("-f") || flag.starts_with("-O")) optimizations.push_back(flag);
  }
  for (const std::string& feature : features) {
    if (!feature.starts_with("avx")) continue;  // The others come with these.
    launcher.statements +=
        fmt::format("  if (!__builtin_cpu_supports(\"{0}\")) return \"this processor lacks {0}\";\n", feature);
  }
  launcher.statements += "  int32_t status = 0;\n";
  for (std::size_t at = 0; at < plan.kernels.size(); ++at) {
    const Kernel& kernel = plan.kernels[at];
    constexpr int most_tasks = 256;
    launcher.definitions += fmt::format("static ricci_kernel {};\n", kernel.name);
    launcher.statements += fmt::format(
        "  {{\n{}    const int64_t grid = ricci_max(0, {});\n"
        "    const int64_t tasks = grid < {} ? 1 : ricci_min(grid, {});\n"
        "    if (!ricci_run({}, buffers, symbols, grid, tasks, {})) return \"out of memory\";\n  }}\n",
        parameter_arrays(plan, kernel), c_expression(kernel.block.extent()), least_shared_grid(routine.block_work[at]),
        most_tasks, kernel.name, kernel.shared_bytes);
  }
  launcher.definitions += with_flags(executor.source(), features, optimizations) + cpu_runner;
  launcher.statements += "  return ricci_faults[status];\n";
  return launcher;
}

Launcher gpu_launcher(const Executor& executor, const std::string& name) {
  const Routine& routine = executor.state().routine;
  const Plan& plan = routine.outline;
  Launcher launcher{"\n#include <dlfcn.h>\n#include <pthread.h>\n",
                    "  const char* failure = ricci_prepare();\n  if (failure) return failure;\n"};
  std::string images;
  for (std::size_t at = 0; at < plan.kernels.size(); ++at) {
    const Kernel& kernel = plan.kernels[at];
    launcher.definitions +=
        fmt::format("\nstatic const unsigned char cubin_{}[] __attribute__((aligned(16))) = {{{}\n}};\n", at,
                    c_bytes(routine.kernels[at]->image()));
    images += fmt::format("  {{cubin_{}, {}, {}, {}}},\n", at, c_string(kernel.name), kernel.shared_bytes,
                          kernel.cluster_size);

    std::string parameters;
    for (int position = 0; const Buffer& buffer : kernel.buffers) {
      if (buffer.space == Space::shared) continue;
      parameters += fmt::format("{}buffers[{}], ", buffer.space == Space::parameter ? "" : "&", position++);
    }
    launcher.statements += fmt::format("  {{\n{}{}    void* parameters[] = {{{}", parameter_arrays(plan, kernel),
                                       tensor_maps(kernel), parameters);
    for (std::size_t symbol = 0; symbol < kernel.symbols.size(); ++symbol)
      launcher.statements += fmt::format("&symbols[{}], ", symbol);
    for (std::size_t map = 0; map < kernel.tensor_maps.size(); ++map)
      launcher.statements += fmt::format("map_{}, ", map);
    launcher.statements += fmt::format(
        "&symbols[{}]}};\n    if ((failure = ricci_launch({}, {}, {}, parameters, stream))) return failure;\n  }}\n",
        kernel.symbols.size(), at, c_expression(kernel.block.extent()), kernel.launched_threads());
  }
  launcher.definitions += fmt::format(R"(
enum {{ KERNELS = {} }};
static const struct {{
  const unsigned char* cubin;
  const char* name;
  int shared_bytes, cluster;
}} ricci_images[] = {{
{}  {{NULL, NULL, 0, 0}},
}};
{}
const char* {}_status(void) {{
  int32_t* word = __atomic_load_n(&ricci_fault_word, __ATOMIC_ACQUIRE);
  return word ? ricci_faults[__atomic_exchange_n(word, 0, __ATOMIC_RELAXED)] : NULL;
}}
)",
                                      plan.kernels.size(), images, gpu_loader, name);
  launcher.statements += "  return NULL;\n";
  return launcher;
}

}  // namespace ricci::exporter
