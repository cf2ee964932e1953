// From an operator's inputs to the arguments of its function. An array may be copied to another
// layout, and is never cast.
#pragma once

#include <algorithm>
#include <utility>

#include "tabi/core/overlap.hpp"
#include "tabi/hosts/operator.hpp"
#include "tabi/impl/call/result_shape.hpp"
#include "tabi/impl/convert/bools.hpp"

namespace tabi::inline v3::detail {

// An Arena that throws when memory runs out, for a host's reading of its inputs.
struct HostArena : Arena {
  template <class T>
  T* make(size_t count = 1) {
    return present(take<T>(count));
  }
  // Makes `cell` a list, and gives its items.
  TabiValue* list(TabiValue& cell, size_t size) {
    return present(container(cell, TABI_LIST, 0, size));
  }

 private:
  template <class T>
  static T* present(T* room) {
    if (room == nullptr) raise(no_memory());
    return room;
  }
};

// Calls `visit(operand, cell)` on each value of the inputs: an input, or an item of a list.
template <class Cell, class Visit>
void each_value(const HostOp& op, Cell* inputs, const Visit& visit) {
  for (const Operand& operand : op.inputs()) {
    Cell& cell = *inputs++;
    if (cell.kind != TABI_LIST) visit(operand, cell);
    for (size_t i = 0; cell.kind == TABI_LIST && i < cell.as.list->size; ++i)
      visit(operand, cell.as.list->items[i]);
  }
}

class HostArguments {
 public:
  // `plan` is the operator's own, or one for a looser signature with the same nodes. Without
  // `has_data` the arrays only describe those of a call to come.
  HostArguments(const HostOp& op, const Plan& plan, Arena& arena, bool has_data = true)
      : op_(op), plan_(plan), arena_(arena), has_data_(has_data) {}

  // Puts the arguments together. `inputs` has a cell for each: null, a value or a list of values.
  TABI_INLINE TabiError* read(const TabiContext* context, TabiValue* inputs) {
    first_ = inputs;
    if (has_data_) {
      if (TabiError* error = op_.takes_bools() ? mend_bools(inputs) : nullptr) return error;
      if (TabiError* error = op_.reads_and_writes() ? separate(context, inputs) : nullptr)
        return error;
      if (TabiError* error = op_.reads_apart() ? copy_disjoint(context, inputs) : nullptr)
        return error;
    }
    const Slot root = args_of(plan_.table());
    if (!op_.is_flat()) return gather(root, inputs, whole, cell_);
    list_ = {inputs, root.size()};
    return set_pointer(cell_, TABI_LIST, 0, &list_), nullptr;
  }

  // After `read`. It copies each array whose layout does not fit.
  TABI_INLINE TabiError* check(const TabiContext* context) {
    values_ = arena_.take<i64>(plan_.table().sizes.symbols);
    if (values_ == nullptr) return no_memory();
    const Side side{"args", Role::argument, args_of(plan_.table()), &cell_, has_data_};
    Solution solution{values_};
    const Table& table = plan_.table();
    if ((table.overload_count == 0 ||
         first_overload(table, context, cell_, has_data_) != nullptr) &&
        check_sides({&side, 1}, context, &solution, Refusal::decline) == nullptr) [[likely]] {
      return nullptr;
    }
    if (TabiError* error = convert(side, context)) return error;
    return check_sides({&side, 1}, context, &solution);
  }

  const TabiValue* cells() const { return cell_.as.list->items; }
  // What they bind, by symbol. Null before `check`.
  const i64* values() const { return values_; }

 private:
  enum : size_t { whole = ~size_t{0} };

