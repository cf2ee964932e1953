#include <tabi/typed.hpp>

tabi::i32 version() { return 2; }
TABI_EXPORT(version);
