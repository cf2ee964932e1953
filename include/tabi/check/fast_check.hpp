// The unrolled check of a signature that is known while compiling: check/fast_leaves.hpp for each
// of its slots, so that only comparisons with constants are left.
#pragma once

#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/check/compare.hpp"
#include "tabi/check/fast_dims.hpp"
#include "tabi/check/fast_leaves.hpp"
#include "tabi/check/pattern.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v3::detail {

constexpr bool may_leave_host(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array && slot->options.device != DeviceRule::host;
  });
}

// The same, or an Any may hold such an array.
constexpr bool may_hold_device(Slot root) {
  return may_leave_host(root) || any_slot(root, [](Slot slot) { return slot->kind == Kind::any; });
}

constexpr bool may_be_written(Slot root) {
  return any_slot(root,
                  [](Slot slot) { return slot->kind == Kind::any || slot->options.writable; });
}

constexpr bool has_kind(Slot root, Kind kind) {
  return any_slot(root, [kind](Slot slot) { return slot->kind == kind; });
}

constexpr bool has_expressions(Slot root) {
  return any_slot(root, [](Slot slot) {
    bool found = false;
    each_axis(slot, [&found](const Axis& axis) { found = found || axis.is_expression(); });
    return found;
  });
}

// Whether a statically checked value can still be wrong there: null, or at odds with the call.
constexpr bool can_be_wrong(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array || slot->kind == Kind::handle || slot->kind == Kind::any ||
           slot->kind == Kind::dtype || slot->kind == Kind::either || says_more(slot);
  });
}

// Unrolling more slots than this would cost more to compile than it could save.
constexpr bool is_wide(Slot root) {
  int left = max_unrolled;
  return any_slot(root, [&left](Slot /*slot*/) { return --left < 0; });
}

constexpr bool has_disjoint(Slot root) {
  return any_slot(root, [](Slot slot) { return slot->options.disjoint; });
}

// The unrolled check compares each Disjoint array with each other, which suits only plain
// arguments.
constexpr bool is_unrolled(Slot root) {
  bool is_flat = root->kind == Kind::args;
  for (u32 i = 0; i < root.size(); ++i)
    is_flat = is_flat && !has_children(root[i]->kind) && root[i]->kind != Kind::any;
  return !is_wide(root) && (is_flat || !has_disjoint(root));
}

// The cells have passed all else.
TABI_OUTLINE bool are_disjoint(Slot args, const TabiValue* cells) {
  Footprint bytes[max_unrolled];
  for (u32 i = 0; i < args.size(); ++i) {
    const bool is_tensor = cells[i].kind == TABI_TENSOR;
    bytes[i] = is_tensor ? footprint_of(*cells[i].as.tensor) : Footprint{0, 0};
    const bool disjoint = args[i]->options.disjoint;
    if (disjoint && is_tensor && may_overlap_itself(*cells[i].as.tensor)) return false;
    for (u32 j = 0; j < i; ++j) {
      if (bytes[i].meets(bytes[j]) && (disjoint || args[j]->options.disjoint)) return false;
    }
  }
  return true;
}

// L is a Lowered. Slots are known by the index of their node.
template <class L>
class TABI_HIDDEN FastCheck {
  using Symbols = std::make_integer_sequence<u32, L::sizes.symbols>;

 public:
  static constexpr bool uses_device =
      may_leave_host(args_of(L::table)) || may_leave_host(results_of(L::table));

  // What the call has bound, by symbol.
  struct Values {
    i64 of[L::sizes.symbols + 1];
  };

  TABI_INLINE FastCheck() : FastCheck(Symbols{}) {}

  // One by one, so that the compiler can keep them in registers.
  TABI_INLINE static void copy(const Values& from, Values& to) { copy(from, to, Symbols{}); }

  // Goes on from where the Checker has accepted the arguments.
  TABI_INLINE void resume(const Values& values, [[maybe_unused]] DLDevice device) {
    copy(values, bound);
    if constexpr (uses_device) device_ = device;
  }

  template <bool Trusted = false>
  TABI_INLINE bool args([[maybe_unused]] const TabiContext* context, const TabiValue* cells) {
    if constexpr (uses_device) device_ = required_device(context);
    return root<Builder::args_node, Trusted ? Pass::trusted : Pass::argument>(cells);
  }

