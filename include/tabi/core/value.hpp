// Values whose types are known only at run time.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/heap.hpp"
#include "tabi/core/iterator.hpp"
#include "tabi/core/result.hpp"
#include "tabi/core/suggest.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v3 {

class Value;
class List;
class Dict;

namespace detail {

// These two tie Values to descriptors; dynamic/bridge.hpp defines them.
template <class T>
struct ValueAs;
template <class T>
struct ValueFrom {};

template <std::same_as<Value> V>
struct Expiring<V> : ExpiringBase<V> {
  using ExpiringBase<V>::ExpiringBase;

  template <class T>
    requires(!ValueAs<T>::is_view)
  Result<T> as() const {
    return V::template as<T>();
  }
  template <class T>
    requires ValueAs<T>::is_view
  TABI_VIEW_OF_TEMPORARY Result<T> as() const {
    return V::template as<T>();
  }
};

class OwnedKey : public std::string_view {
 public:
  OwnedKey() = default;
  template <class T>
    requires std::is_convertible_v<const T&, std::string_view>
  OwnedKey(const T& text) {
    take(std::string(std::string_view(text)));
  }
  OwnedKey(const OwnedKey& other) : OwnedKey(std::string_view(other)) {}
  OwnedKey& operator=(const OwnedKey& other) {  // NOLINT(*-self-assignment, cert-oop54-cpp)
    take(std::string(other));
    return *this;
  }
  ~OwnedKey() = default;

  using std::string_view::swap;
  void swap(OwnedKey& other) noexcept {
    bytes_.swap(other.bytes_);
    take(std::move(bytes_));
    other.take(std::move(other.bytes_));
  }

 private:
  void take(std::string bytes) {
    bytes_ = std::move(bytes);
    static_cast<std::string_view&>(*this) = bytes_;
  }

  std::string bytes_;
};

// A list or dict of `size` null cells, which any holder may change.
inline bool new_shared_container(TabiValue& cell, u32 kind, size_t size) {
  if (!new_container(cell, kind, size)) return false;
  list_object_of(cell)->reserve = reserve_items;
  return true;
}

}  // namespace detail

/// Holds null, a bool, an integer, a float, a string, a `Tensor`, a `List`, a `Dict` or a `Handle`.
/// Copies share what is on the heap. In a signature it stands for `Owned<Any>`. A constructor
/// throws an Error if memory runs out.
class Value {
 public:
  /// Makes null.
  Value() = default;
  Value(std::nullptr_t) {}
  /// Takes a bool, an integer or a float.
  template <detail::Scalar T>
  Value(T number) {
    TabiValue cell;
    detail::set_scalar(cell, number);
    cell_ = detail::Cell(cell);
  }
  /// Takes anything that converts to `std::string_view`, and copies the bytes. A null pointer makes
  /// null.
  template <class T>
    requires(std::is_convertible_v<const T&, std::string_view> && !std::is_null_pointer_v<T>)
  Value(const T& text) {
    if constexpr (std::is_pointer_v<T>) {
      if (text == nullptr) return;
    }
    TabiValue cell;
    if (!detail::new_string(cell, text)) detail::raise(detail::no_memory());
    cell_ = detail::Cell(cell);
  }
  /// Shares the tensor or the container.
  Value(Tensor tensor) : cell_(std::move(detail::Access::cell(tensor))) {}
  Value(const List& list);
  Value(const Dict& dict);
  /// Shares a `Handle` or anything `Owned`. `to_value` takes other types.
  template <class T>
    requires requires(const T& owned) { detail::ValueFrom<T>::make(owned); }
  Value(const T& owned) : Value(detail::ValueFrom<T>::make(owned)) {}

  ValueKind kind() const noexcept { return detail::value_kind(cell_.raw()); }

  /// Reads the value as a `Tensor`, a `List`, a `Dict`, or any type that has a descriptor. It
  /// checks the value as a call would, and fails with the same codes. It never converts an array. A
  /// view that it gives refers into the value, so asking a temporary for one does not compile.
  template <class T>
  Result<T> as() const& {
    return detail::ValueAs<T>::template read<false>(*this);
  }
  template <class T>
  Result<T> as() const&& {
    return detail::ValueAs<T>::template read<true>(*this);
  }

  /// Whether both refer to one object. Numbers and null refer to none.
  bool is_same(const Value& other) const noexcept {
    return detail::has_record(cell_.raw()) && cell_.raw().kind == other.cell_.raw().kind &&
           cell_.raw().as.record == other.cell_.raw().as.record;
  }

