// Rearranges values from one signature's order into another's, at the cost of a copy for each slot.
//
// A Mapping is flattened once, into steps over an array of scratch cells. Cell 0 starts as the
// source and ends as the target. Each step copies the items of the list in one cell to the cells
// that need them, and may then make that cell a list of scratch cells. Run backwards, the steps put
// what a callee stored where its caller looks for it.
#pragma once

#include "tabi/call/store_owned.hpp"
#include "tabi/impl/bind/mapping.hpp"
#include "tabi/impl/call/reinterpret_sign.hpp"

namespace tabi::inline v3::detail {

class Permutation {
 public:
  // What a step has read and made in one call.
  struct Lists {
    TabiList* source;  // null if there was none
    TabiList made;
  };
  struct Scratch {
    TabiValue* cells;
    Lists* lists;  // for each step
  };
  // Enough for most, and uninitialised.
  struct SmallScratch {
    operator Scratch() { return {cells, lists}; }

    TabiValue cells[129];
    Lists lists[33];
  };

  // A list of the source whose size does not suit the target.
  struct Misfit {
    const TabiValue* cell = nullptr;
    size_t wanted = 0;
  };

  Permutation() = default;
  TABI_SMALL explicit Permutation(const Mapping& mapping) {
    if (!mapping.is_direct()) add(mapping, add_step(0), 0);
  }

  bool is_identity() const { return steps_.size() == 0; }

  bool is_small() const {
    return cell_count_ <= std::extent_v<decltype(SmallScratch::cells)> &&
           steps_.size() <= std::extent_v<decltype(SmallScratch::lists)>;
  }

  // The fast path, for a mapping that can be inverted. The target's items are the cells from 1 on.

  // False if a list is not there, or lacks the flags.
  TABI_INLINE bool gather(const TabiValue* items, u32 flags, Scratch scratch) const {
    copy<false>(steps_[0], items, scratch.cells);
    for (const Step *step = steps_.begin() + 1, *end = steps_.end(); step != end; ++step) {
      if ((scratch.cells[step->cell].flags & flags) != flags ||
          !read(*step, scratch.cells, *++scratch.lists))
        return false;
      make(*step, flags, scratch.cells, *scratch.lists);
    }
    return true;
  }
  // Puts back what was stored in the cells after `gather`.
  TABI_INLINE void scatter(Scratch scratch, TabiValue* items) const {
    const Lists* lists = scratch.lists + steps_.size();
    for (const Step *step = steps_.end(), *root = steps_.begin(); --step != root;) {
      put_back(*step, scratch.cells, *--lists);
    }
    copy<true>(steps_[0], scratch.cells, items);
  }

  // Any mapping. What it cannot make sense of, it leaves to the target's check.

  // `target` borrows from `source` and from the arena, and its new lists have `flags`. False with a
  // misfit, or when memory runs out.
  TABI_OUTLINE bool apply(const TabiValue& source, TabiValue& target, u32 flags, Arena& arena,
                          Misfit& misfit) const {
    Scratch scratch{};
    if (!run(source, flags, arena, scratch, misfit)) return false;
    for (const Change& change : changes_) {
      TabiValue& cell = scratch.cells[change.cell];
      const TabiValue from = cell;
      if (change.value != nullptr) cell = *change.value;
      if (from.kind == TABI_NULL || !is_well_formed(from)) continue;
      if (!(change.each.size() == 0
                ? reinterpret_sign(change.dtype, from, cell, arena)
                : change.each[0].apply_to_items(from, cell, flags, arena, misfit))) {
        return false;
      }
    }
    target = scratch.cells[0];
    return true;
  }

  // Passes the buffers on offer in `target` back to where a callee will look for them in `source`,
  // which is laid out. False when memory runs out.
  TABI_OUTLINE bool offer(const TabiValue& target, const TabiValue& source, Arena& arena) const {
    Scratch scratch{};
    Misfit none;
    if (!run(source, TABI_DESTINATION, arena, scratch, none) ||
        !copy_layout(target, scratch.cells[0], arena)) {
      return false;
    }
    for (const Change& change : changes_) set_null(scratch.cells[change.cell]);
    for (u32 i = steps_.size(); i-- != 0;) {
      if (scratch.lists[i].source == nullptr) {
        set_null(scratch.cells[steps_[i].cell]);
      } else {
        put_back(steps_[i], scratch.cells, scratch.lists[i]);
      }
    }
    return true;
  }

 private:
  // In bytes, which spares a shift.
  struct Move {
    u32 item = 0;
    u32 cell = 0;
  };

  enum : size_t { reads_nothing = ~size_t{0} };

  struct Step {
    size_t cell = 0;
    size_t size = reads_nothing;  // of the list in the cell
    Buffer<Move> moves;
    bool has_source = true;  // false if its list is made of what other steps read
    bool makes_list = false;
    Range made;         // of cells
    u32 parent = 0;     // the step that filled the cell,
    u32 index = 0;      // from this item
    Buffer<u32> inner;  // for each item, the step that only reads it; or 0
  };

  // Of a cell, once all are in their places.
  struct Change {
    u32 cell = 0;
    DType dtype;                       // for its sign,
    Buffer<Permutation> each;          // unless there is one for its items
    const TabiValue* value = nullptr;  // for a cell that nothing is copied to
  };

