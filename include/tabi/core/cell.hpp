// Making, reading and holding TabiValues.
#pragma once

#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/abi.h"
#include "tabi/core/dlpack.hpp"
#include "tabi/core/element.hpp"
#include "tabi/core/object.hpp"

namespace tabi::inline v3 {

/// What a `Value` holds.
enum class ValueKind : u8 { null, boolean, integer, floating, string, tensor, list, dict, handle };

namespace detail {

constexpr ValueKind value_kind(const TabiValue& cell) {
  return static_cast<ValueKind>(cell.kind >= TABI_UINT ? cell.kind - 1 : cell.kind);
}

TABI_INLINE void set_pointer(TabiValue& cell, u32 kind, u32 flags, void* record) {
  cell.kind = kind;
  cell.flags = flags;
  cell.as.record = record;
}

TABI_INLINE void set_null(TabiValue& cell) {
  cell.kind = TABI_NULL;
  cell.flags = 0;
}

TABI_INLINE TabiValue pointer_cell(u32 kind, u32 flags, void* record) {
  TabiValue cell;
  set_pointer(cell, kind, flags, record);
  return cell;
}

template <Scalar T>
TABI_INLINE void set_scalar(TabiValue& cell, T value) {
  cell.flags = 0;
  if constexpr (is_float(dtype_of<T>)) {
    cell.kind = TABI_FLOAT;
    cell.as.real = static_cast<double>(value);
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8) {
    cell.kind = value > INT64_MAX ? TABI_UINT : TABI_INT;
    cell.as.uinteger = value;
  } else {
    cell.kind = std::is_same_v<T, bool> ? TABI_BOOL : TABI_INT;
    cell.as.integer = static_cast<i64>(value);  // NOLINT(*-signed-char-misuse, cert-str34-c)
  }
}

// The cell is known to hold a T.
template <Scalar T>
TABI_INLINE T scalar_in(const TabiValue& cell) {
  if constexpr (is_float(dtype_of<T>)) {
    return static_cast<T>(cell.as.real);
  } else {
    return static_cast<T>(cell.as.integer);
  }
}

// An element type travels as an integer that has the bytes of its DLDataType, the code lowest.
TABI_INLINE void set_dtype(TabiValue& cell, DType dtype) {
  set_scalar(cell, i64{dtype.code} | (i64{dtype.bits} << 8) | (i64{dtype.lanes} << 16));
}
TABI_INLINE DType dtype_in(const TabiValue& cell) {
  const u64 bits = cell.as.uinteger <= UINT32_MAX ? cell.as.uinteger : 0;
  return DLDataType{static_cast<u8>(bits), static_cast<u8>(bits >> 8),
                    static_cast<u16>(bits >> 16)};
}

inline std::string_view string_in(const TabiValue& cell) {
  return {cell.as.string->data, cell.as.string->size};
}

TABI_INLINE bool is_counted(const TabiValue& cell) { return (cell.flags & TABI_COUNTED) != 0; }
inline bool is_container(const TabiValue& cell) {
  return cell.kind == TABI_LIST || cell.kind == TABI_DICT;
}
inline bool has_record(const TabiValue& cell) {
  return cell.kind >= TABI_STRING && cell.kind <= TABI_HANDLE;
}
TABI_INLINE bool owns_data(const TabiValue& cell) {
  return (cell.flags & (TABI_COUNTED | TABI_UNOWNED)) == TABI_COUNTED;
}

// Of a tensor.
inline bool is_padded(const TabiValue& cell) {
  return (cell.flags & TABI_PADDED) != 0 && is_packed(cell.as.tensor->dtype);
}

// Null unless the cell is a tensor that knows its stream.
TABI_INLINE TabiStreamOrder* order_of(const TabiValue& cell) {
  constexpr u32 both = TABI_COUNTED | TABI_ORDERED;
  if ((cell.flags & both) != both || cell.kind != TABI_TENSOR) return nullptr;
  const auto* object = reinterpret_cast<const TabiOrderedTensorObject*>(tabi_object_of(&cell));
  // GCC may know that the cell has a handle's smaller object, and yet not know its kind.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#endif
  return object->self == object ? object->order : nullptr;
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
}
// The tensor's object has room for that. `order` may be null.
inline void set_order(TabiValue& cell, TabiStreamOrder* order) {
  if (order == nullptr) return;
  auto* object = reinterpret_cast<TabiOrderedTensorObject*>(tabi_object_of(&cell));
  object->self = object;
  object->order = order;
  cell.flags |= TABI_ORDERED;
}

// Whether the cell is a list of `size` items that the caller laid out for results.
TABI_INLINE bool is_laid_out(const TabiValue& cell, size_t size) {
  return cell.kind == TABI_LIST && cell.flags == TABI_DESTINATION && cell.as.list->size == size;
}

// Whether a result's cell holds a buffer that the callee may write to.
TABI_INLINE bool is_on_offer(const TabiValue& result) {
  return result.kind == TABI_NULL &&
         (result.flags == TABI_DESTINATION || result.flags == TABI_IN_PLACE);
}
// Says that the result is in that buffer.
TABI_INLINE void take_offer(TabiValue& result) {
  result.kind = TABI_TENSOR;
  result.flags = TABI_DESTINATION;
}

// Whether the cell is what its kind says, as far as can be seen without reading items or tensors.
inline bool is_well_formed(const TabiValue& cell) {
  if (!has_record(cell)) {
    return cell.kind <= TABI_FLOAT && !is_counted(cell) &&
           (cell.kind != TABI_BOOL || cell.as.uinteger <= 1);
  }
  if (cell.as.record == nullptr) return false;
  switch (cell.kind) {
    case TABI_STRING: return cell.as.string->data != nullptr || cell.as.string->size == 0;
    case TABI_HANDLE:
      return is_counted(cell) && cell.as.handle->type != nullptr &&
             cell.as.handle->pointer != nullptr;
    case TABI_TENSOR: return true;
    default:
      return (cell.as.list->items != nullptr || cell.as.list->size == 0) &&
             (cell.kind == TABI_LIST || cell.as.list->size % 2 == 0);
  }
}

TABI_INLINE void retain(const TabiValue& cell) {
  if (is_counted(cell)) [[likely]] {
    tabi_retain(tabi_object_of(&cell));
  }
}
TABI_INLINE void release(const TabiValue& cell) {
  if (is_counted(cell)) [[likely]] {
    tabi_release(tabi_object_of(&cell));
  }
}

// Releases what a callee stored, in laid-out lists too, however malformed it is.
TABI_OUTLINE void release_results(TabiValue* cells, size_t count) noexcept {
  for (size_t i = 0; i < count; ++i) {
    TabiValue& cell = cells[i];
    if (!has_record(cell) || cell.as.record == nullptr) continue;
    if (is_counted(cell)) {
      release(cell);
      set_null(cell);
    } else if (is_container(cell) && cell.flags == TABI_DESTINATION) {
      release_results(cell.as.list->items, cell.as.list->size);
    }
  }
}

// Releases result cells when it goes out of scope, unless dismissed.
class ResultGuard {
 public:
  ResultGuard(TabiValue* cells, size_t count) : cells_(cells), count_(count) {}
  ResultGuard(const ResultGuard&) = delete;
  ResultGuard& operator=(const ResultGuard&) = delete;
  TABI_INLINE ~ResultGuard() {
    if (count_ != 0) release_results(cells_, count_);
  }

