#include "engine/tuning/requests.h"

#include <nlohmann/json.hpp>

#include "ricci/environment.h"
#include "ricci/error.h"

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DLDevice, device_type, device_id)

namespace ricci {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelUsage, registers, spilled_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelSource, name, text)

// CBOR carries any bytes in a string, so code needs no escaping.
static void to_json(Json& json, const SharedKernel& kernel) {
  json = Json::array({kernel->name(), kernel->image(), kernel->usage()});
}
static void from_json(const Json& json, SharedKernel& kernel) {
  kernel = std::make_shared<CompiledKernel>(json.at(0).get<std::string>(), json.at(1).get<std::string>(),
                                            json.at(2).get<KernelUsage>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, kind, number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MapLayout, rank, element_bytes, swizzle, shape, strides, box)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MapParameter, tensor, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, kernel, grid, threads, cluster, shared_bytes, tasks, parameters, symbols, maps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Steps, list, workspace_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, relative_error, unequal_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Region, role, name, dtype, begin, end, first)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialLayout, regions, bytes, tolerance)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, rejection, kernel_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, failure, trials, kernels)

namespace {

std::string encode(const Json& json) {
  std::string message;
  Json::to_cbor(json, message);
  return message;
}

}  // namespace

std::string start_request(DLDevice device) {
  const std::string nvrtc = device.device_type == kDLCUDA ? nvrtc_location() : "";
  return encode({{"do", "start"}, {"device", device}, {"nvrtc", nvrtc}});
}

std::string compile_request(const KernelSource& source, const Target& target) {
  return encode({{"do", "compile"}, {"source", source}, {"target", target.name}, {"nvrtc", nvrtc_location().string()}});
}

std::string load_request(DLDevice device, const TrialLayout& layout) {
  return encode({{"do", "load"}, {"device", device}, {"layout", layout}});
}

std::string trial_request(const Steps& steps, double best_seconds) {
  return encode({{"do", "try"}, {"steps", steps}, {"seconds", best_seconds}});
}

std::string race_request(std::span<const Steps> finalists, int runs, double seconds) {
  return encode(
      {{"do", "race"}, {"steps", std::vector(std::from_range, finalists)}, {"runs", runs}, {"seconds", seconds}});
}

Reply read_reply(std::string_view message) { return Json::from_cbor(message).get<Reply>(); }

std::string Server::answer(std::string_view message) {
  const Json request = Json::from_cbor(message);
  const auto action = request.at("do").get<std::string>();
  Reply reply;
  try {
    if (const std::string nvrtc = request.value("nvrtc", ""); !nvrtc.empty()) set_nvrtc_path(nvrtc);
    if (action == "compile") {
      const Target target = parse_target(request.at("target").get<std::string>());
      reply.kernels = {compile_kernel(request.at("source").get<KernelSource>(), target)};
    } else if (action == "start") {
      const Queue queue(request.at("device").get<DLDevice>(), nullptr);
      const Stopwatch warms_up(queue);
    } else if (action == "load") {
      const auto layout = request.at("layout").get<TrialLayout>();
      data_.emplace(file_, layout.bytes, false);
      bench_.emplace(request.at("device").get<DLDevice>(), layout, data_->data());
    } else if (action == "try") {
      reply.trials = {bench_->try_out(request.at("steps").get<Steps>(), request.at("seconds").get<double>())};
    } else {
      reply.trials = bench_->race(request.at("steps").get<std::vector<Steps>>(), request.at("runs").get<int>(),
                                  request.at("seconds").get<double>());
    }
  } catch (const Error& error) {
    reply.failure = error.what();
  }
  return encode(reply);
}

}  // namespace ricci
