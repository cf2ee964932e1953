// The typed path: all that it takes to write and export a function, or to call one in this process.
// It leaves out the parsers and the loader, which tabi.hpp adds.
#pragma once

#include "tabi/core/cancellation.hpp"  // IWYU pragma: export
#include "tabi/core/threads.hpp"       // IWYU pragma: export
#include "tabi/core/warning.hpp"       // IWYU pragma: export
#include "tabi/marshal/as.hpp"         // IWYU pragma: export
#include "tabi/signature/walk.hpp"     // IWYU pragma: export
#include "tabi/typed/empty.hpp"        // IWYU pragma: export
#include "tabi/typed/export.hpp"       // IWYU pragma: export
#include "tabi/typed/function.hpp"     // IWYU pragma: export
