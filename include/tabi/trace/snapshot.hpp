// Copies of a call's values that share nothing with it: tensors are row-major and on the host.
#pragma once

#include <cstring>
#include <string_view>

#include "tabi/core/copy.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/impl/convert/cast.hpp"
#include "tabi/trace/format.hpp"
#include "tabi/trace/walk.hpp"

namespace tabi::inline v3::detail {

// Of a row-major host tensor.
inline std::string_view bytes_of(const DLTensor& t) {
  return {static_cast<const char*>(address_of(t)), static_cast<size_t>(byte_count(t, 0))};
}

// The whole span that the strides reach, as bytes, because an allocator need not gather. `t` then
// describes the copy.
inline TabiError* download_span(const Context& context, DLTensor& t, u32 flags, Cell& bytes) {
  DLTensor wide = t;
  wide.dtype.bits = static_cast<u8>(bits_per_element(t.dtype, flags));
  const Footprint span = footprint_of(wide);
  const auto size = static_cast<i64>(span.end - span.begin);
  const u64 lead = reinterpret_cast<std::uintptr_t>(address_of(t)) - span.begin;
  DLTensor flat = blank_tensor(t.device, dtype_of<u8>, {&size, 1});
  if (TabiError* error = allocate(bytes, {}, blank_tensor(cpu(), flat.dtype, {&size, 1}), 1)) {
    return error;
  }
  flat.data = t.data;
  flat.byte_offset = t.byte_offset - lead;
  i64 dims[2];
  const DLTensor& host = *bytes.raw().as.tensor;
  t.device = cpu();
  t.data = host.data;
  t.byte_offset = lead;
  DLTensor from;
  set_canonical(from, flat, dims);
  return copy_tensor(context, from, host);
}

// `out` is the caller's to release, also after an error.
inline TabiError* copy_to_host(const Context& context, const TabiValue& from, TabiValue& out) {
  DLTensor t = *from.as.tensor;
  const DLTensor like = blank_tensor(cpu(), t.dtype, {t.shape, static_cast<size_t>(t.ndim)});
  if (TabiError* error = new_host_tensor(out, like)) return error;
  if (element_count(t) == 0) return nullptr;
  Cell bytes;
  if (!host_can_read(t.device)) {
    if (is_row_major(t) && !is_packed(t.dtype)) return copy_tensor(context, t, *out.as.tensor);
    if (TabiError* error = download_span(context, t, from.flags, bytes)) return error;
  }
  cast(t, from.flags, *out.as.tensor, false);
  return nullptr;
}

// What a handle refers to cannot be saved. This stands for it, under a type name that no slot has.
constexpr std::string_view unsaved_prefix() { return "unsaved "; }

inline bool new_unsaved_handle(TabiValue& cell, std::string_view type) {
  const std::string_view prefix = unsaved_prefix();
  auto* made = new_object<TabiHandleObject>(prefix.size() + type.size() + 1, free_object);
  if (made == nullptr) return false;
  char* name = bytes_behind<char>(made);
  char* rest = name + prefix.copy(name, prefix.size());
  rest[type.copy(rest, type.size())] = '\0';
  made->handle = {name, made};
  set_pointer(cell, TABI_HANDLE, TABI_COUNTED, &made->handle);
  return true;
}

inline std::string_view unsaved_type(const TabiValue& handle) {
  std::string_view type = handle.as.handle->type;
  if (type.starts_with(unsaved_prefix())) type.remove_prefix(unsaved_prefix().size());
  return type;
}

class Snapshot {
 public:
  TabiError* take(const Context& context, const Location& root, const TabiValue& values) {
    // One list can be in a tree many times over, so this stops at what no header could hold.
    size_t least_header = 0;
    const auto copy = [&](const Location& at, const TabiValue& from, TabiValue& to) -> TabiError* {
      least_header += from.kind == TABI_TENSOR ? 100 : 2;
      if (least_header > max_header_bytes) return refuse_long_header();
      if (from.kind == TABI_HANDLE && !new_unsaved_handle(to, unsaved_type(from))) {
        return no_memory();
      }
      if (from.kind != TABI_TENSOR) return nullptr;
      if (!remember(from)) return no_memory();
      return located(at, copy_to_host(context, from, to));
    };
    return map_tree(root, values, tree_, copy);
  }

  // The tree again, with a new copy of each tensor that has changed since `take`. Those that had no
  // owner must still be there.
  TabiError* retake(const Context& context, const Location& root, Cell& out) const {
    const TabiValue* next = live().data();
    const auto copy = [&](const Location& at, const TabiValue& old, TabiValue& to) -> TabiError* {
      if (old.kind != TABI_TENSOR) return nullptr;
      if (TabiError* error = copy_to_host(context, *next++, to)) return located(at, error);
      if (bytes_of(*to.as.tensor) == bytes_of(*old.as.tensor)) release(std::exchange(to, {}));
      return nullptr;
    };
    return map_tree(root, tree_.raw(), out, copy);
  }

  const Cell& tree() const { return tree_; }
  // The tensors that were copied, in order.
  std::span<const TabiValue> live() const {
    if (live_.raw().kind != TABI_LIST) return {};
    return {live_.raw().as.list->items, live_.raw().as.list->size};
  }

 private:
  bool remember(const TabiValue& tensor) {
    if (!unshare(live_, TABI_LIST, live().size() + 1)) return false;
    TabiList& list = *live_.raw().as.list;
    list.items[list.size++] = Cell::share(tensor).leak();
    return true;
  }

  static TabiError* located(const Location& at, TabiError* cause) {
    if (cause == nullptr) return nullptr;
    const Ref<TabiError> held(cause);
    return refuse_at(static_cast<ErrorCode>(cause->code), at, Text() << message_of(*cause));
  }

  Cell tree_;
  Cell live_;
};

}  // namespace tabi::inline v3::detail
