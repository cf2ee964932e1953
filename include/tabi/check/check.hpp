// Whether values fit a signature. This is the only code that refuses one: the typed path's
// compiled checks merely recognise the usual case, and come here with anything else.
#pragma once

#include <cfloat>
#include <span>
#include <string_view>
#include <utility>

#include "tabi/check/explain.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/core/context.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// Without <cmath>, which is slow to compile.
TABI_INLINE f64 magnitude_of(f64 x) {
#if defined(__GNUC__) || defined(__clang__)
  return __builtin_fabs(x);
#else
  return x < 0 ? -x : x;
#endif
}

inline bool is_infinite(const TabiValue& cell) {
  return cell.kind == TABI_FLOAT && magnitude_of(cell.as.real) > DBL_MAX;
}

// The cell is a number of kind `kind`, which `dtype` can travel as. Infinity is left to the caller.
TABI_INLINE bool is_in_range(const TabiValue& cell, u32 kind, DType dtype) {
  if (kind == TABI_FLOAT) {
    return dtype.bits == 64 || !(magnitude_of(cell.as.real) >= overflow_of(dtype));
  }
  if (kind == TABI_BOOL) return cell.as.uinteger <= 1;
  if (kind == TABI_INT && dtype.code == kDLInt) {
    return sign_extend(cell.as.uinteger, dtype.bits) == cell.as.integer;
  }
  return cell.as.uinteger <= highest_of(dtype) && (kind == TABI_UINT || cell.as.integer >= 0);
}

constexpr bool is_on(DLDevice device, DeviceRule place) {
  return place == DeviceRule::any ||
         (place == DeviceRule::host ? host_can_read(device) : cuda_can_read(device));
}

constexpr u32 alignment_of(const Options& options, DType dtype) {
  return options.alignment > alignment_of(dtype) ? options.alignment : alignment_of(dtype);
}

// How many of the last axes must be as in a row-major array.
constexpr int dense_axes(Layout layout, int rank) {
  if (layout == Layout::row_major) return rank;
  return layout == Layout::inner_contiguous ? 1 : 0;
}

// The keys before cell `at` are known to be in order.
inline bool is_next_key(const TabiList& dict, size_t at) {
  const TabiValue& key = dict.items[at];
  return key.kind == TABI_STRING && is_well_formed(key) &&
         (at == 0 || string_in(dict.items[at - 2]) < string_in(key));
}

class Checker {
 public:
  Checker(std::span<const Side> sides, const TabiContext* context)
      : sides_(sides), table_(*sides[0].slot.table), device_(required_device(context)) {}

  TABI_OUTLINE TabiError* run() {
    bindings_ = arena_.take<Binding>(table_.symbol_count);
    if (bindings_ == nullptr) return no_memory();
    for (u32 i = 0; i < table_.symbol_count; ++i) bindings_[i].value = -1;
    for (const Side& side : sides_) {
      role_ = side.role;
      if (!value(side.slot, *side.cell)) return error_;
    }
    return solve_sums() ? nullptr : error_;
  }

 private:
  // A sum that has not been checked yet, because bare names bind first.
  struct Sum {
    Origin at;
    Sum* next;
  };

