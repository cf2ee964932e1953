#pragma once

#include "tabi/impl/dynamic/preparation.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {
namespace detail {

TABI_COLD_API Result<PreparedCall> prepare_cells(const PreparedTarget& target,
                                                 const TabiValue* args, const TabiValue* outputs) {
  Ref<TabiPrepared> made(new (std::nothrow) Preparation(target));
  if (!made) return failure_in(target.bound.callee, no_memory());
  if (TabiError* error = static_cast<Preparation*>(made.get())->start(args, outputs))
    return Failure{error};
  return Access::make<PreparedCall>(std::move(made));
}

}  // namespace detail

TABI_COLD_API Result<void> PreparedCall::set(const detail::KeywordArgs& keywords) {
  using namespace detail;
  if (!owner_) return Failure{unbound()};
  const auto& before = static_cast<const Preparation&>(*owner_.get());
  ChangedCells cells(before);
  for (size_t i = 0; i < keywords.size(); ++i) {
    if (TabiError* error = cells.set(keywords.name(i), keywords.cell(i)))
      return Failure{name_error(error)};
  }
  Result<PreparedCall> after =
      prepare_cells(before.target, cells.args.data(), cells.outputs.data());
  if (!after) return failure_of(after);
  *this = std::move(*after);
  return {};
}

TABI_COLD_API detail::Slot PreparedCall::slot_named(std::string_view name) const {
  using namespace detail;
  if (!owner_) return {};
  const auto& call = static_cast<const Preparation&>(*owner_.get());
  const Slot slot = ChangedCells(call).find(name).first;
  return {&call.table(), slot.node};
}

TABI_COLD_API TabiError* PreparedCall::name_error(TabiError* error) const noexcept {
  using namespace detail;
  if (!owner_) return error;
  return failure_in(static_cast<const Preparation&>(*owner_.get()).target.bound.callee, error)
      .error;
}

}  // namespace tabi::inline v3
