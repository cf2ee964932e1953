// The Checker walks the values of a call, and is the only code that refuses one. Each side's
// Eithers wait until the rest of it has been solved, and then choose in turn.
#pragma once

#include <span>
#include <utility>

#include "tabi/check/call_solver.hpp"
#include "tabi/check/check.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/check/explain.hpp"
#include "tabi/check/quick.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v3::detail {

class Checker {
 public:
  Checker(std::span<const Side> sides, const TabiContext* context)
      : call_{.sides = sides, .device = required_device(context)} {}

  // With `only`, which is the slot of the one side, the time does not grow with the signature.
  TABI_OUTLINE bool accepts(const Slot* only = nullptr) {
    if (!solver_.start(only)) return false;
    const Slot results = results_of(call_.table());
    const bool has_contract = call_.table().sizes.conditions != 0 ||
                              (results.size() != 0 && results[results.size() - 1]->out);
    for (const Side& side : call_.sides) {
      role_ = side.role;
      has_data_ = side.has_data;
      if (!value(side.slot, *side.cell)) return false;
      if ((has_contract || eithers_ != nullptr) && !settle(side)) return false;
    }
    if (solver_.has_pending() && !(solver_.solve_all() && solver_.check_open())) return false;
    return disjoint_ == nullptr || check_overlaps();
  }

  // After `accepts`.
  TABI_COLD TabiError* error() {
    return error_ != nullptr ? error_ : Explainer(call_, fault_).error();
  }
  const i64* values() const { return call_.values; }

 private:
  // A value that is dealt with later.
  struct Deferred {
    Origin at;
    bool is_argument;
    Deferred* next;
  };

  TABI_COLD bool refuse(const Fault& fault) { return fault_ = fault, false; }
  TABI_COLD bool refuse(Problem problem, Slot slot, const TabiValue& cell,
                        const TabiValue* inner = nullptr) {
    return refuse({problem, {&cell, slot.node, 0}, 0, {}, inner != nullptr ? inner : &cell});
  }

  TABI_COLD bool defer(Deferred**& last, const Origin& at) {
    auto* made = arena_.take<Deferred>();
    if (made == nullptr) return refuse({Problem::no_memory});
    *made = {at, role_ == Role::argument, nullptr};
    *std::exchange(last, &made->next) = made;
    return true;
  }

  u32 shared_checks() const { return role_ == Role::item ? u32{check_device} : u32{check_shared}; }

  TABI_OUTLINE bool value(Slot slot, const TabiValue& cell) {
    const Kind kind = slot->kind;
    if (role_ == Role::output && cell.kind > TABI_HANDLE) return true;
    if (!is_well_formed(cell)) return refuse(Problem::malformed, slot, cell);
    if (kind == Kind::any) return !must_last(slot) || lasts(slot, cell, cell, walk_);
    if (cell.kind == TABI_NULL && slot->optional) return true;
    if (kind == Kind::either) return defer(last_either_, {&cell, slot.node, 0});
    if ((cell.kind == TABI_UINT ? u32{TABI_INT} : cell.kind) != cell_kind_of(*slot.node)) {
      return refuse(Problem::kind, slot, cell);
    }
    const bool converting = role_ == Role::unconverted && (cell.flags & to_be_converted) != 0;
    if (!converting && must_last(slot) && !record_lasts(slot, cell, cell)) return false;
    if (kind == Kind::array) return array(slot, cell, converting);
    if (kind == Kind::scalar && !is_in_range(cell, cell.kind, slot->dtype) && !is_infinite(cell)) {
      return refuse(Problem::range, slot, cell);
    }
    if (slot->values.count != 0)
      return is_listed(slot, cell) || refuse(Problem::not_listed, slot, cell);
    if (kind == Kind::scalar) return slot.size() == 0 || extent(slot, cell);
    if (kind == Kind::dtype) return dtype(slot, cell);
    if (kind == Kind::handle) {
      return slot.label() == cell.as.handle->type || refuse(Problem::handle_type, slot, cell);
    }
    return !has_items(kind) || items(slot, cell);
  }

