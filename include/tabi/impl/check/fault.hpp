// What the Checker knows of a call, and what it has found wrong.
#pragma once

#include <span>

#include "tabi/check/path.hpp"
#include "tabi/check/pattern.hpp"

namespace tabi::inline v3::detail {

struct CheckedCall {
  Slot slot_at(const Origin& at) const { return {table, at.node}; }

  // The dim that an axis, a stride or an integer is held to, and the number that it is.
  const Axis& dim_at(const Origin& at) const {
    return at.is_stride ? slot_at(at).stride(at.axis) : slot_at(at).axis(at.axis);
  }
  TABI_SMALL i64 found_at(const Origin& at) const {
    if (at.node->kind != Kind::array) return at.cell->as.integer;
    const FoldedAxes axis = pattern_of(slot_at(at)).folded(*at.cell->as.tensor, at.axis);
    return at.is_stride ? axis.stride : axis.extent;
  }

  // False if the place lies inside an Any.
  TABI_COLD bool locate(Text& out, const Origin& place) const {
    for (const Side& side : sides) {
      if (print_path(out, side, side.slot, *side.cell, place).node != nullptr) return true;
    }
    return false;
  }

  std::span<const Side> sides;
  const Table* table;
  i64* values = nullptr;      // by symbol; -1 while it has none, and for no_symbol
  Origin* origins = nullptr;  // where each got its value
  DLDevice device;
  Origin device_origin{};  // with no cell if that is the context
};

struct Fault {
  Problem problem = Problem::none;
  Origin at{};     // with no cell if it is about the whole call
  i64 wanted = 0;  // of a dim that is an expression; or its unknown, if a search failed
  Origin other{};  // the open expression that such a dim is at odds with
  // The cell or key at fault, which may lie inside an Any; or the tensor that an array overlaps.
  const TabiValue* inner = nullptr;
  const Axis* condition = nullptr;  // or the dim of an Out
  Undefined undefined = Undefined::no;
};

}  // namespace tabi::inline v3::detail
