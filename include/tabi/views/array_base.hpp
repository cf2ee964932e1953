// What an Ndarray and an Owned one have in common: the way to their elements.
#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>

#include "tabi/core/dlpack.hpp"
#include "tabi/core/element.hpp"
#include "tabi/descriptors/descriptor.hpp"
#include "tabi/views/geometry.hpp"

namespace tabi::inline v3::detail {

// Where the elements lie. There is no member for what the type fixes.
template <class Pointer, DeviceRule Rule>
struct DataLocation {
  Pointer data = nullptr;
  DLDevice device{};
};
template <class Pointer>
struct DataLocation<Pointer, DeviceRule::host> {
  Pointer data = nullptr;
};
template <class Pointer>
struct DataLocation<Pointer, DeviceRule::any> {
  Pointer data = nullptr;
  DLDevice device{};
  u64 offset = 0;
};
template <class Base>
struct WithDType : Base {
  DType dtype;
};

// An element that shares its bytes with others. Two threads must not write neighbours.
template <class T>
class PackedRef {
 public:
  TABI_HOST_DEVICE PackedRef(u8* data, i64 bit) : data_(data), bit_(bit) {}
  PackedRef(const PackedRef&) = default;
  ~PackedRef() = default;

  TABI_HOST_DEVICE T get() const { return T::from_bits(load_bits(data_, bit_, width)); }
  TABI_HOST_DEVICE operator T() const { return get(); }
  TABI_HOST_DEVICE PackedRef& operator=(T value) {
    store_bits(data_, bit_, width, value.bits());
    return *this;
  }
  // NOLINTNEXTLINE(*-self-assignment, cert-oop54-cpp): it assigns the element
  TABI_HOST_DEVICE PackedRef& operator=(const PackedRef& other) {
    *this = other.get();
    return *this;
  }

 private:
  static constexpr int width = T::dtype().bits;
  u8* data_;
  i64 bit_;
};

// `data()` on a TypeVar array must stay a plain pointer, so this name is all that a compiler can
// show to whoever takes it for elements.
using typed_only_inside_visit = void;

// The shape of `rows()`, and where the Dims stands.
template <class... E>
struct FoldedShape {
  using type = Shape<std::conditional_t<E::constant == variadic, AxisType<dynamic>, E>...>;
  static constexpr int count = sizeof...(E);
  static constexpr int place = [] {
    int at = 0;
    static_cast<void>(((E::constant != variadic && ++at != 0) && ...));
    return at;
  }();
};
template <class... E>
FoldedShape<E...> folded_shape(Shape<E...> shape);

[[noreturn]] TABI_COLD void refuse_rows(const DLTensor& t) {
  raise(fail(ErrorCode::layout,
             Text() << "rows: the axes of the Dims must fold into one, found shape "
                    << Numbers{t.shape, t.ndim} << " and strides " << Numbers{t.strides, t.ndim}
                    << "; with Strides, the call checks that"));
}

#ifdef TABI_CHECK_INDICES
template <class... I>
TABI_HOST_DEVICE void refuse_index(I... indices_and_extents) {
  constexpr int rank = sizeof...(I) / 2;
  [[maybe_unused]] const i64 all[] = {indices_and_extents...};
#ifdef __CUDA_ARCH__
  // The usual ranks print in one piece, so that the lines of several threads do not mix.
  if constexpr (rank <= 4) {
    const char* const formats[] = {
        "tabi: index [%lld] is outside the shape [%lld]\n",
        "tabi: index [%lld,%lld] is outside the shape [%lld,%lld]\n",
        "tabi: index [%lld,%lld,%lld] is outside the shape [%lld,%lld,%lld]\n",
        "tabi: index [%lld,%lld,%lld,%lld] is outside the shape [%lld,%lld,%lld,%lld]\n"};
    printf(formats[rank - 1], static_cast<long long>(indices_and_extents)...);
  } else {
    for (int i = 0; i < 2 * rank; ++i) {
      const char* before =
          i == 0 ? "tabi: index [" : (i == rank ? "] is outside the shape [" : ",");
      printf("%s%lld%s", before, static_cast<long long>(all[i]), i + 1 == 2 * rank ? "]\n" : "");
    }
  }
  __trap();
#else
  raise(fail(ErrorCode::range, Text() << "index " << Numbers{all, rank} << " is outside the shape "
                                      << Numbers{all + rank, rank}));
#endif
}

// The wrong number of indices has its own error.
template <class Sizes, int... Axis, class... I>
TABI_HOST_DEVICE constexpr void check_index(const Sizes& sizes,
                                            std::integer_sequence<int, Axis...> /*axes*/,
                                            I... index) {
  if constexpr (sizeof...(I) != 0) {
    if (sizes.rank() == sizeof...(I) && ((index < 0 || index >= sizes.extent(Axis)) || ...))
      refuse_index(index..., sizes.extent(Axis)...);
  }
}
#endif

template <class T, class S, u64 OptionBits>
class ArrayBase : public Geometry<S, decode_options(OptionBits).layout> {
 protected:
  static constexpr bool writable = decode_options(OptionBits).writable;
  static constexpr Layout layout = decode_options(OptionBits).layout;
  static constexpr DeviceRule device_rule = decode_options(OptionBits).device;
  static constexpr bool erased = !Element<T>;
  using Sizes = Geometry<S, layout>;
  using Unit = std::conditional_t<erased, void, std::conditional_t<PackedElement<T>, u8, T>>;

