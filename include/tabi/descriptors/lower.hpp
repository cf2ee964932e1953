// Lowers descriptors to a Table while compiling, and refuses those that make no signature.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "tabi/check/compare.hpp"
#include "tabi/core/context.hpp"
#include "tabi/core/result.hpp"
#include "tabi/descriptors/descriptor.hpp"
#include "tabi/descriptors/keyword_plan.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v2 {
namespace detail {

struct Lowering : Builder {
  constexpr u32 find(std::string_view name, bool is_type) const {
    u32 i = 0;
    while (i < symbols.size() &&
           !(symbols[i].is_type == is_type && table().symbol_name(i) == name)) {
      ++i;
    }
    return i;
  }

  template <char... C>
  constexpr Term term(Chars<C...> name) {
    const u32 symbol = find(name.view(), false);
    if (symbol == symbols.size()) add_dim(name.view());
    return {Op::name, symbol, 0};
  }
  template <Op O, u32 Index, i64 Number>
  static constexpr Term term(TermType<O, Index, Number> /*type*/) {
    return {O, Index, Number};
  }

  // The axes that are one name share its term.
  constexpr Axis axis_of(Expression dim) {
    for (u32 i = 0; dim.size == 1 && i < terms.size(); ++i) {
      if (terms[i].op == Op::name && terms[i].index == dim.top().index) return {dynamic, {i, 1}};
    }
    return add_axis(dim);
  }

  constexpr void set_variable(u32 node, std::string_view name, const DType* types, size_t count) {
    const u32 symbol = find(name, true);
    if (symbol == symbols.size()) add_variable(name, types, count);
    nodes[node].variable = static_cast<i32>(symbol);
    variables_agree = variables_agree && has_choices(symbol, types, count) && !name.empty();
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < i; ++j) variables_agree = variables_agree && types[i] != types[j];
    }
  }

  bool in_results = false;
  bool variables_agree = true;
};

template <class T>
constexpr void lower_element(Lowering& out, u32 node, std::type_identity<T> /*element*/) {
  static_assert(Element<T> || std::is_same_v<T, Any> || std::is_const_v<T>,
                "tabi: an Ndarray's element is a number type such as f32, a TypeVar, or Any");
  static_assert(!std::is_const_v<T>,
                "tabi: leave out const; an Ndarray is read-only unless it is Writable");
  out.nodes[node].dtype = find_dtype<T>();
}

template <class N, class... T>
constexpr void lower_element(Lowering& out, u32 node,
                             std::type_identity<Variable<N, T...>> /*element*/) {
  static_assert((Element<T> && ...), "tabi: a TypeVar's choices are number types such as f16");
  const DType types[] = {find_dtype<T>()..., {}};
  out.set_variable(node, N::view(), types, sizeof...(T));
}

template <i64 Constant, class... Terms>
constexpr void lower_axis(Lowering& out, AxisType<Constant, Terms...> /*axis*/) {
  const Term terms[] = {out.term(Terms{})..., {}};
  const Axis axis =
      sizeof...(Terms) == 0 ? Axis{Constant, {}} : out.axis_of({terms, sizeof...(Terms)});
  out.axes.append(&axis, 1);
}

constexpr void lower_shape(Lowering& out, u32 node, AnyShape /*shape*/) {
  out.nodes[node].any_rank = true;
}

template <class... E>
constexpr void lower_shape(Lowering& out, u32 node, Shape<E...> /*shape*/) {
  out.nodes[node].items = {out.axes.size(), sizeof...(E)};
  (lower_axis(out, E{}), ...);
}

template <class D>
constexpr void lower(Lowering& out, u32 node);

template <Kind Parent, class D, bool Last>
constexpr bool lower_item(Lowering& out, u32 node) {
  if constexpr (form_of<D> == Form::named) {
    static_assert(Descriptor<D>::is_field || !is_keyed(Parent),
                  "tabi: an SDict holds Fields; write Field<\"key\", D>");
    static_assert(!Descriptor<D>::is_field || is_keyed(Parent),
                  "tabi: a Field belongs in an SDict; write Named<\"key\", D> here");
    out.set_name(node, Descriptor<D>::key::view());
  } else {
    static_assert(!is_keyed(Parent), "tabi: an SDict holds Fields; write Field<\"key\", D>");
  }
  static_assert(!is_record_of<unnamed_t<D>>(Kind::kwargs) ||
                    (Parent == Kind::args && Last && form_of<D> != Form::named),
                "tabi: Kwargs must be the last parameter; write SDict elsewhere");
  static_assert(!is_record_of<unnamed_t<D>>(Kind::results),
                "tabi: Results must be the return type; write STuple elsewhere");
  return lower<unnamed_t<D>>(out, node), true;
}

