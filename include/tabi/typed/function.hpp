// Function, and make_function.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/typed/annotations.hpp"
#include "tabi/typed/caller.hpp"

namespace tabi::inline v3 {

template <class Sig>
class Function;
class PreparedCall;

namespace detail {

// What `with` and `into` give. `Held` is a reference to the Function's Bound, or a copy if that was
// a temporary. It refers to the outputs that were lvalues.
template <class Sig, class Held, class Outputs = void>
class Configured {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): it is not always copied
  TABI_INLINE Configured(const Bound& bound, const TabiContextEx2& context, Outputs outputs)
      : bound_(bound), context_(context), outputs_(std::move(outputs)) {}

  TABI_INLINE Configured with(const Context& context) const {
    return {bound_, to_abi(context), outputs_};
  }

  template <class... A>
  TABI_INLINE auto operator()(A&&... args) const {
    return Caller<Sig>::call_into(bound_, context_.base.struct_size != 0 ? &context_.base : nullptr,
                                  outputs_, refer_to(args...));
  }

  template <class... A>
  auto prepare(A&&... args) const {
    return Caller<Sig>::prepare(bound_, context_, outputs_, std::forward<A>(args)...);
  }

 private:
  Held bound_;
  TabiContextEx2 context_;  // all zero if there is none
  Outputs outputs_;
};

template <class Sig, class Held>
class Configured<Sig, Held, void> {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): it is not always copied
  TABI_INLINE Configured(const Bound& bound, const Context& context)
      : bound_(bound), context_(to_abi(context)) {}

  template <class... O>
  TABI_INLINE auto into(O&&... outputs) const {
    return Configured<Sig, Held, Parts<O...>>(bound_, context_, {{std::forward<O>(outputs)}...});
  }

  template <class... A>
  TABI_INLINE auto operator()(A&&... args) const {
    return Caller<Sig>::call(bound_, &context_.base, refer_to(args...));
  }

  template <class... A>
  auto infer(A&&... args) const {
    return Caller<Sig>::template ask<detail::infer>(bound_, &context_.base, refer_to(args...));
  }

  template <class... A>
  auto scratch_bytes(A&&... args) const {
    return Caller<Sig>::template ask<detail::scratch_bytes>(bound_, &context_.base,
                                                            refer_to(args...));
  }

  template <class... A>
  auto prepare(A&&... args) const {
    return into().prepare(std::forward<A>(args)...);
  }

 private:
  Held bound_;
  TabiContextEx2 context_;
};

template <class Sig>
struct Expiring<Function<Sig>> : ExpiringBase<Function<Sig>> {
  using ExpiringBase<Function<Sig>>::ExpiringBase;

  auto with(const Context& context) const {
    return static_cast<const Function<Sig>&&>(*this).with(context);
  }
  template <class... O>
  auto into(O&&... outputs) const {
    return with({}).into(std::forward<O>(outputs)...);
  }
};

// Its reflection, up to the scratch, which callers do not see.
template <class Sig>
constexpr std::string_view seen_by_callers() {
  using Data = typename CallOf<Sig>::Data;
  const std::string_view json = Reflection<Data>::json.data();
  return json.substr(0, json.rfind(R"(],"v":1)"));
}

template <class A, class B>
concept SameSignature = seen_by_callers<A>() == seen_by_callers<B>();

}  // namespace detail

/// A function with the signature `Sig`, such as `f32(Ndarray<f32, Dyn>)`. It comes from
/// `make_function`, `Module::get` or `bind_function`. It is immutable and cheap to copy, and many
/// threads may call it at once. It outlives its `Module`, and its results and errors outlive it.
template <class Sig>
class Function {
 public:
  /// What a successful call gives: the result of `Sig`, as `Owned`. Several results, with any
  /// `Out`s, come as `Results`.
  /// @show using result_type
  using result_type = typename detail::Caller<Sig>::Value;

  /// Calling a default-constructed one fails with `not_found`.
  Function() = default;
  /// Converts between two ways to spell one signature. `bind_function` matches signatures that
  /// differ.
  template <class Other>
    requires(!std::is_same_v<Other, Sig> && detail::SameSignature<Other, Sig> &&
             !detail::CallOf<Sig>::has_defaults)
  Function(const Function<Other>& other) : bound_(other.bound_) {
    // Their scratch may differ.
    bound_.own_says_more = bound_.own != nullptr;
  }
  Function(detail::Unchecked /*tag*/, detail::Bound bound) : bound_(std::move(bound)) {}

  /// Calls the function, with arguments by position or as `"name"_a = value`. They are borrowed for
  /// the call, and each tensor is passed as it is. What the types show to be wrong does not
  /// compile. Any other argument that does not fit fails the call before the callee runs, with the
  /// `ErrorCode` for what is wrong. The callee's own error, or what it throws, also becomes the
  /// call's.
  template <class... A>
  TABI_INLINE Result<result_type> operator()(A&&... args) const {
    return detail::Caller<Sig>::call(bound_, nullptr, detail::refer_to(args...));
  }

