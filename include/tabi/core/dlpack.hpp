// What a DLTensor may be, and what it means. Every path through tabi takes these rules from here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tabi/abi.h"
#include "tabi/core/dtype.hpp"
#include "tabi/core/error.hpp"
#include "tabi/core/text.hpp"

namespace tabi::inline v3::detail {

constexpr DLDevice cpu() { return {kDLCPU, 0}; }

constexpr bool host_can_read(DLDevice device) {
  const DLDeviceType type = device.device_type;
  return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost || type == kDLCUDAManaged;
}
constexpr bool cuda_can_read(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
}
// Elsewhere `data` is an opaque handle, such as a cl_mem.
constexpr bool data_is_address(DLDevice device) {
  const DLDeviceType type = device.device_type;
  return host_can_read(device) || type == kDLCUDA || type == kDLROCM || type == kDLOneAPI;
}
constexpr bool same_device(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

// Of the first element. Integer arithmetic, because `data` may be null.
TABI_INLINE void* address_of(const DLTensor& t) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(t.data) + t.byte_offset);
}

// These lie side by side in a DLTensor, so one load or store does for both.
struct RankAndType {
  i32 rank;
  DLDataType dtype;
};
static_assert(offsetof(DLTensor, dtype) == offsetof(DLTensor, ndim) + offsetof(RankAndType, dtype));

TABI_INLINE u64 rank_and_type(const DLTensor& t) {
  u64 both = 0;
  std::memcpy(&both, reinterpret_cast<const char*>(&t) + offsetof(DLTensor, ndim), sizeof both);
  return both;
}

TABI_INLINE u64 rank_and_type(u32 rank, DType dtype) {
  const RankAndType fields{static_cast<i32>(rank), dtype.dl()};
  u64 both = 0;
  std::memcpy(&both, &fields, sizeof both);
  return both;
}

TABI_INLINE void set_rank_and_type(DLTensor& t, u32 rank, DType dtype) {
  const u64 both = rank_and_type(rank, dtype);
  std::memcpy(reinterpret_cast<char*>(&t) + offsetof(DLTensor, ndim), &both, sizeof both);
}

// Of non-negative numbers; false on overflow.
TABI_INLINE bool multiply(i64& product, i64 factor) {
#if defined(__GNUC__) || defined(__clang__)
  return !__builtin_mul_overflow(product, factor, &product);
#else
  if (factor != 0 && product > INT64_MAX / factor) return false;
  return product *= factor, true;
#endif
}

inline bool can_read_shape(const DLTensor& t) {
  return static_cast<u32>(t.ndim) <= max_rank && (t.shape != nullptr || t.ndim == 0);
}

enum class Defect : u8 { none, rank, no_shape, dtype, extent, overflow, no_data };

// All but `data`, `strides` and `byte_offset`. Sizes are counted in bits so that packed elements
// can be addressed, and axes of 0 count as 1 so that row-major strides cannot overflow either.
inline Defect shape_defect(const DLTensor& t) {
  if (t.ndim < 0 || t.ndim > max_rank) return Defect::rank;
  if (t.ndim > 0 && t.shape == nullptr) return Defect::no_shape;
  if (!is_known(t.dtype)) return Defect::dtype;
  i64 bits = (t.dtype.bits + 7) & ~7;
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.shape[axis] < 0) return Defect::extent;
    if (t.shape[axis] != 0 && !multiply(bits, t.shape[axis])) return Defect::overflow;
  }
  return Defect::none;
}

// This and the functions below take a tensor with no shape_defect.
inline i64 element_count(const DLTensor& t) {
  i64 count = 1;
  for (int axis = 0; axis < t.ndim; ++axis) count *= t.shape[axis];
  return count;
}

inline int bits_per_element(DType dtype, u32 flags) {
  return (flags & TABI_PADDED) != 0 ? (dtype.bits + 7) & ~7 : dtype.bits;
}

// Of the elements, without the gaps that strides may leave.
inline i64 byte_count(const DLTensor& t, u32 flags) {
  const i64 bits = element_count(t) * bits_per_element(t.dtype, flags);
  return (bits / 8) + (bits % 8 != 0 ? 1 : 0);
}

