// How given values find their slots while compiling, by position or by key.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/cell.hpp"
#include "tabi/descriptors/descriptor.hpp"
#include "tabi/descriptors/keyword.hpp"

namespace tabi::inline v3::detail {

// A fixed number of values, some with keys: a tuple, one of tabi's records, or a call's arguments.
template <class T>
struct Given;

template <class T>
concept IsGiven = requires { Given<std::remove_cvref_t<T>>::size; };

template <size_t... I, class... T>
struct Given<PartsOf<std::index_sequence<I...>, T...>> {
  static constexpr size_t size = sizeof...(T);
  using Keys = TypeList<key_of_value<T>...>;

  template <size_t J, class V>
  TABI_INLINE static decltype(auto) at(V&& values) {
    return part<J>(std::forward<V>(values));
  }
};

template <class... D>
TypeList<typename Unnamed<D>::key...> keys_of_slots(TypeList<D...>);
template <class... D>
TypeList<std::conditional_t<true, NoKey, D>...> no_keys(TypeList<D...>);

template <class T>
  requires Native<T, Form::record>
struct Given<T> {
  using Items = typename Descriptor<T>::Items;
  static constexpr size_t size = Descriptor<T>::size;
  using Keys = std::conditional_t<is_keyed(Descriptor<T>::kind), decltype(keys_of_slots(Items{})),
                                  decltype(no_keys(Items{}))>;

  template <size_t J, class V>
  TABI_INLINE static decltype(auto) at(V&& record) {
    return part<J>(Access::parts(std::forward<V>(record)));
  }
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };  // NOLINT(modernize-type-traits)

template <class T, size_t... I>
TypeList<key_of_value<std::tuple_element_t<I, T>>...> keys_of_tuple(std::index_sequence<I...>);

template <class T>
  requires(TupleLike<T> && !Native<T, Form::record>)
struct Given<T> {
  static constexpr size_t size = std::tuple_size_v<T>;
  using Keys = decltype(keys_of_tuple<T>(std::make_index_sequence<size>{}));

  template <size_t J, class V>
  TABI_INLINE static decltype(auto) at(V&& tuple) {
    if constexpr (requires { tuple.template get<J>(); }) {
      return std::forward<V>(tuple).template get<J>();
    } else {
      using std::get;
      return get<J>(std::forward<V>(tuple));
    }
  }
};

// Value J without its keyword, for the slot D.
template <class D, size_t J, class V>
TABI_INLINE decltype(auto) given_at(V&& values) {
  using G = Given<std::remove_cvref_t<V>>;
  if constexpr (IsKeyword<decltype(G::template at<J>(std::forward<V>(values)))>) {
    return keyword_value<Descriptor<D>::output>(G::template at<J>(std::forward<V>(values)));
  } else {
    return G::template at<J>(std::forward<V>(values));
  }
}

// Placing

// The hash keeps the comparisons of hundreds of keys within the compilers' default limits.
struct KeyInfo {
  std::string_view name;
  u64 hash = 0;  // 0 if there is no key

  constexpr bool named() const { return hash != 0; }
};

template <class K>
constexpr KeyInfo key_info() {
  if constexpr (std::is_same_v<K, NoKey>) {
    return {};
  } else {
    u64 hash = 0;
    for (const char c : K::view()) hash = (hash * 1000003) + static_cast<u8>(c);
    return {K::view(), (hash << 1U) | 1U};
  }
}

template <size_t N>
struct KeyTable {
  // N if no key from `first` on is `key`.
  constexpr size_t find(const KeyInfo& key, size_t first = 0) const {
    while (first != N && !(keys[first].hash == key.hash && keys[first].name == key.name)) ++first;
    return first;
  }
  constexpr size_t first_repeat() const {
    size_t i = 0;
    while (i != N && !(keys[i].named() && find(keys[i], i + 1) != N)) ++i;
    return i;
  }

