#include "dispatch/raw/module.h"

#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/error.h"
#include "dispatch/raw/includes.h"
#include "dispatch/raw/signature.h"
#include "ricci/environment.h"
#include "runtime/binary_cache.h"

namespace ricci {
namespace {

std::optional<std::string> cache_key(const CudaSource& source, int sm) {
  const std::optional<std::string> headers = headers_key(source);
  if (!headers) return std::nullopt;
  // Ranges are formatted with quotes and escapes, so no two lists give one text.
  return fmt::format("module\nsm_{}\nNVRTC {}\n{}\n{}\n{}\n{}", sm, nvrtc_version(), source.options, source.expressions,
                     *headers, source.text);
}

Cubin obtain_cubin(const CudaSource& source, int sm, bool& was_cached) {
  const std::optional<std::string> key = cache_key(source, sm);
  std::optional<std::vector<std::string>> parts = key ? load_cached(*key) : std::nullopt;
  was_cached = parts && parts->size() == 2 + source.expressions.size();
  if (was_cached) return {std::move(parts->at(0)), std::move(parts->at(1)), {parts->begin() + 2, parts->end()}};

  Cubin cubin = compile_cuda(source, sm);
  if (key && key == cache_key(source, sm)) {  // A header may have been saved meanwhile.
    parts = {cubin.image, cubin.log};
    parts->append_range(cubin.symbols);
    store_cached(*key, *parts);
  }
  return cubin;
}

template <typename Record>
Record record_at(std::string_view image, std::size_t offset) {
  Record record{};
  image.copy(reinterpret_cast<char*>(&record), sizeof record, offset);
  return record;
}

/// The symbols of the user's kernels in a cubin.
std::vector<std::string> kernels_in(const std::string& image) {
  constexpr unsigned char entry_flag = 0x10;
  const auto header = record_at<Elf64_Ehdr>(image, 0);
  const auto section = [&](std::size_t number) {
    return record_at<Elf64_Shdr>(image, header.e_shoff + number * header.e_shentsize);
  };
  std::vector<std::string> kernels;
  for (std::size_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr table = section(number);
    for (std::size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = record_at<Elf64_Sym>(image, table.sh_offset + at);
      const std::string_view name = &image.at(section(table.sh_link).sh_offset + symbol.st_name);
      if ((symbol.st_other & entry_flag) && !name.contains("ricci_probe")) kernels.emplace_back(name);
    }
  }
  return kernels;
}

void add_export(CudaSource& source, const std::string& name) {
  if (name.empty() || name.contains('\0')) fail("\"{}\" is not the name of a kernel", name.c_str());
  source.expressions.push_back(name);
  source.expressions.push_back(probe_of(name.starts_with('&') ? name.substr(1) : name));
}

/// The symbols of a kernel and of its probe. One that is not exported is probed in a compile of its own.
std::pair<std::string, std::string> find_kernel(CudaModule::State& module, const std::string& name) {
  const Cubin& cubin = module.build_for(module.target.sm).cubin;
  const std::vector<std::string>& expressions = module.source.expressions;
  if (const auto found = std::ranges::find(expressions, name); found != expressions.end()) {
    const auto symbols = cubin.symbols.begin() + (found - expressions.begin());
    return {symbols[0], symbols[1]};
  }
  std::vector<std::string> kernels = kernels_in(cubin.image);
  try {
    CudaSource probed = module.source;
    add_export(probed, name);
    bool was_cached = false;
    const std::vector<std::string> symbols = obtain_cubin(probed, module.target.sm, was_cached).symbols;
    if (std::ranges::contains(kernels, symbols.end()[-2])) return {symbols.end()[-2], symbols.back()};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rest of the source compiles, so the name is at fault.
  }
  std::ranges::transform(kernels, kernels.begin(), demangled);
  fail(
      "the module has no kernel called {}; it has {}. List a template's instances in exports, and give a kernel in a "
      "namespace its full name",
      name, kernels.empty() ? "none" : fmt::format("{}", fmt::join(kernels, ", ")));
}

Target target_of(const std::string& name) {
  if (name.empty() || name == "cuda") {
    if (gpu_count() == 0) fail(R"(there is no GPU to compile for: name a target, such as "cuda:sm_90")");
    return current_gpu().target;
  }
  Target target = parse_target(name);
  if (!target.is_gpu()) fail(R"(a CUDA module cannot be compiled for {}: name a target such as "cuda:sm_90")", name);
  return target;
}

}  // namespace

CudaModule::State::Build::Build(const CudaSource& source, int sm)
    : cubin(obtain_cubin(source, sm, was_cached)), code(cubin.image) {}

const CudaModule::State::Build& CudaModule::State::build_for(int sm) {
  const std::scoped_lock lock(mutex);
  return builds.try_emplace(sm, source, sm).first->second;
}

CudaModule::CudaModule(std::string_view source, const std::vector<std::string>& options,
                       const std::vector<std::string>& exports, const std::string& target)
    : state_(std::make_shared<State>()) {
  if (source.contains('\0')) fail("the CUDA source has a NUL byte: is it UTF-16? Save it as UTF-8");
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
  state_->target = target_of(target);
  state_->is_target_named = !target.empty() && target != "cuda";
  CudaSource& whole = state_->source;
  whole = {.text = std::string(source).append(probe_source), .options = options};
  std::ranges::copy(toolkit_options(), std::back_inserter(whole.options));
  for (const std::string& name : exports) add_export(whole, name);
  static_cast<void>(cubin());
}

CudaKernel CudaModule::get_kernel(const std::string& name, std::optional<std::string_view> signature) const {
  const auto [symbol, probe] = find_kernel(*state_, name);
  const std::shared_ptr<CudaKernel::State> kernel(
      new CudaKernel::State{state_, name, symbol, parameters_from_probe(probe)});
  if (signature) apply_signature(*signature, name, kernel->parameters);
  for (const CudaParameter& parameter : kernel->parameters)
    kernel->specs.push_back({.dtype = parameter.dtype.value_or(DType::uint8), .by_value = true});
  return CudaKernel(kernel);
}

const std::string& CudaModule::log() const { return state_->build_for(state_->target.sm).cubin.log; }
const std::string& CudaModule::cubin() const { return state_->build_for(state_->target.sm).cubin.image; }
bool CudaModule::was_cached() const { return state_->build_for(state_->target.sm).was_cached; }

}  // namespace ricci
