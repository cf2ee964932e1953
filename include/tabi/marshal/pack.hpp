// Which storage packs a C++ type into a slot; or, if its type shows that it cannot fit, why not.
#pragma once

#include <type_traits>

#include "tabi/core/tensor.hpp"
#include "tabi/marshal/arg_storage.hpp"
#include "tabi/marshal/in_place.hpp"
#include "tabi/marshal/spec_storage.hpp"
#include "tabi/views/constrained.hpp"
#include "tabi/views/leaves.hpp"
#include "tabi/views/ndarray.hpp"
#include "tabi/views/wrappers.hpp"

namespace tabi::inline v3::detail {

template <class F, bool StaticallyChecked = true>
struct Use {
  using type = F;
  static constexpr bool statically_checked = StaticallyChecked;
};

// For storage that is made of other storage.
template <class F>
using UseWhole = Use<F, F::statically_checked>;

// Stands in after a static_assert, so that no other message follows.
using Refused = Use<NullStorage>;

template <class T>
concept DLTensorLike = std::is_same_v<T, DLTensor> || std::is_same_v<T, DLTensor*> ||
                       std::is_same_v<T, const DLTensor*>;

template <class T>
concept ArrayLike = Native<T, Form::array> || DLTensorLike<T> || std::is_same_v<T, Tensor>;

template <class... K>
constexpr bool all_keyed(TypeList<K...> /*keys*/) {
  return (!std::is_same_v<K, NoKey> && ...);
}
template <class... K>
constexpr bool none_keyed(TypeList<K...> /*keys*/) {
  return (std::is_same_v<K, NoKey> && ...);
}

template <class T>
concept KeyedValues = IsGiven<T> && all_keyed(typename Given<T>::Keys{});
template <class T>
concept PlainValues = IsGiven<T> && none_keyed(typename Given<T>::Keys{});

// Whether every number of one type is in the range of another that it may be passed as.
constexpr bool always_fits(DType found, DType wanted) {
  if (found == wanted) return true;
  if (is_float(wanted)) return wanted.bits == 64 || (wanted.bits == 32 && found != dtype_of<f64>);
  return is_integer(found) && is_integer(wanted) && lowest_of(found) >= lowest_of(wanted) &&
         highest_of(found) <= highest_of(wanted);
}

template <class Wanted, class Found>
constexpr auto scalar_storage() {
  constexpr DType wanted = dtype_of<Wanted>;
  if constexpr (Scalar<Found>) {
    constexpr DType found = dtype_of<Found>;
    static_assert(wanted.code != kDLBool || found.code == kDLBool,
                  "tabi: this slot is a bool; compare or cast the number");
    static_assert(wanted.code == kDLBool || found.code != kDLBool,
                  "tabi: a bool is no number; cast it");
    static_assert(!is_integer(wanted) || !is_float(found),
                  "tabi: this slot is an integer; round the float and cast it");
    return Use<ScalarStorage<is_float(wanted)>, always_fits(found, wanted)>{};
  } else {
    static_assert(never<Found>,
                  "tabi: this slot is a number; pass one, or check the order of the arguments");
    return Refused{};
  }
}

// The two array types are template arguments, so that the compiler shows them.
template <class Wanted, class Found, bool Written>
constexpr void require_array() {
  using In = Conflict::In;
  constexpr In conflict = std::is_same_v<Wanted, Found>
                              ? In::nothing
                              : conflict_of(slot_of<Wanted>(), slot_of<Found>()).in;
  static_assert(conflict != In::element,
                "tabi: wrong element type; pass an array of the type that the signature has");
  static_assert(conflict != In::rank,
                "tabi: wrong rank; pass an array with as many dims as the signature has");
  static_assert(conflict != In::extent,
                "tabi: wrong static dim; pass an array with the extents that the signature has");
  static_assert(conflict != In::device,
                "tabi: wrong device; host and Cuda arrays do not mix, so copy the data first");
  static_assert(conflict != In::nothing || !Written ||
                    decode_options(Descriptor<Found>::option_bits).writable,
                "tabi: const data for a Writable array; pass data that may be written");
}

template <class D, class T>
constexpr auto array_storage() {
  using U = std::remove_cv_t<T>;
  using Wanted = typename Descriptor<D>::View;
  constexpr bool written =
      Descriptor<D>::output || decode_options(Descriptor<D>::option_bits).writable;
  constexpr bool owning = std::is_same_v<U, Tensor> || IsOwned<U>::value;
  if constexpr (!ArrayLike<U> && !NumberRange<T>) {
    static_assert(never<T>,
                  "tabi: this slot is an array; pass an Ndarray, a Tensor, a DLTensor or a "
                  "contiguous range, or specialise tabi::Marshal");
    return Refused{};
  } else if constexpr (Descriptor<D>::owned && !owning) {
    static_assert(never<T>,
                  "tabi: this array outlives the call, so it needs an owner; pass an Owned array "
                  "or a Tensor");
    return Refused{};
  } else if constexpr (Native<U, Form::array>) {
    require_array<Wanted, typename Descriptor<U>::View, written>();
    return Use<std::conditional_t<owning, CellStorage, ViewStorage<U>>,
               Proves<typename Descriptor<U>::View, Wanted>>{};
  } else if constexpr (ArrayLike<U>) {
    return Use<std::conditional_t<owning, CellStorage, DLTensorStorage>, false>{};
  } else {
    require_array<Wanted, typename RangeView<T>::type, written>();
    return Use<NumberRangeStorage<T>, Proves<typename RangeView<T>::type, Wanted>>{};
  }
}

template <class D, class T>
concept PassesWhole = Native<T, form_of<D>> && !Descriptor<D>::output && Proves<T, D>;

// A handle to void stands for one whose type its holder does not know.
template <class From, class To>
concept SameObject = std::is_void_v<From> || std::is_void_v<To> || std::is_same_v<From, To> ||
                     std::is_same_v<const From, To>;

// Another holder may change the List behind such a view, so its type proves nothing.
template <class T>
concept ContainerView =
    (Native<T, Form::list_of> || Native<T, Form::dict_of>) && !IsOwned<T>::value;

// For storage F that reads the items of a T.
template <class F, class T, bool StaticallyChecked = true, class U = std::remove_cv_t<T>>
using UseItems = std::conditional_t<ContainerView<U>, Use<RecheckedStorage<U, F>, false>,
                                    Use<F, StaticallyChecked>>;

template <class D, class T>
constexpr auto list_storage() {
  using U = std::remove_cv_t<T>;
  if constexpr (PassesWhole<D, U>) {
    return Use<OpenCellStorage<TABI_LIST>, !ContainerView<U>>{};
  } else if constexpr (SizedRange<T> && !StringLike<U>) {
    return UseItems<ListStorage<item_t<D>, T>, T,
                    ChooseStorageFor<item_t<D>, range_item_t<T>>::statically_checked>{};
  } else if constexpr (PlainValues<U>) {
    return UseWhole<TupleStorage<item_t<D>, T, false>>{};
  } else {
    static_assert(
        never<T>,
        "tabi: this slot is a ListOf; pass a range with a size, such as a vector, or a tuple");
    return Refused{};
  }
}

template <class D, class T>
constexpr auto dict_storage() {
  using U = std::remove_cv_t<T>;
  if constexpr (PassesWhole<D, U>) {
    return Use<OpenCellStorage<TABI_DICT>, !ContainerView<U>>{};
  } else if constexpr (MapLike<T>) {
    return UseItems<MapStorage<item_t<D>, T>, T>{};
  } else if constexpr (KeyedValues<U>) {
    return Use<TupleStorage<item_t<D>, T, true>>{};
  } else {
    static_assert(never<T>,
                  "tabi: this slot is a DictOf; pass a map from strings, a struct, or a tuple of "
                  "\"key\"_a = value");
    return Refused{};
  }
}

template <class D, class T>
constexpr auto record_storage() {
  if constexpr (!IsGiven<T>) {
    static_assert(!is_keyed(Descriptor<D>::kind),
                  "tabi: this slot is an SDict; pass a struct of at most 32 members with no base "
                  "class and no C array, an "
                  "SDict, or a tuple of \"key\"_a = value");
    static_assert(is_keyed(Descriptor<D>::kind),
                  "tabi: this slot has a fixed number of items; pass a tuple, a pair, a std::array "
                  "or an SList");
    return Refused{};
  } else if constexpr (require_placed<D, std::remove_cv_t<T>>()) {
    return UseWhole<RecordStorage<D, T>>{};
  } else {
    return Refused{};
  }
}

// Each value travels as what it is. Dicts keep their keys, since no signature has them.
template <class D, class T>
constexpr auto any_storage() {
  using U = std::remove_cv_t<T>;
  if constexpr (NullLike<U>) {
    return Use<NullStorage>{};
  } else if constexpr (Scalar<U>) {
    return Use<ScalarStorage<false>>{};
  } else if constexpr (Native<U, Form::any> || Native<U, Form::handle>) {
    return Use<CellStorage>{};
  } else if constexpr (Native<U, Form::list_of> || Native<U, Form::dict_of>) {
    if constexpr (!slot_of<U>()->rule.has_keys) {
      return Use<OpenCellStorage<form_of<U> == Form::list_of ? TABI_LIST : TABI_DICT>>{};
    } else {
      return UseItems<
          std::conditional_t<form_of<U> == Form::list_of, ListStorage<D, T>, MapStorage<D, T>>,
          T>{};
    }
  } else if constexpr (StringLike<U>) {
    return Use<StringStorage>{};
  } else if constexpr (ArrayLike<U>) {
    return array_storage<std::conditional_t<Descriptor<D>::owned, Owned<AnyArray>, AnyArray>, T>();
  } else if constexpr (OptionalLike<U>) {
    return Use<OptionalStorage<D, T>>{};
  } else if constexpr (VariantLike<U>) {
    return Use<VariantStorage<D, T>>{};
  } else if constexpr (MapLike<T> && (!IsGiven<U>) && requires { typename U::mapped_type; }) {
    return Use<MapStorage<D, T>>{};
  } else if constexpr (SizedRange<T>) {
    return Use<ListStorage<D, T>>{};
  } else if constexpr (PlainValues<U> || KeyedValues<U>) {
    return Use<TupleStorage<D, T, !PlainValues<U>>>{};
  } else {
    static_assert(never<T>, "tabi: no kind of value can carry this type; specialise tabi::Marshal");
    return Refused{};
  }
}

template <class T>
struct ViewOfRange {
  using View = typename RangeView<T>::type;
};

// Whether a T can be packed for the alternative D, as far as the outermost types show.
template <class D, class T>
constexpr bool suits() {
  using U = std::remove_cv_t<T>;
  constexpr Form form = form_of<D>;
  if constexpr (form == Form::scalar && Scalar<U>) {
    constexpr DType wanted = dtype_of<typename Descriptor<D>::Type>;
    return is_integer(dtype_of<U>)
               ? is_integer(wanted) || is_float(wanted)
               : is_float(dtype_of<U>) == is_float(wanted) && !is_integer(wanted);
  } else if constexpr (form == Form::array && (Native<U, Form::array> || NumberRange<T>)) {
    using Found = typename std::conditional_t<NumberRange<T>, ViewOfRange<T>, Descriptor<U>>::View;
    const Slot wanted = slot_of<typename Descriptor<D>::View>();
    return conflict_of(wanted, slot_of<Found>()).in == Conflict::In::nothing &&
           (!wanted->options.writable || slot_of<Found>()->options.writable) &&
           (!Descriptor<D>::owned || IsOwned<U>::value);
  } else if constexpr (form == Form::array) {
    return std::is_same_v<U, Tensor> || (DLTensorLike<U> && !Descriptor<D>::owned);
  } else if constexpr (form == Form::record && IsGiven<U>) {
    return Placed<D, U>::ok;
  } else if constexpr (form == Form::handle) {
    return PassesWhole<D, U>;
  } else if constexpr (form == Form::list_of) {
    return (SizedRange<T> && !StringLike<U> && !MapLike<T>) || PlainValues<U>;
  } else if constexpr (form == Form::dict_of) {
    return MapLike<T> || KeyedValues<U>;
  } else {
    return form == Form::any || (form == Form::null && NullLike<U>) ||
           (form == Form::string && StringLike<U>) ||
           (form == Form::dtype && std::is_convertible_v<U, DType>);
  }
}

// How a T fits a slot at every depth. A container fits as its worst item does, and the fit is exact
// if every value of the type would pass.
enum class Fit : u8 { other_kind_of_number, unknown, exact };

template <class D, class V>
constexpr Fit fit_of() {
  using T = std::remove_reference_t<V>;
  using U = std::remove_cv_t<T>;
  constexpr Form form = form_of<D>;
  const auto worst = [](std::initializer_list<Fit> items) {
    Fit fit = Fit::exact;
    for (const Fit item : items) fit = item < fit ? item : fit;
    return fit;
  };
  if constexpr (HasPack<T>) {
    return fit_of<D, decltype(Marshal<U>::pack(std::declval<T&>()))>();
  } else if constexpr (form == Form::optional && OptionalLike<U>) {
    return fit_of<item_t<D>, decltype(*std::declval<T&>())>();
  } else if constexpr (form == Form::optional) {
    return NullLike<U> ? Fit::exact : fit_of<item_t<D>, T>();
  } else if constexpr (form == Form::scalar && Scalar<U>) {
    constexpr DType wanted = dtype_of<typename Descriptor<D>::Type>;
    if (!suits<D, T>() || is_float(dtype_of<U>) != is_float(wanted))
      return Fit::other_kind_of_number;
    return Scalar<D> && always_fits(dtype_of<U>, wanted) ? Fit::exact : Fit::unknown;
  } else if constexpr (!suits<D, T>()) {
    return Fit::unknown;
  } else if constexpr (form == Form::record) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return worst(
          {fit_of<unnamed_t<item_at<D, I>>, decltype(value_for<D, I>(std::declval<T&>()))>()...});
    }(std::make_index_sequence<Descriptor<D>::size>{});
  } else if constexpr (form == Form::dict_of && MapLike<T>) {
    return fit_of<item_t<D>, decltype(std::declval<range_item_t<T>>().second)>();
  } else if constexpr (form == Form::list_of && SizedRange<T>) {
    return fit_of<item_t<D>, range_item_t<T>>();
  } else if constexpr (form == Form::list_of || form == Form::dict_of) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return worst({fit_of<item_t<D>, decltype(given_at<item_t<D>, I>(std::declval<T&>()))>()...});
    }(std::make_index_sequence<Given<U>::size>{});
  } else if constexpr (form == Form::array) {
    return ChooseStorage<D, T>::statically_checked ? Fit::exact : Fit::unknown;
  } else {
    return form == Form::dtype || (form == Form::string && !std::is_same_v<D, Str>) ? Fit::unknown
                                                                                    : Fit::exact;
  }
}