  TABI_COLD bool extent(Slot slot, const TabiValue& cell) {
    const Origin at{&cell, slot.node, 0};
    const Problem problem = extent_fits(slot.axis(0), slot.table->terms, cell.as.integer,
                                        shared_checks(), call_.values);
    if (problem != Problem::none) return refuse({problem, at});
    return role_ == Role::item || solver_.note(at);
  }

  TABI_COLD bool dtype(Slot slot, const TabiValue& cell) {
    const Problem problem = dtype_fits(slot, dtype_in(cell), shared_checks(), call_.values);
    solver_.note(slot.variable(), {&cell, slot.node, 0});
    return problem == Problem::none || refuse(problem, slot, cell);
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

  bool must_last(Slot slot) const { return (slot->owned && has_data_) || role_ == Role::result; }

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
    const Defect defect = converting ? shape_defect(t) : defect_of(t);
    if (defect != Defect::none &&
        (has_data_ || defect != Defect::no_data || (t.strides != nullptr && strides_overflow(t)))) {
      return refuse(Problem::defect, slot, cell);
    }
    ArrayRule rule = rule_of(slot);
    if (role_ == Role::output) rule.options.writable = true, rule.barred_flags |= TABI_READ_ONLY;
    const u32 checks = converting ? check_shape | check_dims : check_own | shared_checks();
    Misfit misfit = misfit_of(rule, cell, checks, {call_.values, &call_.device});
    if (!misfit && slot.has_dims()) misfit = dims_misfit(slot, t, checks);

    if (slot.has_variable()) solver_.note(slot.variable(), {&cell, slot.node, 0});
    if (is_set(call_.device) && !std::exchange(has_device_, true)) {
      call_.device_origin = {&cell, slot.node, 0};
    }
    for (u32 i = 0; (checks & check_dims) != 0 && i < slot.size(); ++i) {
      if (slot.axis(i).terms.count != 0 && !solver_.note({&cell, slot.node, i})) return false;
    }
    if (misfit) return refuse({misfit.problem, {&cell, slot.node, misfit.axis}});
    return converting || ((!slot.has_own_layout() || strides(slot, cell, checks)) &&
                          (!slot->options.disjoint || note_disjoint({&cell, slot.node, 0})));
  }

  TABI_COLD Misfit dims_misfit(Slot slot, const DLTensor& t, u32 checks) const {
    return axes_fit(pattern_of(slot), t, checks, call_.values);
  }

  TABI_COLD bool strides(Slot slot, const TabiValue& cell, u32 checks) {
    const DLTensor& t = *cell.as.tensor;
    const Pattern pattern = pattern_of(slot);
    const Misfit misfit = strides_fit(pattern, t, checks, call_.values);
    const bool binds = pattern.has_strides && (checks & check_dims) != 0 && element_count(t) != 0;
    for (u32 i = 0; binds && i < slot.size(); ++i) {
      if (pattern.folded(t, i).extent != 1 && !solver_.note({&cell, slot.node, i, true}))
        return false;
    }
    return !misfit ||
           refuse({misfit.problem, {&cell, slot.node, misfit.axis, pattern.has_strides}});
  }

  // Eithers and conditions

  TABI_COLD bool settle(const Side& side) {
    if (!solver_.solve_all() || (eithers_ != nullptr && !solver_.test(false))) return false;
    for (; eithers_ != nullptr; eithers_ = eithers_->next) {
      if (!choose(eithers_->at)) return false;
    }
    last_either_ = &eithers_;
    const bool is_call = side.slot->kind == Kind::args && side.role == Role::argument;
    return solver_.test(is_call) && (!is_call || solver_.has_needs());
  }

