// ListOf and DictOf. Their items are read from cells on demand, so indexing gives a value.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/heap.hpp"
#include "tabi/core/iterator.hpp"
#include "tabi/descriptors/verify.hpp"
#include "tabi/marshal/store.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class Item>
struct ItemReader {
  TABI_INLINE static Item read(const TabiValue& cell) { return read_shared<Item>(cell); }
};

// `Holder` is a TabiValue for a view and a Cell for an owner. It is null while there are no items.
template <class Item, bool Keyed, class Holder>
class OpenContainer {
  using Iterator = ItemIterator<ItemReader<Item>, Keyed>;

 public:
  size_t size() const { return cells().size / (Keyed ? 2 : 1); }
  bool empty() const { return size() == 0; }
  /// These iterate by value. A list gives each item. A dict gives pairs of a `std::string_view` and
  /// an item, in the order of the keys.
  Iterator begin() const { return Iterator(cells().items); }
  /// @ditto
  Iterator end() const { return Iterator(cells().items + cells().size); }

  /// Gives the item by value. The index is not checked.
  TABI_INLINE Item operator[](size_t index) const
    requires(!Keyed)
  {
    return read_shared<Item>(raw(cell_).as.list->items[index]);
  }

  bool contains(std::string_view key) const
    requires Keyed
  {
    return find_value(cells(), key) != nullptr;
  }

  /// Fails with `not_found` if there is no such key.
  Result<Item> at(std::string_view key) const
    requires Keyed
  {
    if (const TabiValue* value = find_value(cells(), key)) return read_shared<Item>(*value);
    return missing_key(key, size());
  }

 protected:
  friend Access;

  OpenContainer() = default;
  explicit OpenContainer(Holder cell) : cell_(std::move(cell)) {}

  TABI_INLINE TabiList cells() const {
    return raw(cell_).kind != TABI_NULL ? *raw(cell_).as.list : TabiList{};
  }

  Holder cell_{};
};

template <class From, class To>
concept ContainerConverts =
    Native<From, form_of<To>> && !std::is_same_v<From, To> && Proves<From, To>;

template <class Self, class D, bool Keyed>
class OpenView : public OpenContainer<D, Keyed, TabiValue> {
  using Base = OpenContainer<D, Keyed, TabiValue>;

 public:
  OpenView() = default;
  /// Views another such container, if its type alone shows that its items fit. A temporary `Owned`
  /// does not convert.
  template <ContainerConverts<Self> V>
    requires(!IsOwned<V>::value)
  OpenView(const V& view) : Base(Access::cell(view)) {}
  /// @private
  template <class V>
    requires(ContainerConverts<std::remove_cvref_t<V>, Self> && std::is_lvalue_reference_v<V> &&
             IsOwned<std::remove_cvref_t<V>>::value)
  OpenView(V&& owner TABI_LIFETIMEBOUND)  // NOLINT(*-forwarding-reference-overload)
      : Base(raw(Access::cell(owner))) {}
  template <Hold H>
  TABI_INLINE explicit OpenView(From<H> from) : Base(from.cell) {}
};

// Copies share their items until one of them changes. Changes fail as `Result::value` does, if
// memory runs out or an item is null.
template <class View, class D, bool Keyed>
class OpenOwner : public OpenContainer<owned_t<D>, Keyed, Cell> {
  using Base = OpenContainer<owned_t<D>, Keyed, Cell>;

 public:
  OpenOwner() = default;
  /// Shares another owned container, if its type alone shows that its items fit.
  template <class Other>
    requires ContainerConverts<Owned<Other>, Owned<View>>
  OpenOwner(Owned<Other> other) : Base(std::move(Access::cell(other))) {}
  template <Hold H>
  TABI_INLINE explicit OpenOwner(From<H> from) : Base(hold<View>(from)) {}

