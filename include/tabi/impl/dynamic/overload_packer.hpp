// Packs a call for the first overload that takes its values as they are; or else, of those that
// take them once converted, for the one that loses least.
#pragma once

#include <span>

#include "tabi/impl/dynamic/packer.hpp"

namespace tabi::inline v3::detail {

// `pack(plan, converter, sent)` is the Packer's work for one of them, with a null converter for
// none. `sent` is then the list of arguments.
template <class Pack>
TABI_SMALL TabiError* pack_for_overloads(std::span<const Plan> plans, bool converts, bool has_data,
                                         const TabiContext* context, TabiValue& sent, Arena& arena,
                                         const Pack& pack) {
  OverloadErrors errors(no_overload_fits);
  const auto side_of = [&](const Plan& plan, Role role) {
    return Side{"args", role, args_of(plan.table()), &sent, has_data};
  };
  for (const Plan& plan : plans) {
    // Keys and keywords are the same for all.
    if (TabiError* error = pack(plan, nullptr, sent)) return error;
    const Side side = side_of(plan, Role::argument);
    if (check_sides({&side, 1}, context, nullptr, Refusal::decline) == nullptr) return nullptr;
  }
  const Plan* best = nullptr;
  Loss least;
  for (const Plan& plan : plans) {
    Converter trial(arena);
    TabiError* error = pack(plan, converts ? &trial : nullptr, sent);
    const Side side = side_of(plan, Role::unconverted);
    if (error == nullptr) error = check_sides({&side, 1}, context);
    if (error == nullptr) error = trial.check_placement(context);
    errors.add(error);
    if (error == nullptr && (best == nullptr || trial.loss().is_less_than(least)))
      best = &plan, least = trial.loss();
  }
  if (best == nullptr) return errors.error();
  Converter converter(arena);
  TabiError* error = pack(*best, &converter, sent);
  return error != nullptr ? error : converter.run(side_of(*best, Role::argument), context);
}

}  // namespace tabi::inline v3::detail
