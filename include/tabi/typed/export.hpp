// Making a shared library a plugin.
#pragma once

#include <new>

#include "tabi/abi.h"
#include "tabi/typed/annotations.hpp"
#include "tabi/typed/entry.hpp"
#include "tabi/typed/overloads.hpp"

namespace tabi::inline v3::detail {

// A function that lasts as long as its library.
struct Exported {
  TabiFunctionEx function;
  const Table* table;
  u32 abi_minor;
  bool (*exists)() = nullptr;  // null if it always does
  const Exported* next_overload = nullptr;
};

// Each library links its own into a list as it loads.
struct TABI_HIDDEN Export : Exported {
  // Holding the entry point's address makes the compiler emit it, in libraries that export only.
  Export(const Exported& exported, TabiModuleEntry entry_point) noexcept
      : Exported(exported), entry(entry_point), next(std::exchange(last, this)) {
    if (on_new != nullptr) on_new();
  }

  static inline const Export* last = nullptr;
  static inline void (*on_new)() noexcept = nullptr;
  TabiModuleEntry entry;
  const Export* next;
};

// Null if memory runs out, or if there are none: on Windows every library has the entry point.
TABI_HIDDEN inline const TabiModule* list_exports() {
  static const TabiModule module = [] {
    size_t most = 0;
    for (const Export* name = Export::last; name != nullptr; name = name->next) {
      for (const Exported* each = name; each != nullptr; each = each->next_overload) ++most;
    }
    auto* functions = new (std::nothrow) const TabiFunction*[most];
    TabiModule made{sizeof(TabiModule), TABI_ABI_MAJOR, 0, functions, 0};
    for (const Export* name = Export::last; functions != nullptr && name != nullptr;
         name = name->next) {
      for (const Exported* each = name; each != nullptr; each = each->next_overload) {
        if (each->abi_minor > made.abi_minor) made.abi_minor = each->abi_minor;
        if (each->exists == nullptr || each->exists())
          functions[made.function_count++] = &each->function.base;
      }
    }
    return made;
  }();
  return module.functions != nullptr && Export::last != nullptr ? &module : nullptr;
}

// What stands in an export macro.
template <class F, class... Notes>
struct WithNotes {
  static constexpr size_t note_count = sizeof...(Notes);

  F callable;
  Parts<Notes...> notes;
};

template <class F, class... Notes>
TABI_INLINE constexpr WithNotes<F, Notes...> with_notes(
    F callable,  // tabi: export an instance of a template, such as f<f32>
    Notes... notes) {
  return {std::move(callable), {{std::move(notes)}...}};
}

struct Itself {
  template <class F>
  TABI_INLINE constexpr F operator()(F callable) const {
    return callable;
  }
};

// `Pass` gives a function's name to its parameter, which is well formed only if that names one.
template <class Pass>
struct ByName {
  constexpr explicit ByName(Pass /*pass*/) {}
  TABI_INLINE static auto get(void* /*state*/) { return Pass{}(Itself{}); }
};

// `Make` is a lambda that returns a WithNotes. Its type belongs to one file, and so does the entry.
template <class Make>
struct Constant {
  TABI_INLINE static auto get(void* /*state*/) { return Make{}().callable; }
};

// The Target for a callable. One that has state, or shares an expression with values, is made only
// once.
template <class Make, class F, bool HasValues>
struct ExportTarget {
  using type =
      std::conditional_t<HasValues || !std::is_trivially_copyable_v<F>, Stored<F>, Constant<Make>>;
  using Deduced = SigOf<F>;
};
template <class Make, class Pass, bool HasValues>
struct ExportTarget<Make, ByName<Pass>, HasValues> {
  static_assert(
      never<Pass>,
      "tabi: a template or an overloaded function has no one signature; export an instance, as in "
      "TABI_EXPORT_AS(\"f\", f<f32>), or give the function a TypeVar");
  using type = void;
  struct Deduced {
    static constexpr bool found = false;
  };
};
template <class Make, std::invocable<Itself> Pass, bool HasValues>
struct ExportTarget<Make, ByName<Pass>, HasValues> {
  using type = ByName<Pass>;
  using Deduced = SigOf<std::invoke_result_t<Pass, Itself>>;
};

// With the signature as its reflection.
TABI_COLD_API Exported export_as(const Signature& signature, TabiFunctionEx function);

template <class Target, class Make>
constexpr void* state_for() {
  using F = decltype(Make{}().callable);
  if constexpr (std::is_same_v<Target, Stored<F>>) {
    return new F(Make{}().callable);
  } else {
    return nullptr;
  }
}

template <class Make, class F, class... Notes, size_t... I>
constexpr Exported describe_export(const char* name, WithNotes<F, Notes...>* /*type*/,
                                   std::index_sequence<I...> /*notes*/) {
  constexpr bool has_values = !(std::is_empty_v<Notes> && ...);
  using Target = ExportTarget<Make, F, has_values>;
  if constexpr (!Target::Deduced::found) {
    return {};
  } else if constexpr (sizeof...(Notes) == 0) {
    using Sig = typename Target::Deduced::type;
    constexpr u32 minor = abi_minor_for(CallOf<Sig>::Data::table);
    return {
        Entry<typename Target::type, Sig>::describe(name, state_for<typename Target::type, Make>()),
        &CallOf<Sig>::Data::table, minor};
  } else if constexpr (!require_annotations<typename Target::Deduced::type, Notes...>()) {
    return {};
  } else {
    using Whole = Annotated<typename Target::Deduced::type, TypeList<Notes...>>;
    TabiFunctionEx function = Entry<typename Target::type, typename Target::Deduced::type,
                                    typename Whole::type>::describe(name, nullptr);
    function.base.flags |= flags_from<Notes...>();
    if constexpr (has_values) {
      auto made = Make{}();
      if constexpr (std::is_same_v<typename Target::type, Stored<F>>)
        function.base.state = static_cast<void*>(new F(std::move(made.callable)));
      return export_as(Whole::signature(part<I>(made.notes)...), function);
    } else {
      using Data = typename CallOf<typename Whole::type>::Data;
      constexpr u32 minor = abi_minor_for(Data::table);
      function.base.state = state_for<typename Target::type, Make>();
      return {function, &Data::table, minor};
    }
  }
}

template <class Make>
constexpr Exported describe_export(const char* name, Make make);

// What would stand in the macro if overload I were alone.
template <class Make, size_t I, class... Notes>
struct OneOverload {
  TABI_INLINE auto operator()() const {
    auto made = Make{}();
    auto& callable = part<I>(made.callable.each).callable;
    return WithNotes<std::remove_reference_t<decltype(callable)>, Notes...>{std::move(callable),
                                                                            std::move(made.notes)};
  }