  template <bool Backwards>
  TABI_INLINE static void copy(const Step& step, const TabiValue* from, TabiValue* to) {
    const Move* move = step.moves.begin();
    for (const Move* end = step.moves.end();;) {
      *reinterpret_cast<TabiValue*>(reinterpret_cast<char*>(to) +
                                    (Backwards ? move->item : move->cell)) =
          *reinterpret_cast<const TabiValue*>(reinterpret_cast<const char*>(from) +
                                              (Backwards ? move->cell : move->item));
      if (++move == end) break;
    }
  }

  TABI_INLINE static bool read(const Step& step, TabiValue* cells, Lists& lists) {
    const TabiValue& cell = cells[step.cell];
    TabiList* list = cell.as.list;
    if (cell.kind != TABI_LIST || list == nullptr || list->size != step.size ||
        list->items == nullptr)
      return false;
    lists.source = list;
    copy<false>(step, list->items, cells);
    return true;
  }

  TABI_INLINE static void make(const Step& step, u32 flags, TabiValue* cells, Lists& lists) {
    lists.made = {cells + step.made.first, step.made.count};
    set_pointer(cells[step.cell], TABI_LIST, flags, &lists.made);
  }

  TABI_INLINE static void put_back(const Step& step, TabiValue* cells, const Lists& lists) {
    copy<true>(step, cells, lists.source->items);
    if (cells[step.cell].kind == TABI_LIST) cells[step.cell].as.list = lists.source;
  }

  // Cells that nothing is copied to stay null, as all do that would come from a null list.
  bool run(const TabiValue& source, u32 flags, Arena& arena, Scratch& scratch,
           Misfit& misfit) const {
    scratch = {arena.take<TabiValue>(cell_count_), arena.take<Lists>(steps_.size())};
    if (scratch.cells == nullptr || scratch.lists == nullptr) return false;
    scratch.cells[0] = source;
    for (u32 i = 1; i < cell_count_; ++i) scratch.cells[i] = {};
    for (u32 i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const TabiValue& cell = scratch.cells[step.cell];
      scratch.lists[i].source = nullptr;
      if (step.size == reads_nothing ? !step.has_source || is_container(cell)
                                     : read(step, scratch.cells, scratch.lists[i])) {
        if (step.makes_list) make(step, flags, scratch.cells, scratch.lists[i]);
      } else if (step.size != reads_nothing && cell.kind != TABI_NULL &&
                 (!step.makes_list || (is_container(cell) && is_well_formed(cell)))) {
        misfit = {i == 0 ? &source : scratch.lists[step.parent].source->items + step.index,
                  step.size};
        return false;
      }
    }
    return true;
  }

  bool apply_to_items(const TabiValue& from, TabiValue& to, u32 flags, Arena& arena,
                      Misfit& misfit) const {
    if (!is_container(from)) return true;
    const TabiList& list = *from.as.list;
    TabiValue* items = arena.container(to, from.kind, flags, list.size);
    for (size_t i = 0; items != nullptr && i < list.size; ++i) {
      if (from.kind == TABI_DICT && i % 2 == 0) {
        items[i] = list.items[i];
      } else if (!apply(list.items[i], items[i], flags, arena, misfit)) {
        return false;
      }
    }
    return items != nullptr;
  }

  // Flattening

  u32 add_step(u32 cell) {
    const u32 added = steps_.extend(1).first;
    steps_[added].cell = cell;
    return added;
  }

  void add_move(u32 step, PathIndex at, u32 cell) {
    steps_[step].size = at.size;
    steps_[step].moves.push({at.index * u32{sizeof(TabiValue)}, cell * u32{sizeof(TabiValue)}});
  }

  // A step that reads the item, once that is in `cell`.
  u32 descend(u32 step, PathIndex at, u32 cell) {
    add_move(step, at, cell);
    const u32 added = add_step(cell);
    steps_[added].parent = step;
    steps_[added].index = at.index;
    return added;
  }

  // The mapping's path starts in the list that `step` reads, and its value goes to `cell`.
  TABI_SMALL void add(const Mapping& mapping, u32 step, u32 cell) {
    const u32 length = mapping.path.size();
    for (u32 i = 0; i + 1 < length; ++i) {
      const PathIndex at = mapping.path[i];
      if (steps_[step].inner.size() == 0) steps_[step].inner.extend(at.size);
      u32& inner = steps_[step].inner[at.index];
      if (inner == 0) inner = descend(step, at, cell_count_++);
      step = inner;
    }
    if (mapping.op == Mapping::Op::gather) {
      if (length != 0) step = descend(step, mapping.path[length - 1], cell);
      const bool has_source = length != 0 || cell == 0;
      Step& maker = steps_[has_source ? step : add_step(cell)];
      maker.has_source = has_source;
      const Range made{std::exchange(cell_count_, cell_count_ + mapping.items.size()),
                       mapping.items.size()};
      maker.makes_list = true;
      maker.made = made;
      for (u32 i = 0; i < made.count; ++i) add(mapping.items[i], step, made.first + i);
      return;
    }
    if (length != 0) add_move(step, mapping.path[length - 1], cell);
    if (mapping.op == Mapping::Op::pass || mapping.op == Mapping::Op::null) return;
    Change& change = changes_.push({cell, mapping.dtype, {}, mapping.value});
    if (mapping.op == Mapping::Op::each) change.each.push(Permutation(mapping.items[0]));
  }

  Buffer<Step> steps_;
  Buffer<Change> changes_;
  u32 cell_count_ = 1;
};

}  // namespace tabi::inline v3::detail
