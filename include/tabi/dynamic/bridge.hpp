// Between Values and typed values.
#pragma once

#include <type_traits>
#include <utility>

#include "tabi/dynamic/own.hpp"
#include "tabi/marshal/as.hpp"

namespace tabi::inline v3 {

namespace detail {

// What `to_value` packs, with the temporaries that its views may refer into. `Held` is a reference
// if it needs no keeping.
template <class Held>
struct PackedValue {
  explicit PackedValue(Held&& given) : value(std::forward<Held>(given)), storage(cell, value, ok) {}

  Result<Value> to_value(TabiObject* self) const {
    TabiValue owned{};
    TabiError* error = ok ? own(cell, owned, self) : no_memory();
    auto made = Access::make<Value>(Cell(owned));
    if (error != nullptr) return Failure{error};
    return made;
  }

  Held value;
  TabiValue cell{};
  bool ok = true;
  ArgStorage<Any, std::remove_reference_t<Held>> storage;
};

}  // namespace detail

/// Makes a `Value` of anything that can be passed as `Any`. A struct becomes a `Dict`, and a tuple
/// or a range becomes a `List`. No array's data is copied, so a view becomes a borrowed `Tensor`
/// whose data must outlive it. A temporary is moved, and lives as long as the tensors that view it.
/// Fails with `limit` for a value that is too deep or too large, and with `malformed` for a
/// repeated key or a broken tensor.
template <class T>
Result<Value> to_value(T&& typed) {
  using namespace detail;
  using U = std::remove_cvref_t<T>;
  if constexpr (Own<U>::form != Form::none || std::is_same_v<U, Tensor> ||
                Standalone<ArgStorage<Any, std::remove_reference_t<T>>>) {
    return PackedValue<T&>(typed).to_value(nullptr);
  } else {
    static_assert(std::is_constructible_v<T, T&&>,
                  "tabi: this temporary cannot be moved, so a view of it would dangle; keep it in "
                  "a variable");
    const Ref box(new (std::nothrow) Box<PackedValue<T>>(std::forward<T>(typed)));
    if (!box) return Failure{no_memory()};
    return box->value.to_value(box.get());
  }
}

namespace detail {

template <class T>
  requires(Native<T, Form::handle> || (IsOwned<T>::value && !StringLike<T>))
struct ValueFrom<T> {
  static Value make(const T& owned) { return to_value(owned).value(); }
};

template <std::derived_from<DType> T>
struct ValueFrom<T> {
  static Value make(DType dtype) {
    TabiValue cell;
    set_dtype(cell, dtype);
    return Access::make<Value>(Cell(cell));
  }
};

template <class T>
struct ValueFrom<InPlace<T>> {
  static Value make(const InPlace<T>& marked) {
    const Value output = marked.output;
    TabiValue cell = Access::cell(output).raw();
    if (has_record(cell)) cell.flags |= TABI_IN_PLACE;
    return share_value(cell);
  }
};

// An Extent, a Flag or a OneOf.
template <class T>
  requires(Native<T, Form::scalar> && !Scalar<T> && !IsOwned<T>::value)
struct ValueFrom<T> {
  static Value make(T number) { return to_value(number).value(); }
};

class Plan;

// It lasts for ever.
TABI_COLD_API const Plan& new_plan(const Table& table);
// Packs a value for the plan's only argument.
TABI_API TabiError* pack_by_keys(const Plan& plan, const TabiValue& keyed, TabiValue& cell,
                                 Arena& arena);

template <class T>
TABI_HIDDEN const Plan& plan_of() {
  static const Plan& plan = new_plan(Alone<T>::table);
  return plan;
}

template <class T>
constexpr bool has_open_container() {
  return any_slot(slot_of<T>(), [](Slot slot) { return is_open(slot->kind); });
}

// Checks and reads a T from a cell in which dicts have their keys.
template <class T>
TABI_OUTLINE Result<T> read_by_keys(const TabiValue& keyed) {
  static_assert(!borrows<T>() || !has_open_container<T>(),
                "tabi: this view would outlive what it refers to; ask for Owned<D>");
  if constexpr (!slot_of<T>()->rule.has_keys) {
    if (FastCheck<Alone<T>>().args(nullptr, &keyed)) return read_checked<T>(keyed);
  }
  Arena arena;
  TabiValue cell;
  if (TabiError* error = pack_by_keys(plan_of<T>(), keyed, cell, arena)) {
    return Failure{error};
  }
  if (TabiError* error = verify<T>(cell, "value", Role::argument)) return Failure{error};
  return read_checked<T>(cell);
}

template <class D>
struct KeyedReader {
  static Result<D> read(const TabiValue& keyed) { return read_by_keys<D>(keyed); }
};

template <class T>
struct ValueAs {
  static constexpr bool is_view = borrows<T>();

  template <bool Temporary>
  TABI_INLINE static Result<T> read(const Value& value) {
    static_assert(
        !Temporary || !borrows<T>(),
        "tabi: a view of a temporary would dangle; keep it in a variable, or ask for Owned<D>");
    const TabiValue& cell = Access::cell(value).raw();
    if constexpr (Scalar<T>) {
      if (FastCheck<Alone<T>>().args(nullptr, &cell)) [[likely]] {
        return scalar_in<T>(cell);
      }
    }
    return read_by_keys<T>(cell);
  }
};

// These are the Value itself, if it is of the kind that the descriptor Like takes.
template <class T, class Like>
struct SameCell {
  static constexpr bool is_view = false;

  template <bool Temporary>
  static Result<T> read(const Value& value) {
    constexpr u32 kind = cell_kind_of(*slot_of<Like>().node);
    const Cell& cell = Access::cell(value);
    if (std::is_same_v<T, Value> || cell.raw().kind == kind) return Access::make<T>(cell);
    return Failure{check_value({"value", Role::argument, slot_of<Like>(), &cell.raw()})};
  }
};
template <>
struct ValueAs<Value> : SameCell<Value, Any> {};
template <>
struct ValueAs<Tensor> : SameCell<Tensor, AnyArray> {};
template <>
struct ValueAs<List> : SameCell<List, ListOf<Any>> {};
template <>
struct ValueAs<Dict> : SameCell<Dict, DictOf<Any>> {};

// A Value is an Owned<Any>, so it can be a typed parameter or result.
template <>
struct Builtin<Value> {
  using descriptor = Owned<Any>;
  static Any pack(const Value& value) { return Any(From<Hold::share>{Access::cell(value).raw()}); }
  static Value unpack(const descriptor& any) { return to_value(any).value(); }
};

template <class T>
  requires(std::is_same_v<T, List> || std::is_same_v<T, Dict>)
struct Builtin<T> {
  static Any pack(const T& container) {
    return Any(From<Hold::share>{Access::cell(container).raw()});
  }
};

}  // namespace detail
}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/dynamic/bridge.hpp"
#endif
