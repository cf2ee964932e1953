// The kernels that cast and gather on a GPU, and the choice among them.
#pragma once

#ifdef __CUDACC__

#include <cuda_runtime.h>

#include <type_traits>

#include "tabi/interop/cuda/device.hpp"
#include "tabi/interop/cuda/device_cast.hpp"

// Keeps each thread from copying a kernel's parameter in order to index it.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define TABI_GRID_CONSTANT __grid_constant__
#else
#define TABI_GRID_CONSTANT
#endif

namespace tabi::inline v3::detail {

// Unless this is null, a kernel lowers it to each index that a checked cast refuses.
using RefusedIndex = unsigned long long*;

enum : u16 { block_threads = 256, vector_bytes = 16, gpu_tile = 64 };

__device__ inline i64 thread_index() { return (i64{blockIdx.x} * blockDim.x) + threadIdx.x; }

// Elements that a thread loads or stores at once, 16 bytes at a time.
template <class T, int Count>
struct GpuVector {
  T at[Count];
};

// As CUDA's own vectors, or the compiler would split the access by the elements that are used.
template <int Count, class T>
__device__ GpuVector<T, Count> load_vector(const T* from) {
  if constexpr (Count == 1) {
    return {{*from}};
  } else {
    uint4 words[sizeof(T) * Count / vector_bytes];
    for (size_t i = 0; i < sizeof words / vector_bytes; ++i)
      words[i] = reinterpret_cast<const uint4*>(from)[i];
    GpuVector<T, Count> vector;
    std::memcpy(&vector, words, sizeof vector);
    return vector;
  }
}
template <int Count, class T>
__device__ void store_vector(T* to, const GpuVector<T, Count>& vector) {
  if constexpr (Count == 1) {
    *to = vector.at[0];
  } else {
    uint4 words[sizeof vector / vector_bytes];
    std::memcpy(words, &vector, sizeof vector);
    for (size_t i = 0; i < sizeof words / vector_bytes; ++i) {
#ifdef __CUDA_ARCH__
      __stwb(reinterpret_cast<uint4*>(to) + i, words[i]);  // the usual store, which is never split
#else
      reinterpret_cast<uint4*>(to)[i] = words[i];
#endif
    }
  }
}

// Any types and strides, an element to a thread. It is a template because a kernel cannot be
// inline.
template <class Cast>
__global__ void general_kernel(TABI_GRID_CONSTANT const Cast cast, RefusedIndex refused) {
  const i64 threads = i64{gridDim.x} * blockDim.x;
  for (i64 task = thread_index(); task < cast.tasks(); task += threads) {
    const i64 index = cast.run(task);
    if (index >= 0 && refused != nullptr)
      atomicMin(refused, static_cast<unsigned long long>(index));
  }
}

// Among f32, f16 and bf16. A small float's own conversions go through a double, which is slow here.
template <class To, class From>
__device__ To cast_float(From x) {
  f32 wide = 0;
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<From, f16>)
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits()));
  else
#endif
    wide = x;
  if constexpr (std::is_same_v<To, bf16>) {
    const auto bits = __builtin_bit_cast(u32, wide);
    const u32 rounded = bits + 0x7fff + ((bits >> 16U) & 1U);
    return bf16::from_bits((bits << 1U > 0xff000000 ? bits | 0x400000U : rounded) >> 16U);
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<To, f16>) {
    u16 bits = 0;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
    return f16::from_bits(bits);
#endif
  } else {
    return wide;
  }
}

template <class T>
__device__ bool is_infinity(T x) {
  if constexpr (std::is_same_v<T, f32>) {
    return __builtin_bit_cast(u32, x) << 1U == 0xff000000;
  } else {
    return (x.bits() & 0x7fffU) == (std::is_same_v<T, f16> ? 0x7c00U : 0x7f80U);
  }
}

