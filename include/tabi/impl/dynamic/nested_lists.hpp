// Arrays that are given as a number, or as nested lists of numbers.
#pragma once

#include <algorithm>
#include <span>

#include "tabi/check/path.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/impl/convert/cast.hpp"

namespace tabi::inline v3::detail {

inline bool is_number(const TabiValue& cell) {
  return cell.kind >= TABI_BOOL && cell.kind <= TABI_FLOAT;
}

inline bool holds_whole_numbers(DType dtype) { return is_integer(dtype) || dtype.code == kDLBool; }

// The flag of a float that is whole, where the number that it was read from is another. An array of
// integers refuses it, and all else passes over the flag.
enum : u32 { rounded_to_whole = 1U << 30U };

// Holds an array that is built from lists to its limit. The lists count too, since the innermost
// may be empty.
class ListedItems {
 public:
  bool add_axis(i64 extent) {
    if (static_cast<u64>(extent) > max_listed_elements / count_) return false;
    if (extent != 0) count_ *= static_cast<u64>(extent);
    return true;
  }

  // The rule, for a refusal.
  friend void print(Text& out, ListedItems /*items*/) {
    out << "must have at most " << +max_listed_elements << " items in all to be built from lists";
  }

 private:
  u64 count_ = 1;
};

class NestedLists {
 public:
  // The data of a tensor that `measure` has made.
  TABI_HIDDEN static constexpr char no_data_yet = 0;

  // Makes `cell` a tensor with their shape, and the type that they would have by themselves.
  static TabiError* measure(Slot slot, const TabiValue& source, TabiValue& cell, const Path& path,
                            Arena& arena) {
    auto* t = arena.take<DLTensor>();
    i64 shape[max_rank];
    size_t rank = 0;
    for (const TabiValue* list = &source; list->kind == TABI_LIST; list = list->as.list->items) {
      if (rank == max_rank) {
        return refuse_value(ErrorCode::limit, Text() << path, Text() << TooDeep{}, slot, source);
      }
      shape[rank++] = static_cast<i64>(list->as.list->size);
      if (list->as.list->size == 0) break;
    }
    // An empty list cannot show the axes inside it.
    const bool cut_short = rank != 0 && shape[rank - 1] == 0;
    const u32 known = slot->any_rank ? 0 : slot.size();
    for (; cut_short && rank < known; ++rank) {
      shape[rank] = slot.axis(rank).is_static() ? slot.axis(rank).constant : 0;
    }

    i64* extents = arena.take<i64>(rank);
    if (t == nullptr || extents == nullptr) return no_memory();
    for (size_t i = 0; i < rank; ++i) extents[i] = shape[i];
    u32 widest = TABI_NULL;
    // A shape that is sure to be refused is not worth a walk.
    bool plausible = slot->any_rank || rank == slot.size();
    for (u32 i = 0; plausible && i < known; ++i) {
      plausible = !slot.axis(i).is_static() || slot.axis(i).constant == shape[i];
    }
    if (plausible && !listable({extents, rank})) {
      return refuse_value(ErrorCode::limit, Text() << path, Text() << ListedItems(), slot, source);
    }
    if (TabiError* error =
            plausible ? survey(slot, source, {extents, rank}, widest, path) : nullptr) {
      return error;
    }
    const DType own =
        widest == TABI_BOOL
            ? dtype_of<bool>
            : (widest == TABI_INT ? dtype_of<i64>
                                  : (widest == TABI_UINT ? dtype_of<u64> : dtype_of<f64>));
    *t = blank_tensor(cpu(), own, {extents, rank});
    t->data = const_cast<char*>(&no_data_yet);
    set_pointer(cell, TABI_TENSOR, 0, t);
    return nullptr;
  }

  static Inexact fill(const TabiValue& source, const DLTensor& to) {
    const Elements out = elements_of(to, 0);
    const auto store = codec_of(out.dtype).store;
    const u32 barred = holds_whole_numbers(to.dtype) ? u32{rounded_to_whole} : 0;
    Inexact inexact;
    i64 done = 0;
    const auto visit = [&](const auto& self, const TabiValue& cell) -> bool {
      if (cell.kind != TABI_LIST) {
        const Number number = Number::of(cell);
        const bool fits = store(out, done, 1, &number) != 0;
        if (!fits || (cell.flags & barred) != 0) inexact = {done, number, fits};
        return ++done, inexact.index < 0;
      }
      for (size_t i = 0; i < cell.as.list->size; ++i) {
        if (!self(self, cell.as.list->items[i])) return false;
      }
      return true;
    };
    if (element_count(to) != 0) visit(visit, source);
    return inexact;
  }

 private:
  static bool listable(std::span<const i64> shape) {
    ListedItems items;
    return std::ranges::all_of(shape, [&](i64 extent) { return items.add_axis(extent); });
  }

  static TabiError* survey(Slot slot, const TabiValue& cell, std::span<const i64> shape,
                           u32& widest, const Path& path) {
    if (shape.empty() && is_number(cell)) {
      widest = cell.kind > widest ? cell.kind : widest;
      return nullptr;
    }
    if (shape.empty() || cell.kind != TABI_LIST ||
        cell.as.list->size != static_cast<size_t>(shape[0])) {
      Text cause;
      if (shape.empty()) cause << "must be a number";
      if (!shape.empty()) {
        cause << "must be a list of " << Count{static_cast<size_t>(shape[0]), "item"};
      }
      const bool ragged = cell.kind == TABI_LIST || is_number(cell);
      cause << (ragged ? " like the first, or the array would be ragged"
                       : " to be part of an array");
      return refuse_value(ragged ? ErrorCode::shape : ErrorCode::type, Text() << path, cause, slot,
                          cell);
    }
    const TabiValue* items = cell.as.list->items;
    for (size_t i = 0; i < cell.as.list->size; ++i) {
      // A row that is the same list as the one before needs no second look.
      if (i != 0 && shape.size() > 1 && items[i].kind == TABI_LIST &&
          items[i].as.list == items[i - 1].as.list) {
        continue;
      }
      const Trail inner{path.trail, {{}, i}, nullptr};
      if (TabiError* error =
              survey(slot, items[i], shape.subspan(1), widest, {path.label, &inner})) {
        return error;
      }
    }
    return nullptr;
  }
};

}  // namespace tabi::inline v3::detail
