// An argument's storage packs one C++ value into a cell, and is what that cell points to. It is
// built in place on the caller's stack, writes only what is read, and borrows from the value.
// pack.hpp picks the storage for each slot.
#pragma once

#include <new>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/call/into_call.hpp"
#include "tabi/core/heap.hpp"
#include "tabi/descriptors/keyword_plan.hpp"
#include "tabi/descriptors/verify.hpp"
#include "tabi/marshal/protocols.hpp"
#include "tabi/views/array_base.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v3::detail {

// The storage for an lvalue of type T in the slot D. Its constructor takes the cell, the value, and
// a flag that it clears if memory runs out. `statically_checked` says whether T proves all that a
// trusted entry leaves unchecked.
template <class D, class T>
struct ChooseStorage;
template <class D, class T>
using ArgStorage = typename ChooseStorage<D, T>::type;

// Storage that points neither into its value nor to anything that the value owns.
template <class F>
concept Standalone = F::standalone;

// Holds a temporary for as long as its storage.
template <class F, class Kept>
class WithTemporary {
 public:
  TABI_INLINE WithTemporary(TabiValue& cell, std::remove_const_t<Kept>&& value, bool& ok)
      : value_(std::move(value)), storage_(cell, value_, ok) {}

 private:
  Kept value_;
  F storage_;
};

template <class F, class Kept>
struct WithoutTemporary : F {
  TABI_INLINE WithoutTemporary(TabiValue& cell, Kept&& value, bool& ok) : F(cell, value, ok) {}
};

// The storage for what an expression of type R gives.
template <class D, class R>
struct ChooseStorageFor {
  // A write to a temporary output would be lost, so it must not compile.
  using Kept = std::conditional_t<Descriptor<D>::output, const std::remove_reference_t<R>,
                                  std::remove_reference_t<R>>;
  using F = ArgStorage<D, Kept>;
  using type = std::conditional_t<Standalone<F>, WithoutTemporary<F, Kept>, WithTemporary<F, Kept>>;
  static constexpr bool statically_checked = ChooseStorage<D, Kept>::statically_checked;
};
template <class D, class R>
struct ChooseStorageFor<D, R&> : ChooseStorage<D, R> {};
template <class D, class R>
using ArgStorageFor = typename ChooseStorageFor<D, R>::type;

// Leaves

struct NullStorage {
  static constexpr bool standalone = true;

  template <class T>
  TABI_INLINE NullStorage(TabiValue& cell, T& /*value*/, bool& /*ok*/) {
    set_null(cell);
  }
};

template <bool AsFloat>
struct ScalarStorage {
  static constexpr bool standalone = true;

  template <class T>
  TABI_INLINE ScalarStorage(TabiValue& cell, const T& value, bool& /*ok*/) {
    if constexpr (AsFloat) {
      set_scalar(cell, static_cast<f64>(value));
    } else {
      set_scalar(cell, value);
    }
  }
};

struct DTypeStorage {
  static constexpr bool standalone = true;

  TABI_INLINE DTypeStorage(TabiValue& cell, DType dtype, bool& /*ok*/) { set_dtype(cell, dtype); }
};

struct StringStorage {
  StringStorage() = default;
  template <class T>
  TABI_INLINE StringStorage(TabiValue& cell, const T& value, bool& /*ok*/) {
    if constexpr (std::is_pointer_v<T>) {
      if (value == nullptr) {
        set_null(cell);
        return;
      }
    }
    const std::string_view text = value;
    string = {text.data(), text.size()};
    set_pointer(cell, TABI_STRING, 0, &string);
  }

  TabiString string;
};

// For values that are a cell already.
struct CellStorage {
  template <class T>
  TABI_INLINE CellStorage(TabiValue& cell, const T& value, bool& /*ok*/) {
    if constexpr (Native<T, Form::handle>) {
      cell = handle_cell(value);
    } else {
      cell = raw(Access::cell(value));
    }
  }
};

// For a ListOf or DictOf, whose cell is null while it is empty.
template <u32 CellKind>
struct OpenCellStorage {
  template <class T>
  TABI_INLINE OpenCellStorage(TabiValue& cell, const T& value, bool& /*ok*/) {
    cell = raw(Access::cell(value));
    if (cell.kind != TABI_NULL) return;
    none = {};
    set_pointer(cell, CellKind, 0, &none);
  }

  TabiList none;
};

