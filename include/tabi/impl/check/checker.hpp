// The Checker is the interpreter of a plan. It walks the values of a call, and is the only code
// that refuses one. Each side's Eithers wait until the rest of it has been solved, and then choose
// in turn.
#pragma once

#include <span>
#include <utility>

#include "tabi/check/check.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/core/arena.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/impl/check/call_solver.hpp"
#include "tabi/impl/check/explain.hpp"

namespace tabi::inline v3::detail {

class Checker {
 public:
  TABI_INLINE Checker(std::span<const Side> sides, const TabiContext* context)
      : call_{.sides = sides, .table = sides[0].slot.table, .device = required_device(context)} {}

  TABI_INLINE bool accepts() {
    // The time for a part of a call does not grow with the signature.
    const Slot& first = call_.sides[0].slot;
    if (!solver_.start(first->kind < Kind::args && call_.sides.size() == 1 ? &first : nullptr))
      return false;
    const bool has_contract = args_of(*call_.table)->rule.says_more;
    for (const Side& side : call_.sides) {
      begin(side);
      if (!value(side.slot.node, *side.cell)) return false;
      if (!(has_contract || eithers_ != nullptr ? settle(side) : solver_.solve_all())) return false;
    }
    if (solver_.has_pending() && !solver_.check_open()) return false;
    return disjoint_ == nullptr || check_overlaps();
  }

  // After `accepts`.
  TABI_COLD TabiError* error(Refusal refusal) {
    Ref<TabiError> made(error_);
    if (refusal == Refusal::decline) return TABI_DECLINED;
    return made ? made.leak() : Explainer(call_, fault_).error();
  }
  void give(Solution& out) const {
    for (u32 i = 0; out.values != nullptr && i < call_.table->sizes.symbols; ++i)
      out.values[i] = call_.values[i];
    out.device = call_.device;
    out.is_whole = !solver_.has_pending();
  }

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

  TABI_OUTLINE bool defer(Deferred**& last, const Node* node, const TabiValue& cell) {
    auto* made = arena_.take<Deferred>();
    if (made == nullptr) return refuse({Problem::no_memory});
    *made = {{&cell, node, 0}, role_ == Role::argument, nullptr};
    *std::exchange(last, &made->next) = made;
    return true;
  }

  Slot slot_of(const Node* node) const { return {call_.table, node}; }

  TABI_INLINE void begin(const Side& side) {
    role_ = side.role;
    has_data_ = side.has_data;
    names_ = role_ != Role::item ? call_.values : nullptr;
    is_result_ = role_ == Role::result;
    side_flags_ =
        is_result_ ? TABI_COUNTED | TABI_UNOWNED : (role_ == Role::output ? TABI_READ_ONLY : 0);
    owner_flag_ = side_flags_ & TABI_COUNTED;
  }

  // The cells of a record, which has a node for each, or of an open container, which has one.
  TABI_OUTLINE bool items(const Node* node, bool is_record, const TabiValue* cell, size_t count) {
    const size_t step = is_record ? 1 : 0;
    for (const TabiValue* end = cell + count; cell != end; ++cell, node += step) {
      if (cell->kind == TABI_TENSOR && node->kind == Kind::array && cell->as.tensor != nullptr)
          [[likely]] {
        if (!array(node, *cell)) return false;
      } else if (!other(node, *cell)) {
        return false;
      }
    }
    return true;
  }

  bool value(const Node* node, const TabiValue& cell) {
    const bool converts = role_ == Role::unconverted && (cell.flags & to_be_converted) != 0;
    return cell.kind == TABI_TENSOR && !converts ? items(node, false, &cell, 1) : other(node, cell);
  }

  TABI_OUTLINE bool other(const Node* node, const TabiValue& cell) {
    const Slot slot = slot_of(node);
    const Kind kind = slot->kind;
    if (!is_well_formed(cell)) {
      return (role_ == Role::output && cell.kind > TABI_HANDLE) ||
             refuse(Problem::malformed, slot, cell);
    }
    if (kind == Kind::any) return !must_last(slot) || lasts(slot, cell, cell, walk_);
    if (cell.kind == TABI_NULL && slot->optional) return true;
    if (kind == Kind::either) return defer(last_either_, node, cell);
    if ((cell.kind == TABI_UINT ? u32{TABI_INT} : cell.kind) != slot->rule.cell_kind) {
      return refuse(Problem::kind, slot, cell);
    }
    if (kind == Kind::scalar) return scalar(slot, cell);
    if (kind == Kind::array) return unconverted(slot, cell);
    return has_items(kind) ? container(slot, cell) : leaf(slot, cell);
  }

