#pragma once

#include <concepts>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <new>
#include <span>
#include <utility>

#include "tabi/core/cell.hpp"
#include "tabi/core/dlpack.hpp"
#include "tabi/core/result.hpp"

namespace tabi::inline v3 {

class Tensor;

namespace detail {

template <std::same_as<Tensor> T>
struct Expiring<T> : ExpiringBase<T> {
  using ExpiringBase<T>::ExpiringBase;
  RetainedSpan<const i64, T> shape() const { return {T::shape(), *this}; }
};

// DLPack's flags; 1.0's header lacks the second.
enum : u8 { dlpack_read_only = 1, dlpack_padded = 4 };
enum : u8 { host_alignment = 64 };

// It starts as a TabiOrderedTensorObject does. Shape and strides lie behind it.
struct HeapTensor {
  TabiTensorObject head;
  const void* self;
  TabiStreamOrder* order;
  void* owner;
  void (*release_owner)(void*);
};

inline void destroy_tensor(TabiObject* object) {
  auto* tensor = reinterpret_cast<HeapTensor*>(object);
  if (tensor->release_owner != nullptr) tensor->release_owner(tensor->owner);
  free_object(object);
}

TABI_INLINE size_t dims_bytes(const DLTensor& t) {
  return 2 * sizeof(i64) * static_cast<size_t>(t.ndim);
}

// Makes `out` the canonical form of `t`: it has strides, and no offset from an address. `dims` is
// its room.
TABI_INLINE void set_canonical(DLTensor& out, const DLTensor& t, i64* dims) {
  const i64 rank = t.ndim;
  const i64* shape = t.shape;
  const i64* strides = t.strides;
  if (strides != nullptr) {
    for (i64 axis = rank; axis-- != 0;) dims[axis] = shape[axis], dims[rank + axis] = strides[axis];
  } else {
    for (i64 axis = rank, dense = 1; axis-- != 0;) {
      const i64 extent = dims[axis] = shape[axis];
      dims[rank + axis] = std::exchange(dense, extent != 0 ? dense * extent : dense);
    }
  }
  out = t;
  out.shape = dims;
  out.strides = dims + rank;
  if (t.byte_offset != 0 && data_is_address(t.device)) [[unlikely]] {
    out.data = t.data != nullptr ? address_of(t) : nullptr;
    out.byte_offset = 0;
  }
}

// Makes `out` a counted copy of the description `t`. `release_owner` runs once, now on failure.
// Unless `order` is null, it lasts until then.
TABI_OUTLINE TabiError* new_tensor(TabiValue& out, const DLTensor& t, u32 flags, void* owner,
                                   void (*release_owner)(void*), TabiStreamOrder* order = nullptr) {
  const Defect defect = defect_of(t);
  auto* made =
      defect == Defect::none ? new_object<HeapTensor>(dims_bytes(t), destroy_tensor) : nullptr;
  if (made == nullptr) {
    TabiError* error = defect == Defect::none ? no_memory() : refuse_tensor(defect, t);
    if (release_owner != nullptr) release_owner(owner);
    return error;
  }
  set_canonical(made->head.tensor, t, bytes_behind<i64>(made));
  made->owner = owner;
  made->release_owner = release_owner;
  set_pointer(out, TABI_TENSOR, TABI_COUNTED | (flags & ~u32{TABI_ORDERED}), &made->head.tensor);
  set_order(out, order);
  return nullptr;
}

// A row-major tensor that has no data yet.
inline DLTensor blank_tensor(DLDevice device, DType dtype, std::span<const i64> shape) {
  const int rank = shape.size() > INT32_MAX ? INT32_MAX : static_cast<int>(shape.size());
  return {nullptr, device, rank, dtype.dl(), const_cast<i64*>(shape.data()), nullptr, 0};
}

// Not operator new, whose two layers of calls would add a tenth to the cost of a small result.
// The tests choose it, so that they can count each allocation and make it fail.
#ifdef TABI_COUNTED_HEAP
TABI_INLINE void* allocate_host_tensor(size_t size, void (*&destroy)(TabiObject*)) {
  return destroy = free_object, ::operator new(size, std::nothrow);
}
#else
inline void free_host_tensor(TabiObject* object) { std::free(object); }
TABI_INLINE void* allocate_host_tensor(size_t size, void (*&destroy)(TabiObject*)) {
  return destroy = free_host_tensor, std::malloc(size);
}
#endif

// Makes `out` an uninitialised row-major tensor in host memory, with one allocation. `like` has no
// shape_defect, and its elements take `bytes`. False when memory runs out.
TABI_INLINE bool make_host_tensor(TabiValue& out, const DLTensor& like, u64 bytes,
                                  size_t alignment) {
  const int rank = like.ndim;
  void (*destroy)(TabiObject*) = nullptr;
  void* memory = allocate_host_tensor(
      sizeof(TabiTensorObject) + dims_bytes(like) + alignment + bytes, destroy);
  if (memory == nullptr) return false;
  auto* made = ::new (memory) TabiTensorObject;
  made->object = {1, destroy};
  i64* dims = bytes_behind<i64>(made);
  const auto data =
      (reinterpret_cast<std::uintptr_t>(dims + rank + rank) + alignment - 1) & (0 - alignment);
  DLTensor& t = made->tensor;
  t.data = reinterpret_cast<void*>(data);  // NOLINT(performance-no-int-to-ptr)
  t.device = like.device;
  set_rank_and_type(t, static_cast<u32>(rank), like.dtype);
  t.shape = dims;
  t.strides = dims + rank;
  t.byte_offset = 0;
  i64 dense = 1;
  for_all(rank, [&](int i) TABI_INLINE_LAMBDA {
    const i64 extent = dims[rank - 1 - i] = like.shape[rank - 1 - i];
    dims[(2 * rank) - 1 - i] = std::exchange(dense, dense * (extent != 0 ? extent : 1));
    return true;
  });
  // Packed elements are written bit by bit, and may leave spare bits in the last byte.
  if (is_packed(like.dtype) && bytes != 0) static_cast<u8*>(t.data)[bytes - 1] = 0;
  set_pointer(out, TABI_TENSOR, TABI_COUNTED, &t);
  return true;
}

TABI_NONNULL TABI_COLD TabiError* no_memory_for(const DLTensor& like) {
  return fail(ErrorCode::no_memory, Text() << "out of memory: " << TensorType{like} << " needs "
                                           << byte_count(like, 0) << " bytes");
}

// The same for any `like`.
TABI_OUTLINE TabiError* new_host_tensor(TabiValue& out, const DLTensor& like,
                                        size_t alignment = host_alignment) {
  if (const Defect defect = shape_defect(like); defect != Defect::none) {
    return refuse_tensor(defect, like);
  }
  return make_host_tensor(out, like, static_cast<u64>(byte_count(like, 0)), alignment)
             ? nullptr
             : no_memory_for(like);
}

inline void release_object(void* object) { tabi_release(static_cast<TabiObject*>(object)); }

template <class Managed>
void call_deleter(void* managed) {
  auto* tensor = static_cast<Managed*>(managed);
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

// What `Tensor::adopt` took over, if this library made the cell so. Else null.
inline const DLManagedTensorVersioned* managed_in(const TabiValue& cell) {
  const auto* heap = reinterpret_cast<const HeapTensor*>(tabi_object_of(&cell));
  const bool is_adopted = is_counted(cell) && heap->head.object.destroy == destroy_tensor &&
                          heap->release_owner == call_deleter<DLManagedTensorVersioned>;
  return is_adopted ? static_cast<const DLManagedTensorVersioned*>(heap->owner) : nullptr;
}

TABI_HIDDEN inline constexpr DLTensor no_tensor{nullptr, cpu(), 0, {0, 0, 1}, nullptr, nullptr, 0};

}  // namespace detail

/// A shared reference to a DLPack tensor of any element type, on any device. Copies share the data,
/// which is released with the last of them, on any thread. It is null when default-constructed or
/// moved from. `as` checks one and gives a typed array.
class Tensor {
 public:
  Tensor() = default;

