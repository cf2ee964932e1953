// The typed and the runtime path get the same arguments, good and bad, and must send the same cells
// or give the same error.

#include <map>
#include <optional>
#include <tabi/format.hpp>
#include <tuple>

#include "dice.hpp"
#include "oracle.hpp"

namespace test {
namespace {

// A C++ value of the loosest type that the slot D takes.
template <class D>
auto forge(Dice& dice);

template <class D, size_t... I>
auto forge_items(Dice& dice, std::index_sequence<I...> /*items*/) {
  if constexpr (is_keyed(Descriptor<D>::kind)) {
    // Backwards, so that the keys have work to do.
    constexpr size_t last = sizeof...(I) - 1;
    return std::tuple{typename Unnamed<item_at<D, last - I>>::key{} =
                          forge<unnamed_t<item_at<D, last - I>>>(dice)...};
  } else {
    return std::tuple<decltype(forge<unnamed_t<item_at<D, I>>>(dice))...>{
        forge<unnamed_t<item_at<D, I>>>(dice)...};
  }
}

template <class D>
auto forge(Dice& dice) {
  constexpr Form form = form_of<D>;
  if constexpr (form == Form::array) {
    return dice.tensor(slot_of<D>());
  } else if constexpr (std::is_same_v<D, f32>) {
    return 0.5 * std::pow(10, static_cast<f64>(dice.maybe(1, {39, 400})));
  } else if constexpr (std::is_same_v<D, Extent<N>>) {
    return dice.pick({1, 2, 3, -1});
  } else if constexpr (form == Form::scalar) {
    return dice.maybe(7, {-1, 128, 70000, 1LL << 40});
  } else if constexpr (form == Form::string) {
    return dice.maybe(0, {1}) == 0 ? "text" : static_cast<const char*>(nullptr);
  } else if constexpr (form == Form::optional) {
    auto item = std::optional(forge<item_t<D>>(dice));
    if (dice.pick({0, 1}) == 0) item.reset();
    return item;
  } else if constexpr (form == Form::record) {
    return forge_items<D>(dice, std::make_index_sequence<Descriptor<D>::size>{});
  } else if constexpr (form == Form::list_of) {
    std::vector<decltype(forge<item_t<D>>(dice))> items;
    for (i64 i = dice.pick({0, 1, 3}); i > 0; --i) items.push_back(forge<item_t<D>>(dice));
    return items;
  } else {
    std::map<std::string, decltype(forge<item_t<D>>(dice))> items;
    for (i64 i = dice.pick({0, 2}); i > 0; --i) {
      items.emplace(std::to_string(i), forge<item_t<D>>(dice));
    }
    return items;
  }
}

std::string dump(const TabiValue& cell) {
  std::string text = std::to_string(cell.kind) + ':';
  if (cell.kind == TABI_TENSOR) {
    return text + fmt::format("{}/{}", fmt::ptr(cell.as.tensor), cell.flags);
  }
  if (!is_container(cell)) return text + ValuePrinter("").print(cell);
  for (size_t i = 0; i < cell.as.list->size; ++i) text += dump(cell.as.list->items[i]) + ',';
  return text + ';';
}

std::string sent;

template <class... D>
bool compare(Dice& dice) {
  static const Callee callee = raw_callee(to_json(signature_of<void(D...)>()).c_str(), 0,
                                          [](const TabiValue* args, TabiValue* /*results*/) {
                                            for (size_t i = 0; i < sizeof...(D); ++i)
                                              sent += dump(args[i]) + ' ';
                                          });
  static const auto typed = bind_function<void(D...)>(callee).value();
  static const DynFunction dynamic = bind_function(callee).value().with(Convert::never);

  const auto args = forge<Arguments<D...>>(dice);
  const List list = to_value(args).value().template as<List>().value();
  const Result<void> first = std::apply(typed, args);
  const std::string expected = outcome(first) + std::exchange(sent, "");
  const Result<Value> second = dynamic.call(std::vector<Value>(list.begin(), list.end()));
  const std::string found = outcome(second) + std::exchange(sent, "");
  require(found == expected && first.error().code() == second.error().code(),
          expected + '\n' + found);
  return static_cast<bool>(first);
}

template <auto... S>
using A = Ndarray<f32, S...>;
using T = TypeVar<"T", f16, i16>;

constexpr bool (*signatures[])(Dice&) = {
    compare<i8, u16, Named<"n", i32>, f16, f32, f64, Str>,
    compare<A<B, 4>, A<B, Writable>, Owned<A<Dyn, Strided>>>,
    compare<A<AnyRank>, A<2, 2, Aligned<16>, InnerContiguous>, A<>>,
    compare<Ndarray<T, N>, Optional<Ndarray<T, N + 1>>>,
    compare<A<Past + Seq, Cuda>, SList<A<Seq, Cuda>, STuple<u8, A<Past, AnyDevice>>>>,
    compare<
        SDict<Field<"mask", A<B>>, Field<"ids", Ndarray<i64, B>>, Field<"opts", STuple<f32, i32>>>>,
    compare<ListOf<SDict<Field<"v", A<Past>>, Field<"k", Optional<A<Past>>>>>>,
    compare<DictOf<ListOf<bf16>>, Optional<SList<Str, u64>>>,
    compare<
        Owned<DictOf<SDict<Field<"b", A<N>>, Field<"a", SDict<Field<"y", i8>, Field<"x", Str>>>>>>>,
    compare<Named<"x", ListOf<Optional<A<N, N>>>>, Kwargs<Field<"z", f32>, Field<"w", A<N>>>>,
    compare<A<N * B>, A<N>, Extent<N>, OneOf<7, 128>, Choice<"text">,
            Optional<A<ceil_div(B, 2) - 1>>>,
    compare<A<Dims<"all">, N>, A<Dims<"all">, Disjoint>, A<N, B, ColumnMajor>, A<N, Strides<Seq>>>,
};

}  // namespace

bool fuzz(std::span<const u8> bytes) {
  Dice dice(bytes);
  return signatures[dice.roll(std::size(signatures))](dice);
}

}  // namespace test