  // After `args`, if the two share anything. `Typed` results come from Owned values of these types.
  template <bool Typed>
  TABI_INLINE bool results(const TabiValue* cells) {
    return root<Builder::results_node, Typed ? Pass::typed : Pass::result>(cells);
  }

  // After `args`, for the caller's buffers in the cells of all the results, or of the Outs.
  template <bool Trusted>
  TABI_INLINE bool outputs(const TabiValue* cells) {
    return root<Builder::results_node, Trusted ? Pass::trusted : Pass::output>(cells);
  }
  template <bool Trusted>
  TABI_INLINE bool outs([[maybe_unused]] const TabiContext* context, const TabiValue* args,
                        const TabiValue* cells) {
    constexpr Slot all = results_of(L::table);
    constexpr u32 first = returned_count(L::table);
    constexpr u32 list = sole_list(args_of(L::table));
    if constexpr (uses_device) {
      out_device_ = context != nullptr && is_set(context->device)
                        ? context->device
                        : (is_set(device_) ? device_ : cpu());
    }
    if constexpr (list != args_of(L::table).size()) out_size_ = args[list].as.list->size;
    return values<all->items.first + first, Trusted ? Pass::trusted_out : Pass::out, 0>(
        cells + first, std::make_integer_sequence<u32, all.size() - first>{});
  }

  // The shape and the element type of an Out's array, if the arguments have fixed them. It has no
  // Dims.
  template <u32 N>
  TABI_INLINE bool describe(i64* shape, DType& dtype) const {
    constexpr Node node = *slot(N).node;
    if constexpr (node.variable != no_symbol) {
      if (bound.of[node.variable] < 0) return false;
    }
    dtype = node.variable != no_symbol
                ? dtype_in(bound.of[node.variable != no_symbol ? node.variable : 0])
                : node.dtype;
    return evaluate<node.items.first>(shape, std::make_integer_sequence<u32, node.items.count>{});
  }

  static constexpr Slot slot(u32 node) { return {&L::table, L::table.nodes + node}; }
  template <u32 N>
  static constexpr ArrayRule rule = rule_of(slot(N));

  Values bound;

 private:
  template <u32... S>
  TABI_INLINE explicit FastCheck(std::integer_sequence<u32, S...> /*symbols*/) {
    [[maybe_unused]] const i64 each[] = {(bound.of[S] = -1)..., 0};
  }
  template <u32... S>
  TABI_INLINE static void copy([[maybe_unused]] const Values& from, [[maybe_unused]] Values& to,
                               std::integer_sequence<u32, S...> /*symbols*/) {
    [[maybe_unused]] const i64 each[] = {(to.of[S] = from.of[S])..., 0};
  }

  template <u32 First, u32... I>
  TABI_INLINE bool evaluate([[maybe_unused]] i64* shape,
                            std::integer_sequence<u32, I...> /*dims*/) const {
    return (FastDims<L>::template evaluate<First + I>(bound.of, shape[I]) && ...);
  }

  template <u32 N>
  static constexpr Pattern pattern = pattern_of(slot(N));

  template <u32 N, Pass P>
  TABI_INLINE bool root([[maybe_unused]] const TabiValue* cells) {
    if constexpr (!is_unrolled(slot(N))) {
      return false;
    } else if constexpr (L::sizes.conditions == 0 && !has_expressions(slot(N)) &&
                         !has_kind(slot(N), Kind::either) && !has_disjoint(slot(N))) {
      return items<N, P>(cells);
    } else {
      constexpr u32 rounds = FastDims<L>::order.last_round[N] + 1;
      constexpr bool disjoint = has_disjoint(slot(N));
      return items<N, P>(cells) && solve<N>(cells, std::make_integer_sequence<u32, rounds>{}) &&
             items<N, Pass::alternatives, N>(cells) &&
             test<N>(std::make_integer_sequence<u32, L::sizes.conditions>{}) &&
             (!disjoint || are_disjoint(slot(N), cells));
    }
  }

  template <u32 N, u32... Round>
  TABI_INLINE bool solve(const TabiValue* cells, std::integer_sequence<u32, Round...> /*rounds*/) {
    return (items<N, Pass::expressions, Round>(cells) && ...);
  }

  template <u32 N, u32... C>
  TABI_INLINE bool test(std::integer_sequence<u32, C...> /*conditions*/) {
    return (FastDims<L>::template holds<C, N>(bound.of) && ...);
  }

