#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tabi/dynamic/keyword_args.hpp"
#include "tabi/dynamic/value_or_spec.hpp"
#include "tabi/typed/bind.hpp"

namespace tabi::inline v3 {

/// Whether a `DynFunction` may convert an argument that does not fit its array.
enum class Convert : u8 {
  /// It casts, gathers, builds from lists and uploads, by the rules of docs/runtime.md. This is the
  /// default.
  as_needed,
  /// It refuses such an argument, as the typed path does.
  never,
};

namespace detail {

// A braced list, or any contiguous range, for the length of a call.
template <class T>
struct Several : std::span<const T> {
  Several() = default;
  Several(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  template <class Range>
    requires std::is_convertible_v<const Range&, std::span<const T>>
  Several(const Range& items) : std::span<const T>(items) {}
};

// Lets a host call a DynFunction's target with cells of its own.
struct DynParts;

// The start of a DynTarget, which a DynFunction shares with its copies.
struct DynHead : TabiObject {
  Callee original;
  std::optional<Signature> shown;  // none without reflection
  // The callee, if it takes tentative calls; and its number of arguments, if those and its result
  // can be Values just as they are.
  const TabiFunction* tentative = nullptr;
  size_t direct_count = ~size_t{0};
};

// `checked` has the signature `enforced`, or else nothing is shown and that has only the results.
TABI_COLD_API Ref<DynHead> new_dyn_target(const Callee& original, const Bound& checked,
                                          const Signature& enforced, const Signature* shown);

// `declared`, with the doc string and the defaults that it gets from the callee. `are_all_own` is
// for the type that make_function gives, which is the callee's own signature.
TABI_COLD_API Signature with_annotations(const Signature& declared, const Bound& bound,
                                         bool are_all_own = false);

TABI_COLD_API Result<std::vector<TensorSpec>> infer_dynamic(const DynHead& target,
                                                            const TabiContext* context,
                                                            Convert convert,
                                                            std::span<const Value> args,
                                                            const KeywordArgs& keywords);

// What `into` has set. With names, the results that have no output come back as usual.
struct DynOutputs {
  std::vector<Value> by_position;
  std::vector<NamedValue> by_name;
  bool are_plain;  // none has a name, or is in place
};

// A target like this one, with only the results of these names.
TABI_COLD_API Result<Ref<DynHead>> with_results(const DynHead& target,
                                                std::span<const std::string_view> names);

// Makes a call's `results` a Dict.
TABI_API TabiError* name_results(const DynHead& target, Value& results);

// `outputs` is null unless `into` has set them.
TABI_API TabiError* call_dynamic(const DynHead& target, const TabiContext* context, Convert convert,
                                 std::span<const Value> args, const KeywordArgs& keywords,
                                 const DynOutputs* outputs, Value& out);

}  // namespace detail

/// A function that takes and gives `Value`s, by a signature that is known only at run time. It
/// comes from `Module::get` or `bind_function`. It is immutable, and many threads may call it at
/// once. It outlives its `Module`, and its results outlive it.
///
/// Below, a `Range<T>` is a braced list or a contiguous range of `T`.
class DynFunction {
 public:
  /// Calling a default-constructed one fails with `not_found`.
  DynFunction() = default;
  /// Gives the runtime form of a typed function.
  template <class Sig>
  explicit DynFunction(const Function<Sig>& typed)
      : DynFunction({}, bound_of(typed),
                    detail::with_annotations(signature_of<Sig>(), bound_of(typed),
                                             detail::CallOf<Sig>::has_defaults)) {}
  DynFunction(detail::Unchecked tag, const detail::Bound& checked, const Signature& signature)
      : DynFunction(tag, checked.callee, checked, detail::enforced_part(checked.callee, signature),
                    &signature) {}
  DynFunction(detail::Unchecked /*tag*/, const Callee& original, const detail::Bound& bound,
              const Signature& enforced, const Signature* shown) {
    if (&bound.callee.abi() != &detail::no_function) {
      target_ = detail::new_dyn_target(original, bound, enforced, shown);
    }
  }

  /// Calls the function, as in `f.call({x, w}, {{"scale", 0.5}})`. It gives null for no results,
  /// the result if there is one, or a `List` of several. An `SDict` is a `Dict` in both directions,
  /// and other records are lists. It may convert arrays (see `Convert`), and otherwise fails as a
  /// typed call does. An unknown keyword fails with `arity`.
  TABI_INLINE Result<Value> call(detail::Several<Value> args = {},
                                 const detail::KeywordArgs& keywords = {}) const {
    using namespace detail;
    TabiValue result;
    set_null(result);
    TabiError* error = TABI_DECLINED;
    if (target_ && args.size() == target_->direct_count && keywords.empty() && is_plain_)
        [[likely]] {
      // A Value is a cell, so the arguments are the variant list already.
      const TabiFunction& function = *target_->tentative;
      error = function.call(function.state, &context_.base,
                            reinterpret_cast<const TabiValue*>(args.data()),
                            args.size() + TABI_TENTATIVE, &result, function.result_count);
    }
    if (error != nullptr) [[unlikely]] {
      error = call_otherwise(error, args, keywords, result);
      if (error != nullptr) return Failure{error};
    }
    return {Unchecked{},
            [&result]() TABI_INLINE_LAMBDA { return Access::make<Value>(Cell(result)); }};
  }

