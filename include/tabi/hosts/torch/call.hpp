// One call from PyTorch's dispatcher.
#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tabi/hosts/call.hpp"
#include "tabi/hosts/torch/schema.hpp"
#include "tabi/hosts/torch/tensors.hpp"

namespace tabi::inline v3::detail {

struct TABI_HIDDEN TorchOperator {
  struct Input {
    const Operand* operand;
    StackForm form;
  };

  static bool is_on_gpu(const Operand& operand) {
    return operand.is_array() && operand.slot->options.device == DeviceRule::cuda;
  }

  // Throws an Error if the function can be no operator. Without libtorch, as while stubs are
  // written, any element type will do.
  explicit TorchOperator(DynFunction whole)
      : function(std::move(whole)),
        op(function, {"PyTorch",
                      [](DType dtype) {
                        return !torch_runtime.is_started || torch_runtime.number_of(dtype) >= 0;
                      },
                      true}) {
    for (const Operand& output : op.outputs()) {
      if (!op.fixes_rank(output.slot))
        op.refuse(output, "a result whose rank the arguments do not fix");
    }
    op.require_effect();
  }

  void use(const TorchForms& schema, size_t kernel) {
    forms = schema;
    index = kernel;
    inputs.clear();
    for (const Operand& operand : op.inputs())
      inputs.push_back({&operand, schema.inputs.at(inputs.size())});
  }

  DynFunction function;
  HostOp op;
  TorchForms forms;
  std::vector<Input> inputs;
  size_t index = 0;  // of its kernel
  // Python's operator that tells autograd of a write. Without that, nothing has screened a call.
  std::string forbid_gradient;
  // It makes arrays on a GPU, and may have no input that says which.
  bool may_choose_gpu = std::ranges::any_of(op.outputs(), is_on_gpu) &&
                        std::ranges::none_of(op.inputs(), [](const Operand& input) {
                          return is_on_gpu(input) && !input.optional && !input.is_list();
                        });
};

// A call's stack has the inputs, which the kernel releases, and then gets the outputs.
class TABI_HIDDEN TorchCall final : HostOutputs {
  using StackValue = torch_api::StackValue;

 public:
  TorchCall(const TorchOperator& registered, StackValue* stack)
      : registered_(registered), op_(registered.op), stack_(stack) {}

  TabiError* run() && noexcept {
    TabiError* error = guarded(
        [this] { return call(); },
        [this](TabiError* thrown) { return failure_in(op_.target().original, thrown).error; });
    const StackValue* value = stack_;
    for (const auto& [operand, form] : registered_.inputs)
      release(operand->slot->kind, form, *value++);
    for (size_t i = 0; i < output_count_; ++i) {
      stack_[i] = outputs_[i];
      if (error == nullptr || outputs_[i] == 0) continue;
      if (i >= op_.outputs().size()) {
        release(Kind::array, {}, outputs_[i]);
      } else if (!registered_.forms.numbers[i]) {
        release(Kind::array, {.is_list = op_.outputs()[i].is_list()}, outputs_[i]);
      }
    }
    return error;
  }

 private:
  // A tensor that is written, or that autograd is recording.
  struct Noted {
    void* tensor;
    bool is_written;
    const Noted* next;
  };

  static void* handle_in(StackValue value) { return std::bit_cast<void*>(value); }
  static StackValue copy_of_handle(void* tensor) {
    return std::bit_cast<StackValue>(
        torch_query<void*>(torch_runtime.aoti_torch_new_tensor_handle, tensor));
  }

  static void run_tasks(i64 tasks, ParallelLoop::Task task) {
    torch_check(torch_runtime.torch_parallel_for(0, tasks, 1, run_torch_tasks, &task));
  }

  TabiError* call() {
    static const TorchMemory memory;
    outputs_ = arena_.make<StackValue>(op_.outputs().size() + registered_.forms.echoes.size());
    for (const Operand& output : op_.outputs()) {
      outputs_[output_count_] = output.is_list()
                                    ? std::bit_cast<StackValue>(torch_query<void*>(
                                          torch_runtime.torch_new_list_reserve_size, size_t{0}))
                                    : 0;
      ++output_count_;
    }
    for (const size_t echo : registered_.forms.echoes) {
      outputs_[output_count_] = copy_of_handle(handle_in(stack_[echo]));
      ++output_count_;
    }
    auto* inputs = arena_.make<TabiValue>(registered_.inputs.size());
    size_t i = 0;
    for (const auto& [operand, form] : registered_.inputs) {
      read(*operand, form, stack_[i], inputs[i]);
      if (inputs[i].kind == TABI_NULL && !operand->optional && operand->fallback != nullptr)
        inputs[i] = *operand->fallback;
      ++i;
    }
    context_.base.allocator = &memory;
    if (registered_.may_choose_gpu && !is_set(context_.base.device)) [[unlikely]] {
      choose_current_gpu();
    }
    const TorchDevice device(context_.base);
    if (op_.uses_threads())
      context_.lend_threads(static_cast<int>(torch_query<u32>(torch_runtime.torch_get_num_threads)),
                            run_tasks);
    // Autograd may forbid a write that it records.
    const auto check =
        op_.has_outs() || is_recorded_ ? HostCall::Check::first : HostCall::Check::if_declined;
    return HostCall(op_, context_.base, *this, arena_).run(inputs, check);
  }

