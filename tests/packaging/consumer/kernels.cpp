#include <tabi/typed.hpp>

static_assert(TABI_VERSION >= 100);

float sum(tabi::Ndarray<float, 2> x) { return x(0) + x(1); }
TABI_EXPORT(sum);