template <class... A, class... B>
TypeList<A..., B...> join(TypeList<A...>, TypeList<B...>);

// With those of a trailing Kwargs, which are keywords of the same call.
template <class D>
constexpr auto all_keys() {
  using Items = typename Descriptor<D>::Items;
  if constexpr (ends_in_kwargs(Items{})) {
    return decltype(join(slot_keys<D>{}, slot_keys<type_at<Descriptor<D>::size - 1, Items>>{})){};
  } else {
    return slot_keys<D>{};
  }
}

template <class TheKey>
constexpr void report_repeated() {
  static_assert(never<TheKey>,
                "tabi: repeated key in a signature; give each Field or Named its own name");
}

template <class D, size_t... I>
constexpr void lower_items(Lowering& out, u32 node, std::index_sequence<I...> /*items*/) {
  constexpr auto keys = key_table(all_keys<D>());
  if constexpr (constexpr size_t at = keys.first_repeat(); keys.keys[at].named()) {
    report_repeated<type_at<at, decltype(all_keys<D>())>>();
  }
  out.nodes[node].kind = Descriptor<D>::kind;
  [[maybe_unused]] const u32 first = out.add_items(node, sizeof...(I));
  // A braced list, because Clang limits a fold to 256 operands.
  [[maybe_unused]] const bool each[] = {
      lower_item<Descriptor<D>::kind, item_at<D, I>, (I + 1 == sizeof...(I))>(out,
                                                                              first + u32{I})...,
      true};
}

template <class D>
constexpr void lower_inner(Lowering& out, u32 node) {
  static_assert(!is_record_of<D>(Kind::kwargs) && !is_record_of<D>(Kind::results),
                "tabi: Results and Kwargs cannot be nested; write STuple or SDict");
  lower<D>(out, node);
}

template <class D>
constexpr void lower(Lowering& out, u32 node) {
  using Is = Descriptor<D>;
  if constexpr (Is::form == Form::array || Is::form == Form::any) {
    out.nodes[node].owned = Is::owned && !out.in_results;
  }
  if constexpr (Is::form == Form::any) {
    out.nodes[node].kind = Kind::any;
  } else if constexpr (Is::form == Form::scalar) {
    out.nodes[node].kind = Kind::scalar;
    out.nodes[node].dtype = dtype_of<typename Is::Type>;
  } else if constexpr (Is::form == Form::string) {
    out.nodes[node].kind = Kind::string;
  } else if constexpr (Is::form == Form::handle) {
    static_assert(!Is::Label::view().empty(),
                  "tabi: a Handle needs a type name, such as \"mylib.Cache\"");
    out.nodes[node].kind = Kind::handle;
    out.nodes[node].label = out.add_text(Is::Label::view());
  } else if constexpr (Is::form == Form::array) {
    out.nodes[node].kind = Kind::array;
    out.nodes[node].options = decode_options(Is::option_bits);
    lower_element(out, node, std::type_identity<typename Is::Element>{});
    lower_shape(out, node, typename Is::Extents{});
  } else if constexpr (Is::form == Form::list_of || Is::form == Form::dict_of) {
    out.nodes[node].kind = Is::form == Form::list_of ? Kind::list_of : Kind::dict_of;
    lower_inner<item_t<D>>(out, out.add_items(node, 1));
  } else if constexpr (Is::form == Form::optional) {
    static_assert(form_of<item_t<D>> != Form::optional, "tabi: a slot can be Optional only once");
    out.nodes[node].optional = true;
    lower_inner<item_t<D>>(out, node);
  } else if constexpr (Is::form == Form::record) {
    lower_items<D>(out, node, std::make_index_sequence<Is::size>{});
  } else {
    static_assert(Is::form != Form::named,
                  "tabi: a name goes outermost, on a parameter, a result or an item; write "
                  "Named<\"key\", Optional<D>>");
    static_assert(Is::form != Form::none,
                  "tabi: this type has no descriptor; write one such as f32, Str, Ndarray or a "
                  "struct with no base class and no C array, or "
                  "specialise tabi::Marshal");
  }
}

