// Changing a dict in logarithmic time.
//
// The ABI keeps a dict as one sorted array, so each insertion or erasure would move half of it.
// While a large dict has one holder, nobody else can look, and that holder puts the moves off: new
// entries wait in a tree, and erased ones stay where they are with a mark. It applies them all in
// one pass before it shows the cells to anyone.
#pragma once

#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "tabi/core/error.hpp"
#include "tabi/core/heap.hpp"

namespace tabi::inline v3::detail {

// All zero bits mean no edits. `dict` is always the same counted dict, and gets `apply` before it
// is shared, read directly or released.
class DictEdits {
 public:
  bool empty() const { return waiting_ == 0 && erased_ == 0; }
  // In entries.
  size_t size(const TabiList& dict) const { return (dict.size / 2) + waiting_ - erased_; }
  // The cells that `dict` must have room for before `set` adds a key.
  size_t room_to_add(const TabiList& dict) const { return dict.size + (2 * waiting_) + 2; }

  // Null if there is no such key.
  TabiValue* find(const TabiList& dict, std::string_view key) const {
    TabiValue* value = find_any(dict, key);
    return value != nullptr && value->kind != erased ? value : nullptr;
  }

  // The lowest key, with its value behind it. There is one.
  const TabiValue* first(TabiList& dict) {
    if (waiting_ != 0) apply(dict);
    while (dict.items[erased_front_ + 1].kind == erased) erased_front_ += 2;
    return dict.items + erased_front_;
  }

  // Swaps `value` with the key's, which is null if it is new. False when memory runs out.
  TABI_OUTLINE bool set(const TabiValue& dict, std::string_view key, Cell& value) {
    TabiList& list = *dict.as.list;
    if (TabiValue* old = find_any(list, key)) {
      if (old->kind == erased) --erased_, erased_front_ = 0, set_null(*old);
      value = Cell(std::exchange(*old, value.leak()));
      return true;
    }
    TabiValue name;
    if (!new_string(name, key)) return false;
    const size_t at = key_position(list, key);
    TabiValue* entry = list.items + at;
    if (can_wait(dict, at)) {
      auto* node = new (std::nothrow) Entry{{name, {}}};
      if (node == nullptr) return release(name), false;
      root_ = insert(root_, node);
      ++waiting_;
      entry = node->cells;
    } else {
      std::memmove(entry + 2, entry, (list.size - at) * sizeof(TabiValue));
      list.size += 2;
    }
    entry[0] = name;
    entry[1] = value.leak();
    return true;
  }

  // Gives the value of the key, which is there.
  TABI_OUTLINE Cell erase(const TabiValue& dict, std::string_view key) {
    TabiList& list = *dict.as.list;
    const size_t at = key_position(list, key);
    const bool waits = can_wait(dict, at);
    Cell value(std::exchange(*find(list, key), TabiValue{erased, 0, {}}));
    ++erased_;
    // Marks never outnumber the entries, so that memory stays in proportion.
    if (!waits || erased_ > size(list)) apply(list, waits ? 0 : at);
    return value;
  }

  // No cell before `from` is marked.
  TABI_OUTLINE void apply(TabiList& dict, size_t from = 0) noexcept {
    size_t kept = erased_ != 0 ? from : dict.size;
    for (size_t i = kept; i < dict.size; i += 2) {
      if (dict.items[i + 1].kind == erased) {
        release(dict.items[i]);
        --erased_;
      } else {
        dict.items[kept++] = dict.items[i];
        dict.items[kept++] = dict.items[i + 1];
      }
    }
    dict.size = kept + (2 * (waiting_ - erased_));
    TabiValue* unmoved = dict.items + kept;
    TabiValue* merged = dict.items + dict.size;
    merge(root_, dict.items, unmoved, merged);
    *this = {};
  }

 private:
  enum : u32 { erased = ~0U };  // as the kind of a value
  enum : size_t { cells_worth_moving = 512 };

  // A node of an AA tree.
  struct Entry {
    TabiValue cells[2];
    Entry* left = nullptr;
    Entry* right = nullptr;
    int level = 1;
  };

  bool can_wait(const TabiValue& dict, size_t at) const {
    return !empty() ||
           (dict.as.list->size - at > cells_worth_moving && is_unique(tabi_object_of(&dict)));
  }

  // An erased one too.
  TabiValue* find_any(const TabiList& dict, std::string_view key) const {
    for (Entry* node = root_; node != nullptr;) {
      const int order = key.compare(string_in(node->cells[0]));
      if (order == 0) return node->cells + 1;
      node = order < 0 ? node->left : node->right;
    }
    return find_value(dict, key);
  }