  TABI_COLD void choose_current_gpu() {
    i32 index = 0;
    if (torch_runtime.has_gpu && torch_runtime.aoti_torch_get_current_device_index(&index) == 0)
      context_.base.device = {torch_runtime.gpu, index};
  }

  TABI_INLINE void read(const Operand& operand, StackForm form, StackValue value, TabiValue& cell) {
    cell = {};
    form.optional || form.is_list ? read_wrapped(operand, form, value, cell)
                                  : read_one(operand, value, cell);
  }

  TABI_OUTLINE void read_wrapped(const Operand& operand, StackForm form, StackValue value,
                                 TabiValue& cell) {
    if (form.optional) {
      if (value != 0) read(operand, form.present(), *std::bit_cast<StackValue*>(value), cell);
    } else {
      const auto size = torch_query<size_t>(torch_runtime.torch_list_size, handle_in(value));
      is_unseen_ = operand.optional || form.optional_items;
      TabiValue* items = arena_.list(cell, size);
      for (size_t i = 0; i < size; ++i)
        read(operand, form.item(),
             torch_query<StackValue>(torch_runtime.torch_list_get_item, handle_in(value), i),
             items[i]);
      is_unseen_ = false;
    }
  }

  TABI_INLINE void read_one(const Operand& operand, StackValue value, TabiValue& cell) {
    if (operand.is_array()) {
      read_tensor(operand, handle_in(value), cell);
    } else if (operand.slot->kind == Kind::string) {
      auto* text = arena_.make<TabiString>();
      *text = {torch_query<const char*>(torch_runtime.torch_string_c_str, handle_in(value)),
               torch_query<size_t>(torch_runtime.torch_string_length, handle_in(value))};
      set_pointer(cell, TABI_STRING, 0, text);
    } else if (operand.slot->kind == Kind::dtype) {
      set_dtype(cell, torch_runtime.dtype_numbered(static_cast<i32>(value)));
    } else if (is_float(operand.slot->dtype)) {
      set_scalar(cell, std::bit_cast<f64>(value));
    } else {
      is_integer(operand.slot->dtype) ? set_scalar(cell, static_cast<i64>(value))
                                      : set_scalar(cell, static_cast<u8>(value) != 0);
    }
  }

