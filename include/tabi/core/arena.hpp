#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "tabi/core/cell.hpp"

namespace tabi::inline v3::detail {

// Uninitialised scratch memory for one call: on the stack first, then in growing heap blocks.
class Arena {
 public:
  Arena() {}  // NOLINT(*-use-equals-default): `Arena{}` must not zero the room
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  TABI_INLINE ~Arena() {
    if (held_ != nullptr || blocks_ != nullptr) clean_up();
  }

  // Null when memory runs out.
  template <class T>
  TABI_INLINE T* take(size_t count = 1) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    if (count > PTRDIFF_MAX / 4 / sizeof(T)) return nullptr;
    const size_t bytes = ((count * sizeof(T)) + 7) & ~size_t{7};
    if (bytes > static_cast<size_t>(end_ - next_) && !grow(bytes)) [[unlikely]] {
      return nullptr;
    }
    TABI_ASSUME(next_ != nullptr);
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes));
  }

  // Makes `cell` a borrowed list or dict, and returns its items; null when memory runs out.
  TABI_INLINE TabiValue* container(TabiValue& cell, u32 kind, u32 flags, size_t size) {
    // The record takes the place of one more cell.
    auto* cells = take<TabiValue>(size + 1);
    if (cells == nullptr) return nullptr;
    set_pointer(cell, kind, flags, ::new (cells) TabiList{cells + 1, size});
    return cells + 1;
  }

  // Keeps `value` alive for as long as the arena, and copies it to `cell`.
  bool hold(Cell value, TabiValue& cell) {
    Held* held = take<Held>();
    if (held == nullptr) return false;
    cell = value.leak();
    *held = {cell, std::exchange(held_, held)};
    return true;
  }

 private:
  struct Held {
    TabiValue cell;
    Held* previous;
  };
  struct alignas(8) Block {
    Block* previous;
    size_t size;
  };

  TABI_OUTLINE bool grow(size_t bytes) {
    const size_t size = bytes + (2 * (blocks_ != nullptr ? blocks_->size : sizeof room_));
    void* memory = ::operator new(sizeof(Block) + size, std::nothrow);
    if (memory == nullptr) return false;
    blocks_ = ::new (memory) Block{blocks_, size};
    next_ = bytes_behind<std::byte>(blocks_);
    end_ = next_ + size;
    return true;
  }

  TABI_OUTLINE void clean_up() {
    for (; held_ != nullptr; held_ = held_->previous) release(held_->cell);
    while (blocks_ != nullptr) ::operator delete(std::exchange(blocks_, blocks_->previous));
  }

  alignas(8) std::byte room_[8192];
  std::byte* next_ = room_;
  std::byte* end_ = room_ + sizeof room_;
  Held* held_ = nullptr;
  Block* blocks_ = nullptr;
};

}  // namespace tabi::inline v3::detail
