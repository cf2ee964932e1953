#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tabi/dynamic/dyn_head.hpp"
#include "tabi/dynamic/keyword_args.hpp"
#include "tabi/dynamic/prepared_call.hpp"
#include "tabi/dynamic/value_or_spec.hpp"
#include "tabi/typed/bind.hpp"

namespace tabi::inline v3 {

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

// `declared`, with the doc string and the defaults that it gets from the callee. `are_all_own` is
// for the type that make_function gives, which is the callee's own signature.
TABI_COLD_API Signature with_annotations(const Signature& declared, const Bound& bound,
                                         bool are_all_own = false);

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
  // `bound` has the signature `enforced`, or else nothing is shown and that has only the results.
  TABI_COLD_API DynFunction(detail::Unchecked tag, const Callee& original,
                            const detail::Bound& bound, const Signature& enforced,
                            const Signature* shown);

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
      error = call_otherwise(error, {args.data(), args.size()}, keywords, result);
      if (error != nullptr) return Failure{error};
    }
    return {Unchecked{},
            [&result]() TABI_INLINE_LAMBDA { return Access::make<Value>(Cell(result)); }};
  }

  /// Checks the arguments and gives what they fix of each result, without calling. What `call`
  /// would convert is taken as converted. Each `Arg` is a `Value`, a `TensorSpec`, or a `DLTensor`
  /// whose data may be null.
  TABI_API Result<std::vector<TensorSpec>> infer(
      std::initializer_list<detail::ValueOrSpec> args = {},
      const detail::KeywordArgs& keywords = {}) const;
  /// @private
  template <class Range>
  Result<std::vector<TensorSpec>> infer(const Range& args,
                                        const detail::KeywordArgs& keywords = {}) const {
    const std::vector<detail::ValueOrSpec> each(std::begin(args), std::end(args));
    return infer_from({each.data(), each.size()}, keywords);
  }

  /// Gives the size of the `workspace` that a call would need, with this function's context. It
  /// takes and checks its arguments as `infer` does.
  TABI_API Result<std::size_t> scratch_bytes(std::initializer_list<detail::ValueOrSpec> args = {},
                                             const detail::KeywordArgs& keywords = {}) const;
  /// @private
  template <class Range>
  Result<std::size_t> scratch_bytes(const Range& args,
                                    const detail::KeywordArgs& keywords = {}) const {
    const std::vector<detail::ValueOrSpec> each(std::begin(args), std::end(args));
    return scratch_bytes_from({each.data(), each.size()}, keywords);
  }

  /// Checks a call once, and gives it to be made many times, as `Function::prepare` does. It
  /// converts nothing. Each result must be made of arrays, and have its output from `into`.
  TABI_COLD_API Result<PreparedCall> prepare(detail::Several<Value> args = {},
                                             const detail::KeywordArgs& keywords = {}) const;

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
  TABI_API DynFunction into(detail::Several<Value> outputs,
                            const detail::KeywordArgs& by_name = {}) const;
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
  TABI_COLD_API Result<DynFunction> only(detail::Several<std::string_view> names) const;

  /// Binds the callee to `Sig`, and fails as `bind_function` does. What `with` and `into` have set
  /// is left behind.
  template <class Sig>
  Result<Function<Sig>> as(UncheckedNames names = UncheckedNames::refuse) const {
    return bind_function<Sig>(callee(), names);
  }

  /// It is empty if the function has no reflection.
  TABI_COLD_API std::optional<Signature> signature() const;
  Callee callee() const { return target_ ? target_->original : Callee(); }

 private:
  friend detail::DynParts;

  // `error` is the callee's, or it has not taken the call.
  TABI_API TabiError* call_otherwise(TabiError* error, std::span<const Value> args,
                                     detail::KeywordArgs keywords, TabiValue& result) const;
  TABI_API Result<std::vector<TensorSpec>> infer_from(std::span<const detail::ValueOrSpec> args,
                                                      const detail::KeywordArgs& keywords) const;

  TABI_API Result<std::size_t> scratch_bytes_from(std::span<const detail::ValueOrSpec> args,
                                                  const detail::KeywordArgs& keywords) const;
  TABI_API Result<std::vector<Value>> values_of(std::span<const detail::ValueOrSpec> args) const;

  detail::Ref<detail::DynHead> target_;

  TabiContextEx2 context_ = detail::to_abi({});
  Convert convert_ = Convert::as_needed;
  bool by_name_ = false;
  bool is_plain_ = true;   // with no outputs, names or cancellation
  detail::Ref<> outputs_;  // a Box of DynOutputs
};

/// Does the same for the runtime path, with a signature that is a value.
TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee, const Signature& declared,
                                                UncheckedNames names = UncheckedNames::refuse);

/// Binds for the runtime path by the callee's own reflection. If it has none, arguments go by
/// position and results come back as they are.
TABI_COLD_API Result<DynFunction> bind_function(const Callee& callee);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/dynamic/dyn_function.hpp"
#endif
