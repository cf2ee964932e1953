// The cold code, for a program or a library that is built with TABI_COMPILED. Each links a copy of
// its own, as the CMake target tabi::compiled does.

#ifndef TABI_COMPILED
#define TABI_COMPILED
#endif
#define TABI_DEFINITIONS

#include "tabi/tabi.hpp"
