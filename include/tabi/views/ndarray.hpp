#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>

#include "tabi/check/pattern.hpp"
#include "tabi/core/tensor.hpp"
#include "tabi/descriptors/lower.hpp"
#include "tabi/views/array_base.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class From, class To>
concept ArrayConverts = Native<From, Form::array> && Proves<typename Descriptor<From>::View, To>;

// A view of a fixed rank has no shape for one of AnyRank to refer to.
template <class From, class To>
concept ViewConverts =
    Native<From, Form::array> && !std::is_same_v<From, To> && !IsOwned<From>::value &&
    OpenRank<typename Descriptor<From>::Extents> == OpenRank<typename Descriptor<To>::Extents> &&
    ArrayConverts<From, To>;

// Whether a U* can be the data of an array of T, constness aside.
template <class U, class T>
constexpr bool points_to() {
  if constexpr (PackedElement<T>) {
    return std::is_same_v<U, u8> || std::is_same_v<U, std::byte>;
  } else if constexpr (Element<T>) {
    return !PackedElement<U> && find_dtype<U>() == find_dtype<T>();
  } else {
    return Element<U> && !PackedElement<U> && slot_of<Ndarray<T>>().admits(find_dtype<U>());
  }
}

template <class U, class T>
concept PointsTo = points_to<U, T>();

// A type with a Dims proves the axes beside that, so a shape that is given whole must have them.
TABI_OUTLINE TabiError* check_axes(Slot slot, std::span<const i64> shape) {
  const DLTensor t = blank_tensor(cpu(), {}, shape);
  if (!axes_fit(pattern_of(slot), t, nullptr)) return nullptr;
  return fail(ErrorCode::shape,
              Text() << "expected " << slot << ", got shape " << Numbers{t.shape, t.ndim});
}

[[noreturn]] TABI_COLD void refuse_sizes(Slot slot, Numbers shape, Numbers strides) {
  raise(fail(ErrorCode::shape, Text() << "expected " << slot << ", got shape " << shape
                                      << " and strides " << strides));
}

template <class T>
concept OwnsShape =
    std::is_convertible_v<const T&, std::span<const i64>> && !std::ranges::enable_borrowed_range<T>;

}  // namespace detail

/// A view of an array, such as `Ndarray<f32, Dim<"batch">, 4, Writable>`. `T` is an element type, a
/// `TypeVar` or `Any`. A dim for each axis follows it, and then any options. Without options the
/// array is read-only, row-major and in host memory.
///
/// It owns nothing, so the data must outlive it. A callee's parameter is valid until the call
/// returns, and `Owned` keeps an array for longer. It is trivially copyable, and one of a fixed
/// rank can be a parameter of a CUDA kernel. Constructors trust the pointer and the extents, and a
/// call checks them.
/// @members ArrayBase Geometry -Geometry
template <class T, class S, u64 OptionBits>
class BasicNdarray : public detail::ArrayBase<T, S, OptionBits> {
  using Base = detail::ArrayBase<T, S, OptionBits>;
  using Sizes = typename Base::Sizes;
  static constexpr bool any_rank = detail::OpenRank<S>;
  static constexpr bool on_host = Base::device_rule == detail::DeviceRule::host;

 public:
  BasicNdarray() = default;

  /// Views dense data, from one extent for each dim that is not a number. `U` is the element type,
  /// or `u8` or `std::byte` for packed elements. A `Cuda` array needs the device, and an
  /// `AnyDevice` one may be given it.
  template <class U, std::integral... E>
  TABI_HOST_DEVICE TABI_INLINE explicit BasicNdarray(U* data, E... extents)
      : BasicNdarray(detail::Unchecked{}, sizes_from(extents...), data, host_device()) {}
  template <class U, std::integral... E>
    requires(!on_host)
  TABI_HOST_DEVICE TABI_INLINE BasicNdarray(DLDevice device, U* data, E... extents)
      : BasicNdarray(detail::Unchecked{}, sizes_from(extents...), data, device) {}

  /// Views data with a stride in elements for each axis. It exists only if the rank is fixed and
  /// the layout is not row-major. It throws an Error with the code `shape` or `device` if the
  /// arguments contradict what the type fixes.
  template <class U, std::size_t Rank>
    requires(Base::layout != detail::Layout::row_major && !any_rank)
  TABI_INLINE BasicNdarray(U* data, const i64 (&shape)[Rank], const i64 (&strides)[Rank],
                           DLDevice device = host_device())
      : BasicNdarray(detail::Unchecked{}, checked_sizes(shape, strides, device), data, device) {}

