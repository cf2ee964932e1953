// One call of an IREE function: cells into the VM's lists, and back.
#pragma once

#include <mutex>
#include <span>

#include "tabi/engines/iree/buffers.hpp"
#include "tabi/engines/iree/values.hpp"

namespace tabi::inline v2 {

// When a host array is copied into a buffer of the device's.
enum class Staging : u8 {
  as_needed,  // if the device cannot use it where it lies
  never,      // that is an error
  always,     // for a function that writes to its arguments, or keeps them
};

namespace detail {

struct IreeFunction : IreeReflection {
  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  Ref<IreeShared> runtime;
  iree_vm_function_t function;
  Staging staging;
};

class IreeInvocation {
 public:
  IreeInvocation(const IreeFunction& function, const TabiContext* context,
                 std::span<const TabiValue> args, TabiValue* results)
      : function_(function),
        runtime_(function.runtime->value),
        context_(context),
        args_(args),
        results_(results) {}
  IreeInvocation(const IreeInvocation&) = delete;
  IreeInvocation& operator=(const IreeInvocation&) = delete;
  ~IreeInvocation() {
    for (const Loan* loan = loans_; loan != nullptr; loan = loan->next)
      iree_hal_buffer_view_release(loan->view);
  }

  TabiError* run() {
    if (TabiError* error = exchange()) return error;
    for (const Loan* loan = loans_; loan != nullptr; loan = loan->next) {
      if (TabiError* error = settle(*loan)) return error;
    }
    return nullptr;
  }

 private:
  using StackList = IreeOwner<iree_vm_list_t, iree_vm_list_deinitialize>;

  // A view of an argument that needs a look after the call.
  struct Loan {
    iree_hal_buffer_view_t* view;
    const TabiValue* cell;
    bool staged;  // and writable; else it is borrowed memory
    const Loan* next;
  };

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
          stores ? push_storage(inputs.get(), *storage++, results, {"into", &trail})
                 : push(inputs.get(), args_of(table)[i], args_[i], {"args", &trail}, Walk());
      if (error != nullptr) return error;
      i += stores ? 0 : 1;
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
    return explain(iree_vm_invoke(runtime_.context.get(), function_.function,
                                  IREE_VM_INVOCATION_FLAG_NONE, nullptr, inputs, outputs,
                                  iree_allocator_system()));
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
    if (error == nullptr) error = push(inputs, iree_vm_ref_null());
    if (error == nullptr) error = push(inputs, iree_hal_fence_retain_ref(done.get()));
    if (error == nullptr) error = invoke(inputs, outputs);
    if (error != nullptr) return error;
    return explain(
        iree_hal_fence_wait(done.get(), iree_infinite_timeout(), IREE_HAL_WAIT_FLAG_DEFAULT));
  }

  static TabiError* explain(iree_status_t status) {
    if (iree_status_is_permission_denied(status)) {
      status = iree_status_annotate(
          status, iree_make_cstring_view("if the function updates an argument in place, declare "
                                         "that one Writable, or use Staging::always"));
    }
    return error_of(status);
  }

  TabiError* settle(const Loan& loan) const {
    const DLTensor& t = *loan.cell->as.tensor;
    if (loan.staged) return download(runtime_, iree_hal_buffer_view_buffer(loan.view), t);
    // A view starts with its count.
    auto* count = reinterpret_cast<iree_atomic_ref_count_t*>(loan.view);
    return iree_atomic_ref_count_load(count) == 1 ? nullptr : refuse_kept(t);
  }

  // For a result that is a bare buffer, which nothing could copy.
  TabiError* check_not_lent(iree_hal_buffer_t* buffer) const {
    for (const Loan* loan = loans_; buffer != nullptr && loan != nullptr; loan = loan->next) {
      if (!loan->staged &&
          iree_hal_buffer_allocated_buffer(buffer) == iree_hal_buffer_view_buffer(loan->view)) {
        return refuse_kept(*loan->cell->as.tensor);
      }
    }
    return nullptr;
  }

  // Arguments

  // Consumes the reference.
  static TabiError* push(iree_vm_list_t* list, iree_vm_ref_t ref) {
    iree_status_t status = iree_vm_list_push_ref_move(list, &ref);
    if (iree_status_is_ok(status)) return nullptr;
    iree_vm_ref_release(&ref);
    return iree_failure(status);
  }

