// Puts an engine's results in memory from the context's allocator. The engine writes there those
// whose shapes the caller's signature fixes, and the others are copied. What a model says of its
// own shapes is no guide, since it may be out of date.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tabi/call/into_call.hpp"
#include "tabi/engines/support.hpp"
#include "tabi/impl/call/result_shape.hpp"

namespace tabi::inline v3::detail {

class ResultAllocator {
 public:
  // `declared` has the callee's slots.
  ResultAllocator(std::optional<Signature> declared, size_t result_count)
      : declared_(std::move(declared)), count_(result_count) {}

  // `run()` calls the engine with `results`.
  template <class Run>
  TABI_INLINE TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                              TabiValue* results, const Run& run) const {
    if (context == nullptr || context->allocator == nullptr) return run();
    return call_with_offers(context, args, results, run);
  }

 private:
  template <class Run>
  TABI_OUTLINE TabiError* call_with_offers(const TabiContext* context,
                                           std::span<const TabiValue> args, TabiValue* results,
                                           const Run& run) const {
    std::vector<size_t> open;  // the results that the caller has no buffer for
    for (size_t i = 0; i < count_; ++i) {
      if (results[i].kind == TABI_NULL && results[i].flags == 0) open.push_back(i);
    }
    std::vector<Cell> offered(count_);
    Ref<TabiError> error(
        declared_ ? offer(table_of(*declared_), context, args, open, results, offered) : nullptr);
    if (!error) error = Ref(guarded(run));
    for (const size_t i : open) {
      TabiValue& result = results[i];
      if (!is_counted(result) && offered[i].raw().kind != TABI_NULL) {
        result.kind == TABI_TENSOR ? offered[i].leak_to(result) : set_null(result);
      } else if (!error && result.kind == TABI_TENSOR && host_can_read(result.as.tensor->device)) {
        error = Ref(move_to_allocator(result, context));
      }
    }
    return error.leak();
  }

  static TabiError* offer(const Table& table, const TabiContext* context,
                          std::span<const TabiValue> args, std::span<const size_t> open,
                          TabiValue* results, std::vector<Cell>& made) {
    std::vector<i64> values(table.sizes.symbols + size_t{1});
    Solution solution{values.data()};
    if (Ref(check_args(table, context, args.data(), args.size(), &solution))) return nullptr;
    for (const size_t i : open) {
      const Slot slot = results_of(table)[i];
      i64 shape[2 * max_rank];
      DLTensor like;
      if (slot->kind != Kind::array || slot->optional ||
          !describe_result(slot, values.data(), shape, like))
        continue;
      like.device = result_device(slot, context, args.data());
      Ref<TabiError> error(allocate(made[i], from_abi(context), like, slot->options.alignment));
      if (error && is_fatal(*error.get())) return error.leak();
      if (!error) set_pointer(results[i], TABI_NULL, TABI_DESTINATION, made[i].raw().as.tensor);
    }
    return nullptr;
  }

  static TabiError* move_to_allocator(TabiValue& result, const TabiContext* context) {
    Cell copy;
    Ref<TabiError> error(duplicate(copy, from_abi(context), *result.as.tensor));
    if (error) return is_fatal(*error.get()) ? error.leak() : nullptr;
    release_results(&result, 1);
    return copy.leak_to(result), nullptr;
  }

  // An allocator that does not serve a result's device leaves that result to the engine.
  static bool is_fatal(const TabiError& error) { return error.code == TABI_ERROR_NO_MEMORY; }

  std::optional<Signature> declared_;
  size_t count_;
};

}  // namespace tabi::inline v3::detail
