// The fast path for the arrays that a call writes its results to, once FastCheck has passed them.
#pragma once

#include "tabi/call/quick_array.hpp"
#include "tabi/descriptors/fast_check.hpp"

namespace tabi::inline v3::detail {

constexpr bool is_plain_scalar(Slot slot) {
  return slot->kind == Kind::scalar && !slot->optional && !says_more(slot);
}

// Whether each array in it is in a slot of its own.
constexpr bool shows_arrays(Slot root) {
  return !is_wide(root) && !has_kind(root, Kind::any) && !has_kind(root, Kind::either) &&
         !has_kind(root, Kind::dict_of);
}

// L is a Lowered, whose arguments show their arrays.
template <class L>
class TABI_HIDDEN FastOutputs {
  using Check = FastCheck<L>;
  static constexpr Slot results = results_of(L::table);

 public:
  // Whether the outputs, from result `First` on, share no memory with anything else in the call.
  template <u32 First>
  TABI_INLINE static bool are_apart(const TabiValue* args, const TabiValue* cells) {
    const auto each_output = [cells](const auto& visit) TABI_INLINE_LAMBDA {
      return each<results->items.first + First>(
          cells + First, visit, std::make_integer_sequence<u32, results.size() - First>{});
    };
    const auto each_arg = [args](const auto& visit) TABI_INLINE_LAMBDA {
      return each_in<Builder::args_node>(args, visit);
    };
    if constexpr (results.size() - First <= 4 && !has_items_from(First)) {
      Footprint all[results.size() - First + 1];
      u32 count = 0;
      const auto is_apart = [&](Footprint range) TABI_INLINE_LAMBDA {
        return for_all(count, [&](u32 i) TABI_INLINE_LAMBDA { return !all[i].meets(range); });
      };
      return each_output([&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
               all[count] = footprint_for(rule, t);
               return is_whole(rule, t) && is_apart(all[count]) && (++count, true);
             }) &&
             each_arg([&](const ArrayRule& rule, const DLTensor& t)
                          TABI_INLINE_LAMBDA { return is_apart(footprint_for(rule, t)); });
    } else {
      OutputRanges outputs;
      Footprint* next = outputs.begin();
      u64 last_end = 0;
      bool ascending = true;
      if (!each_output([&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
            if (next == outputs.begin() + OutputRanges::capacity || !is_whole(rule, t))
              return false;
            const Footprint range = *next++ = footprint_for(rule, t);
            if (range.begin < std::exchange(last_end, range.end)) [[unlikely]] {
              ascending = false;
            }
            return true;
          }) ||
          !outputs.finish(next, ascending)) {
        return false;
      }
      Footprint gap{0, 0};
      return each_arg([&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
        const Footprint range = footprint_for(rule, t);
        return gap.holds(range) || (gap = outputs.gap_at(range.begin)).holds(range);
      });
    }
  }

  // The same for all the outputs, which are numbers and arrays, if each with TABI_IN_PLACE has
  // just the elements of one Writable argument.
  TABI_INLINE static bool are_apart_or_in_place(const TabiValue* args, const TabiValue* cells) {
    Footprint all[results.size()];
    const DLTensor* tensors[results.size()];
    u32 count = 0;
    u32 unmatched = 0;  // a bit for each array that is in place
    for (u32 i = 0; i < results.size(); ++i) {
      if (cells[i].kind == TABI_TENSOR)
        unmatched |= u32{(cells[i].flags & TABI_IN_PLACE) != 0} << count++;
    }
    count = 0;
    const auto output = [&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
      const Footprint range = all[count] = footprint_for(rule, t);
      tensors[count] = &t;
      return for_all(count++, [&](u32 i) TABI_INLINE_LAMBDA { return !all[i].meets(range); });
    };
    const auto arg = [&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
      const Footprint range = footprint_for(rule, t);
      return for_all(count, [&](u32 i) TABI_INLINE_LAMBDA {
        return !all[i].meets(range) ||
               (rule.options.writable && is_dense(rule) && range.begin == all[i].begin &&
                range.end == all[i].end && same_shape(t, *tensors[i]) &&
                (std::exchange(unmatched, unmatched & ~(1U << i)) & (1U << i)) != 0);
      });
    };
    return each_in<Builder::results_node>(cells, output) &&
           each_in<Builder::args_node>(args, arg) && unmatched == 0;
  }

  // Gives a new array to each Out that is a usual one, and says whether that is all of them.
  TABI_INLINE static bool allocate_outs(const Check& check, const TabiContext* context,
                                        TabiValue* cells) {
    constexpr u32 first = returned_count(L::table);
    return allocate<results->items.first + first>(
        check, context != nullptr ? context->allocator : nullptr, cells + first,
        std::make_integer_sequence<u32, results.size() - first>{});
  }

 private:
  static constexpr bool has_items_from(u32 first) {
    while (first != results.size() && !has_items(results[first]->kind)) ++first;
    return first != results.size();
  }

  TABI_INLINE static bool is_whole(const ArrayRule& rule, const DLTensor& t) {
    return rule.options.layout == Layout::row_major || !may_overlap_itself(t);
  }

  // Whether `visit(rule, tensor)` holds for each array.
  template <u32 N, class Visit>
  TABI_INLINE static bool each([[maybe_unused]] const TabiValue& cell,
                               [[maybe_unused]] const Visit& visit) {
    constexpr Slot slot = Check::slot(N);
    if constexpr (!has_kind(slot, Kind::array)) {
      return true;
    } else if (slot->optional && cell.kind == TABI_NULL) {
      return true;
    } else if constexpr (slot->kind == Kind::array) {
      return visit(Check::template rule<N>, *cell.as.tensor);
    } else if constexpr (is_record(slot->kind)) {
      return each_in<N>(cell.as.list->items, visit);
    } else {
      const TabiValue* item = cell.as.list->items;
      for (const TabiValue* end = item + cell.as.list->size; item != end; ++item) {
        if (!each_in<N>(item, visit)) return false;
      }
      return true;
    }
  }

  template <u32 N, class Visit>
  TABI_INLINE static bool each_in(const TabiValue* cells, const Visit& visit) {
    return each<Check::slot(N)->items.first>(
        cells, visit, std::make_integer_sequence<u32, Check::slot(N).size()>{});
  }

  template <u32 First, class Visit, u32... I>
  TABI_INLINE static bool each([[maybe_unused]] const TabiValue* cells,
                               [[maybe_unused]] const Visit& visit,
                               std::integer_sequence<u32, I...> /*items*/) {
    return (each<First + I>(cells[I], visit) && ...);
  }

  template <u32 First, u32... I>
  TABI_INLINE static bool allocate(const Check& check, const TabiAllocator* allocator,
                                   TabiValue* cells, std::integer_sequence<u32, I...> /*outs*/) {
    return (allocate<First + I>(check, allocator, cells[I]) && ...);
  }

  template <u32 N>
  TABI_INLINE static bool allocate([[maybe_unused]] const Check& check,
                                   [[maybe_unused]] const TabiAllocator* allocator,
                                   [[maybe_unused]] TabiValue& cell) {
    constexpr Slot slot = Check::slot(N);
    if constexpr (slot->kind != Kind::array || slot->any_rank) {
      return false;
    } else {
      i64 shape[slot.size() + 1];
      DType dtype;
      return cell.flags == 0 && check.template describe<N>(shape, dtype) &&
             is_usual_array(Check::template rule<N>, allocator, shape) &&
             make_usual_array(cell, Check::template rule<N>, dtype, shape);
    }
  }
};

}  // namespace tabi::inline v3::detail
