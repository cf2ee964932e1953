// at::Tensor as an argument and as a result. It needs exceptions and RTTI, as libtorch does.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_ops.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <optional>
#include <span>
#include <type_traits>

#include "tabi/core/dlpack_allocator.hpp"
#include "tabi/dynamic/lazy.hpp"
#include "tabi/interop/torch/autograd.hpp"
#include "tabi/interop/torch/stream.hpp"

// From ATen/DLConvertor.h, which would bring in every operator of ATen.
// NOLINTBEGIN(readability-redundant-declaration)
namespace at {
TORCH_API ScalarType toScalarType(const DLDataType& dtype);
TORCH_API DLDataType getDLDataType(const Tensor& t);
TORCH_API DLDevice torchDeviceToDLDevice(at::Device device);
TORCH_API Device dlDeviceToTorchDevice(DLDeviceType type, c10::DeviceIndex index, void* data);
}  // namespace at
// NOLINTEND(readability-redundant-declaration)

namespace tabi::inline v3 {
namespace detail {

// From torch

// Why a tensor is no array. It travels as a handle of such a name, so that the usual check refuses
// it with its path.
enum class TorchFlaw : u8 { none, layout, conjugate, negated, rank, dtype, no_data, dual, traced };

TABI_HIDDEN TABI_COLD TabiValue flawed_tensor(TorchFlaw flaw) {
  static char nothing = 0;
  static TabiHandleObject handles[] = {
      {{1, nullptr}, {"at::Tensor that is sparse, nested or opaque", &nothing}},
      {{1, nullptr}, {"at::Tensor that needs resolve_conj()", &nothing}},
      {{1, nullptr}, {"at::Tensor that needs resolve_neg()", &nothing}},
      {{1, nullptr}, {"at::Tensor of more than 64 dims", &nothing}},
      {{1, nullptr}, {"at::Tensor of quantized or packed elements", &nothing}},
      {{1, nullptr}, {"at::Tensor with no data that DLPack can point to", &nothing}},
      {{1, nullptr}, {"at::Tensor with a tangent, which a call would drop", &nothing}},
      {{1, nullptr}, {"at::Tensor in a trace, which would leave the call out", &nothing}}};
  return pointer_cell(TABI_HANDLE, TABI_COUNTED, &handles[static_cast<int>(flaw) - 1].handle);
}

// `t` refers to the tensor's own sizes and strides.
inline TorchFlaw describe_torch(const at::Tensor& tensor, DLTensor& t) {
  TorchFlaw unless = TorchFlaw::layout;
  try {
    if (tensor.layout() != at::kStrided || tensor.is_nested()) return unless;
    if (tensor.is_conj()) return TorchFlaw::conjugate;
    if (tensor.is_neg()) return TorchFlaw::negated;
    if (tensor.dim() > max_rank) return TorchFlaw::rank;
    if (tensor._fw_grad(0).defined()) return TorchFlaw::dual;
    if (c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer)) return TorchFlaw::traced;
    unless = TorchFlaw::dtype;
    t.dtype = at::getDLDataType(tensor);
    if (t.dtype.lanes != 1) return unless;
    unless = TorchFlaw::no_data;
    t.device = tensor.is_cpu() ? cpu() : at::torchDeviceToDLDevice(tensor.device());
    t.ndim = static_cast<i32>(tensor.dim());
    t.shape = const_cast<i64*>(tensor.sizes().data());
    t.strides = const_cast<i64*>(tensor.strides().data());
    if (data_is_address(t.device)) {
      t.data = tensor.mutable_data_ptr();
      t.byte_offset = 0;
    } else {
      t.data = tensor.storage().mutable_data();
      t.byte_offset = static_cast<u64>(tensor.storage_offset()) * tensor.itemsize();
    }
    // A view of storage that has been freed is null plus its offset.
    return tensor.numel() == 0 || tensor.storage().data() != nullptr ? TorchFlaw::none : unless;
  } catch (const c10::Error&) {
    return unless;
  }
}

// Autograd would not see a write. An inference tensor has no version to tell it by.
inline u32 torch_flags(const at::Tensor& tensor) {
  const bool is_guarded = (tensor.requires_grad() && c10::GradMode::is_enabled()) ||
                          (tensor.is_inference() && !c10::InferenceMode::is_enabled());
  return is_guarded ? u32{TABI_READ_ONLY} : 0;
}

// Makes `cell` describe the tensor through `t`. False if it is no array; an undefined one is null.
inline bool borrow_torch(TabiValue& cell, const at::Tensor& tensor, DLTensor& t) {
  cell = TabiValue{};
  if (!tensor.defined()) return false;
  const TorchFlaw flaw = describe_torch(tensor, t);
  if (tensor.requires_grad() && c10::GradMode::is_enabled()) forbid_gradient(tensor);
  cell = flaw == TorchFlaw::none ? pointer_cell(TABI_TENSOR, torch_flags(tensor), &t)
                                 : flawed_tensor(flaw);
  return flaw == TorchFlaw::none;
}

// Shape and strides lie behind it. It counts the storage too, which `set_` could swap for another.
struct TorchObject {
  TabiOrderedTensorObject head;  // it owns the order
  c10::TensorImpl* tensor;
  c10::StorageImpl* storage;
};

TABI_HIDDEN inline void destroy_torch(TabiObject* object) {
  auto* own = reinterpret_cast<TorchObject*>(object);
  delete static_cast<CudaOrder*>(own->head.order);
  c10::raw::intrusive_ptr::decref(own->storage);
  c10::raw::intrusive_ptr::decref(own->tensor);
  free_object(object);
}

// As `borrow_torch`, but `out` keeps the tensor alive, and knows torch's current stream as its own.
// False when memory runs out.
inline bool share_torch(Cell& out, const at::Tensor& tensor) {
  TabiValue cell;
  DLTensor t;
  if (!borrow_torch(cell, tensor, t)) {
    out = Cell::share(cell);
    return true;
  }
  auto* made = new_object<TorchObject>(dims_bytes(t), destroy_torch);
  if (made == nullptr) return false;
  made->head.order = nullptr;
  set_canonical(made->head.base.tensor, t, bytes_behind<i64>(made));
  made->storage = c10::Storage(tensor.storage()).unsafeReleaseStorageImpl();
  made->tensor = at::Tensor(tensor).unsafeReleaseTensorImpl();
  cell = pointer_cell(TABI_TENSOR, TABI_COUNTED | cell.flags, &made->head.base.tensor);
  const std::optional<void*> stream =
      tensor.is_cpu() ? std::nullopt : current_torch_stream(t.device);
  if (stream) set_order(cell, new (std::nothrow) CudaOrder(t.device, *stream));
  out = Cell(cell);
  return !stream || made->head.order != nullptr;
}

// Only an owner knows its stream, so a tensor on a GPU gets one.
struct BorrowedTorchStorage {
  BorrowedTorchStorage(TabiValue& cell, const at::Tensor& tensor, bool& ok) {
    if (tensor.defined() && tensor.is_cuda()) [[unlikely]] {
      if (!share_torch(held, tensor)) ok = false;
      cell = held.raw();
    } else {
      borrow_torch(cell, tensor, described);
    }
  }

