// A framework's memory, for a call's results and conversions.
#pragma once

#include "tabi/core/overlap.hpp"
#include "tabi/impl/convert/cast.hpp"
#include "tabi/interop/python/results.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// That of an eager call. It takes the GIL where it needs that.
class EagerAllocator final : public FrameworkAllocator {
 public:
  // The framework outlasts it.
  explicit EagerAllocator(const Framework& framework)
      : FrameworkAllocator(framework.table != nullptr ? framework.table->allocate : nullptr),
        framework_(framework) {}

  TABI_INLINE static bool serves(const Framework& framework, DLDevice device) {
    return framework.table != nullptr ||
           (device.device_type == kDLCUDA && package_of(framework) != nullptr);
  }

  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          size_t alignment) const override {
    if (framework_.table != nullptr) return FrameworkAllocator::allocate(context, like, alignment);
    Cell made;
    TabiError* error = like.device.device_type == kDLCUDA
                           ? new_bytes(context, like, alignment, made)
                           : detail::allocate(made, {}, like, alignment);
    if (error != nullptr) return Failure{error};
    auto tensor = Access::make<Tensor>(std::move(made));
    return host_can_read(like.device) ? tensor : part_of(std::move(tensor), like, alignment);
  }

  Result<void> copy(const Context& context, const DLTensor& from,
                    const DLTensor& to) const override {
    if (is_row_major(from) && is_row_major(to))
      return Failure{copy_bytes(context, from, to, static_cast<size_t>(byte_count(from, 0)))};
    return failure_of(convert(context, from, to));
  }

  // The framework does a cast that has only one answer. For any other, the host's rules decide.
  Result<i64> convert(const Context& context, const DLTensor& from,
                      const DLTensor& to) const override {
    const bool is_exact = !may_refuse(from.dtype, to.dtype) &&
                          precision_of(from.dtype).digits <= precision_of(to.dtype).digits;
    if (element_count(from) == 0 || (is_exact && assign(context, from, to))) return -1;
    return through_host(context, from, to);
  }

 private:
  enum : u16 { framework_alignment = 256 };

  TABI_COLD TabiError* new_bytes(const Context& context, const DLTensor& like, size_t alignment,
                                 Cell& made) const {
    const auto size = static_cast<long long>(byte_count(like, 0)) +
                      static_cast<long long>(alignment > framework_alignment ? alignment : 0);
    Ref<TabiError> error(no_memory());
    with_gil([&] {
      const Object array =
          run_gpu_script("new_bytes", "(siL)", package_of(framework_), like.device.device_id, size);
      const Object stream = array ? stream_argument(like.device, context.stream) : Object();
      Importer importer;
      TabiValue cell{};
      error = Ref(stream ? importer.dlpack(array.get(), cell, stream.get()) : nullptr);
      // JAX marks it read-only, but nothing else has seen it.
      cell.flags &= ~u32{TABI_READ_ONLY};
      made = Cell::share(cell);
      if (const Object cause = take_exception()) {
        error = Ref(fail(ErrorCode::failed,
                         Text() << "the allocator failed: " << ExceptionText{cause.get()}));
      }
    });
    return error.leak();
  }

  // False if the framework cannot, on the call's stream.
  TABI_COLD bool assign(const Context& context, const DLTensor& from, const DLTensor& to) const {
    const bool can_assign =
        framework_.kind == Framework::Kind::torch || framework_.kind == Framework::Kind::cupy;
    if (!can_assign || !same_device(from.device, to.device)) return false;
    bool done = false;
    with_gil([&] {
      const auto view = [this](const DLTensor& t) {
        const Result<Tensor> borrowed = Tensor::borrow(t);
        return borrowed ? export_tensor(Access::cell(*borrowed).raw(), framework_) : Object();
      };
      void* own = nullptr;
      const bool is_own =
          ask_stream(framework_, to.device, own) && same_stream(own, context.stream);
      const Object source = is_own ? view(from) : Object();
      const Object target = source ? view(to) : Object();
      done = target && run_gpu_script("assign", "(OO)", target.get(), source.get());
      PyErr_Clear();
    });
    return done;
  }

  TABI_COLD static Result<i64> through_host(const Context& context, DLTensor from,
                                            const DLTensor& to) {
    if (!host_can_read(to.device) && !is_row_major(to)) return Failure{cannot_copy(from, to)};
    Tensor spanned;
    if (!host_can_read(from.device)) {
      const Footprint span = footprint_of(from);
      const Result<Tensor> room =
          Tensor::empty(dtype_of<u8>, {static_cast<i64>(span.end - span.begin)});
      if (!room) return failure_of(room);
      spanned = *room;
      DLTensor first = from;
      const u64 before = reinterpret_cast<std::uintptr_t>(address_of(from)) - span.begin;
      first.data = static_cast<u8*>(address_of(from)) - before;
      first.byte_offset = 0;
      if (TabiError* error = copy_bytes(context, first, spanned.dl(), span.end - span.begin))
        return Failure{error};
      from = {spanned.data(), cpu(), from.ndim, from.dtype, from.shape, from.strides, before};
    }
    const Result<Tensor> dense = Tensor::empty(to.dtype, {to.shape, static_cast<size_t>(to.ndim)});
    if (!dense) return failure_of(dense);
    if (const i64 refused = cast(from, 0, dense->dl(), true).index; refused >= 0) return refused;
    TabiError* error =
        host_can_read(to.device)
            ? copy_tensor({}, dense->dl(), to)
            : copy_bytes(context, dense->dl(), to, static_cast<size_t>(dense->byte_size()));
    if (error != nullptr) return Failure{error};
    return -1;
  }

  // The host waits if it can read either.
  static TabiError* copy_bytes(const Context& context, const DLTensor& from, const DLTensor& to,
                               size_t bytes) {
    const char* const what = "copying to or from the GPU";
    GpuScope gpu(host_can_read(from.device) ? to.device : from.device);
    if (!gpu.has_driver()) return cannot_copy(from, to);
    const bool waits = host_can_read(from.device) || host_can_read(to.device);
    if (waits && gpu.is_capturing(context.stream)) return refuse_waiting(what);
    gpu.copy(address_of(to), address_of(from), bytes, context.stream);
    if (waits) gpu.finish(context.stream);
    return gpu.error(what);
  }

  TABI_COLD static TabiError* cannot_copy(const DLTensor& from, const DLTensor& to) {
    return fail(ErrorCode::unsupported, Text() << "the framework cannot copy " << TensorType{from}
                                               << " to " << TensorType{to});
  }

  const Framework& framework_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
