// Binds a declared signature to a callee, and stands between the two when they differ.
#pragma once

#include <utility>

#include "tabi/core/callee.hpp"
#include "tabi/signature/check.hpp"
#include "tabi/signature/cpp_writer.hpp"
#include "tabi/signature/keep.hpp"
#include "tabi/signature/match.hpp"
#include "tabi/signature/parse.hpp"
#include "tabi/signature/rewrite.hpp"
#include "tabi/signature/route.hpp"

namespace tabi::inline v1::detail {

// A checked function with the declared signature.
struct Adapter {
  // How the callee returns a lone record.
  enum class Spread : u8 { no, yes, either };

  Signature declared;
  Signature offered;
  Callee callee;
  Route args{};
  Route results{};
  Spread spread = Spread::no;
  bool check_declared = true;
  bool check_offered = true;

  static TabiError* entry(void* state, const TabiContext* context, const TabiValue* args,
                          size_t arg_count, TabiValue* results, size_t result_count) {
    const auto& self = *static_cast<const Adapter*>(state);
    if (TabiError* error =
            check_frame(context, results, result_count, self.declared.result_count())) {
      return error;
    }
    return self.call(context, Cells(args, arg_count), Cells(results, result_count));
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
    if (keep(results_of(mine), routed, out)) return nullptr;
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
    return guarded([&] {
      return function.call(function.state, context, sent.items, sent.size, cells->items,
                           cells->size);
    });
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

TABI_COLD TabiError* refuse_match(const Matcher& matcher, const Signature& declared,
                                  const Signature& offered) {
  return fail(
      ErrorCode::signature,
      Text() << matcher.path() << ": " << matcher.cause() << "\n  declared: " << table_of(declared)
             << "\n  callee:   " << table_of(offered) << "\n  in C++:   " << to_cpp(offered),
      matcher.path());
}

TABI_COLD TabiError* find_spread(Adapter& adapter) {
  const TabiFunction& function = adapter.callee.abi();
  const Slot results = results_of(table_of(adapter.offered));
  if (is_lone_record(results) && results[0].size() == function.result_count) {
    adapter.spread = function.result_count == 1 ? Adapter::Spread::either : Adapter::Spread::yes;
    return nullptr;
  }
  if (results.size() == function.result_count) return nullptr;
  return fail(
      ErrorCode::signature,
      Text() << "results: "
             << (function.signature != nullptr ? "its own signature has " : "the declaration has ")
             << results << ", but the callee returns " << Count{function.result_count, "result"},
      "results");
}

// What calls are held to, of a callee's own signature.
inline Signature enforced_part(const Callee& callee, const Signature& own) {
  const bool loose =
      callee.abi().signature != nullptr && (callee.abi().flags & TABI_FUNCTION_LOOSE_DIMS) != 0;
  return loose ? without_dim_names(table_of(own)) : own;
}

// A checked callee with the declared signature: `callee` itself if it is that already.
// `parsed` is the callee's own signature, if that is at hand. Errors do not start with its name.
TABI_COLD Result<Callee> adapt(const Signature& declared, const Callee& callee,
                               const Signature* parsed = nullptr) {
  const TabiFunction& function = callee.abi();
  if (&function == &no_function) return Failure{unbound()};
  const bool has_signature = function.signature != nullptr;
  const Result<Signature> offered = [&]() -> Result<Signature> {
    if (!has_signature) return with_sorted_keys(table_of(declared));
    return parsed != nullptr ? *parsed : parse_signature(function.signature);
  }();
  if (!offered) return failure_of(offered);

  Adapter adapter{declared, enforced_part(callee, *offered), callee};
  Matcher matcher(table_of(declared),
                  has_signature && (function.flags & TABI_FUNCTION_SIGNLESS) != 0);
  if (!matcher.match(table_of(adapter.offered), adapter.args, adapter.results)) {
    return Failure{refuse_match(matcher, declared, *offered)};
  }
  if (TabiError* error = find_spread(adapter)) return Failure{error};

  adapter.check_declared = !matcher.implied();
  adapter.check_offered = !has_signature || (function.flags & TABI_FUNCTION_CHECKED) == 0 ||
                          adapter.spread == Adapter::Spread::yes;
  if (!adapter.check_declared && !adapter.check_offered && adapter.args.is_direct() &&
      adapter.results.is_direct()) {
    return callee;
  }
  const std::string json = to_json(declared);
  return Callee::adopt(
      {sizeof(TabiFunction), function.name, json.c_str(), Adapter::entry,
       new Adapter(std::move(adapter)), declared.result_count(), TABI_FUNCTION_CHECKED},
      Adapter::destroy);
}

}  // namespace tabi::inline v1::detail
