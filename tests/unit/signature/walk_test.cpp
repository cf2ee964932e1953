#include <fmt/format.h>

#include "support/support.hpp"

namespace test::walk_test {
namespace {

constexpr auto G = Dim<"group">;
constexpr auto S = Dim<"s">;
constexpr auto Batch = Dims<"batch">;
using T = TypeVar<"T", f16, f32>;
template <auto Extent>
using V = Ndarray<f32, Extent>;

template <class Sig>
std::string solved(int axis = 0) {
  return to_string(signature_of<Sig>().results().at(0).dim_from_args(axis));
}

}  // namespace

TEST_CASE("a signature can be walked") {
  using Sig = i32(Named<"x", Ndarray<T, Batch, N + 1, Strides<S, 1>, Writable, Cuda, Aligned<16>>>,
                  Optional<SDict<Field<"k", Either<Choice<"a", "b">, OneOf<1, 2>>>>>, Extent<N>,
                  Out<Ndarray<f32, N, 4, ColumnMajor>>, Where < S % 8 == 0 >);
  const std::string json = to_json(signature_of<Sig>());
  // The nodes outlive the Signature that they came from.
  const std::vector<SignatureNode> args = parse_signature(json)->args();
  REQUIRE(args.size() == 3);
  const SignatureNode& x = args[0];
  CHECK(std::tuple(x.kind(), x.name(), x.rank(), x.dim_count()) ==
        std::tuple(NodeKind::array, "x", -1, 2));
  CHECK(std::tuple(x.type_variable(), x.dtypes()) ==
        std::tuple("T", std::vector{dtype_of<f16>, dtype_of<f32>}));
  CHECK(std::tuple(x.is_writable(), x.is_disjoint(), x.device(), x.alignment(), x.layout()) ==
        std::tuple(true, false, DeviceKind::cuda, 16U, ArrayLayout::inner_contiguous));
  CHECK(std::tuple(x.dim(0).kind(), x.dim(0).name()) == std::tuple(DimKind::dims, "batch"));
  CHECK(std::tuple(x.dim(1).name(), x.dim(1).operands().at(0).name(),
                   x.dim(1).operands().at(1).number()) == std::tuple("sum", "n", 1));
  CHECK(to_string(x.stride(0)) == "s");

  CHECK(args[1].is_optional());
  const std::vector<SignatureNode> alternatives = args[1].items().at(0).items();
  CHECK(alternatives.at(0).strings() == std::vector<std::string>{"a", "b"});
  CHECK(alternatives.at(1).integers() == std::vector<i64>{1, 2});
  CHECK(std::tuple(args[2].dtype(), args[2].rank(), args[2].dim(0).name()) ==
        std::tuple(dtype_of<i64>, 0, "n"));

  const SignatureNode y = signature_of<Sig>().results().at(1);
  CHECK(std::tuple(y.is_out(), y.dtype(), y.rank(), y.axis_order()) ==
        std::tuple(true, dtype_of<f32>, 2, std::vector<i64>{1, 0}));
  CHECK(to_string(y) == "f32[n,4] order [1,0]");
  CHECK(to_string(signature_of<Sig>().conditions().at(0)) == "s % 8 == 0");
  CHECK(parse_signature(R"({"a":[["default","f32",2]],"r":[]})")->args()[0].default_json() ==
        "2.0");
#ifdef __cpp_exceptions
  CHECK_THROWS_AS(y.dim(2), Error);
#endif
}

TEST_CASE("a result's axes are given in terms of the arguments' axes") {
  CHECK(solved<V<G>(Ndarray<f32, B, N * G>, V<N>)>() == "args[0].shape[1] / args[1].shape[0]");
  CHECK(solved<V<ceil_div(N, 4) + 1>(SList<i32, V<N + 2>>)>() ==
        "ceil_div(args[0][1].shape[0] - 2, 4) + 1");
  CHECK(solved<V<N>(V<12 / (7 - N)>)>() == "7 - 12 / args[0].shape[0]");
  CHECK(solved<V<N * B>(Extent<N>, Ndarray<f32, Batch, B>)>() == "args[0] * args[1].shape[-1]");
  CHECK(solved<Ndarray<f32, Batch>(Ndarray<f32, 2, Batch, N>)>() == "args[0].shape[1:-1]");
  CHECK(solved<V<size_of(Batch) * bits_of<T>>(Ndarray<T, Batch>)>() ==
        "size_of(args[0].shape[0:]) * bits_of<args[0].dtype>");
  CHECK(solved<V<N>(V<N + N>)>() == "args[0].shape[0] / 2");
  CHECK(solved<V<N>(V<N + N + 1>)>() == "(args[0].shape[0] - 1) / 2");
  CHECK(solved<V<N>(Either<V<N>, Ndarray<f32, 2, N>>)>() == "?");
  // What is always there comes first.
  CHECK(solved<V<N>(Optional<V<N>>, V<N + 1>)>() == "args[1].shape[0] - 1");
  CHECK(solved<V<N>(Optional<V<N>>)>() == "args[0].shape[0]");
  CHECK(solved<V<N>(V<N + B>)>() == "?");
  CHECK(solved<V<Dyn>(V<N>)>() == "?");

  const DimExpr last =
      signature_of<V<N>(SList<Ndarray<f32, Batch, N>>)>().results()[0].dim_from_args(0);
  CHECK(std::tuple(last.kind(), last.arg(), last.axis()) ==
        std::tuple(DimKind::arg_axis, std::vector<std::size_t>{0, 0}, -1));
}

#ifdef __cpp_exceptions
TEST_CASE("a dim that grows too large in terms of the arguments is refused") {
  const auto chain = [](int length) {
    std::string args = R"(["extent","n0"])";
    for (int i = 1; i <= length; ++i) {
      args += fmt::format(R"(,["extent",["sum","n{0}",["product","n{1}","n{1}"]]])", i, i - 1);
    }
    return parse_signature(R"({"a":[)" + args + R"(],"r":[["extent","n)" + std::to_string(length) +
                           R"("]]})")
        ->results()[0];
  };
  CHECK(chain(8).dim_from_args(0).kind() == DimKind::operation);
  CHECK_THROWS_AS(chain(9).dim_from_args(0), Error);
}
#endif

}  // namespace test::walk_test
