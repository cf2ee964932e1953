// bind/permutation.hpp's fast path, unrolled over a declared signature, for a trusted call. Only
// the place of each item is left to look up.
#pragma once

#include <utility>

#include "tabi/bind/entries.hpp"
#include "tabi/descriptors/fast_check.hpp"

namespace tabi::inline v3::detail {

// L is a Lowered. The callee's cells and lists are kept by the index of the declared node.
template <class L>
class TABI_HIDDEN Reorder {
 public:
  static constexpr TabiCall entry() {
    if constexpr ((may_be_reordered(args_of(L::table)) || may_be_reordered(results_of(L::table))) &&
                  !is_wide(args_of(L::table)) && !is_wide(results_of(L::table))) {
      return call;
    } else {
      return nullptr;
    }
  }

 private:
  static constexpr Slot slot(u32 node) { return {&L::table, L::table.nodes + node}; }
  template <u32 N>
  using Each = std::make_integer_sequence<u32, slot(N).size()>;

  // The callee is checked, and does not throw.
  static TabiError* call(void* state, const TabiContext* context, const TabiValue* args,
                         size_t /*arg_count*/, TabiValue* results,
                         size_t /*result_count*/) noexcept {
    const auto& adapter = *static_cast<const AdapterHead*>(state);
    Reorder self;
    const TabiValue* sent = self.gather<Builder::args_node>(
        adapter.places, const_cast<TabiValue*>(args), Each<Builder::args_node>{});
    TabiValue* received =
        self.gather<Builder::results_node>(adapter.places, results, Each<Builder::results_node>{});
    TabiError* error =
        adapter.trusted(adapter.trusted_state, context, sent, args_of(L::table).size(), received,
                        results_of(L::table).size());
    if (error == nullptr)
      self.scatter<Builder::results_node>(adapter.places, results, Each<Builder::results_node>{});
    return error;
  }

  // The callee's cell for item I of the record N.
  template <u32 N, u32 I>
  TABI_INLINE TabiValue& cell([[maybe_unused]] const u32* places) {
    constexpr Range items = slot(N)->items;
    return *reinterpret_cast<TabiValue*>(reinterpret_cast<char*>(cells_ + items.first) +
                                         (items.count == 1 ? 0 : places[items.first + I]));
  }

  // Gives the callee's items for the record N.
  template <u32 N, u32... I>
  TABI_INLINE TabiValue* gather([[maybe_unused]] const u32* places, TabiValue* items,
                                std::integer_sequence<u32, I...> /*each*/) {
    if constexpr (!may_be_reordered(slot(N))) {
      return items;
    } else {
      (gather<slot(N)->items.first + I>(places, items[I], cell<N, I>(places)), ...);
      return cells_ + slot(N)->items.first;
    }
  }

  template <u32 N>
  TABI_INLINE void gather([[maybe_unused]] const u32* places, const TabiValue& from,
                          TabiValue& to) {
    if constexpr (may_be_reordered(slot(N))) {
      if (!slot(N)->optional || from.kind == TABI_LIST) {
        lists_[N] = {gather<N>(places, from.as.list->items, Each<N>{}), slot(N).size()};
        return set_pointer(to, TABI_LIST, from.flags & TABI_DESTINATION, lists_ + N);
      }
    }
    to = from;
  }

  template <u32 N, u32... I>
  TABI_INLINE void scatter([[maybe_unused]] const u32* places, [[maybe_unused]] TabiValue* items,
                           std::integer_sequence<u32, I...> /*each*/) {
    if constexpr (may_be_reordered(slot(N)))
      (scatter<slot(N)->items.first + I>(places, cell<N, I>(places), items[I]), ...);
  }

  template <u32 N>
  TABI_INLINE void scatter([[maybe_unused]] const u32* places, const TabiValue& from,
                           TabiValue& to) {
    if constexpr (may_be_reordered(slot(N))) {
      if (!slot(N)->optional || from.kind == TABI_LIST)
        return scatter<N>(places, to.as.list->items, Each<N>{});
    }
    to = from;
  }

  TabiValue cells_[L::sizes.nodes];
  TabiList lists_[L::sizes.nodes];
};

}  // namespace tabi::inline v3::detail