  static bool exists() {
    return guarded([] { return static_cast<bool>(part<I>(Make{}().callable.each).predicate()); },
                   [](TabiError* error) { return !Ref<TabiError>(error); });
  }
};

template <class Make, class... F, class... Notes, size_t... I>
Exported describe_overloads(const char* name, WithNotes<Overloads<F...>, Notes...>* /*type*/,
                            std::index_sequence<I...> /*overloads*/) {
  constexpr size_t counts[] = {
      Descriptor<typename CallOf<typename SigOf<decltype(F::callable)>::type>::Args>::size...};
  static_assert(all_of({(counts[I] == counts[0])...}),
                "tabi: overloads must have the same parameters; only their contracts may differ");
  static_assert(sizeof...(F) <= max_overloads, "tabi: a name has at most 64 overloads");
  static Exported all[] = {describe_export(name, OneOverload<Make, I, Notes...>{})...};
  bool (*const exists[])() = {OneOverload<Make, I, Notes...>::exists...};
  for (size_t i = 0; i < sizeof...(F); ++i) {
    all[i].abi_minor = 2;
    all[i].exists = exists[i];
    if (i != 0) all[i].function.base.flags |= TABI_FUNCTION_OVERLOAD;
    if (i != 0) all[i - 1].next_overload = all + i;
  }
  return all[0];
}

template <class Make>
constexpr Exported describe_export(const char* name, Make /*make*/) {
  using Made = decltype(Make{}());
  using F = decltype(Made::callable);
  if constexpr (requires { F::overload_count; }) {
    return describe_overloads<Make>(name, static_cast<Made*>(nullptr),
                                    std::make_index_sequence<F::overload_count>{});
  } else {
    return describe_export<Make>(name, static_cast<Made*>(nullptr),
                                 std::make_index_sequence<Made::note_count>{});
  }
}

}  // namespace tabi::inline v3::detail

extern "C" TABI_PLUGIN_API inline const TabiModule* tabi_module() {
  return tabi::detail::list_exports();
}

/// Exports a function from a shared library under its own name, which makes the library a plugin
/// for `Module::load`. Write it at namespace scope, in any of the library's source files. The
/// function's type is its signature. It may return a `Result`, and what it throws becomes the
/// call's error.
///
///     TABI_EXPORT(norm, "x"_a, "eps"_a = 1e-6F, Doc("Normalises x."));
///
/// Annotations may follow the function: names with `_a`, one `Doc`, and `Capturable`. Name all the
/// parameters that take an argument, in order, or none. A default is null, a number, a string, an
/// element type, or a list of those.
#define TABI_EXPORT(function, ...) \
  TABI_EXPORT_AS(#function, TABI_EXPORT_BY_NAME(function) __VA_OPT__(, ) __VA_ARGS__)
#define TABI_EXPORT_BY_NAME(function) \
  ::tabi::detail::ByName(             \
      [](auto tabi_take) -> decltype(tabi_take(function)) { return tabi_take(function); })

/// This is `TABI_EXPORT` under the name that the string `name` gives. The function follows the
/// name, and then any annotations. Use it for a qualified name, an instance of a template, a
/// lambda, or `overloads`.
#if defined(__clang__) && !defined(__apple_build_version__) && __clang_major__ >= 22
#define TABI_EXPORT_AS(name, ...)                                                           \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"") \
      TABI_EXPORT_NUMBERED(__COUNTER__, name, __VA_ARGS__) _Pragma("clang diagnostic pop")
#else
#define TABI_EXPORT_AS(name, ...) TABI_EXPORT_NUMBERED(__COUNTER__, name, __VA_ARGS__)
#endif

#define TABI_EXPORT_NUMBERED(number, ...) TABI_EXPORT_PASTED(number, __VA_ARGS__)
#define TABI_EXPORT_PASTED(number, name, ...)                                                  \
  static const ::tabi::detail::Export tabi_export_##number(                                    \
      ::tabi::detail::describe_export(name,                                                    \
                                      [] { return ::tabi::detail::with_notes(__VA_ARGS__); }), \
      &::tabi_module)

#ifndef TABI_COMPILED
#include "tabi/impl/typed/export.hpp"
#endif
