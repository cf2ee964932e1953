// The time of each operation on lists, dicts and outputs, at two sizes that are ten times apart.

#include <algorithm>
#include <cstdio>
#include <random>
#include <span>
#include <string>
#include <tabi/tabi.hpp>
#include <utility>
#include <vector>

#include "harness.hpp"

namespace bench {
namespace {

using Vector = Ndarray<f32, Dyn>;

// `size` of everything. The keys are in no order.
struct Input {
  explicit Input(std::size_t size) : floats(2 * size) {
    for (std::size_t i = 0; i < size; ++i) entries.emplace_back("key." + std::to_string(i), 1);
    std::mt19937 random(1);
    std::shuffle(entries.begin(), entries.end(), random);
    for (std::size_t i = 0; i < size; ++i) {
      args.emplace_back(&floats[i], 1);
      outputs.emplace_back(&floats[size + i], 1);
    }
    std::shuffle(outputs.begin(), outputs.end(), random);
  }

  List list() const {
    List made;
    for (const auto& entry : entries) made.push_back(entry.second);
    return made;
  }

  std::vector<std::pair<std::string, i64>> entries;
  std::vector<f32> floats;
  std::vector<std::span<f32>> args;
  std::vector<std::span<f32>> outputs;
};

void require(bool holds) {
  if (!holds) throw Error("an operation gave a wrong result");
}

Owned<ListOf<Vector>> copy_each(ListOf<Vector> items) {
  Owned<ListOf<Vector>> copies;
  for (const Vector item : items) {
    auto copy = empty<Vector>(1);
    copy(0) = item(0);
    copies.push_back(copy);
  }
  return copies;
}

// Each builds the container that it needs, which counts towards its time.
const std::pair<const char*, void (*)(Input&)> operations[] = {
    {"List: push_back, [], set, erase the last",
     [](Input& in) {
       List list = in.list();
       for (std::size_t i = 0; i < list.size(); ++i) list.set(i, list[i]);
       while (!list.empty()) list.erase(list.size() - 1);
     }},
    {"Dict: from pairs, then at",
     [](Input& in) {
       const Dict dict(in.entries);
       for (const auto& entry : in.entries) require(static_cast<bool>(dict.at(entry.first)));
     }},
    {"Owned<ListOf>: push_back",
     [](Input& in) {
       Owned<ListOf<i64>> list;
       for (const auto& entry : in.entries) list.push_back(entry.second);
     }},
    {"unsorted pairs as a DictOf, and back",
     [](Input& in) {
       const auto echo = make_function([](Owned<DictOf<i64>> entries) { return entries; });
       require(echo(in.entries)->size() == in.entries.size());
     }},
    {"to_value and as, on a list",
     [](Input& in) { require(static_cast<bool>(to_value(in.list())->as<std::vector<i64>>())); }},
    {"into, typed", [](Input& in) { make_function(copy_each).into(in.outputs)(in.args).value(); }},
    {"into, runtime path", [](Input& in) {
       List tensors[2];
       for (std::size_t i = 0; i < in.args.size(); ++i) {
         tensors[0].push_back(to_value(Vector(in.args[i].data(), 1)).value());
         tensors[1].push_back(to_value(Ndarray<f32, 1, Writable>(in.outputs[i].data())).value());
       }
       const DynFunction f(make_function(copy_each));
       require(static_cast<bool>(f.into({Value(tensors[1])}).call({Value(tensors[0])})));
     }}};

}  // namespace

void report_growth() {
  Input few(15000);
  Input many(150000);
  std::printf("\n%-44s %12s %12s %8s\n", "ms for this many items", "15,000", "150,000", "ratio");
  for (const auto& operation : operations) {
    const double small = best_seconds(5, [&] { operation.second(few); });
    const double large = best_seconds(3, [&] { operation.second(many); });
    std::printf("%-44s %12.1f %12.1f %8.1f\n", operation.first, 1e3 * small, 1e3 * large,
                large / small);
  }
}

}  // namespace bench