  // R is the round of a pass over expressions, and the root of one over alternatives.
  template <u32 N, Pass P, u32 R = 0>
  TABI_INLINE bool items(const TabiValue* cells) {
    return values<slot(N)->items.first, P, R>(cells,
                                              std::make_integer_sequence<u32, slot(N).size()>{});
  }

  template <u32 First, Pass P, u32 R, u32... I>
  TABI_INLINE bool values([[maybe_unused]] const TabiValue* cells,
                          std::integer_sequence<u32, I...> /*items*/) {
    return (value<First + I, P, R>(cells[I]) && ...);
  }

  template <u32 N, Pass P, u32 R = 0>
  TABI_INLINE bool value([[maybe_unused]] const TabiValue& cell) {
    constexpr Node node = *slot(N).node;
    constexpr u32 kind = cell_kind_of(node);
    if constexpr ((P == Pass::expressions && !has_expressions(slot(N))) ||
                  (P == Pass::alternatives && !has_kind(slot(N), Kind::either)) ||
                  (P == Pass::typed && node.out) ||
                  (P == Pass::output && !node.rule.takes_buffers)) {
      return true;
    } else if (node.optional && cell.kind == TABI_NULL) {
      return !is_counted(cell);
    } else if constexpr (node.kind == Kind::either) {
      if constexpr (P == Pass::alternatives) return choose<N, R>(cell);
      return true;
    } else if constexpr (P == Pass::typed && !can_be_wrong(slot(N))) {
      return true;
    } else if constexpr (!has_items(node.kind) && P == Pass::expressions) {
      return dims<N, R>(cell,
                        std::make_integer_sequence<u32, node.items.count + node.strides.count>{});
    } else if constexpr (node.kind == Kind::array && is_out(P)) {
      return out_passes<N, P>(cell, std::make_integer_sequence<u32, node.items.count>{});
    } else if constexpr (node.kind == Kind::array) {
      return array_passes(rule<N>, node.owned, cell, P, bound.of, device_) &&
             pattern_passes<N>(cell);
    } else if constexpr (node.kind == Kind::dtype) {
      return cell.kind == kind && cell.flags == 0 &&
             dtype_fits(slot(N), dtype_in(cell), bound.of) == Problem::none;
    } else if constexpr (node.kind == Kind::null || node.kind == Kind::scalar) {
      return (P == Pass::trusted || number_passes(kind, node.dtype, cell)) &&
             constraint_passes<N>(cell);
    } else if constexpr (!has_items(node.kind)) {
      return leaf_passes(slot(N), cell, P) && constraint_passes<N>(cell);
    } else if constexpr (kind == TABI_DICT && P == Pass::trusted) {
      return value<N, Pass::argument>(cell);
    } else {
      constexpr bool known = !is_untyped(P);
      if (!known && !record_passes(kind, cell, P)) return false;
      const TabiList& list = *cell.as.list;
      if constexpr (is_record(node.kind)) {
        return (known || has_items_of(node.items.count, list)) && items<N, P, R>(list.items);
      } else {
        return (!is_out(P) || list.size == out_size_) &&
               each_passes(list, kind == TABI_DICT, P,
                           [this](const TabiValue& item)
                               TABI_INLINE_LAMBDA { return this->template items<N, P, R>(&item); });
      }
    }
  }

  // It must be just what would be allocated, so nothing in it may bind a name.
  template <u32 N, Pass P, u32... I>
  TABI_INLINE bool out_passes(const TabiValue& cell, std::integer_sequence<u32, I...> /*dims*/) {
    constexpr Node node = *slot(N).node;
    constexpr u32 first = node.items.first;
    if constexpr (node.variable != no_symbol) {
      if (bound.of[node.variable] < 0) return false;
    }
    [[maybe_unused]] i64 shape[sizeof...(I) + 1];

    return (FastDims<L>::template evaluate<first + I>(bound.of, shape[I]) && ...) &&
           array_passes(rule<N>, false, cell, P, bound.of, device_) && pattern_passes<N>(cell) &&
           ((!L::table.axes[first + I].is_expression() ||
             cell.as.tensor->shape[pattern<N>.axis_in(*cell.as.tensor, I)] == shape[I]) &&
            ...) &&
           (node.options.device != DeviceRule::any ||
            same_device(cell.as.tensor->device, out_device_));
  }

