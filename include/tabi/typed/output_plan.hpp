// Which results `into` has outputs for, worked out while compiling.
#pragma once

#include <type_traits>
#include <utility>

#include "tabi/call/store_owned.hpp"
#include "tabi/marshal/marshal.hpp"

namespace tabi::inline v3::detail {

template <class... K, class... D>
Results<BasicNamed<K, D>...>* fields_as_results(TypeList<BasicField<K, D>...>);

// A function that returns one struct takes an output for it, or else outputs for its members.
template <class Returns, class... O>
struct OutputSlots {
  using type = Returns;
};
template <class D, class... O>
  requires(is_record_of<D>(Kind::dict) && (sizeof...(O) != 1 || (IsKeyword<O> && ...)))
struct OutputSlots<Results<D>, O...> {
  using type = std::remove_pointer_t<decltype(fields_as_results(typename Descriptor<D>::Items{}))>;
};

template <class Returns, class Outputs>
struct OutputPlan;
template <class Returns, size_t... J, class... O>
struct TABI_HIDDEN OutputPlan<Returns, PartsOf<std::index_sequence<J...>, O...>> {
  using Slots = typename OutputSlots<Returns, O...>::type;
  using All = typename Descriptor<Slots>::Items;
  static constexpr bool spreads = !std::is_same_v<Slots, Returns>;
  static constexpr bool in_place = (IsInPlace<std::remove_cvref_t<O>>::value || ...);

  // Whether slot I has no output, by position or by name.
  template <size_t I, class Key = typename Unnamed<type_at<I, All>>::key>
  static constexpr bool is_left_out =
      !((IsKeyword<O> ? std::is_same_v<key_of_value<O>, Key> : I == J) || ...);

  template <class Indices>
  struct Split;
  template <size_t... I>
  struct Split<std::index_sequence<I...>> {
    // Only then do the results without an output come back. Otherwise they are dropped.
    static constexpr bool returns_rest =
        (IsKeyword<O> || ...) &&
        ((is_left_out<I> && form_of<unnamed_t<type_at<I, All>>> != Form::optional) || ...);
    static constexpr bool comes_back(size_t slot) {
      return returns_rest && ((slot == I && is_left_out<I>) || ...);
    }

    using Given = std::conditional_t<
        returns_rest,
        Results<std::conditional_t<is_left_out<I>, Optional<bool>, type_at<I, All>>...>, Slots>;
    template <size_t Slot>
    using IfItComesBack = std::conditional_t<(returns_rest && is_left_out<Slot>),
                                             TypeList<type_at<Slot, All>>, TypeList<>>;
    using Rest = decltype((TypeList<>{} + ... + IfItComesBack<I>{}));
  };
  using Each = Split<std::make_index_sequence<Descriptor<Slots>::size>>;
};

// The return type that has these results.
template <class List>
struct ReturnOf;
template <class... D>
struct ReturnOf<TypeList<D...>> {
  using type = Results<D...>;
};
template <class D>
struct ReturnOf<TypeList<D>> {
  using type = D;
};

// An output that keeps its result, in a cell that is laid out for it.
struct KeptResult {
  void stand_in(TabiValue& output, Slot its_slot, TabiValue& its_cell) {
    *this = {{this, keep}, its_slot, &its_cell};
    set_pointer(output, Assignment::kind, 0, &assignment);
  }
  static bool keep(void* target, const TabiValue& result) {
    const auto& self = *static_cast<const KeptResult*>(target);
    return store_owned(self.slot, result, *self.cell);
  }

  Assignment assignment;
  Slot slot;
  TabiValue* cell;
};

}  // namespace tabi::inline v3::detail
