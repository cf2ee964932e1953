#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

#include "tabi/abi.h"
#include "tabi/core/object.hpp"
#include "tabi/core/result.hpp"

namespace tabi::inline v3 {

class Callee;

namespace detail {

using Specialise = Result<Callee> (*)(const Callee& callee, std::string_view declared);

struct Table;

// What an engine knows of the named result, beyond its signature, for these arguments of `table`.
// It fills `shape`, which has room for any rank, and gives the rank or -1.
using ShapeOfResult = int (*)(const Callee& callee, const Table& table, const TabiValue* args,
                              std::string_view result, i64* shape);

// The name and the signature lie behind it.
struct HeapCallee {
  TabiObject object;
  TabiFunction function;
  void (*release_state)(void*);
  Specialise specialise;
  ShapeOfResult shape_of_result;
  TabiPrepare prepare;
  bool is_tentative;  // in place of the flag, which a wrapper that copied the record would inherit
};

inline void destroy_callee(TabiObject* object) {
  auto* callee = reinterpret_cast<HeapCallee*>(object);
  if (callee->release_state != nullptr) callee->release_state(callee->function.state);
  free_object(object);
}

TABI_NONNULL TABI_COLD TabiError* unbound() {
  return new_error(ErrorCode::not_found, "called a function that was never bound", {});
}

inline TabiError* call_nothing(void* /*state*/, const TabiContext* /*context*/,
                               const TabiValue* /*args*/, size_t /*arg_count*/,
                               TabiValue* /*results*/, size_t /*result_count*/) {
  return unbound();
}

TABI_HIDDEN inline constexpr TabiFunction no_function{
    sizeof(TabiFunction), "", nullptr, call_nothing, nullptr, 0, 0, call_nothing};

}  // namespace detail

/// A shared, immutable reference to a function behind the C ABI, with no C++ types attached. To
/// call it, pass it to `bind_function`. Binding a default-constructed one fails with `not_found`.
class Callee {
 public:
  Callee() = default;
  // With no move, none is ever left dangling.
  Callee(const Callee&) = default;
  Callee& operator=(const Callee&) = default;
  ~Callee() = default;

  /// Makes a callee of a C function, as an engine's adapter does (see docs/reference/rules/abi.md).
  /// It copies the record and its strings.
  ///
  /// `release_state(function.state)` runs once, when the last copy is gone, or at once on failure.
  /// Without it, the state must outlive every copy.
  ///
  /// Binding calls `specialise`, if there is one, and binds the callee that it gives in place of
  /// this one. Its second argument is the caller's signature as JSON, or empty if the caller
  /// declares none.
  ///
  /// Fails with `malformed` if the record's `call` is null. It also does so if `struct_size` is too
  /// small, and then does not release the state.
  TABI_COLD static Result<Callee> adopt(const TabiFunction& function,
                                        void (*release_state)(void*) = nullptr,
                                        detail::Specialise specialise = nullptr) {
    using namespace detail;
    if (function.struct_size < offsetof(TabiFunction, flags)) {
      return Failure{
          fail(ErrorCode::malformed, Text() << "a TabiFunction's struct_size must be at least "
                                            << offsetof(TabiFunction, flags) << ", found "
                                            << function.struct_size)};
    }
    TabiFunction known{};
    std::memcpy(&known, &function,
                function.struct_size < sizeof known ? function.struct_size : sizeof known);
    known.struct_size = sizeof known;
    known.flags &= ~u64{TABI_FUNCTION_TENTATIVE | TABI_FUNCTION_OVERLOAD};
    if (known.trusted == nullptr) known.trusted = known.call;

    const std::string_view name = known.name != nullptr ? known.name : "";
    const std::string_view signature = known.signature != nullptr ? known.signature : "";
    auto* made = new_object<HeapCallee>(name.size() + signature.size() + 2, destroy_callee);
    if (made == nullptr) {
      if (release_state != nullptr) release_state(known.state);
      return Failure{no_memory()};
    }
    char* text = bytes_behind<char>(made);
    known.name = copy_string(name, text);
    if (known.signature != nullptr) known.signature = copy_string(signature, text);
    made->function = known;
    made->release_state = release_state;
    made->specialise = specialise;
    made->shape_of_result = nullptr;
    made->prepare = nullptr;
    made->is_tentative = false;

    Callee callee;
    callee.owner_ = Ref<HeapCallee>(made);
    callee.function_ = &made->function;
    if (known.call != nullptr) return callee;
    return Failure{fail_in(
        name, new_error(ErrorCode::malformed, "a TabiFunction's call must not be null", {}))};
  }

