// A program of its own, since all the files of one must agree on TABI_CHECK_INDICES. As CUDA, it is
// only compiled.

#define TABI_CHECK_INDICES
#include <tabi/typed.hpp>

using namespace tabi;

#ifdef __CUDACC__
__global__ void shift(Ndarray<f32, Dyn, 4, Strided, Cuda> x, Ndarray<f32, Dyn, Writable, Cuda> y,
                      Ndarray<f32, 1, 2, 3, 4, 5, Cuda> z) {
  y(threadIdx.x) = x(threadIdx.x + 1, 0) + z(0, 0, 0, 0, threadIdx.x);
}
#else
#include <array>
#include <cstdio>
#include <string>

namespace {

int failures = 0;

// `wanted` is the end of the call's error, or else "ok".
template <class Body>
void expect(const std::string& wanted, const Body& body) {
  TabiError* error =
      detail::guarded([&]() -> TabiError* { return static_cast<void>(body()), nullptr; });
  const std::string found = error != nullptr ? Error(error).message() : "ok";
  if (found == wanted) return;
  std::printf("expected %s, got %s\n", wanted.c_str(), found.c_str());
  ++failures;
}

}  // namespace

int main() try {
  const std::array<f32, 6> data{};
  const i64 shape[] = {2, 3};
  const Ndarray<f32, Dyn, 3> rows(data.data(), 2);
  const Ndarray<f32, AnyRank> any(data.data(), shape);
  const auto columns = empty<Ndarray<f32, Dyn, Dyn, ColumnMajor> >(2, 3);
  const auto packed = empty<Ndarray<i4, Dyn> >(3);

  expect("ok", [&] {
    return rows(1, 2) + any(1, 2) + Ndarray<f32>(data.data())() + (columns(1, 2) = 0);
  });
  expect("index [2,0] is outside the shape [2,3]", [&] { return rows(2, 0); });
  expect("index [0,3] is outside the shape [2,3]", [&] { return rows(0U, 3U); });
  expect("index [1,-1] is outside the shape [2,3]", [&] { return any(1, -1); });
  expect("index [2,0] is outside the shape [2,3]", [&] { return columns(2, 0); });
  expect("index [3] is outside the shape [3]", [&] { return packed(3); });
  expect("an array of rank 2 needs as many indices, found 3", [&] { return any(0, 0, 0); });
  return failures;
} catch (...) {
  return 1;
}
#endif
