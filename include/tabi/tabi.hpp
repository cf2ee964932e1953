// All of tabi but its opt-in headers.
#pragma once

#include "tabi/convert/astype.hpp"        // IWYU pragma: export
#include "tabi/convert/copy.hpp"          // IWYU pragma: export
#include "tabi/core/stack.hpp"            // IWYU pragma: export
#include "tabi/dynamic/dyn_function.hpp"  // IWYU pragma: export
#include "tabi/dynamic/lazy.hpp"          // IWYU pragma: export
#include "tabi/module/module.hpp"         // IWYU pragma: export
#include "tabi/module/safetensors.hpp"    // IWYU pragma: export
#include "tabi/reflect/dialect.hpp"       // IWYU pragma: export
#include "tabi/reflect/parse.hpp"         // IWYU pragma: export
#include "tabi/reflect/to_cpp.hpp"        // IWYU pragma: export
#include "tabi/typed.hpp"                 // IWYU pragma: export
#include "tabi/typed/bind.hpp"            // IWYU pragma: export
