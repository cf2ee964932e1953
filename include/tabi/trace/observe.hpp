#pragma once

#include <chrono>
#include <concepts>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/dynamic/bridge.hpp"
#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/impl/dynamic/rebuild.hpp"
#include "tabi/reflect/parse.hpp"
#include "tabi/trace/walk.hpp"

namespace tabi::inline v3 {

/// The arguments or the results of an `ObservedCall`. It reads as a `Result<List>` does, and
/// converts to one. The list is made when it is first asked for, so an observer pays only for what
/// it reads.
class ObservedValues {
 public:
  /// @private
  ObservedValues(const detail::Location& root, const detail::Cells& cells, TabiError* error)
      : root_(&root), cells_(&cells), error_(error) {}
  /// A copy has its list, and may outlive the call.
  ObservedValues(const ObservedValues& other) : made_(other.get()) {}
  ObservedValues& operator=(const ObservedValues& other) {
    if (this != &other) made_ = other.get();
    return *this;
  }
  ~ObservedValues() = default;

  operator const Result<List>&() const TABI_LIFETIMEBOUND { return get(); }
  explicit operator bool() const { return static_cast<bool>(get()); }
  Error error() const { return get().error(); }
  const List& value() const TABI_LIFETIMEBOUND { return get().value(); }
  const List& operator*() const TABI_LIFETIMEBOUND { return value(); }
  const List* operator->() const TABI_LIFETIMEBOUND { return &value(); }

 private:
  const Result<List>& get() const;

  const detail::Location* root_ = nullptr;
  const detail::Cells* cells_ = nullptr;
  TabiError* error_ = nullptr;  // the call's, in place of its results
  mutable std::optional<Result<List>> made_;
};

/// What an observer sees of a call. It is valid until the observer returns, and on one thread at a
/// time. The tensors are the call's own, so only one that has an owner may be kept.
struct ObservedCall {
  const Callee& function;
  Context context;
  /// A value for each parameter, as the call left it. It is an error if the values break the ABI's
  /// rules, or if memory ran out.
  ObservedValues args;
  /// A value for each result, or the call's error. It may also be an error as `args` may.
  ObservedValues results;
  /// It is set if the call failed. Its message does not start with the function's name.
  std::optional<Error> error;
  /// The time of the call alone. Work that is left on a stream is not waited for.
  std::chrono::nanoseconds duration;
};

namespace detail {

// A function, as one that checks its calls wherever it has a signature.
class Wrapped {
 public:
  static Result<Wrapped> of(const Callee& callee) {
    if (&callee.abi() == &no_function) return Failure{unbound()};
    if (callee.abi().signature == nullptr) return Wrapped(callee, callee, std::nullopt);
    const Result<Signature> own = parse_signature(callee.reflection());
    if (!own) return failure_in(callee, failure_of(own).error);
    const Result<Bound> checked = adapt_as_is(enforced_part(callee, *own), callee, &*own);
    if (!checked) return failure_in(callee, failure_of(checked).error);
    return Wrapped(callee, checked->callee, *own);
  }

  const Callee& original() const { return original_; }
  const Roots& roots() const { return roots_; }

  // `tentative` is what the caller added to the number of arguments.
  TabiError* call(const TabiContext* context, const Cells& args, const Cells& results,
                  size_t tentative = 0) const {
    const TabiFunction& function = checked_.abi();
    return call_unchecked(function.call, function.state, context, args.data(),
                          args.size() + tentative, const_cast<TabiValue*>(results.data()),
                          results.size());
  }

