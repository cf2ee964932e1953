// All of tabi but its opt-in headers.
#pragma once

#include "tabi/module/module.hpp"         // IWYU pragma: export
#include "tabi/signature/cpp_writer.hpp"  // IWYU pragma: export
#include "tabi/signature/dialect.hpp"     // IWYU pragma: export
#include "tabi/signature/parse.hpp"       // IWYU pragma: export
#include "tabi/typed.hpp"                 // IWYU pragma: export
#include "tabi/typed/bind.hpp"            // IWYU pragma: export
