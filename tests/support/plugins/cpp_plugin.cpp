#include <string>
#include <tabi/typed.hpp>

using namespace tabi;
using Vector = Ndarray<f32, Dim<"length">>;

struct Inputs {
  Vector x;
  f32 scale;
};

Results<Owned<Vector>, std::string> describe(Inputs in, ListOf<Str> words) {
  auto y = empty<Vector>(in.x.size());
  for (i64 i = 0; i < y.size(); ++i) y(i) = in.scale * in.x(i);
  std::string all;
  for (const Str word : words) all += word;
  return {y, all};
}
TABI_EXPORT(describe);

i32 version() { return 1; }
TABI_EXPORT(version);

Result<void> fails() {
#ifdef __cpp_exceptions
  throw Error("on purpose");
#else
  return Error("on purpose");
#endif
}
TABI_EXPORT(fails);
