// Counted heap objects, as abi.h lays them out.
#pragma once

#include <new>
#include <type_traits>
#include <utility>

#if defined(_MSC_VER) && !defined(__clang__)
#include <atomic>
#endif

#include "tabi/abi.h"
#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

// A trivially destructible T, which starts with its TabiObject, and `extra` bytes behind it.
// Null when memory runs out.
template <class T>
TABI_INLINE T* new_object(size_t extra, void (*destroy)(TabiObject*)) {
  if (extra > static_cast<size_t>(PTRDIFF_MAX) - sizeof(T)) return nullptr;
  void* memory = ::operator new(sizeof(T) + extra, std::nothrow);
  if (memory == nullptr) return nullptr;
  T* made = ::new (memory) T;
  *static_cast<TabiObject*>(memory) = {1, destroy};
  return made;
}

inline void free_object(TabiObject* object) { ::operator delete(object); }

template <class Element, class T>
Element* bytes_behind(T* object) {
  return reinterpret_cast<Element*>(object + 1);
}

#if defined(_MSC_VER) && !defined(__clang__)
template <class Word>
Word atomic_read(const Word& word) {
  return std::atomic_ref<Word>(const_cast<Word&>(word)).load(std::memory_order_acquire);
}
template <class Word>
Word atomic_swap(Word& word, std::type_identity_t<Word> value) {
  return std::atomic_ref<Word>(word).exchange(value, std::memory_order_acq_rel);
}
#else
// Without <atomic>, which is slow to compile.
template <class Word>
TABI_INLINE Word atomic_read(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}
template <class Word>
TABI_INLINE Word atomic_swap(Word& word, std::type_identity_t<Word> value) {
  return __atomic_exchange_n(&word, value, __ATOMIC_ACQ_REL);
}
#endif

inline bool is_unique(const TabiObject* object) { return atomic_read(object->count) == 1; }

// Any C++ value behind a Header that starts with a TabiObject.
template <class T, class Header = TabiObject>
struct Box : Header {
  template <class... A>
  explicit Box(A&&... args) : Header{}, value(std::forward<A>(args)...) {
    *reinterpret_cast<TabiObject*>(static_cast<Header*>(this)) = {1, &Box::destroy_box};
  }

  TABI_HIDDEN static void destroy_box(TabiObject* object) {
    delete static_cast<Box*>(reinterpret_cast<Header*>(object));
  }

  // The box that a counted value's record is in; null if another kind of object, or another
  // library, has that.
  static const Box* in(const TabiValue& cell) {
    const TabiObject* object = tabi_object_of(&cell);
    return object->destroy == &destroy_box
               ? static_cast<const Box*>(reinterpret_cast<const Header*>(object))
               : nullptr;
  }

  T value;
};

// One reference to a T that starts with its TabiObject, or none.
template <class T = TabiObject>
class Ref {
 public:
  Ref() = default;
  // Takes over the caller's reference.
  explicit Ref(T* pointer) noexcept : pointer_(pointer) {}
  Ref(const Ref& other) noexcept : pointer_(other.pointer_) {
    if (pointer_ != nullptr) tabi_retain(reinterpret_cast<TabiObject*>(pointer_));
  }
  Ref(Ref&& other) noexcept : pointer_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  TABI_INLINE ~Ref() {
    if (pointer_ != nullptr) tabi_release(reinterpret_cast<TabiObject*>(pointer_));
  }

  T* get() const noexcept { return pointer_; }
  T* operator->() const noexcept { return pointer_; }
  explicit operator bool() const noexcept { return pointer_ != nullptr; }
  // Hands the reference to the caller.
  T* leak() noexcept { return std::exchange(pointer_, nullptr); }

 private:
  T* pointer_ = nullptr;
};

}  // namespace tabi::inline v3::detail