  TABI_COLD bool refuse(const Fault& fault) {
    error_ = Explainer(sides_, bindings_, device_, fault).error();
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
    if (role_ == Role::unconverted && (cell.flags & to_be_converted) != 0) {
      return (shape_defect(*cell.as.tensor) == Defect::none ||
              refuse(Problem::defect, slot, cell)) &&
             shape(slot, cell);
    }
    if (must_last(slot) && !record_lasts(slot, cell, cell)) return false;
    switch (kind) {
      case Kind::null:
      case Kind::string: return true;
      case Kind::scalar:
        return is_in_range(cell, cell.kind, slot->dtype) || is_infinite(cell) ||
               refuse(Problem::range, slot, cell);
      case Kind::handle:
        return slot.label() == cell.as.handle->type || refuse(Problem::handle_type, slot, cell);
      case Kind::array: return element(slot, cell) && shape(slot, cell) && memory(slot, cell);
      default: return items(slot, cell);
    }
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

  bool element(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (defect_of(t) != Defect::none) return refuse(Problem::defect, slot, cell);
    if (!slot.admits(t.dtype)) return refuse(Problem::dtype, slot, cell);
    if (!slot.has_variable() || role_ == Role::item) return true;
    Binding& binding = bindings_[slot.variable()];
    if (binding.value < 0) binding = {0, {&cell, slot.node, 0}};
    return DType(t.dtype) == binding.origin.cell->as.tensor->dtype ||
           refuse({Problem::shared_dtype, {&cell, slot.node, 0}, 0, binding.origin});
  }

  bool shape(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (slot->any_rank) return true;
    if (static_cast<u32>(t.ndim) != slot.size()) return refuse(Problem::rank, slot, cell);
    for (u32 i = 0; i < slot.size(); ++i) {
      const Axis& axis = slot.axis(i);
      const Origin here{&cell, slot.node, i};
      if (axis.is_static()) {
        if (t.shape[i] != axis.constant) return refuse({Problem::extent, here, axis.constant});
      } else if (role_ == Role::item) {
        continue;
      } else if (axis.is_name()) {
        Binding& binding = bindings_[table_.term(axis, 0)];
        if (binding.value < 0) binding = {t.shape[i], here};
        if (binding.value != t.shape[i]) {
          return refuse({Problem::shared_extent, here, binding.value, binding.origin});
        }
      } else if (axis.is_sum() && !defer(here)) {
        return false;
      }
    }
    return true;
  }

  bool memory(Slot slot, const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    const Options& options = slot->options;
    const Origin here{&cell, slot.node, 0};
    if (!is_on(t.device, options.device)) return refuse(Problem::place, slot, cell);
    if (!host_can_read(t.device)) {
      if (!is_set(device_)) {
        device_ = t.device;
        device_origin_ = here;
      }
      if (!same_device(device_, t.device)) {
        return refuse({Problem::shared_device, here, 0, device_origin_});
      }
    }
    i64 stride = 0;
    if (const int axis = misplaced_axis(t, dense_axes(options.layout, t.ndim), stride); axis >= 0) {
      return refuse({Problem::stride, {&cell, slot.node, static_cast<u32>(axis)}, stride});
    }
    if (const u32 alignment = alignment_of(options, t.dtype); misalignment(t, alignment) != 0) {
      return refuse({Problem::alignment, here, alignment});
    }
    if (is_padded(cell)) return refuse(Problem::padded, slot, cell);
    const bool written = options.writable || role_ == Role::output;
    return !written || (cell.flags & TABI_READ_ONLY) == 0 || refuse(Problem::read_only, slot, cell);
  }

  // Sums

  bool defer(const Origin& at) {
    Sum* sum = arena_.take<Sum>();
    if (sum == nullptr) {
      error_ = no_memory();
      return false;
    }
    *sum = {at, nullptr};
    *std::exchange(last_sum_, &sum->next) = sum;
    return true;
  }

  const Axis& axis_at(const Origin& at) const { return Slot{&table_, at.node}.axis(at.axis); }
  static i64 extent_at(const Origin& at) { return at.cell->as.tensor->shape[at.axis]; }

  u32 times_in(const Axis& axis, u32 symbol) const {
    u32 times = 0;
    for (u32 i = 0; i < axis.terms.count; ++i) times += table_.term(axis, i) == symbol ? 1U : 0U;
    return times;
  }

  // What a sum's constant and bound names come to; INT64_MAX, which no extent is, on overflow.
  i64 known_part(const Axis& axis) const {
    i64 known = axis.constant;
    for (u32 i = 0; i < axis.terms.count; ++i) {
      const i64 term = bindings_[table_.term(axis, i)].value;
      if (term > 0) known = term > INT64_MAX - known ? INT64_MAX : known + term;
    }
    return known;
  }

  // Checks the sum, or binds its one unknown. `settled` stays false if it has several.
  bool solve(const Origin& at, bool& settled) {
    const Axis& axis = axis_at(at);
    const i64 known = known_part(axis);
    u32 unknown = 0;
    u32 unknowns = 0;
    for (u32 i = 0; i < axis.terms.count; ++i) {
      if (bindings_[table_.term(axis, i)].value >= 0) continue;
      unknown = table_.term(axis, i);
      ++unknowns;
    }
    const i64 rest = extent_at(at) - known;
    settled = unknowns == 0 || times_in(axis, unknown) == unknowns;
    if (unknowns == 0) return rest == 0 || refuse({Problem::sum, at, known});
    if (rest < 0) return refuse({Problem::sum_too_small, at, known});
    if (!settled) return true;
    if (rest % unknowns != 0) return refuse({Problem::sum_not_whole, at});
    bindings_[unknown] = {rest / unknowns, at};
    return true;
  }

  bool same_unknowns(const Axis& a, const Axis& b) const {
    for (const Axis* axis : {&a, &b}) {
      for (u32 i = 0; i < axis->terms.count; ++i) {
        const u32 symbol = table_.term(*axis, i);
        if (bindings_[symbol].value < 0 && times_in(a, symbol) != times_in(b, symbol)) return false;
      }
    }
    return true;
  }

  bool solve_sums() { return sums_ == nullptr || (settle_sums() && compare_open_sums()); }

  TABI_OUTLINE bool settle_sums() {
    for (bool progress = true; progress;) {
      progress = false;
      for (Sum** link = &sums_; *link != nullptr;) {
        bool settled = false;
        if (!solve((*link)->at, settled)) return false;
        progress = progress || settled;
        if (settled) {
          *link = (*link)->next;
        } else {
          link = &(*link)->next;
        }
      }
    }
    return true;
  }

  // Sums of the same unknowns must leave them the same total.
  TABI_OUTLINE bool compare_open_sums() {
    Sum* firsts = nullptr;  // of each set of unknowns
    for (Sum* rest = sums_; rest != nullptr;) {
      Sum* sum = std::exchange(rest, rest->next);
      const Sum* first = firsts;
      while (first != nullptr && !same_unknowns(axis_at(first->at), axis_at(sum->at)))
        first = first->next;
      if (first == nullptr) {
        sum->next = std::exchange(firsts, sum);
        continue;
      }
      const i64 wanted =
          extent_at(first->at) - known_part(axis_at(first->at)) + known_part(axis_at(sum->at));
      if (extent_at(sum->at) != wanted) {
        return refuse({Problem::shared_extent, sum->at, wanted, first->at});
      }
    }
    return true;
  }

  std::span<const Side> sides_;
  const Table& table_;
  Role role_ = Role::argument;
  Binding* bindings_ = nullptr;
  DLDevice device_;
  Origin device_origin_{};
  Sum* sums_ = nullptr;
  Sum** last_sum_ = &sums_;
  TabiError* error_ = nullptr;
  Walk walk_;
  Arena arena_;
};

// An array of cells, seen as one list.
class Cells {
 public:
  Cells(const TabiValue* cells, size_t count)
      : list_{const_cast<TabiValue*>(cells), count},
        cell_(pointer_cell(TABI_LIST, TABI_DESTINATION, &list_)) {}
  Cells(const Cells&) = delete;
  Cells& operator=(const Cells&) = delete;
  ~Cells() = default;

