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

namespace tabi::inline v2 {

// Whether a call may convert the arrays that do not fit their slots.
enum class Convert : u8 { as_needed, never };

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

// `declared`, with the doc string of the callee that it is bound to, and if asked its defaults.
TABI_COLD_API Signature with_annotations(const Signature& declared, const Bound& bound,
                                         bool defaults);

TABI_COLD_API Result<std::vector<TensorSpec>> infer_dynamic(const DynHead& target,
                                                            const TabiContext* context,
                                                            Convert convert,
                                                            std::span<const Value> args,
                                                            const KeywordArgs& keywords);

// What `into` has set. With names, the results that have no output come back as usual.
struct DynOutputs {
  std::vector<Value> by_position;
  std::vector<NamedValue> by_name;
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

// A function that is called with Values, by a signature known only at run time. It is immutable,
// and may be called from many threads at once. Calling a default-constructed one is an error.
class DynFunction {
 public:
  DynFunction() = default;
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

  // `f.call({x, w}, {{"scale", 0.5}})` gives null, the one result, or a List of several.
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

  // As Function::infer. A TensorSpec, or a DLTensor with null data, may stand for an array among
  // `args`. What `call` would convert is taken as converted.
  Result<std::vector<TensorSpec>> infer(std::initializer_list<detail::ValueOrSpec> args = {},
                                        const detail::KeywordArgs& keywords = {}) const {
    return infer(std::span(args.begin(), args.size()), keywords);
  }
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

  // Each of these gives a copy that calls in another way.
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
  // An output for each result: a Tensor for an array, a List or Dict of outputs, or null for what
  // holds no array. The call's results are then these same tensors. With `by_name`, a result may be
  // left without an output.
  DynFunction into(detail::Several<Value> outputs, const detail::KeywordArgs& by_name = {}) const {
    DynFunction copy = *this;
    detail::DynOutputs& all =
        copy.outputs_.emplace(detail::DynOutputs{{outputs.begin(), outputs.end()}, {}});
    for (std::size_t i = 0; i < by_name.size(); ++i)
      all.by_name.emplace_back(by_name.name(i), detail::share_value(by_name.cell(i)));
    copy.is_plain_ = false;
    return copy;
  }
  // Its calls give a Dict of the results. The key of one that has no name is its position.
  DynFunction by_name() const {
    DynFunction copy = *this;
    copy.by_name_ = true;
    copy.is_plain_ = false;
    return copy;
  }
  // It has only these results, in this order, and an engine is asked for no others.
  Result<DynFunction> only(detail::Several<std::string_view> names) const {
    if (!target_) return detail::Failure{detail::unbound()};
    const auto target = detail::with_results(*target_.get(), names);
    if (!target) return detail::blame(callee(), detail::failure_of(target).error);
    DynFunction copy = *this;
    copy.target_ = *target;
    return copy;
  }

  // The typed form, matched as `Module::get<Sig>` does. It has no part in what `with` and `into`
  // set.
  template <class Sig>
  Result<Function<Sig>> as(UncheckedNames names = UncheckedNames::warn) const {
    return bind_function<Sig>(callee(), names);
  }

  // None if the function has no reflection.
  std::optional<Signature> signature() const { return target_ ? target_->shown : std::nullopt; }
  Callee callee() const { return target_ ? target_->original : Callee(); }

 private:
  friend detail::DynParts;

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
                                 outputs_ ? &*outputs_ : nullptr, out);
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
  std::optional<detail::DynOutputs> outputs_;
};

// Matches a signature from elsewhere to the callee's, if it has one.
inline Result<DynFunction> bind_function(const Callee& callee, const Signature& declared,
                                         UncheckedNames names = UncheckedNames::warn) {
  const Result<detail::Bound> bound = detail::adapt(declared, callee, names);
  if (!bound) return detail::blame(callee, detail::failure_of(bound).error);
  return DynFunction({}, *bound, declared);
}

// By the callee's own reflection, or with none.
TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee);

}  // namespace tabi::inline v2

#ifdef TABI_DEFINITIONS
#include "tabi/dynamic/target.hpp"
#endif