  void read_tensor(const Operand& operand, void* tensor, TabiValue& cell) {
    // PyTorch turns None into an undefined tensor.
    if (!torch_query<bool>(torch_runtime.aoti_torch_is_defined, tensor)) return;
    DLTensor& t = *arena_.make<DLTensor>();
    if (const char* wanted = describe_handle(tensor, operand.is_written(), t)) {
      raise(refuse_at(ErrorCode::type, Text() << operand.path,
                      Text() << "the tensor must be " << wanted << "; expected " << operand.slot));
    }
    if ((op_.writes() || is_unseen_) && registered_.forbid_gradient.empty()) [[unlikely]] {
      screen(operand, static_cast<TorchInternals::Handle>(tensor));
    }
    if (op_.writes()) note(operand, tensor);
    if (t.device.device_type == torch_runtime.gpu && !is_set(context_.base.device))
      context_.base.device = t.device;
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  // Refuses what libtorch's own kernels pass over, and only those in Python can see to.
  TABI_OUTLINE static void screen(const Operand& operand, TorchInternals::Handle tensor) {
    const bool is_recorded = torch_runtime.internals.is_recorded(tensor);
    if (!is_recorded && !torch_runtime.internals.is_unresolved(tensor)) return;
    raise(refuse_at(ErrorCode::unsupported, Text() << operand.path,
                    Text() << "without the library's Python package, the tensor must not "
                           << (is_recorded ? "require a gradient" : "be negated or conjugated")));
  }

  void note(const Operand& operand, void* tensor) {
    const bool is_written = operand.is_written();
    if (is_written &&
        torch_runtime.internals.is_frozen(static_cast<TorchInternals::Handle>(tensor))) {
      raise(refuse_at(
          ErrorCode::access, Text() << operand.path,
          Text() << "must be writable, found an inference tensor outside inference mode"));
    }
    const bool is_recorded =
        torch_runtime.internals.is_recorded(static_cast<TorchInternals::Handle>(tensor));
    if (is_written || is_recorded) noted_ = &(*arena_.make<Noted>() = {tensor, is_written, noted_});
    is_recorded_ = is_recorded_ || is_recorded;
  }

  // Autograd hears of the writes even if the kernel fails, because it may have made them.
  void accepted() override {
    for (const Noted* each = noted_; each != nullptr; each = each->next) {
      if (each->is_written)
        torch_runtime.internals.bump_version(static_cast<TorchInternals::Handle>(each->tensor));
    }
    if (is_recorded_) forbid_gradient_of_writes();
  }

  // libtorch's fallback has seen to the outputs. autograd.py does the rest, with an
  // operator.
  TABI_COLD void forbid_gradient_of_writes() const {
    for (const Noted* written = noted_; written != nullptr; written = written->next) {
      if (!written->is_written) continue;
      void* sources = torch_query<void*>(torch_runtime.torch_new_list_reserve_size, size_t{0});
      for (const Noted* each = noted_; each != nullptr; each = each->next)
        torch_check(torch_runtime.torch_list_push_back(sources, copy_of_handle(each->tensor)));
      // Not its name, since PyTorch leaks each string that crosses the stable ABI this way.
      StackValue stack[] = {copy_of_handle(written->tensor), std::bit_cast<StackValue>(sources),
                            registered_.index};
      torch_check(torch_runtime.torch_call_dispatcher(registered_.forbid_gradient.c_str(), "",
                                                      stack, torch_api::version));
    }
  }

  TABI_INLINE static void release(Kind kind, StackForm form, StackValue value) noexcept {
    if (form.optional || form.is_list) return release_wrapped(kind, form, value);
    if (kind == Kind::array) torch_runtime.aoti_torch_delete_tensor_object(handle_in(value));
    if (kind == Kind::string) torch_runtime.torch_delete_string(handle_in(value));
  }

  TABI_OUTLINE static void release_wrapped(Kind kind, StackForm form, StackValue value) noexcept {
    if (form.optional) {
      if (value == 0) return;
      release(kind, form.present(), *std::bit_cast<StackValue*>(value));
      // Before there was a function for it, PyTorch's own headers used `delete`.
      if (torch_runtime.torch_delete_stable_ivalue == nullptr)
        return delete std::bit_cast<StackValue*>(value);
      torch_runtime.torch_delete_stable_ivalue(std::bit_cast<StackValue*>(value));
    } else {
      size_t size = 0;
      torch_runtime.torch_list_size(handle_in(value), &size);
      for (StackValue item = 0; size-- != 0;) {
        if (torch_runtime.torch_list_get_item(handle_in(value), size, &item) == 0)
          release(kind, form.item(), item);
      }
      torch_runtime.torch_delete_list(handle_in(value));
    }
  }

  TabiError* allocate(size_t output, size_t /*item*/, DLTensor& t) override {
    return guarded([&]() -> TabiError* { return keep(output, new_torch_tensor(t)), nullptr; });
  }

  bool adopt(size_t output, const TabiValue& result) override {
    if (result.kind != TABI_TENSOR)
      return registered_.forms.numbers[output] && keep_number(output, result);
    TorchTensor tensor = TorchMemory::take(result);
    return tensor && (keep(output, std::move(tensor)), true);
  }

  TABI_OUTLINE bool keep_number(size_t output, const TabiValue& number) {
    if (number.kind == TABI_UINT && number.as.integer < 0) {
      raise(refuse_at(ErrorCode::range, Text() << op_.outputs()[output].path,
                      Text() << "must fit PyTorch's int, found " << number.as.uinteger));
    }
    return outputs_[output] = number.as.uinteger, true;
  }

  void keep(size_t output, TorchTensor tensor) {
    const auto value = std::bit_cast<StackValue>(tensor.get());
    if (op_.outputs()[output].is_list()) {
      torch_check(torch_runtime.torch_list_push_back(handle_in(outputs_[output]), value));
    } else {
      outputs_[output] = value;
    }
    std::ignore = tensor.release();
  }

  const TorchOperator& registered_;
  const HostOp& op_;
  StackValue* stack_;
  StackValue* outputs_ = nullptr;
  size_t output_count_ = 0;  // of those that are set
  const Noted* noted_ = nullptr;
  bool is_recorded_ = false;
  bool is_unseen_ =
      false;  // in a Tensor[]? or a Tensor?[], which the dispatcher does not look into
  HostContext context_;
  HostArena arena_;
};

}  // namespace tabi::inline v3::detail
