// From cells to Values.
#pragma once

#include "tabi/check/rule.hpp"
#include "tabi/core/value.hpp"

namespace tabi::inline v3::detail {

TABI_INLINE void share(const TabiValue& from, TabiValue& to) {
  retain(from);
  to = {from.kind, from.flags & ~u32{TABI_IN_PLACE}, from.as};
}

// Shares tensors, handles and the containers that can change. The other containers become ones that
// can, and what is borrowed is copied, though never a tensor's data. `to` is the caller's to
// release, also after an error. Each borrowed tensor keeps `source` alive, unless that is null.
TABI_OUTLINE TabiError* own(const TabiValue& from, TabiValue& to, TabiObject* source = nullptr,
                            Depth depth = Walk()) {
  if (!is_well_formed(from)) {
    return fail(ErrorCode::malformed, Text()
                                          << "expected a well-formed value, got " << Summary{from});
  }
  if (!has_record(from) || (is_counted(from) && (!is_container(from) || can_change(from)))) {
    return share(from, to), nullptr;
  }
  if (from.kind == TABI_STRING) return new_string(to, string_in(from)) ? nullptr : no_memory();
  if (from.kind == TABI_TENSOR) {
    if (source != nullptr) tabi_retain(source);
    return new_tensor(to, *from.as.tensor,
                      (from.flags & (TABI_READ_ONLY | TABI_PADDED)) | TABI_UNOWNED, source,
                      source != nullptr ? release_object : nullptr);
  }
  if (!depth.admits(from.as.list->size))
    return fail(ErrorCode::limit, Text() << "a value " << TooDeep{});
  const TabiList& list = *from.as.list;
  if (!new_shared_container(to, from.kind, list.size)) return no_memory();
  for (size_t i = 0; i < list.size; ++i) {
    if (from.kind == TABI_DICT && i % 2 == 0 && !is_next_key(list, i)) {
      return fail(
          ErrorCode::malformed,
          Text() << "expected a dict whose keys are strings, each once, got " << Summary{from});
    }
    if (TabiError* error = own(list.items[i], to.as.list->items[i], source, depth.inner()))
      return error;
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
