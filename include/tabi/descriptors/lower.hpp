// Lowers descriptors to a Table while compiling, and refuses those that make no signature.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "tabi/check/compare.hpp"
#include "tabi/descriptors/contract_rules.hpp"
#include "tabi/descriptors/descriptor.hpp"
#include "tabi/descriptors/keyword_plan.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

struct Lowering : Builder {
  constexpr u32 symbol(std::string_view name, Symbol::Sort sort) {
    const u32 found = find_symbol(table(), name, sort);
    return found != symbols.size() ? found : add_symbol(name, sort);
  }

  template <char... C>
  constexpr Term term(Chars<C...> name) {
    return {Op::name, symbol(name.view(), Symbol::Sort::dim), 0};
  }
  template <class N>
  constexpr Term term(DimsName<N> /*name*/) {
    return {Op::name, symbol(N::view(), Symbol::Sort::dims), 0};
  }
  template <class N, class... T>
  constexpr Term term(Variable<N, T...> /*name*/) {
    static_assert((Element<T> && ...), "tabi: a TypeVar's choices are number types such as f16");
    const DType types[] = {find_dtype<T>()..., {}};
    return {Op::name, variable(N::view(), types, sizeof...(T)), 0};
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

  template <i64 Constant, class... Terms>
  constexpr Axis axis(AxisType<Constant, Terms...> /*axis*/) {
    const Term each[] = {term(Terms{})..., {}};
    return {Constant, sizeof...(Terms) == 0 ? Range{} : axis_of({each, sizeof...(Terms)}).terms};
  }

  template <class... E>
  constexpr Range add_axes() {
    const Axis each[] = {axis(E{})..., {}};
    return axes.append(each, sizeof...(E));
  }

  template <i64... V>
  constexpr Range add_integers(std::integer_sequence<i64, V...> /*values*/) {
    const Literal each[] = {{TABI_INT, {}, V}..., {}};
    return literals.append(each, sizeof...(V));
  }

  constexpr u32 variable(std::string_view name, const DType* types, size_t count) {
    const u32 known = symbols.size();
    const u32 found = symbol(name, Symbol::Sort::type);
    if (found == known) symbols[found].choices = choices.append(types, count);
    variables_agree = variables_agree && has_choices(found, types, count) && !name.empty();
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < i; ++j) variables_agree = variables_agree && types[i] != types[j];
    }
    return found;
  }

  bool in_results = false;
  bool variables_agree = true;
  bool has_stray_thread_count = false;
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
  out.nodes[node].variable = static_cast<i32>(out.term(Variable<N, T...>{}).index);
}

constexpr void lower_shape(Lowering& out, u32 node, AnyShape /*shape*/) {
  out.nodes[node].any_rank = true;
}

template <class... E>
constexpr void lower_shape(Lowering& out, u32 node, Shape<E...> /*shape*/) {
  static_assert((0 + ... + (E::constant == variadic ? 1 : 0)) <= 1,
                "tabi: an array has at most one Dims");
  out.nodes[node].any_rank = OpenRank<Shape<E...>>;
  out.nodes[node].items = out.add_axes<E...>();
}

template <class S, class... Steps>
constexpr void lower_shape(Lowering& out, u32 node, WithStrides<S, Steps...> /*shape*/) {
  lower_shape(out, node, S{});
  out.nodes[node].strides = out.add_axes<Steps...>();
}

template <class S, int... Order>
constexpr void lower_shape(Lowering& out, u32 node, WithOrder<S, Order...> /*shape*/) {
  lower_shape(out, node, S{});
  out.nodes[node].values = out.add_integers(std::integer_sequence<i64, Order...>{});
}

