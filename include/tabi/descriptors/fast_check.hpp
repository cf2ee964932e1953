// The checks of a signature, compiled to comparisons with constants. They accept the usual values,
// and only values that the Checker accepts; "no" means that the Checker must decide.
#pragma once

#include <cstdint>
#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/descriptors/lower.hpp"

namespace tabi::inline v2::detail {

// How many bits an array's dynamic extents may have between them before its size could overflow.
constexpr int spare_size_bits(Slot slot) {
  int spare = 62 - 7;  // no element has more than 2^7 bits
  for (u32 i = 0; i < slot.size(); ++i) {
    for (i64 rest = slot.axis(i).is_static() ? slot.axis(i).constant - 1 : 0; rest > 0; rest /= 2) {
      --spare;
    }
  }
  return spare;
}

// Other arrays are always left to the Checker.
constexpr bool is_compiled(Slot array) {
  return !array->any_rank && array.choice_count() != 0 && spare_size_bits(array) >= 0;
}

constexpr int dynamic_axes(Slot slot) {
  int count = 0;
  for (u32 i = 0; i < slot.size(); ++i) count += slot.axis(i).is_static() ? 0 : 1;
  return count;
}

// Enough for each element type that the slot admits.
constexpr u32 alignment_mask(Slot slot) {
  u32 mask = 0;
  for (u32 i = 0; i < slot.choice_count(); ++i) {
    mask |= alignment_of(slot->options, slot.choice(i)) - 1;
  }
  return mask;
}

constexpr bool may_be_packed(Slot slot) {
  for (u32 i = 0; i < slot.choice_count(); ++i) {
    if (is_packed(slot.choice(i))) return true;
  }
  return false;
}

constexpr bool may_leave_host(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array && slot->options.device != DeviceRule::host;
  });
}

// Whether a value that its type vouches for can still be wrong there: null, or at odds with the
// call.
constexpr bool can_be_wrong(Slot root) {
  return any_slot(root, [](Slot slot) {
    return slot->kind == Kind::array || slot->kind == Kind::handle || slot->kind == Kind::any;
  });
}

// L is a Lowered. Slots are known by the index of their node.
template <class L>
class TABI_HIDDEN FastCheck {
 public:
  static constexpr bool uses_device =
      may_leave_host(args_of(L::table)) || may_leave_host(results_of(L::table));

  TABI_INLINE FastCheck() {
    for (i64& value : symbols_) value = -1;
  }

  // `Trusted` ones are vouched for as abi.h says.
  template <bool Trusted = false>
  TABI_INLINE bool args([[maybe_unused]] const TabiContext* context, const TabiValue* cells) {
    if constexpr (uses_device) device_ = required_device(context);
    return root<Builder::args_node, Trusted ? Pass::trusted : Pass::argument>(cells);
  }

  // After `args`, if the two share anything. `Typed` results come from Owned values of these types.
  template <bool Typed>
  TABI_INLINE bool results(const TabiValue* cells) {
    return root<Builder::results_node, Typed ? Pass::typed : Pass::result>(cells);
  }

 private:
  enum class Pass : u8 {
    argument,
    trusted,  // of an argument, only what types cannot show
    result,
    typed,  // of a result, only what it shares with the call
    sums,   // once the rest has passed
  };

  static constexpr Slot slot(u32 node) { return {&L::table, L::table.nodes + node}; }
  template <u32 N>
  using Indices = std::make_integer_sequence<u32, slot(N).size()>;

  template <u32 N, Pass P>
  TABI_INLINE bool root(const TabiValue* cells) {
    if (!items<N, P>(cells)) return false;
    if constexpr (has_sums(slot(N))) return items<N, Pass::sums>(cells);
    return true;
  }

  // By halves, because Clang limits a fold to 256 operands.
  template <u32 N, Pass P, u32 First = 0, u32 Count = slot(N).size()>
  TABI_INLINE bool items([[maybe_unused]] const TabiValue* cells) {
    if constexpr (Count > 1) {
      return items<N, P, First, Count / 2>(cells) &&
             items<N, P, First + (Count / 2), Count - (Count / 2)>(cells);
    } else if constexpr (Count == 1) {
      return value<slot(N)->items.first + First, P>(cells[First]);
    } else {
      return true;
    }
  }

