#pragma once

#include <cstddef>
#include <type_traits>

#include "tabi/core/cell.hpp"
#include "tabi/core/result.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v3 {

namespace detail {

// An engine's header specialises this, with the `name` of its type of run options.
template <class T>
struct RunOptionsType;

struct RunOptions : TabiHandle {
  constexpr RunOptions(TabiHandle handle = {}) : TabiHandle(handle) {}
  template <class T>
    requires requires { RunOptionsType<T>::name; }
  RunOptions(T* options) : TabiHandle{RunOptionsType<T>::name, options} {}
};

TABI_INLINE bool is_cancelled(const TabiCancellation* cancellation) {
  return cancellation != nullptr && cancellation->is_cancelled(cancellation) != 0;
}

}  // namespace detail

/// Says where a call runs, where its results are allocated, and what stops it. A caller passes one
/// with `f.with(context)`. A callee receives it by taking `Context&` as its first parameter, which
/// is no part of its signature. It owns nothing: all that it points to must outlive the call.
struct Context {
  /// Whether the call should stop. A long kernel asks now and then, and returns early if so. Its
  /// call then fails with `cancelled`.
  bool cancelled() const { return detail::is_cancelled(cancellation); }

  /// It is 1 if there are no `threads`.
  int thread_count() const { return threads != nullptr ? threads->count : 1; }

  /// Splits the indices from 0 up to `n` among the threads, calls `body(begin, end, part)` on each
  /// piece, and returns when all have. Pieces that run at once have different values of `part`,
  /// each below `thread_count()`. With no `threads` there is one piece, and with no indices none.
  /// Inside a body there is one piece too, which has that body's `part`.
  ///
  /// If bodies throw, the others still finish. It then throws for the first piece that did, as an
  /// Error if there are `threads`.
  template <class Body>
  void parallel_for(i64 n, Body&& body) const {
    constexpr bool takes_piece = std::is_invocable_v<Body&, i64, i64, int>;
    static_assert(takes_piece, "tabi: the body of parallel_for takes (begin, end, part)");
    if constexpr (takes_piece) {
      if (n <= 0) return;
      if (threads == nullptr) return static_cast<void>(body(i64{0}, n, 0));
      auto* own = &body;
      const TabiLoopBody piece = [](void* state, i64 begin, i64 end, i32 part) {
        return detail::guarded([=]() -> TabiError* {
          static_cast<void>((**static_cast<decltype(own)*>(state))(begin, end, part));
          return nullptr;
        });
      };
      detail::raise_if(threads->parallel_for(threads, n, piece, static_cast<void*>(&own)));
    }
  }

  /// If the caller leaves it unset, a callee sees the device of the first tensor that the host
  /// cannot read, or else the CPU.
  DLDevice device{};
  /// The device's stream, such as a `cudaStream_t`. Results are ordered on it, and the call does
  /// not wait for them.
  void* stream = nullptr;
  /// Usually points to an `Allocator`. With null, only host memory can be allocated.
  const TabiAllocator* allocator = nullptr;
  /// Usually points to a `Cancellation`. With null, nothing stops the call.
  const TabiCancellation* cancellation = nullptr;
  /// The engine's own options for this call. Assign it a pointer to an `Ort::RunOptions` or an
  /// `IreeRunOptions`. An engine's function fails with `type` if they are another engine's.
  /// @show TabiHandle run_options = {}
  detail::RunOptions run_options = {};  // NOLINT(*-redundant-member-init): it may be left out
  /// Usually points to a `Threads`. With null, `parallel_for` uses the caller's thread alone.
  const TabiThreads* threads = nullptr;
  /// `{data, size}` of memory on the call's device, from which each `Scratch` is cut. It serves one
  /// call at a time, so a callee's own `Context` has none. Without it, scratch is allocated.
  TabiWorkspace workspace{};
};