  /// Takes over the tensor. Its deleter runs exactly once, and at once on failure. Fails with
  /// `malformed` if the pointer is null or the tensor breaks DLPack's rules, and with `version` for
  /// a major version other than 1.
  static Result<Tensor> adopt(DLManagedTensorVersioned* managed) {
    using namespace detail;
    if (managed == nullptr) return refuse_null();
    if (const DLPackVersion version = managed->version; version.major != DLPACK_MAJOR_VERSION) {
      call_deleter<DLManagedTensorVersioned>(managed);
      return Failure{fail(ErrorCode::version, Text() << "tensor: DLPack version must be 1.x, found "
                                                     << version.major << '.' << version.minor)};
    }
    u32 flags = 0;
    if ((managed->flags & dlpack_read_only) != 0) flags |= TABI_READ_ONLY;
    if ((managed->flags & dlpack_padded) != 0) flags |= TABI_PADDED;
    return wrap(managed->dl_tensor, flags, managed, call_deleter<DLManagedTensorVersioned>);
  }
  static Result<Tensor> adopt(DLManagedTensor* managed) {
    if (managed == nullptr) return refuse_null();
    return wrap(managed->dl_tensor, 0, managed, detail::call_deleter<DLManagedTensor>);
  }
  /// Takes over memory of your own, and copies the shape and strides. `deleter(owner)` runs exactly
  /// once, and at once on failure. It may be null if the memory lasts for ever. Fails with
  /// `malformed` if the tensor breaks DLPack's rules.
  static Result<Tensor> adopt(const DLTensor& tensor, void* owner, void (*deleter)(void*)) {
    return wrap(tensor, 0, owner, deleter);
  }

