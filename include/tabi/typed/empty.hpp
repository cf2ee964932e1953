// Allocating arrays for results.
#pragma once

#include <concepts>
#include <span>
#include <type_traits>

#include "tabi/call/fast_array.hpp"
#include "tabi/call/new_array.hpp"
#include "tabi/core/context.hpp"
#include "tabi/descriptors/lower.hpp"
#include "tabi/views/ndarray.hpp"

namespace tabi::inline v3 {
namespace detail {

// `Plain` if the slot has no Dims and no layout of its own.
template <bool Plain>
TABI_OUTLINE TabiError* allocate_for(Cell& out, Slot slot, const Context& context, DType dtype,
                                     std::span<const i64> shape) {
  const DeviceRule rule = slot->options.device;
  const DLDevice device =
      rule != DeviceRule::host && is_set(context.device) ? context.device : cpu();
  if (!is_on(device, rule)) {
    return fail(ErrorCode::device, Text() << "empty: " << slot
                                          << " needs a CUDA device in the Context, found "
                                          << DeviceName{device});
  }
  if (!slot.admits(dtype)) {
    return fail(ErrorCode::type, Text() << "empty: element type must be " << Choices{slot}
                                        << ", found " << DTypeText{dtype});
  }
  if constexpr (Plain) {
    return allocate(out, context, blank_tensor(device, dtype, shape), slot->options.alignment);
  } else {
    TabiError* error = slot.has_dims() ? check_axes(slot, shape) : nullptr;
    if (error == nullptr)
      error = new_array(out, slot, context, blank_tensor(device, dtype, shape), nullptr);
    return error != nullptr ? fail_in("empty", error) : nullptr;
  }
}

template <class D>
TABI_INLINE Result<Owned<writable_t<D>>> empty_of(const Context& context, DType dtype,
                                                  std::span<const i64> shape) {
  constexpr Slot slot = slot_of<typename Descriptor<D>::View>();
  constexpr bool plain = !slot.has_dims() && !slot.has_own_layout();
  Cell cell;
  if (TabiError* error = allocate_for<plain>(cell, slot, context, dtype, shape))
    return Failure{error};
  return Owned<writable_t<D>>(Unchecked{}, std::move(cell));
}

template <class View>
TABI_HIDDEN inline constexpr ArrayRule rule_for = rule_of(slot_of<View>());

// These two take values, so that those of the usual way can stay in registers.
template <class Sizes>
TABI_NONNULL TABI_COLD TabiError* no_memory_for(DType dtype, Sizes sizes) {
  Described<Sizes> like(sizes);
  like.tensor.dtype = dtype.dl();
  return no_memory_for(like.tensor);
}

template <class D, class... E>
TABI_OUTLINE TabiError* allocate_sized(DLTensor*& out, DLDevice device, void* stream,
                                       const TabiAllocator* allocator, DType dtype, E... extents) {
  using Sizes = BasicNdarray<u8, typename ShapeTraits<typename Descriptor<D>::Extents>::shape, 0>;
  const Described<Sizes> sizes{Sizes(static_cast<const u8*>(nullptr), extents...)};
  auto made = empty_of<D>({device, stream, allocator}, dtype,
                          {sizes.dims, static_cast<size_t>(Sizes::rank())});
  if (made) out = Access::cell(*made).leak().as.tensor;
  return failure_of(made).error;
}

template <class D, class... E>
TABI_INLINE Result<Owned<writable_t<D>>> empty_sized(const Context& context, DType dtype,
                                                     const E&... extents) {
  using S = typename ShapeTraits<typename Descriptor<D>::Extents>::shape;
  if constexpr (OpenRank<S>) {
    constexpr bool fits =
        sizeof...(E) == 1 && (std::is_convertible_v<const E&, std::span<const i64>> && ...);
    static_assert(
        fits,
        "tabi: an AnyRank array takes its shape as a span of i64, and so does one with a Dims");
    if constexpr (fits) return empty_of<D>(context, dtype, extents...);
  } else {
    using Sizes = BasicNdarray<u8, S, 0>;
    using View = typename Descriptor<D>::View;
    using Made = Owned<writable_t<D>>;
    const Sizes sizes(static_cast<const u8*>(nullptr), extents...);
    i64 shape[size_t{Sizes::static_rank} + 1];
    for_all(Sizes::static_rank,
            [&](int axis) TABI_INLINE_LAMBDA { return shape[axis] = sizes.extent(axis), true; });
    TabiValue cell;
    const auto made = [&cell]() TABI_INLINE_LAMBDA { return Made(From<Hold::steal>{cell}); };
    if (is_usual_array(rule_for<View>, context.allocator, shape) &&
        (Element<typename View::element_type> || slot_of<View>().admits(dtype))) [[likely]] {
      if (make_usual_array(cell, rule_for<View>, dtype, shape)) [[likely]] {
        return {Unchecked{}, made};
      }
      return Failure{no_memory_for(dtype, sizes)};
    }
    const DLDevice device{context.device.device_type, context.device.device_id};
    DLTensor* tensor = nullptr;
    if (TabiError* error = allocate_sized<D>(tensor, device, context.stream, context.allocator,
                                             dtype, static_cast<i64>(extents)...))
      return Failure{error};
    set_pointer(cell, TABI_TENSOR, TABI_COUNTED, tensor);
    return {Unchecked{}, made};
  }
}

template <class... E>
struct StartsWithDType : std::false_type {};
template <class First, class... E>
struct StartsWithDType<First, E...> : std::is_convertible<First, DType> {};

}  // namespace detail

/// Allocates an uninitialised array for the `Ndarray` type `D`, in its layout and with its
/// alignment. `WritableD` is `D` with `Writable`, and the result converts to `Owned<D>`. The memory
/// comes from the context's allocator, or else from the host's heap. It is on the context's device
/// if `D` has `Cuda` or `AnyDevice`.
///
/// Give the `DType` first if the element type is a `TypeVar` or `Any`. Then give one extent for
/// each dim that is not a number. With `AnyRank` or a `Dims`, give the whole shape as one span of
/// `i64`.
///
/// Fails with `device` if `D` has `Cuda` and the context has no CUDA device, and with `unsupported`
/// if a device has no allocator. Fails with `type` or `shape` for an element type or a shape that
/// `D` does not admit, and with `malformed` for a negative extent.
template <detail::Native<detail::Form::array> D, class... E>
TABI_INLINE Result<Owned<detail::writable_t<D>>> empty(const Context& context,
                                                       const E&... type_and_extents) {
  using T = typename detail::Descriptor<D>::Element;
  if constexpr (detail::Element<T>) {
    return detail::empty_sized<D>(context, dtype_of<T>, type_and_extents...);
  } else if constexpr (detail::StartsWithDType<E...>::value) {
    return detail::empty_sized<D>(context, type_and_extents...);
  } else {
    static_assert(detail::never<D>,
                  "tabi: the element type is open; pass it before the extents, such as x.dtype()");
  }
}

/// Allocates in host memory that is aligned to at least 64 bytes, and throws the Error on failure.
template <detail::Native<detail::Form::array> D, class... E>
  requires(!(std::is_same_v<E, Context> || ...))
TABI_INLINE Owned<detail::writable_t<D>> empty(const E&... type_and_extents) {
  static_assert(
      detail::decode_options(detail::Descriptor<D>::option_bits).device != detail::DeviceRule::cuda,
      "tabi: a Cuda array needs an allocator; write empty<D>(context, extents...)");
  return empty<D>(Context{}, type_and_extents...).value();
}

}  // namespace tabi::inline v3