// Of `Count` elements side by side, of which the first has the row-major `index`.
template <int Count, class From, class To>
__device__ void cast_vector(const From* from, To* to, i64 index, RefusedIndex refused) {
  const GpuVector<From, Count> in = load_vector<Count>(from);
  if constexpr (std::is_same_v<From, To>) {
    store_vector(to, in);
  } else {
    GpuVector<To, Count> out;
    int overflow = Count;
    for (int i = Count - 1; i >= 0; --i) {
      out.at[i] = cast_float<To>(in.at[i]);
      if (is_infinity(out.at[i]) && !is_infinity(in.at[i])) overflow = i;
    }
    store_vector(to, out);
    if (overflow != Count && refused != nullptr)
      atomicMin(refused, static_cast<unsigned long long>(index) + static_cast<unsigned>(overflow));
  }
}

template <class From, class To>
inline constexpr int row_lanes =
    vector_bytes / (sizeof(From) < sizeof(To) ? sizeof(From) : sizeof(To));

// Rows that are dense and aligned in both tensors. Only a single row may end within a vector.
template <class From, class To>
__global__ void rows_kernel(TABI_GRID_CONSTANT const Sweep sweep, const From* from, To* to,
                            RefusedIndex refused) {
  constexpr int count = row_lanes<From, To>;
  const i64 first = thread_index() * count;
  if (first + count <= sweep.count) {
    const Sweep::Offsets at = sweep.locate(first);
    return cast_vector<count>(from + at.from, to + at.to, first, refused);
  }
  for (i64 i = first; i < sweep.count; ++i) cast_vector<1>(from + i, to + i, i, refused);
}