  /// Refers to data that must outlive the `Tensor`, and copies the shape and strides. The result
  /// has no owner, so no callee may keep it. Fails as `adopt` does.
  static Result<Tensor> borrow(const DLTensor& tensor) {
    return wrap(tensor, TABI_UNOWNED, nullptr, nullptr);
  }

  /// Allocates uninitialised, row-major host memory that is aligned to 64 bytes. Fails with
  /// `malformed` for an unknown element type, a negative extent, or a rank or size past the limits.
  static Result<Tensor> empty(DType dtype, std::span<const i64> shape) {
    TabiValue cell;
    if (TabiError* error =
            detail::new_host_tensor(cell, detail::blank_tensor(detail::cpu(), dtype, shape))) {
      return detail::Failure{error};
    }
    return Tensor({}, detail::Cell(cell));
  }
  static Result<Tensor> empty(DType dtype, std::initializer_list<i64> shape) {
    return empty(dtype, std::span(shape.begin(), shape.size()));
  }

  /// It is false for a null tensor.
  explicit operator bool() const noexcept { return cell_.raw().kind == TABI_TENSOR; }

  /// This, and the span from `shape()`, are valid while the tensor lives.
  const DLTensor& dl() const noexcept TABI_LIFETIMEBOUND {
    return *this ? *cell_.raw().as.tensor : detail::no_tensor;
  }
  DType dtype() const noexcept { return dl().dtype; }
  DLDevice device() const noexcept { return dl().device; }
  int rank() const noexcept { return dl().ndim; }
  std::span<const i64> shape() const noexcept TABI_LIFETIMEBOUND {
    return {dl().shape, static_cast<std::size_t>(rank())};
  }
  /// The axis is not checked. A stride counts elements, not bytes.
  i64 extent(int axis) const noexcept { return dl().shape[axis]; }
  /// @ditto
  i64 stride(int axis) const noexcept { return detail::stride_of(dl(), axis); }
  /// The number of elements.
  i64 size() const noexcept { return *this ? detail::element_count(dl()) : 0; }
  /// The bytes that the elements take, rounded up. Gaps between them are not counted.
  i64 byte_size() const noexcept { return detail::byte_count(dl(), cell_.raw().flags); }
  /// The address of the first element. On a device whose memory has no addresses, it is the
  /// buffer's handle.
  void* data() const noexcept TABI_LIFETIMEBOUND {
    return detail::data_is_address(device()) ? detail::address_of(dl()) : dl().data;
  }

