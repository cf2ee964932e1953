// The Checker walks the values of a call, and is the only code that refuses one. It notes where
// each name was bound, so that a refusal can say so.
#pragma once

#include <span>
#include <utility>

#include "tabi/check/check.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/check/explain.hpp"
#include "tabi/check/quick.hpp"
#include "tabi/check/solver.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v2::detail {

class Checker {
 public:
  Checker(std::span<const Side> sides, const TabiContext* context)
      : table_(*sides[0].slot.table), call_{.sides = sides, .device = required_device(context)} {}

  TABI_OUTLINE TabiError* run() {
    call_.values = arena_.take<i64>(table_.symbol_count);
    call_.origins = arena_.take<Origin>(table_.symbol_count);
    if (call_.values == nullptr || call_.origins == nullptr) return no_memory();
    for (u32 i = 0; i < table_.symbol_count; ++i) call_.values[i] = -1, call_.origins[i] = {};
    for (const Side& side : call_.sides) {
      role_ = side.role;
      if (!value(side.slot, *side.cell)) return error_;
    }
    if (pending_ != nullptr && !(solve_all() && compare_open())) return error_;
    return disjoint_ != nullptr ? check_overlaps() : nullptr;
  }

 private:
  // An axis whose expression has not been checked yet, because bare names bind first.
  struct Pending {
    Origin at;
    Partial dim;
    Pending* next;
  };

  // An array that must overlap no other argument.
  struct DisjointArray {
    Origin at;
    bool is_argument;
    DisjointArray* next;
  };

  TABI_COLD bool refuse(const Fault& fault) {
    error_ = Explainer(call_, fault).error();
    return false;
  }
  TABI_COLD bool refuse(Problem problem, Slot slot, const TabiValue& cell,
                        const TabiValue* inner = nullptr) {
    return refuse({problem, {&cell, slot.node, 0}, 0, {}, inner != nullptr ? inner : &cell});
  }

  TABI_OUTLINE bool value(Slot slot, const TabiValue& cell) {
    const Kind kind = slot->kind;
    if (role_ == Role::output && cell.kind > TABI_HANDLE) return true;
    if (!is_well_formed(cell)) return refuse(Problem::malformed, slot, cell);
    if (kind == Kind::any) return !must_last(slot) || lasts(slot, cell, cell, walk_);
    if (cell.kind == TABI_NULL && slot->optional) return true;
    if ((cell.kind == TABI_UINT ? u32{TABI_INT} : cell.kind) != cell_kind_of(*slot.node)) {
      return refuse(Problem::kind, slot, cell);
    }
    const bool converting = role_ == Role::unconverted && (cell.flags & to_be_converted) != 0;
    if (!converting && must_last(slot) && !record_lasts(slot, cell, cell)) return false;
    if (kind == Kind::array) return array(slot, cell, converting);
    if (kind == Kind::scalar) {
      return is_in_range(cell, cell.kind, slot->dtype) || is_infinite(cell) ||
             refuse(Problem::range, slot, cell);
    }
    if (kind == Kind::handle) {
      return slot.label() == cell.as.handle->type || refuse(Problem::handle_type, slot, cell);
    }
    return !has_items(kind) || items(slot, cell);
  }

  bool items(Slot slot, const TabiValue& cell) {
    const TabiList& list = *cell.as.list;
    if (is_record(slot->kind) && list.size != slot.size()) {
      return refuse(Problem::count, slot, cell);
    }
    if (cell.kind == TABI_DICT && !keys(slot, cell, list)) return false;
    const size_t step = cell.kind == TABI_DICT ? 2 : 1;
    for (size_t i = step - 1; i < list.size; i += step) {
      if (!value(slot.item(i), list.items[i])) return false;
    }
    return true;
  }

  bool keys(Slot slot, const TabiValue& top, const TabiList& dict) {
    for (size_t i = 0; i < dict.size; i += 2) {
      const TabiValue& key = dict.items[i];
      if (!is_next_key(dict, i)) return refuse(Problem::keys, slot, top, &key);
      if (role_ == Role::result && !record_lasts(slot, top, key)) return false;
    }
    return true;
  }