  /// Views row-major data, for a type with `AnyRank` or a `Dims`. It refers to `shape`, which must
  /// outlive the view. It throws an Error with the code `shape` or `device` if the arguments
  /// contradict what the type fixes.
  template <class U>
    requires any_rank
  BasicNdarray(U* data, std::span<const i64> shape, DLDevice device = host_device())
      : BasicNdarray(detail::Unchecked{},
                     Sizes(static_cast<int>(shape.size()), shape.data(), nullptr), data, device) {
    require_device(device);
    if constexpr (detail::ShapeTraits<S>::has_dims)
      detail::raise_if(detail::check_axes(detail::slot_of<BasicNdarray>(), shape));
  }
  /// @private
  template <class U, detail::OwnsShape Extents>
    requires any_rank
  BasicNdarray(U* data, const Extents& shape TABI_LIFETIMEBOUND, DLDevice device = host_device())
      : BasicNdarray(data, std::span<const i64>(shape), device) {}
  /// @private
  template <class U, detail::OwnsShape Extents>
    requires any_rank
  TABI_VIEW_OF_TEMPORARY BasicNdarray(U* data, const Extents&& shape,
                                      DLDevice device = host_device())
      : BasicNdarray(data, std::span<const i64>(shape), device) {}

  /// Views another array, if its type alone shows that it fits. Names of dims play no part. A view
  /// of a fixed rank does not convert to one with `AnyRank` or a `Dims`, nor the reverse, and a
  /// temporary `Owned` does not convert at all. `as` checks any other array at run time.
  template <detail::ViewConverts<BasicNdarray> From>
  TABI_INLINE BasicNdarray(const From& other) : Base(detail::Described<From>(other).tensor) {}
  template <detail::ArrayConverts<BasicNdarray> From>
  TABI_INLINE BasicNdarray(const Owned<From>& owner TABI_LIFETIMEBOUND)
      : BasicNdarray(owner ? BasicNdarray(detail::Unchecked{}, owner.dl()) : BasicNdarray()) {}
  // The view would dangle. Keep the Owned in a variable first.
  template <detail::ArrayConverts<BasicNdarray> From>
  BasicNdarray(const Owned<From>&& temporary) = delete;

  TABI_INLINE BasicNdarray(detail::Unchecked /*tag*/, const DLTensor& tensor) : Base(tensor) {}
  template <detail::Hold H>
  TABI_INLINE explicit BasicNdarray(detail::From<H> from) : Base(*from.cell.as.tensor) {}

 private:
  template <class U>
  TABI_HOST_DEVICE TABI_INLINE BasicNdarray(detail::Unchecked /*tag*/, const Sizes& sizes, U* data,
                                            DLDevice device)
      : Base(sizes,
             static_cast<typename Base::pointer>(const_cast<void*>(static_cast<const void*>(data))),
             detail::constant_dtype<std::remove_cv_t<U>>(), device) {
    static_assert(
        detail::PointsTo<std::remove_cv_t<U>, T>,
        "tabi: wrong element type; the pointer must be to the Ndarray's own element type");
    static_assert(!Base::writable || !std::is_const_v<U>,
                  "tabi: const data for a Writable array; pass data that may be written");
  }

  template <bool Dependent = true>
  TABI_HOST_DEVICE static constexpr DLDevice host_device() {
    static_assert(Base::device_rule != detail::DeviceRule::cuda || !Dependent,
                  "tabi: a Cuda array needs its device; pass DLDevice{kDLCUDA, id}");
    return {kDLCPU, 0};
  }

  template <class... E>
  TABI_HOST_DEVICE TABI_INLINE static Sizes sizes_from(E... extents) {
    constexpr bool fits = static_cast<int>(sizeof...(E)) == Sizes::dynamic_count;
    static_assert(fits || any_rank,
                  "tabi: wrong number of extents; give one for each dim that is not a number");
    static_assert(
        !any_rank,
        "tabi: an AnyRank array takes its shape as a span of i64, and so does one with a Dims");
    if constexpr (fits) {
      return Sizes(typename Sizes::Dynamic{static_cast<i64>(extents)...});
    } else {
      return {};
    }
  }

  // The view forgets what its type fixes, so a call could not catch these.
  TABI_INLINE static void require_device(DLDevice device) {
    using namespace detail;
    if (on_host && !host_can_read(device)) {
      raise(fail(ErrorCode::device,
                 Text() << "an Ndarray without Cuda or AnyDevice must be in host memory, found "
                        << DeviceName{device}));
    }
  }