  template <u32 N, Pass P>
  TABI_INLINE bool value([[maybe_unused]] const TabiValue& cell) {
    constexpr Node node = *slot(N).node;
    if constexpr (node.optional) {
      if (cell.kind == TABI_NULL) return !is_counted(cell);
    }
    if constexpr ((P == Pass::sums && !has_sums(slot(N))) ||
                  (P == Pass::typed && !can_be_wrong(slot(N)))) {
      return true;
    } else if constexpr (P == Pass::trusted) {
      return vouched<N>(cell);
    } else if constexpr (node.kind == Kind::any) {
      return is_well_formed(cell) && !(has_record(cell) && (node.owned || P != Pass::argument));
    } else {
      constexpr u32 kind = cell_kind_of(node);
      if constexpr (kind == TABI_NULL || node.kind == Kind::scalar) {
        return cell.kind == kind && cell.flags == 0 &&
               (kind == TABI_NULL || is_in_range(cell, kind, node.dtype));
      } else if constexpr (P == Pass::sums || (P == Pass::typed && has_items(node.kind))) {
        return record<N, P>(cell);
      } else if constexpr (P == Pass::typed) {
        return cell.kind == kind && (kind == TABI_HANDLE || record<N, P>(cell));
      } else {
        return cell.kind == kind && cell.as.record != nullptr && record<N, P>(cell);
      }
    }
  }

  template <u32 N>
  TABI_INLINE bool vouched([[maybe_unused]] const TabiValue& cell) {
    constexpr Node node = *slot(N).node;
    if constexpr (node.kind == Kind::null || node.kind == Kind::scalar) {
      return true;
    } else if constexpr (node.kind == Kind::array && is_compiled(slot(N))) {
      if (cell.kind != TABI_TENSOR) return false;
      const DLTensor& t = *cell.as.tensor;
      return dynamic_extents<N>(t.shape, Indices<N>{}) && names<N>(t, Indices<N>{}) &&
             data<alignment_mask(slot(N))>(t) &&
             (node.options.layout == Layout::row_major || t.strides == nullptr ||
              !strides_overflow(t));
    } else if constexpr (is_record(node.kind) || node.kind == Kind::list_of) {
      return record<N, Pass::trusted>(cell);
    } else {
      return value<N, Pass::argument>(cell);
    }
  }

  template <u32 N, Pass P>
  TABI_INLINE bool record(const TabiValue& cell) {
    constexpr Node node = *slot(N).node;
    if constexpr (node.kind == Kind::array) {
      if constexpr (P == Pass::sums) {
        return sums<N>(cell.as.tensor->shape, Indices<N>{});
      } else if constexpr (P == Pass::typed) {
        return names<N>(*cell.as.tensor, Indices<N>{});
      } else {
        return array < N, node.owned || P == Pass::result > (cell);
      }
    } else if constexpr (node.kind == Kind::handle) {
      return is_well_formed(cell) && slot(N).label() == cell.as.handle->type;
    } else {
      if (P == Pass::result && (cell.flags & (TABI_COUNTED | TABI_DESTINATION)) == 0) return false;
      if constexpr (node.kind == Kind::string) {
        return is_well_formed(cell);
      } else if constexpr (is_record(node.kind)) {
        const TabiList& list = *cell.as.list;
        const bool known = P != Pass::argument && P != Pass::result;
        return (known || (list.size == node.items.count && list.items != nullptr)) &&
               items<N, P>(list.items);
      } else {
        return each < node.items.first, P, node.kind == Kind::dict_of > (*cell.as.list);
      }
    }
  }

  template <u32 N, Pass P, bool Keyed>
  TABI_INLINE bool each(const TabiList& list) {
    if (list.items == nullptr) return list.size == 0;
    if (Keyed && list.size % 2 != 0) return false;
    for (const TabiValue *item = list.items, *end = item + list.size; item != end; ++item) {
      if constexpr (Keyed) {
        if (!is_next_key(list, static_cast<size_t>(item - list.items)) ||
            (P == Pass::result && !is_counted(*item))) {
          return false;
        }
        ++item;
      }
      if (!value<N, P>(*item)) return false;
    }
    return true;
  }

