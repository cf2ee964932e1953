// Names, defaults and a doc string for a function whose parameters are plain. The names go into its
// type. The rest cannot, and is added to a copy of its signature at run time.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "tabi/marshal/marshal.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3 {

/// A doc string for `TABI_EXPORT` or `make_function`. It goes into the function's reflection, and
/// Python's `help` shows it. The text is copied.
class Doc {
 public:
  explicit Doc(std::string_view text) : text_(text) {}
  /// @private
  const std::string& text() const TABI_LIFETIMEBOUND { return text_; }

 private:
  std::string text_;
};

namespace detail {
struct CapturablePromise {};
}  // namespace detail

/// An annotation for `TABI_EXPORT` or `make_function`. It promises that on a GPU the kernel only
/// puts work on the context's stream, and never waits for it. Only then do its calls join XLA's
/// command buffers and the CUDA graphs of `torch.compile`. A replay repeats that work, and none of
/// the kernel's own code.
/// @show inline constexpr auto Capturable
TABI_HIDDEN inline constexpr detail::CapturablePromise Capturable;

namespace detail {

// The flags of a function with these annotations.
template <class... Notes>
constexpr u64 flags_from() {
  return (std::is_same_v<Notes, CapturablePromise> || ...) ? u64{TABI_FUNCTION_CAPTURABLE} : 0;
}

// An annotation: "x"_a, "x"_a = value, a Doc, or Capturable.
template <class T>
struct Note {
  using key = key_of_value<T>;
  static constexpr bool is_valid =
      IsKeyword<T> || std::is_same_v<T, Doc> || std::is_same_v<T, CapturablePromise>;
};
template <class K>
struct Note<Key<K>> {
  using key = Key<K>;
  static constexpr bool is_valid = true;
};

// For each parameter, the annotation that names it.
template <size_t Parameters>
struct Naming {
  int note[Parameters + 1];  // or -1
  bool is_whole;             // each name has a parameter, and each plain parameter a name
};

// Names go in order to the parameters that take an argument, and to the Outs too if there are
// enough. A Named parameter takes only its own.
template <class... P, class... Notes>
constexpr auto name_parameters(TypeList<P...> /*parameters*/, TypeList<Notes...> /*notes*/) {
  const KeyInfo own[] = {key_info<typename Unnamed<P>::key>()..., {}};
  const KeyInfo given[] = {key_info<typename Note<Notes>::key>()..., {}};
  const bool is_argument[] = {(TakesArgument<P> && !is_record_of<P>(Kind::kwargs))..., false};
  const bool is_out[] = {Descriptor<unnamed_t<P>>::out..., false};
  Naming<sizeof...(P)> naming{};
  for (const bool with_outs : {false, true}) {
    size_t next = 0;
    const auto skip = [&] {
      while (next != sizeof...(Notes) && !given[next].named()) ++next;
    };
    skip();
    const bool has_names = next != sizeof...(Notes);
    naming.is_whole = true;
    for (size_t i = 0; i != sizeof...(P); ++i) {
      const bool wants = is_argument[i] || (with_outs && is_out[i]);
      const bool takes =
          wants && given[next].named() && (!own[i].named() || own[i].name == given[next].name);
      naming.note[i] = takes ? static_cast<int>(next++) : -1;
      naming.is_whole = naming.is_whole && (takes || !wants || own[i].named() || !has_names);
      skip();
    }
    naming.is_whole = naming.is_whole && next == sizeof...(Notes);
    if (naming.is_whole) break;
  }
  return naming;
}

// Throws if the value is not one that a signature can hold.
TABI_COLD_API Signature with_default(const Signature& signature, u32 argument,
                                     const TabiValue& value);
TABI_COLD_API Signature with_doc(const Signature& signature, std::string_view doc);

template <class P, class N, class TheKey = typename Note<N>::key>
struct Renamed {
  using type = P;
};
template <class P, class N, class K>
struct Renamed<P, N, Key<K>> {
  using type = std::conditional_t<IsKeyword<N> && TakesArgument<P>, Defaulted<K, unnamed_t<P>>,
                                  BasicNamed<K, unnamed_t<P>>>;
};

template <class Sig, class Notes,
          class Indices = std::make_index_sequence<count_of(typename CallOf<Sig>::Parameters{})>>
struct TABI_HIDDEN Annotated;
template <class R, class... A, class... Notes, size_t... I>
struct TABI_HIDDEN Annotated<R(A...), TypeList<Notes...>, std::index_sequence<I...>> {
  using Parameters = typename CallOf<R(A...)>::Parameters;
  static constexpr auto naming = name_parameters(Parameters{}, TypeList<Notes...>{});

  template <size_t J>
  using Shown =
      typename Renamed<type_at<J, Parameters>, type_at<static_cast<size_t>(naming.note[J] + 1),
                                                       TypeList<Null, Notes...>>>::type;
  using type = R(Shown<I>...);

  TABI_SMALL static Signature signature(const Notes&... notes) {
    Signature built({}, CallOf<type>::Data::table);
    u32 argument = 0;
    [[maybe_unused]] const auto all = refer_to(notes...);
    (add<I>(built, argument, all), ...);
    (add_doc(built, notes), ...);
    return built;
  }

 private:
  template <size_t J, class All>
  static void add([[maybe_unused]] Signature& built, u32& argument,
                  [[maybe_unused]] const All& notes) {
    using P = type_at<J, Parameters>;
    if constexpr (naming.note[J] >= 0) {
      const auto& note = part<static_cast<size_t>(naming.note[J])>(notes);
      if constexpr (IsKeyword<decltype(note)>) {
        using D = unnamed_t<P>;
        constexpr bool fits =
            form_of<D> != Form::array && form_of<D> != Form::handle && form_of<D> != Form::dict_of;
        static_assert(fits,
                      "tabi: a default is null, a number, a string, an element type or a list of "
                      "those; an array needs Optional");
        if constexpr (fits) {
          TabiValue cell;
          bool ok = true;
          const ArgStorage<D, std::remove_reference_t<decltype((note.value))>> storage(
              cell, note.value, ok);
          if (!ok) raise(no_memory());
          built = with_default(built, argument, cell);
        }
      }
    }
    argument += TakesArgument<P> ? 1 : 0;
  }

  static void add_doc(Signature& built, const Doc& doc) { built = with_doc(built, doc.text()); }
  static void add_doc(Signature& /*built*/, const auto& /*other*/) {}
};

// Fails to compile, with one message, unless the annotations suit the function type.
template <class Sig, class... Notes>
constexpr bool require_annotations() {
  constexpr bool valid =
      (Note<Notes>::is_valid && ...) && (0 + ... + int{std::is_same_v<Notes, Doc>}) <= 1;
  constexpr bool whole =
      name_parameters(typename CallOf<Sig>::Parameters{}, TypeList<Notes...>{}).is_whole;
  static_assert(
      valid,
      "tabi: an annotation is \"name\"_a, \"name\"_a = value, one Doc(\"...\"), or Capturable");
  static_assert(whole || !valid,
                "tabi: give one name for each parameter that takes an argument, in order; the Outs "
                "may have names too");
  return valid && whole;
}

}  // namespace detail
}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/typed/annotations.hpp"
#endif
