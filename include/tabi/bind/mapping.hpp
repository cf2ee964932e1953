// Rearranging values from one signature's order into another's. match.hpp makes the routes.
#pragma once

#include <vector>

#include "tabi/call/store_owned.hpp"
#include "tabi/check/explain.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v2::detail {

// Into item `index` of a list that must have `size` items.
struct PathIndex {
  u32 index;
  u32 size;
};

// How to make one value of the target from a value of the source.
struct Mapping {
  enum class Op : u8 {
    pass,
    null,
    gather,            // a list, each item by its own route from the same source
    each,              // a list or dict, every item by the one route
    reinterpret_sign,  // the same bits as `dtype`
  };

  bool is_direct() const { return op == Op::pass && hops.empty(); }

  Op op = Op::pass;
  std::vector<PathIndex> hops;  // taken first
  std::vector<Mapping> items;
  DType dtype;
};

// The same bits, read with the other sign. False when memory runs out.
inline bool reinterpret_sign(DType dtype, const TabiValue& from, TabiValue& target, Arena& arena) {
  if (from.kind != TABI_TENSOR) {
    if (dtype.code == kDLInt) {
      set_scalar(target, sign_extend(from.as.uinteger, dtype.bits));
    } else {
      set_scalar(target, from.as.uinteger & highest_of(dtype));
    }
    return true;
  }
  DLTensor relabelled = *from.as.tensor;
  relabelled.dtype = dtype.dl();
  if (is_counted(from)) {
    TabiValue made;
    retain(from);
    const Ref<TabiError> error(
        new_tensor(made, relabelled, from.flags, tabi_object_of(&from), release_object));
    return !error && arena.hold(Cell(made), target);
  }
  auto* copy = arena.take<DLTensor>();
  if (copy == nullptr) return false;
  *copy = relabelled;
  set_pointer(target, TABI_TENSOR, from.flags, copy);
  return true;
}

// Makes borrowed values in an arena. What it cannot make sense of, it leaves to the target's check.
class Router {
 public:
  Router(Arena& arena, Role role)
      : arena_(arena), list_flags_(role == Role::result ? TABI_DESTINATION : 0) {}

  bool run(const Mapping& route, const TabiValue& source, TabiValue& target) {
    const TabiValue* from = &source;
    for (const PathIndex hop : route.hops) {
      if (from->kind == TABI_NULL) break;
      if (from->kind != TABI_LIST || !is_well_formed(*from) || from->as.list->size != hop.size) {
        misfit_ = from;
        wanted_ = hop.size;
        return false;
      }
      from = from->as.list->items + hop.index;
    }
    if (route.op == Mapping::Op::null) {
      set_null(target);
    } else if (route.op == Mapping::Op::pass || from->kind == TABI_NULL || !is_well_formed(*from)) {
      target = *from;
    } else {
      return route.op == Mapping::Op::reinterpret_sign
                 ? reinterpret_sign(route.dtype, *from, target, arena_)
                 : items(route, *from, target);
    }
    return true;
  }

  // Why `run` failed. `side` is the source, which fits its own signature.
  TABI_COLD TabiError* error(const Side& side) const {
    if (misfit_ == nullptr) return no_memory();
    const Origin at = find(side.slot, *side.cell);
    Text path;
    Text cause;
    print_path(path, side, side.slot, *side.cell, at);
    cause << "must have " << Count{wanted_, "item"} << " to suit both signatures, found "
          << Summary{*misfit_};
    return refuse_value(ErrorCode::arity, path, cause, {side.slot.table, at.node}, *at.cell);
  }

  // Passes the buffers on offer in `target` back to where a callee will look for them in `source`.
  bool offer(const Mapping& route, const TabiValue& target, TabiValue& source) {
    TabiValue* from = &source;
    for (const PathIndex hop : route.hops) {
      if (!is_laid_out(*from, hop.size)) return true;
      from = from->as.list->items + hop.index;
    }
    if (route.op == Mapping::Op::pass) return copy_layout(target, *from, arena_);
    if (route.op != Mapping::Op::gather || !is_laid_out(target, route.items.size())) return true;
    for (size_t i = 0; i < route.items.size(); ++i) {
      if (!offer(route.items[i], target.as.list->items[i], *from)) return false;
    }
    return true;
  }

 private:
  bool items(const Mapping& route, const TabiValue& from, TabiValue& target) {
    const bool each = route.op == Mapping::Op::each;
    if (!is_container(from)) {
      target = from;
      return true;
    }
    const size_t size = each ? from.as.list->size : route.items.size();
    TabiValue* out = arena_.container(target, each ? from.kind : u32{TABI_LIST}, list_flags_, size);
    if (out == nullptr) return false;
    for (size_t i = 0; i < size; ++i) {
      if (each && from.kind == TABI_DICT && i % 2 == 0) {
        out[i] = from.as.list->items[i];
      } else if (!run(route.items[each ? 0 : i], each ? from.as.list->items[i] : from, out[i])) {
        return false;
      }
    }
    return true;
  }

  // Where `misfit_` is; no cell if it is not in there.
  Origin find(Slot slot, const TabiValue& cell) const {
    if (&cell == misfit_) return {&cell, slot.node, 0};
    for (size_t i = 0; has_items(slot->kind) && is_container(cell) && i < cell.as.list->size; ++i) {
      if (const Origin found = find(slot.item(i), cell.as.list->items[i]); found.cell != nullptr) {
        return found;
      }
    }
    return {};
  }

  Arena& arena_;
  u32 list_flags_;
  const TabiValue* misfit_ = nullptr;
  size_t wanted_ = 0;
};

}  // namespace tabi::inline v2::detail