  // Lifetime

  bool must_last(Slot slot) const { return slot->owned || role_ == Role::result; }

  // An argument's strings and lists can be copied by a callee that keeps them; tensors never are.
  bool record_lasts(Slot slot, const TabiValue& top, const TabiValue& cell) {
    if (!has_record(cell) || (role_ == Role::result && (cell.flags & TABI_DESTINATION) != 0)) {
      return true;
    }
    if (cell.kind == TABI_TENSOR) {
      return owns_data(cell) || refuse(Problem::unowned, slot, top, &cell);
    }
    return role_ != Role::result || is_counted(cell) || refuse(Problem::dangling, slot, top, &cell);
  }

  // For all that lies inside `top`, the value of an Any.
  TABI_OUTLINE bool lasts(Slot slot, const TabiValue& top, const TabiValue& cell, Depth depth) {
    if (!is_well_formed(cell)) return refuse(Problem::malformed, slot, top, &cell);
    if (!record_lasts(slot, top, cell)) return false;
    if (cell.kind == TABI_TENSOR && defect_of(*cell.as.tensor) != Defect::none) {
      return refuse(Problem::defect, slot, top, &cell);
    }
    if (!is_container(cell)) return true;
    if (!depth.admits(cell.as.list->size)) return refuse(Problem::too_deep, slot, top);
    if (cell.kind == TABI_DICT && !keys(slot, top, *cell.as.list)) return false;
    for (size_t i = 0; i < cell.as.list->size; ++i) {
      if (!lasts(slot, top, cell.as.list->items[i], depth.inner())) return false;
    }
    return true;
  }

  // Arrays

  bool array(Slot slot, const TabiValue& cell, bool converting) {
    const DLTensor& t = *cell.as.tensor;
    if ((converting ? shape_defect(t) : defect_of(t)) != Defect::none) {
      return refuse(Problem::defect, slot, cell);
    }
    ArrayRule rule = rule_of(slot);
    if (role_ == Role::output) rule.barred_flags |= TABI_READ_ONLY;
    u32 checks = role_ == Role::item ? check_own | check_device : check_own | check_shared;
    if (converting) checks = check_shape | check_dims;
    const Misfit misfit = misfit_of(rule, cell, checks, {call_.values, &call_.device});
    if (!note_origins(slot, cell, checks)) return false;
    if (misfit) return refuse({misfit.problem, {&cell, slot.node, misfit.axis}});
    return !slot->options.disjoint || converting || note_disjoint({&cell, slot.node, 0});
  }

  // Of what the array has just bound, and of the expressions that it leaves for later.
  bool note_origins(Slot slot, const TabiValue& cell, u32 checks) {
    if (slot.has_variable()) note_origin(slot.variable(), {&cell, slot.node, 0});
    if (is_set(call_.device) && !std::exchange(has_device_, true)) {
      call_.device_origin = {&cell, slot.node, 0};
    }
    for (u32 i = 0; (checks & check_dims) != 0 && i < slot.size(); ++i) {
      const Axis& axis = slot.axis(i);
      if (axis.is_name()) note_origin(table_.expression(axis).top().index, {&cell, slot.node, i});
      if (!axis.is_expression()) continue;
      auto* pending = arena_.take<Pending>();
      if (pending == nullptr) return error_ = no_memory(), false;
      *pending = {{&cell, slot.node, i}, {}, nullptr};
      *std::exchange(last_pending_, &pending->next) = pending;
    }
    return true;
  }

  void note_origin(u32 symbol, const Origin& at) const {
    if (call_.values[symbol] >= 0 && call_.origins[symbol].cell == nullptr)
      call_.origins[symbol] = at;
  }

  // Overlap

  TABI_COLD bool note_disjoint(const Origin& at) {
    const DLTensor& t = *at.cell->as.tensor;
    if (may_overlap_itself(t)) return error_ = refuse_overlap(call_, at, nullptr), false;
    const bool in_call = role_ == Role::argument || role_ == Role::result;
    if (!in_call || call_.sides[0].role != Role::argument || element_count(t) == 0) return true;
    auto* array = arena_.take<DisjointArray>();
    if (array == nullptr) return error_ = no_memory(), false;
    *array = {at, role_ == Role::argument, nullptr};
    *std::exchange(last_disjoint_, &array->next) = array;
    return true;
  }

