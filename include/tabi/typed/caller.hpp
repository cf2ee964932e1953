// One typed call: packing the arguments, calling, and taking the results.
#pragma once

#include <type_traits>
#include <utility>

#include "tabi/bind/infer.hpp"
#include "tabi/typed/into.hpp"
#include "tabi/typed/output_plan.hpp"

#include "tabi/core/callee.hpp"
#include "tabi/core/stream_order.hpp"
#include "tabi/marshal/lending.hpp"
#include "tabi/typed/entry.hpp"

namespace tabi::inline v3::detail {

// The cells that receive a result of type D, with its records laid out.
template <class D, Form = form_of<D>>
struct ResultStorage {
  TABI_INLINE explicit ResultStorage(TabiValue& cell) { set_null(cell); }
};

template <class D, class Indices = std::make_index_sequence<Descriptor<D>::size>>
struct ItemStorage;
template <class D, size_t... I>
struct ItemStorage<D, std::index_sequence<I...>> {
  TABI_INLINE ItemStorage() : stored{{ResultStorage<unnamed_t<item_at<D, I>>>(cells[I])}...} {}

  TabiValue cells[sizeof...(I) != 0 ? sizeof...(I) : 1];
  Parts<ResultStorage<unnamed_t<item_at<D, I>>>...> stored;
};

template <class D>
struct ResultStorage<D, Form::record> {
  TABI_INLINE explicit ResultStorage(TabiValue& cell) : list{items.cells, Descriptor<D>::size} {
    set_pointer(cell, TABI_LIST, TABI_DESTINATION, &list);
  }

  ItemStorage<D> items;
  TabiList list;
};

template <class D>
struct ResultStorage<D, Form::optional> : ResultStorage<item_t<D>> {
  using ResultStorage<item_t<D>>::ResultStorage;
};

// What a call may do with each argument of the Lowered L.
template <class L>
struct TABI_HIDDEN Accesses {
  struct Each {
    bool on_device;
    bool writes;
  };
  static constexpr auto of = [] {
    std::array<Each, args_of(L::table).size()> all{};
    for (u32 i = 0; i != all.size(); ++i)
      all[i] = {may_hold_device(args_of(L::table)[i]), may_be_written(args_of(L::table)[i])};
    return all;
  }();
};

// dynamic/prepared_call.hpp defines it.
template <class Sig>
struct Preparer;

// Calls a checked callee that has the signature Sig. It checks nothing itself.
template <class Sig>
struct Caller {
  using Call = CallOf<Sig>;
  using Args = typename Call::Args;
  using Returns = typename Call::Returns;
  using Value = std::conditional_t<std::is_void_v<typename Call::Return>, void,
                                   owned_t<unnamed_t<typename Call::Return>>>;
  static constexpr size_t arg_count = Descriptor<Args>::size;
  static constexpr size_t result_count = Descriptor<Returns>::size;

  template <class Values>
  TABI_INLINE static Result<Value> call(const Bound& bound, const TabiContext* context,
                                        Values values) {
    const Callee& callee = bound.callee;
    if constexpr (require_placed<Args, Values>()) {
      bool ok = true;
      Items<Args, Values> args(values, ok);
      fill_defaults<Values>(bound, args.cells);
      if (!ok || is_cancelled(context)) [[unlikely]] {
        return failure_in(callee, ok ? cancelled() : no_memory());
      }
      Uses uses(context);
      if (TabiError* error = begin(uses, args)) return failure_in(callee, error);
      ItemStorage<Returns> results;
      const TabiFunction& function = callee.abi();
      const TabiCall entry =
          Items<Args, Values>::statically_checked ? bound.trusted : function.call;
      TabiError* error = entry(function.state, context, args.cells, arg_count,
                               result_count != 0 ? results.cells : nullptr, result_count);
      if (error != nullptr) [[unlikely]] {
        return failure_in(callee, error);
      }
      return take(callee, results.cells);
    } else {
      return Failure{};
    }
  }