  static Entry* insert(Entry* top, Entry* node) {
    if (top == nullptr) return node;
    Entry*& side = string_in(node->cells[0]) < string_in(top->cells[0]) ? top->left : top->right;
    side = insert(side, node);
    if (Entry* left = top->left; left != nullptr && left->level == top->level) {
      top->left = std::exchange(left->right, top);
      top = left;
    }
    if (Entry* right = top->right;
        right != nullptr && right->right != nullptr && right->right->level == top->level) {
      top->right = std::exchange(right->left, top);
      top = right;
      ++top->level;
    }
    return top;
  }

  // From the highest key down, so that no cell is overwritten before it has moved.
  static void merge(Entry* node, const TabiValue* begin, TabiValue*& unmoved, TabiValue*& merged) {
    if (node == nullptr) return;
    merge(node->right, begin, unmoved, merged);
    if (node->cells[1].kind == erased) {
      release(node->cells[0]);
    } else {
      while (unmoved != begin && string_in(node->cells[0]) < string_in(unmoved[-2])) {
        *--merged = *--unmoved;
        *--merged = *--unmoved;
      }
      *--merged = node->cells[1];
      *--merged = node->cells[0];
    }
    merge(node->left, begin, unmoved, merged);
    delete node;
  }

  Entry* root_ = nullptr;
  size_t waiting_ = 0;       // entries in the tree
  size_t erased_ = 0;        // marks, in the dict and in the tree
  size_t erased_front_ = 0;  // cells at the start of the dict that are known to be marked
};

// A Cell that is null or a dict, with its edits. Reading it applies them, so its const functions
// take a lock while there are any.
class DictCell {
 public:
  DictCell() = default;
  DictCell(Cell cell) noexcept : cell_(std::move(cell)) {}
  DictCell(const DictCell& other) noexcept : cell_(other.get()) {}
  DictCell(DictCell&& other) noexcept : cell_(std::move(other.get())) {}
  DictCell& operator=(DictCell other) noexcept {
    get() = std::move(other.cell_);
    return *this;
  }
  ~DictCell() { apply(); }

  const Cell& get() const noexcept { return apply(), cell_; }
  Cell& get() noexcept { return apply(), cell_; }
  const TabiValue& raw() const noexcept { return get().raw(); }
  TabiValue leak() noexcept { return get().leak(); }
  void leak_to(TabiValue& cell) noexcept { get().leak_to(cell); }

  size_t size() const noexcept {
    const Lock lock(*this);
    return edits_.size(list());
  }
  // `value` borrows from the dict.
  TABI_INLINE bool find(std::string_view key, TabiValue& value) const noexcept {
    if (atomic_read(edited_) != 0) [[unlikely]] {
      return find_locked(key, value);
    }
    const TabiValue* found = find_value(list(), key);
    return found != nullptr && (copy_cell(value, *found), true);
  }

  // `reserve(cell, cells)` first makes it a dict that may change, with room for that many.
  template <class Reserve>
  void set(std::string_view key, Cell value, Reserve reserve) {
    reserve(cell_, edits_.find(list(), key) != nullptr ? 0 : edits_.room_to_add(list()));
    if (!edits_.set(cell_.raw(), key, value)) raise(no_memory());
    note_edits();
  }
  template <class Reserve>
  bool erase(std::string_view key, Reserve reserve) {
    if (edits_.find(list(), key) == nullptr) return false;
    reserve(cell_, 0);
    // Released last, because that may run code which looks at the dict.
    const Cell gone = edits_.erase(cell_.raw(), key);
    note_edits();
    return true;
  }

 private:
  class Lock {
   public:
    explicit Lock(const DictCell& dict) : dict_(dict), held_(atomic_read(dict.edited_) != 0) {
      while (held_ && atomic_swap(dict.locked_, 1) != 0) continue;
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      if (held_) dict_.note_edits(), atomic_swap(dict_.locked_, 0);
    }

   private:
    const DictCell& dict_;
    bool held_;
  };

  TabiList list() const {
    return cell_.raw().kind == TABI_DICT ? *cell_.raw().as.list : TabiList{};
  }
  void note_edits() const {
    if (const size_t edited = edits_.empty() ? 0 : 1; edited != atomic_read(edited_))
      atomic_swap(edited_, edited);
  }
  TABI_INLINE void apply() const noexcept {
    if (atomic_read(edited_) != 0) [[unlikely]]
      apply_locked();
  }
  TABI_OUTLINE bool find_locked(std::string_view key, TabiValue& value) const noexcept {
    const Lock lock(*this);
    const TabiValue* found = edits_.find(list(), key);
    return found != nullptr && (value = *found, true);
  }
  TABI_OUTLINE void apply_locked() const noexcept {
    const Lock lock(*this);
    if (!edits_.empty()) edits_.apply(*cell_.raw().as.list);
  }

  Cell cell_;
  mutable DictEdits edits_;
  mutable size_t edited_ = 0;
  mutable size_t locked_ = 0;
};

inline const TabiValue& raw(const DictCell& cell) { return cell.raw(); }

}  // namespace tabi::inline v3::detail
