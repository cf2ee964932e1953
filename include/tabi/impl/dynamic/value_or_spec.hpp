#pragma once

#include "tabi/dynamic/value_or_spec.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

TABI_API ValueOrSpec::ValueOrSpec(const TensorSpec& spec) {
  if (spec.length() < 0 && spec.rank() >= 0) {
    describe(spec.dl());
  } else if (spec.length() < 0) {
    const char* lack = spec.items().empty() ? "a rank" : "its length";
    error = Ref(fail(ErrorCode::shape, Text() << "infer: a TensorSpec must have " << lack
                                              << ", found one that only a call can tell"));
  } else {
    List list;
    Dict dict;
    for (size_t i = 0; !error && i < spec.items().size(); ++i) {
      const ValueOrSpec item(spec.items()[i]);
      error = item.error;
      spec.keys_.empty() ? list.push_back(item.value) : dict.set(spec.keys_[i], item.value);
    }
    value = spec.keys_.empty() ? Value(list) : Value(dict);
  }
}

}  // namespace tabi::inline v3::detail
