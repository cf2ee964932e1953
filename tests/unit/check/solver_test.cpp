// The solver against brute force, on random signatures with small extents.

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "support/support.hpp"

namespace test::solver_test {
namespace {

using Names = std::array<i64, 3>;

// An expression with arithmetic of its own, which shares nothing with tabi's.
struct Tree {
  static Tree random(std::mt19937& dice, int depth, std::size_t operators) {
    if (depth == 0 || dice() % 4 == 0)
      return {dice() % 3 == 0 ? '1' : 'n', static_cast<i64>(dice() % 3), {}};
    Tree made{"+-*/%fc<>" [dice() % operators], 0, {
                random(dice, depth - 1, operators), random(dice, depth - 1, operators)
              }};
    if (made.operands[0].op == '1' && made.operands[1].op == '1')
      made.operands[dice() % 2].op = 'n';
    return made;
  }

  void use_one_name() {
    if (op == 'n') leaf = 0;
    for (Tree& operand : operands) operand.use_one_name();
  }

  std::string json() const {
    if (op == '1') return std::to_string(leaf + 1);
    if (op == 'n') return std::string{'"', static_cast<char>('a' + leaf), '"'};
    const char* tags[] = {"sum",       "difference", "product", "quotient", "mod",
                          "floor_div", "ceil_div",   "min",     "max"};
    return std::string("[\"") + tags[std::string_view("+-*/%fc<>").find(op)] + "\"," +
           operands[0].json() + ',' + operands[1].json() + ']';
  }

  std::optional<i64> value(const Names& names) const {
    if (operands.empty()) return op == '1' ? leaf + 1 : names.at(static_cast<std::size_t>(leaf));
    const std::optional<i64> left = operands[0].value(names);
    const std::optional<i64> right = operands[1].value(names);
    if (!left || !right) return std::nullopt;
    const i64 a = *left;
    const i64 b = *right;
    switch (op) {
      case '+': return a + b;
      case '-': return a - b;
      case '*': return a * b;
      case '<': return std::min(a, b);
      case '>': return std::max(a, b);
      default: break;
    }
    if (b == 0 || (op == '/' && a % b != 0)) return std::nullopt;
    const f64 ratio = static_cast<f64>(a) / static_cast<f64>(b);
    const auto rounded = static_cast<i64>(op == 'c' ? std::ceil(ratio) : std::floor(ratio));
    return op == '%' ? a - (b * rounded) : rounded;
  }

  char op;
  i64 leaf;
  std::vector<Tree> operands;
};

// Whether some names up to `most` give each dim its number. Those that `bound` has are fixed.
bool has_solution(const std::vector<Tree>& dims, const std::vector<i64>& numbers,
                  const Names& bound, i64 most) {
  const auto first = [&](std::size_t i) { return std::max<i64>(bound.at(i), 0); };
  const auto last = [&](std::size_t i) { return bound.at(i) >= 0 ? bound.at(i) : most; };
  for (i64 a = first(0); a <= last(0); ++a) {
    for (i64 b = first(1); b <= last(1); ++b) {
      for (i64 c = first(2); c <= last(2); ++c) {
        std::size_t i = 0;
        while (i < dims.size() && dims[i].value({a, b, c}) == numbers[i]) ++i;
        if (i == dims.size()) return true;
      }
    }
  }
  return false;
}

}  // namespace

TEST_CASE("a result that is at odds with what the arguments solve is the one at fault") {
  const auto f = make_function(
      [](Ndarray<f32, N + 1> /*x*/) { return Owned<Ndarray<f32, N>>(empty<Ndarray<f32, N>>(9)); });
  CHECK(cause(f(floats({1, 2, 3}))) ==
        "results[0]: axis 0 (n) must be 2 as in args[0] axis 0, found 9");
}

TEST_CASE("the solver agrees with brute force") {
  using namespace tabi::detail;
  int solved = 0;
  int refused = 0;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    std::mt19937 dice(seed);
    const Names secret{static_cast<i64>(dice() % 5), static_cast<i64>(dice() % 5),
                       static_cast<i64>(dice() % 5)};
    std::vector<Tree> dims;
    std::vector<i64> numbers;
    std::vector<TabiValue> args;
    std::string json;
    bool honest = true;
    for (std::size_t count = 2 + (dice() % 4); dims.size() < count;) {
      dims.push_back(Tree::random(dice, static_cast<int>(dice() % 4), seed % 2 == 0 ? 4 : 9));
      const std::optional<i64> value = dims.back().value(secret);
      numbers.push_back(value.value_or(1) + (dice() % 8 == 0 ? 1 : 0));
      honest = honest && value == numbers.back() && numbers.back() >= 0;
      args.push_back(integer(numbers.back()));
      json += (json.empty() ? R"(["extent",)" : R"(,["extent",)") + dims.back().json() + ']';
    }
    const Signature signature = parse_signature(R"({"a":[)" + json + R"(],"r":[]})").value();
    const Table& table = table_of(signature);
    CAPTURE(seed, json, numbers);

    Names values{};
    Solution solution{values.data()};
    const Ref<TabiError> error(check_args(table, nullptr, args.data(), args.size(), &solution));
    if (error) {
      // It never refuses what has a solution.
      INFO(error->message);
      REQUIRE(!honest);
      REQUIRE((std::ranges::min(numbers) < 0 || !has_solution(dims, numbers, {-1, -1, -1}, 6)));
      ++refused;
      continue;
    }
    REQUIRE(std::ranges::min(numbers) >= 0);
    Names bound{-1, -1, -1};
    SolveOrder order(table);
    order.solve(args_of(table), detail::Presence::always);
    bool complete = true;
    for (u32 i = 0; i < table.sizes.symbols; ++i) {
      const auto name = static_cast<std::size_t>(table.symbol_name(i)[0] - 'a');
      bound.at(name) = values.at(i);
      complete = complete && values.at(i) >= 0;
      // What it binds, it was forced to.
      REQUIRE((!honest || values.at(i) < 0 || values.at(i) == secret.at(name)));
      // It binds all that the order says, unless a zero or an equal term cancels it.
      const bool may_cancel = json.find("difference") != std::string::npos ||
                              std::ranges::count(values, 0) != 0 ||
                              std::ranges::count(numbers, 0) != 0;
      REQUIRE((values.at(i) >= 0 || !order.is_bound(i) || may_cancel));
    }
    // With every name bound, it takes only a solution.
    REQUIRE((!complete || has_solution(dims, numbers, bound, 0)));
    solved += complete ? 1 : 0;
  }
  CHECK(solved > 500);
  CHECK(refused > 500);
}