// The user's own DLTensor goes through untouched.
struct DLTensorStorage {
  TABI_INLINE DLTensorStorage(TabiValue& cell, const DLTensor& tensor, bool& /*ok*/) {
    set_pointer(cell, TABI_TENSOR, 0, const_cast<DLTensor*>(&tensor));
  }
  TABI_INLINE DLTensorStorage(TabiValue& cell, const DLTensor* tensor, bool& /*ok*/) {
    set_pointer(cell, tensor != nullptr ? TABI_TENSOR : TABI_NULL, 0,
                const_cast<DLTensor*>(tensor));
  }
};

template <class View>
struct ViewStorage {
  static constexpr bool standalone = !OpenRank<typename Descriptor<View>::Extents>;

  TABI_INLINE ViewStorage(TabiValue& cell, const View& view, bool& /*ok*/) : described(view) {
    constexpr bool writable = decode_options(Descriptor<View>::option_bits).writable;
    set_pointer(cell, TABI_TENSOR, writable ? 0 : TABI_READ_ONLY, &described.tensor);
  }

  Described<View> described;
};

template <class T>
struct NumberRangeStorage : ViewStorage<typename RangeView<T>::type> {
  static constexpr bool standalone = false;

  TABI_INLINE NumberRangeStorage(TabiValue& cell, T& range, bool& ok)
      : ViewStorage<typename RangeView<T>::type>(cell, RangeView<T>::of(range), ok) {}
};

// An output that is assigned.
template <class T>
struct AssignStorage {
  AssignStorage(TabiValue& cell, T& target, bool& /*ok*/) : assignment{&target, assign} {
    set_pointer(cell, Assignment::kind, 0, &assignment);
  }
  static bool assign(void* target, const TabiValue& result) {
    *static_cast<T*>(target) = read_shared<T>(result);
    return true;
  }

  Assignment assignment;
};

// Storage for values with items

template <class D, class T>
struct MarshalStorage {
  using Packed = decltype(Marshal<std::remove_cv_t<T>>::pack(std::declval<T&>()));
  static constexpr bool statically_checked = ChooseStorageFor<D, Packed>::statically_checked;

  TABI_INLINE MarshalStorage(TabiValue& cell, T& value, bool& ok)
      : storage(cell, Marshal<std::remove_cv_t<T>>::pack(value), ok) {}

  ArgStorageFor<D, Packed> storage;
};

template <class D, class T>
class OptionalStorage {
  using Inner = ArgStorageFor<D, decltype(*std::declval<T&>())>;

 public:
  static constexpr bool statically_checked =
      ChooseStorageFor<D, decltype(*std::declval<T&>())>::statically_checked;

  TABI_INLINE OptionalStorage(TabiValue& cell, T& value, bool& ok) : present_(value.has_value()) {
    if (present_) {
      ::new (static_cast<void*>(&inner_)) Inner(cell, *value, ok);
    } else {
      set_null(cell);
    }
  }
  OptionalStorage(const OptionalStorage&) = delete;
  OptionalStorage& operator=(const OptionalStorage&) = delete;
  TABI_INLINE ~OptionalStorage() {
    if (present_) inner_.~Inner();
  }

 private:
  union {
    Inner inner_;
  };
  bool present_;
};

// For whichever alternative a std::variant holds, in the slot D.
template <class D, class T,
          class Indices = std::make_index_sequence<variant_size<std::remove_cv_t<T>>>>
class VariantStorage;
template <class D, class T, size_t... I>
class VariantStorage<D, T, std::index_sequence<I...>> {
  template <size_t J>
  using For = ArgStorageFor<D, decltype(*std::get_if<J>(std::declval<T*>()))>;

 public:
  VariantStorage(TabiValue& cell, T& value, bool& ok) : index_(value.index()) {
    set_null(cell);
    static_cast<void>(
        ((index_ == I &&
          (::new (static_cast<void*>(room_)) For<I>(cell, *std::get_if<I>(&value), ok), true)) ||
         ...));
  }
  VariantStorage(const VariantStorage&) = delete;
  VariantStorage& operator=(const VariantStorage&) = delete;
  ~VariantStorage() { (destroy<For<I>>(I), ...); }

 private:
  template <class F>
  void destroy(size_t index) {
    if (index == index_) std::launder(reinterpret_cast<F*>(room_))->~F();
  }

  static constexpr size_t largest() {
    size_t size = 0;
    return ((size = sizeof(For<I>) > size ? sizeof(For<I>) : size), ...);
  }

  alignas(For<I>...) std::byte room_[largest()];
  size_t index_;
};

// For a ListOf or DictOf view whose items `Inner` reads. It may be of a List that has changed since
// it was checked, and then goes as it is, for the callee to judge.
template <class View, class Inner>
class RecheckedStorage {
 public:
  template <class T>
  RecheckedStorage(TabiValue& cell, T& view, bool& ok) {
    cell = Access::cell(view);
    if (cell.kind == TABI_NULL || !Ref(verify<View>(cell, "", Role::item))) {
      inner_.emplace(cell, view, ok);
    }
  }