  template <u32 N, bool MustOwn>
  TABI_INLINE bool array(const TabiValue& cell) {
    constexpr Slot s = slot(N);
    if constexpr (!is_compiled(s)) {
      return false;
    } else {
      constexpr u32 barred =
          (s->options.writable ? TABI_READ_ONLY : 0) | (may_be_packed(s) ? TABI_PADDED : 0);
      if ((cell.flags & barred) != 0 || (MustOwn && !owns_data(cell))) return false;
      const DLTensor& t = *cell.as.tensor;
      return element<N>(t, std::make_integer_sequence<u32, s.choice_count()>{}) &&
             device<s->options.device>(t.device) && (s.size() == 0 || t.shape != nullptr) &&
             extents<N>(t.shape, Indices<N>{}) && data<alignment_mask(s)>(t) &&
             (t.strides == nullptr || strides<N>(t, Indices<N>{}));
    }
  }

  // What an array shares with the rest of the call.
  template <u32 N, u32... I>
  TABI_INLINE bool names(const DLTensor& t, std::integer_sequence<u32, I...> /*axes*/) {
    constexpr DeviceRule place = slot(N)->options.device;
    return variable<N>(t) && (place == DeviceRule::host || device<place>(t.device)) &&
           (name<N, I>(t.shape[I]) && ...);
  }

  template <u32 N>
  TABI_INLINE bool variable([[maybe_unused]] const DLTensor& t) {
    if constexpr (slot(N).has_variable()) {
      return bind<slot(N).variable()>((t.dtype.code << 8) | t.dtype.bits);
    }
    return true;
  }

  template <u32 N, u32 I>
  TABI_INLINE static u64 choice() {
    constexpr u32 rank = slot(N).size();
    constexpr DType dtype = slot(N).choice(I);
    return rank_and_type(rank, dtype);
  }

  template <u32 N, u32... I>
  TABI_INLINE bool element(const DLTensor& t, std::integer_sequence<u32, I...> /*choices*/) {
    const u64 found = rank_and_type(t);
    return ((found == choice<N, I>()) || ...) && variable<N>(t);
  }

  template <DeviceRule P>
  TABI_INLINE bool device(DLDevice found) {
    if constexpr (P == DeviceRule::host) {
      return found.device_type == kDLCPU;
    } else {
      if (!is_on(found, P) || !is_set(found)) return false;
      if (host_can_read(found)) return true;
      if (!is_set(device_)) device_ = found;
      return same_device(device_, found);
    }
  }

  template <u32 Mask>
  TABI_INLINE static bool data(const DLTensor& t) {
    const auto address = reinterpret_cast<std::uintptr_t>(t.data);
    // The offset is aligned, and far from overflow.
    constexpr u64 offset_mask = Mask | (~u64{0} << 31U);
    return address != 0 && (address & Mask) == 0 && (t.byte_offset & offset_mask) == 0;
  }

  template <u32 N, u32... I>
  TABI_INLINE bool extents(const i64* shape, std::integer_sequence<u32, I...> axes) {
    return dynamic_extents<N>(shape, axes) && (extent<N, I>(shape[I]) && ...);
  }

  // None is negative, and the size cannot overflow.
  template <u32 N, u32... I>
  TABI_INLINE static bool dynamic_extents([[maybe_unused]] const i64* shape,
                                          std::integer_sequence<u32, I...> /*axes*/) {
    constexpr int count = dynamic_axes(slot(N));
    constexpr int spare = spare_size_bits(slot(N));
    [[maybe_unused]] const u64 all =
        (u64{0} | ... | static_cast<u64>(dynamic_part<N, I>(shape, 0)));
    if constexpr (count > 2) {
      i64 size = i64{1} << (62 - spare);
      if (static_cast<i64>(all) < 0 || !(multiply(size, dynamic_part<N, I>(shape, 1) | 1) && ...)) {
        return false;
      }
    } else if constexpr (count > 0) {
      // 31 bits make an immediate operand.
      if (all > (u64{1} << (spare / count < 31 ? spare / count : 31)) - 1) return false;
    }
    return true;
  }