TEST_CASE("expressions in one unknown are accepted exactly if some value gives them") {
  int accepted = 0;
  int refused = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    std::mt19937 dice(seed);
    const Names secret{static_cast<i64>(dice() % 12), 0, 0};
    std::vector<Tree> dims;
    std::vector<i64> numbers;
    std::vector<TabiValue> args;
    std::string json;
    for (std::size_t count = 1 + (dice() % 2); dims.size() < count;) {
      dims.push_back(Tree::random(dice, 1 + static_cast<int>(dice() % 2), 9));
      dims.back().use_one_name();
      numbers.push_back(std::abs(dims.back().value(secret).value_or(1)) +
                        (dice() % 3 == 0 ? 1 : 0));
      args.push_back(integer(numbers.back()));
      json += (json.empty() ? R"(["extent",)" : R"(,["extent",)") + dims.back().json() + ']';
    }
    const Signature signature = parse_signature(R"({"a":[)" + json + R"(],"r":[]})").value();
    CAPTURE(seed, json, numbers);
    const detail::Ref error(
        detail::check_args(detail::table_of(signature), nullptr, args.data(), args.size()));
    REQUIRE(!error == has_solution(dims, numbers, {-1, 0, 0}, 300));
    ++(error ? refused : accepted);
  }
  CHECK(accepted > 200);
  CHECK(refused > 100);
}

TEST_CASE("a search for an unknown says what it found") {
  const auto square = accepts<Extent<N * N>>();
  CHECK(cause(square(7)) == "args[0]: value (n*n) must leave a whole number for n, found 7");
  CHECK(outcome(square(i64{3037000499} * 3037000499)) == "ok");
  CHECK(!square(INT64_MAX));
  CHECK(!accepts<Ndarray<f32, N * N>>()(std::vector<f32>(7)));

  const auto both = accepts<Extent<N * N>, Extent<N % 4>>();
  CHECK(outcome(both(49, 3)) == "ok");
  CHECK(cause(both(49, 2)) ==
        "args[1]: value (n%4) must leave a whole number for n that also suits args[0], found 2");
  CHECK(cause(accepts<Extent<2 * N % 4>>()(1)) ==
        "args[0]: value (2*n%4) must leave a whole number for n, found 1, and 16384 steps of "
        "search gave none; if there is one, pass it as an Extent");

  const auto limited = accepts<Extent<floor_div(N, 2)>, Optional<Extent<N>>,
                               Where<(N > 1000000), N % 2 == 1 || N == 0>>();
  CHECK(outcome(limited(500000)) == "ok");
  CHECK(cause(limited(499999)).ends_with("for n within the conditions, found 499999"));

  const auto index = make_function([](Either<Extent<N * N>, i64> size) { return size.index(); });
  CHECK(std::pair(index(9).value(), index(7).value()) == std::pair<std::size_t, std::size_t>(0, 1));
}

TEST_CASE("an Extent is never negative") {
  const auto f = accepts<Extent<N>, Extent<B>, Extent<N - B>>();
  CHECK(outcome(f(5, 3, 2)) == "ok");
  CHECK(cause(f(3, 5, -2)).starts_with("args[2]: value (n-batch) must be at least 0"));
  CHECK(!accepts<Extent<N - B>>()(-2));
  CHECK(!make_function([](Extent<N> n) { return Extent<N - 5>(n - 5); })(3));
}

}  // namespace test::solver_test