 private:
  std::optional<Inner> inner_;
};

// The cells of the record D, from the given values in a T.
template <class D, class T, class Indices = std::make_index_sequence<Descriptor<D>::size>>
struct Items;
template <class D, class T, size_t... I>
struct Items<D, T, std::index_sequence<I...>> {
  template <size_t J>
  using For =
      ChooseStorageFor<unnamed_t<item_at<D, J>>, decltype(value_for<D, J>(std::declval<T&>()))>;
  template <size_t J>
  using Item = typename For<J>::type;
  static constexpr bool statically_checked = all_of({For<I>::statically_checked..., true});
  static constexpr bool standalone = all_of({Standalone<Item<I>>..., true});

  TABI_INLINE Items([[maybe_unused]] T& values, [[maybe_unused]] bool& ok)
      : stored{{Item<I>(cells[I], value_for<D, I>(values), ok)}...} {}

  TabiValue cells[sizeof...(I) != 0 ? sizeof...(I) : 1];
  Parts<Item<I>...> stored;
};

// A call with many arguments builds their storage out of line. A function's symbol spells out its
// template arguments, so each is also fetched by one that does not know the whole call's types.

template <class F>
struct OutOfLine : F {
  template <class V>
  TABI_OUTLINE OutOfLine(TabiValue& cell, V&& value, bool& ok)
      : F(cell, std::forward<V>(value), ok) {}
};

template <int Source>
struct ArgumentAt {
  template <class V>
  TABI_INLINE static decltype(auto) in(Part<size_t{Source}, V&>& given) {
    if constexpr (IsKeyword<V&>) {
      return keyword_value<false>(given.value);
    } else {
      return static_cast<V&>(given.value);
    }
  }
};
template <>
struct ArgumentAt<left_out> {
  static Null in(const auto& /*given*/) { return {}; }
};

template <>
struct ArgumentAt<defaulted> {
  static UseDefault in(const auto& /*given*/) { return {}; }
};

template <class D, class T>
concept WideCall =
    Descriptor<D>::kind == Kind::args && !Descriptor<D>::output &&
    Descriptor<D>::size > max_unrolled&& Placed<D, T>::plan.source[Descriptor<D>::size - 1] !=
        other_keywords;

template <class D, class T, size_t... I>
  requires WideCall<D, T>
struct Items<D, T, std::index_sequence<I...>> {
  template <size_t J>
  using Source = ArgumentAt<Placed<D, T>::plan.source[J]>;
  template <size_t J>
  using For =
      ChooseStorageFor<unnamed_t<item_at<D, J>>, decltype(Source<J>::in(std::declval<T&>()))>;
  static constexpr bool statically_checked = all_of({For<I>::statically_checked...});
  static constexpr bool standalone = all_of({Standalone<typename For<I>::type>...});

  TABI_INLINE Items(T& values, bool& ok)
      : stored{{OutOfLine<typename For<I>::type>(cells[I], Source<I>::in(values), ok)}...} {}

  TabiValue cells[sizeof...(I)];
  Parts<OutOfLine<typename For<I>::type>...> stored;
};

template <class D, class T>
struct RecordStorage {
  static constexpr bool standalone = Items<D, T>::standalone && std::is_trivially_destructible_v<T>;
  static constexpr bool statically_checked = Items<D, T>::statically_checked;

  TABI_INLINE RecordStorage(TabiValue& cell, T& values, bool& ok)
      : items(values, ok), list{items.cells, Descriptor<D>::size} {
    set_pointer(cell, TABI_LIST, 0, &list);
  }

  Items<D, T> items;
  TabiList list;
};

// Given values as an open container of `Item`: a dict if they have keys, else a list.
template <class Item, class T, bool Keyed,
          class Indices = std::make_index_sequence<Given<std::remove_cv_t<T>>::size>>
struct TupleStorage;
template <class Item, class T, bool Keyed, size_t... I>
struct TupleStorage<Item, T, Keyed, std::index_sequence<I...>> {
  template <size_t J>
  using For = ChooseStorageFor<Item, decltype(given_at<Item, J>(std::declval<T&>()))>;
  template <size_t J>
  using One = typename For<J>::type;
  static constexpr bool statically_checked = all_of({For<I>::statically_checked..., true});
  static constexpr size_t step = Keyed ? 2 : 1;

