// One run of an AOTInductor package, which takes and gives the leaves of its trees in a flat
// vector.
#pragma once

#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/aoti/stream.hpp"
#include "tabi/engines/support.hpp"
#include "tabi/interop/torch.hpp"

namespace tabi::inline v3::detail {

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

// For each node that is a row-major array of one element type, that type.
TABI_COLD std::vector<std::optional<at::ScalarType>> usual_types_of(const Table& table) {
  std::vector<std::optional<at::ScalarType>> types;
  for (const Node& node : std::span(table.nodes, table.sizes.nodes)) {
    const bool is_usual = node.kind == Kind::array && node.options.layout == Layout::row_major &&
                          node.variable == no_symbol && node.dtype.bits != 0;
    types.push_back(is_usual ? torch_dtype(node.dtype) : std::nullopt);
  }
  return types;
}

struct AotiFunction {
  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  std::shared_ptr<AotiLoader> loader;
  Signature signature;
  bool has_own_signature;  // without one, nothing says which arguments the package writes to
  // Null unless the model may write to its buffers, which all the loader's runners share.
  std::shared_ptr<std::mutex> turn;
  bool may_use_gpu = may_leave_host(args_of(table_of(signature))) ||
                     may_leave_host(results_of(table_of(signature)));
  std::vector<std::optional<at::ScalarType>> usual_types = usual_types_of(table_of(signature));
};

class AotiRun {
 public:
  AotiRun(const AotiFunction& function, const TabiContext* context, std::span<const TabiValue> args)
      : function_(function), context_(context), args_(args) {}

  TABI_INLINE Result<void> run(TabiValue* results) {
    const Slot inputs = args_of(table_of(function_.signature));
    const Slot outputs = results_of(table_of(function_.signature));
    const AotiStream stream(function_.may_use_gpu, context_, args_);
    tensors_.reserve(args_.size());
    for (u32 i = 0; i < args_.size(); ++i) flatten(inputs[i], args_[i]);
    tensors_ = function_.loader->boxed_run(std::move(tensors_), stream.handle());
    stream.hand_over(tensors_);
    for (u32 i = 0; i < outputs.size(); ++i) {
      if (TabiError* error = store(outputs[i], results[i])) return Failure{error};
    }
    if (next_ != tensors_.size()) return Failure{refuse_count()};
    return {};
  }

 private:
  // Most tensors need none of what `torch_view` spends on strides, devices and owners.
  TABI_INLINE at::Tensor view_of(Slot slot, const DLTensor& t) const {
    const std::optional<at::ScalarType>& dtype = function_.usual_types[slot.index()];
    if (!dtype || t.device.device_type != kDLCPU) return torch_view(t, {});
    return at::from_blob(address_of(t), {t.shape, static_cast<size_t>(t.ndim)}, *dtype);
  }

  TABI_INLINE void flatten(Slot slot, const TabiValue& cell) {
    if (cell.kind == TABI_TENSOR) [[likely]] {
      tensors_.push_back(view_of(slot, *cell.as.tensor));
      if (!function_.has_own_signature && !slot->options.writable)
        tensors_.back() = tensors_.back().clone();
    } else if (cell.kind == TABI_LIST && has_items(slot->kind)) {
      flatten(slot, *cell.as.list);
    }
  }
  TABI_OUTLINE void flatten(Slot slot, const TabiList& list) {
    for (size_t i = 0; i < list.size; ++i) flatten(slot.item(i), list.items[i]);
  }

  TABI_OUTLINE TabiError* store_record(Slot slot, TabiValue& out) {
    if (!is_laid_out(out, slot.size()) && !new_container(out, TABI_LIST, slot.size()))
      return no_memory();
    for (u32 i = 0; i < slot.size(); ++i) {
      if (TabiError* error = store(slot[i], out.as.list->items[i])) return error;
    }
    return nullptr;
  }

  TABI_INLINE TabiError* store(Slot slot, TabiValue& out) {
    if (is_record(slot->kind)) return store_record(slot, out);
    if (next_ == tensors_.size()) return refuse_count();
    at::Tensor& tensor = tensors_[next_++];
    if (tensor.defined() && !tensor.is_contiguous()) tensor = tensor.contiguous();
    Cell made;
    if (!share_torch(made, tensor)) return no_memory();
    made.leak_to(out);
    if (out.kind != TABI_TENSOR) return nullptr;
    // A tensor that torch has allocated knows how to free itself.
    return tensor.storage().data_ptr().get_context() != nullptr ? nullptr : own_view(tensor, out);
  }

  // Of an argument, or else of the model's weights, which go when the model does.
  TABI_OUTLINE TabiError* own_view(const at::Tensor& view, TabiValue& out) {
    const DLTensor* const before = out.as.tensor;
    TabiError* error = aliases_.separate(out, [](const TabiValue& /*arg*/) { return false; });
    if (error != nullptr || out.as.tensor != before) return error;
    Cell copy;
    if (!share_torch(copy, view.clone())) return no_memory();
    release_results(&out, 1);
    return copy.leak_to(out), nullptr;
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
  const auto lock = turn ? std::unique_lock(*turn) : std::unique_lock<std::mutex>();
  return failure_of(trying_aoti([&] { return AotiRun(*this, context, args).run(results); })).error;
}

}  // namespace tabi::inline v3::detail