  /// Checks the arguments and gives what they fix of each result, without calling. What `call`
  /// would convert is taken as converted. Each `Arg` is a `Value`, a `TensorSpec`, or a `DLTensor`
  /// whose data may be null.
  Result<std::vector<TensorSpec>> infer(std::initializer_list<detail::ValueOrSpec> args = {},
                                        const detail::KeywordArgs& keywords = {}) const {
    return infer(std::span(args.begin(), args.size()), keywords);
  }
  /// @private
  template <class Range>
  Result<std::vector<TensorSpec>> infer(const Range& args,
                                        const detail::KeywordArgs& keywords = {}) const {
    if (!target_) return detail::Failure{detail::unbound()};
    std::vector<Value> values;
    for (const auto& each : args) {
      const detail::ValueOrSpec& arg = each;
      if (arg.error) return detail::blame(callee(), detail::Ref(arg.error).leak());
      values.push_back(arg.value);
    }
    return detail::infer_dynamic(*target_.get(), &context_.base, convert_, values, keywords);
  }

  /// Gives a copy whose calls use that context, or that rule for conversions. What the context
  /// points to must outlive those calls.
  DynFunction with(const Context& context) const {
    DynFunction copy = *this;
    copy.context_ = detail::to_abi(context);
    copy.is_plain_ = is_plain_ && context.cancellation == nullptr;
    return copy;
  }
  DynFunction with(Convert convert) const {
    DynFunction copy = *this;
    copy.convert_ = convert;
    return copy;
  }
  /// Gives a copy whose calls put array results in your tensors, and return those same tensors.
  /// Each output is a `Tensor` for an array, a `List` or `Dict` of outputs for a container, or null
  /// for a result with no array in it. With outputs in `by_name`, a result may have none, and then
  /// comes back as usual. The copy shares the outputs, and each call checks them.
  DynFunction into(detail::Several<Value> outputs, const detail::KeywordArgs& by_name = {}) const {
    using namespace detail;
    DynOutputs all{{outputs.begin(), outputs.end()}, {}, by_name.empty()};
    for (const Value& output : outputs)
      all.are_plain = all.are_plain && (Access::cell(output).raw().flags & TABI_IN_PLACE) == 0;
    for (std::size_t i = 0; i < by_name.size(); ++i)
      all.by_name.emplace_back(by_name.name(i), share_value(by_name.cell(i)));
    DynFunction copy = *this;
    copy.outputs_ = Ref(new Box<DynOutputs>(std::move(all)));
    copy.is_plain_ = false;
    return copy;
  }
  /// Gives a copy whose calls give a `Dict` of the results. The key of a result that has no name is
  /// its position.
  DynFunction by_name() const {
    DynFunction copy = *this;
    copy.by_name_ = true;
    copy.is_plain_ = false;
    return copy;
  }
  /// Gives a copy that has only these results, in this order. An engine that can skip the others
  /// does so. Fails with `not_found` for an unknown name, and with `arity` for a repeated name or
  /// for none.
  Result<DynFunction> only(detail::Several<std::string_view> names) const {
    if (!target_) return detail::Failure{detail::unbound()};
    const auto target = detail::with_results(*target_.get(), names);
    if (!target) return detail::blame(callee(), detail::failure_of(target).error);
    DynFunction copy = *this;
    copy.target_ = *target;
    return copy;
  }

  /// Binds the callee to `Sig`, and fails as `bind_function` does. What `with` and `into` have set
  /// is left behind.
  template <class Sig>
  Result<Function<Sig>> as(UncheckedNames names = UncheckedNames::refuse) const {
    return bind_function<Sig>(callee(), names);
  }

  /// It is empty if the function has no reflection.
  std::optional<Signature> signature() const { return target_ ? target_->shown : std::nullopt; }
  Callee callee() const { return target_ ? target_->original : Callee(); }

 private:
  friend detail::DynParts;

  const detail::DynOutputs* outputs() const { return outputs_ ? &outputs_->value : nullptr; }

  // `error` is the callee's, or it has not taken the call.
  TABI_OUTLINE TabiError* call_otherwise(TabiError* error, std::span<const Value> args,
                                         detail::KeywordArgs keywords, TabiValue& result) const {
    using namespace detail;
    if (!target_) return unbound();
    if (error == TABI_DECLINED) {
      Value out;
      error = is_cancelled(context_.cancellation)
                  ? cancelled()
                  : call_dynamic(*target_.get(), &context_.base, convert_, args, keywords,
                                 outputs(), out);
      if (error == nullptr && by_name_) error = name_results(*target_.get(), out);
      if (error == nullptr) return Access::cell(out).leak_to(result), nullptr;
    }
    return blame(callee(), error).error;
  }

  detail::Ref<detail::DynHead> target_;

  TabiContextEx context_ = detail::to_abi({});
  Convert convert_ = Convert::as_needed;
  bool by_name_ = false;
  bool is_plain_ = true;  // with no outputs, names or cancellation
  detail::Ref<detail::Box<detail::DynOutputs>> outputs_;
};

/// Does the same for the runtime path, with a signature that is a value.
inline Result<DynFunction> bind_function(const Callee& callee, const Signature& declared,
                                         UncheckedNames names = UncheckedNames::refuse) {
  const Result<detail::Bound> bound = detail::adapt(declared, callee, names);
  if (!bound) return detail::blame(callee, detail::failure_of(bound).error);
  return DynFunction(
      {}, *bound,
      bound->defaults != nullptr ? detail::with_annotations(declared, *bound) : declared);
}

/// Binds for the runtime path by the callee's own reflection. If it has none, arguments go by
/// position and results come back as they are.
TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee);

}  // namespace tabi::inline v3

#ifdef TABI_DEFINITIONS
#include "tabi/dynamic/target.hpp"
#endif
