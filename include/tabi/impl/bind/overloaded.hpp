#pragma once

#include <bit>
#include <vector>

#include "tabi/bind/adapt.hpp"
#include "tabi/bind/overloaded.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/check/check.hpp"
#include "tabi/check/fast_check.hpp"
#include "tabi/impl/bind/match.hpp"
#include "tabi/impl/bind/overload_filter.hpp"
#include "tabi/impl/signature/common_signature.hpp"
#include "tabi/impl/signature/parameters.hpp"
#include "tabi/reflect/parse.hpp"

namespace tabi::inline v3::detail {

// The state of such a callee.
class Dispatcher {
 public:
  struct Overload {
    Callee original;
    Callee checked;
    Signature signature;
  };

  TABI_SMALL static Result<Callee> of(const std::vector<Overload>& overloads) {
    if (overloads.size() == 1) return overloads[0].original;
    std::vector<Signature> signatures;
    u64 flags = TABI_FUNCTION_CHECKED | TABI_FUNCTION_TENTATIVE | TABI_FUNCTION_WRITES_IN_PLACE;
    bool has_capturable = false;
    bool has_other = false;  // on a GPU
    for (const Overload& each : overloads) {
      signatures.push_back(each.signature);
      const u64 own = each.checked.abi().flags;
      flags &= own | ~u64{TABI_FUNCTION_WRITES_IN_PLACE};
      flags |= own & (TABI_FUNCTION_MAY_ALIAS | TABI_FUNCTION_THREADS);
      const Table& table = table_of(each.signature);
      if (may_hold_device(args_of(table)) || may_hold_device(results_of(table)))
        ((own & TABI_FUNCTION_CAPTURABLE) != 0 ? has_capturable : has_other) = true;
    }
    if (has_capturable && !has_other) flags |= TABI_FUNCTION_CAPTURABLE;
    const Signature common = CommonSignature::of(signatures);
    const std::string json = to_json(common);
    const TabiFunctionEx record{
        {sizeof record, overloads[0].original.abi().name, json.c_str(), call,
         new Dispatcher(overloads, common), common.result_count(), flags, nullptr},
        prepare};
    return Callee::adopt(Unchecked{}, record.base, destroy, specialise);
  }

  // Of a callee that may have overloads.
  TABI_SMALL static TabiError* add(const Callee& callee, std::vector<Overload>& all) {
    if (is_released_by(callee, destroy)) {
      const std::vector<Overload>& own = in(callee.abi().state).overloads_;
      return all.insert(all.end(), own.begin(), own.end()), nullptr;
    }
    const Result<Callee> fitted = specialised(callee, {});
    if (!fitted) return failure_of(fitted).error;
    if (fitted->abi().signature == nullptr) {
      return fail(ErrorCode::signature,
                  Text() << "an overload needs a signature, found one with no reflection");
    }
    const Result<Signature> own = parse_signature(fitted->reflection());
    if (!own) return failure_of(own).error;
    const Signature enforced = enforced_part(*fitted, *own);
    const Result<Bound> bound = adapt_as_is(enforced, *fitted, &*own);
    if (bound) all.push_back({callee, bound->callee, enforced});
    return failure_of(bound).error;
  }

 private:
  Dispatcher(const std::vector<Overload>& overloads, const Signature& common)
      : overloads_(overloads),
        common_(common),
        arg_count_(common.arg_count()),
        filter_(table_of(common)) {
    for (const Overload& each : overloads_)
      tentative_.push_back(takes_tentative_calls(each.checked) ? &each.checked.abi() : nullptr);
  }

  static const Dispatcher& in(void* state) { return *static_cast<const Dispatcher*>(state); }
  static void destroy(void* state) { delete &in(state); }

  // Each overload checks the call itself, and declines it if it does not fit.
  static TabiError* call(void* state, const TabiContext* context, const TabiValue* args,
                         size_t args_given, TabiValue* results, size_t result_count) noexcept {
    const Dispatcher& self = in(state);
    const bool is_counted = static_cast<u32>(args_given) == self.arg_count_ && args != nullptr;
    for (u64 left = is_counted ? self.filter_.candidates(args) : 0; left != 0; left &= left - 1) {
      const TabiFunction* function = self.tentative_[static_cast<size_t>(std::countr_zero(left))];
      if (function == nullptr) break;
      TabiError* error = function->call(function->state, context, args, args_given | TABI_TENTATIVE,
                                        results, result_count);
      if (error != TABI_DECLINED) return error;
      // It may have declined the outputs, which have no say in the choice.
      if (args_given >= TABI_TENTATIVE_INTO) break;
    }
    return self.call_by_checker(context, args, args_given, results, result_count);
  }