inline i64 stride_of(const DLTensor& t, int axis) {
  if (t.strides != nullptr) return t.strides[axis];
  i64 stride = 1;
  for (int inner = axis + 1; inner < t.ndim; ++inner) {
    stride *= t.shape[inner] != 0 ? t.shape[inner] : 1;
  }
  return stride;
}

inline bool strides_overflow(const DLTensor& t) {
  i64 reach = 0;
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.shape[axis] <= 1) continue;
    if (t.strides[axis] == INT64_MIN) return true;
    i64 step = t.strides[axis] < 0 ? -t.strides[axis] : t.strides[axis];
    if (!multiply(step, t.shape[axis] - 1) || step > INT64_MAX - reach) return true;
    reach += step;
  }
  return !multiply(reach, (t.dtype.bits + 7) & ~7);
}

// Small strides and extents spare the exact test.
TABI_INLINE bool has_bounded_reach(const DLTensor& t, int rank) {
  i64 all = 0;
  for_all(rank, [&](int axis)
                    TABI_INLINE_LAMBDA { return all |= t.strides[axis] | t.shape[axis], true; });
  return static_cast<u64>(all) >> (rank <= 8 ? 26 : 24) == 0 || !strides_overflow(t);
}

inline Defect defect_of(const DLTensor& t) {
  if (const Defect defect = shape_defect(t); defect != Defect::none) return defect;
  if (element_count(t) == 0) return Defect::none;
  if (t.data == nullptr) return Defect::no_data;
  if (t.byte_offset > static_cast<u64>(PTRDIFF_MAX)) return Defect::overflow;
  return t.strides != nullptr && strides_overflow(t) ? Defect::overflow : Defect::none;
}

// The innermost of the last `axes` axes whose stride is not as in a row-major array, or -1. A
// stride means nothing on an axis of 1. `t` has strides, and `rank` axes.
TABI_INLINE int misplaced_axis(const DLTensor& t, int rank, int axes) {
  i64 wanted = 1;
  int axis = rank;
  const bool in_place = for_all(axes < rank ? axes : rank, [&](int /*count*/) TABI_INLINE_LAMBDA {
    --axis;
    if (t.strides[axis] != wanted && t.shape[axis] != 1) return false;
    wanted *= t.shape[axis];
    return true;
  });
  return in_place ? -1 : axis;
}

// Quicker, and stricter: also where a stride means nothing.
TABI_INLINE bool has_row_major_strides(const DLTensor& t) {
  i64 wanted = 1;
  for (i64 axis = t.strides != nullptr ? t.ndim : 0; axis-- > 0; wanted *= t.shape[axis]) {
    if (t.strides[axis] != wanted) return false;
  }
  return true;
}

inline bool is_row_major(const DLTensor& t) {
  return t.strides == nullptr || misplaced_axis(t, t.ndim, t.ndim) < 0 || element_count(t) == 0;
}

// Neighbouring axes, seen as one.
struct FoldedAxes {
  i64 extent = 1;
  i64 stride = 1;
  bool is_even = true;  // whether one stride steps through them all
};

inline FoldedAxes fold_axes(const DLTensor& t, int first, int count) {
  FoldedAxes all;
  for (int axis = first + count; axis-- > first; all.extent *= t.shape[axis]) {
    if (t.shape[axis] == 1) continue;
    const i64 stride = stride_of(t, axis);
    if (all.extent == 1) all.stride = stride;
    const u64 next = static_cast<u64>(all.stride) * static_cast<u64>(all.extent);
    all.is_even = all.is_even && static_cast<u64>(stride) == next;
  }
  return all;
}

