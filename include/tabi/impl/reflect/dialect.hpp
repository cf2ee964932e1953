#pragma once

#include <string>

#include "tabi/impl/signature/rewrite.hpp"
#include "tabi/reflect/dialect.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3 {

namespace detail {

// What of the slot itself IREE's reflection has no weaker form for; null if nothing.
inline const char* beyond_iree(Slot slot) {
  if (slot->optional) return "an optional value";
  if (slot->kind == Kind::string) return "a string";
  if (slot->kind == Kind::handle) return "a handle";
  if (slot->kind == Kind::dict_of) return "a dict of any keys";
  if (slot->kind == Kind::dtype) return "an element type";
  if (slot->kind == Kind::either) return "a choice of types";
  if (slot->kind != Kind::array) return nullptr;
  if (slot->options.writable) return "an array that the callee writes";
  if (slot.choice_count() != 1) return "a choice of element types";
  return is_scalar(slot.choice(0)) ? nullptr : "this element type";
}

inline TabiError* weaken_for_iree(Builder& copy, Slot slot, const std::string& path) {
  if (const char* what = beyond_iree(slot)) {
    return fail(
        ErrorCode::unsupported,
        Text() << path << ": IREE's reflection cannot describe " << what << "; got " << slot, path);
  }
  Node& node = copy.nodes[slot.index()];
  if (slot->kind == Kind::array) node.dtype = slot.choice(0);
  if (node.dtype.code == kDLUInt) node.dtype.code = kDLInt;
  node.variable = no_symbol;
  node.options = {};
  node.owned = false;
  node.strides = node.values = {};
  node.default_value = no_default;
  for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
    // IREE names arguments and dict values only.
    if (slot->kind != Kind::args && !is_keyed(slot->kind)) {
      copy.nodes[slot->items.first + i].named = false;
    }
    const std::string inner = take_string(Text() << path << PathStep{slot, i});
    if (TabiError* error = weaken_for_iree(copy, slot[i], inner)) return error;
  }
  return nullptr;
}

}  // namespace detail

TABI_COLD_API Result<std::string> to_json(const Signature& signature, Dialect dialect) {
  using namespace detail;
  if (dialect == Dialect::tabi) return to_json(signature);
  const Table& table = table_of(signature);
  Builder copy = copy_of(table);
  forget_dim_names(copy);
  copy.doc = {};
  if (TabiError* error = weaken_for_iree(copy, args_of(table), "args")) return Failure{error};
  if (TabiError* error = weaken_for_iree(copy, results_of(table), "results")) return Failure{error};
  return to_json(Signature({}, std::move(copy)));
}

}  // namespace tabi::inline v3
