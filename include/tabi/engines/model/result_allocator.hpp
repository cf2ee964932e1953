// Gives an engine that writes to the buffers on offer its results' memory from the context's
// allocator. That takes knowing their shapes before the call.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tabi/call/result_shape.hpp"
#include "tabi/engines/support.hpp"

namespace tabi::inline v2::detail {

class ResultAllocator {
 public:
  // Both have the callee's slots. A result must fit `declared`, but `model` may be out of date.
  ResultAllocator(const std::optional<Signature>& declared, const Signature& model)
      : declared_(declared), model_(model) {}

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
    const size_t count = model_.result_count();
    std::vector<Cell> sure(count);
    std::vector<Cell> guessed(count);
    // A wrong guess costs a second run, which a call that overwrites an argument cannot have.
    const bool may_guess = !*guessed_wrong_ && for_all(count, [=](size_t i) {
      return results[i].flags != TABI_IN_PLACE;
    });
    TabiError* error =
        declared_ ? offer(table_of(*declared_), context, args, results, sure) : nullptr;
    if (error == nullptr && may_guess)
      error = offer(table_of(model_), context, args, results, guessed);
    if (error == nullptr) {
      error = run();
      if (error != nullptr && error->code == TABI_ERROR_FAILED && withdraw(guessed, results)) {
        tabi_release(&error->object);
        release_results(results, count);
        error = run();
        if (error == nullptr) *guessed_wrong_ = true;
      }
    }
    for (size_t i = 0; i < count; ++i) {
      Cell& made = sure[i].raw().kind != TABI_NULL ? sure[i] : guessed[i];
      if (made.raw().kind == TABI_NULL || is_counted(results[i])) continue;
      results[i].kind == TABI_TENSOR ? made.leak_to(results[i]) : set_null(results[i]);
    }
    return error;
  }

  // An allocator that does not serve a result's device leaves that one to the engine.
  static TabiError* offer(const Table& table, const TabiContext* context,
                          std::span<const TabiValue> args, TabiValue* results,
                          std::vector<Cell>& made) {
    std::vector<i64> values(table.sizes.symbols + size_t{1});
    if (Ref(check_args(table, context, args.data(), args.size(), values.data()))) return nullptr;
    for (size_t i = 0; i < made.size(); ++i) {
      const Slot slot = results_of(table)[i];
      i64 shape[2 * max_rank];
      DLTensor like;
      if (slot->kind != Kind::array || slot->optional || results[i].kind != TABI_NULL ||
          results[i].flags != 0 || !describe_result(slot, values.data(), shape, like))
        continue;
      like.device = result_device(slot, context, args.data());
      Ref<TabiError> error(allocate(made[i], from_abi(context), like, slot->options.alignment));
      if (error && error->code == TABI_ERROR_NO_MEMORY) return error.leak();
      if (!error) set_pointer(results[i], TABI_NULL, TABI_DESTINATION, made[i].raw().as.tensor);
    }
    return nullptr;
  }

  // False if there was nothing to take back.
  static bool withdraw(std::vector<Cell>& made, TabiValue* results) {
    bool any = false;
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i].raw().kind == TABI_NULL) continue;
      if (!is_counted(results[i])) set_null(results[i]);
      made[i] = {};
      any = true;
    }
    return any;
  }

  std::optional<Signature> declared_;
  Signature model_;
  std::unique_ptr<std::atomic<bool>> guessed_wrong_ = std::make_unique<std::atomic<bool>>(false);
};

}  // namespace tabi::inline v2::detail