  TABI_OUTLINE bool leaf(Slot slot, const TabiValue& cell) {
    if (is_result_ && !record_lasts(slot, cell, cell)) return false;
    if (slot->kind == Kind::dtype) return dtype(slot, cell);
    if (slot->kind == Kind::handle) {
      return slot.label() == cell.as.handle->type || refuse(Problem::handle_type, slot, cell);
    }
    return listed(slot, cell);
  }

  TABI_OUTLINE bool scalar(Slot slot, const TabiValue& cell) {
    if (!is_in_range(cell, cell.kind, slot->dtype) && !is_infinite(cell)) {
      return refuse(Problem::range, slot, cell);
    }
    return slot.size() == 0 || slot->values.count != 0 ? listed(slot, cell) : extent(slot, cell);
  }

  TABI_OUTLINE bool extent(Slot slot, const TabiValue& cell) {
    const Origin at{&cell, slot.node, 0};
    const Problem problem = extent_fits(slot.axis(0), slot.table->terms, cell.as.integer, names_);
    if (problem != Problem::none) return refuse({problem, at});
    return names_ == nullptr || solver_.note(at, slot.axis(0), cell.as.integer);
  }

  TABI_INLINE bool listed(Slot slot, const TabiValue& cell) {
    return slot->values.count == 0 || one_of(slot, cell);
  }

  TABI_OUTLINE bool one_of(Slot slot, const TabiValue& cell) {
    return is_listed(slot, cell) || refuse(Problem::not_listed, slot, cell);
  }

  bool dtype(Slot slot, const TabiValue& cell) {
    const Problem problem = dtype_fits(slot, dtype_in(cell), names_);
    solver_.note(slot.variable(), {&cell, slot.node, 0});
    return problem == Problem::none || refuse(problem, slot, cell);
  }

  TABI_INLINE bool container(Slot slot, const TabiValue& cell) {
    const TabiList& list = *cell.as.list;
    if (is_result_ && (cell.flags & (TABI_COUNTED | TABI_DESTINATION)) == 0)
      return refuse(Problem::dangling, slot, cell);
    if (is_record(slot->kind) && list.size != slot.size())
      return refuse(Problem::count, slot, cell);
    if (cell.kind == TABI_DICT || role_ == Role::unconverted) return each_value(slot, cell);
    return items(slot[0].node, is_record(slot->kind), list.items, list.size);
  }

  TABI_OUTLINE bool each_value(Slot slot, const TabiValue& cell) {
    const TabiList& list = *cell.as.list;
    if (cell.kind == TABI_DICT && !keys(slot, cell, list)) return false;
    const size_t step = cell.kind == TABI_DICT ? 2 : 1;
    for (size_t i = step - 1; i < list.size; i += step) {
      if (!value(slot.item(i).node, list.items[i])) return false;
    }
    return true;
  }

  TABI_OUTLINE bool keys(Slot slot, const TabiValue& top, const TabiList& dict) {
    for (size_t i = 0; i < dict.size; i += 2) {
      const TabiValue& key = dict.items[i];
      if (!is_next_key(dict, i)) return refuse(Problem::keys, slot, top, &key);
      if (is_result_ && !record_lasts(slot, top, key)) return false;
    }
    return true;
  }

  // Lifetime

  bool must_last(Slot slot) const { return (slot->owned && has_data_) || is_result_; }

