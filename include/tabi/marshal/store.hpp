// From C++ values to cells that own them: a callee's results, and the items of an Owned container.
#pragma once

#include <type_traits>
#include <utility>

#include "tabi/call/store_owned.hpp"
#include "tabi/marshal/pack.hpp"

namespace tabi::inline v3::detail {

template <class D>
TABI_INLINE bool has_room(const TabiValue& cell);

template <class D, size_t... I>
TABI_INLINE bool items_have_room([[maybe_unused]] const TabiValue* cells,
                                 std::index_sequence<I...> /*items*/) {
  bool all = true;
  [[maybe_unused]] const bool each[] = {
      (all = all && has_room<unnamed_t<item_at<D, I>>>(cells[I]))..., true};
  return all;
}

// Whether the records that a D is sure to have are laid out in `cell`.
template <class D>
TABI_INLINE bool has_room([[maybe_unused]] const TabiValue& cell) {
  if constexpr (form_of<D> == Form::record) {
    constexpr size_t size = Descriptor<D>::size;
    return is_laid_out(cell, size) &&
           items_have_room<D>(cell.as.list->items, std::make_index_sequence<size>{});
  } else {
    return true;
  }
}

template <class D, class T>
TABI_INLINE bool store(TabiValue& cell, T&& value);

template <class D, class T, size_t... I>
TABI_INLINE bool store_items([[maybe_unused]] TabiValue* cells, [[maybe_unused]] T&& values,
                             std::index_sequence<I...> /*items*/) {
  bool ok = true;
  // NOLINTBEGIN(bugprone-use-after-move): each item is forwarded once
  [[maybe_unused]] const bool each[] = {
      (ok = ok &&
            store<unnamed_t<item_at<D, I>>>(cells[I], value_for<D, I>(std::forward<T>(values))))...,
      true};
  // NOLINTEND(bugprone-use-after-move)
  return ok;
}

// The items of the record D.
template <class D, class T>
TABI_INLINE bool store_items(TabiValue* cells, T&& values) {
  if constexpr (HasPack<std::remove_reference_t<T>>) {
    return store_items<D>(cells, Marshal<std::remove_cvref_t<T>>::pack(std::forward<T>(values)));
  } else if constexpr (std::is_same_v<ArgStorage<D, std::remove_reference_t<T>>, NullStorage>) {
    return false;  // refused already
  } else {
    return store_items<D>(cells, std::forward<T>(values),
                          std::make_index_sequence<Descriptor<D>::size>{});
  }
}

// As `store`, for a cell that may have no room yet.
template <class D, class T>
TABI_INLINE bool store_anew(TabiValue& cell, T&& value) {
  if constexpr (form_of<D> == Form::record) {
    if (!has_room<D>(cell) && !make_room(slot_of<D>(), cell)) return false;
  }
  return store<D>(cell, std::forward<T>(value));
}

// D is an owning slot, and `cell` has room for it. False when memory runs out; what was stored
// until then is the caller's to release.
template <class D, class T>
TABI_INLINE bool store(TabiValue& cell, T&& value) {
  using V = std::remove_reference_t<T>;
  using U = std::remove_cv_t<V>;
  if constexpr (HasPack<V>) {
    return store<D>(cell, Marshal<U>::pack(std::forward<T>(value)));
  } else if constexpr (form_of<D> == Form::record) {
    return store_items<D>(cell.as.list->items, std::forward<T>(value));
  } else if constexpr (form_of<D> == Form::optional && OptionalLike<U>) {
    if (value.has_value()) return store_anew<item_t<D>>(cell, *std::forward<T>(value));
    set_null(cell);
    return true;
  } else if constexpr (form_of<D> == Form::either) {
    bool ok = true;
    TabiValue borrowed;
    const ArgStorage<D, V> storage(borrowed, value, ok);
    return ok && store_owned(slot_of<D>(), borrowed, cell);
  } else {
    bool ok = true;
    if constexpr (form_of<D> == Form::scalar || form_of<D> == Form::dtype ||
                  std::is_same_v<ArgStorage<D, V>, NullStorage>) {
      const ArgStorage<D, V> storage(cell, value, ok);
      return true;
    } else {
      constexpr bool whole = std::is_same_v<ArgStorage<D, V>, CellStorage> || PassesWhole<D, U>;
      if constexpr (whole && requires { Access::cell(value).leak(); } &&
                    std::is_rvalue_reference_v<T&&>) {
        // A null Str, ListOf or DictOf stands for an empty one.
        if (form_of<D> == Form::array || is_counted(raw(Access::cell(value)))) {
          Access::cell(value).leak_to(cell);
          return true;
        }
      }
      TabiValue borrowed;
      const ArgStorage<D, V> storage(borrowed, value, ok);
      if constexpr (form_of<D> == Form::array || form_of<D> == Form::handle) {
        Cell::share(borrowed).leak_to(cell);
        return true;
      } else {
        return ok && store_owned(slot_of<D>(), borrowed, cell);
      }
    }
  }
}

// The slot in which a D is stored: its arrays must have owners, whatever D is.
template <class D>
using stored_t = std::conditional_t<Descriptor<D>::owned, D, Owned<D>>;

}  // namespace tabi::inline v3::detail