  TabiError* push(iree_vm_list_t* list, Slot slot, const TabiValue& cell, const Path& path,
                  Depth depth) {
    if (slot->kind == Kind::any) {
      if (TabiError* error = check_loose(cell, path, depth)) return error;
    }
    switch (cell.kind) {
      case TABI_NULL: return push(list, iree_vm_ref_null());
      case TABI_TENSOR: return push_tensor(list, slot, cell, path);
      case TABI_STRING: return push_string(list, string_in(cell));
      case TABI_HANDLE: return push_handle(list, cell, path);
      case TABI_LIST:
      case TABI_DICT: return push_items(list, slot, cell, path, depth);
      default: {
        const iree_vm_value_t value = to_vm_value(*slot.node, cell);
        return error_of(iree_vm_list_push_value(list, &value));
      }
    }
  }

  static TabiError* push_string(iree_vm_list_t* list, std::string_view text) {
    iree_vm_buffer_t* buffer = nullptr;
    if (TabiError* error = error_of(
            iree_vm_buffer_create(IREE_VM_BUFFER_ACCESS_ORIGIN_HOST | IREE_VM_BUFFER_ACCESS_MUTABLE,
                                  text.size(), host_alignment, iree_allocator_system(), &buffer))) {
      return error;
    }
    text.copy(reinterpret_cast<char*>(iree_vm_buffer_data(buffer)), text.size());
    return push(list, iree_vm_buffer_move_ref(buffer));
  }

  static TabiError* push_handle(iree_vm_list_t* list, const TabiValue& cell, const Path& path) {
    const IreeHandle* handle = IreeHandle::in(cell);
    if (handle == nullptr) {
      return refuse_at(
          ErrorCode::type, path,
          Text() << "must be a handle that IREE gave, found another " << Summary{cell});
    }
    return error_of(iree_vm_list_push_ref_retain(list, &handle->value.ref));
  }

  // The module may keep a list, so this one is not on the stack. Of a dict, only the values travel.
  TabiError* push_items(iree_vm_list_t* list, Slot slot, const TabiValue& cell, const Path& path,
                        Depth depth) {
    const size_t step = cell.kind == TABI_DICT ? 2 : 1;
    const size_t size = cell.as.list->size / step;
    IreeOwner<iree_vm_list_t, iree_vm_list_release> items;
    TabiError* error = error_of(iree_vm_list_create(iree_vm_make_undefined_type_def(), size,
                                                    iree_allocator_system(), items.out()));
    for (size_t i = 0; error == nullptr && i < size; ++i) {
      const Trail trail = step_into(path, slot, i);
      error = push(items.get(), inner_slot(slot, i), cell.as.list->items[(step * i) + step - 1],
                   {path.label, &trail}, depth.inner());
    }
    return error != nullptr ? error : push(list, iree_vm_list_move_ref(items.leak()));
  }

  TabiError* push_tensor(iree_vm_list_t* list, Slot slot, const TabiValue& cell, const Path& path) {
    const DLTensor& t = *cell.as.tensor;
    const bool on_host = host_can_read(t.device);
    if (const IreeTensor* own = IreeTensor::in(cell)) {
      const bool here = runtime_of(*own).device.get() == runtime_.device.get();
      // IREE knows nothing of a flag that `Tensor::read_only` has added.
      const bool shielded = (cell.flags & TABI_READ_ONLY) != 0 && is_writable(own->object);
      if (!on_host || (here && !shielded && function_.staging != Staging::always)) {
        return push(list, iree_hal_buffer_view_retain_ref(own->object));
      }
    }
    if (!on_host || !is_row_major(t) || is_padded(cell)) {
      return refuse_at(
          on_host ? ErrorCode::layout : ErrorCode::device, path,
          Text() << "must be one of IREE's, or packed and row-major in host memory, found "
                 << Summary{cell});
    }
    const bool writable = slot->options.writable;
    IreeBuffer buffer;
    const bool imported =
        function_.staging != Staging::always && import_buffer(buffer, runtime_, cell, writable);
    if (!imported) {
      if (TabiError* error = check_staging(t, path)) return error;
      if (TabiError* error = upload(buffer, runtime_, t)) return error;
    }
    IreeView view;
    if (TabiError* error = make_view(view, buffer.get(), t)) return error;
    if (imported ? !owns_data(cell) : writable) {
      auto* loan = arena_.take<Loan>();
      if (loan == nullptr) return no_memory();
      iree_hal_buffer_view_retain(view.get());
      *loan = {view.get(), &cell, !imported, std::exchange(loans_, loan)};
    }
    return push(list, iree_hal_buffer_view_move_ref(view.leak()));
  }