  DLTensor described;
  Cell held;
};

struct SharedTorchStorage {
  SharedTorchStorage(TabiValue& cell, const at::Tensor& tensor, bool& ok) {
    if (!share_torch(held, tensor)) ok = false;
    cell = held.raw();
  }

  Cell held;
};

// For an Owned array's slot.
struct OwnedTorchStorage : SharedTorchStorage {
  OwnedTorchStorage(TabiValue& cell, const at::Tensor& tensor, bool& ok)
      : SharedTorchStorage(cell, tensor, ok), argument(tensor) {}

  SharedArgument argument;
};

// Tells autograd of a write, so that it refuses a backward pass that needs the old values. It does
// so beforehand, because a call that fails may have written too.
template <class Inner>
struct WrittenTorchStorage : Inner {
  WrittenTorchStorage(TabiValue& cell, const at::Tensor& tensor, bool& ok)
      : Inner(cell, tensor, ok) {
    if (cell.kind != TABI_TENSOR || (cell.flags & TABI_READ_ONLY) != 0) return;
    c10::TensorImpl& written = *tensor.unsafeGetTensorImpl();
    // An inference tensor has no counter.
    if (written.version_counter().enabled()) written.bump_version();
  }
};

template <class D>
constexpr auto torch_frame() {
  if constexpr (form_of<D> == Form::any) {
    return Use<SharedTorchStorage, false>{};
  } else {
    using Inner = std::conditional_t<Descriptor<D>::owned, OwnedTorchStorage, BorrowedTorchStorage>;
    constexpr bool written =
        Descriptor<D>::output || decode_options(Descriptor<D>::option_bits).writable;
    return Use<std::conditional_t<written, WrittenTorchStorage<Inner>, Inner>, false>{};
  }
}

// `pack` cannot see the slot, and only one that may keep the tensor should pay for an owner.
template <class D, class T>
  requires(std::is_same_v<std::remove_cv_t<T>, at::Tensor> &&
           (form_of<D> == Form::array || form_of<D> == Form::any) && !is_assigned<D, T>())
struct ChooseStorage<D, T> : decltype(torch_frame<D>()) {};

// To torch

inline std::optional<at::ScalarType> torch_dtype(DType dtype) {
  if (is_packed(dtype)) return std::nullopt;
  try {
    return at::toScalarType(dtype.dl());
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

inline at::Device torch_device(DLDevice device, void* data = nullptr) {
  if (device.device_type == kDLCUDAManaged) device.device_type = kDLCUDA;
  if (host_can_read(device)) return at::kCPU;
  // DLPack and torch number these differently, and torch can convert only by looking at data.
  if (device.device_type == kDLOneAPI && data == nullptr) {
    const c10::DeviceIndex count = c10::impl::getDeviceGuardImpl(at::kXPU)->deviceCount();
    for (c10::DeviceIndex i = 0; i < count; ++i) {
      if (same_device(at::torchDeviceToDLDevice({at::kXPU, i}), device)) return {at::kXPU, i};
    }
  }
  return at::dlDeviceToTorchDevice(device.device_type,
                                   static_cast<c10::DeviceIndex>(device.device_id), data);
}

[[noreturn]] TABI_COLD void refuse_for_torch(ErrorCode code, const Text& cause, const DLTensor& t) {
  raise(fail(code, Text() << "at::Tensor: " << cause.view() << "; got " << TensorType{t}));
}

// Runs `body`, and throws what torch does as an Error without its backtrace.
template <class Body>
auto with_torch_errors(const Body& body) {
  try {
    return body();
  } catch (const c10::Error& error) {
    raise(fail(ErrorCode::failed, Text() << "torch: " << error.what_without_backtrace()));
  }
}

// A tensor over the data of `source`, which `owner` keeps alive unless it is null.
inline at::Tensor torch_view(const DLTensor& source, Cell owner) {
  i64 dims[2 * max_rank];
  DLTensor t;
  set_canonical(t, source, dims);
  const std::optional<at::ScalarType> dtype = torch_dtype(t.dtype);
  if (!dtype) refuse_for_torch(ErrorCode::type, Text() << "torch has no such element type", t);
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.strides[axis] >= 0) continue;
    if (t.shape[axis] > 1 && element_count(t) != 0) {
      refuse_for_torch(ErrorCode::layout,
                       Text() << "axis " << axis << " must not have a negative stride, found "
                              << t.strides[axis],
                       t);
    }
    t.strides[axis] = 1;
  }
  return with_torch_errors([&] {
    const auto rank = static_cast<size_t>(t.ndim);
    const at::Device device = torch_device(t.device, t.data);
    at::TensorMaker maker = at::for_blob(t.data, {t.shape, rank});
    maker.strides(at::IntArrayRef(t.strides, rank))
        .storage_offset(static_cast<i64>(t.byte_offset / (t.dtype.bits / 8U)))
        .options(at::TensorOptions(device).dtype(dtype))
        .target_device(device);
    const TabiValue held = owner.leak();
    if (is_counted(held)) maker.context(tabi_object_of(&held), release_object);
    return maker.make_tensor();
  });
}

// The at::Tensor that `cell` was made from, if it is that and has not changed since.
inline at::Tensor original_torch(const TabiValue& cell) {
  TabiObject* object = tabi_object_of(&cell);
  if (object->destroy != &destroy_torch) return {};
  at::Tensor tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(
      reinterpret_cast<TorchObject*>(object)->tensor));
  const DLTensor& then = *cell.as.tensor;
  DLTensor now;
  const bool same = describe_torch(tensor, now) == TorchFlaw::none &&
                    address_of(now) == address_of(then) && DType(now.dtype) == then.dtype &&
                    same_shape(now, then) &&
                    tensor.strides() == at::IntArrayRef(then.strides, tensor.strides().size());
  return same ? tensor : at::Tensor();
}

class TorchAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          size_t alignment) const override {
    c10::OptionalStreamGuard guard;
    make_current(guard, like.device, context.stream);
    if (const std::optional<at::ScalarType> dtype = torch_dtype(like.dtype)) {
      Tensor made = empty(like, dtype);
      if (misalignment(made.dl(), alignment) == 0) return made;
    }
    // Bytes serve for any element type, and spare ones for any alignment.
    const i64 bytes = byte_count(like, 0) + static_cast<i64>(alignment);
    return part_of(empty(blank_tensor(like.device, dtype_of<u8>, {&bytes, 1}), at::kByte), like,
                   alignment);
  }

  Result<void> copy(const Context& context, const DLTensor& from,
                    const DLTensor& to) const override {
    c10::OptionalStreamGuard guard;
    make_current(guard, host_can_read(to.device) ? from.device : to.device, context.stream);
    with_torch_errors([&] { torch_view(to, {}).copy_(torch_view(from, {})); });
    return {};
  }

 private:
  static Tensor empty(const DLTensor& like, std::optional<at::ScalarType> dtype) {
    const at::Tensor made = with_torch_errors([&] {
      const at::IntArrayRef shape(like.shape, static_cast<size_t>(like.ndim));
      return at::_ops::empty_memory_format::call(c10::fromIntArrayRefSlow(shape), dtype,
                                                 at::kStrided, torch_device(like.device), {}, {});
    });
    Cell cell;
    if (!share_torch(cell, made)) raise(no_memory());
    return Access::make<Tensor>(std::move(cell));
  }
};

