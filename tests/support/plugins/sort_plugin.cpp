#include <algorithm>
#include <tabi/typed.hpp>
#include <tuple>

using namespace tabi;

#include <snippets/engine.kernels.inc>
