// How one array type stands to another. Conversions between views ask this while compiling, and
// binding asks it at run time.
#pragma once

#include "tabi/check/rule.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// Why no array can fit two slots.
struct Conflict {
  enum class In : u8 { nothing, element, rank, extent, device };
  In in = In::nothing;
  u32 axis = 0;
};

constexpr bool share_element(Slot a, Slot b) {
  for (u32 i = 0; i < a.choice_count(); ++i) {
    if (b.admits(a.choice(i))) return true;
  }
  return a.choice_count() == 0;
}

// Leaves the element type aside.
constexpr Conflict shape_conflict(Slot a, Slot b) {
  if (!a->any_rank && !b->any_rank) {
    if (a.size() != b.size()) return {Conflict::In::rank};
    for (u32 i = 0; i < a.size(); ++i) {
      if (a.axis(i).is_static() && b.axis(i).is_static() &&
          a.axis(i).constant != b.axis(i).constant) {
        return {Conflict::In::extent, i};
      }
    }
  }
  const DeviceRule here = a->options.device;
  const DeviceRule there = b->options.device;
  if (here != there && here != DeviceRule::any && there != DeviceRule::any)
    return {Conflict::In::device};
  return {};
}

constexpr Conflict conflict_of(Slot a, Slot b) {
  return share_element(a, b) ? shape_conflict(a, b) : Conflict{Conflict::In::element};
}

// Whether every array that fits `known` fits `wanted`, the names of dims and variables aside.
constexpr bool array_proves(Slot known, Slot wanted) {
  if (known.choice_count() == 0 && wanted.choice_count() != 0) return false;
  for (u32 i = 0; i < known.choice_count(); ++i) {
    if (!wanted.admits(known.choice(i))) return false;
  }
  if (!wanted->any_rank && (known->any_rank || known.size() != wanted.size())) return false;
  for (u32 i = 0; i < wanted.size(); ++i) {
    const Axis& axis = wanted.axis(i);
    if (axis.is_static() && known.axis(i).constant != axis.constant) return false;
  }
  const Options& has = known->options;
  const Options& needs = wanted->options;
  return (has.writable || !needs.writable) && has.layout <= needs.layout &&
         alignment_of(has, known->dtype) >= needs.alignment &&
         (needs.device == DeviceRule::any || has.device == needs.device);
}

// The same for any two slots: whether cells for `known` can be read as `wanted` just as they are.
constexpr bool proves(Slot known, Slot wanted) {
  if ((known->optional && !wanted->optional) || (wanted->owned && !known->owned)) return false;
  const auto sequence = [](Kind kind) { return kind == Kind::tuple ? Kind::list : kind; };
  if (sequence(known->kind) != sequence(wanted->kind)) return false;
  if (known->kind == Kind::array) return array_proves(known, wanted);
  if (known->dtype != wanted->dtype || known.label() != wanted.label() ||
      known.size() != wanted.size()) {
    return false;
  }
  for (u32 i = 0; i < known.size(); ++i) {
    if (known[i]->named && wanted[i]->named && known[i].name() != wanted[i].name()) return false;
    if (!proves(known[i], wanted[i])) return false;
  }
  return true;
}

}  // namespace tabi::inline v2::detail