// The value is packed for the first alternative that its type suits, unless that has another kind
// of number somewhere and a later one fits exactly. For a lone number, its own kind is enough. The
// callee chooses by the value.
template <class D, class T, size_t... I>
constexpr auto either_storage(std::index_sequence<I...> /*alternatives*/) {
  constexpr size_t count = sizeof...(I);
  constexpr size_t first = [] {
    const bool suited[] = {suits<item_at<D, I>, T>()..., true};
    const Fit fits[] = {fit_of<item_at<D, I>, T>()..., Fit::exact};
    size_t at = 0;
    while (!suited[at]) ++at;
    constexpr Fit enough = Scalar<std::remove_cv_t<T>> ? Fit::unknown : Fit::exact;
    size_t better = at;
    while (!suited[better] || fits[better] < enough) ++better;
    return fits[at] == Fit::other_kind_of_number && better != sizeof...(I) ? better : at;
  }();
  if constexpr (VariantLike<std::remove_cv_t<T>>) {
    return Use<VariantStorage<D, T>>{};
  } else if constexpr (first == count) {
    static_assert(
        never<T>,
        "tabi: this slot is an Either; pass what one of its alternatives takes, or a std::variant");
    return Refused{};
  } else {
    return Use<ArgStorage<item_at<D, first>, T>>{};
  }
}