  // A function like this one, whose calls go to `state->call`. It takes `state` over. If
  // `State::passes_tentative_calls`, it takes them whenever this one does.
  template <class State>
  Result<Callee> front(State* state, const char* signature, Specialise specialise = nullptr) const {
    TabiFunction record = original_.abi();
    record.signature = signature;
    record.result_count = checked_.abi().result_count;
    record.flags |= checked_.abi().flags & TABI_FUNCTION_CHECKED;
    record.state = state;
    record.trusted = nullptr;
    record.call = [](void* self, const TabiContext* context, const TabiValue* args,
                     size_t arg_count, TabiValue* results, size_t result_count) {
      State& own = *static_cast<State*>(self);
      const size_t wanted = own.wrapped.checked_.abi().result_count;
      if (TabiError* error = check_counts(context, results, result_count, wanted)) return error;
      if constexpr (State::passes_tentative_calls) {
        const size_t tentative = arg_count & TABI_TENTATIVE_INTO;
        return own.call(context, Cells(args, arg_count - tentative), Cells(results, result_count),
                        tentative);
      } else {
        return own.call(context, Cells(args, arg_count), Cells(results, result_count));
      }
    };
    const bool is_tentative = State::passes_tentative_calls && takes_tentative_calls(checked_);
    // Nothing would see a graph's replays.
    record.flags &= ~u64{TABI_FUNCTION_TENTATIVE | TABI_FUNCTION_CAPTURABLE};
    record.flags |= is_tentative ? u64{TABI_FUNCTION_TENTATIVE} : 0;
    return Callee::adopt(Unchecked{}, record, Stored<State>::destroy, specialise);
  }

 private:
  Wrapped(const Callee& original, const Callee& checked, const std::optional<Signature>& signature)
      : original_(original), checked_(checked), roots_(signature) {}

  Callee original_;
  Callee checked_;
  Roots roots_;
};

// Whether the containers are those of the slot, whatever is wrong with the leaves.
inline bool has_containers_of(Slot slot, const TabiValue& cell) {
  if (!has_items(slot->kind) || !is_container(cell)) return true;
  if (!is_well_formed(cell) || cell.kind != cell_kind_of(*slot.node)) return false;
  const TabiList& list = *cell.as.list;
  if (is_record(slot->kind) && list.size != slot.size()) return false;
  for (size_t i = 0; i < list.size; ++i) {
    const bool is_key = cell.kind == TABI_DICT && i % 2 == 0;
    if (!(is_key ? is_next_key(list, i) : has_containers_of(slot.item(i), list.items[i]))) {
      return false;
    }
  }
  return true;
}

// Cells that nobody has checked, as Values whose dicts have their keys.
inline Result<List> to_list(const Location& root, const Cells& cells) {
  TabiValue made{};
  TabiError* error = root.plan != nullptr && has_containers_of(root.slot, cells.cell())
                         ? rebuild(*root.plan, root.slot, cells.cell(), made)
                         : own(cells.cell(), made);
  Cell held(made);
  if (error != nullptr) return Failure{fail_in(root.path.label, error)};
  return Access::make<List>(std::move(held));
}

}  // namespace detail

inline const Result<List>& ObservedValues::get() const {
  using namespace detail;
  if (made_) return *made_;
  if (error_ == nullptr) return made_.emplace(to_list(*root_, *cells_));
  tabi_retain(&error_->object);
  return made_.emplace(Failure{error_});
}

namespace detail {

// What is done for an observer around each call. `after` gets what `before` gave.
template <class Observer>
struct WatcherFor {
  static_assert(
      std::invocable<const Observer&, const ObservedCall&>,
      "tabi: an observer is a Recorder, or takes a const ObservedCall& and is not mutable");

  WatcherFor(const Wrapped& /*wrapped*/, const Observer& given) : observer(given) {}

  static Null before(const Wrapped& /*wrapped*/, const Context& /*context*/,
                     const Cells& /*args*/) {
    return {};
  }
  void after(const Wrapped& /*wrapped*/, const ObservedCall& call, Null /*before*/) const {
    observer(call);
  }

  const Observer& observer;
};

// Stands between a function and its callers.
template <class Observer>
struct Watched {
  // A Recorder numbers and copies each call before it is made.
  static constexpr bool passes_tentative_calls =
      std::invocable<const Observer&, const ObservedCall&>;

  static Result<Callee> of(const Callee& callee, const Ref<Box<Observer>>& observer) {
    const Result<Wrapped> inner = Wrapped::of(callee);
    if (!inner) return failure_of(inner);
    return inner->front(new Watched{*inner, observer, {*inner, observer->value}},
                        callee.abi().signature, specialise);
  }

