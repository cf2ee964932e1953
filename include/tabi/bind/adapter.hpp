// What stands between a declared signature and a callee when they differ.
#pragma once

#include "tabi/bind/mapping.hpp"
#include "tabi/bind/permutation.hpp"
#include "tabi/call/store_owned.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v2::detail {

// A callee must not throw. One that does has not released its results either.
TABI_INLINE TabiError* call_unchecked(TabiCall call, void* state, const TabiContext* context,
                                      const TabiValue* args, size_t arg_count, TabiValue* results,
                                      size_t result_count) noexcept {
  return guarded(
      [=]() TABI_INLINE_LAMBDA {
        return call(state, context, args, arg_count, results, result_count);
      },
      [=](TabiError* error) { return release_results(results, result_count), error; });
}

// A checked function with the declared signature.
struct Adapter {
  // How the callee returns a lone record.
  enum class Spread : u8 { no, yes, either };

  Signature declared;
  Signature offered;
  Callee callee;
  Mapping args{};
  Mapping results{};
  Spread spread = Spread::no;
  bool check_declared = true;
  bool check_offered = true;
  Permutation args_order{};
  Permutation results_order{};
  // For compiled checks to call: the callee, or a shuffling entry.
  struct Inner {
    TabiCall call;
    void* state;
  } inner{};

  static TabiError* entry(void* state, const TabiContext* context, const TabiValue* args,
                          size_t arg_count, TabiValue* results, size_t result_count) {
    const auto& self = *static_cast<const Adapter*>(state);
    if (TabiError* error =
            check_counts(context, results, result_count, self.declared.result_count())) {
      return error;
    }
    return self.call(context, Cells(args, arg_count), Cells(results, result_count));
  }

  // Entries that check nothing, for routes that only change the order.

  template <bool Trusted>
  static TabiError* shuffle_args(void* state, const TabiContext* context, const TabiValue* args,
                                 size_t arg_count, TabiValue* results, size_t result_count) {
    const auto& self = *static_cast<const Adapter*>(state);
    if (!Trusted && (arg_count != self.declared.arg_count() || args == nullptr)) [[unlikely]] {
      return entry(state, context, args, arg_count, results, result_count);
    }
    TabiValue sent[Permutation::max_cells];
    self.args_order.gather_root(args, sent);
    const TabiFunction& function = self.callee.abi();
    return (Trusted ? function.trusted : function.call)(function.state, context, sent, arg_count,
                                                        results, result_count);
  }

  template <bool Trusted>
  static TabiError* shuffle_all(void* state, const TabiContext* context, const TabiValue* args,
                                size_t arg_count, TabiValue* results, size_t result_count) {
    const auto& self = *static_cast<const Adapter*>(state);
    const bool same_args = self.args_order.is_identity();
    const bool same_results = self.results_order.is_identity();
    const bool framed =
        Trusted ||
        (arg_count == self.declared.arg_count() && (same_args || args != nullptr) &&
         result_count == self.declared.result_count() && (same_results || results != nullptr));
    Permutation::Scratch sent;
    Permutation::Scratch received;
    if (!framed || !(same_args || self.args_order.gather(args, 0, sent)) ||
        !(same_results || self.results_order.gather(results, TABI_DESTINATION, received)))
        [[unlikely]] {
      return entry(state, context, args, arg_count, results, result_count);
    }
    const TabiFunction& function = self.callee.abi();
    TabiError* error = (Trusted ? function.trusted : function.call)(
        function.state, context, same_args ? args : sent.cells, arg_count,
        same_results ? results : received.cells, result_count);
    if (error == nullptr && !same_results) self.results_order.scatter(received, results);
    return error;
  }

  static void destroy(void* state) { delete static_cast<Adapter*>(state); }

 private:
  TabiError* call(const TabiContext* context, const Cells& given, const Cells& wanted) const {
    const Table& mine = table_of(declared);
    const Table& theirs = table_of(offered);
    Arena arena;
    TabiValue sent;
    if (TabiError* error = send(context, given, sent, arena)) return error;

    TabiValue received;
    Router router(arena, Role::result);
    if (!lay_out(results_of(theirs), received, arena) ||
        !router.offer(results, wanted.cell(), received)) {
      return no_memory();
    }
    if (TabiError* error = invoke(context, *sent.as.list, received)) return error;
    const ResultGuard guard(&received, 1);
    if (TabiError* error = receive(context, sent.as.list->items, received, arena)) return error;

    TabiValue routed;
    if (!router.run(results, received, routed)) {
      return router.error({"results", Role::result, results_of(theirs), &received});
    }
    if (check_declared) {
      if (TabiError* error = check_results(mine, context, given.data(), routed)) return error;
    }
    TabiValue out = wanted.cell();
    if (store_owned(results_of(mine), routed, out)) return nullptr;
    release_results(&out, 1);
    return no_memory();
  }

  TabiError* send(const TabiContext* context, const Cells& given, TabiValue& sent,
                  Arena& arena) const {
    const Table& mine = table_of(declared);
    if (check_declared || given.size() != declared.arg_count()) {
      if (TabiError* error = check_args(mine, context, given.data(), given.size())) return error;
    }
    if (Router router(arena, Role::argument); !router.run(args, given.cell(), sent)) {
      TabiError* error = check_args(mine, context, given.data(), given.size());
      return error != nullptr
                 ? error
                 : router.error({"args", Role::argument, args_of(mine), &given.cell()});
    }
    if (!check_offered) return nullptr;
    return check_args(table_of(offered), context, sent.as.list->items, sent.as.list->size);
  }

  TabiError* invoke(const TabiContext* context, const TabiList& sent,
                    const TabiValue& received) const {
    const TabiList* cells = received.as.list;
    if (spread == Spread::yes) cells = cells->items[0].as.list;
    const TabiFunction& function = callee.abi();
    return call_unchecked(function.call, function.state, context, sent.items, sent.size,
                          cells->items, cells->size);
  }

  TabiError* receive(const TabiContext* context, const TabiValue* sent, TabiValue& received,
                     Arena& arena) const {
    if (!check_offered) return nullptr;
    Ref<TabiError> error(check_results(table_of(offered), context, sent, received));
    if (!error || spread != Spread::either) return error.leak();

    // It is not the record of one item, so it may be that item.
    TabiValue& only = received.as.list->items[0];
    const TabiValue item = only;
    TabiValue* room = arena.container(only, TABI_LIST, TABI_DESTINATION, 1);
    if (room == nullptr) return no_memory();
    *room = item;
    Ref<TabiError> second(check_results(table_of(offered), context, sent, received));
    const bool looked_nested = item.kind == TABI_LIST;
    return second && looked_nested ? error.leak() : second.leak();
  }
};

}  // namespace tabi::inline v2::detail