  KeyInfo keys[N + 1];
};

template <class... K>
constexpr KeyTable<sizeof...(K)> key_table(TypeList<K...> /*keys*/) {
  return {{key_info<K>()..., {}}};
}

template <class D>
using slot_keys = decltype(keys_of_slots(typename Descriptor<D>::Items{}));

enum class Mistake : u8 {
  none,
  too_many,
  too_few,
  missing,
  unknown,
  repeated,
  unkeyed,
  late_positional
};

enum : int { left_out = -1, other_keywords = -2, defaulted = -3 };

// Stands for an argument that is left to its default.
struct UseDefault {};

template <size_t Slots, size_t Values>
struct KeywordPlan {
  int source[Slots + 1];        // for each slot
  size_t others[Values + 1]{};  // the keywords that go to a trailing Kwargs
  size_t other_count = 0;
  Mistake mistake = Mistake::none;
  size_t at = 0;  // the slot if one is missing, else the value

  constexpr KeywordPlan with(Mistake what, size_t where) {
    mistake = what;
    at = where;
    return *this;
  }
};

template <class... D>
constexpr bool ends_in_kwargs(TypeList<D...> /*items*/) {
  const bool each[] = {false, is_record_of<D>(Kind::kwargs)...};
  return each[sizeof...(D)];
}

template <Kind K, class... D, class... G>
constexpr auto place(TypeList<D...> slots, TypeList<G...> keys) {
  constexpr size_t slot_count = sizeof...(D);
  constexpr size_t count = sizeof...(G);
  const KeyTable<slot_count> names = key_table(decltype(keys_of_slots(slots)){});
  const KeyTable<count> given = key_table(keys);
  const bool optional[] = {(form_of<unnamed_t<D>> == Form::optional)..., false};

  const bool has_default[] = {Descriptor<D>::has_default..., false};

  KeywordPlan<slot_count, count> out{};
  for (int& source : out.source) source = left_out;
  size_t positional = 0;
  while (positional != count && !given.keys[positional].named()) ++positional;
  if (positional > 0 && is_keyed(K)) return out.with(Mistake::unkeyed, 0);
  if (positional > slot_count) return out.with(Mistake::too_many, slot_count);
  const bool gathers = K == Kind::args && ends_in_kwargs(slots) && positional < slot_count;
  if constexpr (slot_count != 0) {
    if (gathers) out.source[slot_count - 1] = other_keywords;
  }

  for (size_t i = 0; i != count; ++i) {
    if (i >= positional && !given.keys[i].named()) return out.with(Mistake::late_positional, i);
    const size_t slot = i < positional ? i : names.find(given.keys[i]);
    if (slot == slot_count) {
      if (!gathers) return out.with(Mistake::unknown, i);
      out.others[out.other_count++] = i;
    } else if (out.source[slot] != left_out) {
      return out.with(Mistake::repeated, i);
    } else {
      out.source[slot] = static_cast<int>(i);
    }
  }
  for (size_t i = 0; i != slot_count; ++i) {
    if (out.source[i] == left_out && has_default[i]) out.source[i] = defaulted;
    if (out.source[i] != left_out || optional[i]) continue;
    return out.with(names.keys[i].named() ? Mistake::missing : Mistake::too_few, i);
  }
  return out;
}

template <class... A, class... B>
constexpr bool names_clash(TypeList<A...> a, TypeList<B...> b) {
  const auto x = key_table(a);
  const auto y = key_table(b);
  for (size_t i = 0; i != sizeof...(A); ++i) {
    if (i == sizeof...(B)) break;
    if (x.keys[i].named() && y.keys[i].named() && x.keys[i].name != y.keys[i].name) return true;
  }
  return false;
}

// A list's values go by their names too, where position would put one in a slot of another name.
template <class D, class T>
constexpr auto given_keys() {
  if constexpr (Native<T, Form::record>) {
    return std::conditional_t<names_clash(slot_keys<D>{}, slot_keys<T>{}), slot_keys<T>,
                              typename Given<T>::Keys>{};
  } else {
    return typename Given<T>::Keys{};
  }
}

// For the values in a T and the slots of the record D.
template <class D, class T>
struct TABI_HIDDEN Placed {
  using Keys = decltype(given_keys<D, std::remove_cvref_t<T>>());
  static constexpr auto plan = place<Descriptor<D>::kind>(typename Descriptor<D>::Items{}, Keys{});
  static constexpr bool ok = plan.mistake == Mistake::none;
};

// The key at fault is a template argument, so that the compiler shows it.
template <Mistake M, bool InCall, class TheKey>
constexpr void report() {
  static_assert(M != Mistake::too_many || !InCall,
                "tabi: too many arguments; pass one for each parameter of the signature");
  static_assert(M != Mistake::too_few || !InCall,
                "tabi: too few arguments; pass one for each parameter that is not Optional");
  static_assert(M != Mistake::missing || !InCall,
                "tabi: missing keyword; pass it by position, or as \"name\"_a = value");
  static_assert(M != Mistake::unknown || !InCall,
                "tabi: unknown keyword; use the name of one of the signature's Named parameters");
  static_assert(M != Mistake::repeated || !InCall,
                "tabi: repeated keyword; pass each argument once, by position or by name");
  static_assert(M != Mistake::too_many || InCall,
                "tabi: too many items; give one for each slot of the SList, STuple or Results");
  static_assert(M != Mistake::too_few || InCall,
                "tabi: too few items; give one for each slot that is not Optional");
  static_assert(M != Mistake::missing || InCall,
                "tabi: missing key; give a member or a \"key\"_a = value for each Field that is "
                "not Optional");
  static_assert(M != Mistake::unknown || InCall,
                "tabi: unknown key; each member or keyword must have the name of a Field");
  static_assert(M != Mistake::repeated || InCall, "tabi: repeated key; give each key once");
  static_assert(
      M != Mistake::unkeyed,
      "tabi: an SDict is filled by key; give a struct, an SDict, or a tuple of \"key\"_a = value");
  static_assert(M != Mistake::late_positional,
                "tabi: a positional value follows a keyword; put the keywords last");
}

// Fails to compile, with one message, unless each slot of D finds its value in a T.
template <class D, class T>
constexpr bool require_placed() {
  constexpr Mistake mistake = Placed<D, T>::plan.mistake;
  if constexpr (mistake != Mistake::none) {
    constexpr bool in_slots = mistake == Mistake::missing || mistake == Mistake::too_few;
    using Keys = std::conditional_t<in_slots, slot_keys<D>, typename Placed<D, T>::Keys>;
    report<mistake, Descriptor<D>::kind == Kind::args, type_at<Placed<D, T>::plan.at, Keys>>();
  }
  return mistake == Mistake::none;
}

template <class P, class V, size_t... I>
TABI_INLINE auto gather_keywords(V& values, std::index_sequence<I...> /*others*/) {
  using G = Given<std::remove_cv_t<V>>;
  return Parts<decltype(G::template at<P::plan.others[I]>(values))...>{
      {G::template at<P::plan.others[I]>(values)}...};
}

// The value for slot I of the record D.
template <class D, size_t I, class V>
TABI_INLINE decltype(auto) value_for(V&& values) {
  using P = Placed<D, std::remove_cvref_t<V>>;
  constexpr int source = P::plan.source[I];
  if constexpr (source == left_out) {
    return Null{};
  } else if constexpr (source == defaulted) {
    return UseDefault{};
  } else if constexpr (source == other_keywords) {
    return gather_keywords<P>(values, std::make_index_sequence<P::plan.other_count>{});
  } else {
    return given_at<D, static_cast<size_t>(source)>(std::forward<V>(values));
  }
}

}  // namespace tabi::inline v3::detail
