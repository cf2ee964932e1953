// The cold code, for a program or a library that is built with TABI_COMPILED. Each links a copy of
// its own, as the CMake target tabi::compiled does.

#include "tabi/impl/runtime.cpp"  // NOLINT(bugprone-suspicious-include)
#include "tabi/impl/typed.cpp"    // NOLINT(bugprone-suspicious-include)
