// Uses tabi and depends on a plugin, but exports nothing.
#include <tabi/typed.hpp>

tabi::i32 version();
tabi::i32 twice_the_version() {
  return tabi::make_function([] { return 2 * version(); })().value();
}