 private:
  friend detail::Access;
  Value(detail::Unchecked /*tag*/, detail::Cell cell) noexcept : cell_(std::move(cell)) {}

  detail::Cell cell_;
};

/// A keyword argument, or an entry of a `Dict`. `Key` is a `std::string_view` of the pair's own
/// copy of the key.
/// @show using NamedValue = std::pair<Key, Value>
using NamedValue = std::pair<detail::OwnedKey, Value>;

namespace detail {

inline Value share_value(const TabiValue& cell) { return Access::make<Value>(Cell::share(cell)); }

struct ValueReader {
  static Value read(const TabiValue& cell) { return share_value(cell); }
};

// A reference to a counted container, which is never null.
template <u32 CellKind>
class SharedContainer {
  static constexpr bool keyed = CellKind == TABI_DICT;

 public:
  SharedContainer() : SharedContainer(0) {}
  SharedContainer(const SharedContainer&) = default;
  SharedContainer& operator=(const SharedContainer&) = default;
  ~SharedContainer() = default;

  size_t size() const noexcept { return cells().size / (keyed ? 2 : 1); }
  bool empty() const noexcept { return size() == 0; }
  /// These iterate by value. A list gives each `Value`. A dict gives pairs of a `std::string_view`
  /// and a `Value`, in the order of the keys. A change of size invalidates the iterators.
  ItemIterator<ValueReader, keyed> begin() const TABI_LIFETIMEBOUND {
    return ItemIterator<ValueReader, keyed>(cells().items);
  }
  /// @ditto
  ItemIterator<ValueReader, keyed> end() const TABI_LIFETIMEBOUND {
    return ItemIterator<ValueReader, keyed>(cells().items + cells().size);
  }

 protected:
  friend Access;

  explicit SharedContainer(size_t capacity) {
    TabiValue cell;
    if (!new_shared_container(cell, CellKind, capacity)) raise(no_memory());
    cell.as.list->size = 0;
    cell_ = Cell(cell);
  }
  SharedContainer(Unchecked /*tag*/, Cell cell) : cell_(std::move(cell)) {}

  TabiList& cells() const noexcept { return *cell_.raw().as.list; }

  // The cells, with room for `more`.
  TabiList& to_change(size_t more) const {
    TabiListObject* object = list_object_of(cell_.raw());
    if (object->reserve == nullptr) {
      raise(new_error(ErrorCode::access,
                      "the plugin that made this container does not let it change", {}));
    }
    if (more != 0 && object->reserve(object, cells().size + more) == 0) raise(no_memory());
    return cells();
  }

  Cell cell_;
};

}  // namespace detail

/// A shared reference to a list of values: a change through one copy shows in all. It is not
/// synchronised, and must not change while a call has it for a parameter other than `Any`. A list
/// is not freed while it contains itself.
///
/// A change throws an Error if memory runs out. It throws one with the code `access` if the plugin
/// that made the list does not let it change.
/// @members SharedContainer
class List : public detail::SharedContainer<TABI_LIST> {
 public:
  List() = default;
  /// Clang reads `List{list}` as a copy, so write `List{Value(list)}` for a list of one list.
  List(std::initializer_list<Value> items) : SharedContainer(items.size()) {
    for (const Value& item : items) push_back(item);
  }

  /// Fails with `not_found` for an index past the end.
  Result<Value> at(std::size_t index) const {
    if (index >= size()) return out_of_range(index);
    return detail::share_value(cells().items[index]);
  }
  /// Throws an Error with the code `not_found` for an index past the end.
  Value operator[](std::size_t index) const { return at(index).value(); }

  void push_back(Value item) {
    TabiList& list = to_change(1);
    list.items[list.size++] = detail::Access::cell(item).leak();
  }
  /// These throw an Error with the code `not_found` for an index past the end.
  void set(std::size_t index, Value item) {
    if (index >= size()) detail::raise(out_of_range(index).error);
    TabiValue& slot = to_change(0).items[index];
    detail::release(std::exchange(slot, detail::Access::cell(item).leak()));
  }
  /// @ditto
  void erase(std::size_t index) {
    if (index >= size()) detail::raise(out_of_range(index).error);
    TabiList& list = to_change(0);
    // Released last, because that may run code which looks at the list.
    const detail::Cell gone(list.items[index]);
    std::memmove(list.items + index, list.items + index + 1,
                 (--list.size - index) * sizeof(TabiValue));
  }

 private:
  friend detail::Access;
  List(detail::Unchecked tag, detail::Cell cell) : SharedContainer(tag, std::move(cell)) {}

