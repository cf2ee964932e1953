// The descriptors, declared, and what each says about a slot.
#pragma once

#include <string_view>
#include <type_traits>

#include "tabi/core/element.hpp"
#include "tabi/descriptors/dims.hpp"
#include "tabi/descriptors/meta.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3 {

template <class T, class Shape, u64 OptionBits>
class BasicNdarray;
template <class T, auto... DimsAndOptions>
using Ndarray =
    BasicNdarray<T, typename detail::ArraySpec<DimsAndOptions...>::shape,
                 detail::value_of<typename detail::ArraySpec<DimsAndOptions...>::options>>;

/// An element type that is chosen in each call, such as `TypeVar<"T", f16, bf16>`. It is one of
/// `Choices`, or any type if there are none. All arrays of a call that use the name must have the
/// same type, or the call fails with `type`. Read the elements inside `visit`.
template <detail::Name N, class... Choices>
using TypeVar = detail::Variable<detail::chars_t<N>, Choices...>;

template <class... D>
class SList;
template <class... D>
class STuple;
template <class... Fields>
class SDict;
template <class... Fields>
class Kwargs;
template <class... D>
class Results;
template <class D>
class Optional;
template <class D>
class ListOf;
template <class D>
class DictOf;
template <class D>
class Owned;
template <class... D>
class Either;
/// Lets an `Out` be exactly the memory of the argument at one of these positions, with its shape
/// and strides, as in `Out<Rows, MayAlias<0, 1>>`. The kernel must then read no element of those
/// arguments after it has written that element of the output. Positions count from 0, over the
/// parameters that take an argument.
template <int... Positions>
struct MayAlias {};
template <class D, class Aliases = MayAlias<>>
class Out;
template <class D>
class Scratch;
template <class V>
class DTypeOf;
template <auto... Values>
class OneOf;
class Str;
class Any;
/// A parameter or item that is always null. A caller passes `nullptr`.
struct Null {};

// These are aliases that turn a name or a dim into a type, which nvcc can handle.
template <class Key, class D>
struct BasicField {};
/// An item of an `SDict` or of `Kwargs`, with its key.
template <detail::Name Key, class D>
using Field = BasicField<detail::chars_t<Key>, D>;

template <class Key, class D>
class BasicNamed;
template <detail::Name Key, class D>
using Named = BasicNamed<detail::chars_t<Key>, D>;

template <class T, class Type>
class BasicHandle;
template <class T, detail::Name Type>
using Handle = BasicHandle<T, detail::chars_t<Type>>;

template <class T, class Axis>
class BasicExtent;
template <auto D>
using Extent = BasicExtent<i64, typename detail::OneAxis<typename detail::Spec<D>::shape>::type>;
/// A `bool` that gives the dim `D` the value 0 or 1, so that a condition can use it: `Flag<C>` and
/// `Where<!C || T <= S>`. It has the members of `Extent`, with `bool` for `T`.
template <auto D>
using Flag = BasicExtent<bool, typename detail::OneAxis<typename detail::Spec<D>::shape>::type>;

template <class... Words>
class BasicChoice;
template <detail::Name... Words>
using Choice = BasicChoice<detail::chars_t<Words>...>;

namespace detail {

template <auto Value, class Type = std::remove_cvref_t<decltype(Value)>>
struct ConditionOf {
  static_assert(never<Type>, "tabi: Where takes conditions such as D % 8 == 0, and bare names");
  using type = AxisType<dynamic>;
};
template <auto Value, size_t Room, class... Names>
struct ConditionOf<Value, Condition<Room, Names...>> : AxisOf<Value, TypeList<Names...>> {};
template <auto Value, class N>
  requires(Value.size == 1)
struct ConditionOf<Value, DimValue<N>> : AxisOf<Value, TypeList<N>> {};

}  // namespace detail

template <class... Conditions>
class BasicWhere;
template <auto... Conditions>
using Where = BasicWhere<typename detail::ConditionOf<Conditions>::type...>;

namespace detail {
// Marshal for the standard library's types and for plain structs.
template <class T>
struct Builtin {};
}  // namespace detail

