#include <sstream>

#include "support/support.hpp"

namespace test::result_test {

TEST_CASE("a Result holds a value or an error, through copies and assignments") {
  Result<std::string> result = std::string(100, 'x');
  const Result<std::string> failed = Error(ErrorCode::shape, "no", "args[0]");
  CHECK(result->size() == 100);
  CHECK(result.error().message() == "the Result holds no error");

  const Result<std::string> copy = result;
  result = failed;
  REQUIRE_FALSE(result);
  CHECK(result.error().code() == ErrorCode::shape);
  CHECK(result.error().path() == "args[0]");
  std::ostringstream stream;
  stream << result.error();
  CHECK(stream.str() == "args[0]: no");
  result = copy;
  CHECK(*result == *copy);

  const Result<std::unique_ptr<const int>> converted =
      Result<std::unique_ptr<int>>(std::make_unique<int>(7));
  CHECK(**converted == 7);
  CHECK(Result<void>());
  CHECK(outcome(Result<void>(failed.error())) == "args[0]: no");
}

TEST_CASE("an error outlives its function and its arguments") {
  const Error error = make_function([](Ndarray<f32, 4> /*x*/) {},
                                    std::string("temporary").c_str())(std::vector<f32>(3))
                          .error();
  CHECK(error.message() ==
        "temporary: args[0]: axis 0 must be 4, found 3; expected f32[4], got f32[3]");
  CHECK(error.path() == "args[0]");
  CHECK(error.code() == ErrorCode::shape);
}

TEST_CASE("a callee may return a Result") {
  const auto half = make_function(
      [](i32 x) -> Result<i32> {
        if (x % 2 != 0) return Error("odd");
        return x / 2;
      },
      "half");
  CHECK(half(4).value() == 2);
  CHECK(outcome(half(3)) == "half: odd");
  CHECK(half(3).error().code() == ErrorCode::failed);

  const auto outer = make_function(
      [half](i32 x) -> Result<void> {
        return x > 0 ? Result<void>(half(x).error()) : Result<void>();
      },
      "outer");
  CHECK(outcome(outer(3)) == "outer: half: odd");
  CHECK(outcome(outer(0)) == "ok");
}

TEST_CASE("a Function that was never bound is an error to call") {
  CHECK(outcome(Function<i32(i32)>()(1)) == "called a function that was never bound");
  CHECK(bind_function<void()>(Callee()).error().code() == ErrorCode::not_found);
}

#ifdef __cpp_exceptions
TEST_CASE("value() throws the Error, and no exception crosses a call") {
  CHECK_THROWS_AS(Result<int>(Error("no")).value(), Error);
  CHECK(outcome(make_function([] { throw std::out_of_range("far"); }, "f")()) ==
        "f: threw an exception: far");
  CHECK(outcome(make_function([] { throw 7; })()) == "threw something that is no std::exception");
  CHECK(make_function([] { throw Error(ErrorCode::range, "big"); })().error().code() ==
        ErrorCode::range);
  CHECK(outcome(make_function([](i64 n) { return empty<Ndarray<f32, Dyn>>(n); })(-1)) ==
        "tensor: axis 0 must not be negative, found -1; got f32[-1]");
}
#endif

}  // namespace test::result_test
