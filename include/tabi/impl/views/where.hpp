#pragma once

#include "tabi/impl/check/solver.hpp"
#include "tabi/views/where.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

TABI_API i64 value_of_dim(Expression dim, const i64* values) {
  if (i64 value = 0; compute(dim, values, value)) return value;
  const Partial value = evaluate(dim, values);
  if (value.undefined == Undefined::no) return value.known;
  raise(fail(ErrorCode::shape, Text()
                                   << "a dim that the callee reads " << describe(value.undefined)));
}

}  // namespace tabi::inline v3::detail
