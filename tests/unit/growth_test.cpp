// The structures that keep large lists, dicts and outputs fast give what the plain ones would.

#include <algorithm>
#include <map>
#include <random>
#include <string>

#include "support/support.hpp"

namespace test::growth_test {
namespace {

using Model = std::map<std::string, i64>;

template <class Entries>
bool has_in_order(const Entries& dict, const Model& model) {
  return std::equal(dict.begin(), dict.end(), model.begin(), model.end(),
                    [](const auto& found, const auto& wanted) {
                      return found.first == wanted.first &&
                             Value(found.second).as<i64>().value() == wanted.second;
                    });
}

// Descending, so that each key belongs at the front.
Dict descending(int keys) {
  Dict dict;
  for (int i = keys; i > 0; --i) dict.set(std::to_string(100000 + i), i);
  return dict;
}

}  // namespace

TEST_CASE("a large dict follows a std::map through any mix of changes, copies and reads") {
  std::mt19937 random(1);
  const Allocations allocations;
  {
    Dict dict;
    Owned<DictOf<i64>> owned;
    Model model;
    Model owned_model;
    int wrong = 0;
    for (i64 step = 0; step < 20000; ++step) {
      const std::string key = std::to_string(random() % 3000);
      // Mostly adding at first, and mostly erasing in the end.
      if (static_cast<i64>(random() % 22000) > step) {
        dict.set(key, step);
        owned.set(key, step);
        model[key] = owned_model[key] = step;
      } else {
        wrong += dict.erase(key) != (model.erase(key) == 1) ? 1 : 0;
      }
      const std::string other = std::to_string(random() % 3000);
      wrong += dict.size() != model.size() || owned.size() != owned_model.size() ? 1 : 0;
      wrong += dict.contains(other) != model.contains(other) ? 1 : 0;
      wrong += model.contains(other) && *dict[other].as<i64>() != model[other] ? 1 : 0;
      wrong += owned_model.contains(other) && *owned.at(other) != owned_model[other] ? 1 : 0;
      if (step % 2500 == 0) {
        Dict alias = dict;
        const Owned<DictOf<i64>> copy = owned;
        dict.set("0", model["0"] = -step);
        owned.set("!", 0);
        wrong += has_in_order(alias, model) && has_in_order(copy, owned_model) ? 0 : 1;
        owned_model["!"] = 0;
      }
    }
    const bool agree = wrong == 0 && has_in_order(dict, model) && has_in_order(owned, owned_model);
    if (!agree) FAIL(wrong << " steps went wrong");
  }
  CHECK(allocations.live() == 0);
}

TEST_CASE("a call sees every change to a large dict, and erasing releases at once") {
  const auto count = make_function([](DictOf<Any> entries) { return entries.size(); });
  Dict dict = descending(1000);
  Sample x({1});
  int deletions = 0;
  dict.set("0", counted(x.dl, deletions));
  dict.erase("0");
  CHECK(deletions == 1);
  CHECK(*DynFunction(count).call({dict})->as<i64>() == 1000);

  Owned<DictOf<i64>> owned;
  for (i64 i = 1000; i > 0; --i) owned.set(std::to_string(100000 + i), i);
  const auto echo = make_function([](Owned<DictOf<i64>> entries) {
    entries.set("0", 0);
    return entries;
  });
  CHECK((*echo(owned).value().begin()).first == "0");
  CHECK(echo(owned)->size() == 1001);
}

TEST_CASE("keys in any order are sorted") {
  std::mt19937 random(2);
  const auto echo = make_function([](Owned<DictOf<i64>> entries) { return entries; });
  for (std::size_t size = 0; size < 2000; size += 1 + (size / 8)) {
    Model model;
    while (model.size() < size) model[std::to_string(random())] = static_cast<i64>(model.size());
    std::vector<std::pair<std::string, i64>> shuffled(model.begin(), model.end());
    std::shuffle(shuffled.begin(), shuffled.end(), random);
    CHECK(has_in_order(echo(shuffled).value(), model));
    CHECK(has_in_order(Dict(shuffled), model));
    CHECK(has_in_order(Value(Dict(model)).as<Owned<DictOf<i64>>>().value(), model));
  }
}

TEST_CASE("a dict that is made from a range has the last value of each key") {
  std::mt19937 random(4);
  const Allocations allocations;
  {
    std::vector<std::pair<std::string, i64>> entries;
    Model model;
    for (i64 i = 0; i < 2000; ++i) {
      model[entries.emplace_back(std::to_string(random() % 300), i).first] = i;
    }
    const Dict dict(entries);
    if (!has_in_order(dict, model) || !Value(Dict(dict)).is_same(dict)) FAIL("the dicts differ");
  }
  CHECK(allocations.live() == 0);
}

TEST_CASE("an output is offered to the callee exactly if it overlaps nothing else") {
  using Spans = std::vector<std::span<f32>>;
  const char* json = R"({"a":[["py_homogeneous_list",["ndarray","f32",1,null]]],)"
                     R"("r":[["py_homogeneous_list",["ndarray","f32",1,null]]]})";
  std::vector<bool> offered;
  const auto note = [&offered](const TabiValue* /*args*/, TabiValue* results) {
    for (TabiValue& item : std::span(results->as.list->items, results->as.list->size)) {
      offered.push_back(item.flags == TABI_DESTINATION);
    }
  };
  using Vectors = ListOf<Ndarray<f32, Dyn>>;
  const auto f =
      bind_function<Vectors(Vectors)>(raw_callee(json, 1, note, TABI_FUNCTION_CHECKED)).value();
  std::mt19937 random(3);
  std::vector<f32> memory(200);
  const auto spans = [&](std::size_t count) {
    Spans made;
    while (made.size() < count) made.emplace_back(&memory[random() % 180], 1 + (random() % 12));
    return made;
  };
  for (int round = 0; round < 100; ++round) {
    const Spans args = spans(random() % 5);
    Spans outputs = spans(1 + (random() % 12));
    std::vector<bool> wanted;
    for (const std::span<f32> output : outputs) {
      const auto meets = [output](std::span<f32> other) {
        return other.data() < output.data() + output.size() &&
               output.data() < other.data() + other.size();
      };
      wanted.push_back(std::ranges::none_of(args, meets) &&
                       std::ranges::count_if(outputs, meets) == 1);
    }
    offered.clear();
    static_cast<void>(f.into(outputs)(args));
    CHECK(offered == wanted);
  }
}

}  // namespace test::growth_test
