// Arguments for a callee that has no signature.
#pragma once

#include <span>

#include "tabi/check/path.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/value.hpp"
#include "tabi/dynamic/keyword_args.hpp"

namespace tabi::inline v3::detail {

// For a callee whose integers are all i64.
inline TabiError* check_signed(const TabiValue& cell, const Path& path) {
  if (cell.kind != TABI_UINT || cell.as.integer >= 0) return nullptr;
  Text cause;
  describe_range(cause, dtype_of<i64>);
  return refuse_at(ErrorCode::range, Text() << path, cause << ", found " << cell.as.uinteger);
}

// A dict becomes the list of its values, which are in the order of its keys. `out` is `in` itself
// if there is no dict in it.
TABI_OUTLINE TabiError* pack_unreflected(const TabiValue& in, TabiValue& out, Arena& arena,
                                         const Path& path, Depth depth = Walk()) {
  out = in;
  if (TabiError* error = check_signed(in, path)) return error;
  if (!is_container(in)) return nullptr;
  if (!depth.admits(in.as.list->size))
    return refuse_at(ErrorCode::limit, Text() << path, Text() << TooDeep{});
  const bool keyed = in.kind == TABI_DICT;
  const size_t size = in.as.list->size / (keyed ? 2 : 1);
  TabiValue made;
  TabiValue* cells = arena.container(made, TABI_LIST, 0, size);
  if (cells == nullptr) return no_memory();
  bool changed = keyed;
  for (size_t i = 0; i < size; ++i) {
    const TabiValue* item = in.as.list->items + (keyed ? (2 * i) + 1 : i);
    const Trail trail{path.trail, {{}, i}, keyed ? item - 1 : nullptr};
    if (TabiError* error =
            pack_unreflected(*item, cells[i], arena, {path.label, &trail}, depth.inner())) {
      return error;
    }
    changed = changed || (is_container(*item) && cells[i].as.list != item->as.list);
  }
  if (changed) out = made;
  return nullptr;
}

inline TabiError* pack_unreflected(std::span<const Value> args, const KeywordArgs& keywords,
                                   TabiValue& out, Arena& arena) {
  if (!keywords.empty()) {
    return refuse_at(ErrorCode::arity, Text() << "args",
                     Text() << "a function without reflection takes no keywords, found "
                            << Quoted{keywords.name(0)});
  }
  TabiValue* cells = arena.container(out, TABI_LIST, 0, args.size());
  if (cells == nullptr) return no_memory();
  for (size_t i = 0; i < args.size(); ++i) {
    const Trail trail{nullptr, {{}, i}, nullptr};
    if (TabiError* error =
            pack_unreflected(Access::cell(args[i]).raw(), cells[i], arena, {"args", &trail})) {
      return error;
    }
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