// Sets the strides with which `to` has the elements of `from` in the same order; false if there are
// none. They have as many elements, and at least one.
inline bool find_strides(const DLTensor& from, DLTensor& to) {
  FoldedAxes rest;  // of the axes of `from` that have been taken, and not yet given to `to`
  for (int axis = to.ndim, next = from.ndim; axis-- > 0;) {
    while (rest.extent % to.shape[axis] != 0) {
      if (from.shape[--next] == 1) continue;
      if (rest.extent == 1) rest.stride = stride_of(from, next);
      if (stride_of(from, next) != rest.stride * rest.extent) return false;
      rest.extent *= from.shape[next];
    }
    to.strides[axis] = rest.stride;
    rest = {rest.extent / to.shape[axis], rest.stride * to.shape[axis]};
  }
  return true;
}

// Bytes past a multiple of `alignment`, a power of two. Of a handle only the offset is known.
inline u64 misalignment(const DLTensor& t, u64 alignment) {
  const u64 start =
      data_is_address(t.device) ? reinterpret_cast<std::uintptr_t>(address_of(t)) : t.byte_offset;
  const u64 excess = start & (alignment - 1);
  return excess != 0 && element_count(t) != 0 ? excess : 0;
}

inline bool same_shape(const DLTensor& a, const DLTensor& b) {
  if (a.ndim != b.ndim) return false;
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
  }
  return true;
}

// Words

struct Numbers {
  const i64* data;
  int count;
};

TABI_COLD void print(Text& out, Numbers numbers) {
  out << '[';
  for (int i = 0; i < numbers.count; ++i) out << (i == 0 ? "" : ",") << numbers.data[i];
  out << ']';
}

struct DeviceName {
  DLDevice device;
};

TABI_COLD void print(Text& out, DeviceName name) {
  switch (name.device.device_type) {
    case kDLCPU: out << "cpu"; break;
    case kDLCUDA: out << "cuda"; break;
    case kDLCUDAHost: out << "cuda_host"; break;
    case kDLCUDAManaged: out << "cuda_managed"; break;
    case kDLROCM: out << "rocm"; break;
    default: out << "device_type_" << static_cast<i32>(name.device.device_type);
  }
  out << ':' << name.device.device_id;
}

// "f32[150,3]". Safe whatever defect the tensor has.
struct TensorType {
  const DLTensor& tensor;
};

TABI_COLD void print(Text& out, TensorType type) {
  const DLTensor& t = type.tensor;
  const Defect defect = shape_defect(t);
  out << DTypeText{t.dtype};
  if (defect == Defect::rank || defect == Defect::no_shape) {
    out << " of rank " << t.ndim;
  } else {
    out << Numbers{t.shape, t.ndim};
  }
  if (t.device.device_type != kDLCPU) out << " on " << DeviceName{t.device};
}

TABI_COLD void describe(Text& out, Defect defect, const DLTensor& t) {
  switch (defect) {
    case Defect::none: break;
    case Defect::rank: out << "rank must be 0 to " << +max_rank << ", found " << t.ndim; break;
    case Defect::no_shape: out << "shape must not be null at rank " << t.ndim; break;
    case Defect::dtype:
      if (t.dtype.lanes != 1) {
        out << "lanes must be 1, found " << t.dtype.lanes;
      } else {
        out << "element type must be one that DLPack defines, found " << DTypeText{t.dtype};
      }
      break;
    case Defect::extent: {
      int axis = 0;
      while (t.shape[axis] >= 0) ++axis;
      out << "axis " << axis << " must not be negative, found " << t.shape[axis];
      break;
    }
    case Defect::overflow:
      out << "size must be below 2^63 bits, found shape " << Numbers{t.shape, t.ndim};
      if (t.strides != nullptr) out << ", strides " << Numbers{t.strides, t.ndim};
      if (t.byte_offset != 0) out << ", byte_offset " << t.byte_offset;
      break;
    case Defect::no_data:
      out << "data must not be null with "
          << Count{static_cast<size_t>(element_count(t)), "element"};
  }
}

TABI_COLD TabiError* refuse_tensor(Defect defect, const DLTensor& t) {
  Text text;
  describe(text << "tensor: ", defect, t);
  return fail(ErrorCode::malformed, text << "; got " << TensorType{t});
}

}  // namespace tabi::inline v3::detail