  // `item` says which of each list's values to take.
  TabiError* gather(Slot slot, const TabiValue* inputs, size_t item, TabiValue& out) {
    out = {};
    const u32 count = op_.operand_count(slot);
    if (count == 1 && (!has_items(slot->kind) || operand_at(inputs).is_whole(slot))) {
      out = item == whole ? *inputs : inputs->as.list->items[item];
      return nullptr;
    }
    const auto is_absent = [inputs](u32 i) { return inputs[i].kind == TABI_NULL; };
    if (slot->kind == Kind::null || (slot->optional && for_all(count, is_absent))) return nullptr;

    const bool is_list = slot->kind == Kind::list_of;
    if (TabiError* error = is_list ? compare_lengths(inputs, count) : nullptr) return error;
    const size_t size = is_list ? inputs->as.list->size : slot.size();
    TabiValue* items = arena_.container(out, TABI_LIST, 0, size);
    if (items == nullptr) return no_memory();
    for (size_t i = 0; i < size; ++i) {
      if (TabiError* error = gather(slot.item(i), inputs, is_list ? i : item, items[i]))
        return error;
      if (!is_list) inputs += op_.operand_count(slot[i]);
    }
    return nullptr;
  }

  const Operand& operand_at(const TabiValue* input) const {
    return op_.inputs()[static_cast<size_t>(input - first_)];
  }

  TabiError* compare_lengths(const TabiValue* lists, u32 count) const {
    for (const TabiValue* each = lists; each != lists + count; ++each) {
      if (each->kind == TABI_LIST && each->as.list->size == lists->as.list->size) continue;
      Text cause;
      cause << "must be a list";
      if (each != lists)
        cause << " of " << Count{lists->as.list->size, "item"} << ", as "
              << Escaped{operand_at(lists).name} << " is";
      return refuse_at(ErrorCode::arity, Text() << Escaped{operand_at(each).name},
                       cause << ", found " << Summary{*each});
    }
    return nullptr;
  }

  TABI_OUTLINE TabiError* mend_bools(TabiValue* inputs) {
    TabiError* error = nullptr;
    each_value(op_, inputs, [&](const Operand& operand, TabiValue& cell) {
      if (cell.kind != TABI_TENSOR || cell.as.tensor->dtype.code != kDLBool || error != nullptr ||
          !has_odd_bools(*cell.as.tensor)) {
        return;
      }
      if (operand.is_written()) return normalise_bools(*cell.as.tensor);
      error = op_.converts()
                  ? copy_bools(cell, arena_)
                  : refuse_at(ErrorCode::range, Text() << operand.path, Text() << odd_bools);
    });
    return error;
  }

  // Copies each array that is only read and overlaps one that is written. A compiler takes that for
  // granted: it may drop the user's own copy, or make one that the user did not.
  TABI_OUTLINE TabiError* separate(const TabiContext* context, TabiValue* inputs) {
    Footprint hull{~u64{0}, 0};
    size_t count = 0;
    each_array(inputs, true, [&](const Operand& /*operand*/, const TabiValue& cell) {
      const Footprint bytes = footprint_of(*cell.as.tensor);
      hull = {(std::min)(hull.begin, bytes.begin), (std::max)(hull.end, bytes.end)};
      ++count;
    });
    bool may_overlap = false;
    each_array(inputs, false, [&](const Operand& /*operand*/, const TabiValue& cell) {
      may_overlap = may_overlap || hull.meets(footprint_of(*cell.as.tensor));
    });
    return may_overlap ? copy_overlaps(from_abi(context), inputs, count) : nullptr;
  }

  // Of those that are written, or of the others. An empty one is left out.
  template <class Visit>
  void each_array(TabiValue* inputs, bool is_written, const Visit& visit) const {
    each_value(op_, inputs, [&](const Operand& operand, TabiValue& cell) {
      if (cell.kind == TABI_TENSOR && operand.is_written() == is_written &&
          element_count(*cell.as.tensor) != 0) {
        visit(operand, cell);
      }
    });
  }

  TABI_OUTLINE TabiError* copy_overlaps(const Context& context, TabiValue* inputs, size_t count) {
    auto* cells = arena_.take<TabiValue>(count);
    if (cells == nullptr) return no_memory();
    TabiValue* next = cells;
    each_array(inputs, true,
               [&](const Operand& /*operand*/, const TabiValue& cell) { *next++ = cell; });
    MemoryIndex written;
    if (!written.build(cells, count, arena_)) return no_memory();
    return copy_each(context, inputs, [&](const Operand& /*operand*/, Footprint bytes) {
      return written.find(bytes) != nullptr;
    });
  }

