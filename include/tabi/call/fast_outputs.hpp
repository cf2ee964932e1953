// The fast path for the arrays that a call writes its results to, once FastCheck has passed them.
#pragma once

#include "tabi/call/fast_array.hpp"
#include "tabi/check/fast_check.hpp"

namespace tabi::inline v3::detail {

constexpr bool is_plain_scalar(Slot slot) {
  return slot->kind == Kind::scalar && !slot->optional && !says_more(slot);
}

// Whether each array in it is in a slot of its own.
constexpr bool shows_arrays(Slot root) {
  return !is_wide(root) && !has_kind(root, Kind::any) && !has_kind(root, Kind::either) &&
         !has_kind(root, Kind::dict_of);
}

// L is a Lowered, whose results show their arrays.
template <class L>
class TABI_HIDDEN FastOutputs {
  using Check = FastCheck<L>;
  static constexpr Slot results = results_of(L::table);
  static constexpr bool may_alias = has_aliases(L::table);

 public:
  // Whether the outputs, from result `First` on, share no memory with anything else in the call,
  // except as a MayAlias allows.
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
      const DLTensor* tensors[results.size() - First + 1]{};
      u64 aliases[results.size() - First + 1]{};
      u32 count = 0;
      const auto is_apart = [&](Footprint range, u64 own, const DLTensor& t) TABI_INLINE_LAMBDA {
        return for_all(count, [&](u32 i) TABI_INLINE_LAMBDA {
          return !all[i].meets(range) ||
                 (may_alias && (aliases[i] & own) != 0 && is_same_view(*tensors[i], t));
        });
      };
      const auto add = [&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
        all[count] = footprint_for(rule, t);
        if constexpr (may_alias) tensors[count] = &t, aliases[count] = rule.aliases;
        const bool fits = is_whole(rule, t) && is_apart(all[count], 0, t);
        return ++count, fits;
      };
      return each_output(add) &&
             each_arg([&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
               return is_apart(footprint_for(rule, t), rule.aliases, t);
             });
    } else {
      OutputRanges outputs;
      Footprint* next = outputs.begin();
      u64 last_end = 0;
      bool ascending = true;
      if (!each_output([&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
            if (next == outputs.begin() + OutputRanges::capacity || !is_whole(rule, t))
              return false;
            const Footprint range = *std::exchange(next, next + 1) = footprint_for(rule, t);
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

  // Of outputs that are all numbers and dense arrays: sets a bit of `shared`, by result, for each
  // that meets an argument. It is clear for one with TABI_IN_PLACE, which must have just the
  // elements of one Writable argument. False if it has not, or if two outputs meet.
  template <bool InPlace>
  TABI_INLINE static bool find_shared(const TabiValue* args, const TabiValue* cells, u32& shared) {
    Footprint all[results.size()];
    u32 unmatched = 0;  // a bit for each that is in place
    const auto each_array = [](const auto& visit) TABI_INLINE_LAMBDA {
      return each_index(visit, std::make_integer_sequence<u32, results.size()>{});
    };
    const auto output = [&](const ArrayRule& rule, u32 i) TABI_INLINE_LAMBDA {
      all[i] = footprint_for(rule, *cells[i].as.tensor);
      if (InPlace && (cells[i].flags & TABI_IN_PLACE) != 0) unmatched |= 1U << i;
      return each_array([&](const ArrayRule& /*other*/, u32 j)
                            TABI_INLINE_LAMBDA { return j >= i || !all[j].meets(all[i]); });
    };
    const auto arg = [&](const ArrayRule& rule, const DLTensor& t) TABI_INLINE_LAMBDA {
      const Footprint range = footprint_for(rule, t);
      return each_array([&](const ArrayRule& /*output*/, u32 i) TABI_INLINE_LAMBDA {
        if (!all[i].meets(range)) [[likely]] {
          return true;
        }
        if (!InPlace || (cells[i].flags & TABI_IN_PLACE) == 0) return shared |= 1U << i, true;
        return rule.options.writable && is_dense(rule) && range.begin == all[i].begin &&
               range.end == all[i].end && same_shape(t, *cells[i].as.tensor) &&
               (std::exchange(unmatched, unmatched & ~(1U << i)) & (1U << i)) != 0;
      });
    };
    return each_array(output) && each_in<Builder::args_node>(args, arg) && unmatched == 0;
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

  // Whether `visit(rule, index)` holds for each result that is an array.
  template <class Visit, u32... I>
  TABI_INLINE static bool each_index(const Visit& visit,
                                     std::integer_sequence<u32, I...> /*each*/) {
    return ((results[I]->kind != Kind::array ||
             visit(Check::template rule<results->items.first + I>, I)) &&
            ...);
  }

  // Whether `visit(rule, tensor)` holds for each array.
  template <u32 N, class Visit>
  TABI_INLINE static bool each([[maybe_unused]] const TabiValue& cell,
                               [[maybe_unused]] const Visit& visit) {
    constexpr Slot slot = Check::slot(N);
    if constexpr (!has_kind(slot, Kind::array) && !has_kind(slot, Kind::any)) {
      return true;
    } else if constexpr (slot->kind == Kind::any || slot->kind == Kind::either) {
      // Nothing has checked what is in an Any.
      return !has_record(cell) || each_tensor(&cell, 1, [&visit](const TabiValue& inner) {
        return can_read_shape(*inner.as.tensor) && !is_padded(inner) &&
               visit(ArrayRule{}, *inner.as.tensor);
      });
    } else if (slot->optional && cell.kind == TABI_NULL) {
      return true;
    } else if constexpr (slot->kind == Kind::array) {
      return visit(Check::template rule<N>, *cell.as.tensor);
    } else if constexpr (is_record(slot->kind)) {
      return each_in<N>(cell.as.list->items, visit);
    } else {
      constexpr bool keyed = slot->kind == Kind::dict_of;
      const TabiValue* item = cell.as.list->items;
      for (const TabiValue* end = item + cell.as.list->size; item != end; ++item) {
        if (!each_in<N>(keyed ? ++item : item, visit)) return false;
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