  TabiError* check_staging(const DLTensor& t, const Path& path) const {
    if (function_.staging != Staging::never || element_count(t) == 0) return nullptr;
    Text cause;
    cause << "must be usable without a copy, because of Staging::never, found ";
    if (const u64 excess = misalignment(t, IREE_HAL_HEAP_BUFFER_ALIGNMENT); excess != 0) {
      cause << "its data " << excess << " past a multiple of " << IREE_HAL_HEAP_BUFFER_ALIGNMENT
            << " bytes";
    } else {
      cause << "a device that does not import host memory";
    }
    return refuse_at(ErrorCode::layout, path, cause);
  }

  // The caller's buffer if it is on offer and can be imported, and otherwise a new one.
  TabiError* push_storage(iree_vm_list_t* list, const IreeStorage& storage, Slot results,
                          const Path& path) {
    const TabiValue& offer = results_[storage.result];
    const bool offered = is_on_offer(offer) && host_can_read(offer.as.tensor->device);
    i64 shape[max_rank];
    DLTensor like{};
    if (offered) {
      like = *offer.as.tensor;
    } else if (!fixed_shape(results[storage.result], shape, like)) {
      return refuse_at(
          ErrorCode::arity, path,
          Text() << "needs a row-major host buffer that overlaps nothing else in the call, because "
                    "the function writes to one, and the size of "
                 << results[storage.result] << " is not fixed");
    }
    IreeBuffer buffer;
    if (!offered ||
        !import_buffer(buffer, runtime_, pointer_cell(TABI_TENSOR, 0, offer.as.tensor), true)) {
      if (TabiError* error = offered ? check_staging(like, path) : nullptr) return error;
      if (TabiError* error = allocate_buffer(buffer, runtime_, byte_count(like, 0))) return error;
    }
    if (storage.raw) return push(list, iree_hal_buffer_move_ref(buffer.leak()));
    IreeView view;
    if (TabiError* error = make_view(view, buffer.get(), like)) return error;
    return push(list, iree_hal_buffer_view_move_ref(view.leak()));
  }

  static bool fixed_shape(Slot slot, i64* shape, DLTensor& like) {
    if (slot->kind != Kind::array || slot->any_rank || slot.choice_count() != 1) return false;
    for (u32 i = 0; i < slot.size(); ++i)
      shape[i] = slot.axis(i).is_static() ? slot.axis(i).constant : -1;
    like = blank_tensor(cpu(), slot.choice(0), {shape, slot.size()});
    return shape_defect(like) == Defect::none;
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
      return read_view(view, is_record(slot->kind) ? inner_slot(slot, 0) : slot, out);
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
    if (TabiError* error = check_not_lent(iree_hal_buffer_deref(item.ref))) return error;
    auto* handle = new IreeHandle(item.ref, function_.runtime);
    handle->handle = {handle->value.type.c_str(), item.ref.ptr};
    set_pointer(out, TABI_HANDLE, TABI_COUNTED, &handle->handle);
    return nullptr;
  }

  TabiError* read_view(iree_hal_buffer_view_t* view, Slot slot, TabiValue& out) {
    TabiValue made;
    if (TabiError* error = wrap_view(made, view, slot->dtype, function_.runtime.get()))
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
      out.kind = TABI_TENSOR;
      return nullptr;
    }
    result.leak_to(out);
    if (in_offer) return detach(out, offer, context_);
    return loans_ != nullptr ? aliases_.separate(out, owns_data) : nullptr;
  }

  const IreeFunction& function_;
  const IreeRuntime& runtime_;
  const TabiContext* context_;
  std::span<const TabiValue> args_;
  TabiValue* results_;
  const Loan* loans_ = nullptr;
  Arena arena_;
  Aliases aliases_{args_, context_, arena_};
};

inline TabiError* IreeFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                     TabiValue* results) const {
  return IreeInvocation(*this, context, args, results).run();
}

}  // namespace detail
}  // namespace tabi::inline v2
