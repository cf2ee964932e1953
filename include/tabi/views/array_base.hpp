// What an Ndarray and an Owned one have in common: the way to their elements.
#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>

#include "tabi/core/dlpack.hpp"
#include "tabi/core/element.hpp"
#include "tabi/descriptors/descriptor.hpp"

namespace tabi::inline v2::detail {

// Each unused member has its own empty type, so that none takes room.
template <int Tag>
struct Absent {};
template <bool Present, class T, int Tag>
using Member = std::conditional_t<Present, T, Absent<Tag>>;

template <int N, int Tag>
struct Integers {
  TABI_HOST_DEVICE constexpr i64 get(int i) const { return at[i]; }
  TABI_HOST_DEVICE constexpr void set(int i, i64 value) { at[i] = value; }
  i64 at[static_cast<size_t>(N)];
};
template <int Tag>
struct Integers<0, Tag> {
  TABI_HOST_DEVICE constexpr i64 get(int /*i*/) const { return 0; }
  TABI_HOST_DEVICE constexpr void set(int /*i*/, i64 /*value*/) {}
};

// Extents and strides, of which only those that the type leaves open are stored.
template <class S, Layout L>
class Geometry;

template <class... E, Layout L>
class Geometry<Shape<E...>, L> {
 public:
  static constexpr int static_rank = sizeof...(E);
  static constexpr int dynamic_count = (0 + ... + (E::is_static ? 0 : 1));
  using Dynamic = Integers<dynamic_count, 0>;

  Geometry() = default;
  // The strides are row-major.
  TABI_HOST_DEVICE TABI_INLINE constexpr explicit Geometry(const Dynamic& extents)
      : extents_(extents) {
    for (int axis = 0; axis < stored_strides; ++axis) strides_.set(axis, row_major_stride(axis));
  }
  // `strides` may be null.
  TABI_HOST_DEVICE TABI_INLINE constexpr Geometry(int /*rank*/, [[maybe_unused]] const i64* shape,
                                                  const i64* strides) {
    [[maybe_unused]] int axis = 0;
    [[maybe_unused]] int next = 0;
    ((E::is_static ? void() : extents_.set(next++, shape[axis]), ++axis), ...);
    for (int i = 0; i < stored_strides; ++i) {
      strides_.set(i, strides != nullptr ? strides[i] : row_major_stride(i));
    }
  }

  TABI_HOST_DEVICE static constexpr int rank() { return static_rank; }

  TABI_HOST_DEVICE TABI_INLINE constexpr i64 extent([[maybe_unused]] int axis) const {
    i64 found = 0;
    [[maybe_unused]] int at = 0;
    [[maybe_unused]] int next = 0;
    ((found = at++ != axis ? found : (E::is_static ? E::constant : extents_.get(next)),
      next += E::is_static ? 0 : 1),
     ...);
    return found;
  }

  // In elements.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 stride(int axis) const {
    return axis < stored_strides ? strides_.get(axis) : row_major_stride(axis);
  }

 protected:
  template <class... I>
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 offset_of(I... index) const {
    static_assert(sizeof...(I) == static_rank, "tabi: give one index for each axis of the array");
    i64 offset = 0;
    [[maybe_unused]] int axis = 0;
    if constexpr (L == Layout::row_major) {
      ((offset = (offset * extent(axis++)) + index), ...);
    } else {
      ((offset += stride(axis++) * index), ...);
    }
    return offset;
  }

  // `room` has space for the shape and the strides.
  TABI_INLINE void describe(DLTensor& t, i64* room) const {
    t.shape = room;
    t.strides = L == Layout::row_major ? nullptr : room + static_rank;
    [[maybe_unused]] int axis = 0;
    [[maybe_unused]] int next = 0;
    ((room[axis++] = E::is_static ? E::constant : extents_.get(next++)), ...);
    for (int i = 0; L != Layout::row_major && i < static_rank; ++i) {
      room[static_rank + i] = stride(i);
    }
  }

 private:
  static constexpr int stored_strides =
      L == Layout::row_major || static_rank == 0 ? 0 : static_rank - (L == Layout::strided ? 0 : 1);

  // Wraps for extents that no call would accept.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 row_major_stride(int axis) const {
    u64 stride = 1;
    for (int inner = axis + 1; inner < static_rank; ++inner) {
      stride *= static_cast<u64>(extent(inner));
    }
    return static_cast<i64>(stride);
  }

  TABI_NO_UNIQUE_ADDRESS Dynamic extents_{};
  TABI_NO_UNIQUE_ADDRESS Integers<stored_strides, 1> strides_{};
};