namespace detail {

// It is no longer than it must be, because a callee of version 1.0 may copy just that much of it.
TABI_INLINE TabiContextEx2 to_abi(const Context& context) {
  const bool has_1_1 = context.cancellation != nullptr || context.run_options.pointer != nullptr;
  const bool has_1_2 = context.threads != nullptr || context.workspace.data != nullptr;
  const size_t size =
      has_1_2 ? sizeof(TabiContextEx2) : (has_1_1 ? sizeof(TabiContextEx) : sizeof(TabiContext));
  return {{size, context.device, context.stream, context.allocator},
          context.cancellation,
          context.run_options,
          context.threads,
          context.workspace};
}

// Null if the context has only its first fields. It may still end before `threads`.
TABI_INLINE const TabiContextEx2* extension_of(const TabiContext* context) {
  return context != nullptr && context->struct_size >= sizeof(TabiContextEx)
             ? reinterpret_cast<const TabiContextEx2*>(context)
             : nullptr;
}

TABI_INLINE Context from_abi(const TabiContext* context) {
  if (context == nullptr) return {};
  Context made{context->device, context->stream, context->allocator};
  if (const TabiContextEx2* more = extension_of(context)) [[unlikely]] {
    made.cancellation = more->cancellation;
    made.run_options = more->run_options;
    if (context->struct_size >= sizeof(TabiContextEx2)) {
      made.threads = more->threads;
      made.workspace = more->workspace;
    }
  }
  return made;
}

TABI_INLINE bool is_cancelled(const TabiContext* context) {
  const TabiContextEx2* more = extension_of(context);
  return more != nullptr && is_cancelled(more->cancellation);
}

TABI_NONNULL TABI_COLD TabiError* cancelled() {
  return new_error(ErrorCode::cancelled, "the call was cancelled, or its deadline passed", {});
}

constexpr bool is_set(DLDevice device) { return device.device_type != 0; }

// The device that holds all of a call's tensors off the host; unset if the context leaves it open.
TABI_INLINE DLDevice required_device(const TabiContext* context) {
  return context != nullptr && !host_can_read(context->device) ? context->device : DLDevice{};
}

// Calls `visit` on each tensor while it returns true, stepping over malformed cells. False if that
// stopped it, or a limit did.
template <class Visit>
bool each_tensor_in(const TabiValue& container, const Visit& visit, Depth depth);

template <class Visit>
TABI_INLINE bool each_tensor(const TabiValue* cells, size_t count, const Visit& visit,
                             Depth depth = Walk()) {
  for (const TabiValue* end = cells + count; cells != end; ++cells) {
    if (cells->kind == TABI_TENSOR ? cells->as.tensor != nullptr && !visit(*cells)
                                   : is_container(*cells) && !each_tensor_in(*cells, visit, depth))
      return false;
  }
  return true;
}

template <class Visit>
bool each_tensor_in(const TabiValue& container, const Visit& visit, Depth depth) {
  return !is_well_formed(container) ||
         (depth.admits(container.as.list->size) &&
          each_tensor(container.as.list->items, container.as.list->size, visit, depth.inner()));
}

TABI_OUTLINE DLDevice first_device(const TabiValue* cells, size_t count) {
  DLDevice device = cpu();
  each_tensor(cells, count, [&device](const TabiValue& cell) {
    if (host_can_read(cell.as.tensor->device)) return true;
    device = cell.as.tensor->device;
    return false;
  });
  return device;
}

}  // namespace detail

/// Derive from this to give calls their memory, and point a `Context` to it. Its functions may run
/// on many threads at once. What they throw becomes the call's error.
class Allocator : public TabiAllocator {
 public:
  Allocator()
      : TabiAllocator{sizeof(TabiAllocator), allocate_for_abi, copy_for_abi, convert_for_abi} {}
  Allocator(const Allocator&) = default;
  Allocator& operator=(const Allocator&) = default;
  virtual ~Allocator() = default;

  /// Must give a writable, row-major tensor that owns its data, with the device, element type and
  /// shape of `like`. Its data must start at a multiple of `alignment` bytes. For any other tensor,
  /// the call fails with `malformed`.
  virtual Result<Tensor> allocate(const Context& context, const DLTensor& like,
                                  std::size_t alignment) const = 0;

  /// Copies between two tensors of one element type and shape. tabi calls it only when the host
  /// cannot read one of them. Unless it is overridden, it fails with `unsupported`.
  virtual Result<void> copy(const Context& /*context*/, const DLTensor& from,
                            const DLTensor& to) const {
    using namespace detail;
    return Failure{fail(ErrorCode::unsupported, Text() << "the allocator cannot copy from "
                                                       << DeviceName{from.device} << " to "
                                                       << DeviceName{to.device})};
  }

