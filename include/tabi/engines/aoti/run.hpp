// One run of an AOTInductor package, which takes and gives the leaves of its trees in a flat
// vector.
#pragma once

#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/support.hpp"
#include "tabi/interop/torch.hpp"

namespace tabi::inline v2::detail {

using AotiLoader = torch::inductor::AOTIModelPackageLoader;

// Runs code of the loader's, which throws.
template <class Body>
auto trying_aoti(Body body) -> decltype(body()) {
  const auto failure = [](const char* what) {
    return Failure{fail(ErrorCode::failed, Text() << "AOTInductor: " << EscapedLines{what})};
  };
  try {
    return body();
  } catch (const c10::Error& error) {
    return failure(error.what_without_backtrace());
  } catch (const std::runtime_error& error) {
    return failure(error.what());
  }
}

struct AotiFunction {
  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  std::shared_ptr<AotiLoader> loader;
  Signature signature;
  // Without a signature of the package's own, nothing says which arguments it writes to.
  bool copies_read_only;
};

class AotiRun {
 public:
  AotiRun(const AotiFunction& function, const TabiContext* context, std::span<const TabiValue> args)
      : function_(function), context_(context), args_(args) {}

  Result<void> run(TabiValue* results) {
    const Table& table = table_of(function_.signature);
    tensors_.reserve(args_.size());
    for (u32 i = 0; i < args_.size(); ++i) flatten(args_of(table)[i], args_[i]);
    tensors_ = function_.loader->boxed_run(std::move(tensors_),
                                           context_ != nullptr ? context_->stream : nullptr);
    for (u32 i = 0; i < results_of(table).size(); ++i) {
      if (TabiError* error = store(results_of(table)[i], results[i])) return Failure{error};
    }
    if (next_ != tensors_.size()) return Failure{refuse_count()};
    return {};
  }

 private:
  void flatten(Slot slot, const TabiValue& cell) {
    if (cell.kind == TABI_TENSOR) {
      tensors_.push_back(torch_view(*cell.as.tensor, {}));
      if (function_.copies_read_only && !slot->options.writable)
        tensors_.back() = tensors_.back().clone();
    }
    for (size_t i = 0; cell.kind == TABI_LIST && has_items(slot->kind) && i < cell.as.list->size;
         ++i)
      flatten(slot.item(i), cell.as.list->items[i]);
  }

  TabiError* store(Slot slot, TabiValue& out) {
    if (is_record(slot->kind)) {
      if (!is_laid_out(out, slot.size()) && !new_container(out, TABI_LIST, slot.size()))
        return no_memory();
      for (u32 i = 0; i < slot.size(); ++i) {
        if (TabiError* error = store(slot[i], out.as.list->items[i])) return error;
      }
      return nullptr;
    }
    if (next_ == tensors_.size()) return refuse_count();
    at::Tensor& tensor = tensors_[next_++];
    if (tensor.defined() && !tensor.is_contiguous()) tensor = tensor.contiguous();
    Cell made;
    if (!share_torch(made, tensor)) return no_memory();
    made.leak_to(out);
    if (out.kind != TABI_TENSOR) return nullptr;
    // A tensor that torch has allocated knows how to free itself, and a view of an argument does
    // not.
    if (tensor.storage().data_ptr().get_context() != nullptr) return nullptr;
    return aliases_.separate(out, [](const TabiValue& /*arg*/) { return false; });
  }

  TABI_COLD TabiError* refuse_count() const {
    return fail(ErrorCode::signature,
                Text() << "results: the signature has " << results_of(table_of(function_.signature))
                       << ", but the package gave " << Count{tensors_.size(), "tensor"},
                "results");
  }

  const AotiFunction& function_;
  const TabiContext* context_;
  std::span<const TabiValue> args_;
  std::vector<at::Tensor> tensors_;  // the inputs, and then the outputs
  size_t next_ = 0;
  Arena arena_;
  Aliases aliases_{args_, context_, arena_};
};

inline TabiError* AotiFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                     TabiValue* results) const {
  return failure_of(trying_aoti([&] { return AotiRun(*this, context, args).run(results); })).error;
}

}  // namespace tabi::inline v2::detail