  template <std::size_t Rank>
  TABI_INLINE static Sizes checked_sizes(const i64 (&shape)[Rank], const i64 (&strides)[Rank],
                                         DLDevice device) {
    using namespace detail;
    static_assert(Rank == Sizes::static_rank,
                  "tabi: wrong rank; give an extent and a stride for each axis");
    require_device(device);
    const Sizes sizes(Rank, shape, strides);
    const auto is_kept = [&](int axis) TABI_INLINE_LAMBDA {
      return sizes.extent(axis) == shape[axis] &&
             (sizes.stride(axis) == strides[axis] || shape[axis] <= 1);
    };
    if (!for_all(Sizes::static_rank, is_kept))
      refuse_sizes(slot_of<BasicNdarray>(), {shape, Rank}, {strides, Rank});
    return sizes;
  }
};

/// An array that keeps its data alive, and has all the accessors of `Ndarray`. It comes from
/// `empty`, from a call, or from `as`. Copies share the data. It is null when default-constructed
/// or moved from, and a call refuses it then.
/// @members -data -operator() -shape -flat -rows
template <class T, class S, u64 OptionBits>
class Owned<BasicNdarray<T, S, OptionBits>> : public detail::ArrayBase<T, S, OptionBits> {
  using Base = detail::ArrayBase<T, S, OptionBits>;
  using View = BasicNdarray<T, S, OptionBits>;

 public:
  Owned() = default;

  /// Shares another owned array, if its type alone shows that it fits.
  template <detail::ArrayConverts<View> From>
    requires(!std::is_same_v<From, View>)
  TABI_INLINE Owned(Owned<From> other)
      : Owned(detail::Unchecked{}, std::move(detail::Access::cell(other))) {}

  // For the message alone.
  /// @private
  template <class U, class Extents, u64 Bits>
  Owned(const BasicNdarray<U, Extents, Bits>& /*view*/) {
    static_assert(detail::never<U>,
                  "tabi: a view returned as a result, or kept, would dangle; allocate with "
                  "empty<D>(), or take the parameter as Owned<D>");
  }

  TABI_INLINE Owned(detail::Unchecked /*tag*/, detail::Cell cell) : cell_(std::move(cell)) {
    if (*this) static_cast<Base&>(*this) = View(detail::Unchecked{}, dl());
  }
  template <detail::Hold H>
  TABI_INLINE explicit Owned(detail::From<H> from)
      : Base(*from.cell.as.tensor), cell_(detail::hold<View>(from)) {}

  /// It is false for a null array.
  explicit operator bool() const { return cell_.raw().kind == TABI_TENSOR; }

  typename Base::pointer data() const TABI_LIFETIMEBOUND { return Base::data(); }
  // A packed element comes by value.
  template <std::integral... I>
    requires detail::PackedElement<T>
  TABI_HOST_DEVICE TABI_INLINE decltype(auto) operator()(I... index) const {
    return Base::operator()(index...);
  }
  template <std::integral... I>
    requires(!detail::PackedElement<T>)
  TABI_HOST_DEVICE TABI_INLINE decltype(auto) operator()(I... index) const TABI_LIFETIMEBOUND {
    return Base::operator()(index...);
  }
  std::span<const i64> shape() const TABI_LIFETIMEBOUND
    requires detail::OpenRank<S>
  {
    return Base::shape();
  }

  /// Gives the `Ndarray`, which is valid while the owner lives. A temporary has no `view`, `flat`
  /// or `rows`.
  View view() const& TABI_LIFETIMEBOUND { return *this; }
  View view() const&& = delete;
  auto flat() const& TABI_LIFETIMEBOUND { return view().flat(); }
  void flat() const&& = delete;
  auto rows() const& TABI_LIFETIMEBOUND { return view().rows(); }
  void rows() const&& = delete;

  /// It is valid while the owner lives.
  const DLTensor& dl() const TABI_LIFETIMEBOUND {
    return *this ? *cell_.raw().as.tensor : detail::no_tensor;
  }
  /// Shares the same data, without its type.
  Tensor tensor() const { return detail::Access::make<Tensor>(cell_); }

 private:
  friend detail::Access;

  detail::Cell cell_;
};