 public:
  /// @private
  using element_type = T;
  /// @private
  using pointer = std::conditional_t<writable, Unit, const Unit>*;

  /// Points to the first element, which is const unless the array is `Writable`. It points to `u8`
  /// for packed elements, and to `void` for a `TypeVar` or `Any`. On a device whose memory has no
  /// addresses, it is the buffer's handle.
  /// @show auto* data() const
  TABI_HOST_DEVICE constexpr pointer data() const
    requires(!erased)
  {
    return at_.data;
  }
  /// @private
  TABI_HOST_DEVICE constexpr typed_only_inside_visit* data() const
    requires(erased && writable)
  {
    return at_.data;
  }
  /// @private
  TABI_HOST_DEVICE constexpr const typed_only_inside_visit* data() const
    requires(erased && !writable)
  {
    return at_.data;
  }

  // From `data`. It is 0 wherever that is an address.
  /// @private
  constexpr u64 byte_offset() const {
    if constexpr (device_rule == DeviceRule::any) return at_.offset;
    return 0;
  }

  TABI_HOST_DEVICE constexpr DType dtype() const {
    if constexpr (erased) {
      return at_.dtype;
    } else {
      return constant_dtype<T>();
    }
  }

  constexpr DLDevice device() const {
    if constexpr (device_rule != DeviceRule::host) return at_.device;
    return cpu();
  }

  /// Gives a reference to an element, from one index for each axis. A packed element comes by
  /// value, or as an assignable proxy if the array is `Writable`, and two threads must not write to
  /// neighbours. With `AnyRank` or a `Dims`, the wrong number of indices throws an Error with the
  /// code `shape`. The indices are checked only if `TABI_CHECK_INDICES` is defined. One that is out
  /// of range then throws an Error with the code `range`, or in device code prints that and traps.
  template <std::integral... I>
  TABI_HOST_DEVICE TABI_INLINE constexpr decltype(auto)
  operator()(  // tabi: only a Writable array can be written
      I... index) const {
    static_assert(!erased,
                  "tabi: the element type is known only at run time; read it inside tabi::visit");
#ifdef TABI_CHECK_INDICES
    check_index(*this, std::make_integer_sequence<int, sizeof...(I)>(), static_cast<i64>(index)...);
#endif
    const i64 offset = this->offset_of(static_cast<i64>(index)...);
    if constexpr (PackedElement<T>) {
      constexpr int width = constant_dtype<T>().bits;
      const PackedRef<T> element(const_cast<u8*>(at_.data), offset * width);
      return static_cast<std::conditional_t<writable, PackedRef<T>, const T>>(element);
    } else if constexpr (!erased) {
      return at_.data[offset];
    }
  }

  /// Gives all the elements as a `std::span`. It exists only for a row-major array whose element
  /// type is fixed and not packed.
  constexpr auto flat() const
    requires(layout == Layout::row_major && !erased && !PackedElement<T>)
  {
    return std::span(at_.data, static_cast<size_t>(this->size()));
  }