template <class Args, class Returns>
constexpr Lowering lower_call() {
  Lowering out;
  lower<Args>(out, Builder::args_node);
  out.in_results = true;
  lower<Returns>(out, Builder::results_node);
  return out;
}

struct TableSizes {
  u32 nodes, axes, terms, symbols, choices, text;
  bool variables_agree;
};

constexpr TableSizes sizes_of(const Lowering& from) {
  return {from.nodes.size(),   from.axes.size(), from.terms.size(),   from.symbols.size(),
          from.choices.size(), from.text.size(), from.variables_agree};
}

// With one more, which is zero, so that it is never empty.
template <u32 N, class T>
constexpr std::array<T, N + 1> first_of(const T* from) {
  std::array<T, N + 1> copy{};
  T* to = copy.data();
  for (u32 i = 0; i != N; ++i) to[i] = from[i];
  return copy;
}

// The constant Table of a call.
template <class Args, class Returns>
struct TABI_HIDDEN Lowered {
  static constexpr TableSizes sizes = sizes_of(lower_call<Args, Returns>());
  static_assert(sizes.variables_agree,
                "tabi: a TypeVar needs a name, and the same distinct types wherever it stands");

  struct Storage {
    std::array<Node, sizes.nodes + 1> nodes;
    std::array<Axis, sizes.axes + 1> axes;
    std::array<Term, sizes.terms + 1> terms;
    std::array<Symbol, sizes.symbols + 1> symbols;
    std::array<DType, sizes.choices + 1> choices;
    std::array<char, sizes.text + 1> text;
  };

  static constexpr Storage storage = [] {
    const Lowering built = lower_call<Args, Returns>();
    const Table from = built.table();
    return Storage{first_of<sizes.nodes>(from.nodes),     first_of<sizes.axes>(from.axes),
                   first_of<sizes.terms>(from.terms),     first_of<sizes.symbols>(from.symbols),
                   first_of<sizes.choices>(from.choices), first_of<sizes.text>(from.text)};
  }();
  static constexpr Table table{storage.nodes.data(),   storage.axes.data(),    storage.terms.data(),
                               storage.symbols.data(), storage.choices.data(), storage.text.data(),
                               sizes.symbols};
};

// Its reflection, with a terminator.
template <class L>
struct TABI_HIDDEN Reflection {
  static constexpr u32 size = [] {
    Text text;
    JsonWriter(text).signature(L::table);
    return static_cast<u32>(text.view().size());
  }();
  static constexpr auto json = [] {
    Text text;
    JsonWriter(text).signature(L::table);
    return first_of<size>(text.view().data());  // NOLINT(*-stringview-data-usage)
  }();
};

template <class D>
using Alone = Lowered<Arguments<D>, Results<>>;

template <class D>
constexpr Slot slot_of() {
  return args_of(Alone<D>::table)[0];
}

// Whether cells that fit From can be read as To, just as they are.
template <class From, class To>
concept Proves = std::is_same_v<From, To> || proves(slot_of<From>(), slot_of<To>());

// Function types

template <class R>
struct Returned {
  using type = R;
};
template <class R>
struct Returned<Result<R>> {
  using type = R;
};

template <class R, class... A>
struct CallParts {
  using Args = Arguments<std::remove_cvref_t<A>...>;
  using Return = std::remove_cvref_t<typename Returned<std::remove_cvref_t<R>>::type>;
  // Whether Return is the list of results, and not one of them.
  static constexpr bool spread = is_record_of<Return>(Kind::results);
  using Returns = std::conditional_t<std::is_void_v<Return>, Results<>,
                                     std::conditional_t<spread, Return, Results<Return>>>;
  using Data = Lowered<Args, Returns>;
  static constexpr bool wants_context = false;
};

template <class Sig>
struct CallOf : CallParts<void> {
  static_assert(never<Sig>, "tabi: a signature is a function type, such as f32(Ndarray<f32, Dyn>)");
};
template <class R, class... A>
struct CallOf<R(A...)> : CallParts<R, A...> {};
template <class R, class First, class... A>
  requires std::is_same_v<std::remove_cvref_t<First>, Context>
struct CallOf<R(First, A...)> : CallParts<R, A...> {
  static constexpr bool wants_context = true;
};

}  // namespace detail

// The signature of a function type. A first parameter `Context&` and a `Result` around the return
// type are no part of it.
template <class Sig>
Signature signature_of() {
  return {{}, detail::CallOf<Sig>::Data::table};
}

}  // namespace tabi::inline v2