template <class... Words>
constexpr void lower_words(Lowering& out, u32 node, TypeList<Words...> /*words*/) {
  const Literal each[] = {{TABI_STRING, out.add_text(Words::view())}..., {}};
  out.nodes[node].values = out.literals.append(each, sizeof...(Words));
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

// With those of a trailing Kwargs, which are keywords of the same call.
template <class D>
constexpr auto all_keys() {
  using Items = typename Descriptor<D>::Items;
  if constexpr (ends_in_kwargs(Items{})) {
    return decltype(slot_keys<D>{} + slot_keys<type_at<Descriptor<D>::size - 1, Items>>{}){};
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

template <class D, size_t... I>
constexpr void lower_alternatives(Lowering& out, u32 node,
                                  std::index_sequence<I...> /*alternatives*/) {
  static_assert(sizeof...(I) >= 1 && sizeof...(I) <= max_alternatives,
                "tabi: an Either has 1 to 32 alternatives");
  static_assert(((form_of<item_at<D, I>> != Form::optional) && ...),
                "tabi: Optional goes around an Either, not inside it");
  out.nodes[node].kind = Kind::either;
  // A parameter's choice is kept for the callee.
  const Range parameters = out.nodes[Builder::args_node].items;
  if (!out.in_results && node < parameters.first + parameters.count) {
    out.nodes[node].variable = static_cast<i32>(out.add_symbol("", Symbol::Sort::hidden));
  }
  [[maybe_unused]] const u32 first = out.add_items(node, sizeof...(I));
  (lower_inner<item_at<D, I>>(out, first + u32{I}), ...);
}

template <class D>
constexpr void lower(Lowering& out, u32 node) {
  using Is = Descriptor<D>;
  static_assert(!Is::scratch,
                "tabi: Scratch must be a parameter of the function itself, with no name");
  static_assert(!Is::out && Is::form != Form::where,
                "tabi: Out and Where must be parameters of the function itself; for an output that "
                "may be absent, take an Optional Writable array");
  if constexpr (Is::form == Form::array || Is::form == Form::any) {
    out.nodes[node].owned = Is::owned && !out.in_results;
  }
  if constexpr (Is::form == Form::any) {
    out.nodes[node].kind = Kind::any;
  } else if constexpr (Is::form == Form::scalar) {
    out.nodes[node].kind = Kind::scalar;
    out.nodes[node].dtype = dtype_of<typename Is::Type>;
    if constexpr (requires { typename Is::Dim; })
      out.nodes[node].items = out.add_axes<typename Is::Dim>();
    if constexpr (requires { typename Is::Integers; }) {
      static_assert(Is::Integers::size() >= 1 && Is::Integers::size() <= max_operands,
                    "tabi: a OneOf has 1 to 128 values");
      static_assert(Is::Fit::value, "tabi: a OneOf's values must fit i64");
      out.nodes[node].values = out.add_integers(typename Is::Integers{});
    }
  } else if constexpr (Is::form == Form::string) {
    out.nodes[node].kind = Kind::string;
    if constexpr (requires { typename Is::Words; }) {
      static_assert(count_of(typename Is::Words{}) - 1 < max_operands,
                    "tabi: a Choice has 1 to 128 strings");
      lower_words(out, node, typename Is::Words{});
    }
  } else if constexpr (Is::form == Form::dtype) {
    static_assert(!Element<typename Is::Element> && !std::is_same_v<typename Is::Element, Any>,
                  "tabi: DTypeOf takes a TypeVar");
    out.nodes[node].kind = Kind::dtype;
    lower_element(out, node, std::type_identity<typename Is::Element>{});
  } else if constexpr (Is::form == Form::either) {
    lower_alternatives<D>(out, node, std::make_index_sequence<Is::size>{});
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

// What a call has beside its arguments and results: a MayAlias for each Out, its conditions and its
// scratch.
template <class Outs, class Conditions, class Arrays>
struct Contract {};
using NoContract = Contract<TypeList<>, TypeList<>, TypeList<>>;

template <int... Positions>
constexpr void lower_out(Node& node, MayAlias<Positions...> /*aliases*/) {
  static_assert(((Positions >= 0 && Positions < int{max_alias_positions}) && ...),
                "tabi: a position in a MayAlias is from 0 to 63");
  node.out = true;
  node.aliases = (u64{0} | ... | (u64{1} << (Positions & 63)));
}

template <class Args, class Returns, class... Outs, class... Conditions, class... Arrays>
constexpr Lowering lower_call(
    Contract<TypeList<Outs...>, TypeList<Conditions...>, TypeList<Arrays...>> /*contract*/) {
  static_assert(sizeof...(Conditions) <= max_expressions,
                "tabi: a signature has at most 256 conditions");
  Lowering out;
  lower<Args>(out, Builder::args_node);
  out.in_results = true;
  lower<Returns>(out, Builder::results_node);
  const Range results = out.nodes[Builder::results_node].items;
  [[maybe_unused]] u32 next = results.first + results.count - u32{sizeof...(Outs)};
  (lower_out(out.nodes[next++], Outs{}), ...);
  const Axis conditions[] = {out.axis(Conditions{})..., {}};
  out.conditions.append(conditions, sizeof...(Conditions));
  out.has_stray_thread_count =
      find_symbol(out.table(), thread_count_name, Symbol::Sort::dim) != out.symbols.size();
  out.scratch = out.nodes.extend(sizeof...(Arrays));
  next = out.scratch.first;
  (lower<Arrays>(out, next++), ...);
  return out;
}

struct Outline {
  TableSizes sizes;
  Range scratch;
  bool variables_agree;
  Breach breach;
};

constexpr Outline outline_of(const Lowering& from) {
  const Table table = from.table();
  return {table.sizes, table.scratch, from.variables_agree,
          from.has_stray_thread_count ? Breach::stray_thread_count : breach_in(table)};
}

// The constant Table of a call.
template <class Args, class Returns, class C = NoContract>
struct TABI_HIDDEN Lowered {
  static constexpr Outline outline = outline_of(lower_call<Args, Returns>(C{}));
  static constexpr TableSizes sizes = outline.sizes;
  static_assert(outline.variables_agree,
                "tabi: a TypeVar needs a name, and the same distinct types wherever it stands");
  static_assert(report<outline.breach>());

  struct Storage {
    std::array<Node, sizes.nodes + 1> nodes;
    std::array<Axis, sizes.axes + 1> axes;
    std::array<Term, sizes.terms + 1> terms;
    std::array<Symbol, sizes.symbols + 1> symbols;
    std::array<DType, sizes.choices + 1> choices;
    std::array<Literal, sizes.literals + 1> literals;
    std::array<Axis, sizes.conditions + 1> conditions;
    std::array<char, sizes.text + 1> text;
  };

  static constexpr Storage storage = [] {
    Lowering built = lower_call<Args, Returns>(C{});
    const Table from = make_plan(built);
    return Storage{
        first_of<sizes.nodes>(from.nodes),           first_of<sizes.axes>(from.axes),
        first_of<sizes.terms>(from.terms),           first_of<sizes.symbols>(from.symbols),
        first_of<sizes.choices>(from.choices),       first_of<sizes.literals>(from.literals),
        first_of<sizes.conditions>(from.conditions), first_of<sizes.text>(from.text)};
  }();

  static constexpr Table table{storage.nodes.data(),
                               storage.axes.data(),
                               storage.terms.data(),
                               storage.symbols.data(),
                               storage.choices.data(),
                               storage.literals.data(),
                               storage.conditions.data(),
                               storage.text.data(),
                               sizes,
                               {},
                               outline.scratch};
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
concept Proves =
    std::is_same_v<From, To> || proves(slot_of<typename Passed<From>::type>(), slot_of<To>());

}  // namespace tabi::inline v3::detail
