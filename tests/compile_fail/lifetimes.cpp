// Each line that is marked must get a warning, and no other may. It is compiled, but never run.

#include <optional>
#include <tabi/tabi.hpp>

#include "prelude.hpp"

using V = Ndarray<f32, Dyn>;
using AnyShaped = Ndarray<f32, AnyRank>;

template <class T>
Result<T> make();
template <class... T>
void use(const T&... values);

AnyShaped with_temporary_shape(const f32* data) {
  return {data, std::vector<i64>{2, 3}};  // warns
}
AnyShaped with_local_shape(const f32* data) {
  const std::vector<i64> shape{2, 3};
  return {data, shape};  // Clang warns
}
AnyShaped with_lasting_shape(const f32* data, const Tensor& like) { return {data, like.shape()}; }

// NOLINTBEGIN(modernize-return-braced-init-list, performance-no-automatic-move)
V view_of_local() {
  const Owned<V> owner = make<Owned<V>>().value();
  return V(owner);  // Clang warns
}
Str text_of_local() {
  const std::string text = "local";
  return text;  // Clang warns
}
// NOLINTEND(modernize-return-braced-init-list, performance-no-automatic-move)
Str text_of_view(std::string_view text) { return text; }
auto keyword_of_local() {
  const std::string text = "local";
  return "text"_a = text;  // Clang warns
}
auto call_of_local() {
  const auto f = make<Function<void()>>().value();
  return f.with({});  // Clang warns
}

void views_of_temporaries() {
  const std::optional<V> y = make<Owned<Optional<V>>>().value();                   // warns
  const std::optional<std::string_view> s = make<Owned<Optional<Str>>>().value();  // warns
  const V a = make<Owned<V>>()->view();                                            // warns
  const Str b = make<Owned<Str>>()->view();                                        // warns
  const ListOf<V> c = make<Owned<ListOf<V>>>()->view();                            // warns
  const V d = make<Value>()->as<V>().value();                                      // warns
  const f32* e = make<Owned<V>>().value().data();                                  // Clang warns
  const f32* f = make<Owned<V>>()->data();                                         // Clang warns
  const DLTensor& g = make<Tensor>()->dl();                                        // Clang warns
  const std::span<const i64> h = make<Tensor>().value().shape();                   // Clang warns
  const int& i = *make<Handle<int, "int">>().value();                              // Clang warns
  const std::string_view j = make<Function<void()>>()->callee().name();            // Clang warns
  const Str k = std::string("temporary");                                          // Clang warns
  use(y, s, a, b, c, d, e, f, g, h, i, j, k);
}

void views_through_wrappers() {
  const V a = make<Owned<Optional<V>>>()->value().view();     // warns
  const auto b = make<Owned<Optional<V>>>().value()->flat();  // Clang warns
  const Optional<Str> c = std::string("temporary");           // Clang warns
  const Named<"d", Str> d = std::string("temporary");         // Clang warns
  const f32& e = make<Owned<V>>().value()(0);                 // Clang warns
  const auto f = make<Owned<ListOf<V>>>()->begin();           // Clang warns
  const Optional<Str> literal = "lasting";
  const Optional<Str> view = std::string_view("lasting");
  const f32 copy = make<Owned<V>>().value()(0);
  const auto nibble = make<Owned<Ndarray<i4, Dyn>>>().value()(0);
  use(a, b, c, d, e, f, literal, view, copy, nibble);
}

void views_of_variables() {
  const auto optional = make<Owned<Optional<V>>>().value();
  const auto array = make<Owned<V>>();
  const auto value = make<Value>();
  const std::optional<V> y = optional;
  const std::optional<Owned<V>> kept = make<Owned<Optional<V>>>().value();
  const V a = array->view();
  const V b = value->as<V>().value();
  const auto c = make<Value>()->as<Owned<V>>().value();
  const auto flat = make<Owned<V>>()->flat();
  use(y, kept, a, b, c, flat, make<Owned<V>>()->data()[0], make<Tensor>()->size());
}

bool flags(Named<"causal", Optional<bool>> causal, Named<"limit", Optional<i32>> limit) {
  const bool twice = causal && *causal;  // warns
  return twice || causal->value_or(false) || (limit && **limit > 0);
}