  TABI_OUTLINE TabiError* call_by_checker(const TabiContext* context, const TabiValue* args,
                                          size_t args_given, TabiValue* results,
                                          size_t result_count) const {
    if (TabiError* error = check_counts(context, results, result_count, common_.result_count()))
      return error;
    const Cells cells(args, static_cast<u32>(args_given));
    const Callee* chosen = choose(context, cells);
    if (chosen == nullptr) {
      return args_given >= TABI_TENTATIVE ? TABI_DECLINED
                                          : refuse_overloads(table(), context, cells.cell());
    }
    const bool is_into = args_given >= TABI_TENTATIVE_INTO;
    if (is_into && !takes_tentative_calls(*chosen)) return TABI_DECLINED;
    return chosen->abi().call(chosen->abi().state, context, args,
                              is_into ? args_given : cells.size(), results, result_count);
  }

  static TabiError* prepare(void* state, const TabiContext* context, const TabiValue* args,
                            size_t arg_count, TabiValue* results, size_t result_count,
                            TabiPrepared** prepared) noexcept {
    const Cells cells(args, arg_count);
    const Callee* chosen = in(state).choose(context, cells);
    if (chosen == nullptr) return refuse_overloads(in(state).table(), context, cells.cell());
    return prepare_callee(*chosen, context, args, arg_count, results, result_count, prepared);
  }

  // Null if none fits.
  const Callee* choose(const TabiContext* context, const Cells& args) const {
    const Table* chosen = first_overload(table(), context, args.cell());
    return chosen != nullptr ? &overloads_[static_cast<size_t>(chosen - table().overloads)].checked
                             : nullptr;
  }

  // Drops the overloads that no call of the declared signature can fit. One must match it.
  TABI_SMALL static Result<Callee> specialise(const Callee& callee, std::string_view json) {
    if (json.empty()) return callee;
    const Result<Signature> declared = parse_signature(json);
    if (!declared) return failure_of(declared);
    const Dispatcher& self = in(callee.abi().state);
    std::vector<Overload> kept;
    bool has_match = false;
    Text causes;
    causes << "the declared signature must match an overload, found "
           << Brief{args_of(table_of(*declared)), true};
    for (const Overload& each : self.overloads_) {
      Matcher matcher(table_of(*declared), false);
      Mapping args;
      Mapping results;
      const bool matches = matcher.match(table_of(each.signature), args, results);
      has_match = has_match || matches;
      args = {}, results = {};
      if (Matcher(table_of(*declared), false, true).match(table_of(each.signature), args, results))
        kept.push_back(each);
      causes << "\n  overload " << static_cast<size_t>(&each - self.overloads_.data()) << ": "
             << matcher.path() << ": " << matcher.cause();
    }
    if (!has_match) return Failure{fail(ErrorCode::signature, causes)};
    if (kept.size() == 1) return specialised(kept[0].original, json);
    return kept.size() == self.overloads_.size() ? callee : of(kept);
  }

  const Table& table() const { return table_of(common_); }

  std::vector<Overload> overloads_;
  std::vector<const TabiFunction*> tentative_;  // null for one that takes no tentative calls
  Signature common_;
  size_t arg_count_;
  OverloadFilter filter_;
};

TABI_COLD_API Result<Callee> overloaded(std::span<const Callee> overloads) {
  if (overloads.size() == 1) return overloads[0];
  std::vector<Dispatcher::Overload> all;
  for (const Callee& each : overloads) {
    if (TabiError* error = Dispatcher::add(each, all)) return failure_in(each, error);
  }
  if (all.size() > max_overloads) {
    return failure_in(
        overloads[0],
        fail(ErrorCode::limit, Text() << "must have at most " << Count{max_overloads, "overload"}
                                      << ", found " << all.size()));
  }
  for (const Dispatcher::Overload& each : all) {
    if (Text cause; parameters_differ(cause, table_of(all[0].signature), table_of(each.signature)))
      return failure_in(each.original, fail(ErrorCode::signature, cause));
  }
  return Dispatcher::of(all);
}

}  // namespace tabi::inline v3::detail