  /// For an array with a `Dims`, gives a view of a fixed rank in which those axes are folded into
  /// one. It throws an Error with the code `layout` if their strides do not allow that. They always
  /// do in an argument that is row-major or has `Strides`.
  TABI_INLINE auto rows() const {
    static_assert(ShapeTraits<S>::has_dims,
                  "tabi: rows() folds the axes of a Dims, and this array has none");
    if constexpr (ShapeTraits<S>::has_dims) {
      using Folded = decltype(folded_shape(typename ShapeTraits<S>::shape{}));
      DLTensor t;
      describe_array(*this, t, nullptr);
      if (layout == Layout::row_major) t.strides = nullptr;
      const int more = t.ndim - Folded::count;
      const FoldedAxes all = fold_axes(t, Folded::place, more + 1);
      if (layout != Layout::row_major && !all.is_even && this->size() != 0) refuse_rows(t);
      i64 shape[size_t{Folded::count}];
      i64 strides[size_t{Folded::count}];
      for (int i = 0; i < Folded::count; ++i) {
        const int axis = i < Folded::place ? i : i + more;
        shape[i] = i == Folded::place ? all.extent : t.shape[axis];
        if (layout != Layout::row_major)
          strides[i] = i == Folded::place ? all.stride : stride_of(t, axis);
      }
      t = {t.data,       t.device, Folded::count,
           t.dtype,      shape,    layout != Layout::row_major ? strides : nullptr,
           t.byte_offset};
      // A last axis of 1 has any stride, so the last of a Dims promises nothing.
      constexpr bool loosens =
          layout == Layout::inner_contiguous && Folded::place + 1 == Folded::count;
      constexpr u64 bits =
          OptionBits ^
          (loosens ? option_bits(layout, layout_shift) ^ static_cast<u64>(Strided) : 0);
      return BasicNdarray<T, typename Folded::type, bits>(Unchecked{}, t);
    }
  }

  // Makes `t` describe the array. `room` takes the shape, and then the strides unless it is
  // row-major.
  /// @private
  TABI_INLINE friend void describe_array(const ArrayBase& array, DLTensor& t, i64* room) {
    t.data = const_cast<Unit*>(array.at_.data);
    t.device = array.device();
    array.describe(t, room);
    set_rank_and_type(t, static_cast<u32>(array.rank()), array.dtype());
    t.byte_offset = array.byte_offset();
  }

 protected:
  ArrayBase() = default;

  TABI_HOST_DEVICE
  TABI_INLINE constexpr ArrayBase(const Sizes& sizes, pointer data, [[maybe_unused]] DType dtype,
                                  [[maybe_unused]] DLDevice device)
      : Sizes(sizes) {
    at_.data = data;
    if constexpr (erased) at_.dtype = dtype;
    if constexpr (device_rule != DeviceRule::host) at_.device = device;
  }

  // `t` has been checked.
  TABI_INLINE explicit ArrayBase(const DLTensor& t)
      : ArrayBase(Sizes(t.ndim, t.shape, t.strides), static_cast<pointer>(address_of(t)), t.dtype,
                  t.device) {
    if constexpr (device_rule == DeviceRule::any) {
      if (data_is_address(t.device)) return;
      at_.data = static_cast<pointer>(t.data);
      at_.offset = t.byte_offset;
    }
  }

 private:
  using Untyped = DataLocation<pointer, device_rule>;
  std::conditional_t<erased, WithDType<Untyped>, Untyped> at_;
};

// The room that describe_array needs.
template <class D>
constexpr size_t described_dims() {
  constexpr Layout layout = decode_options(Descriptor<D>::option_bits).layout;
  constexpr auto rank =
      static_cast<size_t>(Geometry<typename Descriptor<D>::Extents, layout>::static_rank);
  return rank == 0 ? 1 : rank * (layout == Layout::row_major ? 1 : 2);
}

// An array's DLTensor, and the room that it needs.
template <class D>
struct Described {
  template <class A>
  TABI_INLINE explicit Described(const A& array) {
    describe_array(array, tensor, dims);
  }
  Described(const Described&) = delete;
  Described& operator=(const Described&) = delete;
  ~Described() = default;

  DLTensor tensor;
  i64 dims[described_dims<D>()];
};

}  // namespace tabi::inline v3::detail
