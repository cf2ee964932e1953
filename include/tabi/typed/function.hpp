// The caller's side.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/bind/infer.hpp"
#include "tabi/typed/into.hpp"
#include "tabi/typed/output_plan.hpp"

#include "tabi/core/callee.hpp"
#include "tabi/core/stream_order.hpp"
#include "tabi/marshal/lending.hpp"
#include "tabi/typed/annotations.hpp"
#include "tabi/typed/entry.hpp"

namespace tabi::inline v3 {

template <class Sig>
class Function;
class PreparedCall;

namespace detail {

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

// What `with` and `into` give. `Held` is a reference to the Function's Bound, or a copy if that was
// a temporary. It refers to the outputs that were lvalues.
template <class Sig, class Held, class Outputs = void>
class Configured {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): it is not always copied
  TABI_INLINE Configured(const Bound& bound, const TabiContextEx2& context, Outputs outputs)
      : bound_(bound), context_(context), outputs_(std::move(outputs)) {}

  TABI_INLINE Configured with(const Context& context) const {
    return {bound_, to_abi(context), outputs_};
  }

  template <class... A>
  TABI_INLINE auto operator()(A&&... args) const {
    return Caller<Sig>::call_into(bound_, context_.base.struct_size != 0 ? &context_.base : nullptr,
                                  outputs_, refer_to(args...));
  }

  template <class... A>
  auto prepare(A&&... args) const {
    return Caller<Sig>::prepare(bound_, context_, outputs_, std::forward<A>(args)...);
  }

 private:
  Held bound_;
  TabiContextEx2 context_;  // all zero if there is none
  Outputs outputs_;
};

template <class Sig, class Held>
class Configured<Sig, Held, void> {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): it is not always copied
  TABI_INLINE Configured(const Bound& bound, const Context& context)
      : bound_(bound), context_(to_abi(context)) {}

  template <class... O>
  TABI_INLINE auto into(O&&... outputs) const {
    return Configured<Sig, Held, Parts<O...>>(bound_, context_, {{std::forward<O>(outputs)}...});
  }

  template <class... A>
  TABI_INLINE auto operator()(A&&... args) const {
    return Caller<Sig>::call(bound_, &context_.base, refer_to(args...));
  }

  template <class... A>
  auto infer(A&&... args) const {
    return Caller<Sig>::template ask<detail::infer>(bound_, &context_.base, refer_to(args...));
  }

  template <class... A>
  auto scratch_bytes(A&&... args) const {
    return Caller<Sig>::template ask<detail::scratch_bytes>(bound_, &context_.base,
                                                            refer_to(args...));
  }

  template <class... A>
  auto prepare(A&&... args) const {
    return into().prepare(std::forward<A>(args)...);
  }

 private:
  Held bound_;
  TabiContextEx2 context_;
};

template <class Sig>
struct Expiring<Function<Sig>> : ExpiringBase<Function<Sig>> {
  using ExpiringBase<Function<Sig>>::ExpiringBase;

  auto with(const Context& context) const {
    return static_cast<const Function<Sig>&&>(*this).with(context);
  }
  template <class... O>
  auto into(O&&... outputs) const {
    return with({}).into(std::forward<O>(outputs)...);
  }
};

// Its reflection, up to the scratch, which callers do not see.
template <class Sig>
constexpr std::string_view seen_by_callers() {
  using Data = typename CallOf<Sig>::Data;
  const std::string_view json = Reflection<Data>::json.data();
  return json.substr(0, json.rfind(R"(],"v":1)"));
}

template <class A, class B>
concept SameSignature = seen_by_callers<A>() == seen_by_callers<B>();

}  // namespace detail

/// A function with the signature `Sig`, such as `f32(Ndarray<f32, Dyn>)`. It comes from
/// `make_function`, `Module::get` or `bind_function`. It is immutable and cheap to copy, and many
/// threads may call it at once. It outlives its `Module`, and its results and errors outlive it.
template <class Sig>
class Function {
 public:
  /// What a successful call gives: the result of `Sig`, as `Owned`. Several results, with any
  /// `Out`s, come as `Results`.
  /// @show using result_type
  using result_type = typename detail::Caller<Sig>::Value;

  /// Calling a default-constructed one fails with `not_found`.
  Function() = default;
  /// Converts between two ways to spell one signature. `bind_function` matches signatures that
  /// differ.
  template <class Other>
    requires(!std::is_same_v<Other, Sig> && detail::SameSignature<Other, Sig> &&
             !detail::CallOf<Sig>::has_defaults)
  Function(const Function<Other>& other) : bound_(other.bound_) {
    // Their scratch may differ.
    bound_.own_says_more = bound_.own != nullptr;
  }
  Function(detail::Unchecked /*tag*/, detail::Bound bound) : bound_(std::move(bound)) {}

  /// Calls the function, with arguments by position or as `"name"_a = value`. They are borrowed for
  /// the call, and each tensor is passed as it is. What the types show to be wrong does not
  /// compile. Any other argument that does not fit fails the call before the callee runs, with the
  /// `ErrorCode` for what is wrong. The callee's own error, or what it throws, also becomes the
  /// call's.
  template <class... A>
  TABI_INLINE Result<result_type> operator()(A&&... args) const {
    return detail::Caller<Sig>::call(bound_, nullptr, detail::refer_to(args...));
  }

