// What stands between a declared signature and a callee when they differ.
#pragma once

#include "tabi/bind/entries.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/impl/bind/permutation.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// A checked function with the declared signature.
struct Adapter : AdapterHead {
  // How the callee returns a lone record.
  enum class Spread : u8 { no, yes, either };

  Signature declared;
  Signature offered;
  Callee callee;
  // NOLINTBEGIN(readability-redundant-member-init): so that an initialiser may leave them out
  Permutation args{};     // from the declared ones to the callee's
  Permutation results{};  // from the callee's to the declared ones
  Permutation layout{};   // the inverse of that, for `reorder`
  // NOLINTEND(readability-redundant-member-init)
  Spread spread = Spread::no;
  bool check_declared = true;
  bool check_offered = true;

  static const Adapter& of(void* state) {
    return static_cast<const Adapter&>(*static_cast<const AdapterHead*>(state));
  }

  // For any call.
  static TabiError* entry(void* state, const TabiContext* context, const TabiValue* args,
                          size_t arg_count, TabiValue* results, size_t result_count) {
    const Adapter& self = of(state);
    if (TabiError* error =
            check_counts(context, results, result_count, self.declared.result_count())) {
      return error;
    }
    Frame frame;
    return self.call(context, Cells(args, arg_count), Cells(results, result_count), frame);
  }

  // It declines if there is a result that is no array, which each run would have to hand on.
  TABI_SMALL static TabiError* prepare(void* state, const TabiContext* context,
                                       const TabiValue* args, size_t arg_count, TabiValue* results,
                                       size_t result_count, TabiPrepared** prepared) noexcept {
    const Adapter& self = of(state);
    const auto is_leaf = [](Slot slot) {
      return slot->kind != Kind::array && !has_items(slot->kind);
    };
    if (any_slot(results_of(table_of(self.offered)), is_leaf)) return TABI_DECLINED;
    Ref box(new (std::nothrow) Box<Prepared, TabiPrepared>());
    if (!box) return no_memory();
    TabiError* error = self.call(context, Cells(args, arg_count), Cells(results, result_count),
                                 box->value.frame, &box->value.inner);
    if (error != nullptr) return error;
    box->run = box->value.inner->run;
    box->state = box->value.inner->state;
    box->state_size = box->value.inner->state_size;
    return *prepared = box.leak(), nullptr;
  }

  // For signatures that differ only in order. It checks nothing.
  template <bool Trusted>
  static TabiError* reorder(void* state, const TabiContext* context, const TabiValue* args,
                            size_t arg_count, TabiValue* results, size_t result_count) {
    const Adapter& self = of(state);
    const bool same_args = self.args.is_identity();
    const bool same_results = self.layout.is_identity();
    const bool counted =
        Trusted ||
        (arg_count == self.declared.arg_count() && (same_args || args != nullptr) &&
         (same_results || (result_count == self.declared.result_count() && results != nullptr)));
    Permutation::SmallScratch sent;
    Permutation::SmallScratch received;
    if (!counted || !(same_args || self.args.gather(args, 0, sent)) ||
        !(same_results || self.layout.gather(results, TABI_DESTINATION, received))) [[unlikely]] {
      return entry(state, context, args, arg_count, results, result_count);
    }
    const TabiFunction& function = self.callee.abi();
    TabiError* error = (Trusted ? function.trusted : function.call)(
        function.state, context, same_args ? args : sent.cells + 1, arg_count,
        same_results ? results : received.cells + 1, result_count);
    if (error == nullptr && !same_results) self.layout.scatter(received, results);
    return error;
  }

  static bool translate_cells(const AdapterHead& head, bool of_results, const TabiValue& from,
                              TabiValue& to, Arena& arena) {
    const auto& self = static_cast<const Adapter&>(head);
    Permutation::Misfit misfit;
    return (of_results ? self.results : self.args).apply(from, to, 0, arena, misfit);
  }

  // Null unless the callee is one.
  static const AdapterHead* in(const Callee& function) {
    return is_released_by(function, destroy) ? static_cast<const AdapterHead*>(function.abi().state)
                                             : nullptr;
  }

  static void destroy(void* state) { delete &of(state); }

 private:
  // What the callee's cells need to last.
  struct Frame {
    Frame() = default;
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame() { release_results(&received, has_results ? 1 : 0); }

    Arena arena;
    TabiValue received;
    bool has_results = false;
  };

  struct Prepared {
    Frame frame;
    Ref<TabiPrepared> inner;
  };

  // With `prepared`, the callee is prepared in place of being called.
  TabiError* call(const TabiContext* context, const Cells& given, const Cells& wanted, Frame& frame,
                  Ref<TabiPrepared>* prepared = nullptr) const {
    const Table& mine = table_of(declared);
    const Table& theirs = table_of(offered);
    auto& [arena, received, has_results] = frame;
    TabiValue sent;
    if (TabiError* error = send(context, given, sent, arena)) return error;

    if (!lay_out(results_of(theirs), received, arena) ||
        !results.offer(wanted.cell(), received, arena)) {
      return no_memory();
    }
    if (TabiError* error = invoke(context, *sent.as.list, received, prepared)) return error;
    has_results = true;
    if (TabiError* error = receive(context, sent.as.list->items, received, arena)) return error;

    TabiValue mapped;
    if (Permutation::Misfit misfit;
        !results.apply(received, mapped, TABI_DESTINATION, arena, misfit)) {
      return refuse(misfit, {"results", Role::result, results_of(theirs), &received});
    }
    if (check_declared) {
      if (TabiError* error = check_results(mine, context, given.data(), mapped)) return error;
    }
    TabiValue out = wanted.cell();
    if (store_owned(results_of(mine), mapped, out)) return nullptr;
    release_results(&out, 1);
    return no_memory();
  }

  TabiError* send(const TabiContext* context, const Cells& given, TabiValue& sent,
                  Arena& arena) const {
    const Table& mine = table_of(declared);
    if (check_declared || given.size() != declared.arg_count()) {
      if (TabiError* error = check_args(mine, context, given.data(), given.size())) return error;
    }
    if (Permutation::Misfit misfit; !args.apply(given.cell(), sent, 0, arena, misfit)) {
      TabiError* error = check_args(mine, context, given.data(), given.size());
      return error != nullptr
                 ? error
                 : refuse(misfit, {"args", Role::argument, args_of(mine), &given.cell()});
    }
    if (!check_offered) return nullptr;
    return check_args(table_of(offered), context, sent.as.list->items, sent.as.list->size);
  }

  TabiError* invoke(const TabiContext* context, const TabiList& sent, const TabiValue& received,
                    Ref<TabiPrepared>* prepared) const {
    const TabiList* cells = received.as.list;
    if (spread == Spread::yes) cells = cells->items[0].as.list;
    if (prepared != nullptr) {
      TabiPrepared* made = nullptr;
      TabiError* error =
          prepare_callee(callee, context, sent.items, sent.size, cells->items, cells->size, &made);
      return *prepared = Ref(made), error;
    }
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

  // `side` is the source, which fits its own signature.
  TABI_COLD static TabiError* refuse(const Permutation::Misfit& misfit, const Side& side) {
    if (misfit.cell == nullptr) return no_memory();
    Text path;
    const Slot slot = print_path(path, side, side.slot, *side.cell, {misfit.cell, nullptr, 0});
    return refuse_value(ErrorCode::arity, path,
                        Text() << "must have " << Count{misfit.wanted, "item"}
                               << " to suit both signatures, found " << Summary{*misfit.cell},
                        slot, *misfit.cell);
  }
};

}  // namespace tabi::inline v3::detail