  template <class Outputs, class Values>
  TABI_INLINE static auto call_into(const Bound& bound, const TabiContext* context,
                                    Outputs& outputs, Values values) {
    using Wanted = OutputPlan<Returns, std::remove_cv_t<Outputs>>;
    using Slots = Output<typename Wanted::Each::Given>;
    if constexpr (require_placed<Slots, std::remove_cv_t<Outputs>>() &&
                  require_placed<Args, Values>()) {
      bool ok = true;
      Items<Args, Values> args(values, ok);
      fill_defaults<Values>(bound, args.cells);
      Items<Slots, Outputs> buffers(outputs, ok);
      Uses uses(context);
      TabiError* error = !ok                     ? no_memory()
                         : is_cancelled(context) ? cancelled()
                                                 : begin(uses, args);
      if constexpr (has_devices && !Standalone<Items<Slots, Outputs>>) {
        for (size_t i = 0; error == nullptr && i != Descriptor<Slots>::size; ++i)
          error = uses.add(buffers.cells[i], true);
      }
      if constexpr (Wanted::spreads || Wanted::Each::returns_rest) {
        return call_into_parts<Wanted>(bound, context, args.cells, buffers.cells, error);
      } else {
        using Unrolled = Into<typename Call::Data, Items<Args, Values>::statically_checked>;
        constexpr bool trusted = Items<Slots, Outputs>::statically_checked;
        return outcome(bound, error != nullptr ? error
                                               : Unrolled::template call<trusted, Wanted::in_place>(
                                                     bound, context, args.cells, buffers.cells));
      }
    } else {
      return Result<void>();
    }
  }

  // `Ask` is `infer` or `scratch_bytes`.
  template <auto Ask, class Values>
  static auto ask(const Bound& bound, const TabiContext* context, Values values)
      -> decltype(Ask(Call::Data::table, bound, context, TabiValue{})) {
    if constexpr (require_placed<Args, Values>()) {
      bool ok = true;
      Items<Args, Values> args(values, ok);
      fill_defaults<Values>(bound, args.cells);
      if (ok) return Ask(Call::Data::table, bound, context, Cells(args.cells, arg_count).cell());
    }
    return failure_in(bound.callee, no_memory());
  }

  template <class Outputs, class... A>
  static auto prepare(const Bound& bound, const TabiContextEx2& context, const Outputs& outputs,
                      A&&... given) {
    using Wanted = OutputPlan<Returns, Outputs>;
    using Slots = Output<typename Wanted::Each::Given>;
    using Values = decltype(refer_to(given...));
    constexpr bool has_outputs =
        !Wanted::Each::returns_rest && (result_count == 0 || !std::is_same_v<Outputs, Parts<>>);
    static_assert(has_outputs,
                  "tabi: a prepared call returns nothing; give into() an output for each result");
    static_assert(!(lends_elements<A>() || ...) && !lends_elements<Outputs>(),
                  "tabi: a prepared call would outlive this temporary; keep it in a variable, or "
                  "pass an array that has an owner");
    if constexpr (!has_outputs) {
      return Result<void>();
    } else if constexpr (require_placed<Slots, Outputs>() && require_placed<Args, Values>()) {
      bool ok = true;
      Values values = refer_to(given...);
      Items<Args, Values> args(values, ok);
      fill_defaults<Values>(bound, args.cells);
      Items<Slots, const Outputs> buffers(outputs, ok);
      const Cells members(buffers.cells, Descriptor<Slots>::size);
      return ok ? Preparer<Sig>::prepare(  // tabi: prepare needs <tabi/tabi.hpp>
                      bound, context, args.cells, Wanted::spreads ? &members.cell() : buffers.cells)
                : failure_in(bound.callee, no_memory());
    } else {
      return Result<void>();
    }
  }

 private:
  template <class>
  friend struct Caller;

  static constexpr bool has_devices =
      may_hold_device(args_of(Call::Data::table)) || may_hold_device(results_of(Call::Data::table));
  using Uses = std::conditional_t<has_devices, StreamUses, const TabiContext*>;

