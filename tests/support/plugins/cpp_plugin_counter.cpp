#include <tabi/typed.hpp>

using Counter = tabi::Handle<tabi::i64, "test.Counter">;

TABI_EXPORT_AS("new_counter", [](tabi::i64 start) { return Counter::make(start); });
TABI_EXPORT_AS("next", [](const Counter& counter) { return ++*counter; });
