// One call of an IREE function: cells into the VM's lists, and back.
#pragma once

#include <mutex>
#include <span>

#include "tabi/engines/iree/arguments.hpp"

namespace tabi::inline v3::detail {

class IreeInvocation {
 public:
  IreeInvocation(const IreeFunction& function, const TabiContext* context,
                 std::span<const TabiValue> args, TabiValue* results)
      : function_(function),
        runtime_(function.runtime->value),
        context_(context),
        args_(args),
        results_(results) {}

  TabiError* run() {
    TabiError* error = exchange();
    return error != nullptr ? error : arguments_.settle();
  }

 private:
  using StackList = IreeOwner<iree_vm_list_t, iree_vm_list_deinitialize>;

  TabiError* exchange() {
    const Convention& convention = function_.convention;
    const Table& table = table_of(function_.signature);
    const Slot results = vm_results(table, convention.results);
    StackList inputs;
    StackList outputs;
    if (TabiError* error = initialise(inputs, convention.args.size() + 2)) return error;
    if (TabiError* error = initialise(outputs, convention.results.size())) return error;

    auto storage = function_.storage.begin();
    for (size_t at = 0, i = 0; at < convention.args.size(); ++at) {
      const bool stores = storage != function_.storage.end() && storage->arg == at;
      const Trail trail{
          nullptr, {stores ? results : args_of(table), stores ? storage->result : i}, nullptr};
      TabiError* error =
          stores ? arguments_.push_storage(inputs.get(), *storage, results,
                                           results_[storage->result], {"into", &trail})
                 : arguments_.push(inputs.get(), function_.slot_for(static_cast<u32>(i)), args_[i],
                                   {"args", &trail}, Walk());
      if (error != nullptr) return error;
      i += stores ? 0 : 1;
      storage += stores ? 1 : 0;
    }
    if (TabiError* error = convention.async ? invoke_and_wait(inputs.get(), outputs.get())
                                            : invoke(inputs.get(), outputs.get())) {
      return error;
    }
    for (size_t i = 0; i < convention.results.size(); ++i) {
      const Trail trail = step_into({}, results, i);
      if (TabiError* error =
              read(outputs.get(), i, results[i], results_[i], {"results", &trail}, Walk()))
        return error;
    }
    return nullptr;
  }

  TabiError* initialise(StackList& list, size_t size) {
    const iree_host_size_t bytes = iree_vm_list_storage_size(nullptr, size);
    u8* room = arena_.take<u8>(bytes);
    if (room == nullptr) return no_memory();
    return error_of(iree_vm_list_initialize({room, bytes}, nullptr, size, list.out()));
  }

  TabiError* invoke(iree_vm_list_t* inputs, iree_vm_list_t* outputs) const {
    std::unique_lock<std::mutex> lock;
    if (runtime_.mutex) lock = std::unique_lock(*runtime_.mutex);
    // The wait for the lock may have been long.
    if (is_cancelled(context_)) return cancelled();
    const auto* options = run_options_in<const IreeRunOptions>(context_);
    return explain(iree_vm_invoke(runtime_.context.get(), function_.function,
                                  (options != nullptr ? *options : IreeRunOptions()).flags, nullptr,
                                  inputs, outputs, iree_allocator_system()));
  }

  // The arguments are ready, so there is no fence to wait for.
  TabiError* invoke_and_wait(iree_vm_list_t* inputs, iree_vm_list_t* outputs) const {
    IreeOwner<iree_hal_semaphore_t, iree_hal_semaphore_release> semaphore;
    IreeOwner<iree_hal_fence_t, iree_hal_fence_release> done;
    TabiError* error =
        error_of(iree_hal_semaphore_create(runtime_.device.get(), IREE_HAL_QUEUE_AFFINITY_ANY, 0,
                                           IREE_HAL_SEMAPHORE_FLAG_DEFAULT, semaphore.out()));
    if (error == nullptr)
      error = error_of(
          iree_hal_fence_create_at(semaphore.get(), 1, iree_allocator_system(), done.out()));
    if (error == nullptr) error = IreeArguments::push(inputs, iree_vm_ref_null());
    if (error == nullptr)
      error = IreeArguments::push(inputs, iree_hal_fence_retain_ref(done.get()));
    if (error == nullptr) error = invoke(inputs, outputs);
    if (error != nullptr) return error;
    // No flags, whose type and name differ between IREE's versions.
    return explain(iree_hal_fence_wait(done.get(), iree_infinite_timeout(), {}));
  }