// A block for each tile. The sweep's axis 0 is dense in the target, and its axis 1 in the source,
// so both are read and written along their rows, `Count` elements at a time.
template <class T, int Count>
__global__ void transpose_kernel(TABI_GRID_CONSTANT const Sweep sweep, const T* from, T* to) {
  // With an odd number of words in a row, a column lies in every bank.
  __shared__ T tile[gpu_tile][gpu_tile + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
  const Sweep::Axis across = sweep.axes[0];
  const Sweep::Axis down = sweep.axes[1];
  const auto tiles_across = static_cast<u32>((across.extent + gpu_tile - 1) / gpu_tile);
  const auto tiles_down = static_cast<u32>((down.extent + gpu_tile - 1) / gpu_tile);
  const i64 left = i64{blockIdx.x % tiles_across} * gpu_tile;
  const i64 top = i64{blockIdx.x / tiles_across % tiles_down} * gpu_tile;
  const Sweep::Offsets matrix = sweep.locate(blockIdx.x / tiles_across / tiles_down, 2);
  from += matrix.from + (left * across.from) + top;
  to += matrix.to + (top * down.to) + left;

  constexpr int steps = gpu_tile * gpu_tile / Count / block_threads;
  const int first_line = static_cast<int>(threadIdx.x) * Count / gpu_tile;
  const int start = static_cast<int>(threadIdx.x) * Count % gpu_tile;
  // All the loads are under way before the first is needed.
  GpuVector<T, Count> held[steps]{};
  for (int step = 0; step < steps; ++step) {
    const int line = first_line + (step * gpu_tile / steps);
    if (left + line < across.extent && top + start < down.extent)
      held[step] = load_vector<Count>(from + (line * across.from) + start);
  }
  for (int step = 0; step < steps; ++step) {
    for (int i = 0; i < Count; ++i)
      tile[first_line + (step * gpu_tile / steps)][start + i] = held[step].at[i];
  }
  __syncthreads();
  for (int step = 0; step < steps; ++step) {
    const int line = first_line + (step * gpu_tile / steps);
    GpuVector<T, Count> out;
    for (int i = 0; i < Count; ++i) out.at[i] = tile[start + i][line];
    if (top + line < down.extent && left + start < across.extent)
      store_vector(to + (line * down.to) + start, out);
  }
}

// Between two tensors of one shape that have elements. Their GPU is the current one.
class CastLaunch {
 public:
  CastLaunch(const DLTensor& from, const DLTensor& to, void* refused, cudaStream_t stream)
      : from_(from),
        to_(to),
        sweep_(from, to),
        refused_(static_cast<RefusedIndex>(refused)),
        stream_(stream) {}

  TabiError* run() {
    const bool is_copy = DType(from_.dtype) == to_.dtype && !is_packed(to_.dtype);
    const bool is_tuned = is_copy ? copy_rows() || transpose<u8>() || transpose<u16>() ||
                                        transpose<u32>() || transpose<u64>()
                                  : cast_rows_among<f32, f16>() || cast_rows_among<f32, bf16>() ||
                                        cast_rows_among<f16, bf16>();
    if (!is_tuned) {
      const DeviceCast cast(from_, to_);
      launch(general_kernel<DeviceCast>, lesser(ceil(cast.tasks(), block_threads), 1 << 16), cast,
             refused_);
    }
    return cuda_error(status_, "casting on the GPU");
  }

 private:
  // Below this, most of a tile would be empty.
  enum : u8 { least_side = 16 };

  static i64 ceil(i64 count, i64 step) { return (count + step - 1) / step; }

  // Unlike <<<>>>, this gives its own error, and not one that somebody left behind.
  template <class... Parameters, class... Args>
  bool launch(void (*kernel)(Parameters...), i64 blocks, const Args&... args) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(block_threads);
    config.stream = stream_;
    return status_ = cudaLaunchKernelEx(&config, kernel, args...), true;
  }

  template <class T>
  static T* data(const DLTensor& t) {
    return static_cast<T*>(address_of(t));
  }

  // Whether each vector starts at a multiple of 16 bytes and lies within a row. The source's rows
  // lie along the axis `dense`, and the target's along axis 0.
  bool is_aligned(const Sweep& sweep, int dense, int lanes) const {
    return misalignment(from_, vector_bytes) == 0 && misalignment(to_, vector_bytes) == 0 &&
           for_all(sweep.rank, [&](int i) {
             const auto [extent, from, to] = sweep.axes[i];
             return extent == sweep.count || ((i == dense ? extent : from) % lanes == 0 &&
                                              (i == 0 ? extent : to) % lanes == 0);
           });
  }

  template <class From, class To>
  bool rows(const Sweep& sweep) {
    constexpr int lanes = row_lanes<From, To>;
    return sweep.axes[0].from == 1 && sweep.axes[0].to == 1 && is_aligned(sweep, 0, lanes) &&
           launch(rows_kernel<From, To>, ceil(ceil(sweep.count, lanes), block_threads), sweep,
                  data<const From>(from_), data<To>(to_), refused_);
  }

  template <class A, class B>
  bool cast_rows_among() {
    if (dtype_of<A> == from_.dtype && dtype_of<B> == to_.dtype) return rows<A, B>(sweep_);
    return dtype_of<B> == from_.dtype && dtype_of<A> == to_.dtype && rows<B, A>(sweep_);
  }

  // As bytes, so that one kernel serves every type.
  bool copy_rows() {
    const i64 size = to_.dtype.bits / 8;
    Sweep bytes = sweep_;
    bytes.count *= size;
    bytes.axes[0].extent *= size;
    for (int i = 1; i < bytes.rank; ++i) bytes.axes[i].from *= size, bytes.axes[i].to *= size;
    return rows<u8, u8>(bytes);
  }

  template <class T>
  bool transpose() {
    if (to_.dtype.bits != 8 * sizeof(T) || misalignment(from_, sizeof(T)) != 0 ||
        misalignment(to_, sizeof(T)) != 0)
      return false;
    Sweep sweep = sweep_;
    for (int i = 2; i < sweep.rank; ++i) {
      if (sweep.axes[i].from == 1) std::swap(sweep.axes[1], sweep.axes[i]);
    }
    const Sweep::Axis& across = sweep.axes[0];
    const Sweep::Axis& down = sweep.axes[1];
    if (across.to != 1 || down.from != 1 || lesser(across.extent, down.extent) < least_side)
      return false;
    constexpr int lanes = vector_bytes / sizeof(T);
    return launch(is_aligned(sweep, 1, lanes) ? transpose_kernel<T, lanes> : transpose_kernel<T, 1>,
                  ceil(across.extent, gpu_tile) * ceil(down.extent, gpu_tile) *
                      (sweep.count / across.extent / down.extent),
                  sweep, data<const T>(from_), data<T>(to_));
  }

  const DLTensor& from_;
  const DLTensor& to_;
  Sweep sweep_;
  RefusedIndex refused_;
  cudaStream_t stream_;
  cudaError_t status_ = cudaSuccess;
};

}  // namespace tabi::inline v3::detail

#undef TABI_GRID_CONSTANT

#endif
