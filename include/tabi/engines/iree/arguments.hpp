// The arguments of one call, as items of the VM's lists.
#pragma once

#include <map>
#include <string_view>
#include <utility>

#include "tabi/engines/iree/buffers.hpp"
#include "tabi/engines/iree/function.hpp"
#include "tabi/engines/iree/values.hpp"

namespace tabi::inline v3::detail {

class IreeArguments {
 public:
  IreeArguments(const IreeFunction& function, Arena& arena)
      : function_(function), runtime_(function.runtime->value), arena_(arena) {}
  IreeArguments(const IreeArguments&) = delete;
  IreeArguments& operator=(const IreeArguments&) = delete;
  ~IreeArguments() {
    for (const Loan* loan = loans_; loan != nullptr; loan = loan->next)
      iree_hal_buffer_view_release(loan->view);
  }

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

  // The caller's buffer if it is on offer and can be imported, and otherwise a new one.
  TabiError* push_storage(iree_vm_list_t* list, const IreeStorage& storage, Slot results,
                          const TabiValue& offer, const Path& path) {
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
    if (TabiError* error = check_packing(like.dtype, path)) return error;
    IreeBuffer buffer;
    // Nothing says that the module has read an argument before it writes this result.
    const bool is_staged = offer.flags == TABI_IN_PLACE && !function_.shares();
    if (!offered || is_staged || !function_.imports() ||
        !import_buffer(buffer, runtime_, pointer_cell(TABI_TENSOR, 0, offer.as.tensor), true)) {
      if (TabiError* error = offered ? check_staging(like, path) : nullptr) return error;
      if (TabiError* error = allocate_buffer(buffer, runtime_, byte_count(like, 0))) return error;
    }
    if (storage.raw) return push(list, iree_hal_buffer_move_ref(buffer.leak()));
    IreeView view;
    if (TabiError* error = make_view(view, buffer.get(), like)) return error;
    return push(list, iree_hal_buffer_view_move_ref(view.leak()));
  }

  // Whether a result may lie in memory that has no owner.
  bool has_borrowed() const { return has_borrowed_; }

  // For a result that is a bare buffer, which nothing could copy.
  TabiError* check_not_lent(iree_hal_buffer_t* buffer) {
    if (buffer == nullptr || !has_borrowed_) return nullptr;
    if (borrowed_.empty()) {
      for (const Loan* loan = loans_; loan != nullptr; loan = loan->next) {
        if (loan->kind == Loan::Kind::borrowed)
          borrowed_.emplace(iree_hal_buffer_view_buffer(loan->view), loan->tensor);
      }
    }
    const auto found = borrowed_.find(iree_hal_buffer_allocated_buffer(buffer));
    return found != borrowed_.end() ? refuse_kept(*found->second) : nullptr;
  }

  // After the call, once its lists are gone.
  TabiError* settle() const {
    for (const Loan* loan = loans_; loan != nullptr; loan = loan->next) {
      if (TabiError* error = settle(*loan)) return error;
    }
    return nullptr;
  }

 private:
  // A view of an argument that needs a look after the call.
  struct Loan {
    enum class Kind : u8 {
      borrowed,  // memory without an owner, which the function must not keep
      staged,    // a copy of a Writable argument
      written,   // a Writable view of IREE's own
    };

    iree_hal_buffer_view_t* view;
    const DLTensor* tensor;
    Kind kind;
    const Loan* next;
  };

  bool lend(iree_hal_buffer_view_t* view, const DLTensor& t, Loan::Kind kind) {
    auto* loan = arena_.take<Loan>();
    if (loan == nullptr) return false;
    iree_hal_buffer_view_retain(view);
    *loan = {view, &t, kind, std::exchange(loans_, loan)};
    has_borrowed_ = has_borrowed_ || kind == Loan::Kind::borrowed;
    return true;
  }

  TabiError* settle(const Loan& loan) const {
    iree_hal_buffer_t* buffer = iree_hal_buffer_view_buffer(loan.view);
    if (loan.kind == Loan::Kind::staged) return download(runtime_, buffer, *loan.tensor);
    if (loan.kind == Loan::Kind::written) return show_to_host(buffer);
    // A view starts with its count.
    auto* count = reinterpret_cast<iree_atomic_ref_count_t*>(loan.view);
    return iree_atomic_ref_count_load(count) == 1 ? nullptr : refuse_kept(*loan.tensor);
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
    const bool writable = slot->options.writable;
    const bool in_place = function_.shares() || (writable && function_.staging != Staging::always);
    if (const IreeTensor* own = IreeTensor::in(cell)) {
      if (!on_host) {
        return writable || in_place ? push(list, iree_hal_buffer_view_retain_ref(own->object))
                                    : push_copy(list, *own);
      }
      const bool here = runtime_of(*own).device.get() == runtime_.device.get();
      // IREE knows nothing of a flag that `Tensor::read_only` has added.
      const bool shielded = (cell.flags & TABI_READ_ONLY) != 0 && is_writable(own->object);
      if (here && in_place && !shielded) return push_mapped(list, *own, writable);
      if (here && !in_place && !writable) return push_copy(list, *own);
    }
    if (!on_host || !is_row_major(t) || is_padded(cell)) {
      return refuse_at(
          on_host ? ErrorCode::layout : ErrorCode::device, path,
          Text() << "must be one of IREE's, or packed and row-major in host memory, found "
                 << Summary{cell});
    }
    if (TabiError* error = check_packing(t.dtype, path)) return error;
    IreeBuffer buffer;
    const bool imported =
        in_place && function_.imports() && import_buffer(buffer, runtime_, cell, writable);
    if (!imported) {
      if (TabiError* error = check_staging(t, path)) return error;
      if (TabiError* error = upload(buffer, runtime_, t)) return error;
    }
    IreeView view;
    if (TabiError* error = make_view(view, buffer.get(), t)) return error;
    if ((imported ? !owns_data(cell) : writable) &&
        !lend(view.get(), t, imported ? Loan::Kind::borrowed : Loan::Kind::staged)) {
      return no_memory();
    }
    return push(list, iree_hal_buffer_view_move_ref(view.leak()));
  }

  // A view that the host may have written to, and may read again.
  TabiError* push_mapped(iree_vm_list_t* list, const IreeTensor& own, bool writable) {
    if (TabiError* error = show_to_device(iree_hal_buffer_view_buffer(own.object))) return error;
    if (writable && !lend(own.object, own.head.tensor, Loan::Kind::written)) return no_memory();
    return push(list, iree_hal_buffer_view_retain_ref(own.object));
  }

  TabiError* push_copy(iree_vm_list_t* list, const IreeTensor& own) const {
    IreeView view;
    if (TabiError* error = copy_view(view, runtime_, own)) return error;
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

  static bool fixed_shape(Slot slot, i64* shape, DLTensor& like) {
    if (slot->kind != Kind::array || slot->any_rank || slot.choice_count() != 1) return false;
    for (u32 i = 0; i < slot.size(); ++i)
      shape[i] = slot.axis(i).is_static() ? slot.axis(i).constant : -1;
    like = blank_tensor(cpu(), slot.choice(0), {shape, slot.size()});
    return shape_defect(like) == Defect::none;
  }

  const IreeFunction& function_;
  const IreeRuntime& runtime_;
  Arena& arena_;
  const Loan* loans_ = nullptr;
  bool has_borrowed_ = false;
  std::map<const iree_hal_buffer_t*, const DLTensor*> borrowed_;  // filled once a result asks
};

}  // namespace tabi::inline v3::detail
