// The definitions for tabi/typed.hpp.

#ifndef TABI_COMPILED
#define TABI_COMPILED
#endif

#include "tabi/impl/bind/infer.hpp"
#include "tabi/impl/call/into_call.hpp"
#include "tabi/impl/call/new_array.hpp"
#include "tabi/impl/call/prepared_entry.hpp"
#include "tabi/impl/call/scratch.hpp"
#include "tabi/impl/check/check.hpp"
#include "tabi/impl/core/heap.hpp"
#include "tabi/impl/core/overlap.hpp"
#include "tabi/impl/signature/signature.hpp"
#include "tabi/impl/signature/walk.hpp"
#include "tabi/impl/typed/annotations.hpp"
#include "tabi/impl/typed/export.hpp"
#include "tabi/impl/views/where.hpp"