TABI_HIDDEN inline const TorchAllocator& torch_allocator() {
  static const TorchAllocator allocator;
  return allocator;
}

template <>
struct ValueFrom<at::Tensor> {
  static Value make(const at::Tensor& tensor) { return to_value(tensor).value(); }
};

// Makes `device` that of the first tensor off the host in `value`, unless it has one already.
template <class T>
void find_device(DLDevice& device, const T& value) {
  if (!host_can_read(device)) return;
  TabiValue cell;
  bool ok = true;
  using Loose = std::conditional_t<std::is_same_v<T, at::Tensor>, AnyArray, Any>;
  const ArgStorage<Loose, const T> storage(cell, value, ok);
  if (!ok) raise(no_memory());
  device = first_device(&cell, 1);
}

}  // namespace detail

/// Lets an `at::Tensor` be passed for any array, and stand in a signature for any owned array. The
/// data is shared in both directions, and a tensor that went in comes out as itself. Any other that
/// is read-only is copied, since torch would write to it. An undefined tensor is null. Receiving
/// one fails with `type` for an element type that torch lacks, and with `layout` for a negative
/// stride.
/// @members -descriptor -unpack
template <>
struct Marshal<at::Tensor> {
  using descriptor = Owned<detail::AnyArray>;

  static at::Tensor unpack(descriptor array) {
    detail::Cell& cell = detail::Access::cell(array);
    at::Tensor original = detail::original_torch(cell.raw());
    const bool changes_stream = detail::begin_torch_use(cell);
    if (original.defined()) {
      if (changes_stream)
        detail::record_torch_stream(
            original, c10::impl::getDeviceGuardImpl(at::kCUDA)->getStream(original.device()));
      return original;
    }
    const bool is_read_only = (cell.raw().flags & TABI_READ_ONLY) != 0;
    const DLTensor& t = *cell.raw().as.tensor;
    const at::Tensor view = detail::torch_view(t, std::move(cell));
    return detail::with_torch_errors(
        [&] { return is_read_only ? view.clone() : detail::SharedArgument::relate(view); });
  }
};

/// Gives a `Context` with the device, torch's current stream on it, and torch's allocator. Make one
/// for each call, on the thread that calls. The stream is null if it has no native handle, and the
/// device is unset if DLPack has no type for it. It throws an Error with the code `failed` if torch
/// has no such device.
inline Context torch_context(at::Device device) {
  using namespace detail;
  if (device.is_cpu()) return {cpu(), nullptr, &torch_allocator()};
  return with_torch_errors([&device]() -> Context {
    const c10::impl::DeviceGuardImplInterface& backend =
        *c10::impl::getDeviceGuardImpl(device.type());
    if (!device.has_index()) device = backend.getDevice();
    const c10::Stream stream = backend.getStream(device);
    // To a CUDA kernel null is another stream, and not the lack of one.
    const auto handle = [&] { return native_handle(backend, stream); };
    return {if_supported([&] { return at::torchDeviceToDLDevice(device); }),
            device.is_cuda() || device.is_hip() ? handle() : if_supported(handle),
            &torch_allocator()};
  });
}

/// Gives the context for the first tensor among `values` that is off the host, at any depth, or
/// else for the CPU.
template <class... T>
  requires(!(std::is_convertible_v<T, at::Device> && ...) || sizeof...(T) == 0)
Context torch_context(const T&... values) {
  DLDevice device = detail::cpu();
  (detail::find_device(device, values), ...);
  return torch_context(
      detail::with_torch_errors([device] { return detail::torch_device(device); }));
}

}  // namespace tabi::inline v3
