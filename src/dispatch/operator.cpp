#include "dispatch/operator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/warn.h"
#include "dispatch/contest.h"
#include "dispatch/operands.h"
#include "engine/trace.h"
#include "runtime/host_range.h"

namespace ricci {
namespace {

using Choice = Operator::State::Choice;

std::string label_of(const Implementation& implementation) {
  if (implementation.device.empty()) return implementation.name;
  return fmt::format("{} ({})", implementation.name, implementation.device);
}

void check_device_name(std::string_view device) {
  if (!device.empty() && device != "cpu" && device != "cuda") fail(R"(a device is "cpu" or "cuda", not "{}")", device);
}

std::vector<Spec> like_first_tensor(const CallLayout& layout) {
  for (const OperandLayout& input : layout.inputs)
    if (!input.specs.empty() && !input.is_number) return {input.spec()};
  fail("the operator has no tensor to take its result's shape from");
}

/// The first that accepts the layout; if a name is given, the first of that name.
Choice first_accepting(const Operator::State& op, const CallLayout& layout, std::string_view name) {
  std::string reasons;
  const Operator::State::Implementations all = op.implementations();
  for (const Implementation& implementation : *all) {
    reasons += "\n  " + label_of(implementation);
    if (!serves(implementation, layout.device) || (!name.empty() && implementation.name != name)) continue;
    try {
      return {implementation.name, instance_of(implementation, layout)};
    } catch (const Declined& declined) {
      reasons += fmt::format(" declined: {}", declined.what());
    }
  }
  throw Declined(fmt::format("{} has no implementation{}{} for {} on {}. Registered are:{}", op.schema->name,
                             name.empty() ? "" : " called ", name, to_string(layout), to_string(layout.device),
                             reasons.empty() ? " none" : reasons));
}

Choice tuned_or_first(const Operator::State& op, const CallLayout& layout, const std::string& winner) {
  if (winner.empty()) return first_accepting(op, layout, {});
  try {
    return first_accepting(op, layout, winner);
  } catch (const Declined&) {
    Choice choice = first_accepting(op, layout, {});
    warn_once(fmt::format("{} was tuned to use {}, which is gone or declines the call; using {}", op.schema->name,
                          winner, choice.implementation));
    return choice;
  }
}

struct Preparation {
  std::shared_ptr<const PreparedCall::State> call;
  bool is_final;  ///< False if a capture has put tuning off.
};

bool is_captured(DLDevice device, Stream stream) {
  const Queue queue(device, stream);
  return queue.gpu() && is_capturing(queue.stream());
}

bool has_data(Operands inputs) {
  return std::ranges::none_of(inputs,
                              [](const Operand& input) { return std::ranges::any_of(values_in(input), &Value::spec); });
}

Preparation prepare_call(Operator::State& op, Operands inputs, Values outputs, bool outputs_given, const Handle& handle,
                         const std::string& device = {}) {
  const HostRange range(HostLayer::prepare);
  const std::uint64_t generation = op.generation;
  CallLayout layout = op.layout_of(inputs, outputs, outputs_given, device);
  const std::vector<std::int64_t> own_key =
      words_of(op.key ? fmt::format("{}\n{}\n{}\n{}", generation, to_string(layout.device), handle.implementation,
                                    op.key(layout))
                      : "");
  std::shared_ptr<const Choice> choice = op.choices.find(own_key);
  bool is_final = true;
  if (!choice && !handle.implementation.empty()) {
    choice = std::make_shared<Choice>(first_accepting(op, layout, handle.implementation));
  } else if (!choice) {
    std::string winner = stored_winner(op, layout);
    const auto is_rival = [&](const Implementation& implementation) { return serves(implementation, layout.device); };
    if (winner.empty() && is_switched_on("RICCI_AUTOTUNE") && has_data(inputs) &&
        std::ranges::count_if(*op.implementations(), is_rival) > 1) {
      is_final = !is_captured(layout.device, handle.stream);
      if (is_final) winner = winner_of(hold_contest(op, layout, inputs, {.seconds = 0, .stream = handle.stream}));
    }
    choice = std::make_shared<Choice>(tuned_or_first(op, layout, winner));
  }
  auto call = std::make_shared<PreparedCall::State>(op.schema, std::move(layout), choice->implementation,
                                                    choice->instance, generation);
  if (op.key && is_final && call->formula == nullptr) op.choices.insert(own_key, choice);
  return {std::move(call), is_final};
}

}  // namespace

bool serves(const Implementation& implementation, DLDevice device) {
  return implementation.device.empty() || (implementation.device == "cuda") == (device.device_type == kDLCUDA);
}

std::shared_ptr<const Instance> instance_of(const Implementation& implementation, const CallLayout& layout) {
  const Queue context(layout.device, nullptr);
  auto instance = std::make_shared<Instance>(implementation.prepare(layout));
  if (!instance->run) fail("the implementation {} prepared an instance with nothing to run", implementation.name);
  return instance;
}

CallLayout Operator::State::layout_of(Operands filled, Values outputs, bool outputs_given,
                                      const std::string& device) const {
  CallLayout layout = schema->describe(filled, outputs, device);
  std::vector<Spec> given = std::exchange(layout.outputs, {});
  for (const Spec& result : infer(layout))
    layout.outputs.push_back(normalized({result.shape, result.dtype}, "a result"));
  if (!outputs_given) return layout;

  if (given.size() != layout.outputs.size())
    fail("{} has {} result(s), but was given room for {}", schema->name, layout.outputs.size(), given.size());
  for (std::size_t at = 0; at < given.size(); ++at) {
    const Spec& result = layout.outputs[at];
    if (given[at].shape != result.shape || given[at].dtype != result.dtype)
      fail("{}: out is {}, but the result is {}", schema->name, to_string(given[at]), to_string(result));
  }
  layout.outputs = std::move(given);
  return layout;
}

Formula Operator::State::formula_for(Operands filled, std::string_view implementation) {
  const CallLayout given = schema->describe(filled, {});
  const std::vector<std::int64_t> words = words_of(
      fmt::format("{}\n{}\n{}\n{}", generation.load(), to_string(given.device), implementation, to_string(given)));
  if (const std::shared_ptr<const Formula> known = formulas.find(words)) return *known;

  const CallLayout layout = layout_of(filled, {}, false);
  if (std::ranges::any_of(layout.inputs, &OperandLayout::is_updated))
    fail("{} updates an operand, so it can be neither traced nor differentiated", schema->name);
  std::string reasons;
  const Implementations all = implementations();
  for (const Implementation& candidate : *all) {
    const auto* preparer = candidate.prepare.target<FormulaPreparer>();
    if (preparer == nullptr || (!implementation.empty() && candidate.name != implementation)) continue;
    try {
      const auto formula = std::make_shared<Formula>(preparer->formula_for(layout));
      formulas.insert(words, formula);
      return *formula;
    } catch (const Declined& declined) {
      reasons += fmt::format("\n  {} declined: {}", label_of(candidate), declined.what());
    }
  }
  fail("only a Ricci program can be traced or differentiated, and {} has none for this call{}", schema->name, reasons);
}

Operator::State::Implementations Operator::State::implementations() const {
  const std::scoped_lock lock(mutex_);
  return implementations_;
}

void Operator::State::change_implementations(const std::function<void(std::vector<Implementation>&)>& change) {
  Implementations old;
  {
    const std::scoped_lock lock(mutex_);
    old = implementations_;
    auto changed = std::make_shared<std::vector<Implementation>>(*old);
    change(*changed);
    implementations_ = std::move(changed);
  }
  forget_choices();
}

void Operator::State::forget_choices() {
  ++generation;
  calls.clear();
  choices.clear();
  formulas.clear();
}

Operator::Operator(std::string_view declaration, Infer infer, Key key) : state_(std::make_shared<State>()) {
  state_->schema = std::make_shared<Schema>(declaration);
  state_->infer = infer ? std::move(infer) : like_first_tensor;
  state_->key = std::move(key);
}

void Operator::add(Implementation implementation, bool preferred) const {
  check_device_name(implementation.device);
  if (implementation.name.empty() || !implementation.prepare)
    fail("an implementation of {} needs a name, and a function that prepares it", name());
  state_->change_implementations([&](std::vector<Implementation>& all) {
    auto place = std::ranges::find(all, label_of(implementation), label_of);
    if (place != all.end()) place = all.erase(place);
    all.insert(preferred ? all.begin() : place, std::move(implementation));
  });
}

void Operator::remove(std::string_view name) const {
  state_->change_implementations([&](std::vector<Implementation>& all) {
    if (std::erase_if(all, [&](const Implementation& known) { return known.name == name; }) == 0)
      fail("{} has no implementation called {}", this->name(), name);
  });
}

std::vector<std::string> Operator::implementations(std::string_view device) const {
  check_device_name(device);
  std::vector<std::string> names;
  const State::Implementations all = state_->implementations();
  for (const Implementation& known : *all) {
    const bool is_wanted = device.empty() || known.device.empty() || known.device == device;
    if (is_wanted && !std::ranges::contains(names, known.name)) names.push_back(known.name);
  }
  return names;
}

void Operator::run(Operands inputs, Outputs outputs, const Handle& handle) const {
  State& op = *state_;
  const Schema& schema = *op.schema;
  const HostRange range(HostLayer::dispatch, schema.name.c_str());
  const FilledOperands filled(schema, inputs);
  const OperandKey key(schema, filled.all(), outputs, handle.implementation);
  std::shared_ptr<const PreparedCall::State> call = [&] {
    const HostRange lookup(HostLayer::lookup);
    return op.calls.find(key.words());
  }();
  const bool is_hit = call && call->generation == op.generation.load(std::memory_order_relaxed);
  ++(is_hit ? op.hits : op.misses);
  if (!is_hit) {
    require_tensors(schema, filled.all(), outputs.given());
    const Preparation prepared = prepare_call(op, filled.all(), outputs.given(), outputs.are_given(), handle);
    call = prepared.call;
    if (prepared.is_final) op.calls.insert(key.words(), call);
  }
  if (is_tracing) trace_call(schema.name, call->implementation, call->layout.device, filled.all(), is_hit);
  call->run(filled.all(), outputs, handle);
}

std::vector<Spec> Operator::infer(Operands inputs) const {
  return state_->layout_of(FilledOperands(*state_->schema, inputs).all(), {}, false).outputs;
}

PreparedCall Operator::prepare(Operands inputs, Values outputs, const Handle& handle, const std::string& device) const {
  check_device_name(device);
  const FilledOperands filled(*state_->schema, inputs);
  return PreparedCall(prepare_call(*state_, filled.all(), outputs, !outputs.empty(), handle, device).call);
}

std::vector<ImplementationTime> Operator::tune(Operands inputs, Values outputs, const TuneOptions& options) const {
  const FilledOperands filled(*state_->schema, inputs);
  require_tensors(*state_->schema, filled.all(), {});
  const CallLayout layout = state_->layout_of(filled.all(), outputs, !outputs.empty());
  std::vector<ImplementationTime> times = hold_contest(*state_, layout, filled.all(), options);
  state_->forget_choices();
  if (!winner_of(times).empty()) return times;
  std::string reasons;
  for (const ImplementationTime& time : times) reasons += fmt::format("\n  {} {}", time.name, time.problem);
  fail("no implementation of {} runs {} on {}{}", name(), to_string(layout), to_string(layout.device), reasons);
}

void Operator::clear_cache() const {
  state_->forget_choices();
  state_->hits = 0;
  state_->misses = 0;
}

CacheCounts Operator::cache_counts() const { return {state_->calls.size(), state_->hits, state_->misses}; }
const std::string& Operator::name() const { return state_->schema->name; }
const std::string& Operator::declaration() const { return state_->schema->text; }

}  // namespace ricci