  // For the same reason, copies each Disjoint array that is only read and overlaps any other.
  TABI_OUTLINE TabiError* copy_disjoint(const TabiContext* context, TabiValue* inputs) {
    MemoryIndex all;
    if (!all.build(inputs, op_.inputs().size(), arena_)) return no_memory();
    return copy_each(from_abi(context), inputs, [&](const Operand& operand, Footprint bytes) {
      return operand.is_read_apart() && all.has_several(bytes);
    });
  }

  template <class Wanted>
  TabiError* copy_each(const Context& context, TabiValue* inputs, const Wanted& wanted) {
    TabiError* error = nullptr;
    each_array(inputs, false, [&](const Operand& operand, TabiValue& cell) {
      if (error != nullptr || !wanted(operand, footprint_of(*cell.as.tensor))) return;
      if (TabiError* cause = copy_bytes(context, *cell.as.tensor, operand.slot->options.alignment))
        error = refuse_new_array({operand.path.c_str(), nullptr}, cause);
    });
    return error;
  }

  // Gives `t` a copy of all the bytes that it spans, so it keeps strides that it shares with
  // another. No host has negative ones.
  TabiError* copy_bytes(const Context& context, DLTensor& t, size_t alignment) {
    const Footprint bytes = footprint_of(t);
    const auto size = static_cast<i64>(bytes.end - bytes.begin);
    DLTensor from = blank_tensor(t.device, dtype_of<u8>, {&size, 1});
    Cell made;
    TabiValue copy;
    if (TabiError* error = allocate(made, context, from, alignment)) return error;
    if (!arena_.hold(std::move(made), copy)) return no_memory();
    from.data = std::exchange(t.data, copy.as.tensor->data);
    from.byte_offset = std::exchange(t.byte_offset, copy.as.tensor->byte_offset);
    return copy_tensor(context, from, *copy.as.tensor);
  }

  // Takes each array of another element type back from the Converter, whose check then refuses it.
  static void forbid_casts(Slot slot, TabiValue& cell) {
    if (cell.kind == TABI_TENSOR && slot->kind == Kind::array &&
        !slot.admits(cell.as.tensor->dtype))
      cell.flags &= ~u32{to_be_converted};
    for (size_t i = 0; cell.kind == TABI_LIST && has_items(slot->kind) && i < cell.as.list->size;
         ++i) {
      if (!is_record(slot->kind) || i < slot.size())
        forbid_casts(slot.item(i), cell.as.list->items[i]);
    }
  }

  TABI_OUTLINE TabiError* convert(const Side& side, const TabiContext* context) {
    const std::span values(reinterpret_cast<const Value*>(cells()), side.slot.size());
    const bool signless = (op_.target().original.abi().flags & TABI_FUNCTION_SIGNLESS) != 0;
    const auto pack = [&](const Plan& plan, Converter* converter, TabiValue& sent) {
      const Slot root = args_of(plan.table());
      Packer packer(
          plan, arena_,
          {.converter = converter, .signless = signless, .has_data = has_data_, .has_keys = false});
      TabiError* error = packer.call(root, values, {}, sent, side.label);
      if (error == nullptr) forbid_casts(root, sent);
      return error;
    };
    if (plan_.table().overload_count != 0) {
      return pack_for_overloads(op_.target().overloads, op_.converts(), has_data_, context, cell_,
                                arena_, pack);
    }
    Converter converter(arena_);
    TabiError* error = pack(plan_, op_.converts() ? &converter : nullptr, cell_);
    return error != nullptr ? error : converter.run(side, context);
  }

  const HostOp& op_;
  const Plan& plan_;
  Arena& arena_;
  bool has_data_;
  const TabiValue* first_ = nullptr;  // of the inputs
  TabiList list_{};                   // the inputs, if they are the arguments
  TabiValue cell_{};
  i64* values_ = nullptr;
};

}  // namespace tabi::inline v3::detail
