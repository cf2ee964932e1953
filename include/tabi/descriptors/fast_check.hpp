// The fast path of a signature that is known while compiling: check/quick.hpp, unrolled over its
// slots with a constant rule for each, so that only comparisons with constants are left.
#pragma once

#include <array>
#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/check/quick.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/descriptors/lower.hpp"

namespace tabi::inline v2::detail {

constexpr bool may_leave_host(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array && slot->options.device != DeviceRule::host;
  });
}

// Whether a statically checked value can still be wrong there: null, or at odds with the call.
constexpr bool can_be_wrong(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array || slot->kind == Kind::handle || slot->kind == Kind::any;
  });
}

// Unrolling more slots than this would cost more to compile than it could save.
constexpr bool is_wide(Slot root) {
  int slots = 0;
  return any_slot(root, [&slots](Slot /*slot*/) { return ++slots > max_unrolled; });
}

constexpr bool has_disjoint(Slot root) {
  return any_slot(root, [](Slot slot) { return slot->options.disjoint; });
}

// The fast path compares each Disjoint array with each other, which suits a few plain arguments.
constexpr bool is_flat_call(Slot root) {
  for (u32 i = 0; i < root.size(); ++i) {
    if (has_items(root[i]->kind) || root[i]->kind == Kind::any) return false;
  }
  return root->kind == Kind::args && !is_wide(root);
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
 public:
  static constexpr bool uses_device =
      may_leave_host(args_of(L::table)) || may_leave_host(results_of(L::table));

  TABI_INLINE FastCheck() {
    for (i64& value : values_) value = -1;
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

 private:
  static constexpr Slot slot(u32 node) { return {&L::table, L::table.nodes + node}; }

  template <u32 N>
  static constexpr ArrayRule rule = bounded_rule_of(slot(N));

  // A template, so that only a wide signature has them.
  template <u32 Nodes>
  static constexpr auto all_rules = [] {
    std::array<ArrayRule, Nodes> rules;
    for (u32 i = 0; i < Nodes; ++i) {
      if (slot(i)->kind == Kind::array) rules[i] = bounded_rule_of(slot(i));
    }
    return rules;
  }();

  template <u32 N, Pass P>
  TABI_INLINE bool root(const TabiValue* cells) {
    constexpr bool solves = has_expressions(slot(N));
    if constexpr (has_disjoint(slot(N))) {
      if constexpr (!is_flat_call(slot(N))) {
        return false;
      } else {
        return items<N, P>(cells) && items<N, Pass::expressions>(cells) &&
               are_disjoint(slot(N), cells);
      }
    } else if constexpr (is_wide(slot(N))) {
      QuickLoop loop{all_rules<L::sizes.nodes>.data(),
                     {values_, &device_},
                     N == Builder::args_node ? Pass::argument : Pass::result};
      return loop.items(slot(N), cells) &&
             (!solves || (loop.pass = Pass::expressions, loop.items(slot(N), cells)));
    } else if constexpr (solves) {
      return items<N, P>(cells) && items<N, Pass::expressions>(cells);
    } else {
      return items<N, P>(cells);
    }
  }

  template <u32 N, Pass P>
  TABI_INLINE bool items(const TabiValue* cells) {
    return values<slot(N)->items.first, P>(cells,
                                           std::make_integer_sequence<u32, slot(N).size()>{});
  }

  template <u32 First, Pass P, u32... I>
  TABI_INLINE bool values([[maybe_unused]] const TabiValue* cells,
                          std::integer_sequence<u32, I...> /*items*/) {
    return (value<First + I, P>(cells[I]) && ...);
  }

  template <u32 N, Pass P>
  TABI_INLINE bool value([[maybe_unused]] const TabiValue& cell) {
    constexpr Node node = *slot(N).node;
    constexpr u32 kind = cell_kind_of(node);
    if constexpr (node.optional) {
      if (cell.kind == TABI_NULL) return !is_counted(cell);
    }
    if constexpr ((P == Pass::expressions && !has_expressions(slot(N))) ||
                  (P == Pass::typed && !can_be_wrong(slot(N)))) {
      return true;
    } else if constexpr (node.kind == Kind::array && P == Pass::expressions) {
      return expressions_pass(rule<N>, cell, values_);
    } else if constexpr (node.kind == Kind::array) {
      return array_passes(rule<N>, node.owned, cell, P, {values_, &device_});
    } else if constexpr (node.kind == Kind::null || node.kind == Kind::scalar) {
      return P == Pass::trusted || number_passes(kind, node.dtype, cell);
    } else if constexpr (!has_items(node.kind)) {
      return leaf_passes(slot(N), cell, P);
    } else if constexpr (kind == TABI_DICT && P == Pass::trusted) {
      return value<N, Pass::argument>(cell);
    } else {
      constexpr bool known = P != Pass::argument && P != Pass::result;
      if (!known && !record_passes(kind, cell, P)) return false;
      const TabiList& list = *cell.as.list;
      if constexpr (is_record(node.kind)) {
        return (known || has_items_of(node.items.count, list)) && items<N, P>(list.items);
      } else {
        return each_passes(list, kind == TABI_DICT, P,
                           [this](const TabiValue& item)
                               TABI_INLINE_LAMBDA { return this->template items<N, P>(&item); });
      }
    }
  }

  i64 values_[L::table.symbol_count + 1];
  DLDevice device_{};
};

// Checks one value on its own. `label` starts the path of an error.
template <class D>
TABI_INLINE TabiError* verify(const TabiValue& cell, const char* label, Role role) {
  if (FastCheck<Alone<D>>().args(nullptr, &cell)) [[likely]] {
    return nullptr;
  }
  return check_value({label, role, slot_of<D>(), &cell});
}

}  // namespace tabi::inline v2::detail