  // Views and numbers know no stream.
  template <class Packed>
  TABI_INLINE static TabiError* begin([[maybe_unused]] Uses& uses,
                                      [[maybe_unused]] const Packed& args) {
    TabiError* error = nullptr;
    if constexpr (has_devices && !Standalone<Packed>) {
      for_all(arg_count, [&](size_t i) TABI_INLINE_LAMBDA {
        return !Accesses<typename Call::Data>::of[i].on_device ||
               (error = uses.add(args.cells[i], Accesses<typename Call::Data>::of[i].writes)) ==
                   nullptr;
      });
    }
    return error;
  }

  TABI_INLINE static Result<void> outcome(const Bound& bound, TabiError* error) {
    if (error != nullptr) [[unlikely]] {
      return failure_in(bound.callee, error);
    }
    return {};
  }

  // For outputs that are only some of the results, or the members of the only one. With an `error`
  // it makes no call.
  template <class Wanted>
  static auto call_into_parts(const Bound& bound, const TabiContext* context, const TabiValue* args,
                              TabiValue* outputs, TabiError* error) {
    using Rest =
        Caller<std::conditional_t<Wanted::Each::returns_rest,
                                  typename ReturnOf<typename Wanted::Each::Rest>::type, void>()>;
    const Table& table = Call::Data::table;
    const Slot slots = Wanted::spreads ? results_of(table)[0] : results_of(table);
    ItemStorage<typename Rest::Returns> rest;
    KeptResult kept[Rest::result_count + 1];
    for (u32 i = 0, next = 0; i < slots.size(); ++i) {
      if (!Wanted::Each::comes_back(i)) continue;
      kept[next].stand_in(outputs[i], slots[i], rest.cells[next]);
      ++next;
    }
    const Cells members(outputs, slots.size());
    if (error == nullptr) {
      error = detail::call_into(bound.callee.abi(), table, context, args,
                                Wanted::spreads ? &members.cell() : outputs);
    }
    if (error == nullptr) return Rest::take(bound.callee, rest.cells);
    release_results(rest.cells, Rest::result_count);
    return Result<typename Rest::Value>(failure_in(bound.callee, error));
  }

  template <class Values>
  TABI_INLINE static void fill_defaults([[maybe_unused]] const Bound& bound,
                                        [[maybe_unused]] TabiValue* cells) {
    constexpr bool leaves_out = [] {
      bool found = false;
      for (size_t i = 0; i < arg_count; ++i) found = found || is_left_out<Values>(i);
      return found;
    }();
    if constexpr (leaves_out) {
      for (size_t i = 0; bound.defaults != nullptr && i < arg_count; ++i) {
        const Slot slot = args_of(*bound.defaults)[i];
        if (is_left_out<Values>(i) && slot.has_default()) cells[i] = slot.default_cell();
      }
    }
  }

  template <class Values>
  static constexpr bool is_left_out(size_t argument) {
    const int source = Placed<Args, Values>::plan.source[argument];
    return source == defaulted || source == left_out;
  }

  template <Hold H>
  TABI_INLINE static Value unpack(TabiValue* cells) {
    if constexpr (Call::spread) {
      TabiList list{cells, result_count};
      return read<Value>(From<H>{pointer_cell(TABI_LIST, 0, &list)});
    } else {
      return read<Value>(From<H>{*cells});
    }
  }

  TABI_INLINE static Result<Value> take([[maybe_unused]] const Callee& callee,
                                        [[maybe_unused]] TabiValue* cells) {
    if constexpr (std::is_void_v<Value>) {
      return {};
    } else if constexpr (runs_user_code<Value>()) {
      const ResultGuard guard(cells, result_count);
      return guarded([cells]() -> Result<Value> { return unpack<Hold::share>(cells); },
                     [&callee](TabiError* error) { return failure_in(callee, error); });
    } else {
      return {Unchecked{}, [cells]() TABI_INLINE_LAMBDA { return unpack<Hold::steal>(cells); }};
    }
  }
};

}  // namespace tabi::inline v3::detail