  TABI_COLD bool choose(const Origin& at) {
    const Slot either = call_.slot_at(at);
    for (u32 i = 0; i < either.size(); ++i) {
      if (gives_way(either, i, *at.cell)) continue;
      bool bound = false;
      if (attempt(either[i], at, bound, nullptr)) {
        if (either.has_variable()) call_.values[either.variable()] = i;
        return !bound || solver_.solve_all();
      }
      if (fault_.problem == Problem::no_memory) return false;
    }

    Causes causes;
    causes.text << "must fit an alternative";
    for (u32 i = 0; i < either.size(); ++i) {
      bool bound = false;
      causes.text << (i == 0 ? "; as " : "; and as ") << Brief{either[i]} << ", ";
      attempt(either[i], at, bound, &causes);
    }
    Text path;
    call_.locate(path, at);
    error_ = refuse_at(causes.code, path, causes.text << "; got " << Summary{*at.cell});
    return false;
  }

  struct Causes {
    Text text;
    ErrorCode code = ErrorCode::type;  // of the first alternative that is not of another type
  };

  // An alternative that fails leaves nothing behind.
  TABI_COLD bool attempt(Slot alternative, const Origin& at, bool& bound, Causes* causes) {
    const CallSolver::Mark mark = solver_.begin_trial();
    const CheckedCall before = call_;
    const bool had_device = has_device_;
    Deferred** const last_disjoint = last_disjoint_;
    if (value(alternative, *at.cell) && solver_.solve_all() && solver_.check_open()) {
      bound = solver_.has_bound_since(mark);
      if (!bound || solver_.test(false)) return solver_.keep(mark), true;
    }
    if (causes != nullptr && fault_.problem != Problem::no_memory) {
      const ErrorCode code = Explainer(call_, fault_).add_cause(causes->text, at);
      if (causes->code == ErrorCode::type) causes->code = code;
    }
    solver_.undo(mark);
    call_ = before;
    has_device_ = had_device;
    *(last_disjoint_ = last_disjoint) = nullptr;
    return false;
  }

  // Overlap

  TABI_COLD bool note_disjoint(const Origin& at) {
    const DLTensor& t = *at.cell->as.tensor;
    if (may_overlap_itself(t)) return refuse({Problem::overlap, at});
    const bool in_call = role_ == Role::argument || role_ == Role::result;
    const bool matters =
        in_call && has_data_ && call_.sides[0].role == Role::argument && element_count(t) != 0;
    return !matters || defer(last_disjoint_, at);
  }

  TABI_COLD bool check_overlaps() {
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
                    bad);
    }
    MemoryIndex memory;
    if (!memory.build(cells, count, arena_)) return refuse({Problem::no_memory});
    for (const Deferred* array = disjoint_; array != nullptr; array = array->next) {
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
      if (other != nullptr) return refuse({Problem::overlap, array->at, 0, {}, other});
    }
    return true;
  }

  CheckedCall call_;
  Fault fault_;
  TabiError* error_ = nullptr;  // in place of the fault, where no alternative fits
  bool has_device_ = is_set(call_.device);
  bool has_data_ = true;
  Role role_ = Role::argument;
  Deferred* eithers_ = nullptr;
  Deferred** last_either_ = &eithers_;
  Deferred* disjoint_ = nullptr;  // the arrays that must overlap no other argument
  Deferred** last_disjoint_ = &disjoint_;
  Walk walk_;
  Arena arena_;
  CallSolver solver_{call_, fault_, arena_};
};

TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context,
                                i64* values) noexcept {
  Checker checker(sides, context);
  if (!checker.accepts()) return checker.error();
  for (u32 i = 0; values != nullptr && i < sides[0].slot.table->sizes.symbols; ++i)
    values[i] = checker.values()[i];
  return nullptr;
}

TABI_COLD_API bool fits_alone(const Side& side) noexcept {
  return Checker({&side, 1}, nullptr).accepts(&side.slot);
}

TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept {
  const bool whole = context == nullptr || context->struct_size >= sizeof(TabiContext);
  if (whole && count == wanted && (results != nullptr || count == 0)) return nullptr;
  return refuse_counts(whole ? nullptr : context, count, wanted);
}

}  // namespace tabi::inline v3::detail
