#include <tabi/typed.hpp>

using namespace tabi;

namespace {

constexpr auto N = Dim<"n">;

struct Settings {
  f32 scale;
  Optional<Str> label;
};

void halve(Ndarray<f32, 2 * N> x, Settings settings, Either<i32, Ndarray<i32, N>> /*unused*/,
           Out<Ndarray<f32, N>> y, Where<(N > 0)> /*dims*/) {
  for (i64 i = 0; i < y.size(); ++i) y(i) = settings.scale * x(2 * i);
}

template <class T>
void triple(Ndarray<T, N> x, Scratch<Ndarray<T, ThreadCount, N>> /*room*/,
            Out<Ndarray<T, N>, MayAlias<0>> y) {
  for (i64 i = 0; i < y.size(); ++i) y(i) = 3 * x(i);
}

}  // namespace

TABI_EXPORT(halve, "x"_a, "settings"_a, "unused"_a = 0, "y"_a, Doc("Every other element."));
TABI_EXPORT_AS("new", [](i32 a, bool /*b*/) { return Results<i32, std::string>(a, "text"); });
TABI_EXPORT_AS("triple", triple<f32>, "x"_a);
TABI_EXPORT_AS("triple_any", overloads(triple<f32>, triple<i32>), "x"_a);