  const TabiValue& cell() const { return cell_; }
  const TabiValue* data() const { return list_.items; }
  size_t size() const { return list_.size; }

 private:
  TabiList list_;
  TabiValue cell_;
};

TABI_OUTLINE TabiError* check_value(const Side& side) { return Checker({&side, 1}, nullptr).run(); }

TABI_OUTLINE TabiError* check_args(const Table& table, const TabiContext* context,
                                   const TabiValue* args, size_t count) noexcept {
  const Cells list(args, count);
  const Side side{"args", Role::argument, args_of(table), &list.cell()};
  return Checker({&side, 1}, context).run();
}

// The arguments are read again, because they share their dims and device with the results.
TABI_OUTLINE TabiError* check_results(const Table& table, const TabiContext* context,
                                      const TabiValue* args, const TabiValue& results,
                                      Role role = Role::result) {
  const Cells list(args, args_of(table).size());
  const Side sides[] = {
      {"args", Role::argument, args_of(table), &list.cell()},
      {role == Role::result ? "results" : "into", role, results_of(table), &results}};
  return Checker(sides, context).run();
}

// What any callee checks before it looks at its arguments.
TABI_COLD TabiError* check_counts(const TabiContext* context, const TabiValue* results,
                                  size_t count, size_t wanted) {
  if (context != nullptr && context->struct_size < sizeof(TabiContext)) {
    return fail(ErrorCode::malformed, Text() << "a TabiContext's struct_size must be at least "
                                             << sizeof(TabiContext) << ", found "
                                             << context->struct_size);
  }
  if (count == wanted && (results != nullptr || count == 0)) return nullptr;
  Text text;
  text << "results: must have room for " << Count{wanted, "result"} << ", found ";
  return fail(ErrorCode::arity, count == wanted ? text << "a null pointer" : text << count,
              "results");
}

}  // namespace tabi::inline v2::detail