  template <u32 N, u32 I>
  TABI_INLINE static i64 dynamic_part([[maybe_unused]] const i64* shape, i64 otherwise) {
    if constexpr (slot(N).axis(I).is_static()) return otherwise;
    return shape[I];
  }

  template <u32 N, u32 I>
  TABI_INLINE bool extent([[maybe_unused]] i64 found) {
    constexpr Axis axis = slot(N).axis(I);
    if constexpr (axis.is_static()) return found == axis.constant;
    return name<N, I>(found);
  }

  template <u32 N, u32 I>
  TABI_INLINE bool name([[maybe_unused]] i64 found) {
    constexpr Axis axis = slot(N).axis(I);
    if constexpr (axis.is_name()) return bind<L::table.term(axis, 0)>(found);
    return true;
  }

  template <u32 Symbol>
  TABI_INLINE bool bind(i64 found) {
    if (symbols_[Symbol] >= 0) return symbols_[Symbol] == found;
    symbols_[Symbol] = found;
    return true;
  }

  template <u32 N, u32... I>
  TABI_INLINE static bool strides(const DLTensor& t, std::integer_sequence<u32, I...> /*axes*/) {
    constexpr u32 rank = sizeof...(I);
    constexpr Layout layout = slot(N)->options.layout;
    [[maybe_unused]] constexpr auto dense = static_cast<u32>(dense_axes(layout, rank));
    [[maybe_unused]] i64 wanted = 1;
    return ((I >= dense || stride(t, rank - 1 - I, wanted)) && ...) &&
           (layout == Layout::row_major || !strides_overflow(t));
  }

  TABI_INLINE static bool stride(const DLTensor& t, u32 axis, i64& wanted) {
    const bool dense = t.strides[axis] == wanted || t.shape[axis] == 1;
    wanted *= t.shape[axis];
    return dense;
  }

  template <u32 N, u32... I>
  TABI_INLINE bool sums(const i64* shape, std::integer_sequence<u32, I...> /*axes*/) {
    return (sum<N, I>(shape[I], std::make_integer_sequence<u32, slot(N).axis(I).terms.count>{}) &&
            ...);
  }

  // Leaves a sum of several unknowns to the Checker.
  template <u32 N, u32 I, u32... T>
  TABI_INLINE bool sum([[maybe_unused]] i64 found, std::integer_sequence<u32, T...> /*terms*/) {
    constexpr Axis axis = slot(N).axis(I);
    if constexpr (axis.is_sum()) {
      i64 rest = found - axis.constant;
      int unknowns = 0;
      if (rest < 0 || !(subtract<L::table.term(axis, T)>(rest, unknowns) && ...)) return false;
      if (unknowns != 1) return unknowns == 0 && rest == 0;
      (bind_if_unknown<L::table.term(axis, T)>(rest), ...);
    }
    return true;
  }

  template <u32 Symbol>
  TABI_INLINE bool subtract(i64& rest, int& unknowns) const {
    if (symbols_[Symbol] < 0) {
      ++unknowns;
    } else {
      rest -= symbols_[Symbol];
    }
    return rest >= 0;
  }

  template <u32 Symbol>
  TABI_INLINE void bind_if_unknown(i64 found) {
    if (symbols_[Symbol] < 0) symbols_[Symbol] = found;
  }

  i64 symbols_[L::table.symbol_count + 1];
  DLDevice device_{};
};

// Checks one value on its own. `label` starts the path of an error.
template <class D>
TABI_INLINE TabiError* verify(const TabiValue& cell, const char* label, Role role) {
  if (FastCheck<Alone<D>>().args(nullptr, &cell)) [[likely]] {
    return nullptr;
  }
  return check_value({label, role, slot_of<D>(), &cell});
}

}  // namespace tabi::inline v2::detail