template <class D>
struct ResultOf;
template <class D>
struct ResultOf<Output<D>> {
  using type = D;
};

// An output for a result with no array in it is assigned, unless it is made of other outputs.
template <class D, class T>
constexpr bool is_assigned() {
  if constexpr (!Descriptor<D>::output) {
    return false;
  } else if constexpr (slot_of<typename ResultOf<D>::type>()->rule.takes_buffers) {
    return false;
  } else {
    return form_of<D> != Form::record ||
           (Descriptor<std::remove_cv_t<T>>::marshalled && !IsGiven<T> && !std::is_aggregate_v<T>);
  }
}

template <class D, class T>
constexpr auto assign_storage() {
  constexpr bool fits = requires {
    requires !std::is_const_v<T> && form_of<T> != Form::none && !borrows<T>();
    requires Proves<owned_t<typename ResultOf<D>::type>, T>;
  };
  static_assert(
      fits, "tabi: this result holds no array; give into() a variable of the result's own type");
  return Use<std::conditional_t<fits, AssignStorage<T>, NullStorage>>{};
}

template <class D, class T>
constexpr auto choose_storage() {
  using U = std::remove_cv_t<T>;
  constexpr Form form = form_of<D>;
  if constexpr (std::is_same_v<U, UseDefault>) {
    return Use<NullStorage>{};
  } else if constexpr (IsInPlace<U>::value) {
    return UseWhole<InPlaceStorage<D, T>>{};
  } else if constexpr (is_assigned<D, T>() && !(form == Form::optional && NullLike<U>)) {
    return assign_storage<D, T>();
  } else if constexpr (std::is_same_v<U, TensorSpec> &&
                       (form == Form::record || form == Form::list_of)) {
    return Use<SpecStorageFor<D>, false>{};
  } else if constexpr (std::is_same_v<U, TensorSpec> && form == Form::optional) {
    return ChooseStorage<item_t<D>, T>{};
  } else if constexpr (HasPack<T>) {
    return UseWhole<MarshalStorage<D, T>>{};
  } else if constexpr (form == Form::any) {
    return any_storage<D, T>();
  } else if constexpr (form == Form::optional || form == Form::null) {
    if constexpr (NullLike<U>) {
      return Use<NullStorage>{};
    } else if constexpr (form == Form::null) {
      static_assert(never<T>, "tabi: this slot is Null; pass nullptr");
      return Refused{};
    } else if constexpr (OptionalLike<U>) {
      return UseWhole<OptionalStorage<item_t<D>, T>>{};
    } else {
      return ChooseStorage<item_t<D>, T>{};
    }
  } else if constexpr (form == Form::either && !Native<U, Form::any>) {
    return either_storage<D, T>(std::make_index_sequence<Descriptor<D>::size>{});
  } else if constexpr (NullLike<U> || OptionalLike<U>) {
    static_assert(never<T>, "tabi: this slot is not Optional; pass a value");
    return Refused{};
  } else if constexpr (Native<U, Form::any>) {
    static_assert(never<T>, "tabi: an Any fits only an Any slot; read it with tabi::as<D> first");
    return Refused{};
  } else if constexpr (form == Form::scalar) {
    return scalar_storage<typename Descriptor<D>::Type, U>();
  } else if constexpr (form == Form::string) {
    static_assert(StringLike<U>,
                  "tabi: this slot is a Str; pass a string, a string_view or a literal");
    return Use<std::conditional_t<StringLike<U>, StringStorage, NullStorage>>{};
  } else if constexpr (form == Form::dtype) {
    static_assert(
        std::is_convertible_v<U, DType>,
        "tabi: this slot is an element type; pass one such as dtype_of<f16> or x.dtype()");
    return Use<std::conditional_t<std::is_convertible_v<U, DType>, DTypeStorage, NullStorage>>{};
  } else if constexpr (form == Form::handle) {
    constexpr bool fits = requires {
      requires PassesWhole<D, U> &&
                   SameObject<typename Descriptor<U>::Object, typename Descriptor<D>::Object>;
    };
    static_assert(fits,
                  "tabi: this slot is a Handle; pass one with the same name and type, and const "
                  "only if the slot's is");
    return Use<std::conditional_t<fits, CellStorage, NullStorage>>{};
  } else if constexpr (form == Form::array) {
    return array_storage<D, T>();
  } else if constexpr (form == Form::list_of) {
    return list_storage<D, T>();
  } else if constexpr (form == Form::dict_of) {
    return dict_storage<D, T>();
  } else if constexpr (form == Form::record) {
    return record_storage<D, T>();
  } else {
    static_cast<void>(slot_of<D>());  // says what is wrong with D
    return Refused{};
  }
}

template <class D, class T>
struct ChooseStorage : decltype(choose_storage<D, T>()) {};

}  // namespace tabi::inline v3::detail