  static TabiError* explain(iree_status_t status) {
    if (iree_status_is_permission_denied(status)) {
      status = iree_status_annotate(
          status, iree_make_cstring_view("if the function updates an argument in place, declare "
                                         "that one Writable, or use Staging::always"));
    }
    return error_of(status);
  }

  // Results. Slots only guide the reading; whether the values fit them is checked afterwards.

  TabiError* read(const iree_vm_list_t* list, size_t index, Slot slot, TabiValue& out,
                  const Path& path, Depth depth) {
    iree_vm_variant_t item = iree_vm_variant_empty();
    if (TabiError* error = error_of(iree_vm_list_get_variant_assign(list, index, &item)))
      return error;
    if (iree_vm_variant_is_value(item))
      return read_vm_value(iree_vm_variant_value(item), *slot.node, out), nullptr;
    if (!iree_vm_variant_is_ref(item) || item.ref.ptr == nullptr) return set_null(out), nullptr;
    if (iree_hal_buffer_view_t* view = iree_hal_buffer_view_deref(item.ref)) {
      // A record of one item may come as that item.
      return read_view(view, is_record(slot->kind) ? inner_slot(slot, 0) : slot, out, path);
    }
    if (const iree_vm_list_t* items = iree_vm_list_deref(item.ref)) {
      const size_t size = iree_vm_list_size(items);
      if (!depth.admits(size)) return refuse_at(ErrorCode::limit, path, Text() << TooDeep{});
      if (!is_laid_out(out, size) && !new_container(out, TABI_LIST, size)) return no_memory();
      for (size_t i = 0; i < size; ++i) {
        const Trail trail = step_into(path, slot, i);
        TabiValue& cell = out.as.list->items[i];
        if (TabiError* error =
                read(items, i, inner_slot(slot, i), cell, {path.label, &trail}, depth.inner()))
          return error;
      }
      return nullptr;
    }
    if (const iree_vm_buffer_t* bytes = iree_vm_buffer_deref(item.ref)) {
      return new_string(out, view_of(iree_vm_buffer_as_string(bytes))) ? nullptr : no_memory();
    }
    if (TabiError* error = arguments_.check_not_lent(iree_hal_buffer_deref(item.ref))) return error;
    auto* handle = new IreeHandle(item.ref, function_.runtime);
    handle->handle = {handle->value.type.c_str(), item.ref.ptr};
    set_pointer(out, TABI_HANDLE, TABI_COUNTED, &handle->handle);
    return nullptr;
  }

  TabiError* read_view(iree_hal_buffer_view_t* view, Slot slot, TabiValue& out, const Path& path) {
    TabiValue made;
    if (TabiError* error = wrap_view(made, view, slot->dtype, function_.runtime.get(), path))
      return error;
    Cell result(made);
    const DLTensor& t = *made.as.tensor;
    if (!host_can_read(t.device)) {
      if (slot->kind == Kind::array && slot->options.device == DeviceRule::host) {
        const Cell remote = std::exchange(result, Cell());
        if (TabiError* error = download(result, *IreeTensor::in(made))) return error;
      }
      return result.leak_to(out), nullptr;
    }
    const TabiValue offer = out;
    const bool in_offer = is_on_offer(offer) && address_of(t) == address_of(*offer.as.tensor);
    if (in_offer && DType(t.dtype) == offer.as.tensor->dtype && same_shape(t, *offer.as.tensor)) {
      return take_offer(out), nullptr;
    }
    result.leak_to(out);
    if (in_offer) return detach(out, offer, context_);
    return arguments_.has_borrowed() ? aliases_.separate(out, owns_data) : nullptr;
  }

  const IreeFunction& function_;
  const IreeRuntime& runtime_;
  const TabiContext* context_;
  std::span<const TabiValue> args_;
  TabiValue* results_;
  Arena arena_;
  IreeArguments arguments_{function_, arena_};
  Aliases aliases_{args_, context_, arena_};
};

inline TabiError* IreeFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                     TabiValue* results) const {
  return IreeInvocation(*this, context, args, results).run();
}

}  // namespace tabi::inline v3::detail