  // No type proves these, so a trusted call has them too.

  template <u32 N>
  TABI_INLINE bool pattern_passes([[maybe_unused]] const TabiValue& cell) {
    if constexpr (slot(N).has_dims()) {
      if (axes_fit(pattern<N>, *cell.as.tensor, bound.of)) return false;
    }
    if constexpr (slot(N).has_own_layout()) {
      if (strides_fit(pattern<N>, *cell.as.tensor, bound.of)) return false;
    }
    return true;
  }

  template <u32 N>
  TABI_INLINE bool constraint_passes([[maybe_unused]] const TabiValue& cell) {
    if constexpr (slot(N)->values.count != 0) {
      return is_listed(slot(N), cell);
    } else if constexpr (slot(N).size() != 0) {
      constexpr Axis dim = slot(N).axis(0);
      return extent_fits(dim, L::table.terms, cell.as.integer, bound.of) == Problem::none;
    } else {
      return true;
    }
  }

  // The slot's dims, and then its strides.
  template <u32 N, u32 Round, u32... I>
  TABI_INLINE bool dims(const TabiValue& cell, std::integer_sequence<u32, I...> /*dims*/) {
    return (dim<N, Round, I % slot(N).size(), (I >= slot(N).size())>(cell) && ...);
  }

  template <u32 N, u32 Round, u32 I, bool IsStride>
  TABI_INLINE bool dim([[maybe_unused]] const TabiValue& cell) {
    constexpr u32 axis = (IsStride ? slot(N)->strides : slot(N)->items).first + I;
    if constexpr (!L::table.axes[axis].is_expression() ||
                  FastDims<L>::order.steps[axis].round != Round) {
      return true;
    } else if constexpr (slot(N)->kind != Kind::array) {
      return FastDims<L>::template solve<axis>(cell.as.integer, bound.of);
    } else if constexpr (IsStride) {
      const FoldedAxes found = pattern<N>.folded(*cell.as.tensor, I);
      return found.extent == 1 || FastDims<L>::template solve<axis>(found.stride, bound.of);
    } else {
      const DLTensor& t = *cell.as.tensor;
      return FastDims<L>::template solve<axis>(t.shape[pattern<N>.axis_in(t, I)], bound.of);
    }
  }

  // It passes over an alternative only if that is sure not to fit, and stays with the next.
  template <u32 N, u32 Root, u32 I = 0>
  TABI_INLINE bool choose([[maybe_unused]] const TabiValue& cell) {
    if constexpr (I == slot(N).size()) {
      return false;
    } else {
      constexpr u32 alternative = slot(N)->items.first + I;
      if (I + 1 != slot(N).size() && is_ruled_out<alternative>(cell))
        return choose<N, Root, I + 1>(cell);
      if constexpr (next_wider(slot(N), I, I) != slot(N).size()) {
        if (gives_way(slot(N), I, cell)) return choose<N, Root, I + 1>(cell);
      }
      if constexpr (slot(N).has_variable()) bound.of[slot(N).variable()] = I;
      constexpr Pass pass = Root == Builder::args_node ? Pass::argument : Pass::result;
      constexpr u32 round = FastDims<L>::order.last_round[Root];
      return value<alternative, pass>(cell) && value<alternative, Pass::expressions, round>(cell);
    }
  }

  template <u32 N>
  TABI_INLINE bool is_ruled_out(const TabiValue& cell) const {
    constexpr Node node = *slot(N).node;
    constexpr u32 kind = cell_kind_of(node);
    if (node.kind == Kind::any || cell.kind == TABI_UINT) return false;
    if (cell.kind != kind) return true;
    if constexpr (node.kind == Kind::array) {
      Values trial;
      copy(bound, trial);
      const DLTensor* t = cell.as.tensor;
      return t != nullptr && t->shape != nullptr &&
             !(type_passes(rule<N>, *t) && variable_passes(rule<N>, *t, trial.of) &&
               dims_pass(rule<N>, t->shape, false, trial.of));
    } else {
      return is_record(node.kind) && cell.as.list != nullptr &&
             cell.as.list->size != node.items.count;
    }
  }

  DLDevice device_{};
  DLDevice out_device_{};  // as result_device gives it
  size_t out_size_ = 0;    // of each ListOf in an Out
};

}  // namespace tabi::inline v3::detail