  /// Casts and gathers `from` into `to`, which is row-major and has the same shape and device. The
  /// runtime path calls it for an argument that the host cannot read. It must give the row-major
  /// index of the first element that the rules of docs/runtime.md refuse, or -1. Unless it is
  /// overridden it fails with `unsupported`, and the argument is then refused as it is on the typed
  /// path.
  virtual Result<i64> convert(const Context& /*context*/, const DLTensor& from,
                              const DLTensor& /*to*/) const {
    using namespace detail;
    return Failure{fail(ErrorCode::unsupported,
                        Text() << "the allocator cannot convert on " << DeviceName{from.device})};
  }

 private:
  static TabiError* allocate_for_abi(const TabiAllocator* self, const TabiContext* context,
                                     const DLTensor* like, std::size_t alignment, TabiValue* out) {
    return detail::guarded([&] {
      Result<Tensor> made = static_cast<const Allocator*>(self)->allocate(detail::from_abi(context),
                                                                          *like, alignment);
      if (made) *out = detail::Access::cell(*made).leak();
      return detail::failure_of(made).error;
    });
  }

  static TabiError* copy_for_abi(const TabiAllocator* self, const TabiContext* context,
                                 const DLTensor* from, const DLTensor* to) {
    return detail::guarded([&] {
      const auto* allocator = static_cast<const Allocator*>(self);
      return detail::failure_of(allocator->copy(detail::from_abi(context), *from, *to)).error;
    });
  }

  static TabiError* convert_for_abi(const TabiAllocator* self, const TabiContext* context,
                                    const DLTensor* from, const DLTensor* to, i64* refused) {
    return detail::guarded([&] {
      const Result<i64> index =
          static_cast<const Allocator*>(self)->convert(detail::from_abi(context), *from, *to);
      if (index) *refused = *index;
      return detail::failure_of(index).error;
    });
  }
};

namespace detail {

// An allocator from an older abi.h ends before the later functions.
inline bool can_copy(const TabiAllocator* allocator) {
  return allocator != nullptr &&
         allocator->struct_size >= offsetof(TabiAllocator, copy) + sizeof allocator->copy &&
         allocator->copy != nullptr;
}
inline bool can_convert(const TabiAllocator* allocator) {
  return allocator != nullptr &&
         allocator->struct_size >= offsetof(TabiAllocator, convert) + sizeof allocator->convert &&
         allocator->convert != nullptr;
}

inline bool is_as_asked(const TabiValue& made, const DLTensor& like, size_t alignment) {
  if (made.kind != TABI_TENSOR || !is_well_formed(made)) return false;
  const DLTensor& t = *made.as.tensor;
  // Pinned memory will do for the host, and managed memory for either side.
  const bool placed =
      like.device.device_type == kDLCPU
          ? host_can_read(t.device)
          : same_device(t.device, like.device) ||
                (cuda_can_read(like.device) && t.device.device_type == kDLCUDAManaged);
  return owns_data(made) && (made.flags & (TABI_READ_ONLY | TABI_PADDED)) == 0 && placed &&
         defect_of(t) == Defect::none && DType(t.dtype) == like.dtype && same_shape(t, like) &&
         is_row_major(t) && misalignment(t, alignment) == 0;
}

// Makes `out` a tensor with the device, type and shape of `like`, through the context's allocator.
TABI_OUTLINE TabiError* allocate(Cell& out, const Context& context, const DLTensor& like,
                                 size_t alignment) {
  if (alignment < host_alignment) alignment = host_alignment;
  if (const Defect defect = shape_defect(like); defect != Defect::none) {
    return refuse_tensor(defect, like);
  }
  TabiValue made{};
  TabiError* error = nullptr;
  if (context.allocator != nullptr) {
    const TabiContextEx2 abi = to_abi(context);
    error = context.allocator->allocate(context.allocator, &abi.base, &like, alignment, &made);
    if (error == nullptr && !is_as_asked(made, like, alignment)) {
      error = fail(ErrorCode::malformed,
                   Text() << "the allocator must give an owned, writable, row-major "
                          << TensorType{like} << " aligned to " << Count{alignment, "byte"}
                          << ", got " << Summary{made});
      release_results(&made, 1);
    }
  } else if (like.device.device_type == kDLCPU) {
    error = new_host_tensor(made, like, alignment);
  } else {
    error = fail(ErrorCode::unsupported, Text() << "allocating " << TensorType{like}
                                                << " needs an allocator in the Context");
  }
  if (error == nullptr) out = Cell(made);
  return error;
}

}  // namespace detail
}  // namespace tabi::inline v3