  /// Gives the view, which is valid until the owner changes or is destroyed.
  View view() const& TABI_LIFETIMEBOUND { return View(From<Hold::share>{this->cell_.raw()}); }
  View view() const&& = delete;
  auto begin() const TABI_LIFETIMEBOUND { return Base::begin(); }
  auto end() const TABI_LIFETIMEBOUND { return Base::end(); }

  /// @private
  void reserve(size_t count) {
    if (too_many_cells(count) ||
        !unshare(this->cell_, Keyed ? TABI_DICT : TABI_LIST, Keyed ? 2 * count : count)) {
      raise(no_memory());
    }
  }

 protected:
  static Cell to_cell(owned_t<D>&& item) {
    TabiValue cell{};
    ResultGuard guard(&cell, 1);
    if (!store_anew<stored_t<D>>(cell, std::move(item))) raise(no_memory());
    raise_if(verify<stored_t<D>>(cell, "item", Role::item));
    guard.dismiss();
    return Cell(cell);
  }
};

}  // namespace detail

/// A view of any number of items that each fit `D`. A caller passes a range that has a size, or a
/// tuple. A callee's parameter is valid until the call returns.
/// @members OpenView OpenContainer -contains -at
template <class D>
class ListOf : public detail::OpenView<ListOf<D>, D, false> {
 public:
  using detail::OpenView<ListOf, D, false>::OpenView;
};

/// A view of items that each fit `D`, under any string keys. A caller passes a map, a plain struct
/// or a tuple of keywords. A callee's parameter is valid until the call returns.
/// @members OpenView OpenContainer -operator[]
template <class D>
class DictOf : public detail::OpenView<DictOf<D>, D, true> {
 public:
  using detail::OpenView<DictOf, D, true>::OpenView;
};

/// A list that keeps its items alive. It has the accessors of `ListOf`, which give `Owned` items.
/// Copies share their items until one of them changes. Adding an item throws an Error if the item
/// does not fit `D`, as a null array does not.
/// @members OpenOwner -begin -end
template <class D>
class Owned<ListOf<D>> : public detail::OpenOwner<ListOf<D>, D, false> {
 public:
  using detail::OpenOwner<ListOf<D>, D, false>::OpenOwner;
  Owned() = default;
  Owned(std::initializer_list<detail::owned_t<D>> items) {
    this->reserve(items.size());
    for (const auto& item : items) push_back(item);
  }
  /// Copies the items of a container such as a `std::vector`, so that a callee can return one.
  template <class Items>
    requires(!detail::Native<Items, detail::Form::list_of> && detail::SizedRange<const Items> &&
             std::is_convertible_v<const typename Items::value_type&, detail::owned_t<D>> &&
             requires { typename Items::allocator_type; })
  Owned(const Items& items) {
    this->reserve(items.size());
    for (const auto& item : items) push_back(item);
  }

  void push_back(detail::owned_t<D> item) {
    detail::Cell cell = this->to_cell(std::move(item));
    this->reserve(this->size() + 1);
    TabiList& list = *this->cell_.raw().as.list;
    list.items[list.size++] = cell.leak();
  }
};

/// A dict that keeps its items alive. It has the accessors of `DictOf`, which give `Owned` items.
/// It is shared and changed as an owned list is.
/// @members OpenOwner -begin -end
template <class D>
class Owned<DictOf<D>> : public detail::OpenOwner<DictOf<D>, D, true> {
 public:
  using detail::OpenOwner<DictOf<D>, D, true>::OpenOwner;
  Owned() = default;
  Owned(std::initializer_list<std::pair<std::string_view, detail::owned_t<D>>> entries) {
    this->reserve(entries.size());
    for (const auto& [key, value] : entries) set(key, value);
  }

  /// Adds the key, or replaces its value.
  void set(std::string_view key, detail::owned_t<D> value) {
    detail::Cell cell = this->to_cell(std::move(value));
    this->reserve(this->size() + (this->contains(key) ? 0 : 1));
    if (!detail::swap_entry(*this->cell_.raw().as.list, key, cell))
      detail::raise(detail::no_memory());
  }
};

}  // namespace tabi::inline v3