  /// `f.with(context)(args...)` calls with a `Context`. The object that it gives also has `into`,
  /// `infer`, `scratch_bytes` and `prepare`. That object keeps a temporary `Function`, and refers
  /// to any other.
  /// @show auto with(const Context& context) const
  TABI_INLINE detail::Configured<Sig, const detail::Bound&> with(
      const Context& context) const& TABI_LIFETIMEBOUND {
    return {bound_, context};
  }
  /// @private
  detail::Configured<Sig, detail::Bound> with(const Context& context) const&& {
    return {bound_, context};
  }

  /// `f.into(outputs...)(args...)` puts each result in your own buffer or variable, and gives a
  /// `Result<void>`. Outputs go by position or by name. If any has a name, others may be left out,
  /// and the call returns the results that have no output. Outputs are checked with the arguments,
  /// and docs/calls.md says what each may be. The object that it gives also has `with` and
  /// `prepare`. That object keeps the function and each output if it is a temporary, and otherwise
  /// refers to it.
  /// @show template <class... O> auto into(O&&... outputs) const
  template <class... O>
  TABI_INLINE auto into(O&&... outputs) const& TABI_LIFETIMEBOUND {
    return detail::Configured<Sig, const detail::Bound&, detail::Parts<O...>>(
        bound_, {}, {{std::forward<O>(outputs)}...});
  }
  /// @private
  template <class... O>
  auto into(O&&... outputs) const&& {
    return std::move(*this).with({}).into(std::forward<O>(outputs)...);
  }

  /// Checks the arguments as a call would, except for `Disjoint`, and gives what they fix of each
  /// result. It calls nothing and reads no data, so a `TensorSpec` or a `DLTensor` with null data
  /// will do for an array.
  template <class... A>
  Result<std::vector<TensorSpec>> infer(A&&... args) const {
    return with({}).infer(args...);
  }

  /// Gives the size of the `workspace` that a call would need. It takes and checks its arguments as
  /// `infer` does. Ask after `with` if there are `threads`, since `ThreadCount` depends on those.
  template <class... A>
  Result<std::size_t> scratch_bytes(A&&... args) const {
    return with({}).scratch_bytes(args...);
  }

  /// Checks a call once, and gives it to be made many times. A function with results needs `into`
  /// first, as in `f.with(context).into(y).prepare(x)`. It fails as the call would. It also refuses
  /// an output that would need a copy: with `access` if that overlaps another array, and otherwise
  /// with `layout`. A temporary that owns its elements, such as a vector, does not compile. It
  /// needs `<tabi/tabi.hpp>`.
  /// @show template <class... A> Result<PreparedCall> prepare(A&&... args) const
  template <class... A>
  auto prepare(A&&... args) const {
    return into().prepare(std::forward<A>(args)...);
  }

  const Callee& callee() const TABI_LIFETIMEBOUND { return bound_.callee; }

 private:
  template <class>
  friend class Function;
  friend const detail::Bound& bound_of(const Function& function) { return function.bound_; }

  detail::Bound bound_;
};

/// Gives the `Function` for a function or a lambda in this process. The callable's type is the
/// signature. The `Function` owns the callable, which runs on whichever threads call it. `name` is
/// copied, and starts the messages of its errors. The notes are the annotations of `TABI_EXPORT`,
/// and may come without a name. It throws an Error with the code `unsupported` if a default holds
/// an array, a handle or a dict, and as a call would if one does not fit its parameter.
template <class F, class... Notes>
auto make_function(F callable, const char* name = "", const Notes&... notes) {
  using namespace detail;
  using Sig = typename SigOf<F>::type;
  if constexpr (SigOf<F>::found && sizeof...(Notes) == 0) {
    const TabiFunctionEx record =
        Entry<Stored<F>, Sig>::describe(name, static_cast<void*>(new F(std::move(callable))));
    constexpr const Table& table = CallOf<Sig>::Data::table;
    return Function<Sig>(
        Unchecked{}, {.callee = Callee::adopt(Unchecked{}, record.base, Stored<F>::destroy).value(),
                      .trusted = record.base.trusted,
                      .own = &table,
                      .first_out = first_out(table),
                      .trusted_into = record.base.trusted});
  } else if constexpr (SigOf<F>::found && require_annotations<Sig, Notes...>()) {
    using Whole = Annotated<Sig, TypeList<Notes...>>;
    const Signature signature = Whole::signature(notes...);
    raise_if(check_defaults(table_of(signature)));
    const std::string json = to_json(signature);
    TabiFunctionEx record = Entry<Stored<F>, Sig, typename Whole::type>::describe(
        name, static_cast<void*>(new F(std::move(callable))));
    record.base.signature = json.c_str();
    record.base.flags |= flags_from<Notes...>();
    return Function<typename Whole::type>(
        Unchecked{}, {.callee = Callee::adopt(Unchecked{}, record.base, Stored<F>::destroy).value(),
                      .trusted = record.base.trusted,
                      .own = &table_of(signature),
                      .own_owner = owner_of(signature),
                      .first_out = first_out(table_of(signature)),
                      .trusted_into = record.base.trusted,
                      .defaults = &table_of(signature)});
  } else {
    return Function<Sig>();
  }
}

template <class F, class First, class... Notes>
  requires detail::Note<First>::is_valid
auto make_function(F callable, const First& first, const Notes&... notes) {
  return make_function(std::move(callable), "", first, notes...);
}

}  // namespace tabi::inline v3