  TABI_COLD detail::Failure out_of_range(std::size_t index) const {
    using namespace detail;
    return {fail(ErrorCode::not_found,
                 Text() << "missing item " << index << " in a list of " << Count{size(), "item"})};
  }
};

/// A shared reference to a map from strings to values, in ascending order of the keys. What `List`
/// says of sharing and of changes holds for it too. It is a sorted array, so adding or removing a
/// key moves those after it. Make a large one from a range of its entries.
/// @members SharedContainer
class Dict : public detail::SharedContainer<TABI_DICT> {
 public:
  Dict() = default;
  /// If a key is repeated, its last value counts.
  Dict(std::initializer_list<NamedValue> entries) : SharedContainer(2 * entries.size()) {
    fill(entries);
  }
  /// Takes a map, or another range of pairs that can be read twice, in any order and in n log n
  /// time. If a key is repeated, its last value counts.
  template <class Entries>
    requires(!std::derived_from<Entries, Dict> &&
             requires(const Entries& all) {
               std::string_view((*all.begin()).first);
               Value((*all.begin()).second);
             })
  explicit Dict(const Entries& entries) {
    fill(entries);
  }

  bool contains(std::string_view key) const { return detail::find_value(cells(), key) != nullptr; }
  /// Fails with `not_found` if there is no such key.
  Result<Value> at(std::string_view key) const {
    if (const TabiValue* value = detail::find_value(cells(), key))
      return detail::share_value(*value);
    return detail::missing_key(key, size());
  }
  /// Throws an Error with the code `not_found` if there is no such key.
  TABI_INLINE Value operator[](std::string_view key) const {
    const TabiValue* value = detail::find_value(cells(), key);
    if (value == nullptr) detail::raise(misspelt(key).error);
    return detail::share_value(*value);
  }
  /// Reads a value as `Value::as` does, and names the key if that fails. `T` cannot be a view.
  template <class T>
  Result<T> get(std::string_view key) const {
    static_assert(!detail::ValueAs<T>::is_view,
                  "tabi: a change to the Dict would leave this view dangling; ask for Owned<D>");
    if (!contains(key)) return misspelt(key);
    const Value value = (*this)[key];
    Result<T> read = value.as<T>();
    if (read) return read;
    using namespace detail;
    return Failure{fail_in((Text() << "key " << Quoted{key}).view(), failure_of(read).error)};
  }

  /// Adds the key, or replaces its value.
  void set(std::string_view key, Value value) {
    if (!detail::swap_entry(to_change(contains(key) ? 0 : 2), key, detail::Access::cell(value))) {
      detail::raise(detail::no_memory());
    }
  }
  /// Returns false if there was no such key.
  bool erase(std::string_view key) {
    if (!contains(key)) return false;
    detail::erase_entry(to_change(0), key);
    return true;
  }

 private:
  friend detail::Access;
  Dict(detail::Unchecked tag, detail::Cell cell) : SharedContainer(tag, std::move(cell)) {}

  // It reads every key, which `at` must not do, since that is also a way to ask for one.
  TABI_COLD detail::Failure misspelt(std::string_view key) const {
    detail::Suggestion suggestion(key);
    for (const auto& entry : *this) suggestion.consider(entry.first);
    return detail::missing_key(key, size(), suggestion);
  }

  // The keys are sorted first and the values set after, since the sort is not stable.
  template <class Entries>
  void fill(const Entries& entries) {
    for (const auto& entry : entries) {
      Value key = std::string_view(entry.first);
      TabiList& dict = to_change(2);
      dict.items[dict.size++] = detail::Access::cell(key).leak();
      detail::set_null(dict.items[dict.size++]);
    }
    sort_and_drop_repeats();
    for (const auto& entry : entries) set(std::string_view(entry.first), Value(entry.second));
  }

  // While every value is null.
  void sort_and_drop_repeats() {
    TabiList& dict = cells();
    detail::sort_by_key(dict);
    std::size_t kept = 0;
    for (std::size_t i = 0; i < dict.size; i += 2) {
      if (kept != 0 &&
          detail::string_in(dict.items[kept - 2]) == detail::string_in(dict.items[i])) {
        detail::release(dict.items[i]);
      } else {
        dict.items[kept] = dict.items[i];
        kept += 2;
      }
    }
    dict.size = kept;
  }
};

inline Value::Value(const List& list) : cell_(detail::Access::cell(list)) {}
inline Value::Value(const Dict& dict) : cell_(detail::Access::cell(dict)) {}

}  // namespace tabi::inline v3
