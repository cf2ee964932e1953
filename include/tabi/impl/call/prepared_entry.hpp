#pragma once

#include "tabi/call/prepared_entry.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/check/check.hpp"

namespace tabi::inline v3::detail {

TABI_COLD_API TabiError* prepare_entry(const Table& table, Providers providers,
                                       size_t parameter_bytes, void* state,
                                       const TabiContext* context, std::span<const TabiValue> args,
                                       std::span<TabiValue> results,
                                       TabiPrepared** prepared) noexcept {
  if (TabiError* error =
          check_counts(context, results.data(), results.size(), results_of(table).size()))
    return error;
  Ref box(new (std::nothrow) Box<CheckedEntry, TabiPrepared>());
  if (!box) return no_memory();
  CheckedEntry& entry = box->value;
  Solution solution{entry.arena.take<i64>(table.sizes.symbols)};
  entry.room = entry.arena.take<std::byte>(parameter_bytes);
  if (solution.values == nullptr || entry.room == nullptr) return no_memory();
  if (TabiError* error = check_args(table, context, args.data(), args.size(), &solution))
    return error;
  entry.cells = {args.data(), results.data(), solution.values};
  TabiError* error = nullptr;
  if (providers.outs != nullptr)
    error = providers.outs(table, context, args.data(), solution.values, results.data());
  if (error == nullptr && providers.scratch != nullptr)
    error = providers.scratch(table, context, entry.cells, entry.arena);
  if (error != nullptr) return release_results(results.data(), results.size()), error;
  entry.state = state;
  entry.context = context_for_kernel(context);
  if (!is_set(entry.context.device)) entry.context.device = first_device(args.data(), args.size());
  box->state = &entry;
  return *prepared = box.leak(), nullptr;
}

}  // namespace tabi::inline v3::detail