  // An engine's function may change to suit its caller, and is then still observed.
  static Result<Callee> specialise(const Callee& self, std::string_view declared) {
    const Watched& own = *static_cast<const Watched*>(self.abi().state);
    const Callee& original = own.wrapped.original();
    Result<Callee> fitted = specialised(original, declared);
    if (!fitted) return fitted;
    return &fitted->abi() == &original.abi() ? self : of(*fitted, own.observer);
  }

  TabiError* call(const TabiContext* context, const Cells& args, const Cells& results,
                  size_t tentative = 0) {
    using Clock = std::chrono::steady_clock;
    auto before = watcher.before(wrapped, from_abi(context), args);
    const Clock::time_point start = Clock::now();
    TabiError* outcome = wrapped.call(context, args, results, tentative);
    const Clock::duration duration = Clock::now() - start;
    if (outcome == TABI_DECLINED) return outcome;

    Ref<TabiError> error(outcome);
    const Location arg_root = wrapped.roots().args();
    const Location result_root = wrapped.roots().results();
    ObservedCall seen{wrapped.original(),
                      from_abi(context),
                      {arg_root, args, nullptr},
                      {result_root, results, outcome},
                      std::nullopt,
                      duration};
    if (error) seen.error.emplace(Ref(error).leak());
    Ref<TabiError> thrown(guarded([&]() -> TabiError* {
      watcher.after(wrapped, seen, before);
      return nullptr;
    }));
    if (error || !thrown) return error.leak();
    // Then they are numbers, and the caller's own.
    if (tentative != TABI_TENTATIVE_INTO)
      release_results(const_cast<TabiValue*>(results.data()), results.size());
    return fail_in("observer", thrown.leak());
  }

  Wrapped wrapped;
  Ref<Box<Observer>> observer;
  WatcherFor<Observer> watcher;
};

}  // namespace detail

/// Gives a function that does what the given one does, and then calls `observer` with a `const
/// ObservedCall&`, on the caller's thread. The observer may also be a `Recorder`. The new function
/// keeps the given one alive, and has its own copy of the observer, which all threads share. What
/// the observer throws fails a call that had not failed. Fails as `parse_signature` does if the
/// function's reflection cannot be read.
template <class Observer>
Result<Callee> observe(const Callee& callee, Observer&& observer) {
  using namespace detail;
  using Held = std::decay_t<Observer>;
  return Watched<Held>::of(callee, Ref(new Box<Held>(std::forward<Observer>(observer))));
}

template <class Sig, class Observer>
Result<Function<Sig>> observe(const Function<Sig>& function, Observer&& observer) {
  const Result<Callee> observed = observe(function.callee(), std::forward<Observer>(observer));
  if (!observed) return detail::failure_of(observed);
  // It keeps the function alive, so its defaults and all that `infer` needs stay good.
  const detail::Bound& inner = bound_of(function);
  return Function<Sig>(detail::Unchecked{},
                       {.callee = *observed,
                        .trusted = observed->abi().call,
                        .own = inner.own,
                        .own_owner = inner.own_owner,
                        .own_says_more = inner.own_says_more,
                        .adapter = inner.adapter,
                        .first_out = takes_tentative_calls(*observed) ? inner.first_out : ~0U,
                        .trusted_into = observed->abi().call,
                        .defaults = inner.defaults});
}

/// The observer sees the arguments once they are converted, and does not see a call that is refused
/// before that. What `with` and `into` have set is left behind, so apply those afterwards.
template <class Observer>
Result<DynFunction> observe(const DynFunction& function, Observer&& observer) {
  const Result<Callee> observed = observe(function.callee(), std::forward<Observer>(observer));
  if (!observed) return detail::failure_of(observed);
  const std::optional<Signature> declared = function.signature();
  Result<DynFunction> plain = bind_function(*observed);
  return !plain || !declared || plain->signature() == declared
             ? plain
             : bind_function(*observed, *declared, UncheckedNames::allow);
}

}  // namespace tabi::inline v3
