// Each #ifdef is a misuse, with the message that it must give. Its #else is the twin that builds.

#include <tabi/tabi.hpp>

#include "prelude.hpp"

constexpr auto N = Dim<"n">;
using Vector = Ndarray<f32, N>;

void one(Vector /*x*/) {}
void other(Ndarray<f16, N> /*x*/) {}
void two(Vector /*x*/, Vector /*y*/) {}

#ifdef OVERLOADS_DIFFER  // tabi: overloads must have the same parameters
TABI_EXPORT_AS("f", overloads(one, two));
#else
TABI_EXPORT_AS("f", overloads(one, other));
#endif

int main() {
  std::vector<f32> floats(2);

#ifdef OPEN_SCRATCH  // tabi: the arguments must fix a Scratch
  signature_of<void(Vector, Scratch<Ndarray<f32, Dyn>>)>();
#else
  signature_of<void(Vector, Scratch<Ndarray<f32, ThreadCount, N>>)>();
#endif
#ifdef THREAD_COUNT_IN_OUT  // tabi: only a Scratch may have ThreadCount
  signature_of<void(Ndarray<f32, ThreadCount>, Out<Ndarray<f32, ThreadCount>>)>();
#endif
#ifdef ALIAS_OF_NUMBER  // tabi: MayAlias is for an Out of one array
  signature_of<void(Vector, f32, Out<Vector, MayAlias<1>>)>();
#else
  signature_of<void(Vector, f32, Out<Vector, MayAlias<0>>)>();
#endif

#ifdef VIEW_INTO_DICT  // tabi: a change to the Dict
  ok(Dict{{"weight", empty<Vector>(2)}}.get<Ndarray<f32, Dyn>>("weight"));
#else
  ok(Dict{{"weight", empty<Vector>(2)}}.get<Owned<Ndarray<f32, Dyn>>>("weight"));
#endif
#ifdef PREPARED_TEMPORARY  // tabi: a prepared call would outlive this temporary
  ok(make_function(one).prepare(std::vector<f32>(2)));
#else
  ok(make_function(one).prepare(floats));
#endif
#ifdef PREPARED_WITHOUT_OUTPUT  // tabi: a prepared call returns nothing
  ok(make_function([](Out<Ndarray<f32, 2>> /*y*/) {}).prepare());
#else
  ok(make_function([](Out<Ndarray<f32, 2>> /*y*/) {}).into(floats).prepare());
#endif
}
