#include <tabi/typed.hpp>

TABI_PLUGIN_API tabi::i32 version() { return 2; }
TABI_EXPORT(version);
