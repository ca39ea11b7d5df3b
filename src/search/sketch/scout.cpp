#include "search/sketch/scout.h"

#include <cmath>

namespace ricci {
namespace {

constexpr int most_attempts = 12;

}  // namespace

std::optional<Scout::Find> Scout::climb(int steps) {
  // Large kernels are slow to weigh, so the search starts from small ones and lets them grow.
  const Limits limits{limits_.target, limits_.operations / (dice.chance(0.2) ? 1 : 2.5)};
  std::optional<Find> best;
  Sketch of_best;
  const auto offer = [&](KernelSchedule schedule) {
    const Sketch drawn = sketch(schedule);
    const double seconds = (drawn.seconds + 1e-9) * penalty_for(drawn, limits);
    census.unpromising += best ? 1 : 0;
    if (best && seconds >= best->seconds) return;
    best = {std::move(schedule), seconds};
    of_best = drawn;
  };
  for (int attempt = 0, kept = 0; attempt < most_attempts && kept <= steps / 4; ++attempt) {
    KernelSchedule drawn = sample(space_, dice);
    const bool is_last = !best && attempt + 1 == most_attempts;
    if (is_pruned(sketch(drawn), limits, 2 * attempt > most_attempts, census) && !is_last) continue;
    offer(std::move(drawn));
    ++kept;
  }
  for (int step = 0; step < steps && best; ++step) offer(mutate(space_, best->schedule, dice));
  return best && !is_pruned(of_best, limits_, true, census) ? best : std::nullopt;
}

std::optional<Scout::Find> Scout::step_from(const KernelSchedule& parent, double allowance, const IsKnown& is_known) {
  const Sketch before = sketch(parent);
  Census ignored;
  const bool only_hard = is_pruned(before, limits_, false, ignored);
  for (int attempt = 0; attempt < 2 * most_attempts; ++attempt) {
    KernelSchedule drawn = mutate(space_, parent, dice);
    const Sketch after = sketch(drawn);
    if (is_pruned(after, limits_, only_hard, census)) continue;
    // A sketch is blind to many settings, and changes of those would crowd out the rest.
    const double usual_error = space_.target.is_gpu() ? 0.025 : 0.15;
    const bool is_blind = space_.target.is_gpu() && after.seconds == before.seconds;
    const double doubt = 1 - usual_error * std::log1p(-dice.uniform()) * (1 + attempt / 4.0);
    if (is_blind ? dice.chance(0.6) : after.seconds > before.seconds * allowance * doubt)
      ++census.unpromising;
    else if (is_known(drawn))
      ++census.repeated;
    else
      return Find{std::move(drawn), after.seconds};
  }
  return std::nullopt;
}

}  // namespace ricci