  // An argument's strings and lists can be copied by a callee that keeps them; tensors never are.
  bool record_lasts(Slot slot, const TabiValue& top, const TabiValue& cell) {
    if (!has_record(cell) || (is_result_ && (cell.flags & TABI_DESTINATION) != 0)) {
      return true;
    }
    if (cell.kind == TABI_TENSOR) {
      return owns_data(cell) || refuse(Problem::unowned, slot, top, &cell);
    }
    return !is_result_ || is_counted(cell) || refuse(Problem::dangling, slot, top, &cell);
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

  TABI_INLINE bool array(const Node* node, const TabiValue& cell) {
    const Rule& rule = node->rule;
    if (!has_known_type(*node, *cell.as.tensor) && !element(slot_of(node), cell)) return false;
    const DLTensor& t = *cell.as.tensor;
    u64 extents = 0;
    if (!axes(node, cell, extents)) return false;
    // The usual tensor leaves nothing to ask of its memory.
    const auto data = reinterpret_cast<std::uintptr_t>(t.data);
    const bool is_usual = extents < rule.extent_limit && (data != 0 || !has_data_) &&
                          ((data & rule.alignment_mask) | t.byte_offset) == 0 &&
                          (cell.flags & (rule.barred_flags | side_flags_)) == owner_flag_ &&
                          has_row_major_strides(t);
    if (!is_usual) [[unlikely]] {
      if (!memory(node, cell, extents)) return false;
    } else if (t.device.device_type != rule.usual_device) [[unlikely]] {
      if (!placement(node, cell)) return false;
    }
    return !rule.says_more || more(node, cell);
  }

  // Whether it has the slot's rank, and the one element type that is left for it.
  TABI_INLINE bool has_known_type(const Node& node, const DLTensor& t) const {
    if (node.variable == no_symbol) [[likely]] {
      return has_rank_and_type(t, node.rule.first);
    }
    return call_.values[node.variable] == dtype_value(t.dtype) && t.dtype.lanes == 1 &&
           t.ndim == node.rule.first.rank;
  }

  // Of a tensor with the slot's rank, if that has one. `extents` gets the bits of them all.
  TABI_INLINE bool axes(const Node* node, const TabiValue& cell, u64& extents) {
    const i64 rank = node->rule.first.rank;
    if (rank <= 0) return true;
    const i64* shape = cell.as.tensor->shape;
    if (shape == nullptr) return refuse_array(node, cell, {Problem::defect});
    const Axis* dim = axes_ + node->items.first;
    for (const i64* end = shape + rank; shape != end; ++shape, ++dim) {
      extents |= static_cast<u64>(*shape);
      // A number has no symbol and a name has no number, and either lack reads as all ones.
      if (*shape == (dim->constant & call_.values[dim->symbol])) [[likely]] {
        continue;
      }
      if ((dim->constant & dim->symbol) >= 0 && !new_extent(node, cell, dim)) return false;
    }
    return true;
  }

  // Of an axis that is not the number, or what the name has been so far.
  TABI_OUTLINE bool new_extent(const Node* node, const TabiValue& cell, const Axis* dim) {
    const auto axis = static_cast<u32>(dim - (axes_ + node->items.first));
    if (dim->is_static()) return refuse_array(node, cell, {Problem::extent, axis});
    if (names_ == nullptr) return true;
    if (!bind(names_[dim->symbol], cell.as.tensor->shape[axis]))
      return refuse_array(node, cell, {Problem::shared_extent, axis});
    return solver_.note(static_cast<u32>(dim->symbol), {&cell, node, axis}), true;
  }

  // What `memory` comes to for a tensor that is usual but for its device or its slot's Owned.
  TABI_OUTLINE bool placement(const Node* node, const TabiValue& cell) {
    const DLDevice found = cell.as.tensor->device;
    const bool is_shared = is_set(found) && same_device(found, call_.device) && !node->owned &&
                           is_on(found, node->options.device);
    return is_shared || memory(node, cell, 0);
  }

  TABI_OUTLINE bool memory(const Node* node, const TabiValue& cell, u64 extents) {
    const Slot slot = slot_of(node);
    const DLTensor& t = *cell.as.tensor;
    if (must_last(slot) && !record_lasts(slot, cell, cell)) return false;
    if (!is_sound(slot, t, extents)) return refuse(Problem::defect, slot, cell);
    const Misfit misfit = memory_misfit(*slot.node, cell, side_flags_ & TABI_READ_ONLY);
    if (misfit) return refuse({misfit.problem, {&cell, slot.node, misfit.axis}});
    return host_can_read(t.device) || device(slot, cell);
  }

  TABI_OUTLINE bool more(const Node* node, const TabiValue& cell) {
    const Slot slot = slot_of(node);
    return (slot->any_rank ? !slot.has_dims() || dims(slot, cell) : expressions(slot, cell)) &&
           (!slot.has_own_layout() || strides(slot, cell)) &&
           (!slot->options.disjoint || note_disjoint({&cell, slot.node, 0}));
  }

  // The lack of an owner comes first, and a Defect explains whatever else is wrong.
  TABI_COLD bool refuse_array(const Node* node, const TabiValue& cell, Misfit misfit) {
    const Slot slot = slot_of(node);
    if (must_last(slot) && !record_lasts(slot, cell, cell)) return false;
    return is_sound(slot, *cell.as.tensor, ~u64{0})
               ? refuse({misfit.problem, {&cell, node, misfit.axis}})
               : refuse(Problem::defect, slot, cell);
  }

  // Whether it has no Defect. `extents` is as `axes` gives it.
  TABI_INLINE bool is_sound(Slot slot, const DLTensor& t, u64 extents) const {
    if (extents >= slot->rule.extent_limit && shape_defect(t) != Defect::none) return false;
    if (t.data == nullptr ? has_data_ : t.byte_offset > static_cast<u64>(PTRDIFF_MAX))
      return element_count(t) == 0;
    return t.strides == nullptr || has_bounded_reach(t, t.ndim) || element_count(t) == 0;
  }

  TABI_OUTLINE bool element(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (const Problem problem = type_misfit(slot, t); problem != Problem::none)
      return refuse_array(slot.node, cell, {problem});
    if (!slot.has_variable() || names_ == nullptr) return true;
    if (!bind(names_[slot.variable()], dtype_value(t.dtype)))
      return refuse_array(slot.node, cell, {Problem::shared_dtype});
    return solver_.note(slot.variable(), {&cell, slot.node, 0}), true;
  }

  // All of a call's tensors that the host cannot read are on one device.
  bool device(Slot slot, const TabiValue& cell) {
    const DLDevice found = cell.as.tensor->device;
    if (!is_set(call_.device)) call_.device = found, call_.device_origin = {&cell, slot.node, 0};
    return same_device(call_.device, found) || refuse(Problem::shared_device, slot, cell);
  }

  TABI_INLINE bool expressions(Slot slot, const TabiValue& cell) {
    for (u32 i = 0; names_ != nullptr && i < slot.size(); ++i) {
      const Axis& dim = slot.axis(i);
      if (dim.is_expression() &&
          !solver_.note({&cell, slot.node, i}, dim, cell.as.tensor->shape[i]))
        return false;
    }
    return true;
  }

  // Only its shape counts.
  TABI_OUTLINE bool unconverted(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (shape_defect(t) != Defect::none) return refuse(Problem::defect, slot, cell);
    if (slot->any_rank && !slot.has_dims()) return true;
    return slot->any_rank || t.ndim == slot->rule.first.rank ? dims(slot, cell)
                                                             : refuse(Problem::rank, slot, cell);
  }

  // Of a shape that is sound, for a slot that may have a Dims.
  TABI_OUTLINE bool dims(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    const Pattern pattern = pattern_of(slot);
    const Misfit misfit = axes_fit(pattern, t, names_);
    for (u32 i = 0; names_ != nullptr && misfit.problem != Problem::rank && i < slot.size(); ++i) {
      const i64 found = i != pattern.variadic ? t.shape[pattern.axis_in(t, i)] : 0;
      if (!solver_.note({&cell, slot.node, i}, slot.axis(i), found)) return false;
    }
    return !misfit || refuse({misfit.problem, {&cell, slot.node, misfit.axis}});
  }

  TABI_OUTLINE bool strides(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (element_count(t) == 0) return true;
    const Pattern pattern = pattern_of(slot);
    const Misfit misfit = strides_fit(pattern, t, names_);
    for (u32 i = 0; pattern.has_strides && names_ != nullptr && i < slot.size(); ++i) {
      if (slot.stride(i).terms.count == 0) continue;
      const FoldedAxes found = pattern.folded(t, i);
      if (found.extent != 1 &&
          !solver_.note({&cell, slot.node, i, true}, slot.stride(i), found.stride))
        return false;
    }
    return !misfit ||
           refuse({misfit.problem, {&cell, slot.node, misfit.axis, pattern.has_strides}});
  }

  // Eithers and conditions

  TABI_OUTLINE bool settle(const Side& side) {
    if (!solver_.solve_all() || (eithers_ != nullptr && !solver_.test(false))) return false;
    for (; eithers_ != nullptr; eithers_ = eithers_->next) {
      if (!choose(eithers_->at)) return false;
    }
    last_either_ = &eithers_;
    const bool is_call = side.slot->kind == Kind::args && side.role == Role::argument;
    return solver_.test(is_call) && (!is_call || solver_.has_needs());
  }

  TABI_OUTLINE bool choose(const Origin& at) {
    const Slot either = call_.slot_at(at);
    for (u32 i = 0; i < either.size(); ++i) {
      if (!may_carry(either[i], *at.cell) || gives_way(either, i, *at.cell)) continue;
      bool bound = false;
      if (attempt(either[i], at, bound, nullptr)) {
        if (either.has_variable()) call_.values[either.variable()] = i;
        return !bound || solver_.solve_all();
      }
      if (fault_.problem == Problem::no_memory) return false;
    }
    return refuse_alternatives(either, at);
  }

  static bool may_carry(Slot alternative, const TabiValue& cell) {
    return cell.kind == alternative->rule.cell_kind || cell.kind == TABI_UINT ||
           cell.kind == TABI_NULL || alternative->rule.cell_kind == TABI_NULL;
  }

  TABI_COLD bool refuse_alternatives(Slot either, const Origin& at) {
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
  TABI_OUTLINE bool attempt(Slot alternative, const Origin& at, bool& bound, Causes* causes) {
    const CallSolver::Mark mark = solver_.begin_trial();
    const DLDevice device = call_.device;
    Deferred** const last_disjoint = last_disjoint_;
    if (value(alternative.node, *at.cell) && solver_.solve_all() &&
        (!solver_.has_pending() || solver_.check_open())) {
      bound = solver_.has_bound_since(mark);
      if (!bound || solver_.test(false)) return solver_.keep(mark), true;
    }
    if (causes != nullptr && fault_.problem != Problem::no_memory) {
      const ErrorCode code = Explainer(call_, fault_).add_cause(causes->text, at);
      if (causes->code == ErrorCode::type) causes->code = code;
    }
    solver_.undo(mark);
    call_.device = device;
    *(last_disjoint_ = last_disjoint) = nullptr;
    return false;
  }

  // Overlap

  bool note_disjoint(const Origin& at) {
    const DLTensor& t = *at.cell->as.tensor;
    if (may_overlap_itself(t)) return refuse({Problem::overlap, at});
    const bool in_call = role_ == Role::argument || role_ == Role::result;
    const bool matters =
        in_call && has_data_ && call_.sides[0].role == Role::argument && element_count(t) != 0;
    return !matters || defer(last_disjoint_, at.node, *at.cell);
  }

  TABI_OUTLINE bool check_overlaps() {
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
  union {
    Fault fault_;  // nothing reads it before a refusal has set it
  };
  TabiError* error_ = nullptr;  // in place of the fault, where no alternative fits
  const Axis* axes_ = call_.table->axes;
  // Of the side:
  i64* names_ = nullptr;  // the call's values, unless the side binds nothing
  u32 side_flags_ = 0;    // those of a tensor that matter on it
  u32 owner_flag_ = 0;    // the one of them that is wanted
  Role role_ = Role::argument;
  bool is_result_ = false;
  bool has_data_ = true;

  Deferred* eithers_ = nullptr;
  Deferred** last_either_ = &eithers_;
  Deferred* disjoint_ = nullptr;  // the arrays that must overlap no other argument
  Deferred** last_disjoint_ = &disjoint_;
  Walk walk_;
  Arena arena_;
  CallSolver solver_{call_, fault_, arena_};
};

}  // namespace tabi::inline v3::detail