/// Specialise this to use a type of your own in calls. Plain structs, enums and the standard
/// containers need none (see docs/signatures.md). Each member is needed only for its own job:
///
///     using descriptor = SList<f32, f32>;  // to write T in a signature
///     static auto pack(const T& value);    // to pass or return a T
///     static T unpack(descriptor value);   // to receive a T
///
/// `pack` gives anything that could be passed for the descriptor. What it gives may refer to
/// `value`, and lives until the call ends. To be a result, `T` needs a descriptor with no view in
/// it, such as `Owned<Str>`.
template <class T>
struct Marshal : detail::Builtin<T> {};

namespace detail {

enum class Form : u8 {
  none,
  null,
  any,
  scalar,
  string,
  handle,
  array,
  list_of,
  dict_of,
  record,
  optional,
  named,
  dtype,
  either,
  where,
};

// The parameters of a function, as one record.
template <class... D>
struct Arguments {};
// A buffer that receives a result of type D.
template <class D>
struct Output {};

// What a type says about a slot, with Owned and Marshal looked through.
template <class D>
struct Descriptor;

template <Form F>
struct Is {
  static constexpr Form form = F;
  static constexpr bool owned = false;
  static constexpr bool output = false;
  static constexpr bool marshalled = false;
  static constexpr bool out = false;
  static constexpr bool scratch = false;
  static constexpr bool has_default = false;
};

template <class T>
concept HasDescriptor = requires { typename Marshal<T>::descriptor; };

template <class T>
struct Foreign : Is<Form::none> {};
template <HasDescriptor T>
struct Foreign<T> : Descriptor<typename Marshal<T>::descriptor> {
  static constexpr bool marshalled = true;
};

// tabi's own descriptors.
template <class D>
struct Own : Is<Form::none> {};

template <class D>
struct Descriptor : std::conditional_t<Own<D>::form != Form::none, Own<D>, Foreign<D>> {};

template <Scalar D>
struct Own<D> : Is<Form::scalar> {
  using Type = D;
};

template <class D>
TABI_HIDDEN inline constexpr Form form_of = Descriptor<D>::form;

template <>
struct Own<Null> : Is<Form::null> {};
template <>
struct Own<Any> : Is<Form::any> {};
template <>
struct Own<Str> : Is<Form::string> {};

template <class T, class Type>
struct Own<BasicHandle<T, Type>> : Is<Form::handle> {
  using Object = T;
  using Label = Type;
};

template <class T, class S, u64 OptionBits>
struct Own<BasicNdarray<T, S, OptionBits>> : Is<Form::array> {
  using View = BasicNdarray<T, S, OptionBits>;
  using Element = T;
  using Extents = S;
  static constexpr u64 option_bits = OptionBits;
};

template <class D>
using writable_t = BasicNdarray<typename Descriptor<D>::Element, typename Descriptor<D>::Extents,
                                Descriptor<D>::option_bits | static_cast<u64>(Writable)>;

// Of `Out<D>`: the result, and what the callee writes it through.
template <class D>
struct OutOf {
  static_assert(never<D>,
                "tabi: Out takes an Ndarray, or an SList, STuple, SDict or ListOf of those; return "
                "the other results");
  using type = Ndarray<f32>;
  using view = Ndarray<f32, Writable>;
};
template <class T, class S, u64 OptionBits>
struct OutOf<BasicNdarray<T, S, OptionBits>> {
  using type = BasicNdarray<T, S, OptionBits>;
  using view = writable_t<type>;
};
template <template <class...> class Container, class... D>
struct OutOfEach {
  using type = Container<typename OutOf<D>::type...>;
  using view = Container<typename OutOf<D>::view...>;
};
template <class... D>
struct OutOf<SList<D...>> : OutOfEach<SList, D...> {};
template <class... D>
struct OutOf<STuple<D...>> : OutOfEach<STuple, D...> {};
template <class... D>
struct OutOf<SDict<D...>> : OutOfEach<SDict, D...> {};
template <class D>
struct OutOf<ListOf<D>> {
  using type = ListOf<typename OutOf<D>::type>;
  using view = ListOf<typename OutOf<D>::view>;
};
template <template <class, class> class Name, class K, class D>
struct OutOfNamed {
  using type = Name<K, typename OutOf<D>::type>;
  using view = Name<K, typename OutOf<D>::view>;
};
template <class K, class D>
struct OutOf<BasicField<K, D>> : OutOfNamed<BasicField, K, D> {};
template <class K, class D>
struct OutOf<BasicNamed<K, D>> : OutOfNamed<BasicNamed, K, D> {};

template <class D, class Aliases>
struct Own<Out<D, Aliases>> : Own<typename OutOf<D>::view> {
  static constexpr bool out = true;
};

// What a value of type T is as an argument: an Out is passed on as its view.
template <class T>
struct Passed : std::type_identity<T> {};
template <class D, class Aliases>
struct Passed<Out<D, Aliases>> : std::type_identity<typename OutOf<D>::view> {};

template <class D>
struct ScratchOf {
  static_assert(never<D>, "tabi: Scratch takes one Ndarray; write a parameter for each");
  using view = Ndarray<f32, Writable>;
};
template <class T, class S, u64 OptionBits>
struct ScratchOf<BasicNdarray<T, S, OptionBits>> : OutOf<BasicNdarray<T, S, OptionBits>> {};
template <class D>
struct Own<Scratch<D>> : Own<typename ScratchOf<D>::view> {
  static constexpr bool scratch = true;
};

template <class T, class Axis>
struct Own<BasicExtent<T, Axis>> : Is<Form::scalar> {
  using Type = T;
  using Dim = Axis;
};
template <auto... Values>
struct Own<OneOf<Values...>> : Is<Form::scalar> {
  using Fit =
      std::bool_constant<((static_cast<i64>(Values) >= 0 || Values < decltype(Values){}) && ...)>;
  using Type = i64;
  using Integers = std::integer_sequence<i64, static_cast<i64>(Values)...>;
};
template <class... W>
struct Own<BasicChoice<W...>> : Is<Form::string> {
  using Words = TypeList<W...>;
};
template <class V>
struct Own<DTypeOf<V>> : Is<Form::dtype> {
  using Element = V;
};
template <class... D>
struct Own<Either<D...>> : Is<Form::either> {
  using Items = TypeList<D...>;
  static constexpr size_t size = sizeof...(D);
};
template <class... C>
struct Own<BasicWhere<C...>> : Is<Form::where> {
  using Conditions = TypeList<C...>;
};

template <Form F, class D>
struct Holds : Is<F> {
  using Item = D;
};
template <class D>
struct Own<ListOf<D>> : Holds<Form::list_of, D> {};
template <class D>
struct Own<DictOf<D>> : Holds<Form::dict_of, D> {};
template <class D>
struct Own<Optional<D>> : Holds<Form::optional, D> {};

// A key, as a type that shows in the compiler's messages.
template <class K>
struct Key;
struct NoKey {};

template <class K, class D>
struct Own<BasicNamed<K, D>> : Holds<Form::named, D> {
  using key = Key<K>;
  static constexpr bool is_field = false;
};
template <class K, class D>
struct Own<BasicField<K, D>> : Holds<Form::named, D> {
  using key = Key<K>;
  static constexpr bool is_field = true;
};

// A Named parameter of the Function that `make_function` gives, if that has a default for it.
template <class K, class D>
struct Defaulted {};
template <class K, class D>
struct Own<Defaulted<K, D>> : Own<BasicNamed<K, D>> {
  static constexpr bool has_default = true;
};

template <Kind K, class... D>
struct IsRecord : Is<Form::record> {
  using Items = TypeList<D...>;
  static constexpr Kind kind = K;
  static constexpr size_t size = sizeof...(D);
};
template <class... D>
struct Own<SList<D...>> : IsRecord<Kind::list, D...> {};
template <class... D>
struct Own<STuple<D...>> : IsRecord<Kind::tuple, D...> {};
template <class... D>
struct Own<SDict<D...>> : IsRecord<Kind::dict, D...> {};
template <class... D>
struct Own<Kwargs<D...>> : IsRecord<Kind::kwargs, D...> {};
template <class... D>
struct Own<Results<D...>> : IsRecord<Kind::results, D...> {};
template <class... D>
struct Own<Arguments<D...>> : IsRecord<Kind::args, D...> {};

template <class D>
struct Own<Owned<D>> : Descriptor<D> {
  static constexpr bool owned = true;
};
template <class D>
struct Own<Output<D>> : Descriptor<D> {
  static constexpr bool owned = false;
  static constexpr bool output = true;
};

template <class D>
struct IsOwned : std::false_type {};
template <class D>
struct IsOwned<Owned<D>> : std::true_type {};

template <class D>
constexpr bool is_record_of(Kind kind) {
  if constexpr (form_of<D> == Form::record) {
    return Descriptor<D>::kind == kind;
  } else {
    return false;
  }
}

// Whether a value of D is whole in itself, with nothing to keep alive.
template <class D>
concept SelfContained = form_of<D> == Form::none || form_of<D> == Form::null ||
                        form_of<D> == Form::scalar || form_of<D> == Form::handle ||
                        form_of<D> == Form::dtype || requires { typename Descriptor<D>::Words; };

template <class D>
constexpr bool borrows();
template <class... D>
constexpr bool any_borrows(TypeList<D...> /*items*/) {
  return (borrows<D>() || ...);
}

// Whether a value of D may refer to memory that it does not keep alive.
template <class D>
constexpr bool borrows() {
  constexpr Form form = form_of<D>;
  if constexpr (Descriptor<D>::owned) {
    return false;
  } else if constexpr (requires { typename Marshal<D>::tabi_copies; }) {
    return any_borrows(typename Marshal<D>::tabi_copies{});
  } else if constexpr (form == Form::record || form == Form::either) {
    return any_borrows(typename Descriptor<D>::Items{});
  } else if constexpr (form == Form::optional || form == Form::named) {
    return borrows<typename Descriptor<D>::Item>();
  } else {
    return !SelfContained<D>;
  }
}

template <class D>
constexpr bool needs_wrapper() {
  if constexpr (Descriptor<D>::marshalled) {
    return borrows<D>();
  } else {
    return !Descriptor<D>::owned && !SelfContained<D>;
  }
}

// The type in which a D outlives its call.
template <class D>
struct KeptAs {
  using type = std::conditional_t<needs_wrapper<D>(), Owned<D>, D>;
};
template <class D>
using owned_t = typename KeptAs<D>::type;
template <class K, class D>
struct KeptAs<BasicNamed<K, D>> {
  using type = BasicNamed<K, owned_t<D>>;
};
template <class K, class D>
struct KeptAs<BasicField<K, D>> {
  using type = BasicField<K, owned_t<D>>;
};

template <class Outer, class Item>
struct Inherit {
  using type = Item;
};
template <class Outer, class Item>
  requires Descriptor<Outer>::owned
struct Inherit<Outer, Item> {
  using type = owned_t<Item>;
};
template <class Outer, class Item>
  requires Descriptor<Outer>::output
struct Inherit<Outer, Item> {
  using type = Output<Item>;
};

// The slots inside D, which are Owned or Outputs if D is.
template <class D>
using item_t = typename Inherit<D, typename Descriptor<D>::Item>::type;
template <class D, size_t I>
using item_at = typename Inherit<D, type_at<I, typename Descriptor<D>::Items>>::type;

template <class D>
struct Unnamed {
  using type = D;
  using key = NoKey;
};
template <class D>
  requires(form_of<D> == Form::named)
struct Unnamed<D> {
  using type = item_t<D>;
  using key = typename Descriptor<D>::key;
};
template <class D>
using unnamed_t = typename Unnamed<D>::type;

// A value of one of tabi's own classes, of the given form. Asking never involves Marshal.
template <class T, Form F>
concept Native = Own<T>::form == F;

using AnyArray = Ndarray<Any, AnyRank, Strided, AnyDevice>;

}  // namespace detail
}  // namespace tabi::inline v3
