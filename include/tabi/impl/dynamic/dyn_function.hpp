#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tabi/dynamic/dyn_function.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/dynamic/target.hpp"
#include "tabi/impl/signature/defaults.hpp"
#include "tabi/impl/signature/rewrite.hpp"

namespace tabi::inline v3 {

TABI_COLD_API DynFunction::DynFunction(detail::Unchecked /*tag*/, const Callee& original,
                                       const detail::Bound& bound, const Signature& enforced,
                                       const Signature* shown) {
  using namespace detail;
  if (&bound.callee.abi() != &no_function)
    target_ = Ref<DynHead>(new DynTarget(original, bound, enforced, shown));
}

TABI_API TabiError* DynFunction::call_otherwise(TabiError* error, std::span<const Value> args,
                                                detail::KeywordArgs keywords,
                                                TabiValue& result) const {
  using namespace detail;
  if (!target_) return unbound();
  if (error == TABI_DECLINED) {
    const DynTarget& target = target_in(target_);
    Value out;
    error = is_cancelled(context_.cancellation)
                ? cancelled()
                : target.call(&context_.base, convert_, args, keywords, outputs_in(outputs_), out);
    if (error == nullptr && by_name_) error = name_results(target, out);
    if (error == nullptr) return Access::cell(out).leak_to(result), nullptr;
  }
  return failure_in(callee(), error).error;
}

TABI_API Result<std::vector<TensorSpec>> DynFunction::infer(
    std::initializer_list<detail::ValueOrSpec> args, const detail::KeywordArgs& keywords) const {
  return infer_from({args.begin(), args.size()}, keywords);
}

TABI_API Result<std::vector<TensorSpec>> DynFunction::infer_from(
    std::span<const detail::ValueOrSpec> args, const detail::KeywordArgs& keywords) const {
  const Result<std::vector<Value>> values = values_of(args);
  if (!values) return detail::failure_of(values);
  return detail::target_in(target_).infer(&context_.base, convert_, *values, keywords);
}

TABI_API Result<std::size_t> DynFunction::scratch_bytes(
    std::initializer_list<detail::ValueOrSpec> args, const detail::KeywordArgs& keywords) const {
  return scratch_bytes_from({args.begin(), args.size()}, keywords);
}

TABI_API Result<std::size_t> DynFunction::scratch_bytes_from(
    std::span<const detail::ValueOrSpec> args, const detail::KeywordArgs& keywords) const {
  const Result<std::vector<Value>> values = values_of(args);
  if (!values) return detail::failure_of(values);
  return detail::target_in(target_).scratch_bytes(&context_.base, convert_, *values, keywords);
}

TABI_API Result<std::vector<Value>> DynFunction::values_of(
    std::span<const detail::ValueOrSpec> args) const {
  using namespace detail;
  if (!target_) return Failure{unbound()};
  std::vector<Value> values;
  for (const ValueOrSpec& arg : args) {
    if (arg.error) return failure_in(callee(), Ref(arg.error).leak());
    values.push_back(arg.value);
  }
  return values;
}

TABI_COLD_API Result<PreparedCall> DynFunction::prepare(detail::Several<Value> args,
                                                        const detail::KeywordArgs& keywords) const {
  using namespace detail;
  if (!target_) return Failure{unbound()};
  const DynTarget& target = target_in(target_);
  const DynOutputs none{};
  const DynOutputs& outputs = outputs_ ? *outputs_in(outputs_) : none;
  Arena arena;
  TabiValue sent;
  TabiValue buffers;
  if (TabiError* error =
          target.pack_as_given(&context_.base, args, keywords, outputs, sent, buffers, arena))
    return failure_in(callee(), error);
  return prepare_cells({target.bound, target.enforced, context_, InPlaceArgs::Needs::nothing},
                       sent.as.list->items, buffers.as.list->items);
}

TABI_API DynFunction DynFunction::into(detail::Several<Value> outputs,
                                       const detail::KeywordArgs& by_name) const {
  using namespace detail;
  DynOutputs all{{outputs.begin(), outputs.end()}, {}, by_name.empty()};
  for (const Value& output : outputs)
    all.are_plain = all.are_plain && (Access::cell(output).raw().flags & TABI_IN_PLACE) == 0;
  for (std::size_t i = 0; i < by_name.size(); ++i)
    all.by_name.emplace_back(by_name.name(i), share_value(by_name.cell(i)));
  DynFunction copy = *this;
  copy.outputs_ = Ref<>(new Box<DynOutputs>(std::move(all)));
  copy.is_plain_ = false;
  return copy;
}

TABI_COLD_API Result<DynFunction> DynFunction::only(detail::Several<std::string_view> names) const {
  using namespace detail;
  if (!target_) return Failure{unbound()};
  const DynTarget& whole = target_in(target_);
  const Slot all = results_of(whole.plan.table());
  std::vector<u32> places;
  std::vector<u32> is_chosen(all.size());
  for (const std::string_view name : names) {
    const NamedItem* found = whole.plan.find(all, name);
    if (found == nullptr) {
      Suggestion suggestion(name);
      for (const NamedItem& known : whole.plan.names(all)) suggestion.consider(known.name);
      return failure_in(callee(), fail(ErrorCode::not_found, Text() << "only: no result is named "
                                                                    << Quoted{name} << suggestion));
    }
    if (is_chosen[found->index] != 0)
      return failure_in(callee(), fail(ErrorCode::arity,
                                       Text() << "only: " << Quoted{name} << " is given twice"));
    is_chosen[found->index] = 1;
    places.push_back(found->index);
  }
  if (places.empty() || !whole.shown)
    return failure_in(callee(), fail(ErrorCode::arity,
                                     Text() << "only: expected the name of a result, got none"));
  const Signature enforced = only_results(whole.plan.table(), places);
  const Signature shown = only_results(table_of(*whole.shown), places);
  const Result<Bound> bound = adapt(enforced, whole.original, UncheckedNames::allow);
  if (!bound) return failure_in(callee(), failure_of(bound).error);
  DynFunction copy = *this;
  copy.target_ = Ref<DynHead>(new DynTarget(whole.original, *bound, enforced, &shown));
  return copy;
}

TABI_COLD_API std::optional<Signature> DynFunction::signature() const {
  return target_ ? detail::target_in(target_).shown : std::nullopt;
}

TABI_COLD_API Signature detail::with_annotations(const Signature& declared, const Bound& bound,
                                                 bool are_all_own) {
  const bool has_doc = bound.own != nullptr && bound.own->doc.count != 0;
  if (!has_doc && bound.defaults == nullptr) return declared;
  if (are_all_own) return {{}, *bound.own, bound.own_owner};
  Builder copy = copy_of(table_of(declared));
  if (has_doc) copy.doc = copy.add_text(bound.own->string(bound.own->doc));
  const Slot args = args_of(table_of(declared));
  for (u32 i = 0; bound.defaults != nullptr && i < args.size(); ++i) {
    const Slot theirs = args_of(*bound.defaults)[i];
    if (takes_default(args[i], theirs)) raise_if(add_default(copy, i, theirs.default_cell()));
  }
  return {{}, std::move(copy)};
}

TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee, const Signature& declared,
                                                UncheckedNames names) {
  const Result<detail::Bound> bound = detail::adapt(declared, callee, names);
  if (!bound) return detail::failure_in(callee, detail::failure_of(bound).error);
  return DynFunction(
      {}, *bound,
      bound->defaults != nullptr ? detail::with_annotations(declared, *bound) : declared);
}

TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee) {
  using namespace detail;
  const Result<Callee> fitted = specialised(callee, {});
  if (!fitted) return failure_in(callee, failure_of(fitted).error);
  const TabiFunction& function = fitted->abi();
  if (function.signature == nullptr) {
    if (function.result_count <= max_args) {
      return DynFunction({}, callee, {*fitted}, any_results(function.result_count), nullptr);
    }
    return failure_in(
        callee, fail(ErrorCode::limit, Text() << "must have at most " << Count{max_args, "result"}
                                              << ", found " << function.result_count));
  }
  const Result<Signature> own = parse_signature(function.signature);
  if (!own) return failure_in(callee, failure_of(own).error);
  const Signature enforced = enforced_part(*fitted, *own);
  const Result<Bound> bound = adapt_as_is(enforced, *fitted, &*own);
  if (!bound) return failure_in(callee, failure_of(bound).error);
  // An engine may hold its calls to less than it says of itself.
  const bool same = callee.abi().signature == nullptr || callee.reflection() == function.signature;
  const Result<Signature> shown = same ? own : parse_signature(callee.reflection());
  if (!shown) return failure_in(callee, failure_of(shown).error);
  return DynFunction({}, callee, *bound, enforced, &*shown);
}

}  // namespace tabi::inline v3
