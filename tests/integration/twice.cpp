// Compiled with PART as 1 and as 2, and linked into one program: no header defines a thing twice.

#include <array>
#include <tabi/engines/aliases.hpp>
#include <tabi/engines/support.hpp>
#include <tabi/format.hpp>
#include <tabi/interop/mdspan.hpp>
#include <tabi/tabi.hpp>
#include <tabi/trace.hpp>

using namespace tabi;

using Halves = Ndarray<f16, Dim<"n">>;
Function<Halves(Named<"x", Owned<Halves>>)> identity();

#if PART == 1
Function<Halves(Named<"x", Owned<Halves>>)> identity() {
  return make_function([](Named<"x", Owned<Halves>> x) { return *x; });
}
#else
int main() {
  const DynFunction f = observe(DynFunction(identity()), [](const ObservedCall&) {}).value();
  const bool converts =
      fmt::format("{}", f.call({}, {{"x", List{1, 2.5}}}).value()) == "[1.0, 2.5]";
  return converts && !Module::load("missing") && !Recording::load("missing") ? 0 : 1;
}
#endif
