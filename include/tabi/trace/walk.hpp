// Walking the values of a call, with the slots and paths that its signature gives them.
#pragma once

#include <optional>

#include "tabi/check/path.hpp"
#include "tabi/check/pattern.hpp"
#include "tabi/impl/dynamic/plan.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// Where a value is. The slot has no node where no signature reaches, or the value does not fit it.
struct Location {
  const Plan* plan;
  Slot slot;
  Path path;
  int depth;
};

TABI_COLD TabiError* refuse_at(ErrorCode code, const Location& at, const Text& cause) {
  return refuse_at(code, Text() << at.path, cause);
}

// Where the walks of a function's calls start.
class Roots {
 public:
  explicit Roots(const std::optional<Signature>& signature) : signature_(signature) {
    if (signature_) plan_.emplace(table_of(*signature_));
  }

  const std::optional<Signature>& signature() const { return signature_; }
  Location args() const { return root("args", args_of); }
  Location results() const { return root("results", results_of); }

 private:
  Location root(const char* label, Slot (*side)(const Table&)) const {
    if (!plan_) return {nullptr, {}, {label, nullptr}, 0};
    return {&*plan_, side(plan_->table()), {label, nullptr}, 0};
  }

  std::optional<Signature> signature_;
  std::optional<Plan> plan_;
};

// For an Either, the first alternative of the value's kind, size and element type; or no slot. A
// recorded value need not have the layout or the device that would settle it.
inline Slot slot_for(Slot slot, const TabiValue& cell) {
  if (slot.node == nullptr || slot->kind != Kind::either) return slot;
  for (u32 i = 0; is_well_formed(cell) && i < slot.size(); ++i) {
    const Slot each = slot[i];
    if (cell.kind == TABI_DICT && is_keyed(each->kind)) return each;
    if (cell.kind != cell_kind_of(*each.node) ||
        (is_record(each->kind) && cell.as.list->size != each.size()))
      continue;
    if (cell.kind != TABI_TENSOR ||
        (defect_of(*cell.as.tensor) == Defect::none && each.admits(cell.as.tensor->dtype) &&
         has_shape_of(each, *cell.as.tensor)))
      return each;
  }
  return {};
}

// The step from `at` to cell `i` of its container. `key` is null in a list.
inline Trail step_into(const Location& at, size_t i, const TabiValue* key) {
  const Kind kind = at.slot.node != nullptr ? at.slot->kind : Kind::any;
  if (key == nullptr) {
    const bool known = kind == Kind::list_of || (is_record(kind) && i < at.slot.size());
    return {at.path.trail, {known ? at.slot : Slot{}, i}, nullptr};
  }
  if (const NamedItem* named = is_keyed(kind) ? at.plan->find(at.slot, string_in(*key)) : nullptr) {
    return {at.path.trail, {at.slot, named->index}, nullptr};
  }
  return {at.path.trail, {kind == Kind::dict_of ? at.slot : Slot{}, 0}, key};
}

// Calls `visit(cell index, spot)` for each item of a well-formed container, until it gives an
// error.
template <class Visit>
TabiError* each_item(const Location& at, const TabiValue& container, const Visit& visit) {
  if (at.depth > max_depth) return refuse_at(ErrorCode::limit, at, Text() << TooDeep{});
  const TabiList& list = *container.as.list;
  const bool keyed = container.kind == TABI_DICT;
  for (size_t i = keyed ? 1 : 0; i < list.size; i += keyed ? 2 : 1) {
    if (keyed && !is_next_key(list, i - 1)) {
      return refuse_at(ErrorCode::malformed, at,
                       Text() << "keys must be strings in ascending order, each once");
    }
    const Trail trail = step_into(at, i, keyed ? &list.items[i - 1] : nullptr);
    const PathStep& step = trail.step;
    const Slot slot = step.parent.node != nullptr
                          ? slot_for(step.parent.item(step.index), list.items[i])
                          : Slot{};
    if (TabiError* error =
            visit(i, Location{at.plan, slot, {at.path.label, &trail}, at.depth + 1})) {
      return error;
    }
  }
  return nullptr;
}

// Makes `to` a tree with the shape of `from` and containers of its own. `leaf(spot, from, to)` may
// fill in each cell, a container's too; one that it leaves null is shared or copied as it is.
// `to` is null at first, and the caller's to release, also after an error.
template <class Leaf>
TabiError* map_tree(const Location& at, const TabiValue& from, TabiValue& to, const Leaf& leaf) {
  const bool sound = is_well_formed(from) &&
                     (from.kind != TABI_TENSOR || defect_of(*from.as.tensor) == Defect::none);
  if (!sound) {
    return refuse_at(ErrorCode::malformed, at,
                     Text() << "must be well formed, got " << Summary{from});
  }
  if (TabiError* error = leaf(at, from, to); error != nullptr || to.kind != TABI_NULL) return error;
  if (!is_container(from)) {
    Cell::share(from).leak_to(to);
    return nullptr;
  }
  if (!new_shared_container(to, from.kind, from.as.list->size)) return no_memory();
  return each_item(at, from, [&](size_t i, const Location& inner) {
    const TabiValue* items = from.as.list->items;
    if (from.kind == TABI_DICT) Cell::share(items[i - 1]).leak_to(to.as.list->items[i - 1]);
    return map_tree(inner, items[i], to.as.list->items[i], leaf);
  });
}

// The same into a Cell.
template <class Leaf>
TabiError* map_tree(const Location& at, const TabiValue& from, Cell& to, const Leaf& leaf) {
  TabiValue made{};
  const ResultGuard guard(&made, 1);
  TabiError* error = map_tree(at, from, made, leaf);
  to = Cell::share(made);
  return error;
}

inline const TabiValue& cell_of(const List& list) { return Access::cell(list).raw(); }

}  // namespace tabi::inline v3::detail
