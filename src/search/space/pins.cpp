#include "search/space/pins.h"

#include <algorithm>

#include "search/space/space.h"

namespace ricci {
namespace {

void pin_nest(const Nest& pins, Nest& nest) {
  for (const Split& split : pins.splits) split_in(nest, split.axis) = split;
  if (pins.unroll > 1) nest.unroll = pins.unroll;
}

}  // namespace

void apply_pins(const KernelSchedule& pins, KernelSchedule& schedule) {
  pin_nest(pins.leader, schedule.leader);
  for (size_t at = 0; at < pins.followers.size(); ++at) pin_nest(pins.followers[at], schedule.followers[at]);
  for (const Staging& pinned : pins.staged) {
    auto staging = std::ranges::find(schedule.staged, pinned.nest.tensor, &Staging::tensor);
    if (staging == schedule.staged.end()) staging = schedule.staged.insert(staging, pinned);
    std::tie(staging->loop, staging->innermost) = std::tie(pinned.loop, pinned.innermost);
    pin_nest(pinned.nest, staging->nest);
  }
  for (const auto number : {&KernelSchedule::depth, &KernelSchedule::min_blocks}) {
    if (pins.*number != KernelSchedule{}.*number) schedule.*number = pins.*number;
  }
  for (const auto flag : {&KernelSchedule::one_pass, &KernelSchedule::split_edges, &KernelSchedule::through_shared,
                          &KernelSchedule::early_loads, &KernelSchedule::exclusive, &KernelSchedule::mma,
                          &KernelSchedule::wgmma, &KernelSchedule::tma}) {
    schedule.*flag = schedule.*flag || pins.*flag;
  }
}

}  // namespace ricci
