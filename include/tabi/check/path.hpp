// Where in a call a value is, and the form of every refusal: "path: cause; expected slot, got
// value".
#pragma once

#include "tabi/core/cell.hpp"
#include "tabi/core/error.hpp"
#include "tabi/signature/brief.hpp"

namespace tabi::inline v3::detail {

enum class Role : u8 {
  argument,
  result,  // must outlive the call
  output,  // a buffer for a result: arrays must be writable, and other leaves are not looked at
  item,    // part of no call yet, so its names bind nothing
  unconverted,  // an argument; of a tensor marked `to_be_converted`, only the shape counts
};

// A flag that never crosses the ABI.
enum : u32 { to_be_converted = 1U << 31U };

// One tree of values in a call.
struct Side {
  const char* label;  // where its paths start
  Role role;
  Slot slot;
  const TabiValue* cell;
  bool has_data = true;  // false if its tensors only describe those of a call to come
};

// An array of cells, seen as one list.
class Cells {
 public:
  Cells(const TabiValue* cells, size_t count)
      : list_{const_cast<TabiValue*>(cells), count},
        cell_(pointer_cell(TABI_LIST, TABI_DESTINATION, &list_)) {}
  Cells(const Cells&) = delete;
  Cells& operator=(const Cells&) = delete;
  ~Cells() = default;

  const TabiValue& cell() const { return cell_; }
  const TabiValue* data() const { return list_.items; }
  size_t size() const { return list_.size; }

 private:
  TabiList list_;
  TabiValue cell_;
};

// A place in a call. Checks note only this, and the path is worked out if one fails.
struct Origin {
  const TabiValue* cell;
  const Node* node;
  u32 axis;  // of the slot
  bool is_stride = false;
};

// The way down to a value, as a chain through the stack.
struct Trail {
  const Trail* outer;
  PathStep step;
  const TabiValue* key;  // in a dict of any keys
};

TABI_COLD void print(Text& out, const Trail* trail) {
  if (trail == nullptr) return;
  print(out, trail->outer);
  if (trail->key != nullptr) {
    out << '[' << Quoted{string_in(*trail->key)} << ']';
  } else {
    out << trail->step;
  }
}

struct Path {
  const char* label;
  const Trail* trail;
};

TABI_COLD void print(Text& out, Path path) { out << path.label << path.trail; }

// Gives the target's slot, or one with no node if it is not there. A target with no node is known
// by its cell. It tries each alternative of an Either, so it takes nothing for granted.
TABI_COLD Slot print_path(Text& out, const Side& side, Slot slot, const TabiValue& cell,
                          const Origin& target, const Trail* trail = nullptr) {
  if (&cell == target.cell && (target.node == nullptr || slot.node == target.node)) {
    out << Path{side.label, trail};
    return slot;
  }
  Slot found{};
  for (u32 i = 0; slot->kind == Kind::either && found.node == nullptr && i < slot.size(); ++i) {
    found = print_path(out, side, slot[i], cell, target, trail);
  }
  if (!has_items(slot->kind) || !is_container(cell) || !is_well_formed(cell)) return found;
  const size_t step = cell.kind == TABI_DICT ? 2 : 1;
  for (size_t i = step - 1; found.node == nullptr && i < cell.as.list->size; i += step) {
    const TabiValue* item = cell.as.list->items + i;
    if (is_record(slot->kind) && i >= slot.size()) break;
    if (step == 2 && (item[-1].kind != TABI_STRING || !is_well_formed(item[-1]))) break;
    const Trail inner{trail, {slot, i}, step == 2 ? item - 1 : nullptr};
    found = print_path(out, side, slot.item(i), *item, target, &inner);
  }
  return found;
}

// The same way down to a node, with no values to go by. It takes the first item of a list.
TABI_COLD void print_steps(Text& out, Slot slot, const Node* target) {
  for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
    if (!any_slot(slot[i], [target](Slot each) { return each.node == target; })) continue;
    print_steps(out << PathStep{slot, i}, slot[i], target);
    return;
  }
}

TABI_COLD TabiError* refuse_at(ErrorCode code, const Text& path, const Text& cause) {
  if (!path.complete() || !cause.complete()) return no_memory();
  return fail(code, Text() << path.view() << ": " << cause.view(), path.view());
}

TABI_COLD TabiError* refuse_value(ErrorCode code, const Text& path, const Text& cause, Slot slot,
                                  const TabiValue& cell) {
  Text rest;
  rest << cause.view() << "; expected " << Brief{slot};
  if (slot->kind != Kind::args && slot->kind != Kind::results && slot->kind != Kind::kwargs) {
    rest << ", got " << Summary{cell};
  }
  return cause.complete() ? refuse_at(code, path, rest) : no_memory();
}

TABI_COLD void describe_range(Text& out, DType dtype) {
  if (is_integer(dtype)) {
    out << "must be " << lowest_of(dtype) << " to " << highest_of(dtype);
  } else if (dtype.code == kDLBool) {
    out << "must be 0 or 1";
  } else {
    out << "must not overflow " << DTypeText{dtype};
  }
}

}  // namespace tabi::inline v3::detail