  TABI_COLD TabiError* check_overlaps() {
    const Side& args = call_.sides[0];
    const bool is_list = args.slot->kind == Kind::args;
    const TabiValue* cells = is_list ? args.cell->as.list->items : args.cell;
    const size_t count = is_list ? args.cell->as.list->size : 1;
    // Nothing has looked inside an Any.
    const TabiValue* bad = nullptr;
    if (!each_tensor(cells, count, [&bad](const TabiValue& cell) {
          return defect_of(*cell.as.tensor) == Defect::none || (bad = &cell, false);
        })) {
      return refuse(bad != nullptr ? Problem::defect : Problem::too_deep, args.slot, *args.cell,
                    bad),
             error_;
    }
    MemoryIndex memory;
    if (!memory.build(cells, count, arena_)) return no_memory();
    for (const DisjointArray* array = disjoint_; array != nullptr; array = array->next) {
      const TabiValue& own = *array->at.cell;
      const Footprint bytes = footprint_of(*own.as.tensor);
      if (array->is_argument ? !memory.has_several(bytes) : memory.find(bytes) == nullptr) continue;
      // One cell stands in two places if a list does.
      bool seen = !array->is_argument;
      const TabiValue* other = nullptr;
      each_tensor(cells, count, [&](const TabiValue& cell) {
        if ((&cell != &own || std::exchange(seen, true)) && share_memory(own, cell)) other = &cell;
        return other == nullptr;
      });
      if (other != nullptr) return refuse_overlap(call_, array->at, other);
    }
    return nullptr;
  }

  // Expressions

  static i64 extent_at(const Origin& at) { return at.cell->as.tensor->shape[at.axis]; }

  // Leaves only the open ones pending.
  TABI_COLD bool solve_all() {
    for (bool progress = true; std::exchange(progress, false);) {
      for (Pending** link = &pending_; *link != nullptr;) {
        auto& [at, dim, next] = **link;
        dim = evaluate(table_.expression(Slot{&table_, at.node}.axis(at.axis)), call_.values);
        const Problem problem = solve(dim, extent_at(at), call_.values);
        if (problem == Problem::undecided) {
          link = &next;
          continue;
        }
        if (problem != Problem::none) return refuse({problem, at, dim.known});
        if (dim.unknown >= 0) note_origin(static_cast<u32>(dim.unknown), at);
        progress = true;
        *link = next;
      }
    }
    return true;
  }

  // Expressions of the same unknowns must leave them the same total.
  TABI_COLD bool compare_open() {
    Pending* firsts = nullptr;  // of each fingerprint
    for (Pending* rest = pending_; rest != nullptr;) {
      Pending* own = std::exchange(rest, rest->next);
      const Pending* first = firsts;
      while (first != nullptr && first->dim.fingerprint() != own->dim.fingerprint())
        first = first->next;
      if (first == nullptr) {
        own->next = std::exchange(firsts, own);
        continue;
      }
      const i64 wanted = extent_at(first->at) - first->dim.known + own->dim.known;
      if (extent_at(own->at) != wanted)
        return refuse({Problem::shared_extent, own->at, wanted, first->at});
    }
    return true;
  }

  const Table& table_;
  CheckedCall call_;
  bool has_device_ = is_set(call_.device);
  Role role_ = Role::argument;
  Pending* pending_ = nullptr;
  Pending** last_pending_ = &pending_;
  DisjointArray* disjoint_ = nullptr;
  DisjointArray** last_disjoint_ = &disjoint_;
  TabiError* error_ = nullptr;
  Walk walk_;
  Arena arena_;
};

TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context) noexcept {
  return Checker(sides, context).run();
}

TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept {
  const bool whole = context == nullptr || context->struct_size >= sizeof(TabiContext);
  if (whole && count == wanted && (results != nullptr || count == 0)) return nullptr;
  return refuse_counts(whole ? nullptr : context, count, wanted);
}

}  // namespace tabi::inline v2::detail