// Refers to a shape and strides that lie elsewhere, in host memory.
template <Layout L>
class Geometry<AnyShape, L> {
 public:
  static constexpr int static_rank = 0;
  static constexpr int dynamic_count = -1;

  Geometry() = default;
  Geometry(int rank, const i64* shape, const i64* strides)
      : shape_(shape), strides_(strides), rank_(rank) {}

  int rank() const { return rank_; }
  i64 extent(int axis) const { return shape_[axis]; }
  std::span<const i64> shape() const { return {shape_, static_cast<size_t>(rank_)}; }
  i64 stride(int axis) const {
    DLTensor t{};
    t.ndim = rank_;
    describe(t, nullptr);
    if (L == Layout::row_major || (L == Layout::inner_contiguous && axis == rank_ - 1)) {
      t.strides = nullptr;
    }
    return stride_of(t, axis);
  }

 protected:
  template <class... I>
  i64 offset_of(I... index) const {
    if (sizeof...(I) != shape().size()) {
      raise(fail(ErrorCode::shape, Text() << "an array of rank " << rank_
                                          << " needs as many indices, found " << sizeof...(I)));
    }
    i64 offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += stride(axis++) * index), ...);
    return offset;
  }

  void describe(DLTensor& t, i64* /*room*/) const {
    t.shape = const_cast<i64*>(shape_);
    t.strides = const_cast<i64*>(strides_);
  }

 private:
  const i64* shape_ = nullptr;
  const i64* strides_ = nullptr;
  int rank_ = 0;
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
  using element_type = T;
  // To bytes for packed elements, and to void for a TypeVar.
  using pointer = std::conditional_t<writable, Unit, const Unit>*;

  // The first element; or the handle, on a device whose memory has no addresses.
  TABI_HOST_DEVICE constexpr pointer data() const { return data_; }

  // From `data`. It is 0 wherever that is an address.
  constexpr u64 byte_offset() const {
    if constexpr (device_rule == DeviceRule::any) return offset_;
    return 0;
  }

  TABI_HOST_DEVICE constexpr DType dtype() const {
    if constexpr (erased) {
      return dtype_;
    } else {
      return constant_dtype<T>();
    }
  }

  constexpr DLDevice device() const {
    if constexpr (device_rule != DeviceRule::host) return device_;
    return cpu();
  }

  TABI_HOST_DEVICE constexpr i64 size() const {
    i64 count = 1;
    for (int axis = 0; axis < this->rank(); ++axis) count *= this->extent(axis);
    return count;
  }

  // Indices are not checked.
  template <std::integral... I>
  TABI_HOST_DEVICE TABI_INLINE constexpr decltype(auto) operator()(I... index) const {
    static_assert(!erased,
                  "tabi: the element type is known only at run time; read it inside tabi::visit");
    const i64 offset = this->offset_of(static_cast<i64>(index)...);
    if constexpr (PackedElement<T>) {
      constexpr int width = constant_dtype<T>().bits;
      const PackedRef<T> element(const_cast<u8*>(data_), offset * width);
      return std::conditional_t<writable, PackedRef<T>, T>(element);
    } else if constexpr (!erased) {
      return data_[offset];
    }
  }

  // All the elements, in order.
  constexpr auto flat() const
    requires(layout == Layout::row_major && !erased && !PackedElement<T>)
  {
    return std::span(data_, static_cast<size_t>(size()));
  }

  // Makes `t` describe the array. `room` takes the shape, and then the strides unless it is
  // row-major.
  TABI_INLINE friend void describe_array(const ArrayBase& array, DLTensor& t, i64* room) {
    t.data = const_cast<Unit*>(array.data_);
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
      : Sizes(sizes), data_(data) {
    if constexpr (erased) dtype_ = dtype;
    if constexpr (device_rule != DeviceRule::host) device_ = device;
  }

  // `t` has been checked.
  TABI_INLINE explicit ArrayBase(const DLTensor& t)
      : ArrayBase(Sizes(t.ndim, t.shape, t.strides), static_cast<pointer>(address_of(t)), t.dtype,
                  t.device) {
    if constexpr (device_rule == DeviceRule::any) {
      if (data_is_address(t.device)) return;
      data_ = static_cast<pointer>(t.data);
      offset_ = t.byte_offset;
    }
  }

 private:
  pointer data_ = nullptr;
  TABI_NO_UNIQUE_ADDRESS Member<device_rule != DeviceRule::host, DLDevice, 2> device_{};
  TABI_NO_UNIQUE_ADDRESS Member<device_rule == DeviceRule::any, u64, 3> offset_{};
  TABI_NO_UNIQUE_ADDRESS Member<erased, DType, 4> dtype_{};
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

}  // namespace tabi::inline v2::detail