  void dismiss() { count_ = 0; }

 private:
  TabiValue* cells_;
  size_t count_;
};

// By halves, which lets the compiler keep a cell in registers despite its union.
TABI_INLINE void copy_cell(TabiValue& to, const TabiValue& from) {
  u64 kind_and_flags = 0;
  std::memcpy(&kind_and_flags, &from, sizeof kind_and_flags);
  std::memcpy(&to, &kind_and_flags, sizeof kind_and_flags);
  to.as.uinteger = from.as.uinteger;
}

// A TabiValue, and one reference if it is counted.
class Cell {
 public:
  Cell() = default;
  // Takes over the caller's reference.
  TABI_INLINE explicit Cell(const TabiValue& raw) noexcept { copy_cell(raw_, raw); }
  TABI_INLINE Cell(const Cell& other) noexcept : Cell(other.raw_) { retain(raw_); }
  TABI_INLINE Cell(Cell&& other) noexcept { other.leak_to(raw_); }
  Cell& operator=(Cell other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  TABI_INLINE ~Cell() { release(raw_); }

  TABI_INLINE static Cell share(const TabiValue& raw) noexcept {
    retain(raw);
    return Cell(raw);
  }

  const TabiValue& raw() const noexcept { return raw_; }
  // Hands the reference to the caller.
  TabiValue leak() noexcept { return std::exchange(raw_, TabiValue{}); }
  TABI_INLINE void leak_to(TabiValue& cell) noexcept {
    copy_cell(cell, raw_);
    set_null(raw_);
  }

 private:
  TabiValue raw_{};
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
inline const TabiValue& raw(const TabiValue& cell) { return cell; }
inline const TabiValue& raw(const Cell& cell) { return cell.raw(); }

struct Access {
  // The Cell or TabiValue inside one of tabi's value classes.
  template <class T>
  TABI_INLINE static auto cell(T& value) -> decltype((value.cell_)) {
    return value.cell_;
  }

  template <class T>
  TABI_INLINE static auto parts(T&& record) -> decltype((std::forward<T>(record).parts_)) {
    return std::forward<T>(record).parts_;
  }

  template <class T>
  static auto owner(const T& value) -> decltype((value.owner_)) {
    return value.owner_;
  }

  template <class T, class... A>
  TABI_INLINE static T make(A&&... args) {
    return T(Unchecked{}, std::forward<A>(args)...);
  }
};

// "a list", for "must be a list".
TABI_COLD const char* kind_name(u32 kind) {
  switch (kind) {
    case TABI_NULL: return "null";
    case TABI_BOOL: return "a bool";
    case TABI_INT:
    case TABI_UINT: return "an integer";
    case TABI_FLOAT: return "a float";
    case TABI_STRING: return "a string";
    case TABI_TENSOR: return "an array";
    case TABI_LIST: return "a list";
    case TABI_DICT: return "a dict";
    case TABI_HANDLE: return "a handle";
    default: return "an unknown kind of value";
  }
}

// What follows "got" in a message. Safe on a malformed cell.
struct Summary {
  const TabiValue& cell;
};

TABI_COLD void print(Text& out, Summary summary) {
  const TabiValue& cell = summary.cell;
  if (!is_well_formed(cell)) {
    out << "a cell of kind " << cell.kind << " with flags " << cell.flags;
    return;
  }
  switch (cell.kind) {
    case TABI_BOOL: out << (cell.as.integer != 0 ? "true" : "false"); break;
    case TABI_INT: out << cell.as.integer; break;
    case TABI_UINT: out << cell.as.uinteger; break;
    case TABI_FLOAT: out << cell.as.real; break;
    case TABI_STRING: out << "a string of " << Count{cell.as.string->size, "byte"}; break;
    case TABI_TENSOR: out << TensorType{*cell.as.tensor}; break;
    case TABI_LIST: out << "a list of " << Count{cell.as.list->size, "item"}; break;
    case TABI_DICT: out << "a dict of " << Count{cell.as.list->size / 2, "key"}; break;
    case TABI_HANDLE: out << "handle<" << Escaped{cell.as.handle->type} << '>'; break;
    default: out << "null";
  }
}

}  // namespace detail
}  // namespace tabi::inline v3