  // For a record whose TABI_FUNCTION_TENTATIVE and `prepare` are its own, and not copied from
  // another's.
  TABI_COLD static Result<Callee> adopt(detail::Unchecked /*tag*/, const TabiFunction& function,
                                        void (*release_state)(void*),
                                        detail::Specialise specialise = nullptr) {
    Result<Callee> callee = adopt(function, release_state, specialise);
    if (callee) {
      callee->owner_->is_tentative = function.struct_size >= offsetof(TabiFunction, trusted) &&
                                     (function.flags & TABI_FUNCTION_TENTATIVE) != 0;
      if (function.struct_size >= sizeof(TabiFunctionEx))
        callee->owner_->prepare = reinterpret_cast<const TabiFunctionEx&>(function).prepare;
    }
    return callee;
  }

  /// These refer to memory that is valid while any copy of the callee lives. The reflection is JSON
  /// for `parse_signature`, and is empty if the function has none.
  std::string_view name() const noexcept TABI_LIFETIMEBOUND { return function_->name; }
  /// @ditto
  std::string_view reflection() const noexcept TABI_LIFETIMEBOUND {
    return function_->signature != nullptr ? function_->signature : "";
  }
  /// @ditto
  const TabiFunction& abi() const noexcept TABI_LIFETIMEBOUND { return *function_; }

 private:
  // What to bind in the callee's place.
  friend Result<Callee> specialised(const Callee& callee, std::string_view declared) {
    if (!callee.owner_) return detail::Failure{detail::unbound()};
    const detail::Specialise specialise = callee.owner_->specialise;
    return specialise != nullptr ? specialise(callee, declared) : callee;
  }

  friend detail::ShapeOfResult shape_of_result(const Callee& callee) {
    return callee.owner_ ? callee.owner_->shape_of_result : nullptr;
  }
  // Before the callee is shared.
  friend void set_shape_of_result(Callee& callee, detail::ShapeOfResult function) {
    callee.owner_->shape_of_result = function;
  }

  friend bool takes_tentative_calls(const Callee& callee) {
    return callee.owner_ && callee.owner_->is_tentative;
  }

  // As a TabiPrepare.
  friend TabiError* prepare_callee(const Callee& callee, const TabiContext* context,
                                   const TabiValue* args, size_t arg_count, TabiValue* results,
                                   size_t result_count, TabiPrepared** prepared) {
    if (!callee.owner_ || callee.owner_->prepare == nullptr) return TABI_DECLINED;
    return callee.owner_->prepare(callee.abi().state, context, args, arg_count, results,
                                  result_count, prepared);
  }
  friend bool is_released_by(const Callee& callee, void (*release_state)(void*)) {
    return callee.owner_ && callee.owner_->release_state == release_state;
  }

  static const char* copy_string(std::string_view text, char*& room) {
    room[text.copy(room, text.size())] = '\0';
    return std::exchange(room, room + text.size() + 1);
  }

  const TabiFunction* function_ = &detail::no_function;
  detail::Ref<detail::HeapCallee> owner_;
};

namespace detail {

struct AdapterHead;

// With no move, as a Callee has none.
struct KeptRef : Ref<> {
  KeptRef(Ref<> ref = {}) : Ref(std::move(ref)) {}
  KeptRef(const KeptRef&) = default;
  KeptRef& operator=(const KeptRef&) = default;
  ~KeptRef() = default;
};

// A checked callee, and the entry for arguments that are statically checked against the signature
// it was bound to.
struct Bound {
  Callee callee;
  TabiCall trusted = call_nothing;

  // The callee's own signature, unless that is just the declared one; and for `infer`, whether it
  // says more of a call than that does, and the callee's state if it is an Adapter.
  const Table* own = nullptr;
  KeptRef own_owner{};  // NOLINT(*-redundant-member-init): so that initialisers may leave it out
  bool own_says_more = false;
  const AdapterHead* adapter = nullptr;

  // The callee's first Out, if it has one and takes tentative calls; and then the entry for
  // arguments and outputs that are statically checked.
  u32 first_out = ~0U;
  TabiCall trusted_into = nullptr;

  // By position, the defaults of the arguments that a call leaves out. Null if it can take none.
  const Table* defaults = nullptr;
};

// Consumes `error`, and puts the function's name before it.
TABI_COLD Failure failure_in(const Callee& callee, TabiError* error) noexcept {
  return {fail_in(callee.name(), error)};
}

}  // namespace detail
}  // namespace tabi::inline v3
