#pragma once

#include <utility>

#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/impl/dynamic/target.hpp"

namespace tabi::inline v3::detail {

// Of a DynFunction that is bound.
struct DynParts {
  explicit DynParts(DynFunction function)
      : whole(std::move(function)),
        target(target_in(whole.target_)),
        context(whole.context_),
        convert(whole.convert_),
        outputs(outputs_in(whole.outputs_)),
        by_name(whole.by_name_) {}
  DynParts(const DynParts&) = delete;
  DynParts& operator=(const DynParts&) = delete;
  ~DynParts() = default;

  DynFunction whole;
  const DynTarget& target;
  TabiContextEx2 context;
  Convert convert;
  const DynOutputs* outputs;
  bool by_name;
};

}  // namespace tabi::inline v3::detail
