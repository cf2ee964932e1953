// The definitions for what tabi/tabi.hpp adds to tabi/typed.hpp.

#ifndef TABI_COMPILED
#define TABI_COMPILED
#endif

#include "tabi/impl/bind/adapt.hpp"
#include "tabi/impl/bind/overloaded.hpp"
#include "tabi/impl/convert/astype.hpp"
#include "tabi/impl/convert/copy.hpp"
#include "tabi/impl/dynamic/bridge.hpp"
#include "tabi/impl/dynamic/dyn_function.hpp"
#include "tabi/impl/dynamic/prepared_call.hpp"
#include "tabi/impl/dynamic/value_or_spec.hpp"
#include "tabi/impl/module/module.hpp"
#include "tabi/impl/module/safetensors.hpp"
#include "tabi/impl/reflect/dialect.hpp"
#include "tabi/impl/reflect/parse.hpp"
#include "tabi/impl/reflect/to_cpp.hpp"