  TupleStorage(TabiValue& cell, [[maybe_unused]] T& values, [[maybe_unused]] bool& ok)
      : stored{{One<I>(cells[(step * I) + step - 1], given_at<Item, I>(values), ok)}...},
        list{cells, step * sizeof...(I)} {
    if constexpr (Keyed) {
      using Keys = typename Given<std::remove_cv_t<T>>::Keys;
      (::new (keys + I) StringStorage(cells[2 * I], type_at<I, Keys>::view(), ok), ...);
      sort_by_key(list);
    }
    set_pointer(cell, Keyed ? TABI_DICT : TABI_LIST, 0, &list);
  }

  TabiValue cells[(step * sizeof...(I)) + 1];
  StringStorage keys[Keyed ? sizeof...(I) + 1 : 1];
  Parts<One<I>...> stored;
  TabiList list;
};

// One key and value of a map. It fills two cells.
template <class Item, class Entry>
struct EntryStorage {
  TABI_INLINE EntryStorage(TabiValue& cell, Entry entry_given, bool& ok)
      : entry(std::forward<Entry>(entry_given)),
        key(cell, entry.first, ok),
        value((&cell)[1], entry.second, ok) {}

  Entry entry;
  StringStorage key;
  ArgStorageFor<Item, decltype((std::declval<Entry&>().second))> value;
};

// The inline room of a ListOf or DictOf.
enum : size_t { inline_items = 64, inline_bytes = 16 << 10 };

// A range, each item in storage of type `One` that fills `Step` cells.
template <class One, class T, size_t Step>
class RangeStorage {
  static constexpr size_t item_bytes = sizeof(One) + (Step * sizeof(TabiValue));
  static constexpr size_t room =
      inline_bytes / item_bytes < inline_items ? inline_bytes / item_bytes : size_t{inline_items};
  static constexpr size_t alignment = alignof(One) > alignof(TabiValue) ? alignof(One)
                                                                        : alignof(TabiValue);

  // Its own class, so that it cleans up if a Marshal throws halfway.
  struct Memory {
    Memory() {}  // NOLINT(*-use-equals-default): leaves the room as it is
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    TABI_INLINE ~Memory() {
      if constexpr (!std::is_trivially_destructible_v<One>) {
        while (built != 0) stored[--built].~One();
      }
      if (stored != reinterpret_cast<One*>(bytes)) [[unlikely]] {
        ::operator delete(stored, std::align_val_t{alignment});
      }
    }

    One* stored = reinterpret_cast<One*>(bytes);
    size_t built = 0;
    alignas(alignment) std::byte bytes[(room * item_bytes) + alignment];
  };

 public:
  TABI_INLINE RangeStorage(TabiValue& cell, T& range, bool& ok) {
    const auto size = static_cast<size_t>(std::size(range));
    set_pointer(cell, Step == 2 ? TABI_DICT : TABI_LIST, 0, &list_);
    if (size > room && !spill(size)) [[unlikely]] {
      list_ = {};
      ok = false;
      return;
    }
    // The cells follow the items.
    One* next = memory_.stored;
    auto* item =
        reinterpret_cast<TabiValue*>(reinterpret_cast<std::byte*>(next) + storage_bytes(size));
    list_ = {item, Step * size};
    auto source = std::begin(range);
    for (const TabiValue* end = item + (Step * size); item != end; item += Step, ++source, ++next) {
      ::new (static_cast<void*>(next)) One(*item, *source, ok);
      if constexpr (!std::is_trivially_destructible_v<One>) ++memory_.built;
    }
    if constexpr (Step == 2) order_keys();
  }

 private:
  static constexpr size_t storage_bytes(size_t count) {
    return ((count * sizeof(One)) + alignment - 1) & ~(alignment - 1);
  }

  TABI_OUTLINE bool spill(size_t size) {
    if (size > PTRDIFF_MAX / 2 / item_bytes) return false;
    void* memory =
        ::operator new((size * item_bytes) + alignment, std::align_val_t{alignment}, std::nothrow);
    if (memory != nullptr) memory_.stored = static_cast<One*>(memory);
    return memory != nullptr;
  }

  // A null key is left for the check to refuse.
  void order_keys() {
    for (size_t i = 0; i < list_.size; i += 2) {
      if (list_.items[i].kind != TABI_STRING) return;
    }
    sort_by_key(list_);
  }

  TabiList list_;
  Memory memory_;
};

template <class Item, class T>
using ListStorage = RangeStorage<ArgStorageFor<Item, range_item_t<T>>, T, 1>;
template <class Item, class T>
using MapStorage = RangeStorage<EntryStorage<Item, range_item_t<T>>, T, 2>;

}  // namespace tabi::inline v3::detail
