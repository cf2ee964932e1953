// The Checker takes a short way for an array that is like those before it. It must skip no rule.

#include "support/support.hpp"

namespace test::checker_test {
namespace {

// It has no checks of its own, and fails the test if it runs.
template <class Sig>
DynFunction unchecked() {
  const Signature signature = signature_of<Sig>();
  return bind_function(raw_callee(to_json(signature).c_str(), signature.result_count(),
                                  [](const TabiValue*, TabiValue*) { FAIL_CHECK("it ran"); }))
      ->with(Convert::never);
}

Value lent(const DLTensor& t) { return Tensor::borrow(t).value(); }

TEST_CASE("a second array on the call's device is held to its own slot") {
  using OnGpu = Ndarray<f32, N, Cuda>;
  Sample x({2});
  const Value there = lent(x.on(cuda0));
  CHECK(unchecked<void(OnGpu, Ndarray<f32, N>)>().call({there, there}).error().code() ==
        ErrorCode::device);
  int deletions = 0;
  const Tensor owner = counted(x.dl, deletions);
  TabiValue cells[] = {detail::Access::cell(owner).raw(), {TABI_TENSOR, 0, {.tensor = &x.dl}}};
  const Signature keeps = signature_of<void(OnGpu, Owned<OnGpu>)>();
  CHECK(detail::Ref(detail::check_args(detail::table_of(keeps), nullptr, cells, 2)));
  std::swap(cells[0], cells[1]);
  CHECK(!detail::Ref(detail::check_args(detail::table_of(keeps), nullptr, cells, 2)));
}

TEST_CASE("a second array of a type variable has one lane too") {
  using Vector = Ndarray<TypeVar<"T", f16, f32>, N>;
  const Signature signature = signature_of<void(Vector, Vector)>();
  Sample x({2});
  Sample wide({2});
  wide.dl.dtype.lanes = 2;
  const TabiValue cells[] = {{TABI_TENSOR, 0, {.tensor = &x.dl}},
                             {TABI_TENSOR, 0, {.tensor = &wide.dl}}};
  CHECK(detail::Ref(detail::check_args(detail::table_of(signature), nullptr, cells, 2)));
}

TEST_CASE("an Out that the arguments cannot size stops the call before the callee") {
  using Vector = Ndarray<f32, N>;
  CHECK(unchecked<void(Vector, Out<Ndarray<f32, N - 2>>)>().call({floats({1})}).error().code() ==
        ErrorCode::shape);
  CHECK(unchecked<void(Optional<Vector>, Out<Vector>)>().call({nullptr}).error().code() ==
        ErrorCode::shape);
}

TEST_CASE("a list that a callee returns must outlast the call") {
  TabiList list{nullptr, 0};
  const Callee callee = raw_callee(R"({"a":[],"r":[["py_homogeneous_list","i64"]]})", 1,
                                   [&list](const TabiValue*, TabiValue* results) {
                                     *results = {TABI_LIST, 0, {.list = &list}};
                                   });
  CHECK(bind_function(callee)->call({}).error().code() == ErrorCode::access);
}

TEST_CASE(
    "an output in place that ends with its argument, but starts later, is not written there") {
  using Words = Ndarray<i32, 2, Writable>;
  const auto narrow = make_function([](Words x, Out<Ndarray<i16, 2>> y) {
    for (i64 i = 0; i < 2; ++i) y(i) = static_cast<i16>(x(i));
  });
  std::array<i32, 2> x{1, 2};
  const Ndarray<i16, 2, Writable> y(reinterpret_cast<i16*>(x.data() + 1));
  CHECK(cause(narrow.into(in_place(y))(x)).ends_with("found one that starts elsewhere in it"));
  CHECK(x == std::array{1, 2});
}

}  // namespace
}  // namespace test::checker_test
