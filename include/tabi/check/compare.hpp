// How one array type stands to another. Conversions between views ask this while compiling, and
// binding asks it at run time.
#pragma once

#include "tabi/check/rule.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// Why no array can fit two slots.
struct Conflict {
  enum class In : u8 { nothing, element, rank, extent, device };
  In in = In::nothing;
  u32 axis = 0;
  i64 other = 0;  // the second slot's extent there
};

constexpr bool share_element(Slot a, Slot b) {
  for (u32 i = 0; i < a.choice_count(); ++i) {
    if (b.admits(a.choice(i))) return true;
  }
  return a.choice_count() == 0;
}

constexpr bool element_proves(Slot known, Slot wanted) {
  for (u32 i = 0; i < known.choice_count(); ++i) {
    if (!wanted.admits(known.choice(i))) return false;
  }
  return known.choice_count() != 0 || wanted.choice_count() == 0;
}

// The dim of `b` that is sure to be the same axis as dim `i` of `a`, or one of any extent.
constexpr Axis counterpart(Slot a, u32 i, Slot b) {
  if (!a->any_rank && !b->any_rank) return i < b.size() ? b.axis(i) : Axis{};
  const u32 mine = a.variadic_axis();
  const u32 theirs = b.variadic_axis();
  if (i < mine && i < theirs) return b.axis(i);
  const u32 from_end = a.size() - i;
  const bool after_mine = !a->any_rank || i > mine;
  return after_mine && from_end <= b.size() && (!b->any_rank || b.size() - from_end > theirs)
             ? b.axis(b.size() - from_end)
             : Axis{};
}

constexpr u32 least_rank(Slot array) { return array.size() - (array.has_dims() ? 1 : 0); }

// Leaves the element type aside.
constexpr Conflict shape_conflict(Slot a, Slot b) {
  if ((!a->any_rank && a.size() < least_rank(b)) || (!b->any_rank && b.size() < least_rank(a))) {
    return {Conflict::In::rank};
  }
  for (u32 i = 0; i < a.size(); ++i) {
    const Axis other = counterpart(a, i, b);
    if (a.axis(i).is_static() && other.is_static() && a.axis(i).constant != other.constant) {
      return {Conflict::In::extent, i, other.constant};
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

constexpr bool same_value(Slot a, u32 i, Slot b, u32 j) {
  return a.value(i).bits == b.value(j).bits &&
         a.table->string(a.value(i).items) == b.table->string(b.value(j).items);
}

// How many of the values that `a` lists `b` does too, in the same place if `in_order`.
constexpr u32 common_values(Slot a, Slot b, bool in_order) {
  u32 count = 0;
  for (u32 i = 0; i < a->values.count; ++i) {
    u32 j = 0;
    while (j < b->values.count && !((i == j || !in_order) && same_value(a, i, b, j))) ++j;
    count += j < b->values.count ? 1 : 0;
  }
  return count;
}

constexpr bool share_value(Slot a, Slot b) {
  return a->values.count == 0 || b->values.count == 0 || common_values(a, b, false) != 0;
}
constexpr bool values_prove(Slot known, Slot wanted, bool in_order) {
  return wanted->values.count == 0 ||
         (known->values.count != 0 &&
          common_values(known, wanted, in_order) == known->values.count);
}

// Of the strides that are numbers, and of the need for a Dims to fold. `known` proves the shape.
constexpr bool strides_prove(Slot known, Slot wanted) {
  if (wanted->strides.count == 0) return true;
  const bool alike =
      known->strides.count == wanted.size() && known.variadic_axis() == wanted.variadic_axis();
  const bool row_major = known->options.layout == Layout::row_major;
  if (wanted.has_dims() && !alike && !row_major) return false;
  i64 dense = 1;  // or 0 once it is not known
  for (u32 i = wanted.size(); i-- != 0;) {
    const bool last = i + 1 == wanted.size() && !wanted.axis(i).is_variadic();
    i64 stride = row_major || (last && known->options.layout != Layout::strided) ? dense : 0;
    if (stride == 0) stride = alike ? known.stride(i).constant : i64{dynamic};
    if (wanted.stride(i).is_static() && stride != wanted.stride(i).constant) return false;
    const i64 extent = counterpart(wanted, i, known).constant;
    dense = extent > 0 && dense <= INT64_MAX / extent ? dense * extent : 0;
  }
  return true;
}

// Whether every array that fits `known` fits `wanted`, the names of dims and variables aside.
constexpr bool array_proves(Slot known, Slot wanted) {
  if (!element_proves(known, wanted)) return false;
  if (!wanted->any_rank && (known->any_rank || known.size() != wanted.size())) return false;
  if (least_rank(known) < least_rank(wanted)) return false;
  for (u32 i = 0; i < wanted.size(); ++i) {
    const Axis& axis = wanted.axis(i);
    if (axis.is_static() && counterpart(wanted, i, known).constant != axis.constant) return false;
  }
  if (!values_prove(known, wanted, true) || !strides_prove(known, wanted)) return false;
  const Options& has = known->options;
  const Options& needs = wanted->options;
  return (has.writable || !needs.writable) && has.layout <= needs.layout &&
         alignment_of(has, known->dtype) >= needs.alignment &&
         (needs.device == DeviceRule::any || has.device == needs.device);
}

// Whether it is an Extent, a Flag, a OneOf or a Choice.
constexpr bool says_more(Slot slot) {
  return (slot->kind == Kind::scalar || slot->kind == Kind::string) &&
         (slot.size() | slot->values.count) != 0;
}

// The same for two other leaves of one kind.
constexpr bool leaf_proves(Slot known, Slot wanted) {
  if (known->kind == Kind::dtype) return element_proves(known, wanted);
  if (known->dtype != wanted->dtype || known.label() != wanted.label() ||
      known.size() < wanted.size())
    return false;
  if (wanted.size() == 0) return values_prove(known, wanted, false);
  return !wanted.axis(0).is_static() || known.axis(0).constant == wanted.axis(0).constant;
}

// The same for any two slots: whether cells for `known` can be read as `wanted` just as they are.
constexpr bool proves(Slot known, Slot wanted) {
  if ((known->optional && !wanted->optional) || (wanted->owned && !known->owned)) return false;
  const auto sequence = [](Kind kind) { return kind == Kind::tuple ? Kind::list : kind; };
  if (sequence(known->kind) != sequence(wanted->kind)) return false;
  if (known->kind == Kind::array) return array_proves(known, wanted);
  if (!has_children(known->kind)) return leaf_proves(known, wanted);
  if (known.size() != wanted.size()) return false;
  for (u32 i = 0; i < known.size(); ++i) {
    if (known[i]->named && wanted[i]->named && known[i].name() != wanted[i].name()) return false;
    if (!proves(known[i], wanted[i])) return false;
  }
  return true;
}

}  // namespace tabi::inline v3::detail
