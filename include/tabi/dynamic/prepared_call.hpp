#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/dynamic/bridge.hpp"
#include "tabi/dynamic/keyword_args.hpp"
#include "tabi/typed/function.hpp"

namespace tabi::inline v3 {
namespace detail {

// All of a prepared call but its values. `bound` has the signature.
struct PreparedTarget {
  Bound bound;
  Signature signature;
  TabiContextEx2 context;
  InPlaceArgs::Needs needs;
};

// There is a cell for each argument and each result, which it copies. The error starts with the
// function's name.
TABI_COLD_API Result<PreparedCall> prepare_cells(const PreparedTarget& target,
                                                 const TabiValue* args, const TabiValue* outputs);

// As `to_value`, but a range of numbers is viewed where the slot takes an array.
template <class T>
Result<Value> lent_value(Slot slot, T& given) {
  using U = std::remove_cv_t<T>;
  if (slot.node == nullptr) return Value();
  if constexpr (IsInPlace<U>::value) {
    return lent_value(slot, given.output);
  } else if constexpr (OptionalLike<U> && Own<U>::form == Form::none) {
    return given.has_value() ? lent_value(slot, *given) : Value();
  } else if constexpr (NumberRange<T>) {
    const bool takes_array = slot->kind == Kind::array ||
                             (slot->kind == Kind::either && !for_all(slot.size(), [slot](u32 i) {
                                return slot[i]->kind != Kind::array;
                              }));
    return takes_array ? to_value(RangeView<T>::of(given)) : to_value(given);
  } else if constexpr (requires { requires NumberRange<typename U::value_type>; }) {
    if (slot->kind != Kind::list_of) return to_value(given);
    List items;
    for (auto& item : given) {
      const Result<Value> value = lent_value(slot[0], item);
      if (!value) return failure_of(value);
      items.push_back(*value);
    }
    return Value(items);
  } else {
    return to_value(given);
  }
}

inline TabiError* run_nothing(void* /*state*/) { return unbound(); }

}  // namespace detail

/// A call that has been checked, with its overload chosen and its scratch in place. It comes from
/// `prepare`, and has one type for every signature. It can be moved, and serves one thread at a
/// time. Calling one that is default-constructed or moved from fails with `not_found`.
///
/// It keeps its function, and each array and handle that has an owner. It has its own copy of
/// numbers, strings and lists. All other data, and what its context points to, must outlive it.
class PreparedCall {
 public:
  PreparedCall() = default;
  PreparedCall(PreparedCall&& other) noexcept { *this = std::move(other); }
  PreparedCall& operator=(PreparedCall&& other) noexcept {
    if (this == &other) return *this;
    run_ = std::exchange(other.run_, detail::run_nothing);
    owner_ = std::move(other.owner_);
    if (owner_) take_state();
    return *this;
  }
  PreparedCall(const PreparedCall&) = delete;
  PreparedCall& operator=(const PreparedCall&) = delete;
  ~PreparedCall() = default;

  /// Runs the kernel on what the arrays hold now. It fails only as the kernel does, or with
  /// `cancelled`.
  TABI_INLINE Result<void> operator()() const {
    if (TabiError* error = run_(state_)) [[unlikely]] {
      return detail::Failure{name_error(error)};
    }
    return {};
  }

  /// Replaces arguments or outputs by name, as in `call.set("k"_a = longer)`, and prepares the call
  /// again. The name of a result that has none is its position. It fails as `prepare` does, and
  /// with `arity` for an unknown name, and then leaves the call as it was.
  /// @show template <class... Keyword> Result<void> set(Keyword&&... keywords)
  template <detail::IsKeyword... Keyword>
  Result<void> set(Keyword&&... keywords) {
    using namespace detail;
    static_assert(!(lends_elements<Keyword>() || ...),
                  "tabi: a prepared call would outlive this temporary; keep it in a variable, or "
                  "pass an array that has an owner");
    Ref<TabiError> error;
    const BorrowedKeyword all[] = {keyword(key_of_value<Keyword>::view(), keywords.value, error)...,
                                   {}};
    if (error) return Failure{name_error(error.leak())};
    return set(std::span(all, sizeof...(Keyword)));
  }
  /// The same with `Value`s, as in `call.set({{"k", longer}})`.
  /// @show Result<void> set(Range<NamedValue> keywords)
  TABI_COLD_API Result<void> set(const detail::KeywordArgs& keywords);

 private:
  friend detail::Access;

  PreparedCall(detail::Unchecked /*tag*/, detail::Ref<TabiPrepared> owner)
      : run_(owner->run), owner_(std::move(owner)) {
    take_state();
  }

  // Kernels push all else out of the cache, so the calls of a step are best read from one array.
  void take_state() noexcept {
    const std::size_t size = owner_->state_size;
    const bool fits = size != 0 && size <= sizeof room_;
    state_ = fits ? std::memcpy(room_, owner_->state, size) : owner_->state;
  }

  template <class T>
  detail::BorrowedKeyword keyword(std::string_view name, T& given, detail::Ref<TabiError>& error) {
    using namespace detail;
    const Result<Value> value = lent_value(slot_named(name), given);
    if (!value) error = Ref(failure_of(value).error);
    return {name, value ? *value : Value()};
  }

  // It has no node if there is none.
  TABI_COLD_API detail::Slot slot_named(std::string_view name) const;
  // Consumes `error`, and puts the function's name before it.
  TABI_COLD_API TabiError* name_error(TabiError* error) const noexcept;

  TabiError* (*run_)(void* state) = detail::run_nothing;
  void* state_ = nullptr;
  detail::Ref<TabiPrepared> owner_;
  alignas(8) std::byte room_[232];
};

template <class Sig>
struct detail::Preparer {
  static Result<PreparedCall> prepare(const Bound& bound, const TabiContextEx2& context,
                                      const TabiValue* args, const TabiValue* outputs) {
    return prepare_cells({bound, signature_of<Sig>(), context, InPlaceArgs::Needs::writable_slot},
                         args, outputs);
  }
};

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/dynamic/prepared_call.hpp"
#endif