  /// Whether it is row-major, with no gaps.
  bool is_contiguous() const noexcept { return detail::is_row_major(dl()); }
  /// Whether a `Writable` parameter would refuse it.
  bool is_read_only() const noexcept { return (cell_.raw().flags & TABI_READ_ONLY) != 0; }
  /// Whether elements that are narrower than a byte take a whole byte each.
  bool is_padded() const noexcept { return (cell_.raw().flags & TABI_PADDED) != 0; }
  /// Whether it keeps its data alive. A tensor from `borrow` does not.
  bool has_owner() const noexcept { return detail::owns_data(cell_.raw()); }

  /// Gives a read-only reference to the same data. This one stays as it is.
  Tensor read_only() const noexcept {
    TabiValue cell = cell_.raw();
    if (*this) cell.flags |= TABI_READ_ONLY;
    return {{}, detail::Cell::share(cell)};
  }

  /// `select()` gives one index of an axis, and drops that axis. `slice()` gives the indices from
  /// `begin` up to, but not including, `end`. Both share the data and its owner. They fail with
  /// `range` for an axis or index that is negative or too large, and with `layout` if packed
  /// elements would start within a byte.
  Result<Tensor> select(int axis, i64 index) const { return part(axis, index, index, false); }
  /// @ditto
  Result<Tensor> slice(int axis, i64 begin, i64 end) const { return part(axis, begin, end, true); }

  /// Gives the same elements, in row-major order, with another shape. One extent may be -1, which
  /// stands for the rest. It shares the data and its owner, and never copies. Fails with `shape`
  /// unless the number of elements stays, with `layout` if no strides can step through them, and
  /// with `type` for a null tensor.
  Result<Tensor> reshape(std::span<const i64> shape) const { return with_shape(shape); }
  Result<Tensor> reshape(std::initializer_list<i64> shape) const {
    return with_shape({shape.begin(), shape.size()});
  }

  /// Exports the tensor, sharing its data. The receiver must call the deleter. It gives null for a
  /// null tensor, or if memory runs out.
  [[nodiscard]] DLManagedTensorVersioned* to_dlpack() const noexcept {
    using namespace detail;
    if (!*this) return nullptr;
    void* memory =
        ::operator new(sizeof(DLManagedTensorVersioned) + dims_bytes(dl()), std::nothrow);
    if (memory == nullptr) return nullptr;
    auto* out = ::new (memory) DLManagedTensorVersioned{};
    // Minor version 1 defines the small floats and the padded flag.
    out->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION > 1 ? DLPACK_MINOR_VERSION : 1};
    out->flags =
        (is_read_only() ? u64{dlpack_read_only} : 0) | (is_padded() ? u64{dlpack_padded} : 0);
    set_canonical(out->dl_tensor, dl(), bytes_behind<i64>(out));
    retain(cell_.raw());
    out->manager_ctx = tabi_object_of(&cell_.raw());
    out->deleter = [](DLManagedTensorVersioned* self) {
      release_object(self->manager_ctx);
      ::operator delete(self);
    };
    return out;
  }

 private:
  friend detail::Access;
  Tensor(detail::Unchecked /*tag*/, detail::Cell cell) noexcept : cell_(std::move(cell)) {}

  static Result<Tensor> wrap(const DLTensor& tensor, u32 flags, void* owner, void (*deleter)(void*),
                             TabiStreamOrder* order = nullptr) {
    TabiValue cell;
    if (TabiError* error = detail::new_tensor(cell, tensor, flags, owner, deleter, order)) {
      return detail::Failure{error};
    }
    return Tensor({}, detail::Cell(cell));
  }