/// A result that the callee takes as a parameter and writes in place. Callers see it as a result,
/// after those that are returned. `D` is an `Ndarray`, or an `SList`, `STuple`, `SDict` or `ListOf`
/// of those. The arguments must fix its shape and element type, or it does not compile.
///
/// It has the members of `D`, with every array `Writable`. The memory is the caller's buffer from
/// `into`, or else is new and uninitialised. The view is valid until the call returns.
/// It overlaps no argument, except as a `MayAlias` allows, or a `Writable` one if the caller asks
/// for `in_place`. docs/signatures.md has the rules.
template <class D, class Aliases>
class Out : public detail::OutOf<D>::view {
  using Base = typename detail::OutOf<D>::view;

 public:
  using Base::Base;
  // GCC may leave an inherited constructor out of line.
  template <detail::Hold H>
  TABI_INLINE explicit Out(detail::From<H> from) : Base(from) {}
};

/// A parameter that takes no argument: an uninitialised array for the callee to work in, which
/// overlaps nothing and is valid until the call returns. `D` is an `Ndarray` that the arguments and
/// `ThreadCount` fix. It has the members of `D`, and is `Writable`.
///
/// It is cut from the context's `workspace`, or else allocated. The call fails with `range` for a
/// workspace that is too small, and with `layout` for one that is misaligned or overlaps an array
/// of the call. Callers do not declare it, and binding does not compare it.
template <class D>
class Scratch : public detail::ScratchOf<D>::view {
  using Base = typename detail::ScratchOf<D>::view;

 public:
  using Base::Base;
};

namespace detail {

// `array` with Choice in place of the variable V; any other array as a view of itself.
template <class V, class Choice, class A>
TABI_INLINE auto retype(const A& array) {
  using Is = Descriptor<A>;
  if constexpr (std::is_same_v<typename Is::Element, V>) {
    if (array.dtype() != dtype_of<Choice>) {
      raise(fail(ErrorCode::type, Text() << "visit: element type must be "
                                         << DTypeText{dtype_of<Choice>} << ", found "
                                         << DTypeText{array.dtype()}));
    }
    return BasicNdarray<Choice, typename Is::Extents, Is::option_bits>(Unchecked{},
                                                                       Described<A>(array).tensor);
  } else {
    return typename Is::View(array);
  }
}

template <class V, class Choice, class... Others, class F, class... A>
decltype(auto) visit_choices(TypeList<Choice, Others...> /*choices*/, DType dtype, F& body,
                             const A&... arrays) {
  if constexpr (sizeof...(Others) != 0) {
    if (dtype != dtype_of<Choice>) {
      return visit_choices<V>(TypeList<Others...>{}, dtype, body, arrays...);
    }
  }
  return body(retype<V, Choice>(arrays)...);
}

template <class T>
struct ChoicesOf {
  using type = TypeList<>;
};
template <class N, class... T>
struct ChoicesOf<Variable<N, T...>> {
  using type = TypeList<T...>;
};

template <class T>
TABI_INLINE const T& without_name(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class K, class D>
TABI_INLINE const D& without_name(const BasicNamed<K, D>& named) {
  return *named;
}

template <class F, class First, class... Rest>
decltype(auto) visit_arrays(F& body, const First& first, const Rest&... rest) {
  constexpr bool all_arrays = (Native<First, Form::array> && ... && Native<Rest, Form::array>);
  static_assert(all_arrays,
                "tabi: visit takes arrays; test an Optional, and pass *it as an argument");
  if constexpr (all_arrays) {
    using V = typename First::element_type;
    using Types = typename ChoicesOf<V>::type;
    constexpr bool has_choices = !std::is_same_v<Types, TypeList<>>;
    static_assert(has_choices, "tabi: visit's first array needs a TypeVar that lists its types");
    if constexpr (has_choices) {
      return visit_choices<V>(Types{}, first.dtype(), body, first, rest...);
    }
  }
}

}  // namespace detail

/// Calls `body` with a view of each array, in which the first array's `TypeVar` is replaced by the
/// type that it has now. It returns what `body` does. The `TypeVar` must list its choices, and
/// `body` is compiled for each of them. The arrays may be `Named`. It throws an Error with the code
/// `type` if two arrays with that `TypeVar` differ, which cannot happen to the arguments of one
/// call.
template <class F, class First, class... Rest>
  requires detail::Native<detail::unnamed_t<First>, detail::Form::array> ||
           detail::Native<detail::unnamed_t<First>, detail::Form::optional>
decltype(auto) visit(F&& body, const First& first, const Rest&... rest) {
  return detail::visit_arrays(body, detail::without_name(first), detail::without_name(rest)...);
}

}  // namespace tabi::inline v3
