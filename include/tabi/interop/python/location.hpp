// What the readers of Python's objects share: where they are, and what they keep alive.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/arena.hpp"
#include "tabi/impl/dynamic/plan.hpp"
#include "tabi/interop/python/object.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// Where a value stands. Its slot has no node where no signature reaches.
struct Location {
  Slot slot{};
  Trail step{};
  int depth = 0;
  int level = 0;  // how many containers that no signature bounds are around it
  bool is_output = false;

  const Trail* trail() const { return depth != 0 ? &step : nullptr; }
  bool is(Kind kind) const { return slot.node != nullptr && slot->kind == kind; }
  bool is_untyped() const { return slot.node == nullptr || slot->kind == Kind::any; }
  bool is_writable() const { return is(Kind::array) && (slot->options.writable || is_output); }

  TABI_INLINE Location item(size_t index) const {
    const bool known =
        slot.node != nullptr && (is_record(slot->kind) ? index < slot.size() : is_open(slot->kind));
    if (!known) return {{}, {trail(), {{}, index}, nullptr}, depth + 1, level + 1};
    return {slot.item(index), {trail(), {slot, index}, nullptr}, depth + 1, 0, is_output};
  }

  // The plan may be null if the slot has no node.
  Location entry(const Plan* plan, const TabiValue& key) const {
    if (slot.node != nullptr && is_record(slot->kind)) {
      if (const NamedItem* found = plan->find(slot, string_in(key))) return item(found->index);
    }
    if (is(Kind::dict_of)) return {slot[0], {trail(), {}, &key}, depth + 1, 0, is_output};
    return {{}, {trail(), {}, &key}, depth + 1, level + 1};
  }
};

// Keeps objects alive for as long as itself. Its arena must outlast it.
class Holder {
 public:
  explicit Holder(Arena& arena) : arena_(arena) {}
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  TABI_INLINE ~Holder() {
    for (; held_ != nullptr; held_ = held_->previous) Py_DECREF(held_->object);
  }

  // False when memory runs out.
  bool hold(Object object) {
    auto* held = arena_.take<Held>();
    if (held != nullptr) *held = {object.leak(), std::exchange(held_, held)};
    return held != nullptr;
  }

  // Makes `cell` borrow the bytes of a str or a bytes. False with an exception.
  bool str(PyObject* object, TabiValue& cell) {
    std::string_view text = PyBytes_Check(object) ? bytes_in(object) : "";
    Object owner = PyBytes_Check(object) ? Object::share(object) : encode(object, text);
    if (!owner) return false;
    auto* record = arena_.take<TabiString>();
    if (record == nullptr || !hold(std::move(owner))) return PyErr_NoMemory(), false;
    *record = {text.data(), text.size()};
    set_pointer(cell, TABI_STRING, 0, record);
    return true;
  }

 private:
  struct Held {
    PyObject* object;
    Held* previous;
  };

  Arena& arena_;
  Held* held_ = nullptr;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
