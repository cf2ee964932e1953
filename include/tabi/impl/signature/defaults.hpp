// Giving a signature's argument a default, from a cell.
#pragma once

#include <charconv>

#include "tabi/core/cell.hpp"
#include "tabi/core/numerals.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {

// For an f32: the double with the fewest digits that rounds to it, so that 1e-6F shows as 1e-06.
TABI_SMALL inline f64 shortest_for_f32(f64 number) {
  if (!(number > -1e38 && number < 1e38)) return number;
  const auto narrow = static_cast<f32>(number);
  char digits[32];
  const f64 shortest =
      real_number({digits, std::to_chars(digits, digits + sizeof digits, narrow).ptr});
  return static_cast<f32>(shortest) == narrow ? shortest : number;
}

// `node` is its slot, or null if that is not known. False if it holds what no literal can.
TABI_SMALL inline bool set_literal(Builder& out, u32 at, const TabiValue& cell, const Node* node) {
  Literal made{cell.kind, {}, cell.kind != TABI_NULL && !has_record(cell) ? cell.as.integer : 0};
  if (cell.kind == TABI_FLOAT && node != nullptr && node->dtype == dtype_of<f32>) {
    made.bits = __builtin_bit_cast(i64, shortest_for_f32(cell.as.real));
  }
  if (cell.kind == TABI_STRING) made.items = out.add_text(string_in(cell));
  if (cell.kind == TABI_LIST) made.items = out.literals.extend(cell.as.list->size);
  out.literals[at] = made;
  for (u32 i = 0; cell.kind == TABI_LIST && i < made.items.count; ++i) {
    if (!set_literal(out, made.items.first + i, cell.as.list->items[i], out.item_of(node, i)))
      return false;
  }
  return cell.kind <= TABI_STRING || cell.kind == TABI_LIST;
}

// Whether a declared argument, when a call leaves it out, stands for the default of the callee's.
inline bool takes_default(Slot declared, Slot own) {
  return declared->optional && !declared.has_default() && own.has_default() &&
         own.default_cell().kind != TABI_NULL;
}

TABI_SMALL inline TabiError* add_default(Builder& out, u32 argument, const TabiValue& cell) {
  Node& node = out.nodes[out.nodes[Builder::args_node].items.first + argument];
  const u32 at = out.literals.extend(1).first;
  node.default_value = static_cast<i32>(at);
  if (set_literal(out, at, cell, &node)) return nullptr;
  return fail(ErrorCode::unsupported,
              Text() << "the default of " << Quoted{out.table().string(node.name)}
                     << " must hold no array, handle or dict, found " << Summary{cell});
}

}  // namespace tabi::inline v3::detail