  /// `f.with(context)(args...)` calls with a `Context`. The object that it gives also has `into`,
  /// `infer`, `scratch_bytes` and `prepare`. That object keeps a temporary `Function`, and refers
  /// to any other.
  /// @show auto with(const Context& context) const
  TABI_INLINE detail::Configured<Sig, const detail::Bound&> with(
      const Context& context) const& TABI_LIFETIMEBOUND {
    return {bound_, context};
  }
  /// @private
  detail::Configured<Sig, detail::Bound> with(const Context& context) const&& {
    return {bound_, context};
  }

  /// `f.into(outputs...)(args...)` puts each result in your own buffer or variable, and gives a
  /// `Result<void>`. Outputs go by position or by name. If any has a name, others may be left out,
  /// and the call returns the results that have no output. Outputs are checked with the arguments,
  /// and docs/calls.md says what each may be. The object that it gives also has `with` and
  /// `prepare`. That object keeps the function and each output if it is a temporary, and otherwise
  /// refers to it.
  /// @show template <class... O> auto into(O&&... outputs) const
  template <class... O>
  TABI_INLINE auto into(O&&... outputs) const& TABI_LIFETIMEBOUND {
    return detail::Configured<Sig, const detail::Bound&, detail::Parts<O...>>(
        bound_, {}, {{std::forward<O>(outputs)}...});
  }
  /// @private
  template <class... O>
  auto into(O&&... outputs) const&& {
    return std::move(*this).with({}).into(std::forward<O>(outputs)...);
  }

  /// Checks the arguments as a call would, except for `Disjoint`, and gives what they fix of each
  /// result. It calls nothing and reads no data, so a `TensorSpec` or a `DLTensor` with null data
  /// will do for an array.
  template <class... A>
  Result<std::vector<TensorSpec>> infer(A&&... args) const {
    return with({}).infer(args...);
  }

  /// Gives the size of the `workspace` that a call would need. It takes and checks its arguments as
  /// `infer` does. Ask after `with` if there are `threads`, since `ThreadCount` depends on those.
  template <class... A>
  Result<std::size_t> scratch_bytes(A&&... args) const {
    return with({}).scratch_bytes(args...);
  }

  /// Checks a call once, and gives it to be made many times. A function with results needs `into`
  /// first, as in `f.with(context).into(y).prepare(x)`. It fails as the call would. It also refuses
  /// an output that would need a copy: with `access` if that overlaps another array, and otherwise
  /// with `layout`. A temporary that owns its elements, such as a vector, does not compile. It
  /// needs `<tabi/tabi.hpp>`.
  /// @show template <class... A> Result<PreparedCall> prepare(A&&... args) const
  template <class... A>
  auto prepare(A&&... args) const {
    return into().prepare(std::forward<A>(args)...);
  }

  const Callee& callee() const TABI_LIFETIMEBOUND { return bound_.callee; }

 private:
  template <class>
  friend class Function;
  friend const detail::Bound& bound_of(const Function& function) { return function.bound_; }

  detail::Bound bound_;
};

/// Gives the `Function` for a function or a lambda in this process. The callable's type is the
/// signature. The `Function` owns the callable, which runs on whichever threads call it. `name` is
/// copied, and starts the messages of its errors. The notes are the annotations of `TABI_EXPORT`,
/// and may come without a name. It throws an Error with the code `unsupported` if a default holds
/// an array, a handle or a dict, and as a call would if one does not fit its parameter.
template <class F, class... Notes>
auto make_function(F callable, const char* name = "", const Notes&... notes) {
  using namespace detail;
  using Sig = typename SigOf<F>::type;
  if constexpr (SigOf<F>::found && sizeof...(Notes) == 0) {
    const TabiFunctionEx record =
        Entry<Stored<F>, Sig>::describe(name, static_cast<void*>(new F(std::move(callable))));
    constexpr const Table& table = CallOf<Sig>::Data::table;
    return Function<Sig>(
        Unchecked{}, {.callee = Callee::adopt(Unchecked{}, record.base, Stored<F>::destroy).value(),
                      .trusted = record.base.trusted,
                      .own = &table,
                      .first_out = first_out(table),
                      .trusted_into = record.base.trusted});
  } else if constexpr (SigOf<F>::found && require_annotations<Sig, Notes...>()) {
    using Whole = Annotated<Sig, TypeList<Notes...>>;
    const Signature signature = Whole::signature(notes...);
    raise_if(check_defaults(table_of(signature)));
    const std::string json = to_json(signature);
    TabiFunctionEx record = Entry<Stored<F>, Sig, typename Whole::type>::describe(
        name, static_cast<void*>(new F(std::move(callable))));
    record.base.signature = json.c_str();
    record.base.flags |= flags_from<Notes...>();
    return Function<typename Whole::type>(
        Unchecked{}, {.callee = Callee::adopt(Unchecked{}, record.base, Stored<F>::destroy).value(),
                      .trusted = record.base.trusted,
                      .own = &table_of(signature),
                      .own_owner = owner_of(signature),
                      .first_out = first_out(table_of(signature)),
                      .trusted_into = record.base.trusted,
                      .defaults = &table_of(signature)});
  } else {
    return Function<Sig>();
  }
}

template <class F, class First, class... Notes>
  requires detail::Note<First>::is_valid
auto make_function(F callable, const First& first, const Notes&... notes) {
  return make_function(std::move(callable), "", first, notes...);
}

}  // namespace tabi::inline v3