  TABI_OUTLINE Result<Tensor> part(int axis, i64 begin, i64 end, bool keeps_axis) const {
    using namespace detail;
    const auto refuse = [&](ErrorCode code, const Text& cause) {
      return Failure{fail(code, Text() << (keeps_axis ? "slice: " : "select: ") << cause.view()
                                       << "; the tensor is " << Summary{cell_.raw()})};
    };
    if (axis < 0 || axis >= rank()) {
      return refuse(ErrorCode::range, Text() << "the axis must be at least 0 and below " << rank()
                                             << ", found " << axis);
    }
    if (!keeps_axis && (begin < 0 || begin >= extent(axis))) {
      return refuse(ErrorCode::range, Text() << "the index must be at least 0 and below "
                                             << extent(axis) << ", found " << begin);
    }
    if (begin < 0 || begin > end || end > extent(axis)) {
      return refuse(ErrorCode::range, Text() << "must have 0 <= begin <= end <= " << extent(axis)
                                             << ", found " << begin << " and " << end);
    }
    i64 shape[max_rank];
    i64 strides[max_rank];
    DLTensor t{dl().data, device(), 0, dl().dtype, shape, strides, dl().byte_offset};
    for (int each = 0; each < rank(); ++each) {
      if (each == axis && !keeps_axis) continue;
      shape[t.ndim] = each == axis ? end - begin : extent(each);
      strides[t.ndim++] = stride(each);
    }
    const i64 bits = element_count(t) != 0
                         ? begin * stride(axis) * bits_per_element(dtype(), cell_.raw().flags)
                         : 0;
    if (bits % 8 != 0) {
      return refuse(ErrorCode::layout, Text() << "must start at a whole byte, found bit " << bits);
    }
    t.byte_offset += static_cast<u64>(bits / 8);
    // A negative stride can lead to before `data`, which no offset can say.
    if (bits < 0 && data_is_address(t.device)) {
      t.data = address_of(t);
      t.byte_offset = 0;
    }
    return view(t);
  }

  TABI_OUTLINE Result<Tensor> with_shape(std::span<const i64> wanted) const {
    using namespace detail;
    DLTensor t = blank_tensor(device(), dtype(), wanted);
    const auto refuse = [&](ErrorCode code, const Text& cause) {
      return Failure{fail(code, Text() << "reshape: " << cause.view() << ", found shape "
                                       << Numbers{wanted.data(), t.ndim} << "; the tensor is "
                                       << Summary{cell_.raw()})};
    };
    if (!*this) return Error(ErrorCode::type, "reshape: expected a tensor, got null");
    if (t.ndim > max_rank) return Failure{fail_in("reshape", refuse_tensor(Defect::rank, t))};
    i64 shape[max_rank];
    i64* open = nullptr;
    i64 count = 1;
    bool fits = true;
    for (int axis = 0; axis < t.ndim; ++axis) {
      shape[axis] = t.shape[axis];
      if (shape[axis] == -1 && open == nullptr) {
        open = &shape[axis];
      } else if (shape[axis] < 0) {
        return refuse(ErrorCode::shape,
                      Text() << "only one extent may be negative, and it must be -1");
      } else {
        fits = fits && multiply(count, shape[axis]);
      }
    }
    if (fits && open != nullptr && count == 0)
      return refuse(ErrorCode::shape, Text() << "a -1 must not stand beside a 0");
    if (fits && open != nullptr) count *= * open = size() / count;
    if (!fits || count != size())
      return refuse(ErrorCode::shape,
                    Text() << "must keep " << Count{static_cast<size_t>(size()), "element"});
    i64 strides[max_rank];
    t = {dl().data,       t.device, t.ndim, t.dtype, shape, count != 0 ? strides : nullptr,
         dl().byte_offset};
    if (count != 0 && !find_strides(dl(), t)) {
      return refuse(ErrorCode::layout, Text()
                                           << "must join only axes that lie end to end in strides "
                                           << Numbers{dl().strides, rank()});
    }
    return view(t);
  }

  // `t` describes some of the data.
  Result<Tensor> view(const DLTensor& t) const {
    detail::retain(cell_.raw());
    return wrap(t, cell_.raw().flags, tabi_object_of(&cell_.raw()), detail::release_object,
                detail::order_of(cell_.raw()));
  }

  static detail::Failure refuse_null() {
    return {detail::new_error(ErrorCode::malformed,
                              "tensor: expected a managed tensor, got a null pointer", {})};
  }

  detail::Cell cell_;
};

}  // namespace tabi::inline v3
